"""The state at the start of time or after an impulse, and a guess at a steady one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pdeinfer.backends.galerkin.discretisation.space import Patch, Space
from pdeinfer.backends.galerkin.discretisation.system import Jets, grid
from pdeinfer.backends.galerkin.newton import Newton
from pdeinfer.model import Face, Formula, Problem, Slot
from pdeinfer.model.analysis.structure import given_value
from pdeinfer.model.symbolic.symbols import hair

_MOST_ITERATIONS = 60


def first_memory(newton: Newton, names: Sequence[str], guess: float) -> np.ndarray:
    """[orders, columns, coefficients]. A field with no memory is at its conditions' mean, or `guess`."""
    problem, space, plan = newton.problem, newton.space, newton.space.plan
    orders = [0 if plan.time is None else slot.orders[plan.time] for slot in plan.memory]
    memory = np.zeros((max(orders, default=-1) + 2, 1 + len(names), space.size))
    memory[0, 0] = _levels(problem, guess)[space.owners] * space.constant
    if plan.time is None or not plan.memory:
        return memory
    formulas = [plan.formulas[index] for index in plan.starts]
    start = list(problem.domain.values())[plan.time][0]

    def on(patch: Patch) -> np.ndarray:
        count = math.prod(map(len, patch.nodes))
        state = np.full((count, len(formulas)), 0.0 if all(f.is_linear for f in formulas) else 0.9)
        nothing = np.zeros((len(formulas), 1 + len(names), count))
        return _pointwise(newton, names, _nodes(newton, start, patch), formulas, plan.memory, state, nothing)

    on_faces = {(face, slot): on(space.faces[face])[plan.memory.index(slot)] for face, slot in plan.stored}
    return _remembered(space, memory, dict(zip(plan.memory, on(space.interior), strict=True)), on_faces)


def _levels(problem: Problem, guess: float) -> np.ndarray:
    ends, values = np.array(list(problem.domain.values())), [list[float]() for _ in problem.fields]
    for condition in problem.conditions:
        if condition.face and (given := given_value(condition)):
            points = np.linspace(ends[:, 0], ends[:, 1], 9)[1:-1]
            points[:, condition.face.axis] = ends[condition.face]
            values[given[0]].append(np.nan_to_num(given[1](points, {}).mean()))
    return np.array([(np.mean(own) if own else 0.0) or guess for own in values])


def struck(newton: Newton, names: Sequence[str], memory: np.ndarray, time: float) -> np.ndarray:
    """The memory after an impulse or a jump in time."""
    space, axis = newton.space, newton.space.plan.time
    assert axis is not None
    sides, step = space.plan.joining.sides[axis], hair(list(newton.problem.domain.values())[axis])
    jets = Jets(space, space.interior, list(memory[:, :, None]))
    (points, values), loads = _nodes(newton, time - step, space.interior), []
    flat = {
        slot: jets[slot].reshape(1 + len(names), -1)
        for own in sides
        for slot in (*own.before.slots, *own.after.slots)
    }
    for own in sides:
        value, slopes, by_unknown = own.before.at(values).expand(
            points, {s: jet[0] for s, jet in flat.items()}
        )
        loads.append(np.array([value, *(by_unknown.get(name, 0 * value) for name in names)]))
        for slot, slope in slopes.items():
            loads[-1][1:] += slope * flat[slot][1:]
    slots = sorted({slot for own in sides for slot in own.after.slots})
    state = np.column_stack([flat[slot][0] for slot in slots])
    nodes = _nodes(newton, time + step, space.interior)
    after = _pointwise(newton, names, nodes, [own.after for own in sides], slots, state, np.array(loads))
    # An impulse in an equation does not reach what a face stores.
    on_faces = {
        (face, slot): Jets(space, space.faces[face], list(memory))[slot] for face, slot in space.plan.stored
    }
    return _remembered(space, memory.copy(), dict(zip(slots, after, strict=True)), on_faces)


def _remembered(
    space: Space,
    memory: np.ndarray,
    inside: Mapping[Slot, np.ndarray],
    on_faces: Mapping[tuple[Face, Slot], np.ndarray],
) -> np.ndarray:
    """With these values on the nodes of the interior and of faces. Each is [columns, nodes]."""
    for slot, values in inside.items():
        on_nodes = values.reshape(len(values), *map(len, space.interior.nodes))
        memory[sum(slot.orders), :, space.spans[slot.field]] = space.projected(on_nodes, slot.field)
    for (face, slot), values in on_faces.items():
        vectors = memory[sum(slot.orders)]
        on_nodes = values.reshape(len(values), *map(len, space.faces[face].nodes))
        vectors[:, space.spans[slot.field]] = space.with_face_values(vectors, slot.field, face, on_nodes)
    return memory


def _nodes(newton: Newton, time: float, patch: Patch) -> tuple[np.ndarray, dict[str, Any]]:
    """A row for each node, and the formulas' other inputs to match. Impulses load the interior alone."""
    space = newton.space
    lines = np.broadcast_arrays(*grid(space, patch, np.array([time])))
    diracs = {
        name: np.broadcast_to(values if patch is space.interior else 0.0, lines[0].shape).ravel()
        for name, values in space.diracs.items()
    }
    return np.column_stack([line.ravel() for line in lines]), newton.values | diracs


def _pointwise(
    newton: Newton,
    names: Sequence[str],
    nodes: tuple[np.ndarray, dict[str, Any]],
    formulas: Sequence[Formula],
    slots: Sequence[Slot],
    state: np.ndarray,
    added: np.ndarray,
) -> np.ndarray:
    """Make each formula cancel what is `added` to it, node by node. Both are [formulas, columns, nodes]."""
    (points, values), is_linear = nodes, all(formula.is_linear for formula in formulas)
    for count in range(_MOST_ITERATIONS):
        matrix, loads = np.zeros((*state.shape, len(formulas))), np.moveaxis(added, -1, 0).copy()
        for row, formula in enumerate(formulas):
            value, slopes, by_unknown = formula.at(values).expand(
                points, dict(zip(slots, state.T, strict=True))
            )
            loads[:, row, 0] += value
            for slot, slope in slopes.items():
                matrix[:, row, slots.index(slot)] = slope
            for name in by_unknown.keys() & names:
                loads[:, row, 1 + names.index(name)] += by_unknown[name]
        try:
            changes = -np.linalg.solve(matrix, loads)
        except np.linalg.LinAlgError:
            changes = np.full_like(loads, np.nan)
        state = state + changes[:, :, 0]
        is_done = (is_linear and count) or not np.any(
            np.abs(changes[:, :, 0]) > 1e-12 * np.abs(state).max(axis=0)
        )
        if is_done:
            break
    changes[:, :, 0] = state if is_done else np.nan
    return np.moveaxis(changes, 0, -1)
