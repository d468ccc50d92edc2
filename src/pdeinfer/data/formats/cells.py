"""Cells as people and spreadsheets write them, read as numbers."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from pdeinfer.data.formats.headers import is_usual, split_unit
from pdeinfer.data.formats.limits import is_limit, is_limit_in_words, without_sign
from pdeinfer.data.formats.sheet import Sheet
from pdeinfer.data.times.written import is_time
from pdeinfer.errors import InputError, quoted
from pdeinfer.units import are_same

MISSING = frozenset(
    [
        "",
        "nan",
        "-nan",
        "na",
        "n/a",
        "#n/a",
        "<na>",
        "nat",
        "null",
        "none",
        "?",
        ".",
        "-",
        "--",
        "\u2013",
        "\u2014",
    ]
)
_PLAIN = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2019": "'", "d": "e"})
_PLAIN |= {code + 0xFEE0: chr(code) for code in b"0123456789+-.,"}  # typed in full width
_WRITTEN = {
    mark: rf"[-+]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{groups} '][0-9]{{3}})+)(?:[{mark}][0-9]*)?"
    rf"|[{mark}][0-9]+)(?:e[-+]?[0-9]+)?"
    for mark, groups in (".,", ",.")
}
_NUMBER = {mark: re.compile(pattern) for mark, pattern in _WRITTEN.items()}
_WITH_UNIT = r"^(\W?[\d.,' ]*\d(?:[eE][-+]?\d+)?)\s?([^\s\d.,].{0,20})$"


def marks(cell: str) -> set[str]:
    """The decimal marks under which a cell is a number."""
    cell = cell.lower().translate(_PLAIN)
    return {mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)}


def is_value(cell: str) -> bool:
    return bool(marks(without_sign(cell).removesuffix("%").rstrip()) or is_time(cell))


def is_placeholder(cell: str) -> bool:
    """Whether a cell stands where a number would, as NA and BLQ do."""
    return cell.lower() in MISSING or is_limit_in_words(cell)


def decimal_mark(cells: Iterable[str]) -> str:
    """The one mark that some of these cells prove and none rules out, or ''."""
    proven = {possible.pop() for possible in map(marks, map(without_sign, cells)) if len(possible) == 1}
    return proven.pop() if len(proven) == 1 else ""


def numbers(sheet: Sheet, position: int) -> np.ndarray:
    """A column as floats, with NaN where a cell is empty or says that nothing was measured."""
    return _numbers(sheet, position, sheet.columns[position])


def numbers_and_unit(sheet: Sheet, position: int, cells: pd.Series) -> tuple[np.ndarray, str]:
    """Also of cells such as '12 mm', with the unit that they share, or ''.

    The cell 40% is 40 under a header in percent, and otherwise 0.4 in the unit 1.
    """
    try:
        return _numbers(sheet, position, cells), ""
    except InputError:
        text = as_text(cells)
        parts = text.str.extract(_WITH_UNIT)
        unit = next(iter(parts[1].dropna()), "")
        if not is_usual(unit):
            raise
    has_unit, label = (parts[1] == unit).to_numpy(bool, na_value=False), sheet.label(position)
    values = _numbers(sheet, position, text.mask(has_unit, parts[0]))
    header = sheet.headers[position]
    is_fraction = unit == "%" and not re.search(r"(?i)%|percent|(?<![a-z])pct(?![a-z])", header)
    if (lacking := ~has_unit & (np.abs(values) > (1 if is_fraction else 0))).any():
        odd = has_unit if has_unit.sum() < lacking.sum() else lacking
        problem = f"{label} holds {quoted(text[odd].iloc[0])}, and only some of its cells are in {unit}."
        raise sheet.fault(text.index, odd, f"{problem} Write or format them all alike.")
    in_header = split_unit(header)[1]
    if is_fraction:
        return np.where(has_unit, values / 100, values), "1"
    if in_header and unit != "%" and not are_same(unit, in_header):
        raise sheet.fault(text.index, has_unit, f"{label} has cells in {unit}. State one unit.")
    return values, "" if "%" in in_header else unit


def _numbers(sheet: Sheet, position: int, cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind in "fiu":
        values = cells.to_numpy(float, na_value=np.nan)
    else:
        values = _from_text(sheet, position, cells)
    if (huge := (values > 1e30) | (values < -1e30)).any():
        problem = f"{sheet.label(position)} is {values[huge][0]:g}, which is no measurement."
        raise sheet.fault(cells.index, huge, f"{problem} Leave the cell empty.")
    return values


def as_text(cells: pd.Series) -> pd.Series:
    """Empty where nothing was measured."""
    text = cells.astype("string").fillna("").str.strip()
    return text.mask(text.str.lower().isin(MISSING), "")


def _from_text(sheet: Sheet, position: int, cells: pd.Series) -> np.ndarray:
    if sheet.decimal != ",":
        # Most often, a few cells such as NA are all that stand between the column and plain numbers.
        values = pd.to_numeric(cells.astype("string"), errors="coerce").to_numpy(float, na_value=np.nan)
        if (as_text(cells[np.isnan(values)]) == "").all():
            return values
    raw, label = as_text(cells), sheet.label(position)
    text = raw.str.lower().str.translate(_PLAIN)
    point, comma = (text.str.fullmatch(_WRITTEN[mark]).to_numpy(bool) for mark in ".,")
    if (wrong := ~(point | comma) & (text != "").to_numpy(bool)).any():
        cell = raw[wrong].iloc[0]
        problem = f"{label} holds {quoted(cell)}, which is not a number."
        if is_limit(cell):
            problem += " Only a measured value may be a limit of detection."
        raise sheet.fault(
            raw.index, wrong, f"{problem} Correct it, empty the cell, or start the line with #."
        )

    # 1,234 and 1.234 can each be read two ways. The other cells of the column decide, or those of the table.
    proven = "." * bool((point & ~comma).any()) + "," * bool((comma & ~point).any())
    doubtful = point & comma & text.str.contains(r"[.,]").to_numpy(bool)
    if len(proven) != 1:
        usual = "" if proven else sheet.decimal or "."
        if (wrong := doubtful & ~(text.str.contains(usual, regex=False).to_numpy(bool) & bool(usual))).any():
            problem = (
                f"{label} holds {quoted(raw[wrong].iloc[0])}, where the mark may be decimal or for thousands."
            )
            raise sheet.fault(raw.index, wrong, f"{problem} Save it with decimal points and no such groups.")
        proven = usual
    comma &= ~point | (proven == ",")
    with_comma = text.str.replace(r"[. ']", "", regex=True).str.replace(",", ".")
    plain = text.str.replace(r"[, ']", "", regex=True).mask(comma, with_comma)
    return np.asarray(plain.mask(plain == "", "nan"), dtype=float)
