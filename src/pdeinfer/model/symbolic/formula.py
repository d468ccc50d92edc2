"""An expression of coordinates, fields and unknowns, with its derivatives by the last two.

The values of the fields and of their derivatives are passed as `jets`: an array for each `Slot`.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from pdeinfer.model.symbolic.functions import Variation, functions_in
from pdeinfer.model.symbolic.program import Program, evaluate
from pdeinfer.model.symbolic.symbols import Slot, expand, partial, slots_of, symbol


class Expansion(NamedTuple):
    """A formula's value and first derivatives. Each is an array, or a number where it does not vary."""

    value: Any
    by_slot: dict[Slot, Any]
    by_unknown: Mapping[str, Any]


class SeriesDerivative(NamedTuple):
    node: Variation
    derivative: Any
    arguments: list[np.ndarray]  # at which the series is evaluated


class _LazyDerivatives(Mapping[str, Any]):
    """Derivatives that are computed when first read. A function has many, and most callers want none."""

    def __init__(self, names: Sequence[str], compute: Callable[[], Iterable[Any]]) -> None:
        self._names = names
        self._compute = compute

    @cached_property
    def _derivatives(self) -> dict[str, Any]:
        return dict(zip(self._names, self._compute(), strict=True))

    def __getitem__(self, name: str) -> Any:
        return self._derivatives[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


class _Algebra:
    """The symbolic work on a formula. It is costly, so equal formulas share it whatever their unknowns."""

    def __init__(self, expression: sympy.Basic, coordinates: Sequence[str]) -> None:
        self.expression = expand(expression, coordinates)
        self.slots = slots_of(self.expression)
        self.functions = dict(sorted(functions_in(self.expression).items()))
        self.variations = sorted(self.expression.atoms(Variation), key=sympy.default_sort_key)

        variables = [symbol(name) for name in coordinates] + [slot.symbol for slot in self.slots]
        parameters = {parameter.name for parameter in self.expression.free_symbols - set(variables)}
        self.constants = sorted(parameters - self.functions.keys())
        coefficients = [name for function in self.functions.values() for name in function.coefficients]
        self.unknowns = (*self.constants, *coefficients)
        self._inputs = variables + [symbol(name) for name in (*self.constants, *self.functions)]

    @cached_property
    def partials(self) -> tuple[sympy.Expr, ...]:
        return tuple(partial(self.expression, slot.symbol) for slot in self.slots)

    @cached_property
    def is_linear(self) -> bool:
        comparisons = self.expression.atoms(sympy.core.relational.Relational)
        return not any(slots_of(part) for part in (*self.partials, *comparisons))

    @cached_property
    def value(self) -> Program:
        return Program([self.expression], self._inputs)

    @cached_property
    def linearisation(self) -> Program:
        """A program for the value and its derivatives by the slots. Those by many unknowns cost far more."""
        if not self.unknowns:
            return self.expansion
        return Program([self.expression, *self.partials], self._inputs)

    @cached_property
    def expansion(self) -> Program:
        """A program for the value, and then its derivatives by each slot, constant and cosine series."""
        by_constant = [partial(self.expression, symbol(name)) for name in self.constants]
        dummies = {node: sympy.Dummy(real=True) for node in self.variations}
        originals = {dummy: node for node, dummy in dummies.items()}
        with_dummies = self.expression.xreplace(dummies)
        by_variation = [partial(with_dummies, dummy).xreplace(originals) for dummy in originals]
        return Program([self.expression, *self.partials, *by_constant, *by_variation], self._inputs)

    def arguments(self, node: Variation, inputs: Sequence[Any]) -> list[Any]:
        values = dict(zip(self._inputs, inputs, strict=True))
        return [evaluate(argument, values) for argument in node.args[:-1]]

    def by_coefficient(self, inputs: Sequence[Any], by_variation: Sequence[Any]) -> Iterator[Any]:
        """Yield the derivative by each coefficient of the unknown functions, by the chain rule."""
        for function in self.functions.values():
            # The function may appear more than once, as with its derivatives: [appearances, coefficients].
            contributions = []
            for node, derivative in zip(self.variations, by_variation, strict=True):
                if node.function is function:
                    basis = function.basis_functions(node.orders, self.arguments(node, inputs))
                    contributions.append([derivative * basis_function for basis_function in basis])
            for terms in zip(*contributions, strict=True):
                yield sum(terms)


_algebra = lru_cache(2048)(_Algebra)


class Formula:
    """An expression that can be evaluated and differentiated, with its unknowns at `values`."""

    def __init__(
        self, expression: sympy.Basic, coordinates: Sequence[str], values: Mapping[str, float] | None = None
    ) -> None:
        self._algebra = _algebra(expression, tuple(coordinates))
        self.expression = self._algebra.expression
        self.slots = self._algebra.slots
        self.unknowns = self._algebra.unknowns
        self.values = values or {}
        self.dimension = len(coordinates)

    @classmethod
    def of_slot(cls, slot: Slot, coordinates: Sequence[str]) -> "Formula":
        return cls(slot.symbol, coordinates)

    def at(self, values: Mapping[str, float]) -> "Formula":
        """The same formula, at other values of the unknowns."""
        formula = copy.copy(self)
        formula.values = values
        return formula

    def order(self, axis: int, field: int | None = None) -> int:
        """The order of the highest derivative along an axis, of one field or of any."""
        return max((slot.orders[axis] for slot in self.slots if field in (None, slot.field)), default=0)

    @property
    def partials(self) -> tuple[sympy.Expr, ...]:
        """The symbolic derivative by each slot."""
        return self._algebra.partials

    @property
    def is_linear(self) -> bool:
        """Whether it is linear in the fields."""
        return self._algebra.is_linear

    def __call__(self, points: Any, jets: Mapping[Slot, Any], xp: Any = np) -> Any:
        """The value at `points`, which has a row for each, computed in the array library `xp`."""
        with np.errstate(all="ignore"):
            value = self._algebra.value(self._inputs(list(points.T), jets), xp)[0]
        return xp.broadcast_to(value, self._shape(points, jets))

    def linearise(
        self, points: np.ndarray, jets: Mapping[Slot, np.ndarray]
    ) -> tuple[np.ndarray, dict[Slot, np.ndarray]]:
        """The value at `points`, and its derivative by each slot."""
        shape = self._shape(points, jets)
        with np.errstate(all="ignore"):
            value, *partials = self._algebra.linearisation(self._inputs(list(points.T), jets))
            partials = [np.broadcast_to(_finite_or_zero(derivative), shape) for derivative in partials]
        return np.broadcast_to(value, shape), dict(zip(self.slots, partials, strict=True))

    def expand(self, points: np.ndarray, jets: Mapping[Slot, np.ndarray]) -> Expansion:
        """The value and all first derivatives at `points`, as arrays of one shape."""
        shape = self._shape(points, jets)
        with np.errstate(all="ignore"):
            value, by_slot, by_unknown = self.on_grid(list(points.T), jets)

        def broadcast_by_unknown() -> list[np.ndarray]:
            return [np.broadcast_to(derivative, shape) for derivative in by_unknown.values()]

        return Expansion(
            np.broadcast_to(value, shape),
            {slot: np.broadcast_to(derivative, shape) for slot, derivative in by_slot.items()},
            _LazyDerivatives(self.unknowns, broadcast_by_unknown),
        )

    def by_series(self, points: np.ndarray, jets: Mapping[Slot, np.ndarray]) -> Iterator[SeriesDerivative]:
        """The derivative by each series of an unknown function, at `points`."""
        algebra = self._algebra
        inputs = self._inputs(list(points.T), jets)
        with np.errstate(all="ignore"):
            derivatives = algebra.expansion(inputs)[1 + len(self.slots) + len(algebra.constants) :]
        for node, derivative in zip(algebra.variations, derivatives, strict=True):
            parts = [_finite_or_zero(derivative), *algebra.arguments(node, inputs)]
            derivative, *arguments = (np.broadcast_to(part, len(points)) for part in parts)
            yield SeriesDerivative(node, derivative, arguments)

    def value_on(self, coordinates: Sequence[Any], jets: Mapping[Slot, Any]) -> Any:
        """The value, for coordinates and jets that broadcast against each other."""
        return self._algebra.value(self._inputs(coordinates, jets))[0]

    def on_grid(self, coordinates: Sequence[Any], jets: Mapping[Slot, Any]) -> Expansion:
        """The value and all first derivatives, for coordinates and jets that broadcast against each other."""
        algebra = self._algebra
        inputs = self._inputs(coordinates, jets)
        value, *derivatives = algebra.expansion(inputs)
        derivatives = [_finite_or_zero(derivative) for derivative in derivatives]

        slots_end = len(self.slots)
        constants_end = slots_end + len(algebra.constants)
        by_slot = dict(zip(self.slots, derivatives[:slots_end], strict=True))
        by_constant = derivatives[slots_end:constants_end]
        by_variation = derivatives[constants_end:]
        if not algebra.functions:
            return Expansion(value, by_slot, dict(zip(self.unknowns, by_constant, strict=True)))

        def by_unknown() -> list[Any]:
            return [*by_constant, *algebra.by_coefficient(inputs, by_variation)]

        return Expansion(value, by_slot, _LazyDerivatives(self.unknowns, by_unknown))

    def _inputs(self, coordinates: Sequence[Any], jets: Mapping[Slot, Any]) -> list[Any]:
        inputs = list(coordinates)
        inputs += [jets[slot] for slot in self.slots]
        inputs += [np.float64(self.values[name]) for name in self._algebra.constants]
        for function in self._algebra.functions.values():
            inputs.append([self.values[name] for name in function.coefficients])
        return inputs

    def _shape(self, points: Any, jets: Mapping[Slot, Any]) -> tuple[int, ...]:
        return np.broadcast_shapes((len(points),), *(jets[slot].shape for slot in self.slots))


def _finite_or_zero(derivative: Any) -> Any:
    """A derivative is infinite at isolated states, such as that of sqrt(u) at u = 0. It is taken as zero."""
    if np.isfinite(derivative.sum()):
        return derivative
    return np.where(np.isfinite(derivative), derivative, 0.0)
