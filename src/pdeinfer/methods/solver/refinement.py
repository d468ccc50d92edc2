"""Tighten the solver's tolerance, and estimate each grid's error by its difference from the next."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.diagnose.accuracy import worst_relative_error
from pdeinfer.methods.solver.model import SolverModel
from pdeinfer.model import Formula, Problem
from pdeinfer.model.places import anywhere
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.likelihood import Likelihood
from pdeinfer.outcomes.findings import rms
from pdeinfer.uncertainty.assessment import COST_TOLERANCE, movement

# A fit is refined until the numerical error moves its estimates by less than one of these.
_SHARE_OF_SD = 0.1
_SHARE_OF_VALUE = 1e-5

# Errors and tolerances, as shares of the fields' ranges.
_TARGET_ERROR = 1e-5  # for a solution without data; it loosens up to a hundredfold as the work grows
_FINEST_TOLERANCE = 1e-8
_UNRESOLVED = 1e-2
_LEAST_SPREAD = 1e-5  # of a quantity, as a share of its root mean square
_SAFETY_FACTOR = 5  # on the ratio of the errors of two grids
_DISCOUNT = 0.1  # on the solver's own estimate of its error, once two grids have been compared

# Amounts of work for one solution.
_NEGLIGIBLE_WORK = 0.05  # above it, the target error loosens
_CHEAP = 0.5  # below it, the tolerance falls by the long stride
COSTLY = 15.0  # above it, the tolerance falls no further
_LONG_STRIDE = 30
_SHORT_STRIDE = 8
_CHECK_WORK = 30  # times the work of the last solution

_SAMPLE_POINTS = 1024
_INTEGRAL_POINTS = 16


@dataclass(frozen=True)
class Accuracy:
    """The estimated numerical error of a solution."""

    errors: dict[str, float]  # of each quantity, as a root mean square
    relative_error: float  # the largest of any field, over its range

    @classmethod
    def of(
        cls,
        problem: Problem,
        model: SolverModel,
        fine: Solution,
        coarse: Solution | None = None,
        coarse_tolerance: float = 0.0,
    ) -> "Accuracy":
        """Estimate the error of `fine` from its difference from `coarse`, and from the solver's estimate.

        The two solutions may share a mesh, so their difference alone would not do.
        """
        field_count = len(problem.fields)
        field_sizes = fine.sizes[-1]
        values = _sampled(problem, fine)
        differences = rms(values - _sampled(problem, coarse)) if coarse else np.zeros(len(values))
        relative_differences = np.delete(differences[:field_count] / field_sizes, fine.space.plan.multipliers)

        deviations = values - np.nanmedian(values, axis=1, keepdims=True)
        spreads = np.hypot(rms(deviations), _LEAST_SPREAD * rms(values))
        spreads[:field_count] += field_sizes / 10
        by_solver = model.error * spreads
        if coarse:
            by_solver = by_solver * _DISCOUNT
        by_difference = differences * _error_ratio(model.error, coarse_tolerance or 1)
        errors = np.hypot(by_difference, by_solver)
        return cls(
            dict(zip(problem.quantities, errors.tolist(), strict=True)),
            max(relative_differences.max(), model.error),
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        warning = (
            "The solver could not resolve the solution within its limits of size, as happens at a shock or a "
            "singularity. Try a shorter domain, or --method pinn."
        )
        return (warning,) if self.relative_error > _UNRESOLVED else ()


def _error_ratio(fine_error: float, coarse_tolerance: float) -> float:
    """A cautious estimate of the fine grid's error over the coarse grid's."""
    return min(_SAFETY_FACTOR * fine_error / coarse_tolerance, 1)


def _sampled(problem: Problem, solution: Solution) -> np.ndarray:
    """Every quantity at fixed points, as [quantities, points]."""
    points = anywhere(problem, _SAMPLE_POINTS)
    quantities = problem.quantities.values()
    formulas = [quantity for quantity in quantities if isinstance(quantity, Formula)]
    formula_values = iter(solution.evaluate(formulas, points))
    rows = []
    for quantity in quantities:
        if isinstance(quantity, Formula):
            values = next(formula_values)
        else:
            # An integral costs hundreds of evaluations for each point, and varies less.
            values = solution.evaluate([quantity], points[:_INTEGRAL_POINTS])
        rows.append(np.resize(values, len(points)))
    return np.array(rows)


def refine_solution(
    problem: Problem, model: SolverModel, solution: Solution, asked: float | None = None
) -> tuple[Solution, Accuracy]:
    """Refine a solution until its relative error is the one `asked` for, or one that suits its cost."""

    def is_rough(solution: Solution, accuracy: Accuracy) -> bool:
        if not asked:
            loosening = np.clip(model.cost / _NEGLIGIBLE_WORK, 1, 10) ** 2
            return bool(accuracy.relative_error > _TARGET_ERROR * loosening)
        if accuracy.relative_error > _UNRESOLVED:
            return True
        return worst_relative_error(problem, solution.evaluate, accuracy.errors) > asked

    finest = min(asked or 1, 10 * _FINEST_TOLERANCE) / 10
    accuracy = Accuracy.of(problem, model, solution)
    while is_rough(solution, accuracy):
        coarse_tolerance = tighten(model, finest=finest)
        if not coarse_tolerance:
            break
        finer = model.solve(problem.values)
        if finer is None:
            model.tolerance = coarse_tolerance
            break
        accuracy = Accuracy.of(problem, model, finer, solution, coarse_tolerance)
        solution = finer
    return solution, accuracy


def refine_fit(
    problem: Problem, models: Sequence[SolverModel], likelihood: Likelihood, point: Point
) -> tuple[Point, dict[str, np.ndarray], list[Accuracy]]:
    """Refine the grids and fit again, until their errors hardly move the optimum.

    Returns that optimum, each row's change from the grids before, and the accuracy of each experiment.
    """
    transform = likelihood.transform

    def accuracies_at(fine: Point, coarse: Point | None, coarse_tolerance: float) -> list[Accuracy]:
        experiments = problem.at(transform.values(fine.z)).experiments
        coarse_solutions = coarse.state.fields if coarse else [None] * len(models)
        return [
            Accuracy.of(experiment, model, fine_solution, coarse_solution, coarse_tolerance)
            for experiment, model, fine_solution, coarse_solution in zip(
                experiments, models, fine.state.fields, coarse_solutions, strict=True
            )
        ]

    first_error = max(model.error for model in models)
    errors = {
        name: np.full(len(values), first_error * likelihood.scales[name])
        for name, values in point.state.values.items()
    }
    accuracies = accuracies_at(point, None, 0.0)
    while coarse_tolerance := tighten(*models):
        if _whitened_norm(errors, likelihood, point) < 1:
            # The error is lost in the noise already, so a check on it is not worth a long wait.
            for model in models:
                model.work_limit = min(model.work_limit, 1 + _CHECK_WORK * model.cost)
        finer = likelihood(point.z)
        if finer is None:
            for model in models:
                model.tolerance = coarse_tolerance
            break
        errors = {name: values - point.state.values[name] for name, values in finer.state.values.items()}
        accuracies = accuracies_at(finer, point, coarse_tolerance)
        shift, shift_in_sds = movement(likelihood, finer, errors)
        # The shift is due to the coarser grids. That due to the finer ones falls with the tolerance.
        shift *= _error_ratio(max(model.error for model in models), coarse_tolerance)
        value_shifts = np.abs(shift * transform.derivatives(point.z))
        is_minute = value_shifts < _SHARE_OF_VALUE * np.abs(transform.array(point.z))
        point = minimise(likelihood, finer, likelihood.box, COST_TOLERANCE, 20)
        is_resolved = max(accuracy.relative_error for accuracy in accuracies) < _UNRESOLVED / 3
        if is_resolved and (shift_in_sds < _SHARE_OF_SD or is_minute.all()):
            break
    return point, errors, accuracies


def _whitened_norm(errors: Mapping[str, np.ndarray], likelihood: Likelihood, point: Point) -> float:
    """The Euclidean norm of all the rows' errors, each in units of its noise."""
    norms = []
    for name, row_errors in errors.items():
        _, noise = likelihood.whitened(name, point.z, point.state)
        norms.append(np.linalg.norm(row_errors / noise))
    return math.hypot(*norms)


def tighten(*models: SolverModel, finest: float = _FINEST_TOLERANCE) -> float | None:
    """Lower the models' tolerance. Returns the tolerance as it was, or None if it can fall no further."""
    tolerance = models[0].tolerance
    cost = max(model.cost for model in models)
    has_missed_tolerance = max(model.error for model in models) > 3 * tolerance
    if tolerance <= finest or not cost < COSTLY or has_missed_tolerance:
        return None
    stride = _LONG_STRIDE if cost < _CHEAP else _SHORT_STRIDE
    for model in models:
        model.tolerance = max(tolerance / stride, finest)
    return tolerance
