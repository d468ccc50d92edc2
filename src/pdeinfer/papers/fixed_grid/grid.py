"""Continuous polynomials on even elements, and a solution made of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import NdBSpline

from pdeinfer.backends.galerkin.discretisation.basis import Splines
from pdeinfer.backends.galerkin.formulation.impulses import NotApplicable
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Formula, Problem
from pdeinfer.model.analysis.structure import given_value

MOST_NUMBERS = 4e8  # in a solution


def refusal(reason: str) -> InputError:
    return InputError(
        f"this recipe of finite elements does not apply: {reason}. Leave it out to use the solver."
    )


class Line:
    """Along one coordinate. B-splines with knots of full multiplicity span Lagrange's elements."""

    def __init__(self, problem: Problem, axis: int, elements: int, degree: int, highest: int) -> None:
        """The quadrature is exact for advection in elements of the `highest` degree."""
        name = problem.coordinates[axis]
        breaks = np.linspace(*problem.domain[name], elements + 1)
        self.basis = Splines(breaks, degree, np.full(elements - 1, degree), math.ceil(1.5 * highest))
        self.degree, self.knots = (
            degree,
            np.repeat(breaks, [degree + 1, *[degree] * (elements - 1), degree + 1]),
        )
        self.size = self.basis.size - (name in problem.periodic)
        self.owners = np.arange(self.basis.size) % self.size  # the last function of a period is its first
        self.nodes = np.linspace(breaks[0], breaks[-1], self.basis.size)[: self.size]

    def values(self, x: np.ndarray, order: int = 0) -> np.ndarray:
        return self.basis.values(x, order) @ np.eye(self.size)[self.owners]


class Marching:
    """What both schemes need of a problem: its axes, its steps in time and its start."""

    def __init__(self, problem: Problem, elements: int, degree: int, step: float | None) -> None:
        try:
            self.plan = plan = Plan.of(problem)
        except NotApplicable as error:
            raise refusal(error.reason) from None
        if plan.time is None or not plan.space or any(any(slot.orders) for slot in plan.state_slots):
            raise refusal("it needs space and time, and equations of first order in time")
        self.problem, self.time = problem, plan.time
        start, end = problem.domain[problem.coordinates[plan.time]]
        count = 100 if step is None else max((end - start) / step - 1e-9, 1)
        size = (count + 1) * len(problem.fields) * (elements * degree + 1.0) ** len(plan.space)
        if size > MOST_NUMBERS or elements * degree > 4000:
            raise refusal("its solution is over the limit of 400 million numbers, or 4,000 along one axis")
        self.times = np.linspace(start, end, math.ceil(count) + 1)
        self.step = float(self.times[1] - self.times[0])
        self.starts = dict(map(self.given, plan.initial_conditions))
        degrees = [degree - (field in plan.multipliers) for field in range(len(problem.fields))]
        lines = {
            own: [Line(problem, axis, elements, own, degree) for axis in plan.space] for own in set(degrees)
        }
        self.lines = [lines[own] for own in degrees]

    def given(self, index: int) -> tuple[int, Formula]:
        if not (found := given_value(self.problem.relations[index])):
            raise refusal(f"{quoted(self.problem.relations[index].text)} does not give a field's value")
        return found

    def coordinates(self, lines: Sequence[np.ndarray], time: float) -> list[np.ndarray]:
        """To broadcast over a grid in space."""
        found = list(np.ix_(*lines))
        found.insert(self.time, np.array(time))
        return found

    def solution(self, coefficients: Sequence[np.ndarray]) -> "Piecewise":
        """From each field's coefficients, as [times, *functions]."""
        times = np.r_[self.times[0], self.times, self.times[-1]]
        knots = tuple((times, *(line.knots for line in lines)) for lines in self.lines)
        return Piecewise((self.time, *self.plan.space), knots, tuple(coefficients))


@dataclass(frozen=True)
class Piecewise:
    """Fields that are polynomials in each element, and straight between steps."""

    order: tuple[int, ...]  # the coordinate of each axis of the arrays
    knots: tuple[tuple[np.ndarray, ...], ...]  # by field and axis
    coefficients: tuple[np.ndarray, ...]

    @cached_property
    def splines(self) -> list[NdBSpline]:
        return [
            NdBSpline(
                knots, own, tuple(len(line) - size - 1 for line, size in zip(knots, own.shape, strict=True))
            )
            for knots, own in zip(self.knots, self.coefficients, strict=True)
        ]

    def evaluate(self, formulas: Sequence[Formula], points: np.ndarray) -> np.ndarray:
        """[formulas, points]"""
        slots, turned = {slot for formula in formulas for slot in formula.slots}, points[:, self.order]
        jets = {s: self.splines[s.field](turned, nu=[s.orders[axis] for axis in self.order]) for s in slots}
        return np.array([formula(points, jets) for formula in formulas])
