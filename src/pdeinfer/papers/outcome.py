"""A recipe, or the two in turn, as a fit. They give one estimate and no intervals."""

import math
from collections.abc import Mapping

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.outcomes.findings import Estimate, Findings, departures, rms
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.outcomes.unfinished import without_bands
from pdeinfer.papers import slsqp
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
    """`trained` is the problem as the network sees it."""
    (pinn, fem), values, warnings, history = (
        recipes,
        dict(problem.values),
        [_NO_INTERVALS],
        dict[str, tuple[float, ...]](),
    )
    scheme = slsqp.scheme_of(problem, fem) if fem else None
    if pinn:
        network, values, history = train(trained, problem.fields, data, test, pinn, rng, report)
        if not np.isfinite([*network.weights, *values.values()]).all():
            raise InputError(
                "the training diverged. Lower learning_rate, or scale the problem to sizes near 1."
            )
        values = {name: float(np.clip(values[name], u.low, u.high)) for name, u in problem.unknowns.items()}
        posterior: Posterior = without_bands(network, values, data.quantities)
    elif scheme and fem and values:
        values, is_settled, history = slsqp.search(scheme, data, fem, report)
        warnings += ["SLSQP did not converge. This is the best that it met."] * (not is_settled)
    if scheme:
        report("Solving at the estimate")
        with np.errstate(all="ignore"):
            if (solution := scheme.solve(values)) is None:
                raise InputError("the finite elements have no solution at the estimate. Give a shorter step.")
        posterior = FixedSolution.of(problem, solution, values)

    fitted = (problem if scheme else trained).at(values)
    misfits = {
        n: posterior.centre([fitted.quantities[n]], r.points)[0] - r.values
        for n, r in data.quantities.items()
    }
    derived = {n: float(f.value_on([0] * f.dimension, {})) for n, f in fitted.derived.items()}
    findings = Findings(
        converged=len(warnings) == 1,
        noise={name: float(rms(misfit)) for name, misfit in misfits.items()},
        departures=() if scheme else departures(fitted, network.frame, network.evaluate, rng),
        warnings=tuple(warnings),
        unknowns=_estimates(values),
        derived=_estimates(derived),
        correlations=((math.nan,) * len(values),) * len(values),
        history=history,
    )
    reasons = ["A network and the unknowns were trained together on a weighted sum of losses."] * bool(pinn)
    reasons += ["SLSQP found the unknowns."] * bool(values and not pinn)
    reasons += ["Finite elements on a fixed grid give the fields."] * bool(fem)
    return Outcome(
        problem if scheme else trained, [posterior], findings, "solver" if fem else "pinn", " ".join(reasons)
    )


def _estimates(values: Mapping[str, float]) -> dict[str, Estimate]:
    return {name: Estimate(value, math.nan, math.nan, math.nan, True) for name, value in values.items()}
