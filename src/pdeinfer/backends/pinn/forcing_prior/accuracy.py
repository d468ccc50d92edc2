"""A network's numerical error, and whether it is small enough."""

from dataclasses import replace

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.linearisation import Linearisation
from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.diagnose.accuracy import worst_relative_error
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.outcomes.findings import Findings, rms
from pdeinfer.priors.hyperprior import usual_spectrum

_LOST_IN_BAND = 0.3  # where the data sets the band, an error under this many of its sds changes nothing
_ERROR_LENGTH = 0.2  # the length scale of the random forcing that stands for the residual, as in the bands


def require_resolution(findings: Findings, fit: Linearisation) -> Findings:
    """Mark a network as not converged if its numerical error is over 1% of a field's range."""
    if not findings.converged:
        return findings
    problem = fit.fitted
    points = problem.extent.probes()
    if is_complete(problem) and not fit.data:
        errors = {name: network_error(fit.response, name, points) for name in problem.fields}
    else:
        errors = {}
        for name in problem.fields:
            error = _error_left_by_data(fit, name, points)
            errors[name] = error if error > _LOST_IN_BAND * findings.uncertainty[name] else 0.0
    worst = worst_relative_error(problem, fit.fields.evaluate, errors, fit.fields.frame)
    if worst <= NETWORK.unresolved:
        return findings
    warning = (
        f"The network could not resolve the solution: its numerical error may be {min(worst, 1):.0%} of a "
        "field's range. That is a limit of this method, which finds singular corners, thin domains and "
        "unstable growth hard. Try --method solver if it applies, or a smaller domain."
    )
    return replace(findings, converged=False, warnings=(*findings.warnings, warning))


def network_error(response: NetworkResponse, name: str, points: np.ndarray) -> float:
    """The root mean square numerical error of a quantity, before any data corrects it."""
    return _total_rms(response.jacobian(name, points) * _error_sds(response))


def _error_left_by_data(fit: Linearisation, name: str, points: np.ndarray) -> float:
    """The root mean square numerical error of a quantity, after the data has corrected it.

    The share of an error that remains is the posterior covariance over the prior covariance.
    """
    columns = fit.response.error_draws
    deviations = fit.deviations.reshape(-1, len(fit.mean))
    covariance = deviations.T @ deviations[:, columns] / len(deviations)
    return _total_rms(fit.response.jacobian(name, points) @ covariance / _error_sds(fit.response)[columns])


def _error_sds(response: NetworkResponse) -> np.ndarray:
    """The standard deviations that the coefficients have from the network's error alone."""
    return np.concatenate(
        [forcing.error * np.sqrt(usual_spectrum(forcing, _ERROR_LENGTH)) for forcing in response.forcings]
    )


def _total_rms(errors: np.ndarray) -> float:
    """The root mean square of a sum of independent errors, of which each column holds one."""
    return float(rms(np.linalg.norm(errors, axis=1)))
