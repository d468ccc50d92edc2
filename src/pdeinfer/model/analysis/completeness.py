"""Whether the conditions suffice, by counting. A missing condition is unknown, never zero flux."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from pdeinfer.model.geometry.boundaries import Face
from pdeinfer.model.problem import Problem
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.symbols import Slot, slots_of

_ABSENT = -1000  # the order of a field in an equation that lacks it
_POINTS_ON_FACE = 16


def is_complete(problem: Problem) -> bool:
    """Whether every field has an equation, and no condition is missing."""
    return total_order(problem, 0) >= 0 and not open_axes(problem) and not open_holes(problem)


def open_holes(problem: Problem) -> list[str]:
    """The boundaries other than faces that lack conditions. Each needs half as many as the total order."""
    names = []
    for name, boundary in problem.domain.boundaries.items():
        if isinstance(boundary, Face):
            continue
        given = [condition for condition in problem.conditions if condition.place is boundary]
        order = max(total_order(problem, axis) for axis in boundary.axes)
        if len(given) < order / 2:
            names.append(name)
    return names


def open_axes(problem: Problem) -> list[int]:
    """The coordinates along which conditions are missing."""
    return [
        axis
        for axis, name in enumerate(problem.coordinates)
        if name not in problem.periodic and _lacks_conditions(problem, axis)
    ]


def _lacks_conditions(problem: Problem, axis: int) -> bool:
    faces = [Face(axis, 0), Face(axis, 1)]
    condition_faces = [condition.face for condition in problem.conditions]
    inflows = inflow_ends(problem, axis)
    if inflows is not None:
        inflow_faces = [face for face in faces if inflows[face.side]]
        return any(face not in condition_faces for face in inflow_faces)

    if problem.coordinates[axis] == "t":
        # A constraint lowers the total order, but each velocity still needs its initial value.
        needed = 0
        for field in range(len(problem.fields)):
            needed += max(equation.formula.order(axis, field) for equation in problem.equations)
    else:
        needed = total_order(problem, axis)
    given = sum(condition_faces.count(face) or implied_conditions(problem, face) for face in faces)
    return given < needed


def total_order(problem: Problem, axis: int) -> int:
    """Jacobi's bound on the number of constants of integration. Negative if a field has no equation.

    It is the largest sum of derivative orders over all ways to assign an equation to each field.
    """
    field_count = len(problem.fields)
    orders = np.full((max(len(problem.equations), field_count), field_count), _ABSENT)
    for row, equation in enumerate(problem.equations):
        for slot in equation.formula.slots:
            orders[row, slot.field] = max(orders[row, slot.field], slot.orders[axis])
    assignment = linear_sum_assignment(orders, maximize=True)
    return int(orders[assignment].sum())


def _on_face(problem: Problem, formula: Formula, face: Face) -> tuple[np.ndarray, dict[Slot, np.ndarray]]:
    """The formula and its derivatives by the slots at a few points of a face, in a generic state."""
    ends = problem.domain.ends
    fractions = np.random.default_rng(0).random((_POINTS_ON_FACE, len(ends)))
    points = ends[:, 0] + fractions * (ends[:, 1] - ends[:, 0])
    points[:, face.axis] = ends[face]
    state = 0.3 + 0.4 * fractions[:, 0]  # clear of 0 and 1, at which terms often vanish
    return formula.linearise(points, dict.fromkeys(formula.slots, state))


def implied_conditions(problem: Problem, face: Face) -> int:
    """How many conditions smoothness stands in for, on a face where equations are singular, as at r = 0."""
    if problem.domain.is_covered(face):
        return total_order(problem, face.axis) // 2
    count = 0
    for equation in problem.equations:
        order = equation.formula.order(face.axis)
        value, by_slot = _on_face(problem, equation.formula, face)
        leading_coefficients = [by_slot[slot] for slot in by_slot if slot.orders[face.axis] == order]
        if not np.isfinite(value).any() or not np.any(leading_coefficients):
            count += math.ceil(order / 2)
    return count


def inflow_ends(problem: Problem, axis: int) -> list[bool] | None:
    """Whether the flow enters at the low and at the high end of an axis.

    None unless the problem is one first-order equation, a u_t + b u_x + ... = 0, with a known speed b/a.
    """
    if len(problem.equations) > 1 or "t" not in problem.coordinates:
        return None
    formula = problem.equations[0].formula
    time = problem.coordinates.index("t")
    u = Slot(0, (0,) * len(problem.coordinates))
    u_t, u_x = u.derivative(time), u.derivative(axis)
    coefficients = dict(zip(formula.slots, formula.partials, strict=True))
    is_first_order = all(sum(slot.orders) <= 1 for slot in formula.slots)
    if axis == time or not is_first_order or u_t not in coefficients or u_x not in coefficients:
        return None
    if slots_of(coefficients[u_t] * coefficients[u_x]):
        return None

    _, at_low = _on_face(problem, formula, Face(axis, 0))
    _, at_high = _on_face(problem, formula, Face(axis, 1))
    enters_at_low = np.any(at_low[u_x] * at_low[u_t] > 0)
    enters_at_high = np.any(at_high[u_x] * at_high[u_t] < 0)
    return [bool(enters_at_low), bool(enters_at_high)]
