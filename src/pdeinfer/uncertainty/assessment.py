"""From the optimum to what is reported: the noise, the test of the equations, and the intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from pdeinfer.diagnose.misfit import Misfit, examine
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.numerics.trust_region import Point, gauss_newton, minimise
from pdeinfer.observe.likelihood import Likelihood
from pdeinfer.observe.noise import Noise
from pdeinfer.outcomes.findings import NEGLIGIBLE, Findings, Verdict
from pdeinfer.uncertainty.intervals import Intervals, intervals

ENOUGH = 1e-3  # a promised fall in cost: a step of a thirtieth of a standard deviation
_UNSEEN, _LARGE = 2.5, 0.2  # calibrated on benchmarks/wrong_models.py
TOO_NARROW = Verdict(
    "The intervals allow for noise only, and so are too narrow. Use --method auto to widen them."
)
_PROFILING = 5.0  # work for profiles, beyond as much as the fit took
_RIVAL = 3.84  # another optimum within this of the cost is inside the 95% region


@dataclass(frozen=True)
class Assessment:
    best: Point  # by the likelihood that the intervals come from
    likelihood: Likelihood
    intervals: Intervals
    findings: Findings


def assess(
    problem: Problem,
    likelihood: Likelihood,
    point: Point,
    errors: Mapping[str, np.ndarray],
    roughness: float,
    may_widen: bool,
    linear: float,
) -> Assessment:
    """`errors` estimates each row's numerical error, and `roughness` its size as a share of the scales.

    See `intervals` for `linear`.
    """
    if point.state.noise:
        point.state.noise.check()
    misfit, (fixed, noise, lacking) = examine(likelihood, point), likelihood.with_fitted_noise(point)
    numerical = max(np.sqrt(np.mean(errors[name] ** 2)) / likelihood.scales[name] for name in errors)
    contradicted = is_contradiction(misfit, max(2 * numerical, 5 * roughness))
    variance = 1 + movement(fixed, point, errors)[1] ** 2
    if misfit.is_significant and (may_widen or not contradicted):
        unseen = _unseen(misfit.size) if contradicted else 1
        variance += unseen**2 * misfit.visible + max(misfit.scatter - 1, 0)
        # The shape of a likelihood that the data contradicts says nothing of the model's error.
        linear = math.inf if contradicted and misfit.visible else linear
    fixed = replace(fixed, widening=math.sqrt(variance))

    best = fixed.point(point.z, point.state) or point
    limit = 2 * fixed.model.spent + _PROFILING
    for _ in range(3):
        best = minimise(fixed, best, fixed.box, 10 * ENOUGH, 10)
        found = intervals(problem, fixed.transform, fixed, best, linear, lambda: fixed.model.spent > limit)
        # Walking along a profile can lead over a ridge, to a better optimum.
        lowest = min(
            (p for profile in found.profiles for _, p in profile.trace), key=lambda p: p.cost, default=best
        )
        if lowest.cost > best.cost - 0.3:
            break
        best = lowest

    warnings = [
        f"There are too few rows to estimate the noise of {name}. Give it as noise in [[data]]."
        for name in lacking
    ]
    if contradicted and not may_widen:
        warnings.append(TOO_NARROW)
    warnings += _pressed(likelihood, point)
    is_settled = gauss_newton(best, fixed.box, 1.0)[1] < 0.5
    if not is_settled:
        warnings.append("The search for the unknowns did not settle. Give closer guesses, or tighter bounds.")
    untraced = [
        name
        for name, profile in zip(fixed.transform.names, found.profiles, strict=True)
        if profile.has_failed
    ]
    if untraced:
        warnings.append(
            f"The interval of {untraced[0]} could not be traced, as no solution was found at nearby values. "
            "Give it bounds, or shorten the domain."
        )
    findings = Findings(
        converged=is_settled and not untraced,
        physics_contradicted=bool(contradicted),
        noise=noise,
        warnings=(*found.sentences, *warnings),
        unknowns=found.unknowns,
        derived=found.derived,
        correlations=found.correlations,
        profiles=found.traces(fixed.transform),
        widening=fixed.widening,
    )
    return Assessment(best, fixed, found, with_noise(problem, findings, best.state.noise))


def is_contradiction(misfit: Misfit, numerical: float) -> bool:
    return bool(misfit.is_significant and misfit.size > max(numerical, NEGLIGIBLE))


def with_noise(problem: Problem, findings: Findings, noise: Noise | None) -> Findings:
    """With the unknowns of the noise's formulas. Their errors are all but independent of the others'."""
    if not problem.noise_unknowns:
        return findings
    if noise is None or noise.best is None:
        raise InputError(
            f"no row has the noise whose formula uses {next(iter(problem.noise_unknowns))}. Remove that "
            "unknown, or the column that states the noise."
        )
    with np.errstate(all="ignore"):
        own = intervals(problem, noise.transform, noise, noise.best, 0.0)
    count = len(findings.unknowns)
    correlations = block_diag(np.reshape(findings.correlations, (count, count)), own.correlations)
    return replace(
        findings,
        unknowns=findings.unknowns | own.unknowns,
        derived=findings.derived | own.derived,
        correlations=tuple(map(tuple, correlations.tolist())),
        profiles=findings.profiles | own.traces(noise.transform),
        warnings=(*own.sentences, *findings.warnings),
    )


def _pressed(likelihood: Likelihood, point: Point) -> list[str]:
    """A warning for each unknown that the data would take well beyond a bound."""
    pulls = -point.rows[:, -1] @ point.rows[:, :-1] / (np.linalg.norm(point.rows[:, :-1], axis=0) + 1e-3)
    (low, high), names = likelihood.box, likelihood.transform.names
    is_pressed = ((point.z < low + 1e-9) & (pulls < -3)) | ((point.z > high - 1e-9) & (pulls > 3))
    return [
        Verdict(f"The data would take {names[i]} beyond its bound. Check min and max.")
        for i in np.flatnonzero(is_pressed)
    ]


def _unseen(size: float) -> float:
    """The standard deviation of model error along an unknown's own effect, over the misfit that is seen.

    A small misfit may be the trace of a much larger error. A large one hardly can, or nothing would fit.
    """
    return max(_UNSEEN / math.hypot(1, _UNSEEN * size / _LARGE), 1)


def movement(
    likelihood: Likelihood, point: Point, errors: Mapping[str, np.ndarray]
) -> tuple[np.ndarray, float]:
    """How far errors in the predictions move the estimate: in its coordinates, and in sds."""
    priors = likelihood.transform.priors(point.z)
    priors[:, -1] = 0
    parts = [priors]
    for name, error in errors.items():
        table, sds = likelihood.whitened(name, point.z, point.state)
        table[:, -1] = error / sds
        parts.append(table)
    step, predicted_reduction = gauss_newton(Point(point.z, 0, np.vstack(parts)), likelihood.box, 1.0)
    return step, math.sqrt(max(predicted_reduction, 0))


def rivals(assessment: Assessment, optima: Sequence[Point]) -> list[str]:
    """A warning if the search met another optimum that is as good, outside the intervals."""
    transform, unknowns = assessment.likelihood.transform, assessment.intervals.unknowns
    if not all(found.identified for found in unknowns.values()):
        return []
    nearest = min(optima, key=lambda point: np.linalg.norm(point.z - assessment.best.z))
    for point in (point for point in optima if point.cost < nearest.cost + _RIVAL and point is not nearest):
        values = transform.values(point.z)
        is_far = np.abs(point.z - assessment.best.z).max(initial=0) > 0.05
        if is_far and any(
            not 1.5 * e.low - e.estimate / 2 <= values[n] <= 1.5 * e.high - e.estimate / 2
            for n, e in unknowns.items()
        ):
            listed = ", ".join(f"{name} = {value:.4g}" for name, value in values.items())
            return [
                f"{listed} fits the data as well. The intervals leave that out: use bounds to choose one."
            ]
    return []
