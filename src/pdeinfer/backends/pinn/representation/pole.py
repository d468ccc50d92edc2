"""The middle of a hole, about which the fields are simplest in polar coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.pinn.representation.axis import Axis
from pdeinfer.backends.pinn.representation.taylor import Series

_SLIGHT = 1e-6
_REACH = 3.0  # half of the logarithm of the box, in the radii of a well


@dataclass(frozen=True)
class Pole:
    axes: tuple[int, ...]
    centre: tuple[float, ...]
    radii: tuple[float, ...]
    is_well: bool = False

    @property
    def inputs(self) -> int:
        return 1 + len(self.axes)

    def distance(self, points: np.ndarray) -> np.ndarray:
        """In radii."""
        return np.linalg.norm((points[:, self.axes] - self.centre) / self.radii, axis=1)

    def features(self, points: np.ndarray, series: Series, axes: Sequence[Axis]) -> np.ndarray:
        """The jets of 1/distance and of the direction: [coefficients, points, inputs]."""
        offsets = np.zeros((len(self.axes), len(series), len(points)))
        for own, axis, centre, radius in zip(offsets, self.axes, self.centre, self.radii, strict=True):
            own[0] = (points[:, axis] - centre) / radius
            if (k := series.index.get(tuple(int(i == axis) for i in range(len(axes))))) is not None:
                own[k] = axes[axis].span / radius
        square = np.sum([series.product(own, own) for own in offsets], axis=0)
        # A well has no hole in the problem, so a point within it takes about the value of its rim.
        square[0] = np.maximum(square[0], 0.99 if self.is_well else 1e-12)
        inverse = np.array(series.power(square, -0.5))
        # A field spreads from a well in a plane as the logarithm, which a slight power stands in for.
        is_plane = self.is_well and len(self.axes) == 2
        nearness = (
            np.array(series.power(square, -_SLIGHT / 2)) / (_SLIGHT * _REACH) if is_plane else 2 * inverse
        )
        nearness[0] -= 1 / (_SLIGHT * _REACH) - 1 if is_plane else 1
        return np.dstack([nearness, *(series.product(own, inverse) for own in offsets)])
