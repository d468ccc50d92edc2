"""Writing files: whole or not at all, and in the format that their suffix names."""

from pdeinfer.output.drafts import check_target, clear_drafts, replacing
from pdeinfer.output.text import as_text

__all__ = ["as_text", "check_target", "clear_drafts", "replacing"]
