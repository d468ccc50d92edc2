"""Cells that give a limit of detection in place of a value, such as <0.5, >100 and BLQ."""

import re

import numpy as np
import pandas as pd

from pdeinfer.data.table import ABOVE, BELOW, UNCENSORED

# Each also as typed in full width.
_LESS, _GREATER = "<\u2264\u2a7d\uff1c", ">\u2265\u2a7e\uff1e"
SIGN = f"[{_LESS}{_GREATER}]=?"
_NAME = r"(?:[lu]?l\.?o\.?[dq]|[lmi]?[dqr]\.?l|[lu]?ld|lq|limit)\.?"  # LOD, LLOQ, MDL
_BELOW_WORDS = (
    rf"(?:[{_LESS}]=?|below) ?{_NAME}|bl?lo?[dq]|b\.?[dq]\.?l\.?|n\.? ?d\.?|(?:not |un)detected|non-?detect"
)
_ABOVE_WORDS = rf"(?:[{_GREATER}]=?|above) ?{_NAME}|alo?q"
_SPACE = "[ \u00a0\u202f]*"
_BEFORE_NUMBER = rf"{SIGN}{_SPACE}([^\w\s]?[.,]?[0-9])"
_WORDS = f"(?:{_BELOW_WORDS}|{_ABOVE_WORDS})"


def without_sign(cell: str) -> str:
    """'<0.5' is '0.5'."""
    return re.sub(f"^{_BEFORE_NUMBER}", r"\1", cell)


def is_limit_in_words(cell: str) -> bool:
    return bool(re.fullmatch(_WORDS, cell.lower()))


def is_limit(cell: str) -> bool:
    return without_sign(cell) != cell or is_limit_in_words(cell)


def with_signs_attached(text: str) -> str:
    """Where spaces separate the cells, '< 0.5' is one cell."""
    if not any(sign in text for sign in _LESS + _GREATER):
        return text
    return re.sub(rf"(?i)(?<!\S)({SIGN})[ \t]+(?=[-+]?[.,]?\d|{_NAME}(?!\S))", r"\1", text)


def split_limits(cells: pd.Series) -> tuple[pd.Series, np.ndarray | None]:
    """The cells with each limit as its number, or empty if it gives none, and the side of each row.

    The sides are None if no cell is a limit.
    """
    if cells.dtype.kind in "fiubmM":
        return cells, None
    text = cells.astype("string").fillna("").str.strip()
    has_sign = text.str.match(_BEFORE_NUMBER).to_numpy(bool)
    is_in_words = text.str.fullmatch(_WORDS, case=False).to_numpy(bool)
    is_either = has_sign | is_in_words
    if not is_either.any():
        return cells, None
    sides = np.full(len(cells), UNCENSORED)
    is_above = text[is_either].str.match(f"[{_GREATER}]|{_ABOVE_WORDS}", case=False).to_numpy(bool)
    sides[is_either] = np.where(is_above, ABOVE, BELOW)
    if cells.dtype == object:
        # With an exponent, the point of a float cannot be taken for a mark of thousands.
        text = cells.map(lambda cell: f"{cell:.16e}" if isinstance(cell, float) else cell).astype("string")
    text[has_sign] = text[has_sign].str.replace(rf"^\s*{SIGN}{_SPACE}", "", regex=True)
    return text.mask(is_in_words, ""), sides
