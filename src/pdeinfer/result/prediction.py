"""Means and 95% bands at points."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from pdeinfer.measurements.points import inside
from pdeinfer.result.bands import interval
from pdeinfer.result.record import Record

_COLUMNS = ("", "_sd", "_low", "_high", "_obs_low", "_obs_high")


def predictions(record: Record, points: np.ndarray, names: Iterable[str] | None = None) -> pd.DataFrame:
    """The coordinates, and the columns of each quantity in `names` or in the problem."""
    problem, weights = record.problem, record.posterior.weights
    columns, within = dict(zip(problem.coordinates, points.T, strict=True)), inside(problem, points)
    for name in names or problem.quantities:
        table = np.empty((6 if name in record.data.quantities else 4, len(points)))
        # A definition may have no value in places, as 1/r on an axis. Its cells are then empty.
        with np.errstate(all="ignore"):
            for part in record.posterior.components(problem, name, within):
                table[:4, part.block] = *part.moments(weights), *interval(part.means, part.sds, weights)
                if part.noise is not None:
                    table[4:, part.block] = interval(part.means, np.hypot(part.sds, part.noise), weights)
        table[:, ~np.isfinite(table[0])] = np.nan
        columns |= {name + suffix: row for suffix, row in zip(_COLUMNS, table, strict=False)}
    return pd.DataFrame(columns, copy=False)
