"""Refine the forward model and fit again, until its numerical error hardly moves the estimates."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdeinfer.errors import SolveFailed
from pdeinfer.estimate.options import REFINEMENT
from pdeinfer.forward import Prediction
from pdeinfer.numerics.trust_region import Point, gauss_newton, minimise
from pdeinfer.observe.likelihood import Likelihood

# A predicted reduction in cost at which to stop: a step of a thirtieth of a standard deviation.
COST_TOLERANCE = 1e-3
# The last descent on a cheap model goes on, so that the printed digits do not depend on its path.
_LAST_COST_TOLERANCE = 1e-6


class Optimum(NamedTuple):
    likelihood: Likelihood  # whose model is centred on the point
    point: Point
    errors: Mapping[str, np.ndarray]  # each row's numerical error, estimated cautiously


def refine_fit(likelihood: Likelihood, point: Point) -> Optimum:
    """The errors are the back end's estimates for each row, or else the changes from the model before."""
    transform = likelihood.transform
    errors = point.state.errors
    while model := likelihood.model.refined(point.state):
        finer_likelihood = replace(likelihood, model=model)
        try:
            finer = finer_likelihood(point.z)
        except SolveFailed:
            break
        likelihood = finer_likelihood
        if finer.state.has_row_errors:
            errors = finer.state.errors
            shift, shift_in_sds = movement(likelihood, finer, errors)
        else:
            errors = {name: values - point.state.values[name] for name, values in finer.state.values.items()}
            shift, shift_in_sds = movement(likelihood, finer, errors)
            # The shift is due to the coarser model. That due to the finer one falls with its error.
            shift *= min(REFINEMENT.safety_factor * finer.state.error_bound / point.state.error_bound, 1)
        value_shifts = np.abs(shift * transform.derivatives(point.z))
        least_share = REFINEMENT.share_of_value * exact_data_loosening(finer.state)
        is_minute = value_shifts < least_share * np.abs(transform.array(point.z))
        point = minimise(likelihood, finer, likelihood.box, COST_TOLERANCE, 20)
        loosening = np.clip(finer.state.effort / REFINEMENT.slight_effort, 1, REFINEMENT.max_loosening)
        if shift_in_sds < loosening * REFINEMENT.share_of_sd or is_minute.all():
            break
    if point.state.effort < REFINEMENT.slight_effort:
        point = minimise(likelihood, point, likelihood.box, _LAST_COST_TOLERANCE, 2)
    return Optimum(likelihood.centred(point), point, errors)


def exact_data_loosening(prediction: Prediction) -> float:
    """Data without noise would call for refinement without end. The floor on it rises with the effort."""
    return float(
        np.clip(prediction.effort / REFINEMENT.slight_effort, 1, REFINEMENT.max_exact_loosening) ** 2
    )


def movement(
    likelihood: Likelihood, point: Point, errors: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, float]:
    """How far errors in the predictions move the estimate: the Gauss-Newton step with them as residuals.

    Returns the step in the transformed parameters, and its length in standard errors.
    """
    prior_rows = likelihood.transform.priors(point.z)
    prior_rows[:, -1] = 0
    blocks = [prior_rows]
    for name, model in likelihood.observed(point.state).items():
        table = np.column_stack([likelihood.jacobian(name, point.z, point.state), errors[name]])
        blocks.append(model.whiten(table) / likelihood.inflation_factor)
    step, predicted_reduction = gauss_newton(Point(point.z, 0, np.vstack(blocks)), likelihood.box, 1.0)
    return step, math.sqrt(max(predicted_reduction, 0))
