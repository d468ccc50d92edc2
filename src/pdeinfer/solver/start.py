"""The state at the start of time, and a guess at a steady one."""

from collections.abc import Sequence

import numpy as np

from pdeinfer.problem import Problem
from pdeinfer.problem.structure import given_value
from pdeinfer.solver.space import Space
from pdeinfer.solver.system import grid

_MOST_ITERATIONS = 60


def first_memory(problem: Problem, space: Space, names: Sequence[str], guess: float) -> np.ndarray:
    """[orders, columns, coefficients]. A field with no memory is at its conditions' mean, or `guess`."""
    plan = space.plan
    orders = [0 if plan.time is None else slot.orders[plan.time] for slot in plan.memory]
    memory = np.zeros((max(orders, default=-1) + 2, 1 + len(names), space.size))
    memory[0, 0] = _levels(problem, guess)[space.owners] * space.constant
    if plan.memory:
        for slot, order, values in zip(plan.memory, orders, _pointwise(problem, space, names), strict=True):
            memory[order, :, space.spans[slot.field]] = space.projected(values, slot.field)
    return memory


def _levels(problem: Problem, guess: float) -> np.ndarray:
    ends, values = np.array(list(problem.domain.values())), [list[float]() for _ in problem.fields]
    for condition in problem.conditions:
        if condition.face and (given := given_value(condition)):
            points = np.linspace(ends[:, 0], ends[:, 1], 9)[1:-1]
            points[:, condition.face.axis] = ends[condition.face]
            values[given[0]].append(np.nan_to_num(given[1](points, {}).mean()))
    return np.array([(np.mean(own) if own else 0.0) or guess for own in values])


def _pointwise(problem: Problem, space: Space, names: Sequence[str]) -> np.ndarray:
    """Solve the starting conditions at each node, by Newton's method: [slots, columns, *nodes]."""
    plan = space.plan
    assert plan.time is not None
    start = problem.domain[problem.coordinates[plan.time]][0]
    lines = np.broadcast_arrays(*grid(space, space.interior, np.array([start])))
    points = np.column_stack([line.ravel() for line in lines])
    formulas = [problem.relations[index].formula for index in plan.starts]
    is_linear = all(formula.is_linear for formula in formulas)
    state = np.full((len(points), len(formulas)), 0.0 if is_linear else 0.9)
    for count in range(_MOST_ITERATIONS):
        matrix, loads = np.zeros((*state.shape, len(formulas))), np.zeros((*state.shape, 1 + len(names)))
        for row, formula in enumerate(formulas):
            loads[:, row, 0], slopes, by_unknown = formula.expand(
                points, dict(zip(plan.memory, state.T, strict=True))
            )
            for slot, slope in slopes.items():
                matrix[:, row, plan.memory.index(slot)] = slope
            for name in by_unknown.keys() & names:
                loads[:, row, 1 + names.index(name)] = by_unknown[name]
        try:
            changes = -np.linalg.solve(matrix, loads)
        except np.linalg.LinAlgError:
            changes = np.full_like(loads, np.nan)
        state += changes[:, :, 0]
        is_done = (is_linear and count) or not np.any(
            np.abs(changes[:, :, 0]) > 1e-12 * np.abs(state).max(axis=0)
        )
        if is_done:
            break
    changes[:, :, 0] = state if is_done else np.nan
    return np.moveaxis(changes, 0, -1).reshape(*changes.shape[1:], *lines[0].shape[1:])
