"""The solver for shapes as a forward model of one experiment."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from pdeinfer.backends.common.propagation import linearised, with_findings
from pdeinfer.backends.unstructured.adaptivity import ERROR, ErrorEstimate, Goal, adapted, first_estimate
from pdeinfer.backends.unstructured.adjoint import by_spline, has_adjoint
from pdeinfer.backends.unstructured.grid import Grid
from pdeinfer.backends.unstructured.levels import with_fitted_levels
from pdeinfer.backends.unstructured.options import ADAPTIVITY, SOLVES
from pdeinfer.backends.unstructured.posterior import MeshMixture
from pdeinfer.backends.unstructured.solution import MeshSolution
from pdeinfer.backends.unstructured.solver import Solve, Solver
from pdeinfer.data.table import Measurements
from pdeinfer.errors import SolveFailed
from pdeinfer.forward import Component, Prediction, Solved
from pdeinfer.model import Problem, Quantity
from pdeinfer.model.integration.sensors import is_pointwise
from pdeinfer.model.transform import listed
from pdeinfer.observe.likelihood import data_scales
from pdeinfer.outcomes.findings import rms
from pdeinfer.priors.discrepancy import Discrepancy
from pdeinfer.progress import Report, silent

_FOR_SEARCH = Goal(ADAPTIVITY.first_error, is_firm=False, max_effort=ADAPTIVITY.search_effort)
_COLUMNS_PER_SOLVE = 10  # sensitivities that cost as much as the fields
_SAMPLE_POINTS = 512
_INTEGRAL_POINTS = 8
_LINEAR_REACH = 0.1  # the most that an unknown may change, as a share of its value, for an extrapolation
_UNRESOLVED = (
    "The mesh could not resolve the solution within its limits of size, as happens at a shock or in a very "
    "thin layer. Try a smaller or smoother problem, or --method pinn."
)


class _Fields(NamedTuple):
    values: Mapping[str, float]
    solution: MeshSolution  # at those values, with any levels that the data sets
    solve: Solve  # that it came from, as it stood or by extrapolation
    level_deviations: Sequence[np.ndarray]


@dataclass(frozen=True)
class MeshModel:
    problem: Problem
    solver: Solver
    grid: Grid
    report: Report
    patience: int = 1
    estimate: ErrorEstimate | None = None  # of the error on this grid, at some values
    centre: Solve | None = None
    is_at_fit: bool = False  # whether the estimate is at values that a fit found, and not at the guesses

    @classmethod
    def of(
        cls,
        problem: Problem,
        report: Report = silent,
        discrepancy: Discrepancy | None = None,
        accuracy: float = 1.0,
    ) -> "MeshModel":
        """The coarsest model with this accuracy at the problem's values, if there is a solution there."""
        solver = Solver(problem, discrepancy)
        model = cls(problem, solver, solver.first_grid, report)
        with suppress(SolveFailed):
            return model.meeting(Goal(min(accuracy, ADAPTIVITY.first_error)) if accuracy < 1 else _FOR_SEARCH)
        return model

    def meeting(self, goal: Goal) -> Self:
        """Adapt the grid at the problem's values. Raises `SolveFailed`."""
        self.report(f"Solving on {len(self.grid.mesh.cells):,} cells{listed(self.problem.values)}")
        grid = replace(self.grid, time_accuracy=goal.error)
        first = first_estimate(self.solver, grid, self.patience, self.report)
        return self._on(adapted(self.solver, first, goal, self.patience, self.report))

    @property
    def names(self) -> Sequence[str]:
        return list(self.solver.problem.unknowns)

    @property
    def relative_error(self) -> float:
        error = self.estimate.relative_error if self.estimate else ADAPTIVITY.first_error
        return max(error, ADAPTIVITY.least_error)

    @property
    def resolution(self) -> float:
        return min(self.relative_error, ADAPTIVITY.first_error) / 10

    def predict(self, values: Mapping[str, float], data: Measurements) -> Prediction:
        solution, solve = self._solve(values)
        formulas = {name: self.problem.quantities[name].at(values) for name in data.quantities}
        modes = self.solver.weak_form.modes
        with np.errstate(all="ignore"):
            solution, level_deviations = with_fitted_levels(solution, modes, formulas, data)
            predicted, jacobians = _at_rows(solution, formulas, data, list(values))
            errors = self._row_errors(data)
        fields = _Fields(values, solution, solve, level_deviations)
        # A measured pressure or gradient may be less accurate than the fields that drive the refinement.
        of_rows = [float(rms(errors[name])) / scale for name, scale in data_scales(data).items()]
        error_bound = max([self.relative_error, *of_rows])
        effort = solve.effort * (1 + len(solution.names) / _COLUMNS_PER_SOLVE)
        prediction = Prediction(
            values, predicted, jacobians, errors, error_bound, fields, self.is_at_fit, effort
        )
        if not has_adjoint(self.solver, formulas, data):
            return prediction
        return replace(prediction, by_spline=partial(by_spline, self.solver, solve, formulas, data))

    def centred(self, prediction: Prediction) -> Self:
        """An unknown function gains detail as it is fitted, so its error is estimated at every centre."""
        solve = prediction.fields.solve
        if any(function.coefficients for function in self.problem.functions.values()):
            with suppress(SolveFailed):
                return replace(self, grid=solve.grid, centre=solve, estimate=self._estimate_for(solve))
        return replace(self, grid=solve.grid, centre=solve)

    def refined(self, prediction: Prediction) -> Self | None:
        """Estimate the error at the prediction's values. If that was done before, lower it by a stride."""
        solve = prediction.fields.solve
        try:
            coarse = self._estimate_for(solve)
        except SolveFailed:
            return None
        goal = Goal(ADAPTIVITY.first_error, is_firm=False)
        if self.is_at_fit:
            lower = coarse.relative_error / ADAPTIVITY.stride
            error = float(np.clip(lower, ADAPTIVITY.least_error, ADAPTIVITY.first_error))
            goal = Goal(error, max_effort=ADAPTIVITY.fit_effort)
        fine = adapted(self.solver, coarse, goal, self.patience, self.report)
        if fine is coarse and self.is_at_fit:
            return None
        return replace(self._on(fine), is_at_fit=True, centre=solve if fine is coarse else fine.solve)

    def relaxed(self) -> Self:
        return replace(self, patience=SOLVES.relaxation * self.patience)

    def propagate(
        self, components: Sequence[Component], noise: Mapping[str, float], rng: np.random.Generator
    ) -> list[Solved]:
        """Linearise the fields about each component, and add the estimate of their numerical error."""
        heaviest = max(components, key=lambda component: component.weight).fields
        estimate = self.estimate or self._estimate_for(heaviest.solve)
        uncertain = estimate.added_to(heaviest.solution).with_level_sensitivities(heaviest.level_deviations)
        errors = _typical_errors(self.problem.at(heaviest.values), uncertain)
        for name, size in zip(self.problem.fields, heaviest.solve.sizes.tolist(), strict=True):
            errors[name] = max(errors[name], ADAPTIVITY.least_error * size)
        posterior = linearised(
            MeshMixture, self.problem, components, errors, noise, self.solver.discrepancy, rng
        )
        posterior = posterior.with_error(estimate.added_to)
        is_resolved = estimate.relative_error <= ADAPTIVITY.unresolved_error
        return [with_findings(posterior, () if is_resolved else (_UNRESOLVED,))]

    def _row_errors(self, data: Measurements) -> dict[str, np.ndarray]:
        """They change little with the unknowns, so those of the estimate's own solution serve."""
        if not self.estimate:
            return {name: np.zeros_like(values) for name, values in data.values.items()}
        formulas = {
            name: self.problem.quantities[name].at(self.estimate.solve.values) for name in data.quantities
        }
        _, by_error = _at_rows(self.estimate.as_sensitivity, formulas, data, [ERROR])
        return {name: np.nan_to_num(column[:, 0]) for name, column in by_error.items()}

    def _on(self, estimate: ErrorEstimate) -> Self:
        return replace(self, grid=estimate.solve.grid, estimate=estimate, centre=estimate.solve)

    def _estimate_for(self, solve: Solve) -> ErrorEstimate:
        if self.estimate and self.estimate.solve.values == solve.values:
            return self.estimate
        return ErrorEstimate.of(self.solver, solve, self.patience)

    def _solve(self, values: Mapping[str, float]) -> tuple[MeshSolution, Solve]:
        self.report(f"Solving on {len(self.grid.mesh.cells):,} cells{listed(values)}")
        centre = self.centre
        if centre and (solution := self._extrapolated(centre, values)):
            return solution, centre
        near = centre.solution if centre else None
        solve = self.solver.solve(values, self.grid, near, self.patience, with_sensitivities=True)
        return solve.solution, solve

    def _extrapolated(self, centre: Solve, values: Mapping[str, float]) -> MeshSolution | None:
        """The centre's solution to first order, if the second order is well within the numerical error."""
        solution = centre.solution
        if solution.names != self.solver.names:
            return None
        before = np.array([centre.values[name] for name in solution.names])
        changes = np.array([values[name] for name in solution.names]) - before
        relative_change = np.max(np.abs(changes) / (np.abs(before) + np.abs(changes) + 1e-300), initial=0)
        fields = list(self.solver.controlled)
        shifts = (np.abs(solution.values[:, -1][:, fields, :, 1:]) @ np.abs(changes)).max(axis=(0, 2))
        shift = np.max(shifts / centre.sizes[fields])
        if relative_change > _LINEAR_REACH or shift * max(shift, relative_change) > self.resolution:
            return None
        return solution.shifted(changes)


def _at_rows(
    solution: MeshSolution, formulas: Mapping[str, Quantity], data: Measurements, variables: list[str]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Each quantity at its rows, and its derivatives there by the variables."""
    values, jacobians = {}, {}
    for names in data.together():
        points = data.quantities[names[0]].points
        expansions = solution.expand({name: formulas[name] for name in names}, points, variables)
        for name, expansion in zip(names, expansions, strict=True):
            values[name], jacobians[name] = expansion
    return values, jacobians


def _typical_errors(problem: Problem, solution: MeshSolution) -> dict[str, float]:
    """The root mean square of each quantity's error, from `ERROR` and the sensitivities after it.

    It covers the places where the estimate of the numerical error changes sign.
    """
    points = problem.extent.sample(_SAMPLE_POINTS)
    first = solution.names.index(ERROR)
    errors = {}
    with np.errstate(all="ignore"):
        for is_cheap, count in ((True, _SAMPLE_POINTS), (False, _INTEGRAL_POINTS)):
            names = [
                name for name, quantity in problem.quantities.items() if is_pointwise(quantity) == is_cheap
            ]
            quantities = {name: problem.quantities[name] for name in names}
            expansions = solution.expand(quantities, points[:count], list(solution.names))
            for name, (_, jacobian) in zip(names, expansions, strict=True):
                errors[name] = float(rms(np.linalg.norm(jacobian[:, first:], axis=1)))
    return errors
