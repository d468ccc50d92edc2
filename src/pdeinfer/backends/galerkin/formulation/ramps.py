"""Switches that follow a field, regularised into ramps as narrow as the tolerance and the mesh allow.

The derivative of a jump is an impulse, which no node would ever meet. A ramp has that impulse in its slope,
so the sensitivities change across the switch as they should. A solution that slides along the switch, as
under a thermostat, stays inside the ramp, which gives Filippov's solution.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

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
    """Put a ramp at each jump that follows a field. `label` makes the ramps' names unique."""
    ramps: dict[tuple, Ramp] = {}

    def half_width(argument: sympy.Expr, thresholds: np.ndarray, is_jump: bool = True) -> sympy.Symbol:
        key = (argument, is_jump, *thresholds)
        if key not in ramps:
            name = f"ramp {len(ramps)} of {label}"
            ramps[key] = Ramp(Formula(argument, coordinates), thresholds, name, is_jump)
        return symbol(ramps[key].name)

    at_zero = np.zeros(1)
    steps = {level: SmoothStep(level / half_width(level, at_zero), 0) for level in field_jumps(expression)}
    if steps:
        expression = _with_steps(expression, steps)

    replacements = {}
    for table in sorted(expression.atoms(Lookup), key=sympy.default_sort_key):
        if table.axes_with_field_jumps:
            replacements[table] = _blended_rows(table, half_width)
    # A root fades to zero, with a finite slope, as its base falls through one half-width.
    for root in sorted(filter(_is_root, expression.atoms(sympy.Pow)), key=sympy.default_sort_key):
        width = half_width(root.base, at_zero, is_jump=False)
        replacements[root] = root * SmoothStep(2 * root.base / width - 1, 0)
    return expression.xreplace(replacements), tuple(ramps.values())


def _is_root(power: sympy.Pow) -> bool:
    """Return whether it is a field's power below 1, whose slope at zero is infinite as a jump's is."""
    slots = slots_of(power.base)
    has_values_only = bool(slots) and not any(any(slot.orders) for slot in slots)
    return has_values_only and is_fractional_power(power) and not (power.exp - 1).is_nonnegative


def _with_steps(node: sympy.Basic, steps: Mapping[sympy.Expr, sympy.Expr]) -> sympy.Expr:
    """Replace each switch by a blend of its branches. `steps` maps switching functions to their ramps."""
    if steps.keys().isdisjoint(levels(node)):
        return node
    if isinstance(node, sympy.sign | sympy.Heaviside) and node.args[0] in steps:
        step = steps[node.args[0]]
        return 2 * step - 1 if isinstance(node, sympy.sign) else step
    if not isinstance(node, sympy.Piecewise):
        return node.func(*(_with_steps(part, steps) for part in node.args))
    total = sympy.S.Zero
    for branch, condition in reversed(node.args):
        weight = _truth(condition, steps)
        total = Gated(weight, _with_steps(branch, steps)) + Gated(1 - weight, total)
    return total


def _truth(condition: sympy.Basic, steps: Mapping[sympy.Expr, sympy.Expr]) -> sympy.Expr:
    """Return the condition's smoothed indicator, from 0 where it is false to 1 where it is true."""
    if isinstance(condition, sympy.And):
        return sympy.Mul(*(_truth(part, steps) for part in condition.args))
    if isinstance(condition, sympy.Or):
        return 1 - sympy.Mul(*(1 - _truth(part, steps) for part in condition.args))
    if isinstance(condition, sympy.Not):
        return 1 - _truth(condition.args[0], steps)
    if isinstance(condition, sympy.ITE):
        test, then, otherwise = (_truth(part, steps) for part in condition.args)
        return test * then + (1 - test) * otherwise
    if isinstance(condition, sympy.Gt | sympy.Ge | sympy.Lt | sympy.Le):
        step = steps.get(condition.lhs - condition.rhs)
        if step is not None:
            return step if isinstance(condition, sympy.Gt | sympy.Ge) else 1 - step
    return sympy.Piecewise((1, condition), (0, True))


def _blended_rows(node: Lookup, half_width: Callable[[sympy.Expr, np.ndarray], sympy.Symbol]) -> sympy.Expr:
    """Put a ramp at each row of a table that jumps there, as a weighted sum of look-ups on either side."""
    lookups = [(sympy.S.One, list(node.args))]  # each is a weight, and the table's arguments
    for axis in node.axes_with_field_jumps:
        argument = node.args[axis]
        knots = node.table.around_knots(axis)
        width = half_width(argument, node.table.knots[axis][1:-1])
        width = sympy.Min(width, knots.spacing(argument) / 2, evaluate=False)
        step = SmoothStep((argument - knots.nearest(argument)) / width, 0)
        sides = [(step, knots.nearest(argument)), (1 - step, knots.previous(argument))]
        lookups = [
            (weight * side_weight, [*arguments[:axis], knot, *arguments[axis + 1 :]])
            for weight, arguments in lookups
            for side_weight, knot in sides
        ]
    return sympy.Add(*(weight * node.func(*arguments) for weight, arguments in lookups))
