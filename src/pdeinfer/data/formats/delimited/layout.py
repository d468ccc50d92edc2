"""Where the header and the rows of a text table are, and what separates their cells."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pdeinfer.data.formats.cells import MISSING, decimal_mark, is_placeholder, is_value, marks
from pdeinfer.data.formats.delimited.header import are_units, read_header
from pdeinfer.data.formats.delimited.lines import (
    DELIMITERS,
    NUMBERS,
    RULE,
    SPACES,
    split,
    split_names,
    trimmed,
    without_comments,
)
from pdeinfer.data.formats.delimited.preamble import is_unit, stated_units
from pdeinfer.data.formats.headers import matching, split_unit
from pdeinfer.data.formats.limits import without_sign

_VOTERS = 40  # the last lines of the sample, which are surely past any title
_LONGEST = 100_000  # characters of a line that are looked at. The csv module takes no longer cell.

Lines = Mapping[int, list[str]]  # the cells of some lines, by their position


@dataclass(frozen=True)
class Layout:
    separator: str
    headers: list[str]  # empty strings if there is no header
    header_line: str
    start: int  # the lines before the rows
    widest: int
    decimal: str
    worded: frozenset[int]  # the columns that hold labels or dates
    first_numeric: int  # the first column that holds numbers or dates
    is_indented: bool  # whether the columns before it are empty


def find_layout(lines: Sequence[str], wanted: Collection[str], separator: str = "") -> Layout | None:
    """From the first lines of a file, and the headers that are hoped for. None if they hold no table."""
    lines = _enough([line[:_LONGEST] for line in lines])
    plain = {i: text for i, text in enumerate(map(without_comments, lines)) if not RULE.fullmatch(text)}
    separator = separator or _separator(
        [text for text in plain.values() if re.search(r"\d", text)][-_VOTERS:]
    )
    cells = {i: row for i, text in plain.items() if any(row := split(text, separator))}
    if not (rows := {i: row for i, row in cells.items() if any(map(is_value, row))}):
        return None
    voters = list(rows.values())[-_VOTERS:]
    width, numeric = _shape(voters)
    full = [row for row in voters if len(row) == width]
    first = _first_row(rows, full, numeric)
    # A header may hold a number, and so pass for the first row.
    candidates = (
        i for i in range(max(rows)) if i not in rows or i <= first + 1 or _is_wordy(rows[i], numeric)
    )
    named = {i: split_names(lines[i], separator, width) for i in candidates}
    at = _header_by_names(named, wanted, cells, rows, width)
    if at is None:
        filled = max(len(trimmed(row)) for row in full)
        above = {i: names for i, names in named.items() if i < first}
        if separator == SPACES:
            # More words than columns make a title. One that states units is kept, and so refused.
            above = {i: names for i, names in above.items() if len(names) <= width or _has_units(names)}
        at = _header_by_place(above, filled)
    if at is None:
        headers, start = stated_units([""] * width, lines[:first], separator), first
    else:
        headers, start = read_header(lines, at, separator, width)

    body = [row for i, row in cells.items() if i >= start]
    values = [cell for cell in itertools.islice(itertools.chain(*body), 5000) if is_value(cell)]
    # Semicolons separate the cells where the comma is the decimal mark.
    decimal = decimal_mark(values) or "," * (separator == ";" and any("," in cell for cell in values))
    opening = _opening_rows(rows, start) or voters
    numeric = _shape(opening)[1]
    first_numeric = min(numeric, default=0)
    typical = [row for row in body[-_VOTERS // 4 :] if not _is_wordy(row, numeric[:1])]
    last = [(k, cell) for row in [*opening, *typical] for k, cell in enumerate(row)]
    return Layout(
        separator,
        headers,
        header_line="" if at is None else lines[at],
        start=start,
        widest=max(map(len, [headers, *body])),
        decimal=decimal,
        worded=frozenset(k for k, cell in last if not marks(cell) and cell.lower() not in MISSING),
        first_numeric=first_numeric,
        is_indented=not any(any(row[:first_numeric]) for row in opening),
    )


def _enough(lines: list[str]) -> list[str]:
    """Past the last line with words in it, a few rows of numbers show as much as many."""
    last = max((i for i, line in enumerate(lines) if not NUMBERS.fullmatch(line)), default=0)
    return lines[: last + 1 + _VOTERS]


def _separator(lines: Sequence[str]) -> str:
    """The delimiter that leaves the most digits inside numbers, or else spaces."""
    present = [mark for mark in DELIMITERS if 2 * sum(mark in line for line in lines) >= max(len(lines), 1)]
    rows = {mark: [split(line, mark) for line in lines] for mark in (*present, SPACES)}
    digits = {mark: list(map(_digits_in_values, reading)) for mark, reading in rows.items()}
    best = max(present, key=lambda mark: sum(digits[mark]), default=SPACES)
    # Spaces also set free the numbers in a title, so only lines with no words count for them.
    clean = [k for k, row in enumerate(rows[SPACES]) if all(is_value(c) or is_placeholder(c) for c in row)]
    reads_better = 2 * len(clean) > len(lines) and sum(digits[SPACES][k] - digits[best][k] for k in clean) > 0
    # Columns that were lined up by hand mix tabs and spaces, or take more tabs in some rows than in others.
    lined_up = best == "\t" and len(set(map(len, rows[SPACES]))) == 1 < len(set(map(len, rows[best])))
    return SPACES if reads_better or lined_up or not any(digits[best]) else best


def _digits_in_values(row: list[str]) -> int:
    return sum(sum(map(str.isdigit, cell)) for cell in row if is_value(cell))


def _shape(voters: list[list[str]]) -> tuple[int, list[int]]:
    """The usual number of cells, and the columns that usually hold numbers or dates.

    Lines with a single number may be settings, such as 'Rate,100', so they vote only if most of the last do.
    """
    patterns = [list(map(is_value, row)) for row in voters]
    last = [sum(pattern) > 1 for pattern in patterns[-5:]]
    if 2 * sum(last) > len(last):
        patterns = [pattern for pattern in patterns if sum(pattern) > 1]
    patterns.sort(key=lambda pattern: pattern.count(False))  # in a tie, the line with fewer words wins
    width = Counter(map(len, patterns)).most_common(1)[0][0]
    full = [pattern for pattern in patterns if len(pattern) == width]
    return width, [k for k in range(width) if 2 * sum(pattern[k] for pattern in full) > len(full)]


def _is_wordy(row: list[str], numeric: list[int]) -> bool:
    """Whether a line has a word where rows have a number. A mistyped number is no word."""
    cells = (row[k] for k in numeric if k < len(row))
    return not all(re.match(r"\W?\.?\d", without_sign(cell)) or is_placeholder(cell) for cell in cells)


def _first_row(rows: Lines, full: list[list[str]], numeric: list[int]) -> int:
    """The first line with numbers where later ones have them. Settings come before it."""
    least = len(full[0])
    if 0 in numeric:
        # No setting begins with a number, so such a row may leave out a last column of remarks.
        least = next(k for k in reversed(range(least)) if any(is_value(row[k]) for row in full)) + 1
    return next(
        (i for i, row in rows.items() if len(row) >= least and not _is_wordy(row, numeric)), min(rows)
    )


def _opening_rows(rows: Lines, start: int) -> list[list[str]]:
    """The rows right below the header, up to any break."""
    first = min((i for i in rows if i >= start), default=start)
    return [rows[i] for i in itertools.takewhile(rows.__contains__, range(first, first + _VOTERS // 4))]


def _header_by_names(
    named: Lines, wanted: Collection[str], plain: Lines, rows: Lines, width: int
) -> int | None:
    scores = {
        i: (sum(bool(matching(name, names)) for name in wanted), len(names) == width, i in plain)
        for i, names in named.items()
        if i in plain or len(names) == width
    }
    best = max(scores.values(), default=(0,))
    if not best[0]:
        return None
    # Of equals, the last before the rows: an earlier one is a title, and a later one a repeat.
    equals = [i for i, score in scores.items() if score == best]
    end = min((i for i in rows if i > equals[0]), default=equals[0] + 1)
    return max(i for i in equals if i < end)


def _has_units(names: list[str]) -> bool:
    return any(is_unit(split_unit(name)[1]) for name in names)


def _header_by_place(above: Lines, filled: int) -> int | None:
    """The last line of words above the rows or, if that is a row of units or follows one, their names."""
    # A spreadsheet pads a title with empty cells.
    wide = {i: names for i, names in above.items() if len(names) >= filled and any(names[filled > 2 :])}
    wordy = [i for i, names in wide.items() if not any(map(is_value, names))]
    if not wordy:
        return None
    stacked = itertools.takewhile(lambda i: i in wordy and i - 1 in wide, range(wordy[-1], 0, -1))
    units = [i for i in stacked if _are_units_of(wide[i - 1], wide[i])]
    return min(units) - 1 if units else wordy[-1]


def _are_units_of(names: list[str], cells: list[str]) -> bool:
    """Most of the cells are units or, below a line of words only, one is that is more than a letter."""
    if len(names) < len(trimmed(cells)):
        return False
    # Two cells may be a setting, such as 'Range,mV'.
    are_words = len(names) == len(cells) > 2 and all(names) and not any(map(is_value, names))
    return are_units(cells) or (are_words and any(is_unit(cell) for cell in cells if len(cell) > 1))
