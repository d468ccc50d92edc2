"""The solver as a model of the measurements."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.backends.galerkin.solver import Solver
from pdeinfer.data.table import Measurements
from pdeinfer.model import Formula, Problem, Quantity, Slot, read
from pdeinfer.model.symbolic.switches import TooManySwitches
from pdeinfer.model.transform import listed
from pdeinfer.observe.likelihood import Prediction, data_scales
from pdeinfer.progress import Report

# These two are indexed by the number of axes in space.
_FIRST_TOLERANCES = (3e-4, 1e-3, 2e-3, 1e-2, 1e-2)
_FIRST_WORK_LIMITS = (0.3, 0.7, 6.0, 30.0, 30.0)
_USUAL_STOPS = 8  # times at which the time stepping must stop; more of them raise the work limit
_JUMP_WORK_FACTOR = 3  # for a problem with jump conditions
_TOO_ROUGH = 5  # a solution that was cut short with an error of so many tolerances would mislead a search
# The work of predicting one row: a fixed part, and a part for each coefficient of one element.
_WORK_PER_ROW = 1e-6
_WORK_PER_COEFFICIENT = 4e-11
_MOST_LEVEL_DEGREE = 3
_ROWS_PER_LEVEL_DEGREE = 10


class SolverModel:
    """The predictions of one experiment. Callers change `tolerance` and `work_limit` as the fit proceeds."""

    def __init__(self, problem: Problem, report: Report) -> None:
        self.problem = problem
        self.solver = Solver(problem)
        self._report = report
        self.tolerance = _FIRST_TOLERANCES[len(self.solver.mesh)]
        self.work_limit = self._first_work_limit()
        self.cost = math.inf  # the work of the last solution
        self.error = math.inf  # and its estimated error
        self.has_hit_work_limit = False  # whether any solution failed for that reason

    def _first_work_limit(self) -> float:
        """Far from the answer, a solution without a limit may take more work than all the rest of the fit."""
        solver = self.solver
        stops = len(solver.schedule.stops(self.tolerance)) if solver.schedule else 0
        work_limit = _FIRST_WORK_LIMITS[len(solver.mesh)] * max(stops / _USUAL_STOPS, 1)
        if solver.plan.coupling.points:
            work_limit *= _JUMP_WORK_FACTOR
        return work_limit

    @property
    def resolution(self) -> float:
        return self.tolerance / 100

    @property
    def spent(self) -> float:
        return self.solver.work.spent

    def solve(self, values: Mapping[str, float]) -> Solution | None:
        """The solution at these values of the unknowns, or None if there is none within the work limit."""
        self._report(f"Solving to {self.tolerance:.0e}{listed(values)}")
        try:
            self.solver.place(values)
        except TooManySwitches:
            return None
        earlier_mesh = self.solver.mesh
        attempt = self.solver.solve(values, self.tolerance, self.work_limit)
        was_cut_short = self.solver.work.is_exhausted
        if attempt.solution is None or (was_cut_short and attempt.error > _TOO_ROUGH * self.tolerance):
            self.solver.mesh = earlier_mesh
            if was_cut_short:
                self.has_hit_work_limit = True
            return None
        self.cost = attempt.cost
        self.error = attempt.error
        return attempt.solution

    def resume(self, values: Mapping[str, float], solution: Solution) -> None:
        """Go back to the mesh of an earlier solution."""
        self.solver.place(values)
        self.solver.mesh = solution.space.mesh

    def predict(self, values: Mapping[str, float], data: Measurements) -> Prediction | None:
        solution = self.solve(values)
        return None if solution is None else self.read(solution, values, data)

    def read(self, solution: Solution, values: Mapping[str, float], data: Measurements) -> Prediction:
        """Evaluate the measured quantities and their Jacobians at the points of the data."""
        formulas = {name: self.problem.quantities[name].at(values) for name in data.quantities}
        with np.errstate(all="ignore"):
            solution = _with_fitted_levels(solution, formulas, data)
        predicted: dict[str, np.ndarray] = {}
        jacobians: dict[str, np.ndarray] = {}
        for name, readings in data.quantities.items():
            if name in predicted:
                continue
            # Quantities that were measured together share the work.
            together = {
                other: formula
                for other, formula in formulas.items()
                if np.array_equal(data.quantities[other].points, readings.points)
            }
            with np.errstate(all="ignore"):
                expansions = solution.expand(together, readings.points, list(values))
                for other, (value, jacobian) in zip(together, expansions, strict=True):
                    predicted[other] = value
                    jacobians[other] = jacobian
        work_per_row = _WORK_PER_COEFFICIENT * solution.steps[0].size / len(solution.space.spans)
        self.solver.work.spent += len(data) * (_WORK_PER_ROW + work_per_row)
        return Prediction(predicted, jacobians, solution)


def _with_fitted_levels(solution: Solution, formulas: Mapping[str, Quantity], data: Measurements) -> Solution:
    """Fit the level of each field that is defined only up to a constant, such as a pressure.

    The level is a polynomial in time, fitted to the measurements by linear least squares.
    """
    scales = data_scales(data)
    levels = {}
    for field in solution.space.plan.floating:
        blocks = []
        for name, formula in formulas.items():
            readings = data.quantities[name]
            points = readings.points
            slot = Slot(field, (0,) * points.shape[1])
            if slot not in formula.slots:
                continue
            evaluate = partial(_values_and_derivatives, solution, slot)
            value, derivative = read([formula], points, evaluate, solution.panels)[0].T
            residual = readings.values - value
            time_axis = solution.space.plan.time
            if time_axis is None:
                time = 0 * value
            else:
                time = (points[:, time_axis] - solution.times[0]) / np.ptp(solution.times)
            blocks.append(np.column_stack([time, derivative / scales[name], residual / scales[name]]))
        if blocks:
            time, derivative, residual = np.nan_to_num(np.vstack(blocks), posinf=0, neginf=0).T
            degree = min(len(np.unique(time)) - 1, len(time) // _ROWS_PER_LEVEL_DEGREE, _MOST_LEVEL_DEGREE)
            design = np.vander(time, degree + 1, increasing=True) * derivative[:, None]
            levels[field] = np.linalg.lstsq(design, residual)[0]
    return replace(solution, levels=levels)


def _values_and_derivatives(
    solution: Solution, slot: Slot, formulas: Sequence[Formula], points: np.ndarray
) -> Iterator[np.ndarray]:
    """For each formula, its values beside its derivatives with respect to `slot`."""
    for formula in formulas:
        jets = solution.jets(set(formula.slots), points, 1)
        value, derivatives = formula.linearise(points, {key: jet[0] for key, jet in jets.items()})
        yield np.column_stack([value, derivatives.get(slot, 0 * value)])
