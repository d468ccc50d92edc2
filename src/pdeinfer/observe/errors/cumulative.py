"""A running total, whose increments have the errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from pdeinfer.data.series import Series
from pdeinfer.observe.errors.transformed import Transformed


def increments(series: Series, columns: np.ndarray) -> np.ndarray:
    """Each row less the one before it in its series. The first row of a series is its own increment."""
    changes = np.array(columns, float)
    has_earlier = ~series.is_first
    changes[series.order[has_earlier]] -= columns[np.roll(series.order, 1)[has_earlier]]
    return changes


def durations(series: Series) -> np.ndarray:
    """The time over which each increment builds up, over the usual time. A first row has the usual one."""
    is_step = ~series.is_first & (series.gaps > 0)
    relative = np.ones(len(series))
    if is_step.any():
        relative[series.order[is_step]] = series.gaps[is_step] / np.median(series.gaps[is_step])
    return relative


@dataclass(frozen=True)
class Cumulative(Transformed):
    """An `ObservationModel` whose noise and sds are those of the increments."""

    series: Series

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        return self.inner.whiten(increments(self.series, columns))

    def whiten_transposed(self, columns: np.ndarray) -> np.ndarray:
        series = self.series
        by_increment = self.inner.whiten_transposed(columns)
        by_row = by_increment.copy()
        has_earlier = ~series.is_first
        by_row[np.roll(series.order, 1)[has_earlier]] -= by_increment[series.order[has_earlier]]
        return by_row

    def blocks(self, size: int) -> Iterator[tuple[np.ndarray, Self]]:
        """Each increment needs the row before it."""
        yield np.arange(len(self.mean)), self
