"""Tecplot's ASCII format, which TSI Insight, DaVis and PIVlab also write.

Words declare the variables and the zones. A zone's numbers are one stream, whatever its lines.
"""

import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pdeinfer.data.formats.delimited.preamble import stated_units, with_unit
from pdeinfer.data.formats.sheet import MAX_ROWS, Sheet, check_size
from pdeinfer.data.formats.text import Text
from pdeinfer.errors import InputError, quoted

_OPENING = re.compile(r"(?im)^[ \t]*(?:TITLE\b.*)?\bVARIABLES\s*=|^[ \t]*ZONE\b.*\b(?:I|N|NODES)\s*=")
_NO_NUMBER = r"[ \t]*(?!(?i:nan|inf)\b)[^-+.\d\s][^\n]*"
_WORDS = re.compile(rf"\n{_NO_NUMBER}(?:\s*\n{_NO_NUMBER})*")
_TOKEN = re.compile(r'"(?:[^"\n]|(?<=\\)")*"|\'[^\'\n]*\'|\([^)]*\)|\[[^]]*\]|=|[^\s,;=]+')
_RECORDS = ("TITLE", "FILETYPE", "VARIABLES", "ZONE", "TEXT", "GEOMETRY", "CUSTOMLABELS")
# A note of any name, on the file, a zone or a variable. It sets nothing.
_AUXDATA = re.compile(
    r'(?i)(?<![^\s,])(?:DATASET|VAR)?AUXDATA\s+(?:(\d+)\s+)?([\w.]+)\s*=\s*("(?:\\"|[^"\n])*"|[^\s,]+)'
)
_TOP = 10_000  # the characters, or lines, that are looked at to tell the layout
_ONE_A_LINE = bytes.maketrans(b" \t,;dD", b"\n\n\n\nee")


@dataclass(frozen=True)
class _Zone:
    """The settings of a zone, such as I or DATAPACKING, and the text of its numbers."""

    settings: dict[str, str]
    text: str
    line: int  # the number of the last line before its numbers


def is_tecplot(top: str) -> bool:
    return bool(_OPENING.search(top))


def read_tecplot(text: Text) -> Sheet:
    """All zones as one table, with columns for their solution times and their numbers where those apply."""
    name = text.name
    variables: list[str] = []
    tables: list[np.ndarray] = []
    line_numbers = []  # of the zones that have a point on each line
    times = []
    for zone in _zones(text.whole, variables):
        table, lines = _table(zone, variables, tables, name)
        tables.append(table)
        if lines is not None:
            line_numbers.append(lines)
        times.append(zone.settings.get("SOLUTIONTIME"))
        check_size(name, sum(map(len, tables)), table.shape[1])
    if not tables:
        raise InputError(f"{name} has no rows of numbers. It may be cut short: copy or export it again.")

    sizes = [len(table) for table in tables]
    headers = list(variables) or [""] * tables[0].shape[1]
    columns = list(np.vstack(tables).T if len(tables) > 1 else tables[0].T)
    aliases = {}
    if all(times):
        aliases["t"] = len(columns)
        headers.append("solutiontime")
        columns.append(np.repeat(pd.to_numeric(times, "coerce"), sizes))
    if len(tables) > 1:
        headers.append("zone")
        columns.append(np.repeat(np.arange(len(sizes)) + 1, sizes))
    has_lines = len(line_numbers) == len(tables)
    rows = pd.Index(np.concatenate(line_numbers)) if has_lines else pd.RangeIndex(1, sum(sizes) + 1)
    row_word = "line" if has_lines else "point"
    series = [pd.Series(column, rows, copy=False) for column in columns]
    return Sheet(name, _with_units(headers, text.top), series, row_word, kind="Tecplot", aliases=aliases)


def _with_units(headers: list[str], top: str) -> list[str]:
    """Tecplot has no place for units, so programs state them in comments and notes."""
    top = top[: 2 * _TOP]
    headers = list(headers)
    lines = re.findall(r"(?m)^[ \t]*#.*", top)
    for variable, key, value in _AUXDATA.findall(top):
        if not variable:
            lines.append(f"{key}={value}")
        elif "unit" in key.lower() and 0 < int(variable) <= len(headers):
            headers[int(variable) - 1] = with_unit(headers[int(variable) - 1], value.strip('"'))
    return stated_units(headers, lines)


def _zones(text: str, variables: list[str]) -> Iterator[_Zone]:
    """The zones of a file. `variables` is filled in from the first header that declares any."""
    text = "\n" + text  # the patterns find a line by the break before it
    if "#" in text:
        text = re.sub(r"\n[ \t]*#[^\n]*", "\n", text)
    headers = list(_WORDS.finditer(text, 0, _end_of_words(text)))
    ends = [*(header.start() for header in headers[1:]), len(text)]
    line = start = 0
    for header, end in zip(headers, ends, strict=True):
        record, names, settings = _parse_header(header[0])
        if not variables:
            variables.extend(names)
        line += text.count("\n", start, header.end())
        start = header.end()
        if record not in ("TEXT", "GEOMETRY") and (settings or text[start:end].strip()):
            yield _Zone(settings, text[start:end], line)


def _parse_header(header: str) -> tuple[str, list[str], dict[str, str]]:
    """Parse the words before a run of numbers.

    Returns the kind of their last record, the variables that they declare, and their last zone's settings.
    """
    tokens = _TOKEN.findall(_AUXDATA.sub(" ", header))
    record = key = ""
    names: list[str] = []
    settings: dict[str, str] = {}
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token.upper() in _RECORDS and (before != "=" or record == "TITLE"):
            record = token.upper()
            if record == "ZONE":
                settings = {}
        elif after == "=":
            key = token.upper()
            if record == "VARIABLES":
                record = "ZONE"  # some programs leave out that word
        elif record == "VARIABLES" and token != "=":
            is_unit = token[0] in "[("
            if is_unit and names:
                names[-1] += f" {token}"
            else:
                names.append(token.strip("\"'").strip())
        elif record == "ZONE" and before == "=":
            settings[key] = token.strip('"').upper()
    return record, names, settings


def _end_of_words(text: str) -> int:
    """Where the search for headers can stop. Most files have none past their top, as a few letters show."""
    has_later_header = any(text.find(letter, _TOP) > 0 for letter in '="Zz')
    if has_later_header:
        return len(text)
    line_break = text.find("\n", 2 * _TOP)
    return len(text) if line_break < 0 else line_break


def _table(
    zone: _Zone, variables: list[str], earlier: list[np.ndarray], name: str
) -> tuple[np.ndarray, np.ndarray | None]:
    """A zone's table, with a row for each point; and the rows' line numbers, if each row is one line."""
    settings = zone.settings
    place = f"{name}, line {zone.line}"
    if "CELL" in settings.get("VARLOCATION", ""):
        raise InputError(f"{place}: the zone has values at cell centres. Export them at the nodes.")
    text = _with_decimal_points(zone.text.rstrip(), len(variables))
    values = _numbers(text, zone.line, name)
    first_line_width = len(_cells(_first_line(text)))
    column_count = len(variables) or first_line_width
    copied = _copied(settings, earlier, column_count, place)
    written = [k for k in range(column_count) if k not in copied]  # the variables that are in the text
    width = len(written)

    nodes = settings.get("N") or settings.get("NODES")
    sizes = [nodes] if nodes else [settings[key] for key in "IJK" if key in settings]
    if not written or not all(re.fullmatch(r"0*[1-9]\d{0,11}", size) for size in sizes):
        raise InputError(f"{place}: the zone has no size or no variables of its own. Mend it, or remove it.")
    count = math.prod(map(int, sizes)) if sizes else len(values) // width
    packing = settings.get("DATAPACKING") or settings.get("F")
    if not packing:
        packing = _packing(text, values, count, width, settings) if sizes else "POINT"
    if not packing:
        raise InputError(
            f"{place}: the zone does not say how its numbers are packed. Add DATAPACKING=POINT to it if they "
            "go point by point, or DATAPACKING=BLOCK if they go variable by variable."
        )
    is_block = "BLOCK" in packing
    is_point_per_line = not is_block and first_line_width == width

    # After the nodes of a mesh come its elements, so only there may numbers be left over.
    line_count = text.count("\n")
    if is_point_per_line and not nodes and len(values) != line_count * width:
        _check_line_widths(text, width, zone.line, name)
    expected = count * width
    if len(values) < expected or (len(values) > expected and not nodes):
        raise InputError(
            f"{name}, line {zone.line + line_count}: the zone ends after {len(values):,} numbers, and its "
            f"header calls for {expected:,}. If the file is cut short, copy or export it again."
        )

    values = values[:expected]
    table = np.empty((count, column_count), order="F")
    table[:, written] = values.reshape(width, count).T if is_block else values.reshape(count, width)
    for k, column in copied.items():
        if np.size(column) not in (1, count):
            raise InputError(
                f"{place}: the zone shares a variable with one of another size. Export it again."
            )
        table[:, k] = column
    if is_point_per_line and line_count == count:
        return table, zone.line + 1 + np.arange(count)
    return table, None


def _first_line(text: str) -> str:
    return text[: 2 * _TOP].lstrip().partition("\n")[0]


def _with_decimal_points(text: str, variable_count: int) -> str:
    """Turn commas into points, if the first line has a number for each variable without splitting at them."""
    first = _first_line(text)
    has_decimal_commas = len(re.split(r"[\s;]+", first)) == variable_count > 1 and ", " not in first
    return text.replace(",", ".") if has_decimal_commas and "." not in text else text


def _check_line_widths(text: str, width: int, first_line: int, name: str) -> None:
    for offset, row in enumerate(text.split("\n")):
        count = len(_cells(row))
        if count not in (0, width):
            raise InputError(
                f"{name}, line {first_line + offset}: it has {count} numbers, "
                f"and not {width}. If the file is cut short, copy or export it again."
            )


def _packing(text: str, values: np.ndarray, count: int, width: int, settings: dict[str, str]) -> str | None:
    """Infer the packing of a zone that states none, from where its lines end. None if they leave it open.

    The default was POINT in old versions of Tecplot, and is BLOCK in those that write ZONETYPE.
    """
    if count == 1 or width == 1 or len(values) < count * width:
        return "POINT"  # it makes no difference
    lines = [_cells(line) for line in text.split("\n", _TOP)[:_TOP]]
    lengths = np.array([sum(map(_repeats, cells)) for cells in lines if cells])
    lengths = lengths[np.cumsum(lengths) <= count * width]  # elements follow the nodes of a mesh
    ends = np.cumsum(lengths)
    if len(lengths) and (lengths == width).all():
        # A point on each line, unless only blocks would put the first variable in order.
        only_blocks_sort = _is_sorted(values[:count]) and not _is_sorted(values[: count * width : width])
        if count <= 2 * width or not only_blocks_sort:
            return "POINT"
    elif len(lengths):
        each_point_ends_a_line = np.isin(np.arange(width, ends[-1] + 1, width), ends).all()
        each_line_ends_a_point = not (ends % width).any()
        fits_points = each_point_ends_a_line or each_line_ends_a_point
        fits_blocks = np.isin(np.arange(count, ends[-1] + 1, count), ends).all()
        if fits_points != fits_blocks:
            return "POINT" if fits_points else "BLOCK"
    return "BLOCK" if "ZONETYPE" in settings else None


def _repeats(cell: str) -> int:
    """The number of values that a cell stands for: 3*0.5 is three."""
    return int(cell.rpartition("*")[0] or 1)


def _is_sorted(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _copied(
    settings: dict[str, str], earlier: list[np.ndarray], width: int, place: str
) -> dict[int, np.ndarray]:
    """The variables that a zone takes from an earlier one, or leaves empty."""
    copied = dict.fromkeys(_listed(settings.get("PASSIVEVARLIST", ""), width), np.array(np.nan))
    shares = re.findall(r"\[([^]]*)\]\s*(?:=\s*(\d{1,9}))?", settings.get("VARSHARELIST", ""))
    for listed, source in [*shares, (settings.get("D", ""), "")]:
        for k in _listed(listed, width):
            zone_number = int(source or len(earlier))  # by default, the zone before
            if not 0 < zone_number <= len(earlier):
                raise InputError(
                    f"{place}: the zone shares variables with one that is absent. Export it again."
                )
            copied[k] = earlier[zone_number - 1][:, k]
    return copied


def _listed(text: str, width: int) -> list[int]:
    """The positions in a list of variables: [1,3-4] gives 0, 2 and 3."""
    spans = re.findall(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", text)
    return [k for k in range(width) if any(int(low) <= k + 1 <= int(high or low) for low, high in spans)]


def _cells(line: str) -> list[str]:
    return re.findall(r"[^\s,;]+", line)


def _numbers(text: str, line: int, name: str) -> np.ndarray:
    """All the numbers of a zone, in order. With one on each line, pandas parses them quickly."""
    stream = io.BytesIO(b"0\n" + text.encode().translate(_ONE_A_LINE))
    try:
        if "*" not in text:
            return pd.read_csv(stream, dtype=float, quoting=3).to_numpy().ravel()
        # 3*0.5 stands for 0.5 three times.
        parts = [word.rpartition(b"*") for word in stream.read().split()[1:]]
        counts = [int(count or 1) for count, _, _ in parts]
        check_size(name, sum(counts) // 20 if sum(counts) > MAX_ROWS else 0, 0)
        return np.repeat([float(value) for _, _, value in parts], counts)
    except InputError:
        raise
    except ValueError:
        offset, cell = _first_non_number(text)
        raise InputError(
            f"{name}, line {line + offset}: {quoted(cell)} is not a number. "
            "Correct it or, if the file is cut short, copy it again."
        ) from None


def _first_non_number(text: str) -> tuple[int, str]:
    """The first cell that is not a number, after the offset of its line."""
    number = r"(?i)(?:\d{1,12}\*)?[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?|nan|inf)"
    for offset, row in enumerate(text.split("\n")):
        for cell in _cells(row):
            if not re.fullmatch(number, cell):
                return offset, cell
    return 0, "?"
