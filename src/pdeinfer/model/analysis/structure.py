"""Features of the solution that the equations and conditions show: given values, storage and jumps."""

import itertools
from collections.abc import Iterable

import numpy as np
import sympy

from pdeinfer.model.geometry.boundaries import Face
from pdeinfer.model.problem import Problem
from pdeinfer.model.relations import Relation
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.switches import field_jumps, levels, switches
from pdeinfer.model.symbolic.symbols import Slot, differentiated, expand
from pdeinfer.model.symbolic.tables import Lookup

_NEAR_FACE = 1e-3  # as a fraction of the range
_MAX_DISAGREEMENT = 1e-3  # between two conditions at an edge, relative to the size of their terms
_ALONG_EDGE = np.linspace(0.03, 0.94, 8)  # where to compare them, as fractions of the ranges


def given_value(condition: Relation) -> tuple[int, Formula] | None:
    """The field that a Dirichlet condition sets, and its value. None for any other kind of condition."""
    formula = condition.formula
    slot, *others = formula.slots
    if others or any(slot.orders) or not formula.is_linear:
        return None
    value = -formula.expression.xreplace({slot.symbol: sympy.S.Zero}) / formula.partials[0]
    return slot.field, Formula(value, condition.coordinates, formula.values)


def fields_up_to_a_constant(problem: Problem) -> tuple[int, ...]:
    """The fields that are defined up to a constant, like a pressure: only their spatial derivatives occur."""
    spatial_axes = [axis for axis, name in enumerate(problem.coordinates) if name != "t"]
    slots = [slot for relation in problem.relations for slot in relation.formula.slots]
    determined = set()
    for slot in slots:
        if not any(slot.orders[axis] for axis in spatial_axes):
            determined.add(slot.field)
    return tuple(field for field in range(len(problem.fields)) if field not in determined)


def fields_without_a_level(problem: Problem, measured: Iterable[str]) -> list[int]:
    """Those of `fields_up_to_a_constant` whose level none of the `measured` quantities sets."""
    slots = [slot for name in measured for slot in problem.quantities[name].slots]
    levelled = {slot.field for slot in slots if not any(slot.orders)}
    return [field for field in fields_up_to_a_constant(problem) if field not in levelled]


def stored_on_faces(problem: Problem) -> list[tuple[Face, Slot]]:
    """The state variables of dynamic boundary conditions, such as the level in a tank.

    Each is a field, or a time derivative of one, whose time derivative stands in a condition on that face.
    """
    if "t" not in problem.coordinates:
        return []
    time = problem.coordinates.index("t")
    stored = set()
    for condition in problem.conditions:
        if not condition.face or condition.face.axis == time:
            continue
        for field, orders in condition.formula.slots:
            if sum(orders) > orders[time]:
                continue
            lower = Slot(field, (0,) * len(orders))
            for _ in range(orders[time]):
                stored.add((condition.face, lower))
                lower = lower.derivative(time)
    return sorted(stored)


def starts_on_a_face_alone(problem: Problem) -> list[Relation]:
    """The initial conditions that give a face with storage another value than the interior beside it."""
    initial_conditions = [
        condition
        for condition in problem.conditions
        if condition.face and problem.coordinates[condition.face.axis] == "t"
    ]
    apart = []
    for (face, slot), condition in itertools.product(stored_on_faces(problem), initial_conditions):
        coordinate = problem.coordinates[face.axis]
        ends = problem.domain[coordinate]
        distances = np.abs(switches(condition.residual, coordinate, ends, problem.values) - ends[face.side])
        if slot in condition.formula.slots and np.any(distances < _NEAR_FACE * (ends[1] - ends[0])):
            apart.append(condition)
    return apart


def jumps_with_a_field(relation: Relation) -> bool:
    """Whether the relation has a switch, or a table of held values, that depends on a field."""
    tables = relation.residual.atoms(Lookup)
    if any(node.table.is_held and node.axes_with_field_jumps for node in tables):
        return True
    written_levels = {expand(level, relation.coordinates) for level in levels(relation.residual)}
    return not written_levels.isdisjoint(field_jumps(relation.formula.expression))


def jumps_in_conditions(problem: Problem, scales: tuple[float, ...]) -> set[tuple[Face, int, float]]:
    """Where on a face no smooth field meets the conditions: the face, another axis, and a position along it.

    A condition may switch, or disagree with its neighbour at an edge, as when a wall is suddenly heated.
    `scales` has the typical size of each field.
    """
    on_faces = [(condition.face, condition) for condition in problem.conditions if condition.face]
    jumps = set()
    for face, condition in on_faces:
        for axis, positions in enumerate(condition.switches):
            if axis != face.axis:
                jumps |= {(face, axis, position) for position in positions}

    ends = problem.domain.ends
    for (face, condition), (other_face, other) in itertools.permutations(on_faces, 2):
        if face.axis != other_face.axis and _disagree_at_edge(problem, condition, other, scales):
            jumps.add((face, other_face.axis, float(ends[other_face])))
            jumps.add((other_face, face.axis, float(ends[face])))
    return jumps


def _disagree_at_edge(problem: Problem, first: Relation, second: Relation, scales: tuple[float, ...]) -> bool:
    """Whether the first condition gives a field a value that violates the second, where their faces meet."""
    assert first.face and second.face
    given = given_value(first)
    if given is None:
        return False
    field, value = given
    slots = second.formula.slots
    # The value says nothing about other fields, nor about derivatives across its face.
    if any(slot.field != field or slot.orders[first.face.axis] for slot in slots):
        return False

    ends = problem.domain.ends
    spans = ends[:, 1] - ends[:, 0]
    points = ends[:, 0] + _ALONG_EDGE[:, None] * spans
    for face in (first.face, second.face):
        points[:, face.axis] = ends[face]
    jets = {slot: _derivative(value, slot, problem.coordinates)(points, {}) for slot in slots}
    residual, by_slot = second.formula.linearise(points, jets)
    size = sum(np.abs(by_slot[slot]) / np.prod(spans**slot.orders) for slot in slots) * scales[field]
    is_violated = np.abs(residual) > _MAX_DISAGREEMENT * size
    return bool(np.any(is_violated & problem.domain.contains(points)))


def _derivative(formula: Formula, slot: Slot, coordinates: tuple[str, ...]) -> Formula:
    return Formula(differentiated(formula.expression, slot.orders, coordinates), coordinates, formula.values)
