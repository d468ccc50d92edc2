"""Parse the rows of a text table, and refuse those that leave a doubt."""

import io
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.data.formats.cells import is_value
from pdeinfer.data.formats.delimited.blocks import clean_body, footer, summary_length
from pdeinfer.data.formats.delimited.layout import Layout, find_layout
from pdeinfer.data.formats.delimited.lines import NUMBERS, SPACES, without_comments
from pdeinfer.data.formats.delimited.preamble import stated_units
from pdeinfer.data.formats.limits import SIGN, with_signs_attached
from pdeinfer.data.formats.sheet import Sheet, check_size
from pdeinfer.data.formats.text import Text
from pdeinfer.errors import InputError

BLOCK = "block"  # the column that counts the blocks of a table whose header repeats
_SAMPLE = 600  # lines. The header must be among them.
_SPARE = 2  # columns beyond the widest row of the sample, for stray separators
_EMPTY = ["", "NaN", "nan", "NAN", "NA"]
_ALIKE = 40  # rows that show how the last should look


def read_delimited(text: Text, wanted: Collection[str], separator: str = "") -> Sheet:
    name, lines = text.name, text.top.split("\n", _SAMPLE)[:_SAMPLE]
    # Long lines or a long preamble leave too few rows in the top.
    if len(lines) < _SAMPLE and not all(NUMBERS.fullmatch(line) for line in lines[-_ALIKE:] or [""]):
        lines = text.whole.split("\n", _SAMPLE)[:_SAMPLE]
    check_size(name, 0, max(line.count(mark) for line in lines for mark in "\t;"))
    if (layout := find_layout(lines, wanted, separator)) is None:
        raise InputError(
            f"{name} has no rows of numbers. Give a table with a header and a row for each point."
        )
    check_size(name, 0, layout.widest)

    width, repeats, skipped = len(layout.headers), list[int](), 0
    closing = [line for line in footer(text.tail, layout) if line.strip()]
    if closing:
        layout = replace(layout, headers=stated_units(layout.headers, closing, layout.separator))
    if closing or (table := _plain(text, layout)) is None:
        body = clean_body("".join(text.whole.split("\n", layout.start)[layout.start :]), layout, name)
        table, repeats, skipped = _careful(body.text, layout, name), body.repeats, body.skipped
    table.index += layout.start + 1
    check_size(name, len(table), 0)
    if table[0].hasnans:
        table = table.dropna(how="all")
    if (notes := _notes(table, layout)).any():
        table, skipped = table[~notes], skipped + int(notes.sum())
    if not layout.is_indented and (length := summary_length(table)):
        table, skipped = table.iloc[:-length], skipped + length
    header_row = lines.index(layout.header_line) + 1 if layout.header_line in filter(None, lines) else None
    columns = [table[k] for k in range(width)]
    sheet = Sheet(name, layout.headers, columns, "line", None, layout.decimal, skipped, header_row)
    for spare in table.columns[width:]:
        if (wide := table[spare].notna().to_numpy()).any():
            raise sheet.fault(table.index, wide, _too_wide(layout))
    if _is_cut(text.tail, layout.separator):
        problem = "the file ends in the middle of this row. Copy or export it again, or finish the line."
        raise InputError(f"{name}, line {text.whole.count(chr(10)) + 1}: {problem}")
    if layout.separator == SPACES and (short := table[width - 1].isna().to_numpy()).any():
        problem = f"it has fewer than {width} cells, and spaces do not show which is missing."
        raise sheet.fault(
            table.index, short, f"{problem} Write NaN there, or separate the cells with commas."
        )
    if repeats and BLOCK not in map(str.lower, layout.headers):
        blocks = pd.Series(np.searchsorted(repeats, table.index) + 1, table.index)
        return replace(sheet, headers=[*layout.headers, BLOCK], columns=[*columns, blocks])
    return sheet


def _parse(source: Path | io.BytesIO, layout: Layout, **options: Any) -> pd.DataFrame:
    """A row for each line. Columns that hold only numbers come back as numbers, and the others as text."""
    return pd.read_csv(
        source,
        sep=r"\s+" if layout.separator == SPACES else layout.separator,
        index_col=False,
        decimal="," if layout.decimal == "," and layout.separator != "," else ".",
        skip_blank_lines=False,
        keep_default_na=False,
        compression=None,
        **options,
    )


def _plain(text: Text, layout: Layout) -> pd.DataFrame | None:
    """Straight from the file, several times faster. None if the rows hold anything out of the ordinary."""
    if not text.path:
        return None
    kinds = {k: "str" if k in layout.worded else float for k in range(layout.widest)}
    try:
        table = _parse(
            text.path,
            layout,
            encoding=text.encoding,
            skiprows=layout.start,
            names=list(kinds),
            dtype=kinds,
            na_values=_EMPTY,
        )
    except (ValueError, IndexError):
        return None
    # Between spaces, NaN and a missing cell would now look alike.
    last = table[len(layout.headers) - 1]
    is_short = layout.separator == SPACES and last.hasnans and (last.isna() & table[0].notna()).any()
    has_comments = 0 in layout.worded and table[0].str.match(r"[#%/]").any()
    worded = [table[k] for k in layout.worded if k in table] if layout.separator == SPACES else []
    has_lone_signs = any(cells.str.fullmatch(SIGN).any() for cells in worded)
    return None if is_short or has_comments or has_lone_signs else table


def _careful(body: str, layout: Layout, name: str) -> pd.DataFrame:
    body = without_comments(body)
    if layout.separator == SPACES:
        body = with_signs_attached(body)
    try:
        source, names = io.BytesIO(f"{body}\n".encode()), range(layout.widest + _SPARE)
        return _parse(source, layout, names=names, na_values=[""], skipinitialspace=True, low_memory=False)
    except pd.errors.ParserError as error:
        match = re.search(r"in line (\d+)", str(error))
        if match:
            place = f"{name}, line {layout.start + int(match[1])}"
            raise InputError(f"{place}: {_too_wide(layout)}") from None
        raise InputError(f"{name} has a quotation mark that is never closed. Close or remove it.") from None


def _is_cut(tail: str, separator: str) -> bool:
    """Whether the last line has no end, and fewer cells or decimals than all of those before it."""
    *earlier, last = tail.rsplit("\n", _ALIKE + 1)[-_ALIKE - 1 :]
    earlier = [line for line in map(without_comments, earlier) if re.match(r"\W*\d", line)]
    if not earlier or not NUMBERS.fullmatch(last):
        return False
    *earlier_cells, cells = (line.split(separator.strip() or None) for line in (*earlier, last))
    if len(cells) < min(map(len, earlier_cells)):
        return True
    # Where a program wrote every number alike, so it did the last.
    lengths = [_length_from_mark(row) for row in earlier_cells]
    are_alike = len(lengths) == _ALIKE and min(lengths) == max(lengths) > 4
    return are_alike and _length_from_mark(cells) < lengths[0] and _is_padded(earlier_cells)


def _length_from_mark(row: list[str]) -> int:
    """The number of characters in a row's last cell, from its decimal mark on."""
    last_cell = row[-1].strip() if row else ""
    return len(re.sub(r"^[^.,]*", "", last_cell))


def _is_padded(rows: list[list[str]]) -> bool:
    """A program that drops trailing zeros writes a few numbers shorter."""
    return any(re.search(r"0(?:[eE][-+]\d+)?\s*$", row[-1]) for row in rows)


def _notes(table: pd.DataFrame, layout: Layout) -> np.ndarray:
    """Lines of words among or below the rows, such as 'End of run 2'."""
    if table[0].dtype.kind in "fiub":
        return np.zeros(len(table), dtype=bool)
    is_alone = table.iloc[:, 1:].isna().all(axis=1).to_numpy()
    notes = _are_words(table[0]) & is_alone
    if layout.separator == SPACES:
        # Spaces split a note into cells. A word in place of the first number, before numbers only, is a typo.
        for index in np.flatnonzero(_are_words(table[layout.first_numeric]) & ~is_alone):
            others = table.iloc[index, layout.first_numeric + 1 :].dropna()
            is_typo = len(others) > 0 and all(is_value(str(cell)) for cell in others)
            notes[index] = not is_typo
    return notes


def _are_words(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind in "fiub":
        return np.zeros(len(cells), dtype=bool)
    matches = cells.astype("string").str.match(r"(?i)(?!nan?\b|n/a\b)(?:[^\W\d]{2}|[-=_*`]{3})")
    return matches.fillna(False).to_numpy(bool)


def _too_wide(layout: Layout) -> str:
    comma = " Decimal commas need semicolons between the cells." if layout.separator == "," else ""
    return f"it has more cells than the header's {len(layout.headers)}. Mend the row or the header.{comma}"
