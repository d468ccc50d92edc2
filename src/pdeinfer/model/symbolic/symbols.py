"""Fields and their derivatives as SymPy symbols, and `diff` over them."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sympy
from sympy.core.symbol import Str

from pdeinfer.errors import InputError, not_built
from pdeinfer.model.schema import limit
from pdeinfer.model.symbolic.real_functions import Power, is_fractional_power

MAX_ORDER = 4
MAX_SIZE = 3000  # nodes in an expression's tree

Ranges = Mapping[str, tuple[float, float]]  # the low and the high end of each coordinate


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
        return Slot(self.field, raised_order(self.orders, axis))


class Diff(sympy.Function):
    """`diff(expression, coordinate)`, left unexpanded so that the flux inside it stays known."""

    nargs = 2
    is_real = True


class Dirac(sympy.Function):
    """`Dirac(coordinate, position)` is a unit impulse."""

    nargs = 2
    is_real = True


class Nonlocal(sympy.Function):
    """An operation that reads its first argument at other points."""

    is_real = True


class Integral(Nonlocal):
    """`integral(expression, coordinate)`, over the whole range of the coordinate."""

    nargs: int | tuple[int, ...] = 2

    def _sympystr(self, printer: Any) -> str:
        """The printer would take it for SymPy's class of this name."""
        return printer._print_Function(self)

    @property
    def along(self) -> tuple[sympy.Symbol, ...]:
        return self.args[1:]


class BoundaryIntegral(Integral):
    """`BoundaryIntegral(expression, key, x, y)` is over the facets that have this key in a mesh."""

    nargs = (4, 5)

    @classmethod
    def of(cls, integrand: sympy.Expr, key: str, space: Sequence[sympy.Symbol]) -> sympy.Expr:
        return cls(integrand.replace(Normal, FacetNormal), Str(key), *space)

    @property
    def key(self) -> str:
        return self.args[1].name

    @property
    def along(self) -> tuple[sympy.Symbol, ...]:
        return self.args[2:]


class RegionIntegral(Integral):
    """`RegionIntegral(expression, key, level, x, y)` is over the region in which the level is negative."""

    nargs = (5, 6)

    @classmethod
    def of(
        cls, integrand: sympy.Expr, key: str, level: sympy.Expr, space: Sequence[sympy.Symbol]
    ) -> sympy.Expr:
        return cls(integrand, Str(key), level, *space)

    @property
    def level(self) -> sympy.Expr:
        return self.args[2]

    @property
    def key(self) -> str:
        return self.args[1].name

    @property
    def along(self) -> tuple[sympy.Symbol, ...]:
        return self.args[3:]


class ValueAt(Nonlocal):
    """`ValueAt(expression, x, a, t, b)` is the expression at x = a and t = b. Other coordinates stay."""

    @classmethod
    def of(cls, expression: sympy.Expr, positions: Mapping[sympy.Symbol, sympy.Expr]) -> sympy.Expr:
        if not positions or expression.is_number:
            return expression
        return cls(expression, *itertools.chain.from_iterable(positions.items()))

    @property
    def positions(self) -> dict[sympy.Symbol, sympy.Expr]:
        return dict(zip(self.args[1::2], self.args[2::2], strict=True))


class Normal(sympy.Function):
    """The outward normal's component along a coordinate, until a condition says of which boundary."""

    nargs = 1
    is_real = True


class FacetNormal(sympy.Function):
    """The outward normal's component along a coordinate, within an integral over a boundary."""

    nargs = 1
    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.Zero


class Differential(sympy.Function):
    """The differential of its argument: its value is zero, and its derivative is one."""

    nargs = 1
    is_real = True

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.One


def rounding_offset(ends: tuple[float, float]) -> float:
    """An offset along a range that is larger than rounding error, but over which no field changes."""
    return 1e-12 * (ends[1] - ends[0]) + 8 * math.ulp(max(map(abs, ends)))


def raised_order(orders: tuple[int, ...], axis: int) -> tuple[int, ...]:
    """The orders of a derivative, after one more differentiation along an axis."""
    return tuple(order + 1 if index == axis else order for index, order in enumerate(orders))


def outermost(expression: sympy.Basic, kinds: type | tuple[type, ...]) -> list[sympy.Expr]:
    """The distinct nodes of these kinds that no other such node encloses, in a fixed order."""
    if isinstance(expression, kinds):
        return [expression]
    nodes = []
    for argument in expression.args:
        nodes += outermost(argument, kinds)
    return list(dict.fromkeys(nodes))


def is_slot(variable: sympy.Symbol) -> bool:
    return variable.name[0].isdigit()


def differentiated(expression: sympy.Expr, orders: Sequence[int], coordinates: Sequence[str]) -> sympy.Expr:
    for name, order in zip(coordinates, orders, strict=True):
        for _ in range(order):
            expression = Diff(expression, symbol(name))
    return expression


def symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, real=True)


def symbol_names(expression: sympy.Basic) -> set[str]:
    return {variable.name for variable in expression.free_symbols}


def slots_of(expression: sympy.Basic) -> tuple[Slot, ...]:
    """The derivatives of fields that stand in an expression, in a fixed order."""
    slots = []
    for variable in filter(is_slot, expression.free_symbols):
        field, orders = variable.name.split(":")
        slots.append(Slot(int(field), tuple(map(int, orders))))
    return tuple(sorted(slots))


def partial(expression: sympy.Expr, by: sympy.Symbol) -> sympy.Expr:
    """The derivative almost everywhere: a kink adds no impulse."""
    expression = expression.replace(is_fractional_power, lambda power: Power(*power.args))
    return expression.diff(by).replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)


def expand(expression: sympy.Basic, coordinates: Sequence[str]) -> sympy.Basic:
    """Carry out every `diff` by the chain rule, and leave the impulses out."""

    def total_derivative(inner: sympy.Expr, coordinate: sympy.Symbol) -> sympy.Expr:
        if _is_too_large(inner):
            raise InputError("it is too large once its derivatives are written out. Simplify it.")
        if inner.has(Nonlocal):
            return derivative_with_nonlocal_parts(inner, coordinate)
        axis = coordinates.index(coordinate.name)
        terms = [partial(inner, coordinate)]
        for slot in slots_of(inner):
            terms.append(partial(inner, slot.symbol) * slot.derivative(axis).symbol)
        return sympy.Add(*terms)

    def derivative_with_nonlocal_parts(inner: sympy.Expr, coordinate: sympy.Symbol) -> sympy.Expr:
        dummies = {node: sympy.Dummy(real=True) for node in outermost(inner, Nonlocal)}
        outer = inner.xreplace(dummies)
        terms = [total_derivative(outer, coordinate)]
        for node, dummy in dummies.items():
            terms.append(partial(outer, dummy) * derivative_of_nonlocal(node, coordinate))
        return sympy.Add(*terms).xreplace({dummy: node for node, dummy in dummies.items()})

    def derivative_of_nonlocal(node: Nonlocal, coordinate: sympy.Symbol) -> sympy.Expr:
        """Differentiate under the integral sign, or through the positions by the chain rule."""
        if isinstance(node, Integral):
            if coordinate in node.along:
                return sympy.S.Zero
            if isinstance(node, RegionIntegral) and node.level.has(coordinate):
                raise not_built(
                    "The rate of an integral over a moving region", "Predict the integral itself."
                )
            return node.func(total_derivative(node.args[0], coordinate), *node.args[1:])
        terms = []
        for x, position in {coordinate: coordinate, **node.positions}.items():
            if position.has(coordinate):
                gradient = ValueAt.of(total_derivative(node.args[0], x), node.positions)
                terms.append(partial(position, coordinate) * gradient)
        return sympy.Add(*terms)

    regular = expression.xreplace(dict.fromkeys(expression.atoms(Dirac), sympy.S.Zero))
    # By default SymPy would skip an outer `diff` that has come to look like the inner one, as for exp(x).
    return regular.replace(Diff, total_derivative, simultaneous=False)


def _is_too_large(expression: sympy.Basic) -> bool:
    """Whether it has more than MAX_SIZE nodes. No more than that are visited."""
    excess_nodes = itertools.islice(sympy.preorder_traversal(expression), limit(MAX_SIZE), None)
    return next(excess_nodes, None) is not None
