"""A table as the user gave it, whatever it came from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pdeinfer.errors import InputError, quoted

MAX_ROWS = 10_000_000
MAX_COLUMNS = 2000


@dataclass(frozen=True)
class Sheet:
    """Columns of raw cells. Each is indexed by the numbers that messages give its rows."""

    name: str
    headers: Sequence[str]
    columns: Sequence[pd.Series]
    row_word: str = "row"
    # The columns of a Dataset lie along different dimensions, and broadcast against each other.
    shapes: Sequence[tuple[int, ...]] | None = None
    decimal: str = ""  # the decimal mark, where the table leaves no doubt
    skipped: int = 0  # lines of text among the rows

    def shape(self, position: int) -> tuple[int, ...]:
        return self.shapes[position] if self.shapes else (len(self.columns[position]),)

    def label(self, position: int) -> str:
        return quoted(self.headers[position]) if self.headers[position] else f"column {position + 1}"

    def fault(self, rows: pd.Index, wrong: np.ndarray, message: str) -> InputError:
        """The error for the first of the `wrong` rows."""
        return InputError(f"{self.name}, {self.row_word} {rows[int(np.argmax(wrong))]}: {message}")


def check_size(name: str, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS:
        raise InputError(
            f"{name} is over the limit of {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns. "
            "Average or thin it, and give each quantity one column."
        )
