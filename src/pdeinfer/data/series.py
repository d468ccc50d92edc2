"""Which sensor took each row, and in what order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pdeinfer.data.table import NO_SENSOR, Readings
from pdeinfer.model import Problem


@dataclass(frozen=True)
class Series:
    """The rows of one quantity, sorted by sensor, then by experiment, and then by time.

    A series is one sensor's rows in one experiment. Time is `t` or the only coordinate. All the arrays but
    `order` have an entry for each sorted row.
    """

    order: np.ndarray  # the positions of the sorted rows among the readings
    sensors: np.ndarray  # numbered from 0
    is_first: np.ndarray  # of its series
    times: np.ndarray  # zeros if there is no such coordinate

    @classmethod
    def of(cls, problem: Problem, rows: Readings) -> "Series":
        """A sensor that the table does not name is a place in one experiment."""
        axis = problem.series_axis
        count = len(rows.values)
        times = np.zeros(count) if axis is None else rows.points[:, axis]
        places = [line for index, line in enumerate(rows.points.T) if index != axis]
        if rows.sensor is not None:
            places = [rows.sensor, *(np.where(rows.sensor == NO_SENSOR, line, 0) for line in places)]
        experiments = list(rows.points.T[len(problem.coordinates) :])
        order = np.lexsort([times, *experiments, *places[::-1]])
        is_new_sensor = _changes(places, order)
        is_first = is_new_sensor | _changes(experiments, order)
        return cls(order, np.cumsum(is_new_sensor) - 1, is_first, times[order])

    def __len__(self) -> int:
        return len(self.order)

    @cached_property
    def gaps(self) -> np.ndarray:
        """The time since the row before. It is infinite at the start of a series."""
        return np.where(self.is_first, np.inf, np.diff(self.times, prepend=0))

    def split(self) -> list[np.ndarray]:
        """The positions among the readings of each series' rows, in the order of time."""
        return np.split(self.order, np.flatnonzero(self.is_first)[1:])


def _changes(columns: list[np.ndarray], order: np.ndarray) -> np.ndarray:
    """A mask of the sorted rows that differ from the row before in some column. The first row does."""
    differs = np.arange(len(order)) == 0
    for column in columns:
        differs[1:] |= np.diff(column[order]) != 0
    return differs
