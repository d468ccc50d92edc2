"""The correlation R of one quantity's errors: in space, along each series, and through offsets."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.series import Series
from pdeinfer.data.table import Readings
from pdeinfer.model import Problem
from pdeinfer.observe.errors.offsets import Offsets
from pdeinfer.observe.errors.serial import SerialRoot
from pdeinfer.observe.errors.spatial import Neighbourhoods, spacings_of


class Layout:
    """Where some rows lie, in time and in space. It does not depend on their errors."""

    def __init__(self, problem: Problem, rows: Readings, whole: "Layout | None" = None) -> None:
        self.problem = problem
        self.rows = replace(rows)  # a copy, so that a cache of layouts does not keep its keys alive
        self._whole = whole

    @cached_property
    def series(self) -> Series:
        return Series.of(self.problem, self.rows)

    @cached_property
    def spacings(self) -> np.ndarray | None:
        return self._whole.spacings if self._whole else spacings_of(self.problem, self.rows.points)

    @cached_property
    def neighbourhoods(self) -> Neighbourhoods:
        assert self.spacings is not None
        return Neighbourhoods(self.problem, self.rows.points, self.spacings)

    def where(self, chosen: np.ndarray | slice) -> "Layout":
        return Layout(self.problem, self.rows.where(chosen), self)


class Correlation:
    """A matrix W with WᵀW = R⁻¹. A whitened row keeps the position of the row that it mostly stems from."""

    def __init__(self, layout: Layout, errors: ErrorModel, sizes: np.ndarray) -> None:
        """`sizes` are the rows' sds over the noise. A bias has one size, whatever they are."""
        self.layout = layout
        self._errors = errors
        self._sizes = sizes
        series = layout.series
        self._order = series.order
        self._in_space = None
        self.log_determinant = 0.0
        if errors.window and layout.spacings is not None:
            self._in_space, self.log_determinant = layout.neighbourhoods.root(
                errors.window, errors.window_share
            )
        self._serial = SerialRoot(
            series.gaps, np.array([errors.memory]), np.array([errors.memory_share]), errors.is_smooth
        )
        self.log_determinant += float(self._serial.log_determinants[0])
        self._offsets = Offsets(series.sensors, self._serial.whiten(1 / sizes[None, series.order])[0, 0])
        self.log_determinant += float(self._offsets.log_determinant(errors.offset))

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """The product W @ columns."""
        if not columns.size:
            return columns
        if self._in_space is not None:
            columns = self._in_space @ columns
        in_order = self._serial.whiten(columns.T[:, self._order])[:, 0]
        return self._unsorted(self._without_offsets(in_order))

    def transposed(self, columns: np.ndarray) -> np.ndarray:
        """The product Wᵀ @ columns."""
        in_order = self._without_offsets(columns.T[:, self._order])
        columns = self._unsorted(self._serial.transposed(in_order[:, None])[:, 0])
        return columns if self._in_space is None else self._in_space.T @ columns

    @cached_property
    def effective_share(self) -> float:
        """The effective number of rows for estimating a level, over their number."""
        ones = np.ones((len(self._sizes), 1))
        return float(np.mean(self.whiten(ones) ** 2))

    def where(self, chosen: np.ndarray | slice) -> "Correlation":
        return Correlation(self.layout.where(chosen), self._errors, self._sizes[chosen])

    def _without_offsets(self, in_order: np.ndarray) -> np.ndarray:
        return self._offsets.whiten(in_order, self._errors.offset) if self._errors.offset else in_order

    def _unsorted(self, in_order: np.ndarray) -> np.ndarray:
        columns = np.empty_like(in_order)
        columns[:, self._order] = in_order
        return columns.T
