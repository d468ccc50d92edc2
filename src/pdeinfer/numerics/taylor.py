"""Truncated Taylor series in several variables.

A jet holds the Taylor coefficients of a function at many points, one coefficient per leading index. Pushing
jets through a layer gives the value and every needed derivative at once (Griewank and Walther, Evaluating
Derivatives, chapter 13).
"""

import itertools
import math
from collections.abc import Iterable
from functools import cache, reduce
from operator import iadd
from typing import Any

import numpy as np

Orders = tuple[int, ...]  # a multi-index: the order of a derivative along each axis


def sum_in_place(terms: Iterable[Any]) -> Any:
    """Return the sum of new arrays, in the first one's memory where the array library allows it."""
    return reduce(iadd, terms)


def added(jet: Any, k: int, term: Any) -> Any:
    """Return a jet with a term added to one coefficient. NumPy's arrays change in place, and JAX's cannot."""
    if not isinstance(jet, np.ndarray):
        return jet.at[k].add(term)
    coefficient = jet[k]
    coefficient += term
    return jet


def _with_value(jet: Any, value: Any) -> Any:
    if not isinstance(jet, np.ndarray):
        return jet.at[0].set(value)
    jet[0] = value
    return jet


class Series:
    """The Taylor coefficients that some derivatives need: those, and all of lower order."""

    def __init__(self, wanted: frozenset[Orders]) -> None:
        closure: set[Orders] = set()
        for highest in wanted:
            closure.update(itertools.product(*(range(order + 1) for order in highest)))
        self.orders = sorted(closure, key=lambda orders: (sum(orders), orders))
        self.index = {orders: k for k, orders in enumerate(self.orders)}
        self.factorials = [math.prod(map(math.factorial, orders)) for orders in self.orders]
        self._degrees = [sum(orders) for orders in self.orders]
        # _pairs[k] lists the (i, j) whose product contributes to coefficient k.
        self._pairs: list[list[tuple[int, int]]] = [[] for _ in self.orders]
        for (i, left), (j, right) in itertools.product(enumerate(self.orders), repeat=2):
            combined = tuple(a + b for a, b in zip(left, right, strict=True))
            if combined in self.index:
                self._pairs[self.index[combined]].append((i, j))

    def __len__(self) -> int:
        return len(self.orders)

    def tanh(self, z: Any, xp: Any) -> Any:
        """Return the jet of h = tanh(z), by the recurrence dh = (1 - h²) dz."""
        if len(self) == 1:
            return xp.tanh(z)
        value = xp.tanh(z[0])
        slope = 1 - value * value
        # Each coefficient has the term z[k] * slope, and those of the first degree have no other.
        h = z * slope
        h = _with_value(h, value)
        half_squares = {}
        for k, pairs in enumerate(self._pairs):
            for i, j in pairs:
                if i and j:
                    if j not in half_squares:
                        half_squares[j] = self._half_square(j, h)
                    term = z[i] * half_squares[j]
                    term *= -2 * self._degrees[i] / self._degrees[k]
                    h = added(h, k, term)
        return h

    def tanh_derivative(self, h: np.ndarray) -> np.ndarray:
        """Return the jet of 1 - h², which is the derivative of the tanh that gave h."""
        derivative = h * (-2 * h[0])
        derivative[0] /= 2
        derivative[0] += 1
        for k, pairs in enumerate(self._pairs):
            for i, j in pairs:
                if i and j:
                    derivative[k] -= h[i] * h[j]
        return derivative

    def _half_square(self, k: int, h: Any) -> Any:
        """Return coefficient k of h² / 2. By symmetry, half of the products suffice."""
        return sum_in_place(h[i] * h[j] if i < j else h[i] * h[j] / 2 for i, j in self._pairs[k] if i <= j)

    def product(self, a: Any, b: Any) -> list[Any]:
        """Return the Cauchy product of two jets."""
        return [sum_in_place(a[i] * b[j] for i, j in pairs) for pairs in self._pairs]

    def power(self, base: Any, exponent: float) -> list[Any]:
        """Return the jet of y = base ** p, by the recurrence base dy = p y d(base)."""
        degrees = self._degrees
        result = [base[0] ** exponent]
        for k in range(1, len(self)):
            pairs = [(i, j) for i, j in self._pairs[k] if i > 0]
            terms = ((exponent * degrees[i] - degrees[j]) * base[i] * result[j] for i, j in pairs)
            result.append(sum_in_place(terms) / (degrees[k] * base[0]))
        return result

    def transposed_product(self, factor: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
        """Apply the adjoint of multiplying a jet by `factor`."""
        result = cotangent * factor[0]
        for k, pairs in enumerate(self._pairs):
            for i, j in pairs:
                if j:
                    added(result, i, factor[j] * cotangent[k])
        return result


@cache
def series_for(wanted: frozenset[Orders]) -> Series:
    return Series(wanted)
