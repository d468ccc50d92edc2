"""Tensor products of uniform cubic B-splines on a box."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from scipy import sparse

# The four B-splines that cover a cell, as [powers of the position in the cell, B-splines].
_PIECES = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6


class SplineGrid(NamedTuple):
    """Along each axis, a B-spline is centred on each end of a cell, and one more past each side."""

    ranges: np.ndarray  # [axes, ends]
    cell_count: int  # along each axis

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.cell_count + 3,) * len(self.ranges)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def basis(self, orders: Sequence[int], coordinates: Sequence[np.ndarray]) -> sparse.csr_array:
        """A derivative of each product, as [points, products]. The coordinates are broadcast."""
        coordinates = np.broadcast_arrays(*coordinates)
        point_count = coordinates[0].size
        cell_count = self.cell_count
        values = np.ones((point_count, 1))
        columns = np.zeros((point_count, 1), int)
        for (low, high), order, x in zip(self.ranges, orders, coordinates, strict=True):
            width = (high - low) / cell_count
            positions = np.clip((x.ravel() - low) / width, 0, cell_count)
            cells = np.minimum(np.nan_to_num(positions).astype(int), cell_count - 1)
            pieces = polynomial.polyval(positions - cells, polynomial.polyder(_PIECES, order, 1 / width)).T
            shape = point_count, 4 * values.shape[1]
            values = (values[:, :, None] * pieces[:, None]).reshape(shape)
            splines = cells[:, None] + np.arange(4)
            columns = (columns[:, :, None] * self.shape[0] + splines[:, None]).reshape(shape)
        starts = np.arange(point_count + 1) * values.shape[1]
        return sparse.csr_array((values.ravel(), columns.ravel(), starts), (point_count, self.size))

    def cosines(self, frequencies: np.ndarray, shift: float) -> np.ndarray:
        """The splines that interpolate cos(frequency * (s + shift)), as [B-splines, frequencies].

        The position s runs from 0 to 1 along any one axis.
        """
        centres = (np.arange(self.shape[0]) - 1) / self.cell_count
        attenuation = (2 + np.cos(frequencies / self.cell_count)) / 3
        return np.cos(np.outer(centres + shift, frequencies)) / attenuation
