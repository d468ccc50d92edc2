"""Fit by a published recipe, or by the two in turn. They give one estimate and no intervals."""

import math
from collections.abc import Mapping

import numpy as np

from pdeinfer.backends.pinn.posterior import without_bands
from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.departures import departures
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.outcomes.findings import Estimate, Findings, rms
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.papers import slsqp
from pdeinfer.papers.fixed_grid.implicit import Implicit
from pdeinfer.papers.fixed_grid.projection import Projection
from pdeinfer.papers.fixed_solution import FixedSolution
from pdeinfer.papers.pinn import train
from pdeinfer.progress import Report
from pdeinfer.recipes import FemRecipe, PinnRecipe

_NO_INTERVALS = "A published recipe gives no intervals or bands, and does not test the equations."


def fit(
    problem: Problem,
    trained: Problem,
    data: Measurements,
    test: Measurements,
    recipes: tuple[PinnRecipe | None, FemRecipe | None],
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    """Estimate the unknowns by the PINN if there is one, and else by SLSQP.

    The finite elements, if any, give the fields. `trained` is the problem as the network sees it.
    """
    pinn, fem = recipes
    scheme = slsqp.scheme_of(problem, fem) if fem else None
    values = dict(problem.values)
    history: dict[str, tuple[float, ...]] = {}
    has_converged = True
    reasons = []
    if pinn:
        network, values, history = train(trained, problem.fields, data, test, pinn, rng, report)
        if not np.isfinite([*network.weights, *values.values()]).all():
            raise InputError(
                "the training diverged. Lower learning_rate, or scale the problem to sizes near 1."
            )
        values = _within_bounds(problem, values)
        posterior: Posterior = without_bands(network, values, data.quantities)
        reasons.append("A network and the unknowns were trained together on a weighted sum of losses.")
    elif scheme and fem and values:
        values, has_converged, history = slsqp.search(scheme, data, fem, report)
        reasons.append("SLSQP found the unknowns.")
    if scheme:
        report("Solving at the estimate")
        posterior = _solve(problem, scheme, values)
        reasons.append("Finite elements on a fixed grid give the fields.")

    solved = problem if scheme else trained
    fitted = solved.at(values)
    warnings = [_NO_INTERVALS]
    if not has_converged:
        warnings.append("SLSQP did not converge. This is the best that it met.")
    derived = {
        name: float(formula.value_on([0] * formula.dimension, {})) for name, formula in fitted.derived.items()
    }
    findings = Findings(
        converged=has_converged,
        noise=_rms_residuals(fitted, posterior, data),
        departures=() if scheme else departures(fitted, network.frame, network.evaluate, rng),
        warnings=tuple(warnings),
        unknowns=_estimates(values),
        derived=_estimates(derived),
        correlations=((math.nan,) * len(values),) * len(values),
        history=history,
    )
    return Outcome(solved, [posterior], findings, "solver" if fem else "pinn", " ".join(reasons))


def _within_bounds(problem: Problem, values: Mapping[str, float]) -> dict[str, float]:
    return {
        name: float(np.clip(values[name], unknown.low, unknown.high))
        for name, unknown in problem.unknowns.items()
    }


def _solve(problem: Problem, scheme: Implicit | Projection, values: Mapping[str, float]) -> FixedSolution:
    with np.errstate(all="ignore"):
        solution = scheme.solve(values)
    if solution is None:
        raise InputError("the finite elements have no solution at the estimate. Give a shorter step.")
    return FixedSolution.of(problem, solution, values)


def _rms_residuals(problem: Problem, posterior: Posterior, data: Measurements) -> dict[str, float]:
    by_quantity = {}
    for name, rows in data.quantities.items():
        predictions = posterior.centre([problem.quantities[name]], rows.points)[0]
        by_quantity[name] = float(rms(predictions - rows.values))
    return by_quantity


def _estimates(values: Mapping[str, float]) -> dict[str, Estimate]:
    return {name: Estimate(value, math.nan, math.nan, math.nan, True) for name, value in values.items()}
