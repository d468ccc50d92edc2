"""The state at the start of time or after an impulse, and a guess at a steady one.

A state is [orders, columns, coefficients]: the fields' time derivatives of each order, with a column for
their values and then one for their sensitivity to each unknown.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdeinfer.backends.galerkin.discretisation.space import Patch, Space
from pdeinfer.backends.galerkin.discretisation.system import Jets, grid
from pdeinfer.backends.galerkin.on_mesh.newton import Newton
from pdeinfer.backends.galerkin.options import STEPS
from pdeinfer.model import Face, Formula, Problem, Slot
from pdeinfer.model.analysis.structure import given_value
from pdeinfer.model.symbolic.symbols import rounding_offset

_RELATIVE_TOLERANCE = 1e-12
_NONLINEAR_GUESS = 0.9  # a nonlinear condition is often singular at 0 or 1


class _Nodes(NamedTuple):
    """The nodes of a patch at one time."""

    points: np.ndarray  # [nodes, coordinates]
    inputs: dict[str, Any]  # of the formulas, other than coordinates and fields


def initial_state(newton: Newton, names: Sequence[str], guess: float) -> np.ndarray:
    """Solve the initial conditions at the nodes, and project the result on the basis.

    A field with no initial condition is constant: the mean of its boundary values, or else `guess`.
    """
    problem, space, plan = newton.problem, newton.space, newton.space.plan
    columns = 1 + len(names)
    equation_order = max((plan.time_order(slot) + 1 for slot in plan.state_slots), default=0)
    state = np.zeros((equation_order + 1, columns, space.size))
    state[0, 0] = _levels(problem, guess)[space.field_of] * space.constant
    if plan.time is None or not plan.state_slots:
        return state

    conditions = [plan.formulas[index] for index in plan.initial_conditions]
    start_time = list(problem.domain.values())[plan.time][0]
    first_guess = 0.0 if all(condition.is_linear for condition in conditions) else _NONLINEAR_GUESS

    def solve_on(patch: Patch) -> dict[Slot, np.ndarray]:
        count = math.prod(map(len, patch.nodes))
        guesses = np.full((count, len(conditions)), first_guess)
        nodes = _nodes(newton, start_time, patch)
        offsets = -np.array(
            [newton.right_side.at_points(index, nodes.points) for index in plan.initial_conditions]
        )
        return _solve_pointwise(conditions, offsets, plan.state_slots, guesses, nodes, names)

    on_faces = {(face, slot): solve_on(space.faces[face])[slot] for face, slot in plan.stored_on_faces}
    _project_into(state, space, solve_on(space.interior), on_faces)
    return state


def state_after_jump(newton: Newton, names: Sequence[str], state: np.ndarray, time: float) -> np.ndarray:
    """Return the state just after `time`. An impulse in an equation does not reach what a face stores."""
    space, plan = newton.space, newton.space.plan
    on_faces = {}
    for face, slot in plan.stored_on_faces:
        patch = space.faces[face]
        jets = Jets(space, patch, list(state))
        on_faces[face, slot] = jets[slot].reshape(1 + len(names), -1)
        if jump := plan.coupling.face_jumps.get((face, slot)):
            before = {other: jets[other].reshape(1 + len(names), -1) for other in jump.slots}
            on_faces[face, slot] += _evaluate(jump, before, _nodes(newton, time, patch), names)
    inside = _interior_after_jump(newton, names, state, time) if plan.time in plan.coupling.sides else {}
    new_state = state.copy()
    _project_into(new_state, space, inside, on_faces)
    return new_state


def _interior_after_jump(
    newton: Newton, names: Sequence[str], state: np.ndarray, time: float
) -> dict[Slot, np.ndarray]:
    """Solve the jump conditions before(u⁻) + after(u⁺) = 0 at the nodes."""
    space, plan = newton.space, newton.space.plan
    assert plan.time is not None
    conditions = plan.coupling.sides[plan.time]
    gap = rounding_offset(list(newton.problem.domain.values())[plan.time])

    jets = Jets(space, space.interior, list(state[:, :, None]))
    before = {
        slot: jets[slot].reshape(1 + len(names), -1)
        for condition in conditions
        for slot in (*condition.before.slots, *condition.after.slots)
    }
    nodes_before = _nodes(newton, time - gap, space.interior)
    offsets = np.array([_evaluate(condition.before, before, nodes_before, names) for condition in conditions])

    formulas = [condition.after for condition in conditions]
    slots = sorted({slot for formula in formulas for slot in formula.slots})
    guesses = np.column_stack([before[slot][0] for slot in slots])
    nodes_after = _nodes(newton, time + gap, space.interior)
    return _solve_pointwise(formulas, offsets, slots, guesses, nodes_after, names)


def _levels(problem: Problem, guess: float) -> np.ndarray:
    """Return each field's mean value in the conditions that give it, or `guess` where that is zero."""
    ends = np.array(list(problem.domain.values()))
    means_by_field: list[list[float]] = [[] for _ in problem.fields]
    for condition in problem.conditions:
        given = given_value(condition) if condition.face else None
        if condition.face and given:
            field, formula = given
            points = np.linspace(ends[:, 0], ends[:, 1], 9)[1:-1]
            points[:, condition.face.axis] = ends[condition.face]
            means_by_field[field].append(np.nan_to_num(formula(points, {}).mean()))
    levels = np.array([np.mean(means) if means else 0.0 for means in means_by_field])
    return np.where(levels == 0, guess, levels)


def _project_into(
    state: np.ndarray,
    space: Space,
    inside: Mapping[Slot, np.ndarray],
    on_faces: Mapping[tuple[Face, Slot], np.ndarray],
) -> None:
    """Set the state from values on the nodes of the interior and of faces. Each is [columns, nodes]."""
    for slot, values in inside.items():
        on_nodes = values.reshape(len(values), *map(len, space.interior.nodes))
        state[sum(slot.orders), :, space.spans[slot.field]] = space.projected(on_nodes, slot.field)
    for (face, slot), values in on_faces.items():
        vectors = state[sum(slot.orders)]
        on_nodes = values.reshape(len(values), *map(len, space.faces[face].nodes))
        vectors[:, space.spans[slot.field]] = space.with_face_values(vectors, slot.field, face, on_nodes)


def _nodes(newton: Newton, time: float, patch: Patch) -> _Nodes:
    space = newton.space
    coordinates = np.broadcast_arrays(*grid(space, patch, np.array([time])))
    diracs = {}
    for name, values in space.diracs.items():
        # Point sources load the interior alone.
        on_patch = values if patch is space.interior else 0.0
        diracs[name] = np.broadcast_to(on_patch, coordinates[0].shape).ravel()
    points = np.column_stack([coordinate.ravel() for coordinate in coordinates])
    return _Nodes(points, newton.values | diracs)


def _evaluate(
    formula: Formula, jets: Mapping[Slot, np.ndarray], nodes: _Nodes, names: Sequence[str]
) -> np.ndarray:
    """Return a formula's value and its total derivative by each unknown, as [columns, nodes]."""
    values = {slot: jet[0] for slot, jet in jets.items()}
    value, by_slot, by_unknown = formula.at(nodes.inputs).expand(nodes.points, values)
    columns = np.array([value, *(by_unknown.get(name, 0 * value) for name in names)])
    for slot, partial in by_slot.items():
        columns[1:] += partial * jets[slot][1:]
    return columns


def _solve_pointwise(
    formulas: Sequence[Formula],
    offsets: np.ndarray,
    slots: Sequence[Slot],
    guesses: np.ndarray,
    nodes: _Nodes,
    names: Sequence[str],
) -> dict[Slot, np.ndarray]:
    """Solve formulas + offsets = 0 for the slots at each node, by Newton's method.

    `offsets` is [formulas, columns, nodes], and `guesses` is [nodes, slots]. Each slot's result is
    [columns, nodes], and its values are NaN if the iteration does not converge.
    """
    is_linear = all(formula.is_linear for formula in formulas)
    values = guesses
    for iteration in range(STEPS.max_damped_iterations):
        jacobians = np.zeros((*values.shape, len(formulas)))
        # The first column is the residual, and the others are its derivatives by the unknowns.
        residuals = np.moveaxis(offsets, -1, 0).copy()
        jets = dict(zip(slots, values.T, strict=True))
        for row, formula in enumerate(formulas):
            value, by_slot, by_unknown = formula.at(nodes.inputs).expand(nodes.points, jets)
            residuals[:, row, 0] += value
            for slot, partial in by_slot.items():
                jacobians[:, row, slots.index(slot)] = partial
            for name in by_unknown.keys() & names:
                residuals[:, row, 1 + names.index(name)] += by_unknown[name]
        try:
            columns = -np.linalg.solve(jacobians, residuals)
        except np.linalg.LinAlgError:
            columns = np.full_like(residuals, np.nan)
        update = columns[:, :, 0]
        values = values + update
        is_moving = np.any(np.abs(update) > _RELATIVE_TOLERANCE * np.abs(values).max(axis=0))
        # Linear formulas need a second pass, for the sensitivities at the solution.
        if not is_moving or (is_linear and iteration > 0):
            columns[:, :, 0] = values
            break
    else:
        columns[:, :, 0] = np.nan
    return dict(zip(slots, np.moveaxis(columns, 0, -1), strict=True))
