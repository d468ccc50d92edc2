"""A header of several lines: the names, a row of units, and rows that say neither."""

import re
from collections.abc import Sequence

from pdeinfer.data.formats.cells import MISSING, is_value
from pdeinfer.data.formats.delimited.lines import RULE, SPACES, is_comment, lined_up, split_names, trimmed
from pdeinfer.data.formats.delimited.preamble import is_unit, stated_units, with_unit
from pdeinfer.data.formats.limits import is_limit_in_words

_BRACKETED = re.compile(r"\[.*\]|\(.*\)")
_NON_DIMENSIONAL = re.compile(r"(?i)n\.? ?d\.?")
_LABEL = re.compile(r"(?i)\W*units?\W*")


def read_header(lines: Sequence[str], at: int, separator: str, width: int) -> tuple[list[str], int]:
    """The names in line `at` with their units, and the position of the line after the header."""
    names = split_names(lines[at], separator, width)
    rows, comments, end = [], [], at + 1
    notes = list(lines[:at])
    for index in range(at + 1, len(lines)):
        cells = split_names(lines[index], separator, len(names))
        if is_comment(lines[index]):
            comments.append(cells)
            notes.append(lines[index])
        elif any(map(_is_datum, cells)):
            break
        elif _fills(cells, names, separator) and not RULE.fullmatch(lines[index]):
            rows.append(cells)
            end = index + 1
        elif separator == SPACES and are_units(cells):
            rows.append(lined_up(lines[index], lines[at]))
            end = index + 1

    # A comment or the line above the names may hold anything, so they must look like units.
    rows += [cells for cells in comments if len(cells) == len(names) and are_units(cells)]
    if at and not rows:
        above = split_names(lines[at - 1], separator, len(names))
        if len(above) == len(names) and all(map(_BRACKETED.fullmatch, filter(None, above))):
            rows.append(above)
    # Units come before rows such as Campbell's 'Min,Avg', of which some cells may look like units.
    most = max(map(count_units, rows), default=0)
    units = next((cells for cells in rows if 2 * count_units(cells) >= most), [])
    names = [with_unit(name, _unit(units[k]) if k < len(units) else "") for k, name in enumerate(names)]
    return stated_units(names, [*notes, *lines[at + 1 : end]], separator), end


def count_units(cells: list[str]) -> int:
    return sum(bool(_BRACKETED.fullmatch(cell) or _LABEL.fullmatch(cell)) or is_unit(cell) for cell in cells)


def are_units(cells: list[str]) -> bool:
    given = [cell for cell in cells if cell.lower() not in MISSING]
    return not any(map(_is_datum, given)) and 2 * count_units(given) > len(given)


def _is_datum(cell: str) -> bool:
    """A number, even a mistyped one, or a limit such as BLQ. The units 1/s and n.d. are none."""
    if is_limit_in_words(cell):
        return not _NON_DIMENSIONAL.fullmatch(cell)
    return is_value(cell) or bool(re.match(r"\W?\d(?!/|\])", cell))


def _fills(cells: list[str], names: list[str], separator: str) -> bool:
    """Whether a row has a cell under each name. Between delimiters, the last may be left out."""
    if separator != SPACES and len(cells) > 1:
        return 0 < len(trimmed(cells)) <= len(names)
    return len(cells) == len(names)


def _unit(cell: str) -> str:
    if cell.lower() in MISSING or _LABEL.fullmatch(cell):
        return ""
    return cell[1:-1].strip() if _BRACKETED.fullmatch(cell) else cell
