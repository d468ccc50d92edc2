"""SymPy's operations on NGSolve's coefficient functions. A test is 1 where it holds, and 0 elsewhere.

They mean what they do in `model/symbolic/program.py`.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import ngsolve
import sympy
from ngsolve import IfPos

from pdeinfer.model.symbolic.real_functions import Abs, Power, Sign, is_fractional_power

_SAME_NAMES = ("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "exp", "log", "erf")
_SATURATED = 300.0  # tanh is 1 beyond this, and exp is still finite


def _absolute(x: Any) -> Any:
    return IfPos(x, x, -x)


def _sign(x: Any) -> Any:
    return IfPos(x, 1, IfPos(-x, -1, 0))


def _maximum(a: Any, b: Any) -> Any:
    return IfPos(a - b, a, b)


def _minimum(a: Any, b: Any) -> Any:
    return IfPos(a - b, b, a)


def _tanh(x: Any) -> Any:
    limited = _maximum(_minimum(x, _SATURATED), -_SATURATED)
    return ngsolve.sinh(limited) / ngsolve.cosh(limited)


def _piecewise(*parts: Any) -> Any:
    """Branches and their tests alternate. The last test is always true."""
    return parts[0] if len(parts) == 2 else IfPos(parts[1], parts[0], _piecewise(*parts[2:]))


def _folded(join: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *parts: reduce(join, parts)


_OPERATIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(sympy, name): getattr(ngsolve, name) for name in _SAME_NAMES},
    sympy.Add: _folded(operator.add),
    sympy.Mul: _folded(operator.mul),
    sympy.Max: _folded(_maximum),
    sympy.Min: _folded(_minimum),
    sympy.Pow: ngsolve.pow,
    sympy.tanh: _tanh,
    sympy.asinh: lambda x: _sign(x) * ngsolve.log(_absolute(x) + ngsolve.sqrt(x * x + 1)),
    sympy.acosh: lambda x: ngsolve.log(x + ngsolve.sqrt(x * x - 1)),
    sympy.atanh: lambda x: ngsolve.log((1 + x) / (1 - x)) / 2,
    sympy.erfc: lambda x: 1 - ngsolve.erf(x),
    sympy.Abs: _absolute,
    Abs: _absolute,
    sympy.sign: _sign,
    Sign: _sign,
    sympy.Heaviside: lambda x, at_zero: IfPos(x, 1, IfPos(-x, 0, at_zero)),
    sympy.Piecewise: _piecewise,
    sympy.ITE: IfPos,
    sympy.And: _folded(operator.mul),
    sympy.Or: _folded(_maximum),
    sympy.Not: lambda test: 1 - test,
    sympy.Gt: lambda a, b: IfPos(a - b, 1, 0),
    sympy.Lt: lambda a, b: IfPos(b - a, 1, 0),
    sympy.Ge: lambda a, b: IfPos(b - a, 0, 1),
    sympy.Le: lambda a, b: IfPos(a - b, 0, 1),
    sympy.Eq: lambda a, b: IfPos(_absolute(a - b), 0, 1),
    sympy.Ne: lambda a, b: IfPos(_absolute(a - b), 1, 0),
}


def operation(node: sympy.Basic) -> Callable[..., Any]:
    """The function that gives a node from its operands."""
    if node.is_Pow and node.exp.is_Integer:
        exponent = int(node.exp)
        return lambda base, _: base**exponent if exponent > 0 else 1 / base**-exponent
    if isinstance(node, Power) or is_fractional_power(node):
        return lambda base, exponent: IfPos(base, ngsolve.pow(base, exponent), 0)
    return _OPERATIONS[node.func]


def operands(node: sympy.Basic) -> list[sympy.Basic]:
    if isinstance(node, sympy.Piecewise):
        return [part for branch_and_test in node.args for part in branch_and_test]
    return list(node.args)
