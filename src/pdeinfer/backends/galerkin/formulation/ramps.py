"""Switches that follow a field, regularised into ramps as narrow as the tolerance and the mesh allow.

The derivative of a jump is an impulse, which no node would ever meet. A ramp has that impulse in its slope,
so the sensitivities change across the switch as they should. A solution that slides along the switch, as
under a thermostat, stays inside the ramp, which gives Filippov's solution.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np
import sympy

from pdeinfer.model import Formula
from pdeinfer.model.symbolic.real_functions import Gated, SmoothStep, is_fractional_power
from pdeinfer.model.symbolic.switches import field_jumps, levels
from pdeinfer.model.symbolic.symbols import slots_of, symbol
from pdeinfer.model.symbolic.tables import Lookup


@dataclass(frozen=True, eq=False)
class Ramp:
    argument: Formula
    thresholds: np.ndarray  # in order: the values of the argument at which the formula jumps
    name: str  # of its half-width, which is an input of the formula
    is_jump: bool  # if not, it need not span several nodes


def with_ramps(
    expression: sympy.Expr, coordinates: Sequence[str], label: str
) -> tuple[sympy.Expr, tuple[Ramp, ...]]:
    """The expression with a ramp at each jump that follows a field. `label` makes their names unique."""
    ramps: dict[tuple, Ramp] = {}

    def half_width(argument: sympy.Expr, thresholds: np.ndarray, is_jump: bool = True) -> sympy.Symbol:
        ramp = Ramp(Formula(argument, coordinates), thresholds, f"ramp {len(ramps)} of {label}", is_jump)
        return symbol(ramps.setdefault((argument, is_jump, *thresholds), ramp).name)

    steps = {
        level: SmoothStep(level / half_width(level, np.zeros(1)), 0) for level in field_jumps(expression)
    }
    expression = _with_steps(expression, steps) if steps else expression
    tables = sorted(expression.atoms(Lookup), key=sympy.default_sort_key)
    blended = {node: _blended_rows(node, half_width) for node in tables if node.axes_with_field_jumps}
    roots = sorted(filter(_is_root, expression.atoms(sympy.Pow)), key=sympy.default_sort_key)
    faded = {
        node: node * SmoothStep(2 * node.base / half_width(node.base, np.zeros(1), False) - 1, 0)
        for node in roots
    }
    return expression.xreplace(blended | faded), tuple(ramps.values())


@lru_cache(256)
def sharing_ramps(
    expression: sympy.Expr, ramps: tuple[Ramp, ...], coordinates: tuple[str, ...]
) -> tuple[Formula, dict[str, int]]:
    """A definition, with each switch that the equations also have as their ramp.

    Along a switch, only the place within the ramp says how much of each side applies. The mapping gives the
    position among `ramps` of each half-width that the formula takes.
    """
    ramped, candidates = with_ramps(expression, coordinates, "a definition")
    shared = {
        candidate.name: position
        for candidate in candidates
        for position, ramp in enumerate(ramps)
        if ramp.is_jump
        and candidate.argument.expression in (ramp.argument.expression, -ramp.argument.expression)
        and np.array_equal(candidate.thresholds, ramp.thresholds)
    }
    sharp = {
        symbol(candidate.name): sympy.Float(1e-100)
        for candidate in candidates
        if candidate.name not in shared
    }
    return Formula(ramped.xreplace(sharp) if shared else expression, coordinates), shared


def _is_root(power: sympy.Pow) -> bool:
    """Whether it may take a field to zero in a finite time. Its slope is infinite there, as a jump's is."""
    slots = slots_of(power.base)
    has_values_only = bool(slots) and not any(any(slot.orders) for slot in slots)
    return has_values_only and is_fractional_power(power) and not (power.exp - 1).is_nonnegative


def _with_steps(node: sympy.Basic, steps: Mapping[sympy.Expr, sympy.Expr]) -> sympy.Expr:
    if steps.keys().isdisjoint(levels(node)):
        return node
    if isinstance(node, sympy.sign | sympy.Heaviside) and node.args[0] in steps:
        step = steps[node.args[0]]
        return 2 * step - 1 if isinstance(node, sympy.sign) else step
    if not isinstance(node, sympy.Piecewise):
        return node.func(*(_with_steps(part, steps) for part in node.args))
    total = sympy.S.Zero
    for branch, condition in reversed(node.args):
        share = _truth(condition, steps)
        total = Gated(share, _with_steps(branch, steps)) + Gated(1 - share, total)
    return total


def _truth(condition: sympy.Basic, steps: Mapping[sympy.Expr, sympy.Expr]) -> sympy.Expr:
    """From 0 where it is false to 1 where it is true."""
    if isinstance(condition, sympy.And):
        return sympy.Mul(*(_truth(part, steps) for part in condition.args))
    if isinstance(condition, sympy.Or):
        return 1 - sympy.Mul(*(1 - _truth(part, steps) for part in condition.args))
    if isinstance(condition, sympy.Not):
        return 1 - _truth(condition.args[0], steps)
    if isinstance(condition, sympy.ITE):
        test, then, otherwise = (_truth(part, steps) for part in condition.args)
        return test * then + (1 - test) * otherwise
    is_greater = isinstance(condition, sympy.Gt | sympy.Ge)
    if (is_greater or isinstance(condition, sympy.Lt | sympy.Le)) and condition.lhs - condition.rhs in steps:
        step = steps[condition.lhs - condition.rhs]
        return step if is_greater else 1 - step
    return sympy.Piecewise((1, condition), (0, True))


def _blended_rows(node: Lookup, half_width: Callable[[sympy.Expr, np.ndarray], sympy.Symbol]) -> sympy.Expr:
    """A table that jumps at its rows, with a ramp at each."""

    def blend(lookups: list[tuple[sympy.Expr, list]], axis: int) -> list[tuple[sympy.Expr, list]]:
        argument, knots = node.args[axis], node.table.around_knots(axis)
        width = half_width(argument, node.table.knots[axis][1:-1])
        width = sympy.Min(width, knots.spacing(argument) / 2, evaluate=False)
        step = SmoothStep((argument - knots.nearest(argument)) / width, 0)
        sides = (step, knots.nearest(argument)), (1 - step, knots.previous(argument))
        return [
            (weight * share, [*arguments[:axis], knot, *arguments[axis + 1 :]])
            for weight, arguments in lookups
            for share, knot in sides
        ]

    terms = reduce(blend, node.axes_with_field_jumps, [(sympy.S.One, list(node.args))])
    return sympy.Add(*(weight * node.func(*arguments) for weight, arguments in terms))
