"""The numerical error of each field as a share of its range, and whether that is small enough."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from pdeinfer.methods.network.linearisation import Linearisation
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.places import open_points
from pdeinfer.outcomes.findings import Findings, rms
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.priors.hyperprior import usual_spectrum
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.sizes import scaled_frame

_UNRESOLVED = 0.01  # an error, as a share of the range
_LOST_IN_BAND = 0.3  # where the data sets the band, an error under this many of its sds changes nothing
_ERROR_LENGTH = 0.2  # the length scale of the random forcing that stands for the residual, as in the bands
_MIN_RANGE_IN_ERRORS = 30  # a field whose range is under this many of its errors may be constant
_ROUNDING = 1e-9  # and so may a field whose range is under this share of its nominal range


def worst_relative_error(
    problem: Problem,
    evaluate: Callable[..., np.ndarray],
    errors: Mapping[str, float],
    frame: Frame | None = None,
) -> float:
    """The largest error / range of any field. `evaluate` evaluates formulas; `errors` are root mean squares.

    The range of a constant field is all error. So where a field may be constant, its range counts as no less
    than a nominal one, which `frame` has from the conditions or from a balance of the equations' terms.
    """
    values = evaluate([problem.quantities[name] for name in problem.fields], open_points(problem))
    ranges = np.ptp(values, axis=1)
    rms_errors = np.array([errors[name] for name in problem.fields])
    frame = frame or scaled_frame(problem, {}, {}, np.random.default_rng(0))
    nominal_ranges = 2 * np.array(frame.floors)
    may_be_constant = ranges <= np.maximum(_MIN_RANGE_IN_ERRORS * rms_errors, _ROUNDING * nominal_ranges)
    ranges = np.where(may_be_constant, np.maximum(ranges, nominal_ranges), ranges)
    return float(np.max(rms_errors / ranges))


def require_accuracy(accuracy: float, outcome: Outcome) -> Outcome:
    """Mark a solution as not converged if its relative error is above the `accuracy` that was asked for."""
    findings = outcome.findings
    if not findings.converged:
        return outcome
    worst = max(
        worst_relative_error(experiment, posterior.centre, findings.uncertainty)
        for experiment, posterior in zip(outcome.problem.experiments, outcome.posteriors, strict=True)
    )
    if worst <= accuracy:
        return outcome
    other = "pinn" if outcome.method == "solver" else "solver"
    warning = (
        f"This method reaches an error of {worst:.1e} of the range, and {accuracy:.1e} is beyond its limits. "
        f"Ask for less, or try --method {other}."
    )
    return replace(outcome, findings=_not_converged(findings, warning))


def require_resolution(findings: Findings, fit: Linearisation) -> Findings:
    """Mark a network as not converged if its numerical error is over 1% of a field's range."""
    if not findings.converged:
        return findings
    problem = fit.fitted
    points = open_points(problem)
    if is_complete(problem) and not fit.data:
        errors = {name: network_error(fit, name, points) for name in problem.fields}
    else:
        errors = {}
        for name in problem.fields:
            error = _error_left_by_data(fit, name, points)
            errors[name] = error if error > _LOST_IN_BAND * findings.uncertainty[name] else 0.0
    worst = worst_relative_error(problem, fit.fields.evaluate, errors, fit.fields.frame)
    if worst <= _UNRESOLVED:
        return findings
    warning = (
        f"The network could not resolve the solution: its numerical error may be {min(worst, 1):.0%} of a "
        "field's range. That is a limit of this method, which finds singular corners, thin domains and "
        "unstable growth hard. Try --method solver if it applies, or a smaller domain."
    )
    return _not_converged(findings, warning)


def network_error(fit: Linearisation, name: str, points: np.ndarray) -> float:
    """The root mean square numerical error of a quantity, before any data corrects it."""
    return _total_rms(_jacobian(fit, name, points) * _error_sds(fit))


def _error_left_by_data(fit: Linearisation, name: str, points: np.ndarray) -> float:
    """The root mean square numerical error of a quantity, after the data has corrected it.

    The share of an error that remains is the posterior covariance over the prior covariance.
    """
    columns = fit.response.error_draws
    deviations = fit.deviations.reshape(-1, len(fit.mean))
    covariance = deviations.T @ deviations[:, columns] / len(deviations)
    return _total_rms(_jacobian(fit, name, points) @ covariance / _error_sds(fit)[columns])


def _error_sds(fit: Linearisation) -> np.ndarray:
    """The standard deviations that the coefficients have from the network's error alone."""
    return np.concatenate(
        [forcing.error * np.sqrt(usual_spectrum(forcing, _ERROR_LENGTH)) for forcing in fit.response.forcings]
    )


def _jacobian(fit: Linearisation, name: str, points: np.ndarray) -> np.ndarray:
    """The derivatives of a quantity with respect to the coefficients, as [points, coefficients]."""
    return np.vstack([block for _, _, block in fit.response.of(name, points)])


def _total_rms(errors: np.ndarray) -> float:
    """The root mean square of a sum of independent errors, of which each column holds one."""
    return float(rms(np.linalg.norm(errors, axis=1)))


def _not_converged(findings: Findings, warning: str) -> Findings:
    return replace(findings, converged=False, warnings=(*findings.warnings, warning))
