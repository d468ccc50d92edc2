"""What a fit under the forcing prior found: convergence, lack of fit, noise and uncertainty."""

import math
from dataclasses import replace

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.accuracy import network_error, require_resolution
from pdeinfer.backends.pinn.forcing_prior.linearisation import Linearisation
from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.diagnose.departures import departures
from pdeinfer.diagnose.undetermined import with_undetermined
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.outcomes.findings import NEGLIGIBLE, Findings, rms
from pdeinfer.scales.sampling import uniform

_SAMPLE_POINTS = 1024
_CHECKED_ROWS = 512  # of each quantity
_NOT_CONVERGED = (
    "The fit did not converge: another pass would move it by more than its bands. "
    "Check the units and the constants, add conditions, or shorten the domain."
)


def describe(first: Linearisation, last: Linearisation, shift: float, rng: np.random.Generator) -> Findings:
    """The findings of a fit, from its first and last linearisations.

    `shift` is how far another pass would move the mean, in posterior standard deviations.
    """
    problem = last.fitted
    frame = last.response.network.frame
    has_one_solution = is_complete(problem)
    points = uniform(frame, _SAMPLE_POINTS, rng)
    sds = _uncertainty(last, points)
    formulas = problem.field_formulas
    as_written = _without_forcing(first).evaluate(formulas, points)
    distances = rms(last.fields.evaluate(formulas, points) - as_written)
    moved = dict(zip(problem.fields, distances.tolist(), strict=True))

    warnings = last.unsolved
    if shift > NETWORK.large_shift:
        warnings.append(_NOT_CONVERGED)

    has_lack_of_fit = False
    if last.data:
        # The equations as written are linearised best at their solution, if they have only one.
        exact = first if has_one_solution else last
        log_bayes_factor = last.linear.log_evidence_given(True, rng) - exact.linear.log_evidence_given(
            False, rng
        )
        has_lack_of_fit = bool(log_bayes_factor > math.log(NETWORK.bayes_factor)) and _has_moved_materially(
            first, last
        )
    findings = Findings(
        converged=not warnings,
        physics_contradicted=has_lack_of_fit,
        noise=_noise(last),
        departures=departures(problem, frame, last.fields.evaluate, rng),
        moved=moved if last.data and has_one_solution else {},
        uncertainty=sds,
        warnings=tuple(warnings),
    )
    return require_resolution(with_undetermined(problem, frame, findings), last)


def revised(findings: Findings, last: Linearisation, rng: np.random.Generator) -> Findings:
    """Renew the noise and the uncertainty in the findings, after a small change of the posterior."""
    points = uniform(last.response.network.frame, _SAMPLE_POINTS, rng)
    return replace(findings, noise=_noise(last), uncertainty=_uncertainty(last, points))


def _noise(last: Linearisation) -> dict[str, float]:
    return {name: float(np.median(sds)) for name, sds in last.noise.items()}


def _uncertainty(last: Linearisation, points: np.ndarray) -> dict[str, float]:
    points = last.problem.to_real(points)
    return {name: float(rms(last.sds(name, points))) for name in last.problem.fields}


def _without_forcing(linearisation: Linearisation) -> Tangent:
    """The fields with all coefficients at zero, which solve the equations as written."""
    return linearisation.response.forced(0 * linearisation.mean)


def _has_moved_materially(first: Linearisation, last: Linearisation) -> bool:
    """Whether the data moved a measured quantity by more than a trifle, and more than the network's error.

    Data with no noise would otherwise show that error as a lack of fit.
    """
    as_written = _without_forcing(first)
    for name, rows in last.data.quantities.items():
        stride = len(rows.points) // _CHECKED_ROWS + 1
        points = rows.points[::stride]
        before = as_written.evaluate([first.problem.quantities[name]], points)
        after = last.fields.evaluate([last.fitted.quantities[name]], points)
        moved = rms(after - before)
        if moved > NEGLIGIBLE * last.scales[name] and moved > 2 * network_error(first.response, name, points):
            return True
    return False
