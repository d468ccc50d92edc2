"""What interrupts or follows the rows of a text table: repeated headers with their settings, and footers."""

import functools
import re
from dataclasses import dataclass

from pdeinfer.errors import InputError, quoted
from pdeinfer.measurements.cells import MISSING, is_value
from pdeinfer.measurements.delimited.header import read_header
from pdeinfer.measurements.delimited.layout import Layout
from pdeinfer.measurements.delimited.lines import RULE, SPACES, is_comment, split, split_names, trimmed
from pdeinfer.measurements.headers import bare, split_unit

_TOTALS = r"mean|average|avg|median|totals?|sum|sd|stdev|std\.?(?: ?dev\.?)?|standard deviation"
_SUMMARY = rf'(?i:[ "]*(?:{_TOTALS}|min|max|minimum|maximum|count)[ :"]*(?:[\t;|,]|(?<= )[-+.\d]|$))'


@dataclass(frozen=True)
class Body:
    text: str  # with every line in its place, and those that are no rows emptied
    repeats: list[int]  # the lines of the file where the header is repeated
    skipped: int  # lines of text


def ends_in_rows(tail: str, layout: Layout) -> bool:
    last = tail.rstrip().rpartition("\n")[2]
    return is_comment(last) or bool(re.match(_row_pattern(layout), last))


def clean_body(body: str, layout: Layout, name: str) -> Body:
    """`body` is the text below the header."""
    repeated = f"{re.escape(layout.header_line)}$|" if layout.header_line else ""
    gaps = re.finditer(rf"(?m)(?:^(?:{repeated}(?!{_row_pattern(layout)})).*(?:\n|\Z))+", body)
    find_header = functools.cache(functools.partial(_find_header, layout=layout))
    pieces, repeats, skipped = [], [], 0
    done, number = 0, layout.start + 1
    for gap in gaps:
        if gap[0].isspace() or not gap[0]:
            continue
        number += body.count("\n", done, gap.start())
        lines = gap[0].split("\n")
        text_from = len(lines)
        if gap.end() == len(body):
            text_from = _footer_start(lines, layout, body[: gap.start()])
        elif header := find_header(gap[0]):
            at, headers = header
            _check_same(headers, layout.headers, f"{name}, line {number + at}")
            repeats.append(number + at)
            text_from = 0
        for k in range(text_from, len(lines)):
            if not _lacks_only_a_number(lines[k], layout) and not is_comment(lines[k]):
                skipped += bool(lines[k].strip(' \t;|,"'))
                lines[k] = ""
        pieces += [body[done : gap.start()], "\n".join(lines)]
        done, number = gap.end(), number + len(lines) - 1
    return Body("".join([*pieces, body[done:]]), repeats, skipped)


def _row_pattern(layout: Layout) -> str:
    """How a row begins: with any labels, and then a number. A summary such as 'Mean' is no label."""
    if layout.separator == SPACES:
        cell = r'[ \t]*(?:"[^"\n]*"|\S+)[ \t]+'
    else:
        mark = re.escape(layout.separator)
        cell = f'[ "]*{mark}' if layout.is_indented else rf'(?: *"[^"\n]*" *|[^{mark}\n]*){mark}'
    padding = '[ \t"]*' if layout.separator == SPACES else '[ "]*'
    return rf"(?!{_SUMMARY})(?:{cell}){{{layout.first_numeric}}}{padding}[^\w\s;|#%]?[.,]?\d"


def _lacks_only_a_number(line: str, layout: Layout) -> bool:
    """Whether a line is a row although it does not begin like one, such as ',4' or 'NaN,4'."""
    cells = split(line, layout.separator)
    rest = cells[0 if layout.is_indented else layout.first_numeric :]
    if re.match(_SUMMARY, line) or not any(map(is_value, rest)):
        return False
    first = "".join(cells[layout.first_numeric :][:1])
    is_setting = layout.is_indented and any(cells[: layout.first_numeric])
    return not is_setting and (first.lower() in MISSING or first.startswith(("<", ">")))


def _find_header(gap: str, layout: Layout) -> tuple[int, list[str]] | None:
    """The position and the headers of the line that is most like the first header, if any is."""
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
    return at, read_header(lines, at, layout.separator, width)[0]


def _check_same(headers: list[str], first: list[str], place: str) -> None:
    for header, original in zip(headers, first, strict=False):
        name, unit = split_unit(header)
        original_name, original_unit = split_unit(original)
        if unit and original_unit:
            is_same = unit == original_unit and bare(name) == bare(original_name)
        else:
            is_same = bare(name) == bare(original_name) or header == original_name
        if not is_same:
            raise InputError(
                f"{place}: a new header has {quoted(header)} where the first has {quoted(original)}. "
                "Save each table as a file of its own or, if this line is a note, delete it."
            )


def _footer_start(lines: list[str], layout: Layout, rows: str) -> int:
    """Of the lines after the last row, the first that sets a footer apart, or that sums up the rows."""
    has_labels = not layout.is_indented
    has_totals = any(re.match(rf"(?i)\W*(?:{_TOTALS})\b", line) for line in lines)
    for k, line in enumerate(lines):
        cells = split(line, layout.separator)
        if re.match(_SUMMARY, line):
            # In a column of labels, 'max' or a 'total' that recurs may be a measurement.
            recurs = re.search(rf'(?m)^[ "]*{re.escape(cells[0])}\b', rows)
            if has_labels and (recurs or not has_totals):
                return len(lines)
            return k
        if RULE.fullmatch(line) or not any(map(is_value, cells)):
            return k
    return len(lines)
