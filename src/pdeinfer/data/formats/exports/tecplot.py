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
_TOP = 10_000  # characters
_ONE_A_LINE = bytes.maketrans(b" \t,;dD", b"\n\n\n\nee")


@dataclass(frozen=True)
class _Zone:
    settings: dict[str, str]
    text: str
    line: int  # the last before its numbers


def is_tecplot(top: str) -> bool:
    return bool(_OPENING.search(top))


def read_tecplot(text: Text) -> Sheet:
    name, variables = text.name, list[str]()
    tables, lines, times = list[np.ndarray](), list[np.ndarray | None](), []
    for zone in _zones(text.whole, variables):
        table, own = _table(zone, variables, tables, name)
        tables.append(table)
        lines.append(own)
        times.append(zone.settings.get("SOLUTIONTIME"))
        check_size(name, sum(map(len, tables)), table.shape[1])
    if not tables:
        raise InputError(f"{name} has no rows of numbers. It may be cut short: copy or export it again.")
    sizes, headers = list(map(len, tables)), variables or [""] * tables[0].shape[1]
    columns = list(np.vstack(tables).T if len(tables) > 1 else tables[0].T)
    aliases = {}
    if all(times):
        aliases["t"] = len(columns)
        headers, columns = (
            [*headers, "solutiontime"],
            [*columns, np.repeat(pd.to_numeric(times, "coerce"), sizes)],
        )
    if len(tables) > 1:
        headers, columns = [*headers, "zone"], [*columns, np.repeat(np.arange(len(sizes)) + 1, sizes)]
    known = [own for own in lines if own is not None]
    rows = pd.Index(np.concatenate(known)) if len(known) == len(lines) else pd.RangeIndex(1, sum(sizes) + 1)
    series = [pd.Series(column, rows, copy=False) for column in columns]
    word = "line" if len(known) == len(lines) else "point"
    return Sheet(name, _with_units(headers, text.top), series, word, kind="Tecplot", aliases=aliases)


def _with_units(headers: list[str], top: str) -> list[str]:
    """Tecplot has no place for units, so programs state them in comments and notes."""
    top, headers = top[: 2 * _TOP], list(headers)
    lines = re.findall(r"(?m)^[ \t]*#.*", top)
    for variable, key, value in _AUXDATA.findall(top):
        if not variable:
            lines.append(f"{key}={value}")
        elif "unit" in key.lower() and 0 < int(variable) <= len(headers):
            headers[int(variable) - 1] = with_unit(headers[int(variable) - 1], value.strip('"'))
    return stated_units(headers, lines)


def _zones(text: str, variables: list[str]) -> Iterator[_Zone]:
    """Fills `variables` as it meets them."""
    text = "\n" + (re.sub(r"\n[ \t]*#[^\n]*", "\n", "\n" + text)[1:] if "#" in text else text)
    heads, line, done = list(_WORDS.finditer(text, 0, _end_of_words(text))), 0, 0
    for head, end in zip(heads, [*(head.start() for head in heads[1:]), len(text)], strict=True):
        tokens, record, settings = _TOKEN.findall(_AUXDATA.sub(" ", head[0])), "", dict[str, str]()
        names, key = list[str](), ""
        for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
            if token.upper() in _RECORDS and (before != "=" or record == "TITLE"):
                record = token.upper()
                settings = {} if record == "ZONE" else settings
            elif after == "=":
                # Some programs leave out the word ZONE.
                record, key = "ZONE" if record == "VARIABLES" else record, token.upper()
            elif record == "VARIABLES" and token != "=":
                if token[0] in "[(" and names:
                    names[-1] += f" {token}"
                else:
                    names.append(token.strip("\"'").strip())
            elif record == "ZONE" and before == "=":
                settings[key] = token.strip('"').upper()
        variables[:] = variables or names
        line, done = line + text.count("\n", done, head.end()), head.end()
        if record not in ("TEXT", "GEOMETRY") and (settings or text[done:end].strip()):
            yield _Zone(settings, text[done:end], line)


def _end_of_words(text: str) -> int:
    """Most files have no word past their top, and a few letters show that soonest."""
    is_plain = not any(text.find(letter, _TOP) > 0 for letter in '="Zz')
    return text.find("\n", 2 * _TOP) % (len(text) + 1) if is_plain else len(text)


def _table(
    zone: _Zone, variables: list[str], earlier: list[np.ndarray], name: str
) -> tuple[np.ndarray, np.ndarray | None]:
    """A row for each point, and their line numbers if each has a line of its own."""
    settings, place = zone.settings, f"{name}, line {zone.line}"
    if "CELL" in settings.get("VARLOCATION", ""):
        raise InputError(f"{place}: the zone has values at cell centres. Export them at the nodes.")
    text = zone.text.rstrip()
    first = text[:20_000].lstrip().partition("\n")[0]
    if "." not in text and len(re.split(r"[\s;]+", first)) == len(variables) > 1 and ", " not in first:
        text, first = text.replace(",", "."), first.replace(",", ".")
    values, across = _numbers(text, zone.line, name), len(_cells(first))
    width = len(variables) or across
    copied = _copied(settings, earlier, width, place)
    own = [k for k in range(width) if k not in copied]

    nodes = settings.get("N") or settings.get("NODES")
    sizes = [nodes] if nodes else [settings[key] for key in "IJK" if key in settings]
    if not own or not all(re.fullmatch(r"0*[1-9]\d{0,11}", size) for size in sizes):
        raise InputError(f"{place}: the zone has no size or no variables of its own. Mend it, or remove it.")
    count, breaks = math.prod(map(int, sizes)) if sizes else len(values) // len(own), text.count("\n")
    packing = settings.get("DATAPACKING") or settings.get("F")
    if not packing:
        packing = _packing(text, values, count, len(own), settings) if sizes else "POINT"
    if not packing:
        raise InputError(
            f"{place}: the zone does not say how its numbers are packed. Add DATAPACKING=POINT to it if they "
            "go point by point, or DATAPACKING=BLOCK if they go variable by variable."
        )
    is_block, is_lined = "BLOCK" in packing, "BLOCK" not in packing and across == len(own)
    # After the nodes of a mesh come its elements.
    if is_lined and not nodes and len(values) != breaks * len(own):
        for offset, row in enumerate(text.split("\n")):
            if len(_cells(row)) not in (0, len(own)):
                raise InputError(
                    f"{name}, line {zone.line + offset}: it has {len(_cells(row))} numbers, "
                    f"and not {len(own)}. If the file is cut short, copy or export it again."
                )
    if len(values) < count * len(own) or (len(values) > count * len(own) and not nodes):
        raise InputError(
            f"{name}, line {zone.line + breaks}: the zone ends after {len(values):,} numbers, and its header "
            f"calls for {count * len(own):,}. If the file is cut short, copy or export it again."
        )
    values, table = values[: count * len(own)], np.empty((count, width), order="F")
    table[:, own] = values.reshape(len(own), count).T if is_block else values.reshape(count, len(own))
    for k, column in copied.items():
        if np.size(column) not in (1, count):
            raise InputError(
                f"{place}: the zone shares a variable with one of another size. Export it again."
            )
        table[:, k] = column
    return table, zone.line + 1 + np.arange(count) if is_lined and breaks == count else None


def _packing(text: str, values: np.ndarray, count: int, width: int, settings: dict[str, str]) -> str | None:
    """That of a zone which names none, from where its lines end, or None if they leave it open.

    The default was POINT in old versions of Tecplot, and is BLOCK in those that write ZONETYPE.
    """
    if count == 1 or width == 1 or len(values) < count * width:
        return "POINT"  # it makes no difference
    lines = filter(None, map(_cells, text.split("\n", _TOP)[:_TOP]))
    lengths = np.array([sum(int(cell.rpartition("*")[0] or 1) for cell in line) for line in lines])
    lengths = lengths[np.cumsum(lengths) <= count * width]  # elements follow the nodes of a mesh
    ends = np.cumsum(lengths)
    if len(lengths) and (lengths == width).all():
        # A point on each line, unless only blocks would put the first variable in order.
        if (
            count <= 2 * width
            or _is_sorted(values[: count * width : width])
            or not _is_sorted(values[:count])
        ):
            return "POINT"
    elif len(lengths):
        is_wrapped = np.isin(np.arange(width, ends[-1] + 1, width), ends).all()
        fits_points = is_wrapped or not (ends % width).any()
        fits_blocks = np.isin(np.arange(count, ends[-1] + 1, count), ends).all()
        if fits_points != fits_blocks:
            return "POINT" if fits_points else "BLOCK"
    return "BLOCK" if "ZONETYPE" in settings else None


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
            if not 0 < int(source or len(earlier)) <= len(earlier):
                raise InputError(
                    f"{place}: the zone shares variables with one that is absent. Export it again."
                )
            copied[k] = earlier[int(source or 0) - 1][:, k]
    return copied


def _listed(text: str, width: int) -> list[int]:
    """[1,3-4] is 0, 2 and 3."""
    spans = re.findall(r"(\d{1,9})(?:\s*-\s*(\d{1,9}))?", text)
    return [k for k in range(width) if any(int(low) <= k + 1 <= int(high or low) for low, high in spans)]


def _cells(line: str) -> list[str]:
    return re.findall(r"[^\s,;]+", line)


def _numbers(text: str, line: int, name: str) -> np.ndarray:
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
        number = r"(?i)(?:\d{1,12}\*)?[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?|nan|inf)"
        cells = ((offset, cell) for offset, row in enumerate(text.split("\n")) for cell in _cells(row))
        offset, cell = next((pair for pair in cells if not re.fullmatch(number, pair[1])), (0, "?"))
        raise InputError(
            f"{name}, line {line + offset}: {quoted(cell)} is not a number. "
            "Correct it or, if the file is cut short, copy it again."
        ) from None
