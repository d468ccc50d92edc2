"""The habits of loggers and oscilloscopes that the reader of text tables cannot infer."""

import re
from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from pdeinfer.data.formats.cells import numbers
from pdeinfer.data.formats.delimited import read_delimited
from pdeinfer.data.formats.delimited.lines import split, trimmed
from pdeinfer.data.formats.delimited.preamble import with_unit
from pdeinfer.data.formats.sheet import Sheet
from pdeinfer.data.formats.text import Text
from pdeinfer.errors import InputError

_NUMBER = r"[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"
_GAP = r'[ "]*[,;\t][ "]*'  # between two cells
GRAPHTEC = re.compile(r'(?im)^"?Vendor\W+GRAPHTEC')
HOBO = re.compile(r"\(LGR S/N: ")
RIGOL = re.compile(rf'(?im)^("?X{_GAP}.*\bStart{_GAP}Increment\b.*)\n("?Sequence{_GAP}.*)')
TEKTRONIX = re.compile(rf'(?m)^[ "]*Record Length{_GAP}{_NUMBER}{_GAP}(?:Points)?{_GAP}[-+]?\d')
_HOBO_HEADER = re.compile(r"((.+?), ([^(]+)) \(LGR S/N: .*\)")


def read_graphtec(text: Text, wanted: Collection[str]) -> Sheet:
    """It pads a number between its sign and its digits."""
    unpadded = re.sub(r'(?<=[,;\t "][-+]) +(?=\d)', "", text.whole)
    return replace(read_delimited(Text.of(unpadded, text.name), [*wanted, "Number"]), kind="Graphtec")


def read_hobo(text: Text, wanted: Collection[str]) -> Sheet:
    """A header such as 'Temp, °C (LGR S/N: 1, SEN S/N: 2)' becomes 'Temp [°C]', and answers to both."""
    sheet = read_delimited(text, wanted)
    headers, aliases = list(sheet.headers), dict[str, int]()
    for position, header in enumerate(sheet.headers):
        if match := _HOBO_HEADER.fullmatch(header):
            without_serial, name, unit = match.groups()
            headers[position] = with_unit(name, unit)
            aliases |= {header: position, without_serial: position}
    # Two sensors of one kind differ only in their serial numbers.
    aliases = {alias: k for alias, k in aliases.items() if "S/N" in alias or headers.count(headers[k]) == 1}
    return replace(sheet, headers=headers, aliases=aliases, kind="HOBO")


def read_rigol(text: Text, wanted: Collection[str]) -> Sheet:
    """X counts the samples. The row of units ends with their start and step, in seconds."""
    lines = RIGOL.findall(text.top)[0]
    separator = re.findall(r"[,;\t]", lines[0])[0]
    names, units = (trimmed(split(line, separator)) for line in lines)
    channels = [name.lower() for name in names].index("start")
    try:
        start, step = (float(cell.replace(",", ".")) for cell in units[channels : channels + 2])
    except ValueError:
        raise InputError(f"{text.name} has no numbers below Start and Increment. Export it again.") from None
    header = f"{separator.join(names[:channels])}\n{separator.join(['s', *units[1:channels]])}"
    table = RIGOL.sub(lambda _: header, text.whole, count=1)
    sheet = read_delimited(Text.of(table, text.name), ["X"], separator)
    times = pd.Series(start + step * numbers(sheet, 0), sheet.columns[0].index)
    return replace(sheet, columns=[times, *sheet.columns[1:]], aliases={"t": 0}, kind="Rigol")


def read_tektronix(text: Text, wanted: Collection[str]) -> Sheet:
    """Older models write each channel as names of settings, their values, a gap, the times and the signal."""
    sheet = read_delimited(text, ())
    headers = [""] * len(sheet.columns)
    for k in range(len(headers) - 4):
        keys, values = (sheet.columns[k + offset].head(40).dropna() for offset in (0, 1))
        settings = {str(key).strip(): str(values.get(line, "")).strip() for line, key in keys.items()}
        if "Record Length" in settings:
            headers[k + 3] = with_unit("TIME", settings.get("Horizontal Units", "s"))
            headers[k + 4] = with_unit(settings.get("Source") or "signal", settings.get("Vertical Units", ""))
    return replace(sheet, headers=headers, aliases={"t": 3}, kind="Tektronix")
