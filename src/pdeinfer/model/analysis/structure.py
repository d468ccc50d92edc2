"""What the form of a problem says about its solution."""

import itertools

import numpy as np
import sympy

from pdeinfer.model.holes import are_open
from pdeinfer.model.problem import Problem
from pdeinfer.model.relations import Face, Relation
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.switches import field_jumps, levels, switches
from pdeinfer.model.symbolic.symbols import Slot, differentiated, expand
from pdeinfer.model.symbolic.tables import Lookup


def given_value(condition: Relation) -> tuple[int, Formula] | None:
    """The field that a condition sets outright, and its value as a formula of the coordinates."""
    formula = condition.formula
    slot, *others = formula.slots
    if others or any(slot.orders) or not formula.is_linear:
        return None
    value = -formula.expression.xreplace({slot.symbol: sympy.S.Zero}) / formula.partials[0]
    return slot.field, Formula(value, condition.coordinates, formula.values)


def floating_fields(problem: Problem) -> tuple[int, ...]:
    """Fields such as a pressure, which appear only through their derivatives in space."""
    space = [axis for axis, name in enumerate(problem.coordinates) if name != "t"]
    slots = [slot for relation in problem.relations for slot in relation.formula.slots]
    tied = {slot.field for slot in slots if not any(slot.orders[axis] for axis in space)}
    return tuple(field for field in range(len(problem.fields)) if field not in tied)


def stored_on_faces(problem: Problem) -> list[tuple[Face, Slot]]:
    """What a face remembers apart from the interior, as a tank remembers its level.

    That is each field, or rate of one, whose derivative in time stands in a condition there.
    """
    if "t" not in problem.coordinates:
        return []
    time, stored = problem.coordinates.index("t"), set()
    for condition in problem.conditions:
        if not condition.face or condition.face.axis == time:
            continue
        for field, orders in condition.formula.slots:
            if sum(orders) == orders[time]:
                lower = (
                    tuple(k * (axis == time) for axis in range(len(orders))) for k in range(orders[time])
                )
                stored |= {(condition.face, Slot(field, each)) for each in lower}
    return sorted(stored)


def starts_apart(problem: Problem) -> list[Relation]:
    """The conditions at the start that give a face with storage another value than the interior beside it."""
    starts = [c for c in problem.conditions if c.face and problem.coordinates[c.face.axis] == "t"]
    apart = []
    for (face, slot), start in itertools.product(stored_on_faces(problem), starts):
        name, ends = list(problem.domain.items())[face.axis]
        distances = np.abs(switches(start.residual, name, ends, problem.values) - ends[face.side])
        if slot in start.formula.slots and np.any(distances < 1e-3 * (ends[1] - ends[0])):
            apart.append(start)
    return apart


def jumps_with_a_field(relation: Relation) -> bool:
    """Whether it has a switch, or a table of held values, that follows a field."""
    tables = relation.residual.atoms(Lookup)
    if any(node.table.is_held and node.axes_with_field_jumps for node in tables):
        return True
    written = {expand(level, relation.coordinates) for level in levels(relation.residual)}
    return not written.isdisjoint(field_jumps(relation.formula.expression))


def jumps_in_conditions(problem: Problem, scales: tuple[float, ...]) -> set[tuple[Face, int, float]]:
    """Where on a face no smooth field meets the conditions: the face, another axis, and a position along it.

    A condition may switch, or disagree with its neighbour at an edge, as when a wall is suddenly heated.
    """
    jumps = {
        (condition.face, axis, position)
        for condition in problem.conditions
        for axis, positions in enumerate(condition.switches)
        for position in positions
        if condition.face and axis != condition.face.axis
    }
    ends = np.array(list(problem.domain.values()))
    for first, second in itertools.permutations([c for c in problem.conditions if c.face], 2):
        assert first.face and second.face
        if first.face.axis == second.face.axis or not (given := given_value(first)):
            continue
        (field, value), slots = given, second.formula.slots
        if any(slot.field != field or slot.orders[first.face.axis] for slot in slots):
            continue
        points = ends[:, 0] + np.linspace(0.03, 0.94, 8)[:, None] * (ends[:, 1] - ends[:, 0])
        for face in (first.face, second.face):
            points[:, face.axis] = ends[face]
        jets = {slot: _derivative(value, slot, problem.coordinates)(points, {}) for slot in slots}
        residual, slopes = second.formula.linearise(points, jets)
        size = (
            sum(np.abs(slopes[s]) / np.prod(np.ptp(ends, axis=1) ** s.orders) for s in slots) * scales[field]
        )
        if np.any((np.abs(residual) > 1e-3 * size) & are_open(problem.holes, points)):
            jumps |= {
                (a, b.axis, float(ends[b])) for a, b in itertools.permutations([first.face, second.face])
            }
    return jumps


def _derivative(formula: Formula, slot: Slot, coordinates: tuple[str, ...]) -> Formula:
    return Formula(differentiated(formula.expression, slot.orders, coordinates), coordinates, formula.values)
