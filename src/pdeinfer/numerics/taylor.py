"""Truncated Taylor series in several variables.

A jet holds the Taylor coefficients of a function at many points, one coefficient per leading index. Pushing
jets through a layer gives the value and every needed derivative at once (Griewank and Walther, Evaluating
Derivatives, chapter 13).
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, reduce
from operator import iadd
from typing import Any

Orders = tuple[int, ...]  # a multi-index: the order of a derivative along each axis


def sum_in_place(terms: Iterable[Any]) -> Any:
    """Return the sum of new arrays, in the first one's memory where the array library allows it."""
    return reduce(iadd, terms)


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

    def tanh(self, z: Any, xp: Any, with_derivative: bool) -> tuple[list[Any], list[Any]]:
        """Return the jets of h = tanh(z) and of its derivative 1 - h², by the recurrence dh = (1 - h²) dz.

        Without `with_derivative`, the second jet lacks the coefficients of the highest degree.
        """
        h = [xp.tanh(z[0])]
        derivative = [1 - h[0] * h[0]]
        for k in range(1, len(self)):
            h.append(sum_in_place(self._chain_rule_terms(k, z, derivative)))
            if with_derivative or self._degrees[k] < self._degrees[-1]:
                derivative.append(-2 * sum_in_place(self._half_square_terms(k, h)))
        return h, derivative

    def _chain_rule_terms(self, k: int, z: Any, derivative: Sequence[Any]) -> Iterator[Any]:
        """Yield the terms of coefficient k of f(z), given the lower coefficients of f'(z)."""
        for i, j in self._pairs[k]:
            if i == k:
                yield z[i] * derivative[j]
            elif i > 0:
                yield self._degrees[i] / self._degrees[k] * z[i] * derivative[j]

    def _half_square_terms(self, k: int, h: Sequence[Any]) -> Iterator[Any]:
        """Yield the terms of coefficient k of h² / 2. By symmetry, half of the products suffice."""
        for i, j in self._pairs[k]:
            if i == j:
                yield 0.5 * h[i] * h[j]
            elif i < j:
                yield h[i] * h[j]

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

    def transposed_product(self, factor: Sequence[Any], cotangent: Any) -> list[Any]:
        """Apply the adjoint of multiplying a jet by `factor`."""
        result: dict[int, Any] = {}
        for k, pairs in enumerate(self._pairs):
            for i, j in pairs:
                if i in result:
                    result[i] += factor[j] * cotangent[k]
                else:
                    result[i] = factor[j] * cotangent[k]
        return [result[i] for i in range(len(self))]


@cache
def series_for(wanted: frozenset[Orders]) -> Series:
    return Series(wanted)
