"""Truncated Taylor series in several variables.

A jet holds the Taylor coefficients of a function at many points, one coefficient per leading index. Pushing
jets through a layer gives the value and every needed derivative at once (Griewank and Walther, Evaluating
Derivatives, chapter 13).
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from operator import iadd
from typing import Any

Orders = tuple[int, ...]


def _total(terms: Iterable[Any]) -> Any:
    """The sum of new arrays, in the first one's memory where the array library allows it."""
    return reduce(iadd, terms)


class Series:
    """The coefficients that some derivatives need: those, and all of lower order."""

    def __init__(self, wanted: frozenset[Orders]) -> None:
        closure = {lower for top in wanted for lower in itertools.product(*(range(n + 1) for n in top))}
        self.orders = sorted(closure, key=lambda orders: (sum(orders), orders))
        self.index = {orders: k for k, orders in enumerate(self.orders)}
        self.factorials = [math.prod(map(math.factorial, orders)) for orders in self.orders]
        # _pairs[k] lists the (i, j) whose product contributes to coefficient k.
        self._pairs: list[list[tuple[int, int]]] = [[] for _ in self.orders]
        for (i, a), (j, b) in itertools.product(enumerate(self.orders), repeat=2):
            if (k := self.index.get(tuple(map(sum, zip(a, b, strict=True))))) is not None:
                self._pairs[k].append((i, j))

    def __len__(self) -> int:
        return len(self.orders)

    def tanh(self, z: Any, xp: Any, with_slope: bool) -> tuple[list[Any], list[Any]]:
        """The jets of h = tanh(z) and of its slope 1 - h², from the identity dh = (1 - h²) dz."""
        h = [xp.tanh(z[0])]
        slope = [1 - h[0] * h[0]]
        degrees = [sum(orders) for orders in self.orders]
        for k in range(1, len(self)):
            h.append(
                _total(
                    z[i] * slope[j] if i == k else degrees[i] / degrees[k] * z[i] * slope[j]
                    for i, j in self._pairs[k]
                    if i
                )
            )
            if with_slope or degrees[k] < degrees[-1]:
                halved = (0.5 * h[i] * h[j] if i == j else h[i] * h[j] for i, j in self._pairs[k] if i <= j)
                slope.append(-2 * _total(halved))
        return h, slope

    def product(self, a: Any, b: Any) -> list[Any]:
        return [_total(a[i] * b[j] for i, j in pairs) for pairs in self._pairs]

    def power(self, base: Any, exponent: float) -> list[Any]:
        """From the identity base * d(base^p) = p * base^p * d(base)."""
        found, degrees = [base[0] ** exponent], [sum(orders) for orders in self.orders]
        for k in range(1, len(self)):
            terms = (
                (exponent * degrees[i] - degrees[j]) * base[i] * found[j] for i, j in self._pairs[k] if i
            )
            found.append(_total(terms) / (degrees[k] * base[0]))
        return found

    def transposed_product(self, factor: Sequence[Any], cotangent: Any) -> list[Any]:
        """The adjoint of multiplying a jet by `factor`."""
        return [
            _total(
                factor[j] * cotangent[k] for k, pairs in enumerate(self._pairs) for i, j in pairs if i == n
            )
            for n in range(len(self))
        ]


@cache
def series_for(wanted: frozenset[Orders]) -> Series:
    return Series(wanted)
