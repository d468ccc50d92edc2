"""Units that the lines around a table state for its columns."""

import itertools
import re
from collections.abc import Sequence

from pdeinfer.data.formats.delimited.lines import DELIMITERS, SPACES, split, trimmed
from pdeinfer.data.formats.headers import bare, is_usual, split_unit
from pdeinfer.errors import InputError
from pdeinfer.units import conversion

_LENGTH = r"(?i:[xyzr]|depth|distance|height|length|position|radius)"
# The usual names of the columns that a line such as 'Length unit: mm' is about.
_KINDS = {
    "time": r"t|(?i:.*time|elapsed)",
    "length": _LENGTH,
    "position": _LENGTH,
    "coordinate": _LENGTH,
    "velocity": r"(?i:[uvw]|v[xyz]|velocity.*)",
    "temperature": r"TC?_?\d*|(?i:temp.*)",
}
_PLURALS = {f"{kind}s": kind for kind in _KINDS} | {"velocities": "velocity", "dimensions": "length"}
_SENTENCE = re.compile(rf"(?i)\b({'|'.join(_PLURALS)}) (?:are )?in ([^\s,;)]*[^\s,;).])")
_BETWEEN_STATEMENTS = re.compile(r"(?i)\n|[,;] +(?=\w+ units? *[:=])")
_FIRST_COLUMN = ("x", "h", "horizontal")
_OTHER_COLUMNS = ("y", "v", "vertical", "channel")
_UNIT_LETTERS = "smhgKVANJWCFL%"  # other lone letters are far more often names than units
_STATEMENT = re.compile(r'(?i)\W*(?P<subject>[\w ]{0,40}?)[ _]?units?(?P<label>_label)?"?(?=[ :=,;|\t])')
_NO_SETTING = r"(?![ :=,;\t]*[-+.]?\d)"  # a number after a unit makes a setting, as in 'Time (s): 100'
_LONGEST = 2000  # characters of a line that are looked at


def with_unit(name: str, unit: str) -> str:
    return f"{name} [{unit}]" if unit and split_unit(name)[1] != unit else name


def is_unit(text: str) -> bool:
    """Whether a word that might be anything is one of the usual units."""
    if len(text) < 2:
        return bool(text) and text in _UNIT_LETTERS
    return is_usual(text)


def stated_units(headers: list[str], lines: Sequence[str], separator: str = SPACES) -> list[str]:
    """The headers, with the units that these lines state."""
    text = "\n".join(line[:_LONGEST] for line in lines)
    in_rows, in_words = dict[int, str](), _beside_names(headers, text)
    for kind, unit in _SENTENCE.findall(text):
        if is_unit(unit) and split_unit(f"x in {unit}")[1]:
            in_words |= dict.fromkeys(_columns_of(headers, _PLURALS[kind.lower()], unit), unit)
    for previous, line in itertools.pairwise(["", *_BETWEEN_STATEMENTS.split(text)]):
        if not (statement := _STATEMENT.match(line)):
            continue
        rest = line[statement.end() :].lstrip(' :="')
        if not (cells := trimmed(_cells(rest, separator))):
            continue
        subject = bare(statement["subject"])
        # Some loggers write a channel's name, and then its unit on the next line.
        if not subject and _named(headers, bare(previous)):
            subject = bare(previous)
        is_row = subject in ("", *_OTHER_COLUMNS) and len(cells) > 1 and any(map(is_unit, cells))
        if is_row or (statement["label"] and subject == "y"):
            has_label_cell = bool(subject) or rest.startswith(separator)
            in_rows |= _by_position(len(trimmed(headers) or headers), cells, has_label_cell)
        elif not statement["label"] and (is_unit(cells[0]) or (subject and len(cells) == 1)):
            in_words |= dict.fromkeys(_columns_of(headers, subject, cells[0]), cells[0])
    in_words = {k: unit for k, unit in in_words.items() if not split_unit(headers[k])[1]}
    stated = in_words | in_rows
    return [_headed(header, stated.get(k, ""), k) for k, header in enumerate(headers)]


def _headed(header: str, unit: str, position: int) -> str:
    return with_unit(header or f"column {position + 1}", unit) if unit else header


def _cells(rest: str, separator: str) -> list[str]:
    """What follows the word 'units', cell by cell."""
    mark = next((mark for mark in (separator, *DELIMITERS) if mark != SPACES and mark in rest), None)
    if mark:
        cells = split(rest.removeprefix(mark), mark)
    else:
        cells = [rest.strip(' "')] if is_unit(rest.strip(' "')) else rest.split()
    return [cell[1:-1] if re.fullmatch(r"\[.*\]|\(.*\)", cell) else cell.strip('"') for cell in cells]


def _by_position(width: int, cells: list[str], has_label_cell: bool) -> dict[int, str]:
    """A row of units. Unless it has one for every column, a cell with its label stands in the first."""
    is_prose = any(re.search(r"[=:]|\bin\b(?= )| \(|\[", cell) for cell in cells)
    if is_prose or len(cells) > width:
        return {}
    first = 1 if has_label_cell and len(cells) < width else 0
    return {
        k: cell for k, cell in enumerate(cells, first) if cell != "-" and not _STATEMENT.match(f"{cell} ")
    }


def _columns_of(headers: list[str], subject: str, unit: str) -> list[int]:
    """The columns that a single unit is for."""
    if named := _named(headers, subject):
        return named
    if subject in _KINDS:
        # A time that has no usual name is the first column, unless that is a length.
        is_first = subject == "time" and 0 not in _of_kind(headers, "length")
        return _of_kind(headers, subject) or ([0] if is_first else [])
    if subject in _FIRST_COLUMN:
        return [0]
    if subject in _OTHER_COLUMNS:
        return list(range(1, len(headers)))
    if subject:
        return []
    times = _of_kind(headers, "time")
    if _converts(unit, "s"):
        return _columns_of(headers, "time", unit)
    others = [k for k in range(len(headers)) if k not in times]
    if _converts(unit, "m"):
        return others
    lengths = _of_kind(headers, "length")
    # Where no name shows a coordinate, the first column is one.
    return [k for k in others if k not in lengths] if times or lengths else others[1:]


def _of_kind(headers: list[str], kind: str) -> list[int]:
    return [k for k, header in enumerate(headers) if re.fullmatch(_KINDS[kind], split_unit(header)[0])]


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
    stated = {}
    lists = "\n".join(line for line in text.split("\n") if "unit" in line.lower())
    lowered = text.lower()
    for k, header in enumerate(headers):
        if not (header and header.lower() in lowered) and not (f" {k + 1}" in text and "col" in lowered):
            continue
        name = re.escape(header) if len(header) == 1 else f"(?i:{re.escape(header)})"
        name = rf"(?<![\w/*^]){name}" if header else "(?!)"
        described = rf"(?m:^)[^\w\n]*(?:{name}|(?i:col(?:umn)?) {k + 1}) *[:=-][^\d\n(\[]*"
        bracketed = rf"(?:{described}|{name} *(?=\[)|{name} +)[(\[]([^])\n]{{1,20}})[])]{_NO_SETTING}"
        spoken = re.findall(rf"(?:{described}|{name}) in ([^\s,;)]+?)\.?(?![^\s,;)])", text)
        candidates = [unit for unit in spoken if split_unit(f"x in {unit}")[1]]
        candidates += re.findall(bracketed, text) + re.findall(rf"{name}(?: *[:=] *| in )([^\s,;]+)", lists)
        # Square brackets hold a unit, however unusual.
        squared = re.findall(rf"{name} *\[([^\W\d][^],\n]*)\]{_NO_SETTING}", text)
        if known := [unit.strip() for unit in candidates if is_unit(unit.strip())] or squared:
            stated[k] = known[-1]
    return stated
