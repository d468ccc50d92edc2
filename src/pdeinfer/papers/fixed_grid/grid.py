"""Continuous polynomials on elements of equal size, and a solution made of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import NdBSpline

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.galerkin.discretisation.basis import Splines
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Formula, Problem
from pdeinfer.model.analysis.structure import given_value

_MAX_NUMBERS = 4e8  # in a solution
_MAX_NUMBERS_PER_AXIS = 4000
_DEFAULT_STEPS = 100


def refusal(reason: str) -> InputError:
    return InputError(
        f"this recipe of finite elements does not apply: {reason}. Leave it out to use the solver."
    )


class Line:
    """Lagrange elements along one coordinate, as the B-splines whose knots have full multiplicity."""

    def __init__(self, problem: Problem, axis: int, elements: int, degree: int, highest_degree: int) -> None:
        """The quadrature is exact for advection in elements of the highest degree."""
        name = problem.coordinates[axis]
        breaks = np.linspace(*problem.domain[name], elements + 1)
        multiplicities = np.full(elements - 1, degree)
        self.degree = degree
        self.basis = Splines(breaks, degree, multiplicities, math.ceil(1.5 * highest_degree))
        self.knots = np.repeat(breaks, [degree + 1, *multiplicities, degree + 1])
        # On a periodic axis, the last B-spline shares its degree of freedom with the first.
        self.size = self.basis.size - 1 if name in problem.periodic else self.basis.size
        self.dof_of = np.arange(self.basis.size) % self.size  # each B-spline
        self.nodes = np.linspace(breaks[0], breaks[-1], self.basis.size)[: self.size]

    def values(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        """Return a derivative of each degree of freedom's function, as [points, functions]."""
        return self.basis.values(x, order) @ np.eye(self.size)[self.dof_of]


class Marching:
    """What both schemes need of a problem: its elements, its steps in time and its initial values."""

    def __init__(self, problem: Problem, elements: int, degree: int, step: float | None) -> None:
        try:
            plan = Plan.of(problem)
        except NotApplicable as error:
            raise refusal(error.reason) from None
        if plan.time is None or not plan.space or any(any(slot.orders) for slot in plan.state_slots):
            raise refusal("it needs space and time, and equations of first order in time")
        self.problem = problem
        self.plan = plan
        self.time = plan.time

        start, end = problem.domain[problem.coordinates[plan.time]]
        steps = _DEFAULT_STEPS if step is None else max((end - start) / step - 1e-9, 1)
        numbers = (steps + 1) * len(problem.fields) * (elements * degree + 1.0) ** len(plan.space)
        if numbers > _MAX_NUMBERS or elements * degree > _MAX_NUMBERS_PER_AXIS:
            raise refusal("its solution is over the limit of 400 million numbers, or 4,000 along one axis")
        self.times = np.linspace(start, end, math.ceil(steps) + 1)
        self.step = float(self.times[1] - self.times[0])
        self.initial_values = dict(map(self.given, plan.initial_conditions))

        # Taylor and Hood's pairing: a pressure is one degree lower.
        degrees = [
            degree - 1 if field in plan.multipliers else degree for field in range(len(problem.fields))
        ]
        lines_by_degree = {
            field_degree: [Line(problem, axis, elements, field_degree, degree) for axis in plan.space]
            for field_degree in set(degrees)
        }
        self.lines = [lines_by_degree[field_degree] for field_degree in degrees]

    def given(self, index: int) -> tuple[int, Formula]:
        """Return the field that a condition sets, and its value. Refuse any other kind of condition."""
        condition = self.problem.relations[index]
        field_and_value = given_value(condition)
        if not field_and_value:
            raise refusal(f"{quoted(condition.text)} does not give a field's value")
        return field_and_value

    def coordinates(self, lines: Sequence[np.ndarray], time: float) -> list[np.ndarray]:
        """Return the coordinates, shaped to broadcast over a grid in space."""
        coordinates = list(np.ix_(*lines))
        coordinates.insert(self.time, np.array(time))
        return coordinates

    def solution(self, coefficients: Sequence[np.ndarray]) -> "Piecewise":
        """Build the solution from each field's B-spline coefficients, which are [times, *functions]."""
        time_knots = np.r_[self.times[0], self.times, self.times[-1]]
        knots = [(time_knots, *(line.knots for line in lines)) for lines in self.lines]
        return Piecewise((self.time, *self.plan.space), tuple(knots), tuple(coefficients))


@dataclass(frozen=True)
class Piecewise:
    """Fields that are polynomials in each element, and linear in time between steps."""

    order: tuple[int, ...]  # the coordinate of each axis of the arrays
    knots: tuple[tuple[np.ndarray, ...], ...]  # by field and axis
    coefficients: tuple[np.ndarray, ...]

    @cached_property
    def splines(self) -> list[NdBSpline]:
        splines = []
        for knots, coefficients in zip(self.knots, self.coefficients, strict=True):
            degrees = [len(line) - size - 1 for line, size in zip(knots, coefficients.shape, strict=True)]
            splines.append(NdBSpline(knots, coefficients, tuple(degrees)))
        return splines

    def evaluate(self, formulas: Sequence[Formula], points: np.ndarray) -> np.ndarray:
        """Return the values, as [formulas, points]."""
        reordered = points[:, self.order]
        jets = {}
        for slot in {slot for formula in formulas for slot in formula.slots}:
            jets[slot] = self.splines[slot.field](reordered, nu=[slot.orders[axis] for axis in self.order])
        return np.array([formula(points, jets) for formula in formulas])
