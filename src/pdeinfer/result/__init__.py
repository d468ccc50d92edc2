"""The result of a fit: its predictions, its file, its summary and its plots."""

from pdeinfer.result.result import Result

__all__ = ["Result"]
