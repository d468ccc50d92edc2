"""A table as the user gave it, whatever it came from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.errors import InputError, quoted

MAX_ROWS = 10_000_000
MAX_COLUMNS = 2000
MAX_UNPACKED = 2**32  # bytes


@dataclass(frozen=True)
class Wanted:
    """What to look for in a file."""

    headers: Collection[str]  # they show which line is the header, and which sheet or arrays matter
    sheet: str | None = None  # of a workbook
    axes: Sequence[str] = ()  # the arrays that run along each axis of a grid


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
    header_row: int | None = None
    kind: str = ""  # the program that wrote it, where that is known
    aliases: Mapping[str, int] = field(default_factory=dict)  # positions of names that no header has
    # Rows that the format marks as bad, by the position of the column that says so, or else None.
    marks: Mapping[int | None, np.ndarray] = field(default_factory=dict)
    hides_percent: bool = False  # whether a cell of 0.4 may be one that a spreadsheet shows as 40%
    unread: str = ""  # a sentence on what else the file holds, for when a column is missing

    @classmethod
    def of(
        cls,
        name: str,
        headers: Sequence[object],
        arrays: Sequence[Any],
        shapes: Sequence[tuple[int, ...]] | None = None,
    ) -> "Sheet":
        """With its rows counted from 1."""
        check_size(name, max(map(len, arrays), default=0), len(arrays))
        columns = [pd.Series(array).set_axis(pd.RangeIndex(1, len(array) + 1)) for array in arrays]
        return cls(name, [" ".join(str(header).split()) for header in headers], columns, shapes=shapes)

    @property
    def header_place(self) -> str:
        return f"{self.name}, {self.row_word} {self.header_row}" if self.header_row else self.name

    def shape(self, position: int) -> tuple[int, ...]:
        return self.shapes[position] if self.shapes else (len(self.columns[position]),)

    def marked(self, ignoring: Collection[int] = ()) -> np.ndarray:
        """The bad rows, shaped to broadcast against the columns."""
        marks = (rows for position, rows in self.marks.items() if position not in ignoring)
        return reduce(np.logical_or, marks, np.array(False))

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


def check_unpacked(name: str, size: float) -> None:
    if size > MAX_UNPACKED:
        raise InputError(f"{name} unpacks to over the limit of 4 GiB. Save only what is to be fitted.")
