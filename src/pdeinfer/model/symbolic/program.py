"""Numerical values of symbolic expressions, as a list of array operations. No code is generated or run."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy

from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.real_functions import Abs, Gated, Power, Sign, SmoothStep, is_fractional_power
from pdeinfer.model.symbolic.symbols import Still, slots_of
from pdeinfer.model.symbolic.tables import Lookup

Operation = Callable[..., Any]  # takes the array library, and then the operands

_ARRAY_FUNCTIONS = {
    **{getattr(sympy, name): name for name in ("sin", "cos", "tan", "exp", "log", "sinh", "cosh", "tanh")},
    **{getattr(sympy, name): name for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")},
    sympy.Pow: "power",
    sympy.Heaviside: "heaviside",
    sympy.ITE: "where",
    sympy.sign: "sign",
    sympy.Abs: "abs",
    Sign: "sign",
    Abs: "abs",
    sympy.Not: "logical_not",
    sympy.Lt: "less",
    sympy.Le: "less_equal",
    sympy.Gt: "greater",
    sympy.Ge: "greater_equal",
    sympy.Eq: "equal",
    sympy.Ne: "not_equal",
}
_QUINTIC_STEP = np.array([3, 0, -10, 0, 15, 8]) / 16
_REDUCTIONS = {sympy.Min: "minimum", sympy.Max: "maximum", sympy.And: "logical_and", sympy.Or: "logical_or"}


class Program:
    """Some expressions of the same inputs. A part that they share is computed once."""

    def __init__(self, expressions: Iterable[sympy.Basic], inputs: Iterable[sympy.Basic]) -> None:
        self._places = {name: place for place, name in enumerate(inputs)}
        self._constants: list[Any] = []
        self._steps: list[tuple[int, Operation, list[int]]] = []
        self._outputs = [self._place(expression) for expression in expressions]

    def __call__(self, inputs: Iterable[Any], xp: Any = np) -> list[Any]:
        values = [*inputs, *self._constants]
        for place, operation, operands in self._steps:
            values[place] = operation(xp, *[values[operand] for operand in operands])
        return [values[place] for place in self._outputs]

    def _place(self, node: sympy.Basic) -> int:
        if node not in self._places:
            parts = [p for pair in node.args for p in pair] if node.func is sympy.Piecewise else node.args
            operands = [self._place(part) for part in parts]
            self._places[node] = len(self._places)
            self._constants.append(None if operands else _constant(node))
            if operands:
                self._steps.append((self._places[node], _operation(node), operands))
        return self._places[node]


def evaluate(expression: sympy.Basic, known: Mapping[sympy.Basic, Any]) -> Any:
    return Program([expression], known)(known.values())[0]


def _constant(node: sympy.Basic) -> Any:
    if node in (sympy.true, sympy.false):
        return bool(node)
    return np.float64(node if node.is_extended_real else np.nan)


def _piecewise(xp: Any, *parts: Any) -> Any:
    result = np.nan
    for branch, condition in zip(parts[-2::-2], parts[::-2], strict=True):
        result = xp.where(condition, branch, result)
    return result


def _power(xp: Any, base: Any, exponent: Any) -> Any:
    """See `Power`."""
    is_zero = base == 0
    return xp.where(is_zero, exponent == 0, xp.power(xp.where(is_zero, 1.0, base), exponent))[()]


def _power_of_field(xp: Any, base: Any, exponent: Any) -> Any:
    """A field that touches zero is approximated by one that dips just below it."""
    return xp.where(base < 0, 0 * exponent, _power(xp, xp.abs(base), exponent))[()]


def _special(name: str, xp: Any) -> Callable[..., Any]:
    if xp is np:
        from scipy import special
    else:
        from jax.scipy import special
    return getattr(special, name)


def _operation(node: sympy.Basic) -> Operation:
    kind = node.func
    if kind is sympy.Pow and node.exp.is_Integer:
        whole = int(node.exp)
        return lambda xp, base, _: base**whole
    if kind is Power or is_fractional_power(node):
        return _power_of_field if slots_of(node.args[0]) else _power
    if kind in (sympy.Add, sympy.Mul):
        join = operator.add if kind is sympy.Add else operator.mul
        return lambda xp, *parts: reduce(join, parts)
    if kind is SmoothStep:
        coefficients = np.polyder(_QUINTIC_STEP, int(node.args[1]))
        return lambda xp, argument, _: xp.polyval(coefficients, xp.clip(argument, -1, 1))
    if kind is Gated:
        return lambda xp, weight, value: xp.where(weight == 0, 0.0, weight * value)
    if kind is Still:
        return lambda xp, _: np.float64(0)
    if isinstance(node, Lookup):
        return lambda xp, *parts: node.table.at(xp, node.orders, parts)
    if isinstance(node, Variation):
        return lambda xp, *parts: node.function.total(node.orders, parts[:-1], parts[-1])
    if kind is sympy.Piecewise:
        return _piecewise
    if kind in _REDUCTIONS:
        return lambda xp, *parts: reduce(getattr(xp, _REDUCTIONS[kind]), parts)
    if kind in _ARRAY_FUNCTIONS:
        return lambda xp, *parts: getattr(xp, _ARRAY_FUNCTIONS[kind])(*parts)
    return lambda xp, *parts: _special(kind.__name__, xp)(*parts)
