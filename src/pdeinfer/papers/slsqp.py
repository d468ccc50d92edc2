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

_FAILED = 1e10  # times the data's mean square: the loss where there is no solution


def scheme_of(problem: Problem, recipe: FemRecipe) -> Implicit | Projection:
    if recipe.kind == "implicit":
        return Implicit(problem, recipe.elements or 255, recipe.degree or 1, recipe.step)
    return Projection(problem, recipe.elements or 32, recipe.degree or 2, recipe.step)


def search(
    scheme: Implicit | Projection, data: Measurements, recipe: FemRecipe, report: Report
) -> tuple[dict[str, float], bool, dict[str, tuple[float, ...]]]:
    """The best values that it met, whether SLSQP converged, and every evaluation."""
    problem, rows = scheme.problem, list[dict[str, float]]()
    is_adjoint = (recipe.gradient or ("adjoint" if recipe.kind == "implicit" else "")) == "adjoint"
    is_plain = set(data.quantities) <= set(problem.fields) and not any(
        c.formula.unknowns for c in problem.conditions
    )
    if is_adjoint and not (isinstance(scheme, Implicit) and is_plain):
        raise InputError(
            "the adjoint needs the implicit scheme, measurements of the fields themselves, and unknowns "
            "in the equations only. Set gradient=differences."
        )
    failed = _FAILED * (1 + max(np.mean(own**2) for own in data.values.values()))

    def objective(x: np.ndarray) -> float | tuple[float, np.ndarray]:
        values = dict(zip(problem.unknowns, x.tolist(), strict=True))
        report(f"SLSQP, solution {len(rows) + 1}{listed(values)}")
        with np.errstate(all="ignore"):
            solution = scheme.solve(values)
            misfits = {} if solution is None else _misfits(problem.at(values), solution, data)
            loss = float(
                np.fmin(sum(own @ own for own in misfits.values()) / len(data) if misfits else failed, failed)
            )
        rows.append({"step number": len(rows), "data loss": loss, **values})
        deadline.check()
        if not (is_adjoint and isinstance(scheme, Implicit)):
            return loss
        if solution is None or loss == failed:
            return loss, 0 * x
        return loss, scheme.gradient(
            values, solution, 2 / len(data) * _pulled(problem, solution, data, misfits)
        )

    bounds = [(unknown.low, unknown.high) for unknown in problem.unknowns.values()]
    options = {"ftol": recipe.tolerance, "maxiter": recipe.iterations}
    start, jacobian, has_converged = list(problem.values.values()), is_adjoint or "3-point", False
    with suppress(deadline.OutOfTime):
        optimum = minimize(objective, start, method="SLSQP", jac=jacobian, bounds=bounds, options=options)
        has_converged = bool(optimum.success)
    best = min(rows, key=lambda row: row["data loss"])
    history = {key: tuple(row[key] for row in rows) for key in best}
    return {name: best[name] for name in problem.unknowns}, has_converged, history


def _misfits(problem: Problem, solution: Piecewise, data: Measurements) -> dict[str, np.ndarray]:
    return {
        name: solution.evaluate([problem.local(name)], rows.points)[0] - rows.values
        for name, rows in data.quantities.items()
    }


def _pulled(
    problem: Problem, solution: Piecewise, data: Measurements, misfits: Mapping[str, np.ndarray]
) -> np.ndarray:
    """The misfits, carried back to the coefficients of the fields."""
    pulls = np.zeros((len(problem.fields), *solution.coefficients[0].shape))
    for name, misfit in misfits.items():
        spline, points = solution.splines[problem.fields.index(name)], data.quantities[name].points
        design: sparse.csr_array = NdBSpline.design_matrix(
            np.ascontiguousarray(points[:, solution.order]), spline.t, spline.k
        )
        pulls[problem.fields.index(name)].flat[: design.shape[1]] = misfit @ design
    return pulls
