"""The centre of a hole, about which the fields are simplest in polar coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.numerics.taylor import Series
from pdeinfer.scales.axis import Axis

_SMALL_EXPONENT = 1e-6  # the e in log(r) ≈ (1 - r**-e) / e
_HALF_LOG_RANGE = 3.0  # half of the logarithm of the box's size, in radii of a well
# The least squared distances, in radii. A well has no hole in the problem, so points can lie within it. They
# take about the value on its rim.
_MIN_SQUARE_IN_WELL = 0.99
_MIN_SQUARE_IN_HOLE = 1e-12


@dataclass(frozen=True)
class Pole:
    """The origin of polar coordinates in some of the axes. A well stands for a point source."""

    axes: tuple[int, ...]
    centre: tuple[float, ...]
    radii: tuple[float, ...]
    is_well: bool = False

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
        square[0] = np.maximum(square[0], _MIN_SQUARE_IN_WELL if self.is_well else _MIN_SQUARE_IN_HOLE)
        inverse_distance = np.array(series.power(square, -0.5))
        if self.is_well and len(self.axes) == 2:
            divisor = _SMALL_EXPONENT * _HALF_LOG_RANGE
            radial = np.array(series.power(square, -_SMALL_EXPONENT / 2)) / divisor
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
