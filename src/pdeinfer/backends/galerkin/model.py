"""The solver as a forward model of one experiment."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pdeinfer.backends.common.propagation import linearised, with_findings
from pdeinfer.backends.galerkin.accuracy import UNRESOLVED, Accuracy
from pdeinfer.backends.galerkin.levels import with_fitted_levels
from pdeinfer.backends.galerkin.options import MESHES
from pdeinfer.backends.galerkin.posterior import TensorMixture
from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.backends.galerkin.solver import Solve, Solver, extrapolated
from pdeinfer.data.table import Measurements
from pdeinfer.errors import SolveFailed
from pdeinfer.forward import Component, Prediction, Solved
from pdeinfer.model import Problem
from pdeinfer.model.transform import listed
from pdeinfer.observe.likelihood import data_scales
from pdeinfer.priors.discrepancy import Discrepancy
from pdeinfer.progress import Report, silent


class _Fields(NamedTuple):
    values: Mapping[str, float]
    solution: Solution  # at those values, with any levels that the data sets
    solve: Solve  # that it came from, as it stood or by extrapolation


@dataclass(frozen=True)
class GalerkinModel:
    problem: Problem
    solver: Solver
    tolerance: float
    max_iterations: float  # on each mesh of a solve
    report: Report
    centre: Solve | None = None
    accuracy: Accuracy | None = None  # from the last comparison of two grids

    @classmethod
    def of(
        cls,
        problem: Problem,
        report: Report = silent,
        discrepancy: Discrepancy | None = None,
        accuracy: float = 1.0,
    ) -> "GalerkinModel":
        """The coarsest model that has this accuracy. Raises `NotApplicable` if the solver does not apply."""
        solver = Solver(problem, discrepancy)
        tolerance = min(MESHES.first_tolerances[len(solver.plan.space)], accuracy)
        layout = solver.first_grid.layout
        stops = len(layout.stops(tolerance)) if layout.schedule else 0
        max_iterations = max(MESHES.first_iterations, MESHES.iterations_per_stop * stops)
        return cls(problem, solver, tolerance, max_iterations, report)

    @property
    def names(self) -> Sequence[str]:
        return list(self.solver.problem.unknowns)

    @property
    def resolution(self) -> float:
        return self.tolerance / 100

    def predict(self, values: Mapping[str, float], data: Measurements) -> Prediction:
        _, solution, solve = self._solve(values)
        formulas = {name: self.problem.quantities[name].at(values) for name in data.quantities}
        predicted = {}
        jacobians = {}
        with np.errstate(all="ignore"):
            solution = with_fitted_levels(solution, formulas, data)
            for names in data.together():
                points = data.quantities[names[0]].points
                expansions = solution.expand({name: formulas[name] for name in names}, points, list(values))
                for name, expansion in zip(names, expansions, strict=True):
                    predicted[name], jacobians[name] = expansion
        scales = data_scales(data)
        errors = {name: np.full(len(rows), solve.error * scales[name]) for name, rows in predicted.items()}
        return Prediction(values, predicted, jacobians, errors, solve.error, _Fields(values, solution, solve))

    def centred(self, prediction: Prediction) -> Self:
        return replace(self, centre=prediction.fields.solve)

    def refined(self, prediction: Prediction, finest: float = MESHES.finest_tolerance) -> Self | None:
        """Tighten the tolerance once, and again for as long as that changes the fields by much."""
        values, solution, solve = prediction.fields
        model = self._tightened(replace(solve, values=values, solution=solution), finest)
        while model and model.centre and model.accuracy and model.accuracy.relative_error > UNRESOLVED / 3:
            finer = model._tightened(model.centre, finest)
            if finer is None:
                break
            model = finer
        return model

    def relaxed(self) -> Self:
        return replace(self, max_iterations=MESHES.relaxation * self.max_iterations)

    def propagate(
        self, components: Sequence[Component], noise: Mapping[str, float], rng: np.random.Generator
    ) -> list[Solved]:
        """Linearise the fields about the solution of each component."""
        heaviest = max(components, key=lambda component: component.weight)
        accuracy = self.accuracy or Accuracy.of(self.problem, heaviest.fields.solve)
        discrepancy = self.solver.first_grid.layout.discrepancy
        posterior = linearised(
            TensorMixture, self.problem, components, accuracy.errors, noise, discrepancy, rng
        )
        return [with_findings(posterior, accuracy.warnings)]

    def _solve(self, values: Mapping[str, float]) -> _Fields:
        self.report(f"Solving to {self.tolerance:.0e}{listed(values)}")
        centre = self.centre
        max_iterations = self.max_iterations
        if centre:
            if centre.tolerance <= self.tolerance and (solution := extrapolated(centre, values)):
                return _Fields(values, solution, centre)
            max_iterations = max(max_iterations, MESHES.iterations_over_centre * centre.iterations)
        solve = self.solver.solve(values, self.tolerance, centre, max_iterations)
        return _Fields(values, solve.solution, solve)

    def _tightened(self, coarse: Solve, finest: float) -> Self | None:
        """The model at the next tolerance, centred on the same values. None if that cannot be reached."""
        has_missed_tolerance = coarse.error > MESHES.missed * self.tolerance
        if self.tolerance <= finest or coarse.effort > MESHES.much_effort or has_missed_tolerance:
            return None
        stride = MESHES.long_stride if coarse.effort < MESHES.little_effort else MESHES.short_stride
        tolerance = max(self.tolerance / stride, finest)
        self.report(f"Solving to {tolerance:.0e}{listed(coarse.values)}")
        try:
            fine = self.solver.solve(coarse.values, tolerance, coarse)
        except SolveFailed:
            return None
        with_same_levels = replace(fine, solution=replace(fine.solution, levels=coarse.solution.levels))
        accuracy = Accuracy.of(self.problem, with_same_levels, coarse)
        # At a singularity, finer grids go on differing as much as coarser ones, and only take longer.
        if self.accuracy and accuracy.relative_error > max(self.accuracy.relative_error / 2, UNRESOLVED / 3):
            return None
        return replace(self, tolerance=tolerance, centre=fine, accuracy=accuracy)
