"""Smooth global modes: products of cosines of the stretched coordinates."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.pinn.representation.axis import Axis
from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.taylor import Orders
from pdeinfer.model import Face, Interfaces, Place

# The cosines belong to a larger box, so that nothing is special about the faces of the domain.
_MARGIN = 0.25
_MOST_PER_AXIS, _PER_PIECE = 160, 24
_LENGTH = 0.15  # modes are kept in order of their share in a random field of this correlation length


def _frequencies(axis: Axis, numbers: np.ndarray) -> np.ndarray:
    return _lowest(axis) * _multiples(axis, numbers)


def _lowest(axis: Axis) -> float:
    return 2 * np.pi if axis.periodic else np.pi / (1 + 2 * _MARGIN)


def _multiples(axis: Axis, numbers: np.ndarray) -> np.ndarray:
    """A cosine and a sine take turns, or else the pieces do."""
    return (numbers + 1) // 2 if axis.periodic else numbers // (len(axis.cuts) + 1)


@dataclass(frozen=True, eq=False)
class Modes:
    axes: tuple[Axis, ...]
    numbers: np.ndarray  # [modes, axes]

    @classmethod
    def lowest(cls, frame: Frame, count: int, place: Place = None) -> "Modes":
        """A hyperbolic cross: fine along one axis, or moderate along several. Flat across `place`."""
        numbers, costs = np.zeros((1, 0), dtype=int), np.zeros(1)
        for index, axis in enumerate(frame.axes):
            is_flat = isinstance(place, Face | Interfaces) and place.axis == index
            own = np.arange(1 if is_flat else _MOST_PER_AXIS + _PER_PIECE * len(axis.cuts))
            total = np.add.outer(costs, np.log1p((_LENGTH * _frequencies(axis, own)) ** 2 / 3))
            kept, added = np.unravel_index(np.argsort(total, axis=None, kind="stable")[:count], total.shape)
            numbers, costs = np.column_stack([numbers[kept], added]), total[kept, added]
        return cls(frame.axes, numbers)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def frequencies(self) -> np.ndarray:
        return np.column_stack([_frequencies(*pair) for pair in zip(self.axes, self.numbers.T, strict=True)])

    def values(self, points: np.ndarray) -> np.ndarray:
        """[points, modes]"""
        zero = (0,) * len(self.axes)
        return self.derivatives(points, {zero})[zero]

    def sums(
        self, amplitudes: np.ndarray, points: np.ndarray, wanted: set[Orders]
    ) -> dict[Orders, np.ndarray]:
        """`derivatives` times the amplitudes. Summing along one axis first saves most of the products."""
        tables, numbers = self._tables(points, wanted), self.numbers
        others, position = np.unique(numbers[:, 1:], axis=0, return_inverse=True)
        matrix = np.zeros((len(others), len(tables[0][0])))
        matrix[position, numbers[:, 0]] = amplitudes
        results = {}
        for orders in wanted:
            product = matrix @ tables[0][orders[0]]
            for table, n, own in zip(tables[1:], orders[1:], others.T, strict=True):
                product *= table[n][own]
            results[orders] = product.sum(axis=0)
        return results

    def _tables(self, points: np.ndarray, wanted: set[Orders]) -> list[list[np.ndarray]]:
        return [
            axis_modes(axis, points[:, i], int(self.numbers[:, i].max(initial=0)), max(o[i] for o in wanted))
            for i, axis in enumerate(self.axes)
        ]

    def derivatives(self, points: np.ndarray, wanted: set[Orders]) -> Mapping[Orders, np.ndarray]:
        """Derivatives by the positions as shares of their spans, each [points, modes]."""
        tables, results = self._tables(points, wanted), {}
        for orders in wanted:
            first, *rest = (
                table[n][own] for table, n, own in zip(tables, orders, self.numbers.T, strict=True)
            )
            for factor in rest:
                first *= factor
            results[orders] = first.T
        return results


def axis_modes(axis: Axis, x: np.ndarray, highest: int, order: int) -> list[np.ndarray]:
    """One axis's modes and their derivatives, each [numbers, points], by Leibniz's rule on exp(i k s)."""
    numbers, s = np.arange(highest + 1), axis.within_piece(x, order)
    multiples, lowest = _multiples(axis, numbers), _lowest(axis)
    powers = np.ones((multiples[-1] + 1, len(x)), dtype=complex)
    turn, known = np.exp(1j * lowest * (s[0] + _MARGIN)), 1
    while known < len(powers):
        powers[known : 2 * known] = turn * powers[: min(known, len(powers) - known)]
        turn, known = turn * turn, 2 * known
    waves: list[np.ndarray] = [powers[multiples]]
    if axis.periodic:
        waves[0][2::2] *= -1j
    if axis.cuts:
        # Each is on one piece alone, but for the constant.
        waves[0][1:] *= numbers[1:, None] % (len(axis.cuts) + 1) == axis.piece(x)
    for n in range(order):
        terms = sum(math.comb(n, j) * s[j + 1] * waves[n - j] for j in range(n + 1))
        waves.append(1j * lowest * multiples[:, None] * terms)
    return [np.ascontiguousarray(wave.real) for wave in waves]
