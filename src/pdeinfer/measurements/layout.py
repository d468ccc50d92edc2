"""Where the header and the rows of a text table are, and what separates their cells."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pdeinfer.measurements.cells import MISSING, decimal_mark, is_value
from pdeinfer.measurements.headers import matching

SPACES = " "
_DELIMITERS = "\t;|,"
# A spreadsheet's #N/A or #DIV/0! is a cell, not a comment.
COMMENT = r'[ \t]*"?(?:#(?![A-Z/0]+[!?]|N/A)|%|//)'
_RULE = re.compile(r"[-=_+|:*\s]*[-=_*]{3}[-=_+|:*\s]*")
_SPACED_HEADER = re.compile(r'"[^"]*"|\S+?\s*(?:\[[^]]*\]|\([^)]*\))(?=\s|$)|\S+')
_VOTERS = 40  # the last lines of the sample, which are surely past any title


@dataclass(frozen=True)
class Layout:
    separator: str
    headers: list[str]  # empty strings if there is no header
    header_line: str
    start: int  # the lines before the rows
    widest: int
    decimal: str


def split(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        line = " ".join(line.split())
    # A field can be no longer than the csv module allows, and no number is.
    return [" ".join(cell.split()) for cell in next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])]


def find_layout(lines: Sequence[str], wanted: Collection[str]) -> Layout | None:
    """From the first lines of a file, and the headers that are hoped for. None if they hold no table."""
    plain = {i: line for i, line in enumerate(lines) if line.strip() and not re.match(COMMENT, line) and not _RULE.fullmatch(line)}
    separator = _separator([line for line in plain.values() if re.search(r"\d", line)][-_VOTERS:])
    cells = {i: row for i, line in plain.items() if any(row := split(line, separator))}
    rows = {i: row for i, row in cells.items() if any(map(is_value, row))}
    if not rows:
        return None
    voters = list(rows.values())[-_VOTERS:]
    width = Counter(map(len, voters)).most_common(1)[0][0]
    named = {i: _names(line, separator, width) for i, line in enumerate(lines[: max(rows)]) if i not in rows or i <= _first_row(rows, width) + 1}
    at = _header_by_names(named, wanted, cells, rows, width)
    if at is None:
        first = _first_row(rows, width)
        at = max((i for i in named if i < first and len(named[i]) >= width and any(named[i]) and not any(map(is_value, named[i]))), default=None)
        headers, start = ([""] * width, first) if at is None else (named[at], at + 1)
    else:
        headers, start = named[at], at + 1
    below = min((i for i in cells if i >= start), default=start)
    if at is not None and _is_units(cells.get(below, []), len(headers)):
        units = [unit.strip("[]()") for unit in cells[below]]
        headers = [f"{name} [{unit}]" if unit else name for name, unit in zip(headers, units, strict=True)]
        start = below + 1
    body = [row for i, row in rows.items() if i >= start]
    decimal = decimal_mark(cell for row in body for cell in row) or ("," if _only_commas(body, separator) else "")
    widest = max(len(row) for row in (headers, *(row for i, row in cells.items() if i >= start)))
    return Layout(separator, headers, "" if at is None else lines[at], start, widest, decimal)


def _separator(lines: Sequence[str]) -> str:
    """The delimiter that leaves the most digits inside numbers, or else spaces."""

    def digits(separator: str) -> int:
        values = (cell for line in lines for cell in split(line, separator) if is_value(cell))
        return sum(character.isdigit() for cell in values for character in cell)

    def widths(separator: str) -> int:
        return len({len(split(line, separator)) for line in lines})

    present = [mark for mark in _DELIMITERS if 2 * sum(mark in line for line in lines) >= max(len(lines), 1)]
    best = max(present, key=digits, default=SPACES)
    clean = sum(all(is_value(c) or c.lower() in MISSING for c in split(line, SPACES)) for line in lines)
    # Columns that were lined up by hand mix tabs and spaces, or take more tabs in some rows than in others.
    lined_up = best == "\t" and widths(SPACES) == 1 < widths(best)
    return SPACES if not digits(best) or lined_up or (2 * clean > len(lines) and digits(SPACES) > digits(best)) else best


def _names(line: str, separator: str, width: int) -> list[str]:
    """A line read as a header. In a comment, it often has another separator than the rows."""
    if not (comment := re.match(COMMENT + "+", line)) and separator != SPACES:
        return split(line, separator)
    text = line[comment.end() :] if comment else line
    spaced = [" ".join(name.strip('"').split()) for name in _SPACED_HEADER.findall(text)]
    readings = [split(text, mark) for mark in (separator, *_DELIMITERS) if mark != SPACES and mark in text]
    readings += [spaced, re.split(r"\s{2,}", text.strip())]
    return next((names for names in readings if len(names) == width), readings[0] if separator != SPACES else spaced)


def _first_row(rows: dict[int, list[str]], width: int) -> int:
    """The first line with numbers where the later rows have them. Settings such as 'Rate,100' come before."""
    voters = list(rows.values())[-_VOTERS:]
    numeric = [k for k in range(width) if 2 * sum(k < len(row) and is_value(row[k]) for row in voters) > len(voters)]
    fitting = (i for i, row in rows.items() if len(row) >= width and all(is_value(row[k]) or row[k].lower() in MISSING for k in numeric))
    return next(fitting, min(rows))


def _header_by_names(
    named: dict[int, list[str]], wanted: Collection[str], plain: Collection[int], rows: Collection[int], width: int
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


def _is_units(row: list[str], width: int) -> bool:
    return len(row) == width > 1 and not any(marks for cell in row if (marks := is_value(cell) and cell != "1")) and any(cell.lower() not in MISSING and cell != "1" for cell in row)


def _only_commas(rows: list[list[str]], separator: str) -> bool:
    """Semicolons separate the cells where the comma is the decimal mark."""
    return separator == ";" and any("," in cell for row in rows for cell in row if is_value(cell))
