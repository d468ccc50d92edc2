"""Numerical values of symbolic expressions, as a list of array operations. No code is generated or run."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy

from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.mesh_functions import MeshFunction
from pdeinfer.model.symbolic.real_functions import Abs, Gated, Power, Sign, SmoothStep, is_fractional_power
from pdeinfer.model.symbolic.symbols import Differential, slots_of
from pdeinfer.model.symbolic.tables import Lookup

Operation = Callable[..., Any]  # takes the array library, and then the operands

# SymPy and the array libraries agree on these names.
_SAME_NAMES = (
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("exp", "log"),
)
_ARRAY_FUNCTIONS = {
    **{getattr(sympy, name): name for name in _SAME_NAMES},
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
_QUINTIC_STEP = np.array([3, 0, -10, 0, 15, 8]) / 16  # the polynomial of `SmoothStep`, highest power first
_REDUCTIONS = {sympy.Min: "minimum", sympy.Max: "maximum", sympy.And: "logical_and", sympy.Or: "logical_or"}


class Program:
    """A straight-line program for expressions of the same inputs. A shared subexpression is computed once.

    Each input, number and intermediate result has a register: a position in one list of values.
    """

    def __init__(self, expressions: Iterable[sympy.Basic], inputs: Iterable[sympy.Basic]) -> None:
        self._registers = {node: register for register, node in enumerate(inputs)}
        self._initial_values: list[Any] = []  # of the registers after the inputs
        self._steps: list[tuple[int, Operation, list[int]]] = []
        self._outputs = [self._compile(expression) for expression in expressions]

    def __call__(self, inputs: Iterable[Any], xp: Any = np) -> list[Any]:
        values = [*inputs, *self._initial_values]
        for register, operation, operands in self._steps:
            values[register] = operation(xp, *[values[operand] for operand in operands])
        return [values[register] for register in self._outputs]

    def _compile(self, node: sympy.Basic) -> int:
        """Add the steps that compute a node, and return its register."""
        if node in self._registers:
            return self._registers[node]
        arguments = node.args
        if node.func is sympy.Piecewise:
            arguments = [part for branch_and_condition in node.args for part in branch_and_condition]
        operands = [self._compile(argument) for argument in arguments]

        register = len(self._registers)
        self._registers[node] = register
        if operands:
            self._initial_values.append(None)
            self._steps.append((register, _operation(node), operands))
        else:
            self._initial_values.append(_constant(node))
        return register


def evaluate(expression: sympy.Basic, known: Mapping[sympy.Basic, Any]) -> Any:
    """The value of an expression, given those of its symbols or of any larger parts."""
    program = Program([expression], known)
    return program(known.values())[0]


def _constant(node: sympy.Basic) -> Any:
    if node in (sympy.true, sympy.false):
        return bool(node)
    return np.float64(node if node.is_extended_real else np.nan)


def _piecewise(xp: Any, *parts: Any) -> Any:
    """The first branch whose condition holds. Branches and conditions alternate in `parts`."""
    branches, conditions = parts[0::2], parts[1::2]
    result = np.nan
    for branch, condition in zip(reversed(branches), reversed(conditions), strict=True):
        result = xp.where(condition, branch, result)
    return result


def _power(xp: Any, base: Any, exponent: Any) -> Any:
    """A power that at a base of zero is 1 for the exponent 0, and 0 for any other. See `Power`."""
    is_zero = base == 0
    power = xp.power(xp.where(is_zero, 1.0, base), exponent)
    return xp.where(is_zero, exponent == 0, power)[()]


def _power_of_field(xp: Any, base: Any, exponent: Any) -> Any:
    """A power that is zero for a negative base: a field that touches zero may dip below it numerically."""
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
        exponent = int(node.exp)
        return lambda xp, base, _: base**exponent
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
    if kind is Differential:
        return lambda xp, _: np.float64(0)
    if isinstance(node, Lookup):
        return lambda xp, *parts: node.table.at(xp, node.orders, parts)
    if isinstance(node, MeshFunction):
        return lambda xp, *parts: node.on_grid(parts)
    if isinstance(node, Variation):
        return lambda xp, *parts: node.function.total(node.orders, parts[:-1], parts[-1])
    if kind is sympy.Piecewise:
        return _piecewise
    if kind in _REDUCTIONS:
        return lambda xp, *parts: reduce(getattr(xp, _REDUCTIONS[kind]), parts)
    if kind in _ARRAY_FUNCTIONS:
        return lambda xp, *parts: getattr(xp, _ARRAY_FUNCTIONS[kind])(*parts)
    return lambda xp, *parts: _special(kind.__name__, xp)(*parts)
