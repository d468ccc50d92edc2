"""One coordinate as the network sees it: scaled, wrapped if periodic, and stretched at thin layers."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from pdeinfer.model.symbolic.symbols import rounding_offset

# The fraction of an axis over which a field is expected to change by its scale.
_TYPICAL_LENGTH = 0.3
# A layer that fills more than this fraction of an axis needs no stretching.
_THICKEST_LAYER = 0.1
_PAST_JUMP = 1e-9  # as a fraction of the span


@dataclass(frozen=True)
class Stretching:
    """How much of the stretched coordinate each feature takes, where the plain axis takes 1.

    A network's weights mean nothing without these, so its axes carry them.
    """

    layer: float = 0.25  # for each factor of e in the distance from a layer's centre
    piece: float = 0.7  # for each piece between cuts, however short it is
    empty_piece: float = 0.15  # for a piece of no width
    jump: float = 0.4  # of the network's input at each cut, so that the two sides are independent


class _Ramp(NamedTuple):
    """One term of the stretched coordinate. It increases from 0 to `length` along the axis."""

    derivatives: np.ndarray  # [order + 1, points], beginning with the values
    length: float


@dataclass(frozen=True)
class Axis:
    """Methods take positions in the user's units. Derivatives are by the fraction of the span."""

    low: float
    high: float
    periodic: bool = False
    # The thickness of the boundary layer at each end as a fraction of the span, or 0 for none.
    layers: tuple[float, float] = (0.0, 0.0)
    # Each position at which a condition jumps, and the thickness of the interior layer there.
    steps: tuple[tuple[float, float], ...] = ()
    # Further inputs of the network: truncated power functions, each given by its position and its power.
    kinks: tuple[tuple[float, int], ...] = ()
    # The interfaces at which the fields are split. A cut itself belongs to the piece before it.
    cuts: tuple[float, ...] = ()
    stretching: Stretching = field(default_factory=Stretching)

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def rounding_offset(self) -> float:
        """A tiny distance, which tells the two sides of a cut apart."""
        return rounding_offset((self.low, self.high))

    def onto(self, low: float, high: float) -> "Axis":
        """Return the same axis with other ends. Its features keep their fractions of the span."""
        if (low, high) == (self.low, self.high):
            return self

        def moved(x: float) -> float:
            return low + (x - self.low) * (high - low) / self.span

        return replace(
            self,
            low=low,
            high=high,
            steps=tuple((moved(x), thickness) for x, thickness in self.steps),
            kinks=tuple((moved(x), power) for x, power in self.kinks),
            cuts=tuple(map(moved, self.cuts)),
        )

    def piece(self, x: np.ndarray) -> np.ndarray:
        """Return the index of the piece that holds each position."""
        return np.searchsorted(self.cuts, x)

    def end(self, side: int) -> float:
        return self.high if side else self.low

    def distance(self, x: np.ndarray, side: int) -> np.ndarray:
        """Return the distance from one end, as a fraction of the span."""
        return (self.high - x if side else x - self.low) / self.span

    @property
    def stretch_weights(self) -> np.ndarray:
        """The combination of the features that runs from -1 to 1 along the stretched coordinate."""
        lengths = [ramp.length for ramp in self._ramps(np.empty(0), 0, self.stretching.jump)]
        return np.append(lengths, np.zeros(len(self.kinks))) / sum(lengths)

    def part(self, low: float, high: float) -> "Axis":
        """Return an interval of this axis. It keeps the layer at the start, and the cuts inside it."""
        layer = self.layers[0] * self.span / (high - low)
        keeps_layer = low == self.low and layer < _THICKEST_LAYER
        cuts = tuple(cut for cut in self.cuts if low <= cut < high)
        layers = (layer if keeps_layer else 0.0, 0.0)
        return Axis(low, high, layers=layers, cuts=cuts, stretching=self.stretching)

    def features(self, x: np.ndarray, order: int) -> np.ndarray:
        """Return the network's inputs, each in [-1, 1], with derivatives: [order + 1, points, inputs]."""
        if self.periodic:
            angle = 2 * np.pi * self.distance(x, 0)[:, None] - [0, np.pi / 2]
            return np.stack([(2 * np.pi) ** n * np.cos(angle + n * np.pi / 2) for n in range(order + 1)])
        ramps = [ramp.derivatives / ramp.length for ramp in self._ramps(x, order, self.stretching.jump)]
        features = 2 * np.stack(ramps, axis=-1)
        features[0] -= 1
        truncated_powers = [self._truncated_power(x, order, start, power) for start, power in self.kinks]
        return np.dstack([features, *truncated_powers])

    def stretched(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """Return a coordinate from 0 to 1 in which layers are as wide as the rest, and its derivatives."""
        ramps = self._ramps(x, order)
        total_length = sum(ramp.length for ramp in ramps)
        return np.sum([ramp.derivatives for ramp in ramps], axis=0) / total_length

    def within_piece(self, x: np.ndarray, order: int) -> np.ndarray:
        """Return `stretched`, rescaled to run from 0 to 1 on each piece."""
        stretched = self.stretched(x, order)
        if self.cuts:
            stretched_cuts = self.stretched(np.add(self.cuts, self.rounding_offset / 4))[0]
            edges = np.r_[0, stretched_cuts, 1]
            piece = self.piece(x)
            stretched[0] -= edges[piece]
            stretched /= np.diff(edges)[piece]
        return stretched

    def line(self, count: int) -> np.ndarray:
        """Return positions that resolve thin layers, and that lie on both sides of each jump."""
        beside_jumps = np.add.outer(self.cuts[: count // 4], [0, _PAST_JUMP * self.span]).ravel()
        graded = self.position(np.linspace(0, 1, count - len(beside_jumps)))
        return np.sort(np.append(graded, beside_jumps.clip(max=self.high)))

    def position(self, stretched: np.ndarray) -> np.ndarray:
        """Invert `stretched` by linear interpolation in a table, which is enough for placing points."""
        if not any(self.layers) and not self.steps and not self.cuts:
            return self.low + self.span * stretched
        # The table is graded geometrically toward every place where a layer may be.
        distances = self.span * np.append(0, np.geomspace(1e-10, 1, 400))
        centres = [self.low, self.high, *(at for at, _ in self.steps)]
        table = np.add.outer(centres, np.append(distances, -distances))
        table = np.unique(np.clip(table, self.low, self.high))
        table = np.union1d(table, np.add.outer(self.cuts, [0, self.rounding_offset / 4]))
        positions = np.interp(stretched, self.stretched(table)[0], table)
        return np.where(positions < self.low + self.rounding_offset / 2, self.low, positions)

    def length(self, x: np.ndarray) -> np.ndarray:
        """Return the distance, in the user's units, over which a field may change by its scale."""
        magnification = np.sum([ramp.derivatives[1] for ramp in self._ramps(x, 1)], axis=0)
        return _TYPICAL_LENGTH * self.span / magnification

    def _truncated_power(self, x: np.ndarray, order: int, start: float, power: int) -> list[np.ndarray]:
        """Return max(x - start, 0) ** power and its derivatives."""
        offset = (x - start) / self.span
        step = np.where(x > start, 1, 0)
        return [math.perm(power, n) * step * offset ** max(power - n, 0) for n in range(order + 1)]

    def _ramps(self, x: np.ndarray, order: int, jump: float = 0.0) -> list[_Ramp]:
        """Return the terms of the stretched coordinate: a line, one for the pieces, and one per layer."""
        line = np.zeros((order + 1, len(x)))
        line[0] = self.distance(x, 0)
        line[1:2] = 1
        ramps = [_Ramp(line, 1.0)]
        if self.cuts:
            ramps.append(self._piecewise_ramp(x, order, jump))
        for side, thickness in enumerate(self.layers):
            if thickness:
                ramps.append(self._boundary_layer_ramp(x, order, side, thickness))
        for centre, thickness in self.steps:
            ramps.append(self._interior_layer_ramp(x, order, centre, thickness))
        return ramps

    def _piecewise_ramp(self, x: np.ndarray, order: int, jump: float) -> _Ramp:
        """Return a piecewise linear ramp that gains the same on each piece, and `jump` at each cut."""
        edges = np.array([self.low, *self.cuts, self.high])
        widths = np.diff(edges)
        # An impulse at an end of the range has a piece of no width on one side.
        is_empty = widths < self.rounding_offset
        lengths = np.where(is_empty, self.stretching.empty_piece, self.stretching.piece)
        rates = lengths / np.where(is_empty, self.span, widths)
        starts = np.r_[0, np.cumsum(lengths + jump)]

        piece = self.piece(x)
        derivatives = np.zeros((order + 1, len(x)))
        derivatives[0] = starts[piece] + rates[piece] * (x - edges[piece])
        derivatives[1:2] = rates[piece] * self.span
        return _Ramp(derivatives, starts[-1] - jump)

    def _boundary_layer_ramp(self, x: np.ndarray, order: int, side: int, thickness: float) -> _Ramp:
        """Return the ramp log(1 + d / thickness) of the distance d from one end, turned to increase."""
        shifted_distance = self.distance(x, side) + thickness
        sign = -1 if side else 1
        length = math.log1p(1 / thickness)
        value = np.log(shifted_distance / thickness) - side * length
        higher = [-math.factorial(n - 1) * (-sign / shifted_distance) ** n for n in range(1, order + 1)]
        derivatives = sign * np.stack([value, *higher])
        return _Ramp(self.stretching.layer * derivatives, self.stretching.layer * length)

    def _interior_layer_ramp(self, x: np.ndarray, order: int, centre: float, thickness: float) -> _Ramp:
        """Return the ramp asinh(d / thickness) of the signed distance d from `centre`."""
        offset = (x - centre) / self.span
        at_low = math.asinh((self.low - centre) / self.span / thickness)
        at_high = math.asinh((self.high - centre) / self.span / thickness)
        square = offset**2 + thickness**2
        derivatives = [
            np.arcsinh(offset / thickness) - at_low,
            square**-0.5,
            -offset * square**-1.5,
            (2 * offset**2 - thickness**2) * square**-2.5,
            (9 * thickness**2 - 6 * offset**2) * offset * square**-3.5,
        ]
        weight = self.stretching.layer
        return _Ramp(weight * np.stack(derivatives[: order + 1]), weight * (at_high - at_low))
