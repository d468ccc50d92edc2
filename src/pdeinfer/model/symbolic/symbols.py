"""Fields and their derivatives as SymPy symbols, and `diff` over them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sympy

from pdeinfer.errors import InputError
from pdeinfer.model.symbolic.real_functions import Power, is_fractional_power

MAX_ORDER = 4
MAX_SIZE = 3000  # parts of an expression

Domain = Mapping[str, tuple[float, float]]


class Slot(NamedTuple):
    """One derivative of one field: the field's position, and the order along each coordinate."""

    field: int
    orders: tuple[int, ...]

    @property
    def symbol(self) -> sympy.Symbol:
        # No declared name starts with a digit.
        return symbol(f"{self.field}:{''.join(map(str, self.orders))}")

    def derivative(self, axis: int) -> "Slot":
        if sum(self.orders) == MAX_ORDER:
            raise InputError(
                f"a derivative is of higher order than {MAX_ORDER}. "
                "Add a field for a lower derivative, with an equation that defines it."
            )
        return Slot(self.field, tuple(n + (i == axis) for i, n in enumerate(self.orders)))


class Diff(sympy.Function):
    """`diff(expression, coordinate)`, left unexpanded so that the flux inside it stays known."""

    nargs = 2
    is_real = True


class Dirac(sympy.Function):
    """An impulse along a coordinate, at a position."""

    nargs = 2
    is_real = True


class Integral(sympy.Function):
    """Of an expression, over a coordinate's range."""

    nargs = 2
    is_real = True

    def _sympystr(self, printer: Any) -> str:
        """The printer would take it for SymPy's class of this name."""
        return printer._print_Function(self)


class ValueAt(Integral):
    """Of an expression, where a coordinate has a position: its integral with an impulse there."""

    nargs = 3


class Normal(sympy.Function):
    """The outward normal's component along a coordinate, until a condition says of which boundary."""

    nargs = 1
    is_real = True


class Still(sympy.Function):
    """Zero with a slope of one: the change of its argument from the value at hand."""

    nargs = 1
    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.One


def hair(ends: tuple[float, float]) -> float:
    """A distance that rounding cannot bridge, and over which no field changes."""
    return 1e-12 * (ends[1] - ends[0]) + 8 * math.ulp(max(map(abs, ends)))


def outermost(expression: sympy.Basic, kinds: type | tuple[type, ...]) -> list[sympy.Expr]:
    """Its parts of these kinds that no other one encloses, in a fixed order."""
    if isinstance(expression, kinds):
        return [expression]
    return list(dict.fromkeys(node for part in expression.args for node in outermost(part, kinds)))


def is_slot(name: sympy.Symbol) -> bool:
    return name.name[0].isdigit()


def differentiated(expression: sympy.Expr, orders: Sequence[int], coordinates: Sequence[str]) -> sympy.Expr:
    for name, order in zip(coordinates, orders, strict=True):
        for _ in range(order):
            expression = Diff(expression, symbol(name))
    return expression


def symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, real=True)


def slots_of(expression: sympy.Basic) -> tuple[Slot, ...]:
    """The derivatives of fields that stand in an expression, in a fixed order."""
    parts = (s.name.split(":") for s in expression.free_symbols if is_slot(s))
    return tuple(sorted(Slot(int(field), tuple(map(int, orders))) for field, orders in parts))


def partial(expression: sympy.Expr, by: sympy.Symbol) -> sympy.Expr:
    """The derivative almost everywhere: a kink adds no impulse."""
    expression = expression.replace(is_fractional_power, lambda power: Power(*power.args))
    return expression.diff(by).replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)


def expand(expression: sympy.Basic, coordinates: Sequence[str]) -> sympy.Basic:
    """Carry out every `diff` by the chain rule, and leave the impulses out."""

    def total_derivative(inner: sympy.Expr, coordinate: sympy.Symbol) -> sympy.Expr:
        if next(itertools.islice(sympy.preorder_traversal(inner), MAX_SIZE, None), None) is not None:
            raise InputError("it is too large once its derivatives are written out. Simplify it.")
        if integrals := inner.has(Integral) and outermost(inner, Integral):
            held = {node: sympy.Dummy(real=True) for node in integrals}
            outer = inner.xreplace(held)
            through = (
                partial(outer, held[node])
                * node.func(total_derivative(node.args[0], coordinate), *node.args[1:])
                for node in integrals
                if node.args[1] != coordinate
            )
            total = sympy.Add(total_derivative(outer, coordinate), *through)
            return total.xreplace({dummy: node for node, dummy in held.items()})
        axis = coordinates.index(coordinate.name)
        through_fields = (partial(inner, s.symbol) * s.derivative(axis).symbol for s in slots_of(inner))
        return sympy.Add(partial(inner, coordinate), *through_fields)

    regular = expression.xreplace(dict.fromkeys(expression.atoms(Dirac), sympy.S.Zero))
    # By default SymPy would skip an outer `diff` that has come to look like the inner one, as for exp(x).
    return regular.replace(Diff, total_derivative, simultaneous=False)
