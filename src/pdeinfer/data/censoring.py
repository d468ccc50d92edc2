"""Which rows of a table give only a limit of detection, and what that limit is."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pdeinfer.data.formats.sheet import Sheet
from pdeinfer.data.table import ABOVE, BELOW, UNCENSORED, Readings
from pdeinfer.model.sources import Limits

_SINGLE_PRECISION = 1e-7
_CONVERSION_ERROR = 1e-12  # over the size of the values. An offset leaves it even at a limit of 0.


def with_limits(readings: Readings, limits: Limits) -> Readings:
    """Censor the values at or past the limits, and give those limits to the cells that name none.

    A cell such as <0.5 keeps its own limit.
    """
    if limits == Limits() or not len(readings.values):
        return readings
    values = readings.values.copy()
    sides = readings.sides.copy()
    size = np.median(np.abs(np.nan_to_num(values)))
    for side, limit in ((BELOW, limits.below), (ABOVE, limits.above)):
        if limit is None:
            continue
        rounding = _SINGLE_PRECISION * abs(limit) + _CONVERSION_ERROR * size
        is_past = (sides == UNCENSORED) & (side * (values - limit) >= -rounding)
        is_in_words = (sides == side) & np.isnan(values)
        sides[is_past] = side
        values[is_past | is_in_words] = limit
    return replace(readings, values=values, censoring=sides)


def check_limits_known(sheet: Sheet, name: str, readings: Readings, rows: pd.Index) -> None:
    """Refuse a cell such as BLQ whose limit is stated nowhere."""
    if readings.censoring is None:
        return
    is_unknown = np.isnan(readings.values)
    if is_unknown.any():
        key = "below" if readings.censoring[is_unknown][0] == BELOW else "above"
        raise sheet.fault(
            rows,
            is_unknown,
            f"{name} is {key} a limit of detection that the cell does not give. State it in [[data]], as in "
            f"noise = {{ {name} = {{ {key} = 0.5 }} }}, or empty the cell if nothing was measured.",
        )
