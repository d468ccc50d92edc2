"""A smooth global basis: products of cosines of the stretched coordinates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pdeinfer.model import Face, Interfaces, Place
from pdeinfer.numerics.taylor import Orders
from pdeinfer.scales.axis import Axis
from pdeinfer.scales.frame import Frame

# The cosines belong to a larger box, so that nothing is special about the faces of the domain.
_MARGIN = 0.25
_MAX_MODES_PER_AXIS = 160
_EXTRA_MODES_PER_CUT = 24
# Modes are ranked by their variance in a Matérn field with this correlation length.
_CORRELATION_LENGTH = 0.15


def _frequencies(axis: Axis, numbers: np.ndarray, margin: float) -> np.ndarray:
    return _fundamental_frequency(axis, margin) * _harmonics(axis, numbers)


def _fundamental_frequency(axis: Axis, margin: float) -> float:
    return 2 * np.pi if axis.periodic else np.pi / (1 + 2 * margin)


def _harmonics(axis: Axis, numbers: np.ndarray) -> np.ndarray:
    """Return each mode's multiple of the fundamental frequency.

    A periodic axis has a cosine and a sine for each multiple. Any other has one cosine on each piece.
    """
    if axis.periodic:
        return (numbers + 1) // 2
    return numbers // (len(axis.cuts) + 1)


@dataclass(frozen=True, eq=False)
class Modes:
    """A set of basis functions, each the product of one mode along every axis."""

    axes: tuple[Axis, ...]
    numbers: np.ndarray  # [modes, axes]
    margin: float = _MARGIN

    @classmethod
    def lowest(cls, frame: Frame, count: int, place: Place = None) -> "Modes":
        """Return the `count` smoothest modes. They are constant across `place`.

        They form a hyperbolic cross: with frequencies k and the correlation length l, they have the smallest
        product of 1 + (l k)² / 3 over the axes.
        """
        numbers = np.zeros((1, 0), dtype=int)
        costs = np.zeros(1)
        for index, axis in enumerate(frame.axes):
            is_constant = isinstance(place, Face | Interfaces) and place.axis == index
            candidates = 1 if is_constant else _MAX_MODES_PER_AXIS + _EXTRA_MODES_PER_CUT * len(axis.cuts)
            frequencies = _frequencies(axis, np.arange(candidates), _MARGIN)
            pair_costs = np.add.outer(costs, np.log1p((_CORRELATION_LENGTH * frequencies) ** 2 / 3))
            cheapest = np.argsort(pair_costs, axis=None, kind="stable")[:count]
            kept, added = np.unravel_index(cheapest, pair_costs.shape)
            numbers = np.column_stack([numbers[kept], added])
            costs = pair_costs[kept, added]
        return cls(frame.axes, numbers, _MARGIN)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def frequencies(self) -> np.ndarray:
        """The angular frequency of each mode along each axis: [modes, axes]."""
        pairs = zip(self.axes, self.numbers.T, strict=True)
        return np.column_stack([_frequencies(axis, numbers, self.margin) for axis, numbers in pairs])

    def values(self, points: np.ndarray) -> np.ndarray:
        """Return the value of each mode at each point: [points, modes]."""
        zero = (0,) * len(self.axes)
        return self.derivatives(points, {zero})[zero]

    def derivatives(self, points: np.ndarray, wanted: set[Orders]) -> Mapping[Orders, np.ndarray]:
        """Return derivatives by the coordinates as fractions of their spans, each [points, modes]."""
        tables = self._axis_tables(points, wanted)
        results = {}
        for orders in wanted:
            product = tables[0][orders[0]][self.numbers[:, 0]]
            for index in range(1, len(self.axes)):
                product *= tables[index][orders[index]][self.numbers[:, index]]
            results[orders] = product.T
        return results

    def sums(
        self, coefficients: np.ndarray, points: np.ndarray, wanted: set[Orders]
    ) -> dict[Orders, np.ndarray]:
        """Return `derivatives` times the coefficients, by sum factorisation along the first axis."""
        tables = self._axis_tables(points, wanted)
        other_numbers, group = np.unique(self.numbers[:, 1:], axis=0, return_inverse=True)
        matrix = np.zeros((len(other_numbers), len(tables[0][0])))
        matrix[group, self.numbers[:, 0]] = coefficients
        results = {}
        for orders in wanted:
            product = matrix @ tables[0][orders[0]]
            for table, order, numbers in zip(tables[1:], orders[1:], other_numbers.T, strict=True):
                product *= table[order][numbers]
            results[orders] = product.sum(axis=0)
        return results

    def _axis_tables(self, points: np.ndarray, wanted: set[Orders]) -> list[list[np.ndarray]]:
        tables = []
        for index, axis in enumerate(self.axes):
            highest_number = int(self.numbers[:, index].max(initial=0))
            highest_order = max(orders[index] for orders in wanted)
            tables.append(axis_modes(axis, points[:, index], highest_number, highest_order, self.margin))
        return tables


def axis_modes(
    axis: Axis, x: np.ndarray, highest: int, order: int, margin: float = _MARGIN
) -> list[np.ndarray]:
    """Return the modes 0 to `highest` of one axis, and their derivatives up to `order`: [modes, points] each.

    A mode is the real part of f = exp(i k s), where s is the stretched coordinate. Higher derivatives follow
    from f' = i k s' f by Leibniz's rule.
    """
    numbers = np.arange(highest + 1)
    harmonics = _harmonics(axis, numbers)
    fundamental = _fundamental_frequency(axis, margin)
    s = axis.within_piece(x, order)
    modes = _powers(np.exp(1j * fundamental * (s[0] + margin)), harmonics[-1] + 1)[harmonics]
    if axis.periodic:
        modes[2::2] *= -1j  # turns every second cosine into a sine
    if axis.cuts:
        # Each mode but the constant is zero outside its piece.
        piece_of_mode = numbers[1:, None] % (len(axis.cuts) + 1)
        modes[1:] *= np.where(piece_of_mode == axis.piece(x), 1.0, 0.0)
    derivatives = [modes]
    for n in range(order):
        terms = sum(math.comb(n, j) * s[j + 1] * derivatives[n - j] for j in range(n + 1))
        derivatives.append(1j * fundamental * harmonics[:, None] * terms)
    return [np.ascontiguousarray(derivative.real) for derivative in derivatives]


def _powers(base: np.ndarray, count: int) -> np.ndarray:
    """Return the powers 0 to `count - 1` by repeated squaring, which is quicker than `exp` for each."""
    powers = np.ones((count, len(base)), dtype=complex)
    filled = 1
    while filled < count:
        powers[filled : 2 * filled] = base * powers[: min(filled, count - filled)]
        base = base * base
        filled *= 2
    return powers
