"""The interfaces that cut the domain into pieces with smooth fields, and the jump conditions there."""

from dataclasses import replace

import numpy as np
import sympy

from pdeinfer.model import Formula, Interfaces, Problem, Relation
from pdeinfer.model.analysis.interfaces import breaks, jump_conditions_of, shift
from pdeinfer.model.symbolic.composite import Beside, Composite
from pdeinfer.model.symbolic.jump_conditions import shifted_side
from pdeinfer.model.symbolic.switches import bends, inner, merged
from pdeinfer.model.symbolic.symbols import Dirac, is_slot, rounding_offset
from pdeinfer.model.symbolic.tables import Lookup
from pdeinfer.scales.axis import Axis
from pdeinfer.scales.wells import rim_conditions

# By the number of coordinates. Past these limits, a switch that leaves derivatives continuous gets no cut.
_MAX_CUTS = (60, 16, 6, 2)
_MAX_BENDS = (15, 6, 2, 0)
# Both are fractions of a table's range.
_BEND_THRESHOLD = 3e-3
_DIFFERENCE_STEP = 0.015
_MAX_STEP_INPUTS = 4  # with at most this many cuts, the step function at each is a feature of the axis


def _is_single(factors: frozenset[Dirac]) -> bool:
    """Whether an impulse is concentrated along one coordinate only."""
    return len(factors) == 1


def required_cuts(problem: Problem, index: int) -> np.ndarray:
    """Return the positions of the jumps and impulses along one axis. One at the final time has no effect."""
    positions = breaks(problem, index, _is_single)
    if problem.coordinates[index] != "t":
        return positions
    return positions[positions < problem.domain["t"][1]]


def max_cuts(problem: Problem, index: int) -> int:
    """Return the most cuts that an axis may have."""
    is_periodic = problem.coordinates[index] in problem.periodic
    return 0 if is_periodic else _MAX_CUTS[len(problem.coordinates) - 1]


def cuts(problem: Problem, index: int) -> tuple[float, ...]:
    """Return the cuts along one axis: the required ones, then switches and bends of tables if they fit."""
    name = problem.coordinates[index]
    limit = max_cuts(problem, index)
    if not limit:
        return ()
    max_bends = _MAX_BENDS[len(problem.coordinates) - 1]
    ends = problem.domain[name]
    residuals = sympy.Tuple(*(equation.residual for equation in problem.equations))

    positions = required_cuts(problem, index)[:limit]
    switches = np.array([at for equation in problem.equations for at in equation.switches[index]])
    table_bends = inner(bends(residuals, name, _BEND_THRESHOLD, max_bends + 1), ends)
    if len(table_bends) > max_bends:
        table_bends = np.empty(0)
    for optional in (switches, table_bends):
        extended = merged(np.append(positions, optional), ends)
        if len(extended) <= limit:
            positions = extended
    return tuple(np.minimum(positions, ends[1] - rounding_offset(ends) / 2).tolist())


def cut(axis: Axis, positions: tuple[float, ...]) -> Axis:
    """Return the axis with these cuts."""
    step_inputs = tuple((x, 0) for x in positions) if len(positions) <= _MAX_STEP_INPUTS else ()
    return replace(axis, cuts=positions, kinks=step_inputs)


def constraints(problem: Problem) -> list[Relation]:
    """Return the problem's relations, then the conditions on its wells, then its jump conditions."""
    relations = [_with_smooth_table_derivatives(relation) for relation in problem.relations]
    relations += rim_conditions(problem)
    for index in range(len(problem.coordinates)):
        if cuts(problem, index):
            relations += _jump_relations(problem, index)
    return relations


def _jump_relations(problem: Problem, index: int) -> list[Relation]:
    """Return the jump conditions across one axis. Each is the sum of a formula on either side of a cut."""
    names = problem.coordinates
    name = names[index]
    gap = rounding_offset(problem.domain[name])
    displacement = shift(problem, index, problem.equations)
    relations = []
    for condition in jump_conditions_of(problem, index, _is_single):
        after = Formula(shifted_side(condition.after, displacement, name, names), names)
        before = Formula(shifted_side(condition.before + condition.source, displacement, name, names), names)
        jump = Composite.sum([(after, Beside(index, gap)), (before, Beside(index, -gap))], names)
        one_side = condition.after + condition.source
        relation = Relation(
            condition.text, one_side, problem.domain, Interfaces(index), Formula(one_side, names), jump
        )
        relations.append(relation.at(problem.values))
    return relations


def _with_smooth_table_derivatives(relation: Relation) -> Relation:
    """Replace each derivative of a table by a field with a central difference.

    The exact derivative jumps at each row of the table, and a residual that jumps would stall the descent.
    """
    formula = relation.formula
    differences = {}
    for lookup in formula.expression.atoms(Lookup):
        if sum(lookup.orders) != 1:
            continue
        axis = lookup.orders.index(1)
        field = lookup.args[axis]
        if not (field.is_Symbol and is_slot(field)):
            continue
        low, high = lookup.table.knots[axis][[0, -1]]
        step = _DIFFERENCE_STEP * (high - low)
        value = lookup.table.function((0,) * len(lookup.orders))(*lookup.args)
        # The whole stencil stays within the table.
        centre = sympy.Max(sympy.Min(field, high - step, evaluate=False), low + step, evaluate=False)
        ahead = value.xreplace({field: centre + step})
        behind = value.xreplace({field: centre - step})
        differences[lookup] = (ahead - behind) / (2 * step)
    if not differences:
        return relation
    smoothed = Formula(formula.expression.xreplace(differences), relation.coordinates, formula.values)
    return replace(relation, formula=smoothed)
