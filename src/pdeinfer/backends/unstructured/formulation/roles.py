"""Which equation belongs to which field, and what kind of field each is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.unstructured.formulation.variables import Axes
from pdeinfer.errors import quoted
from pdeinfer.model import Problem, Slot

_MAX_ORDER = 2  # in space, and in time


@dataclass(frozen=True)
class Roles:
    equations: tuple[int, ...]  # the one that each field's test functions multiply
    diffusive: tuple[int, ...]  # the fields whose equations have their second derivatives
    # The fields that enforce a constraint, as a pressure does. They get one degree less (Taylor and Hood).
    multipliers: tuple[int, ...]
    time_orders: tuple[int, ...]  # of each field's highest derivative

    @property
    def controlled(self) -> tuple[int, ...]:
        """The fields whose error is measured. That of a multiplier follows theirs."""
        return tuple(field for field in range(len(self.equations)) if field not in self.multipliers)

    @classmethod
    def of(cls, problem: Problem, axes: Axes) -> Self:
        """Raises `NotApplicable` unless continuous elements suit the equations."""
        _check_form(problem, axes)
        fields = range(len(problem.fields))
        slots = [equation.formula.slots for equation in problem.equations]
        scores = np.array([[_score(field, of_equation, axes) for of_equation in slots] for field in fields])
        equations = tuple(linear_sum_assignment(scores, maximize=True)[1].tolist())

        def order(field: int, owner: int) -> int:
            """In space, of a field in the equation of another. It is -1 if the field is absent."""
            present = [slot for slot in slots[equations[owner]] if slot.field == field]
            return max(map(axes.space_order, present), default=-1)

        all_slots = [slot for of_equation in slots for slot in of_equation]
        time_orders = tuple(
            max((axes.time_order(slot) for slot in all_slots if slot.field == field), default=0)
            for field in fields
        )
        diffusive = tuple(field for field in fields if order(field, field) == 2)
        multipliers = tuple(
            field
            for field in fields
            if order(field, field) <= 0
            and any(order(field, other) == order(other, field) == 1 for other in diffusive)
        )
        for field in set(fields) - {*diffusive, *multipliers}:
            partners = [other for other in fields if other != field and order(other, field) > 0]
            if order(field, field) < 0 or any(order(field, other) > 0 for other in partners):
                raise NotApplicable(
                    f"on a mesh, {problem.fields[field]} needs an equation of second order, or one that "
                    "carries it along a flow"
                )
        return cls(equations, diffusive, multipliers, time_orders)


def _check_form(problem: Problem, axes: Axes) -> None:
    if len(problem.equations) != len(problem.fields):
        raise NotApplicable("it needs as many equations as fields")
    for relation in problem.relations:
        for slot in relation.formula.slots:
            if max(axes.space_order(slot), axes.time_order(slot)) > _MAX_ORDER:
                raise NotApplicable(
                    f"on a mesh, derivatives go up to the second, and {quoted(relation.text)} has a higher "
                    "one. Add a field for the second derivative, with an equation that defines it"
                )


def _score(field: int, slots: Sequence[Slot], axes: Axes) -> int:
    """How well an equation suits a field: by its diffusion along each axis, its rate, and its presence."""
    present = [slot for slot in slots if slot.field == field]
    diffusion_axes = sum(any(slot.orders[axis] == 2 for slot in present) for axis in axes.space)
    has_rate = any(axes.time_order(slot) for slot in present)
    return 4 * diffusion_axes + 2 * has_rate + bool(present)
