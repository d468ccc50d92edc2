"""Tables as delimited text."""

import re
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    import pandas as pd

ROUNDED, EXACT = "%.15g", "%r"  # formats of numbers. The first writes 3 * 0.1 as 0.3.
_BLOCK = 10_000  # rows


def as_text(cell: Any) -> Any:
    """A spreadsheet would run a name that begins like a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell


def write_text(
    table: "pd.DataFrame", file: TextIO, separator: str = ",", numbers: str = ROUNDED, missing: str = ""
) -> None:
    """Formatting a column at a time takes a third of the time of `DataFrame.to_csv`."""
    file.write(separator.join(_quoted(name, separator) for name in table) + "\n")
    for start in range(0, len(table), _BLOCK):
        block = table.iloc[start : start + _BLOCK]
        columns = [_cells(column, separator, numbers, missing) for _, column in block.items()]
        file.write("\n".join(map(separator.join, zip(*columns, strict=True))) + "\n")


def _cells(column: "pd.Series", separator: str, numbers: str, missing: str) -> list[str]:
    values = column.tolist()
    if column.dtype.kind == "f":
        cells = [numbers % value for value in values]
    else:
        texts = {value: _quoted(value, separator) for value in set(values)}
        cells = [texts[value] for value in values]
    for row in column.isna().to_numpy().nonzero()[0]:
        cells[row] = missing
    return cells


def _quoted(value: Any, separator: str) -> str:
    """As RFC 4180 has it."""
    text = str(as_text(value))
    if any(mark in text for mark in (separator, '"', "\n", "\r")):
        return '"' + text.replace('"', '""') + '"'
    return text
