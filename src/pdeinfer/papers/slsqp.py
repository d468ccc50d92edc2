"""The baseline of Jekic et al.: SciPy's SLSQP around a fixed finite element solver."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.interpolate import NdBSpline
from scipy.optimize import minimize

from pdeinfer import deadline
from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.model.transform import listed
from pdeinfer.papers.fixed_grid.grid import Piecewise
from pdeinfer.papers.fixed_grid.implicit import Implicit
from pdeinfer.papers.fixed_grid.projection import Projection
from pdeinfer.progress import Report
from pdeinfer.recipes import FemRecipe

_FAILURE_LOSS = 1e10  # times 1 + the data's mean square: the loss where there is no solution


def scheme_of(problem: Problem, recipe: FemRecipe) -> Implicit | Projection:
    if recipe.kind == "implicit":
        return Implicit(problem, recipe.elements or 255, recipe.degree or 1, recipe.step)
    return Projection(problem, recipe.elements or 32, recipe.degree or 2, recipe.step)


def search(
    scheme: Implicit | Projection, data: Measurements, recipe: FemRecipe, report: Report
) -> tuple[dict[str, float], bool, dict[str, tuple[float, ...]]]:
    """Minimise the mean squared residual within the unknowns' bounds.

    Return the best values that were tried, whether SLSQP converged, and the history of every evaluation.
    """
    problem = scheme.problem
    adjoint_scheme = _adjoint_scheme(scheme, data, recipe)
    failure_loss = _FAILURE_LOSS * (1 + max(np.mean(values**2) for values in data.values.values()))
    rows: list[dict[str, float]] = []

    def objective(x: np.ndarray) -> float | tuple[float, np.ndarray]:
        values = dict(zip(problem.unknowns, x.tolist(), strict=True))
        report(f"SLSQP, solution {len(rows) + 1}{listed(values)}")
        loss = float(failure_loss)
        with np.errstate(all="ignore"):
            solution = scheme.solve(values)
            if solution is not None:
                residuals = _residuals(problem.at(values), solution, data)
                mean_square = sum(residual @ residual for residual in residuals.values()) / len(data)
                loss = float(np.fmin(mean_square, failure_loss))
        rows.append({"step number": len(rows), "data loss": loss, **values})
        deadline.check()
        if adjoint_scheme is None:
            return loss
        if solution is None or loss == failure_loss:
            return loss, np.zeros_like(x)
        by_coefficient = 2 / len(data) * _transposed_interpolation(problem, solution, data, residuals)
        return loss, adjoint_scheme.gradient(values, solution, by_coefficient)

    has_converged = False
    with suppress(deadline.OutOfTime):
        optimum = minimize(
            objective,
            list(problem.values.values()),
            method="SLSQP",
            jac="3-point" if adjoint_scheme is None else True,
            bounds=[(unknown.low, unknown.high) for unknown in problem.unknowns.values()],
            options={"ftol": recipe.tolerance, "maxiter": recipe.iterations},
        )
        has_converged = bool(optimum.success)
    best = min(rows, key=lambda row: row["data loss"])
    history = {key: tuple(row[key] for row in rows) for key in best}
    return {name: best[name] for name in problem.unknowns}, has_converged, history


def _adjoint_scheme(scheme: Implicit | Projection, data: Measurements, recipe: FemRecipe) -> Implicit | None:
    """Return the scheme if its adjoint is to give the gradient, or None for central differences."""
    default = "adjoint" if recipe.kind == "implicit" else "differences"
    if (recipe.gradient or default) == "differences":
        return None
    problem = scheme.problem
    measures_fields = set(data.quantities) <= set(problem.fields)
    has_unknown_conditions = any(condition.formula.unknowns for condition in problem.conditions)
    if not isinstance(scheme, Implicit) or not measures_fields or has_unknown_conditions:
        raise InputError(
            "the adjoint needs the implicit scheme, measurements of the fields themselves, and unknowns "
            "in the equations only. Set gradient=differences."
        )
    return scheme


def _residuals(problem: Problem, solution: Piecewise, data: Measurements) -> dict[str, np.ndarray]:
    return {
        name: solution.evaluate([problem.local(name)], rows.points)[0] - rows.values
        for name, rows in data.quantities.items()
    }


def _transposed_interpolation(
    problem: Problem, solution: Piecewise, data: Measurements, residuals: Mapping[str, np.ndarray]
) -> np.ndarray:
    """Return Bᵀr for each field, where B maps its coefficients to its values at the measured points."""
    by_coefficient = np.zeros((len(problem.fields), *solution.coefficients[0].shape))
    for name, residual in residuals.items():
        field = problem.fields.index(name)
        spline = solution.splines[field]
        points = np.ascontiguousarray(data.quantities[name].points[:, solution.order])
        design: sparse.csr_array = NdBSpline.design_matrix(points, spline.t, spline.k)
        by_coefficient[field].flat[: design.shape[1]] = residual @ design
    return by_coefficient
