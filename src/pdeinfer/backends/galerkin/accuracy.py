"""The numerical error of a solution, from its difference from one on a coarser grid."""

from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.backends.galerkin.solver import Solve
from pdeinfer.model import Problem
from pdeinfer.model.integration.sensors import is_pointwise
from pdeinfer.outcomes.findings import rms

UNRESOLVED = 1e-2  # an error, as a share of a field's range
_LEAST_SPREAD = 1e-5  # of a quantity, as a share of its root mean square
_SAFETY_FACTOR = 5  # on the ratio of the errors of two grids
_DISCOUNT = 0.1  # on the solver's estimate of its error, once two grids have been compared
_SAMPLE_POINTS = 1024
_INTEGRAL_POINTS = 16


@dataclass(frozen=True)
class Accuracy:
    errors: dict[str, float]  # of each quantity, as a root mean square
    relative_error: float  # the largest of any field, over its range

    @classmethod
    def of(cls, problem: Problem, fine: Solve, coarse: Solve | None = None) -> "Accuracy":
        """Estimate the error of `fine` from its difference from `coarse`, and from the solver's estimate.

        Their difference alone would not do, since the mesh of `coarse` may have been as fine, or finer.
        """
        problem = problem.at(fine.values)
        field_count = len(problem.fields)
        field_sizes = fine.solution.sizes[-1]
        values = _sampled(problem, fine.solution)
        deviations = values - np.nanmedian(values, axis=1, keepdims=True)
        spreads = np.hypot(rms(deviations), _LEAST_SPREAD * rms(values))
        spreads[:field_count] += field_sizes / 10
        errors = fine.error * spreads
        relative_error = fine.error

        if coarse:
            differences = rms(values - _sampled(problem, coarse.solution))
            fine_over_coarse = min(_SAFETY_FACTOR * fine.error / coarse.tolerance, 1)
            controlled = np.delete(np.arange(field_count), fine.grid.layout.plan.multipliers)
            errors[controlled] = np.maximum(errors[controlled], fine.mesh_error * field_sizes[controlled])
            errors = np.hypot(_DISCOUNT * errors, fine_over_coarse * differences)
            relative_differences = differences[:field_count] / field_sizes
            relative_error = max(relative_differences[controlled].max(), fine.error)
        return cls(dict(zip(problem.quantities, errors.tolist(), strict=True)), relative_error)

    @property
    def warnings(self) -> tuple[str, ...]:
        warning = (
            "The solver could not resolve the solution within its limits of size, as happens at a shock or a "
            "singularity. Try a shorter domain, or --method pinn."
        )
        return (warning,) if self.relative_error > UNRESOLVED else ()


def _sampled(problem: Problem, solution: Solution) -> np.ndarray:
    """Every quantity at fixed points, as [quantities, points]."""
    points = problem.extent.sample(_SAMPLE_POINTS)
    quantities = problem.quantities.values()
    formulas = [quantity for quantity in quantities if is_pointwise(quantity)]
    formula_values = iter(solution.evaluate(formulas, points))
    rows = []
    for quantity in quantities:
        if is_pointwise(quantity):
            values = next(formula_values)
        else:
            # An integral costs hundreds of evaluations for each point, and varies less.
            values = solution.evaluate([quantity], points[:_INTEGRAL_POINTS])
        rows.append(np.resize(values, len(points)))
    return np.array(rows)
