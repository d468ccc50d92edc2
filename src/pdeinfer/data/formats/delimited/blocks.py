"""What interrupts or follows the rows of a text table: repeated headers with their settings, and footers."""

import functools
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pdeinfer.data.formats.cells import is_placeholder, is_value
from pdeinfer.data.formats.delimited.header import read_header
from pdeinfer.data.formats.delimited.layout import Layout
from pdeinfer.data.formats.delimited.lines import SPACES, is_comment, split, split_names, trimmed
from pdeinfer.data.formats.headers import bare, split_unit
from pdeinfer.data.formats.limits import SIGN
from pdeinfer.errors import InputError, quoted
from pdeinfer.units import are_same

_SUMMARY = re.compile(
    r"(?i)(?:mean|average|avg|median|totals?|sum|sd|stdev|std\.?(?: ?dev\.?)?|standard deviation"
    r"|min|max|minimum|maximum|count) ?:?"
)
_LONGEST_SUMMARY = 10  # rows


@dataclass(frozen=True)
class Body:
    text: str  # with every line in its place, and those that are no rows emptied
    repeats: list[int]  # the lines of the file where the header is repeated
    skipped: int  # lines of text


def footer(tail: str, layout: Layout) -> list[str]:
    """The lines after the last row."""
    is_row = re.compile(_row_pattern(layout)).match
    lines = reversed(tail.split("\n"))
    return list(itertools.takewhile(lambda line: is_comment(line) or not is_row(line), lines))[::-1]


def clean_body(body: str, layout: Layout, name: str) -> Body:
    """`body` is the text below the header."""
    find_header = functools.cache(functools.partial(_find_header, layout=layout))
    pieces, repeats, skipped = [], [], 0
    done, number = 0, layout.start + 1
    for start, end in _gaps(body, layout):
        number += body.count("\n", done, start)
        lines = body[start:end].split("\n")
        dropped = list[int]()
        if end == len(body):
            dropped = _footer_lines(lines, layout)
        elif header := find_header(body[start:end]):
            at, after, headers = header
            _check_same(headers, layout.headers, f"{name}, line {number + at}")
            repeats.append(number + at)
            settings = (k for k in range(at) if _is_text(lines[k], layout))
            dropped = list(range(next(settings, at), after))
        for k in dropped:
            if not _lacks_only_a_number(lines[k], layout) and not is_comment(lines[k]):
                skipped += bool(lines[k].strip(' \t;|,"'))
                lines[k] = ""
        pieces += [body[done:start], "\n".join(lines)]
        done, number = end, number + len(lines) - 1
    return Body("".join([*pieces, body[done:]]), repeats, skipped)


def _gaps(body: str, layout: Layout) -> Iterator[tuple[int, int]]:
    """The start and end of each run of lines that do not look like rows, unless all of them are empty."""
    repeated = f"{re.escape(layout.header_line)}$|" if layout.header_line else ""
    line = rf"\n(?:{repeated}(?!{_row_pattern(layout)})).*"
    # A search for a line break is many times faster than one for ^.
    for gap in re.finditer(f"(?m){line}(?:{line})*", f"\n{body}"):
        if not gap[0].isspace():
            yield gap.start(), gap.end() - 1


def _row_pattern(layout: Layout) -> str:
    """How a row begins: with any labels, and then a number."""
    if layout.separator == SPACES:
        cell = r'[ \t]*(?:"[^"\n]*"|\S+)[ \t]+'
    else:
        mark = re.escape(layout.separator)
        cell = f'[ "]*{mark}' if layout.is_indented else rf'(?: *"[^"\n]*" *|[^{mark}\n]*){mark}'
    padding = '[ \t"]*' if layout.separator == SPACES else '[ "]*'
    return rf"(?:{cell}){{{layout.first_numeric}}}{padding}[^\w\s;|#%]?[.,]?\d"


def _lacks_only_a_number(line: str, layout: Layout) -> bool:
    """Whether a line is a row although it does not begin like one, such as ',4' or 'NaN,4'."""
    cells = split(line, layout.separator)
    rest = cells[0 if layout.is_indented else layout.first_numeric :]
    if not any(map(is_value, rest)):
        return False
    first = "".join(cells[layout.first_numeric :][:1])
    is_setting = layout.is_indented and any(cells[: layout.first_numeric])
    return not is_setting and (is_placeholder(first) or bool(re.match(SIGN, first)))


def _find_header(gap: str, layout: Layout) -> tuple[int, int, list[str]] | None:
    """Where a header like the first begins and ends, and its headers. None if there is none."""
    if not layout.header_line:
        return None
    lines, width = gap.split("\n"), len(layout.headers)
    names = trimmed(split_names(layout.header_line, layout.separator, width))
    known = set(map(bare, names)) - {""}
    shared = {}
    for at, line in enumerate(lines):
        cells = trimmed(split_names(line, layout.separator, width))
        is_alike = len(cells) == len(names) and is_comment(line) == is_comment(layout.header_line)
        if is_alike and list(map(is_value, cells)) == list(map(is_value, names)):
            shared[at] = len(known & set(map(bare, cells)))
    if not any(shared.values()):
        return None
    at = max(shared, key=shared.__getitem__)
    headers, end = read_header(lines, at, layout.separator, width)
    return at, end, headers


def _check_same(headers: list[str], first: list[str], place: str) -> None:
    for header, original in zip(headers, first, strict=False):
        name, unit = split_unit(header)
        original_name, original_unit = split_unit(original)
        if unit and original_unit:
            is_same = are_same(unit, original_unit) and bare(name) == bare(original_name)
        else:
            is_same = bare(name) == bare(original_name) or header == original_name
        if not is_same:
            raise InputError(
                f"{place}: a new header has {quoted(header)} where the first has {quoted(original)}. "
                "Save each table as a file of its own or, if this line is a note, delete it."
            )


def _footer_lines(lines: list[str], layout: Layout) -> list[int]:
    """Of the lines after the last row, the text that a break sets apart, and all from a summary on."""
    dropped, is_apart = list[int](), False
    for k, line in enumerate(lines):
        cells = split(line, layout.separator)
        if cells and _SUMMARY.fullmatch(cells[0]):
            return [*dropped, *range(k, len(lines))]
        is_apart = is_apart or not any(map(is_value, cells))
        if is_apart and not _is_labelled_row(line, layout):
            dropped.append(k)
    return dropped


def _is_text(line: str, layout: Layout) -> bool:
    return any(split(line, layout.separator)) and not is_comment(line) and not _is_labelled_row(line, layout)


def _is_labelled_row(line: str, layout: Layout) -> bool:
    """Samples 1, 2 and 3 may be followed by 'control'. A setting seldom has as many cells, or two numbers."""
    cells = split(line, layout.separator)
    return len(cells) == len(layout.headers) and sum(map(is_value, cells)) > 1


def summary_length(table: pd.DataFrame) -> int:
    """How many of the last rows of a table with labels sum up the others.

    'total' may be a label like any other, so one of them must hold the means or the sums of its columns.
    """
    labels = table[0].tail(_LONGEST_SUMMARY).iloc[::-1]
    length = len(list(itertools.takewhile(_SUMMARY.fullmatch, map(str, labels))))
    if not length or len(table) < length + 2:
        return 0
    values = table.iloc[:, 1:].apply(pd.to_numeric, errors="coerce")
    rows = values.iloc[:-length]
    for _, summary in values.iloc[-length:].iterrows():
        given = summary.dropna()
        agrees = [
            np.isclose(given, statistic[given.index], 0.01, 0) for statistic in (rows.mean(), rows.sum())
        ]
        if len(given) and np.any(agrees, axis=0).all():
            return length
    return 0
