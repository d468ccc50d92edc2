"""Learn the errors from a fit's residuals, and fit again under them (feasible generalised least squares)."""

from dataclasses import replace

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.estimate.options import ERROR_FITS, REFINEMENT
from pdeinfer.estimate.refinement import COST_TOLERANCE, Optimum, movement, refine_fit
from pdeinfer.model.gaussian import BROAD_PRIOR_SD
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.family.averaging import Average, average
from pdeinfer.observe.family.fit import Fit
from pdeinfer.observe.likelihood import Likelihood
from pdeinfer.outcomes.findings import rms


def with_learned_errors(optimum: Optimum, hidden_ratio: float) -> tuple[Optimum, Average]:
    """The optimum under the errors that stand for the average over all that the residuals allow.

    See `average` for the `hidden_ratio`.
    """
    for _ in range(ERROR_FITS.max_rounds):
        likelihood, point, numerical_errors = optimum
        fit = _linearised(optimum)
        found = average(fit, hidden_ratio, np.eye(len(fit.prior_mean)))
        _, numerical_shift = movement(*optimum)
        was_censored = _censored_rows(likelihood.data)
        likelihood, start = under(found.working, likelihood, point)
        point = minimise(likelihood, start, likelihood.box, COST_TOLERANCE)
        optimum = Optimum(likelihood.centred(point), point, numerical_errors)
        # Other weights may rest on rows that the forward model has not resolved.
        if movement(*optimum)[1] > 2 * max(numerical_shift, REFINEMENT.share_of_sd):
            optimum = refine_fit(optimum.likelihood, point)
        has_settled = start.cost - point.cost < ERROR_FITS.settled_cost
        if has_settled and _censored_rows(likelihood.data) == was_censored:
            break
    return optimum, found


def under(data: Measurements, likelihood: Likelihood, point: Point) -> tuple[Likelihood, Point]:
    """The likelihood of the same rows with other errors, and its value at the same solution."""
    likelihood = replace(likelihood, data=data)
    return likelihood, likelihood.point(point.z, replace(point.state, noise=None))


def _censored_rows(data: Measurements) -> int:
    return sum(int(rows.is_censored.sum()) for rows in data.quantities.values())


def _linearised(optimum: Optimum) -> Fit:
    """Each unknown that is not at a bound has its stated prior, and a broad one about its estimate."""
    likelihood, point, numerical_errors = optimum
    low, high = likelihood.box
    is_free = (low < point.z) & (point.z < high)
    prior_rows = likelihood.transform.priors(point.z)
    precisions = np.sum(prior_rows[:, :-1] ** 2, axis=0) + BROAD_PRIOR_SD**-2
    prior_sds = 1 / np.sqrt(precisions)
    prior_mean = -(prior_rows[:, -1] @ prior_rows[:, :-1]) * prior_sds

    models = likelihood.observed(point.state)
    jacobians = {
        name: (likelihood.jacobian(name, point.z, point.state) * prior_sds)[:, is_free] for name in models
    }
    floors = likelihood.numerical_errors
    exact = {
        name
        for name, model in models.items()
        if rms(model.mean - model.rows.values) <= 2 * rms(numerical_errors[name]) + floors[name]
    }
    values = point.state.noise.values if point.state.noise else None
    problem = likelihood.problem.at(likelihood.transform.values(point.z))
    return Fit(
        problem,
        likelihood.data,
        models,
        jacobians,
        prior_mean[is_free],
        values,
        floors,
        likelihood.data,
        exact,
    )
