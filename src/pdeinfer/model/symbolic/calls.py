"""Calls such as `T(0.02, t)`: the value of a field, a definition or a table at another place or time."""

from collections.abc import Mapping, Sequence

import sympy

from pdeinfer.errors import InputError, not_built
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.symbols import (
    Dirac,
    Nonlocal,
    Normal,
    RegionIntegral,
    ValueAt,
    expand,
    outermost,
    slots_of,
    symbol,
)
from pdeinfer.model.symbolic.tables import Lookup


def value_at(
    expression: sympy.Expr, positions: Mapping[str, sympy.Expr], coordinates: Sequence[str]
) -> sympy.Expr:
    """An expression at other values of some coordinates. A plain formula has them substituted."""
    moved = {
        symbol(name): position
        for name, position in positions.items()
        if position != symbol(name) and varies_along(expression, name)
    }
    if not moved:
        return expression
    if expression.has(Dirac, Normal):
        raise InputError("an impulse or a normal has no value at a point. Call something without one.")
    if any(slots_of(position) or position.has(Nonlocal, Dirac, Normal) for position in moved.values()):
        raise not_built("A position that depends on a field", "Use coordinates, constants and unknowns.")
    if slots_of(expression) or expression.has(Nonlocal, Variation):
        return ValueAt.of(expression, moved)
    return expand(expression, coordinates).xreplace(moved)


def depends_on(expression: sympy.Basic, coordinate: str) -> bool:
    """Whether a coordinate is left in an expression, once integrals and calls have taken theirs away."""
    x = symbol(coordinate)
    nodes = outermost(expression, Nonlocal)
    local = expression.xreplace({node: sympy.Dummy(real=True) for node in nodes})
    if slots_of(local) or local.has(x):
        return True
    for node in nodes:
        positions = node.positions.values() if isinstance(node, ValueAt) else ()
        if any(position.has(x) for position in positions):
            return True
        is_moving = isinstance(node, RegionIntegral) and node.level.has(x)
        if not _takes_away(node, x) and (is_moving or depends_on(node.args[0], coordinate)):
            return True
    return False


def varies_along(expression: sympy.Basic, coordinate: str) -> bool:
    """Whether an expression may vary along a coordinate, as even the integral of 1 does across a hole."""
    is_taken_away = any(_takes_away(node, symbol(coordinate)) for node in expression.atoms(Nonlocal))
    return depends_on(expression, coordinate) or not (is_taken_away or expression.has(Variation))


def _takes_away(node: Nonlocal, x: sympy.Symbol) -> bool:
    return x in node.positions if isinstance(node, ValueAt) else x in node.along


def has_call(expression: sympy.Basic) -> bool:
    """Whether it reads a field or a table anywhere but at the point itself."""
    return expression.has(ValueAt) or any(node.is_called for node in expression.atoms(Lookup))
