"""Spreadsheets, read as their cells are shown."""

import datetime
from collections.abc import Iterable
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd

from pdeinfer.data.formats.binary.percent import percent_cells
from pdeinfer.data.formats.delimited import read_delimited
from pdeinfer.data.formats.headers import matching
from pdeinfer.data.formats.sheet import Sheet, Wanted
from pdeinfer.data.formats.text import Text
from pdeinfer.errors import InputError, did_you_mean, quoted

# A time of more than a day is stored as a date, early in 1900.
_DAY_ZERO, _FIRST_DATE = datetime.datetime(1899, 12, 31), datetime.datetime(1900, 2, 1)


def read_workbook(path: Path, wanted: Wanted, name: str) -> Sheet:
    """The one sheet that has the most of the wanted headers."""
    with pd.ExcelFile(path, engine="calamine") as book:
        titles = list(map(str, book.sheet_names))
        if wanted.sheet is not None and wanted.sheet not in titles:
            raise InputError(
                f"{name} has no sheet {quoted(wanted.sheet)}.{did_you_mean(wanted.sheet, titles)} "
                f"Set sheet in [[data]] to one of {', '.join(map(quoted, titles[:12]))}."
            )
        percentages = percent_cells(path)
        sheets = {}
        faults = []  # each error, after the number of wanted headers in its sheet
        for title in [wanted.sheet] if wanted.sheet else titles:
            cells = book.parse(title, header=None, dtype=object, keep_default_na=False)
            cells = _as_text(cells, (percentages or {}).get(title, ()))
            # As text, a sheet gets the same care for titles, notes and rows of units as any table.
            text = cells.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
            label = f"{name}, sheet {quoted(title)}" if len(titles) > 1 else name
            try:
                sheets[title] = read_delimited(Text.of(text, label), wanted.headers, "\t")
            except InputError as error:
                faults.append((sum(header in text[:20_000].split() for header in wanted.headers), error))
    scores = {
        title: sum(bool(matching(header, sheet.headers)) for header in wanted.headers)
        for title, sheet in sheets.items()
    }
    best = max(scores.values(), default=-1)
    if faults:
        fault_score, fault = max(faults, key=lambda pair: pair[0])
        if fault_score > best:
            raise fault
    first, *others = (title for title, score in scores.items() if score == best)
    if others:
        raise InputError(
            f"{name}: the sheets {quoted(first)} and {quoted(others[0])} could both hold the data. "
            f'Choose in [[data]] with sheet = "{quoted(first)[1:-1]}". To fit both, give each a [[data]].'
        )
    return replace(sheets[first], row_word="row", hides_percent=percentages is None)


def _as_text(cells: pd.DataFrame, percentages: Iterable[tuple[int, int]]) -> pd.DataFrame:
    values, text = cells.to_numpy(), cells.map(_cell).to_numpy(object, copy=True)
    for row, column in percentages:
        if row < len(values) and column < values.shape[1] and type(values[row, column]) in (int, float):
            text[row, column] = f"{100 * Decimal(repr(values[row, column])):e}%"
    return pd.DataFrame(text)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.16e}"  # With an exponent, the point cannot be taken for a mark of thousands.
    if isinstance(value, datetime.datetime) and _DAY_ZERO < value < _FIRST_DATE:
        value -= _DAY_ZERO
    if isinstance(value, datetime.timedelta):
        return str(pd.Timedelta(value))
    return " ".join(str(value).split())
