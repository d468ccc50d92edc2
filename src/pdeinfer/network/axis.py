"""One coordinate as the network sees it: scaled, wrapped if periodic, and stretched at thin layers."""

import math
from dataclasses import dataclass

import numpy as np

# A layer takes this many lengths of the stretched axis for each factor of e in distance from its face.
_STRETCH = 0.25
# The share of an axis over which a field is expected to change by its own scale.
_TYPICAL_LENGTH = 0.3


@dataclass(frozen=True)
class Axis:
    """Methods take positions in the user's units. Derivatives are by the position as a share of the span."""

    low: float
    high: float
    periodic: bool = False
    # The thickness of the layer at each end as a share of the span, or 0 for none.
    layers: tuple[float, float] = (0.0, 0.0)
    # Where a condition jumps, and the thickness of the layer there.
    steps: tuple[tuple[float, float], ...] = ()
    # Where an equation switches, and the order of the derivative that jumps there.
    kinks: tuple[tuple[float, int], ...] = ()

    @property
    def span(self) -> float:
        return self.high - self.low

    def end(self, side: int) -> float:
        return self.high if side else self.low

    def distance(self, x: np.ndarray, side: int) -> np.ndarray:
        return (self.high - x if side else x - self.low) / self.span

    @property
    def stretch_weights(self) -> np.ndarray:
        """The combination of the features that runs from -1 to 1 along the stretched coordinate."""
        lengths = [length for _, length in self._ramps(np.empty(0), 0)]
        return np.append(lengths, np.zeros(len(self.kinks))) / sum(lengths)

    def part(self, low: float, high: float) -> "Axis":
        """A stretch of this axis. It keeps the layer at the start, and the kinks inside it."""
        layer = self.layers[0] * self.span / (high - low) if low == self.low else 0.0
        margin = 1e-9 * (high - low)
        kinks = tuple(kink for kink in self.kinks if low + margin < kink[0] < high - margin)
        return Axis(low, high, layers=(layer if layer < 0.1 else 0.0, 0.0), kinks=kinks)

    def features(self, x: np.ndarray, order: int) -> np.ndarray:
        """The network's inputs, each within [-1, 1], and their derivatives: [order + 1, points, inputs]."""
        if self.periodic:
            angle = 2 * np.pi * self.distance(x, 0)[:, None] - [0, np.pi / 2]
            return np.stack([(2 * np.pi) ** n * np.cos(angle + n * np.pi / 2) for n in range(order + 1)])
        ramps = [ramp / length for ramp, length in self._ramps(x, order)]
        features = 2 * np.stack(ramps, axis=-1)
        features[0] -= 1
        hinges = [
            [
                math.perm(power, n) * (x > at) * ((x - at) / self.span) ** max(power - n, 0)
                for n in range(order + 1)
            ]
            for at, power in self.kinks
        ]
        return np.dstack([features, *hinges])

    def stretched(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """A coordinate from 0 to 1 in which layers are as wide as the rest, and its derivatives."""
        ramps, lengths = zip(*self._ramps(x, order), strict=True)
        return np.sum(ramps, axis=0) / sum(lengths)

    def position(self, stretched: np.ndarray) -> np.ndarray:
        """The inverse of `stretched`, to the accuracy that placing points needs."""
        if not any(self.layers) and not self.steps:
            return self.low + self.span * stretched
        near = self.span * np.append(0, np.geomspace(1e-10, 1, 400))
        centres = [self.low, self.high, *(at for at, _ in self.steps)]
        table = np.unique(np.clip(np.add.outer(centres, np.append(near, -near)), self.low, self.high))
        return np.interp(stretched, self.stretched(table)[0], table)

    def length(self, x: np.ndarray) -> np.ndarray:
        """The distance, in the user's units, over which a field may change by its scale."""
        return _TYPICAL_LENGTH * self.span / np.sum([ramp[1] for ramp, _ in self._ramps(x, 1)], axis=0)

    def _ramps(self, x: np.ndarray, order: int) -> list[tuple[np.ndarray, float]]:
        """The line, and a logarithm for each layer. Each rises from 0 to the length given with it."""
        line = np.zeros((order + 1, len(x)))
        line[0], line[1:2] = self.distance(x, 0), 1
        ramps = [(line, 1.0)]
        for side, thickness in enumerate(self.layers):
            if thickness:
                gap, sign, length = (
                    self.distance(x, side) + thickness,
                    1 - 2 * side,
                    math.log1p(1 / thickness),
                )
                slopes = [-math.factorial(n - 1) * (-sign / gap) ** n for n in range(1, order + 1)]
                ramp = sign * np.stack([np.log(gap / thickness) - side * length, *slopes])
                ramps.append((_STRETCH * ramp, _STRETCH * length))
        for at, thickness in self.steps:
            gap, start, end = ((np.asarray(value) - at) / self.span for value in (x, self.low, self.high))
            rise = math.asinh(end / thickness) - math.asinh(start / thickness)
            square = gap**2 + thickness**2
            ramp = np.stack([
                np.arcsinh(gap / thickness) - math.asinh(start / thickness),
                square**-0.5,
                -gap * square**-1.5,
                (2 * gap**2 - thickness**2) * square**-2.5,
                (9 * thickness**2 - 6 * gap**2) * gap * square**-3.5,
            ])  # fmt: skip
            ramps.append((_STRETCH * ramp[: order + 1], _STRETCH * rise))
        return ramps
