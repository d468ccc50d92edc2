"""Which conditions a problem lacks. `completeness` counts them, and this says whose they are."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from pdeinfer.inspection.equations import derivative_name
from pdeinfer.model import Face, Problem, Slot
from pdeinfer.model.analysis.completeness import (
    implied_conditions,
    inflow_ends,
    open_axes,
    open_boundaries,
    total_order,
)


class _Need(NamedTuple):
    """One condition that a field usually takes along an axis."""

    field: int
    sides: tuple[int, ...]  # where it may stand
    order: int = 0  # of the derivative that it sets, for a start


def missing_conditions(problem: Problem) -> list[str]:
    """A sentence for each, and none if the problem is complete."""
    sentences = []
    for experiment in problem.experiments:
        if total_order(experiment, 0) < 0:
            return [f"An equation is missing: {', '.join(problem.fields)} need one each."]
        for axis in open_axes(experiment):
            sentences += _along(experiment, axis)
        for name, given in open_boundaries(experiment).items():
            sentences += _at_boundary(experiment, name, given)
    return list(dict.fromkeys(sentences))


def _along(problem: Problem, axis: int) -> list[str]:
    name = problem.coordinates[axis]
    conditions = [c for c in problem.conditions if c.face and c.face.axis == axis]
    needs, count = _needs(problem, axis)

    # Each condition meets the need that it suits best: by its field, then its side, then its derivative.
    scores = np.zeros((len(conditions), len(needs)))
    for row, condition in zip(scores, conditions, strict=True):
        assert condition.face
        for column, need in enumerate(needs):
            orders = [slot.orders[axis] for slot in condition.formula.slots if slot.field == need.field]
            row[column] = 4 * bool(orders) + 2 * (condition.face.side in need.sides) + (need.order in orders)
    met = linear_sum_assignment(scores, maximize=True)[1]
    unmet = [need for column, need in enumerate(needs) if column not in met]
    unmet = unmet[: max(count - len(conditions), 1)]

    sentences = []
    for need in dict.fromkeys(unmet):
        slot = Slot(need.field, tuple(need.order * (other == name) for other in problem.coordinates))
        subject = derivative_name(problem, slot)
        faces = " or ".join(f"{name} = {_end(problem, name, side)}" for side in need.sides)
        what = "a condition" if unmet.count(need) == 1 else f"{unmet.count(need)} conditions"
        sentences.append(f"{subject} needs {'a start value' if name == 't' else what} at {faces}.")
    return sentences or [f"A condition is missing along {name}."]


def _needs(problem: Problem, axis: int) -> tuple[list[_Need], int]:
    """The usual conditions along an axis, the surest first, and how many of them the equations take."""
    fields = range(len(problem.fields))
    orders = [max(equation.formula.order(axis, field) for equation in problem.equations) for field in fields]
    if problem.coordinates[axis] == "t":
        needs = [_Need(field, (0,), order) for field in fields for order in range(orders[field])]
        return needs, len(needs)
    if (inflows := inflow_ends(problem, axis)) is not None:
        needs = [_Need(0, (side,)) for side in (0, 1) if inflows[side]]
        return needs, len(needs)
    # A singular face, such as r = 0, takes no condition.
    implied = [implied_conditions(problem, Face(axis, side)) for side in (0, 1)]
    given = {condition.face for condition in problem.conditions}
    implied = [0 if Face(axis, side) in given else implied[side] for side in (0, 1)]
    sides = tuple(side for side in (0, 1) if not implied[side]) or (0, 1)
    needs = [_Need(field, (side,)) for field in fields for side in sides * (orders[field] // 2)]
    needs += [_Need(field, sides) for field in fields if orders[field] % 2]
    return needs, total_order(problem, axis) - sum(implied)


def _end(problem: Problem, name: str, side: int) -> str:
    """As [domain] has it."""
    end = problem.description.ranges[name][side]
    return end if isinstance(end, str) else f"{end:.12g}"


def _at_boundary(problem: Problem, name: str, given: set[int]) -> list[str]:
    """`given` are the fields that stand in its conditions."""
    hole = next((hole for hole in problem.holes if hole.name == name), None)
    place = f"the hole {name}" if hole else name
    axes = hole.axes if hole else problem.domain.space
    sentences = []
    for field, field_name in enumerate(problem.fields):
        order = max(e.formula.order(axis, field) for e in problem.equations for axis in axes)
        if order >= 2 and field not in given:
            sentences.append(f"{field_name} needs a condition at {place}.")
    return sentences or [f"A condition is missing at {place}."]
