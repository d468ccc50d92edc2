"""Read a text table: commas, semicolons, tabs or spaces, with whatever stands above and among its rows."""

import io
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from pdeinfer.errors import InputError, not_built
from pdeinfer.measurements.cells import is_value
from pdeinfer.measurements.layout import SPACES, Layout, find_layout, without_comments
from pdeinfer.measurements.sheet import Sheet, check_size

MAX_BYTES = 2**30
_SAMPLE = 600  # lines. The header must be among them.
_BINARY = (".xls", ".xlsx", ".ods", ".parquet", ".nc", ".npz", ".npy", ".mat", ".h5")
_SPARE = 2  # columns beyond the widest row of the sample, for stray separators


def read_delimited(path: Path, wanted: Collection[str], name: str) -> Sheet:
    text = _text(path)
    check_size(name, text.count("\n"), 0)
    lines = text[:20_000_000].split("\n", _SAMPLE)[:_SAMPLE]
    check_size(name, 0, max((line.count(mark) for line in lines for mark in "\t;"), default=0))
    if (layout := find_layout(lines, wanted)) is None:
        raise InputError(
            f"{name} has no rows of numbers. Give a table with a header and a row for each point."
        )
    check_size(name, 0, layout.widest)

    body = without_comments(text.split("\n", layout.start)[-1])
    if layout.header_line and layout.header_line in body:
        body = re.sub(rf"(?m)^{re.escape(layout.header_line)}$", "", body)
    table = _parse(name, body, layout).dropna(how="all")
    notes = _notes(table, layout.separator)
    table, width = table[~notes], len(layout.headers)
    sheet = Sheet(
        name, layout.headers, [table[k] for k in range(width)], "line", None, layout.decimal, int(notes.sum())
    )
    if (wide := table.iloc[:, width:].notna().any(axis=1).to_numpy()).any():
        raise sheet.fault(table.index, wide, _too_wide(layout))
    if layout.separator == SPACES and (short := table[width - 1].isna().to_numpy()).any():
        problem = f"it has fewer than {width} cells, and spaces do not show which is missing."
        raise sheet.fault(
            table.index, short, f"{problem} Write NaN there, or separate the cells with commas."
        )
    return sheet


def _text(path: Path) -> str:
    if path.suffix.lower() in _BINARY:
        raise not_built(
            f"A {path.suffix} file ({path})", "Save it as CSV, or pass it from Python as a DataFrame."
        )
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            size = path.stat().st_size or MAX_BYTES  # a pipe has none
            text = file.read(size + 1) if size <= MAX_BYTES else None
    except OSError as error:
        raise InputError(f"cannot read the table {path}: {error.strerror}. Check the path.") from None
    if text is None or len(text) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of 1 GiB. Average or thin it, or drop unused columns.")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.")
    return text


def _parse(name: str, body: str, layout: Layout) -> pd.DataFrame:
    """Columns that hold only numbers come back as numbers, and the others as text."""
    width = layout.widest + _SPARE
    try:
        table = pd.read_csv(
            io.StringIO(body + "\n"),
            sep=r"\s+" if layout.separator == SPACES else layout.separator,
            names=range(width),
            index_col=False,
            decimal="," if layout.decimal == "," and layout.separator != "," else ".",
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        if found := re.search(r"in line (\d+)", str(error)):
            raise InputError(f"{name}, line {layout.start + int(found[1])}: {_too_wide(layout)}") from None
        raise InputError(f"{name} has a quotation mark that is never closed. Close or remove it.") from None
    table.index += layout.start + 1
    return table


def _notes(table: pd.DataFrame, separator: str) -> np.ndarray:
    """Lines of words among or below the rows, such as 'End of run 2'."""
    first = table[0]
    if first.dtype.kind in "fiub":
        return np.zeros(len(table), dtype=bool)
    wordy = (
        first.astype("string")
        .str.match(r"(?i)(?!nan?\b|n/a\b)(?:[^\W\d]{2}|[-=_*]{3})")
        .fillna(False)
        .to_numpy(bool)
        .copy()
    )
    if separator != SPACES:
        return wordy & table.iloc[:, 1:].isna().all(axis=1).to_numpy()
    # A first column of labels makes every line begin with a word.
    if 2 * wordy.sum() > len(wordy):
        return np.zeros(len(table), dtype=bool)
    for index in np.flatnonzero(wordy):
        wordy[index] = not all(is_value(str(cell)) for cell in table.iloc[index, 1:].dropna())
    return wordy


def _too_wide(layout: Layout) -> str:
    comma = " Decimal commas need semicolons between the cells." if layout.separator == "," else ""
    return f"it has more cells than the header's {len(layout.headers)}. Mend the row or the header.{comma}"
