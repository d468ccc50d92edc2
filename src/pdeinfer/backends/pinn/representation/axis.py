"""One coordinate as the network sees it: scaled, wrapped if periodic, and stretched at thin layers."""

import math
from dataclasses import dataclass

import numpy as np

from pdeinfer.model.symbolic.symbols import hair

# A layer takes this many lengths of the stretched axis for each factor of e in distance from its face.
_STRETCH = 0.25
# The share of an axis over which a field is expected to change by its own scale.
_TYPICAL_LENGTH = 0.3
# Each piece between cuts takes this length of the stretched axis, however brief it is. The network's input
# leaps by a gap at each cut, so that its two sides are free of each other.
_PIECE, _EMPTY_PIECE, _GAP = 0.7, 0.15, 0.4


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
    # Further inputs, each zero up to a position and then a power of the distance from it.
    kinks: tuple[tuple[float, int], ...] = ()
    # Where the fields are split. A cut itself belongs to the piece before it.
    cuts: tuple[float, ...] = ()

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def hair(self) -> float:
        return hair((self.low, self.high))

    def piece(self, x: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.cuts, x)

    def end(self, side: int) -> float:
        return self.high if side else self.low

    def distance(self, x: np.ndarray, side: int) -> np.ndarray:
        return (self.high - x if side else x - self.low) / self.span

    @property
    def stretch_weights(self) -> np.ndarray:
        """The combination of the features that runs from -1 to 1 along the stretched coordinate."""
        lengths = [length for _, length in self._ramps(np.empty(0), 0, _GAP)]
        return np.append(lengths, np.zeros(len(self.kinks))) / sum(lengths)

    def part(self, low: float, high: float) -> "Axis":
        """A stretch of this axis. It keeps the layer at the start, and the cuts inside it."""
        layer = self.layers[0] * self.span / (high - low) if low == self.low else 0.0
        cuts = tuple(cut for cut in self.cuts if low <= cut < high)
        return Axis(low, high, layers=(layer if layer < 0.1 else 0.0, 0.0), cuts=cuts)

    def features(self, x: np.ndarray, order: int) -> np.ndarray:
        """The network's inputs, each within [-1, 1], and their derivatives: [order + 1, points, inputs]."""
        if self.periodic:
            angle = 2 * np.pi * self.distance(x, 0)[:, None] - [0, np.pi / 2]
            return np.stack([(2 * np.pi) ** n * np.cos(angle + n * np.pi / 2) for n in range(order + 1)])
        ramps = [ramp / length for ramp, length in self._ramps(x, order, _GAP)]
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

    def within_piece(self, x: np.ndarray, order: int) -> np.ndarray:
        """`stretched`, from 0 to 1 on each piece."""
        whole = self.stretched(x, order)
        if self.cuts:
            ends, own = np.r_[0, self.stretched(np.add(self.cuts, self.hair / 4))[0], 1], self.piece(x)
            whole[0] -= ends[own]
            whole /= np.diff(ends)[own]
        return whole

    def position(self, stretched: np.ndarray) -> np.ndarray:
        """The inverse of `stretched`, to the accuracy that placing points needs."""
        if not any(self.layers) and not self.steps and not self.cuts:
            return self.low + self.span * stretched
        near = self.span * np.append(0, np.geomspace(1e-10, 1, 400))
        centres = [self.low, self.high, *(at for at, _ in self.steps)]
        table = np.unique(np.clip(np.add.outer(centres, np.append(near, -near)), self.low, self.high))
        table = np.union1d(table, np.add.outer(self.cuts, [0, self.hair / 4]))
        found = np.interp(stretched, self.stretched(table)[0], table)
        return np.where(found < self.low + self.hair / 2, self.low, found)

    def length(self, x: np.ndarray) -> np.ndarray:
        """The distance, in the user's units, over which a field may change by its scale."""
        return _TYPICAL_LENGTH * self.span / np.sum([ramp[1] for ramp, _ in self._ramps(x, 1)], axis=0)

    def _ramps(self, x: np.ndarray, order: int, leap: float = 0.0) -> list[tuple[np.ndarray, float]]:
        """The line, the pieces, and a logarithm for each layer. Each rises from 0 to the length given."""
        line = np.zeros((order + 1, len(x)))
        line[0], line[1:2] = self.distance(x, 0), 1
        ramps = [(line, 1.0)]
        if self.cuts:
            edges, own, ramp = np.array([self.low, *self.cuts, self.high]), self.piece(x), np.zeros_like(line)
            # An impulse at an end of the range has a piece of no width on one side.
            is_empty = np.diff(edges) < self.hair
            increments = np.where(is_empty, _EMPTY_PIECE, _PIECE)
            rates, starts = (
                increments / np.where(is_empty, self.span, np.diff(edges)),
                np.r_[0, np.cumsum(increments + leap)],
            )
            ramp[0], ramp[1:2] = starts[own] + rates[own] * (x - edges[own]), rates[own] * self.span
            ramps.append((ramp, starts[-1] - leap))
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
