"""Whether the conditions suffice, by counting. A missing condition is unknown, never zero flux."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from pdeinfer.model.holes import open_share
from pdeinfer.model.problem import Problem
from pdeinfer.model.relations import Face
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.symbols import Slot, slots_of

_ABSENT = -1000  # the order of a field in an equation that lacks it


def is_complete(problem: Problem) -> bool:
    return total_order(problem, 0) >= 0 and not open_axes(problem) and not open_holes(problem)


def open_holes(problem: Problem) -> list[str]:
    """The holes at which conditions are missing."""
    return [
        hole.name
        for hole in problem.holes
        if 2 * sum(condition.place is hole for condition in problem.conditions)
        < max(total_order(problem, axis) for axis in hole.axes)
    ]


def open_axes(problem: Problem) -> list[int]:
    """The coordinates along which conditions are missing."""
    return [
        axis
        for axis, name in enumerate(problem.coordinates)
        if name not in problem.periodic and _lacks_conditions(problem, axis)
    ]


def _lacks_conditions(problem: Problem, axis: int) -> bool:
    faces = [Face(axis, side) for side in (0, 1)]
    given = [sum(condition.face == face for condition in problem.conditions) for face in faces]
    inflows = inflow_ends(problem, axis)
    if inflows is not None:
        return any(inflow and not count for inflow, count in zip(inflows, given, strict=True))
    needed = total_order(problem, axis)
    if problem.coordinates[axis] == "t":
        # A constraint lowers the total order, but each velocity still needs its start.
        fields = range(len(problem.fields))
        needed = sum(max(e.formula.order(axis, field) for e in problem.equations) for field in fields)
    return (
        sum(count or implied_conditions(problem, face) for count, face in zip(given, faces, strict=True))
        < needed
    )


def total_order(problem: Problem, axis: int) -> int:
    """Jacobi's bound on the number of constants of integration. Negative if a field has no equation."""
    count = len(problem.fields)
    orders = np.full((max(len(problem.equations), count), count), _ABSENT)
    for row, equation in zip(orders, problem.equations, strict=False):
        for slot in equation.formula.slots:
            row[slot.field] = max(row[slot.field], slot.orders[axis])
    return int(orders[linear_sum_assignment(orders, maximize=True)].sum())


def _on_face(problem: Problem, formula: Formula, face: Face) -> tuple[np.ndarray, dict[Slot, np.ndarray]]:
    """The formula and its slopes at a few points of a face, in a state with nothing special about it."""
    ends = np.array(list(problem.domain.values()))
    shares = np.random.default_rng(0).random((16, len(ends)))
    points = ends[:, 0] + shares * (ends[:, 1] - ends[:, 0])
    points[:, face.axis] = ends[face]
    return formula.linearise(points, {slot: 0.3 + 0.4 * shares[:, 0] for slot in formula.slots})


def implied_conditions(problem: Problem, face: Face) -> int:
    """How many conditions smoothness stands in for, on a face where equations are singular, as at r = 0."""
    if open_share(problem.holes, problem.domain, face) < 1e-3:
        return total_order(problem, face.axis) // 2
    count = 0
    for formula in (equation.formula for equation in problem.equations):
        order = formula.order(face.axis)
        value, slopes = _on_face(problem, formula, face)
        leading = [slope for slot, slope in slopes.items() if slot.orders[face.axis] == order]
        if not np.isfinite(value).any() or not np.any(leading):
            count += math.ceil(order / 2)
    return count


def inflow_ends(problem: Problem, axis: int) -> list[bool] | None:
    """For one field carried at a known speed: whether it enters at each end. Otherwise None."""
    if len(problem.equations) > 1 or "t" not in problem.coordinates:
        return None
    formula, time = problem.equations[0].formula, problem.coordinates.index("t")
    rate, slope = (Slot(0, tuple(int(i == a) for i in range(len(problem.coordinates)))) for a in (time, axis))
    partials = dict(zip(formula.slots, formula.partials, strict=True))
    if axis == time or any(sum(slot.orders) > 1 for slot in partials) or {rate, slope} - partials.keys():
        return None
    if slots_of(partials[rate] * partials[slope]):
        return None
    ends = (_on_face(problem, formula, Face(axis, side))[1] for side in (0, 1))
    return [bool(np.any(sign * at[slope] * at[rate] > 0)) for sign, at in zip((1, -1), ends, strict=True)]
