"""Text tables of any origin: commas, semicolons, tabs or spaces, with whatever surrounds their rows."""

from pdeinfer.data.formats.delimited.rows import read_delimited

__all__ = ["read_delimited"]
