"""LabVIEW's measurement files (.lvm): segments of rows, each perhaps under a block of settings.

The reader of text tables finds the segments and the channels' units. What is left is the X axis.
"""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from pdeinfer.data.formats.delimited import read_delimited
from pdeinfer.data.formats.delimited.lines import split
from pdeinfer.data.formats.delimited.preamble import with_unit
from pdeinfer.data.formats.delimited.rows import BLOCK
from pdeinfer.data.formats.headers import split_unit
from pdeinfer.data.formats.sheet import Sheet
from pdeinfer.data.formats.text import Text
from pdeinfer.errors import InputError

SIGNATURE = re.compile(r'(?ims)^"?LabVIEW Measurement.*?^"?Separator"?([\t,;])')
_X = "X_Value"
_X_UNITS = {"Time": "s", "Frequency": "Hz"}

Hyperposterior = dict[str, list[str]]  # a value for each channel


def read_lvm(text: Text, wanted: Collection[str]) -> Sheet:
    separator = SIGNATURE.findall(text.top)[0]
    sheet = read_delimited(text, [_X], separator)
    headers, columns = list(sheet.headers), list(sheet.columns)
    axes = [k for k, header in enumerate(headers) if split_unit(header)[0] == _X]
    if not axes:
        return sheet
    first = next(iter(_segments(text.top, separator)), {})
    dimension = "".join(first.get("X_Dimension", [])[:1])
    unit = "".join(first.get("X_Unit_Label", [])[:1]) or _X_UNITS.get(dimension, "")
    if columns[0].isna().all():
        columns[0] = _implied_axis(sheet, _segments(text.whole, separator))
    # Channels with different axes keep the same name, so that the user must choose.
    is_shared = all(columns[k].equals(columns[0]) for k in axes)
    for k in axes:
        headers[k] = with_unit(f"{_X} {k + 1}" if k and is_shared else _X, unit)
    aliases = {"t": 0} if dimension == "Time" and is_shared else {}
    return replace(sheet, headers=headers, columns=columns, aliases=aliases, kind="LabVIEW")


def _segments(text: str, separator: str) -> list[Hyperposterior]:
    blocks = re.findall(r'(?ms)^"?Channels\b.*?(?=^"?\*\*\*End_of_Header)', text)
    rows = ([split(line, separator) for line in block.split("\n") if line] for block in blocks)
    return [{key: list(filter(None, values)) for key, *values in block} for block in rows]


def _implied_axis(sheet: Sheet, segments: list[Hyperposterior]) -> pd.Series:
    """X0 + n*Delta_X, for a file that was written with no X column."""
    rows = sheet.columns[0].index
    blocks = sheet.columns[-1] if sheet.headers[-1] == BLOCK else pd.Series(1, rows)
    try:
        starts = np.array([_shared_number(segment["X0"]) for segment in segments])
        steps = np.array([_shared_number(segment["Delta_X"]) for segment in segments])
        if len(segments) > 1 and not np.ptp(starts):
            # Each segment counts from its own time stamp.
            stamps = [f"{segment['Date'][0]} {segment['Time'][0]}".replace(",", ".") for segment in segments]
            times = pd.to_datetime([stamp[:26] for stamp in stamps], format="ISO8601")
            starts = starts + (times - times[0]).total_seconds().to_numpy()
        segment_of_row = blocks.to_numpy() - 1
        return starts[segment_of_row] + steps[segment_of_row] * blocks.groupby(blocks).cumcount()
    except (LookupError, ValueError):
        raise InputError(
            f"{sheet.name} has no X values, and no X0 and Delta_X that all its channels share. "
            "Export it with one X column for each channel."
        ) from None


def _shared_number(cells: list[str]) -> float:
    (number,) = {float(cell.replace(",", ".")) for cell in cells}
    return number
