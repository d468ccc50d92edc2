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

_FIRST_TOLERANCES = (3e-4, 1e-3, 2e-3, 1e-2, 1e-2)  # by the number of axes in space
_FIRST_ALLOWANCES = (0.3, 0.7, 6.0, 30.0, 30.0)
_ROUGH = 5  # a solution that was cut short this far from the tolerance would mislead a search
_LEVEL_DEGREE = 3
_USUAL_STOPS = 8


class SolverModel:
    def __init__(self, problem: Problem, report: Report) -> None:
        self.problem, self.solver, self._report = problem, Solver(problem), report
        self.tolerance = _FIRST_TOLERANCES[len(self.solver.mesh)]
        # Far from the answer, a solution may need more work than all the rest of the fit.
        stops = len(self.solver.schedule.stops(self.tolerance)) if self.solver.schedule else 0
        self.work_limit = (
            _FIRST_ALLOWANCES[len(self.solver.mesh)]
            * max(stops / _USUAL_STOPS, 1)
            * (1 + 2 * bool(self.solver.plan.joining.points))
        )
        self.cost, self.error = math.inf, math.inf  # of the last solution
        self.was_short = False  # whether any solution failed for lack of work

    @property
    def resolution(self) -> float:
        return self.tolerance / 100

    @property
    def spent(self) -> float:
        return self.solver.work.spent

    def solve(self, values: Mapping[str, float]) -> Solution | None:
        self._report(f"Solving to {self.tolerance:.0e}{listed(values)}")
        try:
            self.solver.place(values)
        except TooManySwitches:
            return None
        mesh, attempt = self.solver.mesh, self.solver.solve(values, self.tolerance, self.work_limit)
        if attempt.solution is None or (
            self.solver.work.is_exhausted and attempt.error > _ROUGH * self.tolerance
        ):
            self.solver.mesh, self.was_short = mesh, self.was_short or self.solver.work.is_exhausted
            return None
        self.cost, self.error = attempt.cost, attempt.error
        return attempt.solution

    def resume(self, values: Mapping[str, float], solution: Solution) -> None:
        """From the mesh of an earlier solution."""
        self.solver.place(values)
        self.solver.mesh = solution.space.mesh

    def predict(self, values: Mapping[str, float], data: Measurements) -> Prediction | None:
        solution = self.solve(values)
        return None if solution is None else self.read(solution, values, data)

    def read(self, solution: Solution, values: Mapping[str, float], data: Measurements) -> Prediction:
        formulas = {name: self.problem.quantities[name].at(values) for name in data.quantities}
        with np.errstate(all="ignore"):
            solution = _levelled(solution, formulas, data)
        found: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for name, readings in data.quantities.items():
            if name not in found:
                # Quantities that were measured together share the work.
                own = {
                    n: f
                    for n, f in formulas.items()
                    if np.array_equal(data.quantities[n].points, readings.points)
                }
                with np.errstate(all="ignore"):
                    found |= zip(own, solution.expand(own, readings.points, list(values)), strict=True)
        self.solver.work.spent += len(data) * (
            1e-6 + 4e-11 * solution.steps[0].size / len(solution.space.spans)
        )
        return Prediction(
            {n: pair[0] for n, pair in found.items()}, {n: pair[1] for n, pair in found.items()}, solution
        )


def _levelled(solution: Solution, formulas: Mapping[str, Quantity], data: Measurements) -> Solution:
    """Measurements of a floating field set its level, which may drift with time."""
    plan, scales, levels = solution.space.plan, data_scales(data), {}

    def with_slope(slot: Slot, own: Sequence[Formula], points: np.ndarray) -> Iterator[np.ndarray]:
        for formula in own:
            jets = {s: jet[0] for s, jet in solution.jets(set(formula.slots), points, 1).items()}
            value, slopes = formula.linearise(points, jets)
            yield np.column_stack([value, slopes.get(slot, 0 * value)])

    for field in plan.floating:
        rows = []
        for name, formula in formulas.items():
            readings = data.quantities[name]
            slot = Slot(field, (0,) * readings.points.shape[1])
            if slot in formula.slots:
                points = readings.points
                value, slope = read([formula], points, partial(with_slope, slot), solution.panels)[0].T
                when = (
                    0 * value
                    if plan.time is None
                    else (points[:, plan.time] - solution.times[0]) / np.ptp(solution.times)
                )
                rows.append(
                    np.column_stack([when, slope / scales[name], (readings.values - value) / scales[name]])
                )
        if rows:
            when, slope, misfit = np.nan_to_num(np.vstack(rows), posinf=0, neginf=0).T
            degree = min(len(np.unique(when)) - 1, len(when) // 10, _LEVEL_DEGREE)
            levels[field] = np.linalg.lstsq(np.vander(when, degree + 1, True) * slope[:, None], misfit)[0]
    return replace(solution, levels=levels)
