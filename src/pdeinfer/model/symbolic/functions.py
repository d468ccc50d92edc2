"""Unknown functions. Each is a level and a sum of waves, whose amplitudes are further unknowns."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import reduce
from operator import getitem, mul
from typing import Any, ClassVar

import numpy as np
import sympy

from pdeinfer.errors import InputError
from pdeinfer.model.schema import UnknownEntry
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.model.unknowns import Unknown

# The cosines belong to a larger range, so that nothing is special about the ends of the real one.
_MARGIN = 0.25
_INSIDE = 0.01  # the share of the way between the bounds at which a guess on one of them starts


class Variation(sympy.Function):
    """A function's waves, or a derivative of them. The last argument stands for all the amplitudes."""

    is_real = True
    function: ClassVar["Function"]
    orders: ClassVar[tuple[int, ...]]

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        orders = tuple(order + (axis == argindex - 1) for axis, order in enumerate(self.orders))
        return self.function.variation(orders)(*self.args)


class Function:
    """Its latent value is Gaussian: the function itself, or else a logarithm that keeps it within bounds."""

    def __init__(self, name: str, entry: UnknownEntry, stated: Unknown, periodic: Sequence[str]) -> None:
        """Until a fit has given it a basis, it is flat."""
        self.name, self.of, self.low, self.high = name, tuple(entry.of), stated.low, stated.high
        self.ranges = np.array(entry.basis.ranges if entry.basis else [(0, 1)] * len(self.of), float)
        if len(self.ranges) != len(self.of) or not np.all(np.diff(self.ranges) > 0):
            raise InputError("its basis does not suit its arguments. Remove it: fit makes one.")
        count, scale = (entry.basis.waves, entry.basis.scale) if entry.basis else (0, None)
        own = np.arange(math.ceil(2 * count ** (1 / len(self.of))) + 1)
        self._lines = [
            (2 * np.pi * ((own + 1) // 2), np.pi / 2 * (own % 2))
            if key in periodic
            else (np.pi * own / (1 + 2 * _MARGIN), 0.0 * own)
            for key in self.of
        ]
        numbers = np.array(list(itertools.product(own, repeat=len(self.of))))
        rates = np.column_stack([line[0][n] for line, n in zip(self._lines, numbers.T, strict=True)])
        # From the longest on, so that a larger basis begins with a smaller one.
        order = np.argsort(np.round(np.linalg.norm(rates, axis=1), 9), kind="stable")[:count]
        self._numbers, self.frequencies = numbers[order], rates[order]
        self.waves = {
            f"{name}[{k}]": Unknown(0.0, -math.inf, math.inf, None, name, tuple(rate), scale)
            for k, rate in enumerate(self.frequencies.tolist())
        }
        self.level, self._variations = self._level(stated), dict[tuple[int, ...], type[Variation]]()

    @property
    def is_bounded(self) -> bool:
        return self.low > -math.inf or self.high < math.inf

    def latent(self, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        level = symbol(self.name)
        return (sympy.log(level) if self.is_bounded else level) + self._sum(arguments)

    def value(self, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        if not self.is_bounded:
            return self.latent(arguments)
        return self._linked(symbol(self.name) * sympy.exp(self._sum(arguments)))

    def from_latent(self, latent: np.ndarray) -> np.ndarray:
        return self._linked(np.exp(np.clip(latent, -300, 300))) if self.is_bounded else latent

    def on_grid(self, values: Mapping[str, np.ndarray], lines: Sequence[np.ndarray]) -> np.ndarray:
        """For arrays of values of its unknowns: [*their shape, *the grid's]."""
        shapes = np.array(self.shapes((0,) * len(lines), np.ix_(*lines)))
        level = values[self.name][..., *[None] * len(lines)]
        total = np.tensordot(np.stack([values[name] for name in self.waves], axis=-1), shapes, 1)
        return self.from_latent(total + (np.log(level) if self.is_bounded else level))

    def variation(self, orders: tuple[int, ...]) -> type[Variation]:
        if orders not in self._variations:
            parts = {"function": self, "orders": orders}
            self._variations[orders] = type(f"Variation_{self.name}_{orders}", (Variation,), parts)
        return self._variations[orders]

    def total(self, orders: Sequence[int], arguments: Sequence[Any], amplitudes: Any) -> Any:
        first, *others = tables = self._tables(orders, arguments)
        grid = np.zeros([table.shape[-1] for table in tables])
        grid[*self._numbers.T] = amplitudes
        return np.einsum("...k,...k->...", first @ grid, others[0]) if others else first @ grid

    def shapes(self, orders: Sequence[int], arguments: Sequence[Any]) -> list[np.ndarray]:
        """The slope of `total` by each amplitude."""
        tables = [np.moveaxis(table, -1, 0).copy() for table in self._tables(orders, arguments)]
        return [reduce(mul, map(getitem, tables, own)) for own in self._numbers]

    def _tables(self, orders: Sequence[int], arguments: Sequence[Any]) -> list[np.ndarray]:
        tables = []
        each = zip(self._lines, self._numbers.T, self.ranges, orders, arguments, strict=True)
        for line, numbers, (low, high), order, x in each:
            rates, phases = (part[: numbers.max(initial=0) + 1] for part in line)
            angles = np.multiply.outer((x - low) / (high - low) + _MARGIN, rates)
            tables.append((rates / (high - low)) ** order * np.cos(angles + (phases + order * np.pi / 2)))
        return tables

    def _sum(self, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        return self.variation((0,) * len(self.of))(*arguments, symbol(f"{self.name}[]"))

    def _linked(self, positive: Any) -> Any:
        """From a distance to the one bound, or from the odds between the two."""
        if self.high - self.low < math.inf:
            return self.low + (self.high - self.low) * positive / (1 + positive)
        return self.high - positive if self.high < math.inf else self.low + positive

    def _level(self, stated: Unknown) -> Unknown:
        if not self.is_bounded or (self.low, self.high) == (0, math.inf):
            return stated
        if stated.prior:
            raise InputError(
                "a function's prior is for its level, and allows no bound but min = 0. Remove one."
            )
        above, below = stated.start - self.low, self.high - stated.start
        inside = _INSIDE * (self.high - self.low)
        start = (above or inside) / (below or inside) if inside < math.inf else min(above, below)
        return Unknown(start or None, 0.0, math.inf, None)


def amplitudes(expression: sympy.Basic) -> dict[str, Function]:
    """The functions in it, by the name that stands for the amplitudes of each."""
    return {node.args[-1].name: node.function for node in expression.atoms(Variation)}


def spelled_out(names: set[str], expression: sympy.Basic) -> set[str]:
    """Names of unknowns in an expression, with each function's amplitudes one by one."""
    functions = amplitudes(expression)
    return (names - functions.keys()).union(*(function.waves for function in functions.values()))


def shortest_wave(expression: sympy.Basic, coordinate: str) -> float:
    """Its length along a coordinate, or infinity."""
    lengths = [math.inf]
    for function in amplitudes(expression).values():
        if coordinate in function.of and function.waves:
            axis = function.of.index(coordinate)
            lengths.append(
                2 * np.pi * np.ptp(function.ranges[axis]) / (function.frequencies[:, axis].max() + 1e-9)
            )
    return min(lengths)
