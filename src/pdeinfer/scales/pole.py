"""The centre of a hole, about which the fields are simplest in polar coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.numerics.taylor import Series
from pdeinfer.scales.axis import Axis

# The least squared distance in a hole, in radii. It only keeps the inputs finite at its centre.
_MIN_SQUARE_IN_HOLE = 1e-12


@dataclass(frozen=True)
class Pole:
    """The origin of polar coordinates in some of the axes. A well stands for a point source."""

    axes: tuple[int, ...]
    centre: tuple[float, ...]
    radii: tuple[float, ...]
    is_well: bool = False
    # These three shape the radial input of a well.
    exponent: float = 1e-6  # the e in log(r) ≈ (1 - r**-e) / e
    half_log_range: float = 3.0  # half of the logarithm of the box's size, in radii
    # A well has no hole in the problem, so points can lie within it. With this least squared distance, in
    # radii, they take about the value on its rim.
    min_square: float = 0.99

    @property
    def inputs(self) -> int:
        return 1 + len(self.axes)

    def distance(self, points: np.ndarray) -> np.ndarray:
        """Return the distance from the centre, in radii."""
        return np.linalg.norm((points[:, self.axes] - self.centre) / self.radii, axis=1)

    def features(self, points: np.ndarray, series: Series, axes: Sequence[Axis]) -> np.ndarray:
        """Return the jets of a radial input and of the direction cosines: [coefficients, points, inputs].

        The radial input is 2 / r - 1, with r in radii. Around a well in a plane it is linear in log(r), as
        the fundamental solution is.
        """
        offsets = self._offset_jets(points, series, axes)
        square = np.sum([series.product(offset, offset) for offset in offsets], axis=0)
        square[0] = np.maximum(square[0], self.min_square if self.is_well else _MIN_SQUARE_IN_HOLE)
        inverse_distance = np.array(series.power(square, -0.5))
        if self.is_well and len(self.axes) == 2:
            divisor = self.exponent * self.half_log_range
            radial = np.array(series.power(square, -self.exponent / 2)) / divisor
            radial[0] -= 1 / divisor - 1
        else:
            radial = 2 * inverse_distance
            radial[0] -= 1
        directions = [series.product(offset, inverse_distance) for offset in offsets]
        return np.dstack([radial, *directions])

    def _offset_jets(self, points: np.ndarray, series: Series, axes: Sequence[Axis]) -> np.ndarray:
        """Return the jets of the offsets from the centre, in radii: [axes, coefficients, points]."""
        offsets = np.zeros((len(self.axes), len(series), len(points)))
        for offset, axis, centre, radius in zip(offsets, self.axes, self.centre, self.radii, strict=True):
            offset[0] = (points[:, axis] - centre) / radius
            first_derivative = tuple(1 if index == axis else 0 for index in range(len(axes)))
            if first_derivative in series.index:
                offset[series.index[first_derivative]] = axes[axis].span / radius
        return offsets
