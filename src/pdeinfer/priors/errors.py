"""Learn the errors beside Gaussian processes, which have too many coefficients to weigh on all the rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from pdeinfer.data.series import Series
from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.observe.errors.build import observation_model
from pdeinfer.observe.family.averaging import Average, average, with_models
from pdeinfer.observe.family.fit import UNINFORMED, Fit
from pdeinfer.observe.family.options import FAMILY
from pdeinfer.observe.family.rows import in_runs
from pdeinfer.outcomes.findings import rms

# The numbers of rows that are tried, until they inform few enough directions. A short run informs few.
_ROWS = (1024, 512, 256, 128)
_MAX_DIRECTIONS = 80
_DENSE = 8  # rows for each informed direction. The fit then hardly shapes the residuals of neighbours.
_SAME = 1.6  # the factor within which two estimates of a memory or an offset count as one

# For a quantity and the positions of some of its rows: the Jacobian by standard normal coefficients.
Jacobian = Callable[[str, np.ndarray], np.ndarray]


def learned_errors(
    problem: Problem,
    data: Measurements,
    all_rows: Measurements,
    means: Mapping[str, np.ndarray],
    noise: Mapping[str, float],
    numerical_errors: Mapping[str, float],
    jacobian: Jacobian,
    coefficients: np.ndarray,
    values: Mapping[str, float] | None,
    may_be_wrong: bool,
) -> Average:
    """The errors about `means`, which the fit has at these `coefficients` and with this `noise`."""
    series = {name: Series.of(problem, rows) for name, rows in data.quantities.items()}
    exact = {name for name in means if rms(means[name] - data.values[name]) <= numerical_errors[name]}

    def fit_of(most: int, has_jacobian: bool) -> Fit:
        quantities, models, jacobians = {}, {}, {}
        for name, rows in data.quantities.items():
            chosen = in_runs(series[name], most // len(series))
            quantities[name] = rows.where(chosen)
            models[name] = observation_model(
                problem,
                quantities[name],
                data.errors_of(name),
                means[name][chosen],
                values=values,
                sd=noise[name],
                numerical_error=numerical_errors[name],
            )
            jacobians[name] = jacobian(name, chosen) if has_jacobian else np.empty((len(chosen), 0))
        prior_mean = -coefficients if has_jacobian else np.empty(0)
        subset = replace(data, quantities=quantities)
        return Fit(problem, subset, models, jacobians, prior_mean, values, numerical_errors, all_rows, exact)

    for most in _ROWS:
        fit, directions = _without_idle_coefficients(fit_of(most, has_jacobian=True))
        if directions <= _MAX_DIRECTIONS:
            break
        if len(data) > _DENSE * directions:
            fit = fit_of(FAMILY.most_rows * len(series), has_jacobian=False)
            break
    found = average(fit, 0.0 if may_be_wrong else None)
    probable = with_models(data, found.probable.errors, means)
    # What some of the rows leave open, all of them may well rule out.
    working = with_models(data, found.working.errors, means) if len(fit.data) == len(data) else probable
    return replace(found, probable=probable, working=working)


def _without_idle_coefficients(fit: Fit) -> tuple[Fit, int]:
    """Also counts the directions that the rows inform."""
    whitened = np.vstack([model.whiten(fit.jacobians[name]) for name, model in fit.models.items()])
    is_active = np.linalg.norm(whitened, axis=0) > UNINFORMED / 10
    active = whitened[:, is_active]
    gram = active @ active.T if len(active) < active.shape[1] else active.T @ active
    jacobians = {name: columns[:, is_active] for name, columns in fit.jacobians.items()}
    fit = replace(fit, jacobians=jacobians, prior_mean=fit.prior_mean[is_active])
    return fit, int(np.sum(np.linalg.eigvalsh(gram) > UNINFORMED**2))


def have_same_errors(first: Measurements, second: Measurements) -> bool:
    """Whether a fit under the one would do for the other. Errors that follow the fit always need another."""
    for name, rows in second.quantities.items():
        one, other = first.errors_of(name), second.errors_of(name)
        if rows.signal is not None and not _is_near(first.quantities[name].signal, rows.signal, rows.values):
            return False
        if (one.kind, one.cumulative, one.power, one.below, one.above) != (
            other.kind, other.cumulative, other.power, other.below, other.above
        ):  # fmt: skip
            return False
        for key in ("memory", "memory_share", "offset", "window", "window_share"):
            lesser, greater = sorted((getattr(one, key), getattr(other, key)))
            if greater > _SAME * lesser:
                return False
    return True


def _is_near(before: np.ndarray | None, after: np.ndarray, values: np.ndarray) -> bool:
    return before is not None and bool(rms(after - before) < rms(after - values) / 4)
