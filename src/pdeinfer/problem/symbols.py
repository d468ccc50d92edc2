"""Fields and their derivatives as SymPy symbols, and `diff` over them."""

from collections.abc import Sequence
from typing import NamedTuple

import sympy

from pdeinfer.errors import InputError

MAX_ORDER = 4


class Slot(NamedTuple):
    """One derivative of one field: the field's position, and the order along each coordinate."""

    field: int
    orders: tuple[int, ...]

    @property
    def symbol(self) -> sympy.Symbol:
        # No declared name contains a colon.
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


def differentiated(expression: sympy.Expr, orders: Sequence[int], coordinates: Sequence[str]) -> sympy.Expr:
    for name, order in zip(coordinates, orders, strict=True):
        for _ in range(order):
            expression = Diff(expression, symbol(name))
    return expression


def symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, real=True)


def slots_of(expression: sympy.Basic) -> tuple[Slot, ...]:
    """The derivatives of fields that stand in an expression, in a fixed order."""
    parts = (s.name.split(":") for s in expression.free_symbols if ":" in s.name)
    return tuple(sorted(Slot(int(field), tuple(map(int, orders))) for field, orders in parts))


def partial(expression: sympy.Expr, by: sympy.Symbol) -> sympy.Expr:
    """The derivative almost everywhere: a kink adds no impulse."""
    return expression.diff(by).replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)


def expand(expression: sympy.Basic, coordinates: Sequence[str]) -> sympy.Basic:
    """Carry out every `diff` by the chain rule."""

    def total_derivative(inner: sympy.Expr, coordinate: sympy.Symbol) -> sympy.Expr:
        axis = coordinates.index(coordinate.name)
        through_fields = (partial(inner, s.symbol) * s.derivative(axis).symbol for s in slots_of(inner))
        return sympy.Add(partial(inner, coordinate), *through_fields)

    return expression.replace(Diff, total_derivative)
