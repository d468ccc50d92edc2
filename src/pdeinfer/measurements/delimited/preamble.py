"""Units that the lines above a table state for its columns."""

import functools
import itertools
import re
from collections.abc import Sequence

from pdeinfer.errors import InputError
from pdeinfer.measurements.delimited.lines import DELIMITERS, SPACES, split, trimmed
from pdeinfer.measurements.headers import bare, split_unit
from pdeinfer.measurements.units import conversion

_TIMES = {"t", "time", "solutiontime"}
_LENGTHS = {"x", "y", "z", "r"}
# The usual names of the columns that a line such as 'Length unit: mm' is about.
_KINDS = {
    "time": _TIMES,
    "length": _LENGTHS,
    "position": _LENGTHS,
    "coordinate": _LENGTHS,
    "velocity": {"u", "v", "w", "vx", "vy", "vz"},
    "temperature": {"temp"},
}
_FIRST_COLUMN = ("x", "h", "horizontal")
_OTHER_COLUMNS = ("y", "v", "vertical", "channel")
_UNIT_LETTERS = "smhgKVANJWCFL%"  # other lone letters are far more often names than units
_STATEMENT = re.compile(r'(?i)\W*(?P<subject>[\w ]{0,40}?)[ _]?units?(?P<label>_label)?"?(?=[ :=,;|\t])')
_LONGEST = 2000  # characters of a line that are looked at


def with_unit(name: str, unit: str) -> str:
    return f"{name} [{unit}]" if unit and split_unit(name)[1] != unit else name


@functools.lru_cache(4096)
def is_unit(text: str) -> bool:
    if len(text) < 2:
        return bool(text) and text in _UNIT_LETTERS
    try:
        conversion(text, f"({text})")
    except InputError:
        return False
    return True


def stated_units(headers: list[str], lines: Sequence[str], separator: str = SPACES) -> list[str]:
    """The headers, with the units that these lines state."""
    lines = [line[:_LONGEST] for line in lines]
    in_rows, in_words = dict[int, str](), _beside_names(headers, "\n".join(lines))
    for previous, line in itertools.pairwise(["", *lines]):
        statement = _STATEMENT.match(line)
        if not statement or not (cells := trimmed(_cells(line[statement.end() :], separator))):
            continue
        subject = bare(statement["subject"])
        # Some loggers write a channel's name, and then its unit on the next line.
        if not subject and _named(headers, bare(previous)):
            subject = bare(previous)
        is_row = subject in ("", *_OTHER_COLUMNS) and len(cells) > 1 and any(map(is_unit, cells))
        if is_row or (statement["label"] and subject == "y"):
            in_rows |= _by_position(len(trimmed(headers) or headers), cells)
        elif not statement["label"] and (is_unit(cells[0]) or (subject and len(cells) == 1)):
            in_words |= dict.fromkeys(_columns_of(headers, subject, cells[0]), cells[0])
    in_words = {k: unit for k, unit in in_words.items() if not split_unit(headers[k])[1]}
    units = in_words | in_rows
    return [_headed(header, units.get(k, ""), k) for k, header in enumerate(headers)]


def _headed(header: str, unit: str, position: int) -> str:
    return with_unit(header or f"column {position + 1}", unit) if unit else header


def _cells(rest: str, separator: str) -> list[str]:
    """What follows the word 'units', cell by cell."""
    rest = rest.lstrip(' :="')
    mark = next((mark for mark in (separator, *DELIMITERS) if mark != SPACES and mark in rest), None)
    if mark:
        cells = split(rest.removeprefix(mark), mark)
    else:
        cells = [rest.strip(' "')] if is_unit(rest.strip(' "')) else rest.split()
    return [cell[1:-1] if re.fullmatch(r"\[.*\]|\(.*\)", cell) else cell.strip('"') for cell in cells]


def _by_position(width: int, cells: list[str]) -> dict[int, str]:
    """A row of units. Unless it has one for every column, its label stands in the first."""
    is_prose = any(re.search(r"[=:]|\bin\b(?= )| \(|\[", cell) for cell in cells)
    if is_prose or len(cells) > width:
        return {}
    first = 0 if len(cells) == width else 1
    return {
        k: cell for k, cell in enumerate(cells, first) if cell != "-" and not _STATEMENT.match(f"{cell} ")
    }


def _columns_of(headers: list[str], subject: str, unit: str) -> list[int]:
    """The columns that a single unit is for."""
    names = list(map(bare, headers))
    if named := _named(headers, subject):
        return named
    if subject in _KINDS:
        # T is a temperature, and t a time.
        temperatures = [k for k, header in enumerate(headers) if header == "T"]
        usual = [k for k, name in enumerate(names) if name in _KINDS[subject] and k not in temperatures]
        return usual + temperatures if subject == "temperature" else usual
    if subject in _FIRST_COLUMN:
        return [0]
    if subject in _OTHER_COLUMNS:
        return list(range(1, len(names)))
    if subject:
        return []
    times = _columns_of(headers, "time", unit)
    if _converts(unit, "s"):
        return times or [0]
    others = [k for k in range(len(names)) if k not in times]
    if _converts(unit, "m"):
        return others
    return [k for k in others if names[k] not in _LENGTHS and (k or times)]


def _named(headers: list[str], subject: str) -> list[int]:
    return [k for k, header in enumerate(headers) if subject and bare(header) == subject]


def _converts(unit: str, other: str) -> bool:
    try:
        conversion(unit, other)
    except InputError:
        return False
    return True


def _beside_names(headers: list[str], text: str) -> dict[int, str]:
    """Units written as 'x [mm]', 'x in mm', 'x: depth (mm)', 'Column 1: depth (mm)' or 'Units: x = mm'."""
    units = {}
    lists = "\n".join(line for line in text.split("\n") if "unit" in line.lower())
    for k, header in enumerate(headers if text.strip() else []):
        name = re.escape(header) if len(header) == 1 else f"(?i:{re.escape(header)})"
        name = rf"(?<![\w/*^]){name}" if header else "(?!)"
        described = rf"(?m:^)[^\w\n]*(?:{name}|(?i:col(?:umn)?) {k + 1}) *[:=-][^\d\n(\[]*"
        # A number after the unit makes it a setting, as in 'Time (s): 100'.
        bracketed = (
            rf"(?:{described}|{name} *(?=\[)|{name} +)[(\[]([^])\n]{{1,20}})[])](?![ :=,;\t]*[-+.]?\d)"
        )
        spoken = re.findall(rf"(?:{described}|{name}) in ([^\s,;)]+?)\.?(?![^\s,;)])", text)
        candidates = [unit for unit in spoken if split_unit(f"x in {unit}")[1]]
        candidates += re.findall(bracketed, text) + re.findall(rf"{name}(?: *[:=] *| in )([^\s,;]+)", lists)
        if known := [unit.strip() for unit in candidates if is_unit(unit.strip())]:
            units[k] = known[-1]
    return units
