"""Numerical values of a symbolic expression, by walking its tree. No code is generated or run."""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import sympy

from pdeinfer.problem.symbols import Slot, expand, partial, slots_of, symbol

_ARRAY_FUNCTIONS = {
    **{getattr(sympy, name): name for name in ("sin", "cos", "tan", "exp", "log", "sinh", "cosh", "tanh")},
    **{getattr(sympy, name): name for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")},
    sympy.sign: "sign",
    sympy.Abs: "abs",
    sympy.Not: "logical_not",
    sympy.Lt: "less",
    sympy.Le: "less_equal",
    sympy.Gt: "greater",
    sympy.Ge: "greater_equal",
    sympy.Eq: "equal",
    sympy.Ne: "not_equal",
}
_REDUCTIONS = {sympy.Min: "minimum", sympy.Max: "maximum", sympy.And: "logical_and", sympy.Or: "logical_or"}


def evaluate(expression: sympy.Basic, known: dict[sympy.Basic, Any], xp: Any = np) -> Any:
    """The value of `expression` in the array library `xp`. `known` gains every subexpression met."""
    if expression not in known:
        known[expression] = _apply(expression, lambda part: evaluate(part, known, xp), xp)
    return known[expression]


def _apply(node: sympy.Basic, value: Callable[[sympy.Basic], Any], xp: Any) -> Any:
    if node in (sympy.true, sympy.false):
        return bool(node)
    if node.is_Atom:
        return np.float64(node if node.is_extended_real else np.nan)
    if node.func is sympy.Piecewise:
        result = np.nan
        for branch, condition in reversed(node.args):
            result = xp.where(value(condition), value(branch), result)
        return result
    if node.func is sympy.Pow and node.exp.is_Integer:
        return value(node.base) ** int(node.exp)
    parts = [value(part) for part in node.args]
    if node.func is sympy.Pow and node.exp.is_positive and slots_of(node.base):
        # A field that touches zero is approximated by one that dips just below it.
        parts[0] = xp.maximum(parts[0], 0)
    if node.func in (sympy.Add, sympy.Mul, sympy.Pow):
        return reduce({sympy.Add: operator.add, sympy.Mul: operator.mul}.get(node.func, xp.power), parts)
    if node.func in _REDUCTIONS:
        return reduce(getattr(xp, _REDUCTIONS[node.func]), parts)
    if node.func in _ARRAY_FUNCTIONS:
        return getattr(xp, _ARRAY_FUNCTIONS[node.func])(*parts)
    if node.func is sympy.Heaviside:
        return xp.heaviside(*parts)
    if node.func is sympy.ITE:
        return xp.where(*parts)
    if xp is np:
        from scipy import special
    else:
        from jax.scipy import special
    return getattr(special, node.func.__name__)(*parts)


class Formula:
    """An expression of coordinates and fields, with its derivative by each derivative of a field."""

    def __init__(self, expression: sympy.Basic, coordinates: Sequence[str]) -> None:
        self.expression = expand(expression, coordinates)
        self.slots = slots_of(self.expression)
        self._coordinates = [symbol(name) for name in coordinates]
        self._symbols = [slot.symbol for slot in self.slots]

    @classmethod
    def of_slot(cls, slot: Slot, coordinates: Sequence[str]) -> "Formula":
        return cls(slot.symbol, coordinates)

    def order(self, axis: int, field: int | None = None) -> int:
        """The highest derivative along an axis, of one field or of any."""
        return max((slot.orders[axis] for slot in self.slots if field in (None, slot.field)), default=0)

    @cached_property
    def partials(self) -> tuple[sympy.Expr, ...]:
        return tuple(partial(self.expression, by) for by in self._symbols)

    @cached_property
    def is_linear(self) -> bool:
        switches = self.expression.atoms(sympy.core.relational.Relational)
        return not any(slots_of(part) for part in (*self.partials, *switches))

    def __call__(self, points: Any, jets: Mapping[Slot, Any], xp: Any = np) -> Any:
        """The value at `points` (one row each), where the fields' derivatives are `jets`."""
        return self._evaluate([self.expression], points, jets, xp)[0]

    def linearise(
        self, points: np.ndarray, jets: Mapping[Slot, np.ndarray]
    ) -> tuple[np.ndarray, dict[Slot, np.ndarray]]:
        """The value, and its slope by each slot."""
        value, *slopes = self._evaluate([self.expression, *self.partials], points, jets, np)
        # A slope is infinite at isolated states, such as sqrt(u) at u = 0.
        return value, {s: np.where(np.isfinite(a), a, 0.0) for s, a in zip(self.slots, slopes, strict=True)}

    def _evaluate(
        self, expressions: list[sympy.Basic], points: Any, jets: Mapping[Slot, Any], xp: Any
    ) -> list[Any]:
        known = {name: points[:, axis] for axis, name in enumerate(self._coordinates)}
        known.update(zip(self._symbols, (jets[slot] for slot in self.slots), strict=True))
        shape = np.broadcast_shapes(*(array.shape for array in known.values()))
        with np.errstate(all="ignore"):
            return [xp.broadcast_to(evaluate(part, known, xp), shape) for part in expressions]
