"""From the optimum to what is reported: the noise, the test for lack of fit, and the intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from pdeinfer.budget import Budget
from pdeinfer.diagnose.misfit import examine
from pdeinfer.errors import InputError, SolveFailed
from pdeinfer.estimate.errors import under
from pdeinfer.estimate.refinement import COST_TOLERANCE, Optimum, movement
from pdeinfer.model import Problem
from pdeinfer.numerics.trust_region import Point, gauss_newton, minimise
from pdeinfer.observe.family.averaging import Average
from pdeinfer.observe.likelihood import Z95, Likelihood
from pdeinfer.observe.noise import Noise
from pdeinfer.outcomes.findings import Estimate, Findings, Verdict
from pdeinfer.uncertainty.intervals import Intervals, intervals

WIDENED = " As the data contradicts the equations, the intervals were widened to allow for model error."
TOO_NARROW = Verdict(
    "The intervals allow for noise only, and so are too narrow. Use --method auto to widen them."
)
_AT_BOUND = 1e-9  # in a transformed parameter


@dataclass(frozen=True)
class AssessmentOptions:
    """How an optimum is judged. A cost is a deviance, and a distance is in the transformed parameters."""

    # The model error that leaves no residual, over that which does. The ratio falls once the misfit passes
    # the share `large_misfit` of the data's scale. Both are calibrated on benchmarks/wrong_models.py.
    max_hidden_ratio: float = 2.8
    large_misfit: float = 0.059
    # After so many solves, the unknowns that are left get stretched Wald intervals. A profile takes about 20.
    profile_solves: int = 200
    # A profile that lowers the cost by this much restarts the fit. Less is under about half an sd away.
    better_optimum: float = 0.3
    # At an optimum, a step promises less than this reduction in cost, or is shorter than `minute_step`.
    # With exact data, the numerical error moves the cost more than such a step would.
    converged_reduction: float = 0.5
    minute_step: float = 1e-6
    # Where a switch passes a row, the cost has a kink. A step from there may promise this, and only rise.
    reduction_at_kink: float = 3.0
    beyond_bound: float = 3.0  # the score, in sds, that warns of a bound. Noise passes it once in 700 fits.
    distinct_optima: float = 0.05  # closer ones may differ only by the error of the search's coarse model


ASSESSMENT = AssessmentOptions()


@dataclass(frozen=True)
class Assessment:
    """An optimum with its intervals, and the likelihood, with fixed and inflated noise, that gave both."""

    best: Point
    likelihood: Likelihood
    intervals: Intervals
    findings: Findings


def assess(
    problem: Problem, optimum: Optimum, average: Average, may_widen: bool, linear: float
) -> Assessment:
    """Estimate the noise at an optimum, test for lack of fit, and find the intervals.

    The noise sd is inflated by w = sqrt(1 + m^2 + kappa^2 S + max(chi^2 / nu - 1, 0)). Here m is the shift of
    the estimate from numerical error, in standard errors, and S is the sum of squares of the smooth part of
    the standardised residuals. The last two terms count only if the misfit is significant. See
    `_hidden_error_ratio` for kappa, and `intervals` for `linear`.
    """
    likelihood, point, errors = optimum
    if point.state.noise:
        point.state.noise.check()
    fixed_noise, _, too_few_rows = likelihood.with_fitted_noise(point)
    probable, probable_point = under(average.probable, likelihood, point)
    _, noise, _ = probable.with_fitted_noise(probable_point)
    numerical_error = max(np.sqrt(np.mean(errors[name] ** 2)) / likelihood.scales[name] for name in errors)
    tested = (likelihood, point) if average.has_model_error else (probable, probable_point)
    misfit = examine(*tested, 2 * numerical_error)
    lack_of_fit = misfit.is_lack_of_fit

    _, numerical_shift = movement(fixed_noise, point, errors)
    variance_factor = 1 + numerical_shift**2
    if misfit.is_significant and (may_widen or not lack_of_fit):
        kappa = _hidden_error_ratio(misfit.size) if lack_of_fit else 1
        variance_factor += kappa**2 * misfit.smooth_squares + max(misfit.reduced_chi_square - 1, 0)
        if lack_of_fit and misfit.smooth_squares:
            # The shape of a wrong model's likelihood says nothing of its error, so use Wald intervals.
            linear = math.inf
    inflated = replace(fixed_noise, inflation_factor=math.sqrt(variance_factor) * average.factor)
    best, estimates = _optimum_and_intervals(problem, inflated, point, linear)

    warnings = [
        f"There are too few rows to estimate the noise of {name}. Give it as noise in [[data]]."
        for name in too_few_rows
    ]
    if lack_of_fit and not may_widen:
        warnings.append(TOO_NARROW)
    warnings += _bound_warnings(likelihood, point)
    failures = _convergence_warnings(inflated, best, estimates)
    findings = Findings(
        converged=not failures,
        physics_contradicted=lack_of_fit,
        noise=noise,
        warnings=(*estimates.sentences, *warnings, *failures),
        unknowns=estimates.unknowns,
        derived=estimates.derived,
        correlations=estimates.correlations,
        profiles=estimates.traces(inflated.transform),
        inflation_factor=math.sqrt(variance_factor),
        log_likelihood=probable.log_likelihood(probable_point),
    )
    return Assessment(best, inflated, estimates, with_noise(problem, findings, best.state.noise))


def _optimum_and_intervals(
    problem: Problem, likelihood: Likelihood, near: Point, linear: float
) -> tuple[Point, Intervals]:
    """Polish the optimum and find its intervals. Start again while a profile leads to a better optimum."""
    start = likelihood.point(near.z, near.state)
    budget = Budget(ASSESSMENT.profile_solves)

    def counted(z: np.ndarray) -> Point:
        budget.spend()
        return likelihood(z)

    while True:
        is_last = budget.is_exhausted
        best = minimise(likelihood, start, likelihood.box, 10 * COST_TOLERANCE, 10)
        estimates = intervals(
            problem, likelihood.transform, counted, best, linear, lambda: budget.is_exhausted
        )
        better = _better_point(best, estimates)
        if better is None or is_last:
            return best, estimates
        start = better


def _better_point(best: Point, estimates: Intervals) -> Point | None:
    """The lowest point on the profiles, if it is clearly below `best`."""
    visited = [point for profile in estimates.profiles for _, point in profile.trace]
    lowest = min(visited, key=lambda point: point.cost, default=best)
    return lowest if lowest.cost < best.cost - ASSESSMENT.better_optimum else None


def _convergence_warnings(likelihood: Likelihood, best: Point, estimates: Intervals) -> list[str]:
    """A warning if `best` is not the optimum, and another if a profile could not be traced."""
    warnings = []
    step, predicted_reduction = gauss_newton(best, likelihood.box, 1.0)
    is_minute = np.all(np.abs(step) < ASSESSMENT.minute_step)
    is_stationary = bool(predicted_reduction < ASSESSMENT.converged_reduction or is_minute)
    if not is_stationary and predicted_reduction < ASSESSMENT.reduction_at_kink:
        is_stationary = _rises(likelihood, best, step / 4)
    if not is_stationary or _better_point(best, estimates):
        warnings.append(
            "The search for the unknowns did not converge. Give closer guesses, or tighter bounds."
        )
    profiles = zip(likelihood.transform.names, estimates.profiles, strict=True)
    untraced = [name for name, profile in profiles if profile.failure]
    if untraced:
        warnings.append(
            f"The interval of {untraced[0]} could not be traced, as no solution was found at nearby values. "
            "Give it bounds, or shorten the domain."
        )
    return warnings


def _rises(likelihood: Likelihood, point: Point, step: np.ndarray) -> bool:
    try:
        return likelihood(point.z + step).cost > point.cost
    except SolveFailed:
        return False


def with_noise(problem: Problem, findings: Findings, noise: Noise | None) -> Findings:
    """Add the estimates of the noise parameters. Their errors are taken as independent of the others'."""
    if not problem.noise_unknowns:
        return findings
    if noise is None or noise.best is None:
        raise InputError(
            f"no row has the noise whose formula uses {next(iter(problem.noise_unknowns))}. Remove that "
            "unknown, or the column that states the noise."
        )
    with np.errstate(all="ignore"):
        estimates = intervals(problem, noise.transform, noise, noise.best, 0.0)
    count = len(findings.unknowns)
    correlations = block_diag(np.reshape(findings.correlations, (count, count)), estimates.correlations)
    return replace(
        findings,
        unknowns=findings.unknowns | estimates.unknowns,
        derived=findings.derived | estimates.derived,
        correlations=tuple(map(tuple, correlations.tolist())),
        profiles=findings.profiles | estimates.traces(noise.transform),
        warnings=(*estimates.sentences, *findings.warnings),
    )


def _bound_warnings(likelihood: Likelihood, point: Point) -> list[str]:
    """A warning for each unknown that the data would take well beyond a bound, by the score test."""
    jacobian, residual = point.jacobian, point.residual
    scores = -residual @ jacobian / (np.linalg.norm(jacobian, axis=0) + 1e-3)
    low, high = likelihood.box
    is_pushed_below = (point.z < low + _AT_BOUND) & (scores < -ASSESSMENT.beyond_bound)
    is_pushed_above = (point.z > high - _AT_BOUND) & (scores > ASSESSMENT.beyond_bound)
    names = likelihood.transform.names
    return [
        Verdict(f"The data would take {names[index]} beyond its bound. Check min and max.")
        for index in np.flatnonzero(is_pushed_below | is_pushed_above)
    ]


def _hidden_error_ratio(size: float) -> float:
    """The ratio kappa = max(1, 2.8 / sqrt(1 + (s / 0.059)^4)), for an RMS misfit of s times the data's scale.

    Model error that looks like a change of a parameter biases the estimate and leaves no residual. It is
    taken as kappa times the error that the residuals do show. A small misfit may be the trace of a much
    larger error. A large one hardly can be, or nothing would fit.
    """
    return max(ASSESSMENT.max_hidden_ratio / math.hypot(1, (size / ASSESSMENT.large_misfit) ** 2), 1)


def rival_optima(assessment: Assessment, optima: Sequence[Point]) -> list[str]:
    """A warning if the search met another optimum that fits as well, and lies outside the intervals."""
    estimates = assessment.intervals.unknowns
    if not all(estimate.identified for estimate in estimates.values()):
        return []
    best_z = assessment.best.z
    # The costs in `optima` are by the search's likelihood, so they are compared only with each other.
    nearest = min(optima, key=lambda point: np.linalg.norm(point.z - best_z))
    for point in optima:
        fits_as_well = point is not nearest and point.cost < nearest.cost + Z95**2
        is_distinct = np.abs(point.z - nearest.z).max(initial=0) > ASSESSMENT.distinct_optima
        if not (fits_as_well and is_distinct):
            continue
        values = assessment.likelihood.transform.values(point.z)
        if not all(_is_near_interval(values[name], estimate) for name, estimate in estimates.items()):
            listed = ", ".join(f"{name} = {value:.4g}" for name, value in values.items())
            return [
                f"{listed} fits the data as well. The intervals leave that out: use bounds to choose one."
            ]
    return []


def _is_near_interval(value: float, estimate: Estimate) -> bool:
    """Whether a value lies in the interval, once that is stretched 1.5 times about the estimate."""
    low = 1.5 * estimate.low - estimate.estimate / 2
    high = 1.5 * estimate.high - estimate.estimate / 2
    return low <= value <= high
