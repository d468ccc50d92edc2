"""Unknown functions. Each is a constant level plus a cosine series, whose coefficients are unknowns too."""

import math
import operator
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np
import sympy

from pdeinfer.errors import InputError
from pdeinfer.model.schema import UnknownEntry
from pdeinfer.model.subspace import Subspace, combination
from pdeinfer.model.symbolic.symbols import raised_order, symbol
from pdeinfer.model.unknowns import Unknown

_INSIDE = 0.01  # the fraction of the way between the bounds at which a guess on one of them starts
_MAX_EXPONENT = 300  # keeps exp finite
# The sums along the arguments after the first, by the number of arguments.
_SUMS = {1: (), 2: ("...k,...k->...",), 3: ("...jk,...j->...k", "...k,...k->...")}


class Variation(sympy.Function):
    """A function's cosine series, or a derivative of it. The last argument stands for all coefficients."""

    is_real = True
    function: ClassVar["Function"]
    orders: ClassVar[tuple[int, ...]]

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return self.function.variation(raised_order(self.orders, argindex - 1))(*self.args)


class _Cosines(NamedTuple):
    """The functions cos(frequency * s + phase) of one argument s, whose range is scaled to a length of 1."""

    frequencies: np.ndarray
    phases: np.ndarray

    @classmethod
    def first(cls, count: int, is_periodic: bool, margin: float) -> "_Cosines":
        indices = np.arange(count)
        if is_periodic:
            # A Fourier series: the constant, and then a sine and a cosine of each frequency.
            return cls(2 * np.pi * ((indices + 1) // 2), np.pi / 2 * (indices % 2))
        return cls(np.pi * indices / (1 + 2 * margin), np.zeros(count))


class Function:
    """An unknown function of up to three arguments. Until a fit has given it a basis, it is constant.

    Its latent value, the one with a Gaussian prior, is a level plus a sum of products of cosines. That is the
    function itself if it has no bounds, the logarithm of the distance to its bound if it has one, and the
    logit of its position between them if it has two. The functions of any `subspace` follow the cosines.
    """

    def __init__(self, name: str, entry: UnknownEntry, stated: Unknown, periodic: Sequence[str]) -> None:
        self.name = name
        self.of = tuple(entry.of)
        self.low, self.high = stated.low, stated.high
        basis = entry.basis
        self.ranges = np.array(basis.ranges if basis else [(0, 1)] * len(self.of), float)
        self.subspace: Subspace | None = basis.subspace if basis else None
        are_ranges = len(self.ranges) == len(self.of) and np.all(np.diff(self.ranges) > 0)
        if not (are_ranges and isinstance(self.subspace, Subspace | None)):
            raise InputError("its basis does not suit its arguments. Remove it: fit makes one.")

        self.cosine_count = basis.size if basis else 0
        self.margin = basis.margin if basis else 0.0
        self.fine_variance = basis.fine_variance if basis else 0.0
        self._are_periodic = [argument in periodic for argument in self.of]
        self._cosines = self._first_cosines(math.ceil(2 * self.cosine_count ** (1 / len(self.of))) + 1)
        self._indices, self.frequencies = _lowest_products(self._cosines, self.cosine_count)
        if self.subspace:
            self.frequencies = np.vstack([self.frequencies, self.subspace.frequencies])

        # The coefficient of each basis function, by its name as an unknown.
        self.coefficients: dict[str, Unknown] = {}
        scale = basis.scale if basis else None
        for index, frequencies in enumerate(self.frequencies.tolist()):
            coefficient = Unknown(0.0, -math.inf, math.inf, None, name, tuple(frequencies), scale)
            self.coefficients[self.coefficient(index)] = coefficient
        self.level = self._level(stated)
        self._variations: dict[tuple[int, ...], type[Variation]] = {}

    @property
    def is_bounded(self) -> bool:
        return self.low > -math.inf or self.high < math.inf

    @property
    def of_subspace(self) -> list[str]:
        """The names of the subspace's coefficients."""
        return list(self.coefficients)[self.cosine_count :]

    def coefficient(self, index: int) -> str:
        return f"{self.name}[{index}]"

    def products(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The frequencies of all products of `count` cosines along each argument, and which it lacks."""
        _, frequencies = _all_products(self._first_cosines(count))
        is_left_out = np.ones((count,) * len(self.of), bool)
        is_left_out[*self._indices.T] = False
        return frequencies, is_left_out.ravel()

    def remaining_variance(self, arguments: Sequence[np.ndarray]) -> np.ndarray | float:
        """The variance of the latent function outside its basis, where the posterior is still the prior."""
        if not self.subspace:
            return self.fine_variance
        functions = self.subspace.evaluate(self.ranges, (0,) * len(self.of), arguments, self.subspace.columns)
        return self.fine_variance * np.maximum(1 - functions**2 @ self.subspace.weights, 0)

    def latent(self, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        level = symbol(self.name)
        if self.is_bounded:
            level = sympy.log(level)
        return level + self._series(arguments)

    def value(self, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        if not self.is_bounded:
            return self.latent(arguments)
        return self._within_bounds(symbol(self.name) * sympy.exp(self._series(arguments)))

    def from_latent(self, latent: np.ndarray) -> np.ndarray:
        if not self.is_bounded:
            return latent
        return self._within_bounds(np.exp(np.clip(latent, -_MAX_EXPONENT, _MAX_EXPONENT)))

    def on_grid(self, values: Mapping[str, np.ndarray], lines: Sequence[np.ndarray]) -> np.ndarray:
        """The function on a tensor grid, for arrays of its unknowns: [*their shape, *the grid's shape]."""
        basis = np.array(self.basis_functions((0,) * len(lines), np.ix_(*lines)))
        coefficients = np.stack([values[name] for name in self.coefficients], axis=-1)
        grid_axes = (np.newaxis,) * len(lines)
        level = values[self.name][..., *grid_axes]
        if self.is_bounded:
            level = np.log(level)
        return self.from_latent(np.tensordot(coefficients, basis, 1) + level)

    def variation(self, orders: tuple[int, ...]) -> type[Variation]:
        """The SymPy function for a derivative of the cosine series."""
        if orders not in self._variations:
            attributes = {"function": self, "orders": orders}
            self._variations[orders] = type(f"Variation_{self.name}_{orders}", (Variation,), attributes)
        return self._variations[orders]

    def total(self, orders: Sequence[int], arguments: Sequence[Any], coefficients: Any) -> Any:
        """A derivative of the series. The cosines are summed along one argument at a time."""
        tables = self._cosine_tables(orders, arguments)
        tensor = np.zeros([table.shape[-1] for table in tables])
        tensor[*self._indices.T] = coefficients[: self.cosine_count]
        total = np.tensordot(tables[0], tensor, 1)
        for table, subscripts in zip(tables[1:], _SUMS[len(tables)], strict=True):
            total = np.einsum(subscripts, total, table)
        if not self.subspace:
            return total
        spline = combination(self.subspace, tuple(coefficients[self.cosine_count :]))
        return total + self.subspace.evaluate(self.ranges, orders, arguments, spline)

    def basis_functions(self, orders: Sequence[int], arguments: Sequence[Any]) -> list[np.ndarray]:
        """A derivative of each basis function, which is the derivative of `total` by its coefficient."""
        tables = [np.moveaxis(table, -1, 0).copy() for table in self._cosine_tables(orders, arguments)]
        products = []
        for indices in self._indices:
            factors = [table[index] for table, index in zip(tables, indices, strict=True)]
            products.append(reduce(operator.mul, factors))
        if self.subspace:
            splines = self.subspace.evaluate(self.ranges, orders, arguments, self.subspace.columns)
            products.extend(np.moveaxis(splines, -1, 0))
        return products

    def _first_cosines(self, count: int) -> list[_Cosines]:
        return [_Cosines.first(count, is_periodic, self.margin) for is_periodic in self._are_periodic]

    def _cosine_tables(self, orders: Sequence[int], arguments: Sequence[Any]) -> list[np.ndarray]:
        """A derivative of the cosines of each argument, as [*the argument's shape, cosines]."""
        tables = []
        for axis, (order, x) in enumerate(zip(orders, arguments, strict=True)):
            low, high = self.ranges[axis]
            used = self._indices[:, axis].max(initial=0) + 1
            frequencies = self._cosines[axis].frequencies[:used]
            # Each differentiation advances a cosine by a quarter of a period.
            phases = self._cosines[axis].phases[:used] + order * np.pi / 2
            angles = np.multiply.outer((x - low) / (high - low) + self.margin, frequencies)
            tables.append((frequencies / (high - low)) ** order * np.cos(angles + phases))
        return tables

    def _series(self, arguments: Sequence[sympy.Expr]) -> sympy.Expr:
        return self.variation((0,) * len(self.of))(*arguments, symbol(f"{self.name}[]"))

    def _within_bounds(self, positive: Any) -> Any:
        """The function's value, given its distance to the one bound, or its odds between the two."""
        if self.high - self.low < math.inf:
            return self.low + (self.high - self.low) * positive / (1 + positive)
        if self.high < math.inf:
            return self.high - positive
        return self.low + positive

    def _level(self, stated: Unknown) -> Unknown:
        """The unknown for the level. With bounds, it is the positive number that `_within_bounds` takes."""
        if not self.is_bounded or (self.low, self.high) == (0, math.inf):
            return stated
        if stated.prior:
            raise InputError(
                "a function's prior is for its level, and allows no bound but min = 0. Remove one."
            )
        above_low = stated.start - self.low
        below_high = self.high - stated.start
        if self.high - self.low < math.inf:
            inside = _INSIDE * (self.high - self.low)
            start = (above_low or inside) / (below_high or inside)
        else:
            start = min(above_low, below_high)
        return Unknown(start or None, 0.0, math.inf, None)


def _all_products(cosines: Sequence[_Cosines]) -> tuple[np.ndarray, np.ndarray]:
    """The indices and the frequencies of the products, each as [products, arguments]."""
    indices = np.indices([len(along.frequencies) for along in cosines]).reshape(len(cosines), -1).T
    frequencies = np.column_stack([along.frequencies[indices[:, axis]] for axis, along in enumerate(cosines)])
    return indices, frequencies


def _lowest_products(cosines: Sequence[_Cosines], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Those of lowest frequency, in order, so that a larger basis begins with a smaller one."""
    indices, frequencies = _all_products(cosines)
    magnitudes = np.round(np.linalg.norm(frequencies, axis=1), 9)  # so that rounding error breaks no ties
    lowest = np.argsort(magnitudes, kind="stable")[:count]
    return indices[lowest], frequencies[lowest]


def functions_in(expression: sympy.Basic) -> dict[str, Function]:
    """The unknown functions in an expression, by the name that stands for the coefficients of each."""
    return {node.args[-1].name: node.function for node in expression.atoms(Variation)}


def with_each_coefficient(names: set[str], expression: sympy.Basic) -> set[str]:
    """The names, with the one that stands for all of a function's coefficients replaced by theirs."""
    functions = functions_in(expression)
    listed = names - functions.keys()
    for function in functions.values():
        listed.update(function.coefficients)
    return listed


def shortest_wavelength(expression: sympy.Basic, coordinate: str) -> float:
    """The shortest wavelength along a coordinate of any basis function in an expression, or infinity."""
    wavelengths = [math.inf]
    for function in functions_in(expression).values():
        if coordinate in function.of and function.coefficients:
            axis = function.of.index(coordinate)
            highest = function.frequencies[:, axis].max() + 1e-9  # never zero
            wavelengths.append(2 * np.pi * np.ptp(function.ranges[axis]) / highest)
    return min(wavelengths)
