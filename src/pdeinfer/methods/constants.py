"""Unknown constants, on any forward model: search coarsely, refine, test the fit and find the intervals."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer import deadline
from pdeinfer.data.table import Measurements
from pdeinfer.errors import SolveFailed
from pdeinfer.estimate.gradient_matching import gradient_matching_estimate
from pdeinfer.estimate.pooled import median, merged, plausible
from pdeinfer.estimate.refinement import refine_fit
from pdeinfer.estimate.search import Search
from pdeinfer.forward import Component, ForwardModel
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import listed
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import Likelihood, data_scales, thinned
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.unfinished import without_intervals
from pdeinfer.progress import Report
from pdeinfer.uncertainty import mixture, nuts
from pdeinfer.uncertainty.assessment import assess, rival_optima
from pdeinfer.uncertainty.intervals import intervals

_MISSED = (
    "The search did not find a good fit, and may have missed the best one. "
    "Give closer guesses or tighter bounds, or fit a shorter stretch of the data first."
)
_SEARCH_ROWS = 3000  # of each quantity


def coarse_search(
    problem: Problem, model: ForwardModel, data: Measurements, rng: np.random.Generator, report: Report
) -> Search:
    """Search for the unknowns on a coarse model, with a subset of the rows."""
    subset = thinned(data, _SEARCH_ROWS, rng)
    transform, near, balanced = plausible(problem, data, rng)
    likelihood = Likelihood(model, subset, transform, data_scales(data), problem)
    coordinates = problem.coordinates
    time_axis = coordinates.index("t") if "t" in coordinates else (0 if len(coordinates) == 1 else None)
    search = Search(problem, likelihood, time_axis, rng, report, partial(checkpoint, problem, likelihood))

    def gradient_matching() -> np.ndarray:
        estimates = [
            gradient_matching_estimate(experiment, rows, transform, near, rng)
            for experiment, rows in zip(problem.experiments, data.parts, strict=True)
        ]
        return transform.of(transform.values(near) | median(estimates))

    search.run(near, balanced, gradient_matching)
    return search


def with_verdict(outcome: Outcome, search: Search) -> Outcome:
    """A fit has not converged if the search may have missed a better one."""
    if search.is_conclusive:
        return outcome
    findings = replace(outcome.findings, converged=False, warnings=(_MISSED, *outcome.findings.warnings))
    return replace(outcome, findings=findings)


def fit(
    unfitted: Outcome,
    likelihood: Likelihood,
    start: np.ndarray,
    optima: Sequence[Point],
    may_widen: bool,
    wald_half_width: float,
    rng: np.random.Generator,
    report: Report,
    may_split: bool = True,
) -> Outcome:
    """Maximum likelihood from a `start` near the optimum, with profile likelihood intervals.

    `unfitted` gives the problem, the method and its reason. `optima` are all that a search has met. With
    `may_widen`, a lack of fit inflates the intervals. With `may_split`, the fields follow a skewed
    profile by a mixture. Raises `SolveFailed` if the start has no solution.
    """
    problem = unfitted.problem
    transform = likelihood.transform
    optimum = refine_fit(likelihood, likelihood(start))
    likelihood = optimum.likelihood
    checkpoint(problem, likelihood, optimum.point, unfitted.method)
    report(f"Finding the intervals{listed(transform.values(optimum.point.z))}")
    assessment = assess(problem, optimum, may_widen, wald_half_width)

    findings = assessment.findings
    if optima:
        findings = replace(findings, warnings=(*findings.warnings, *rival_optima(assessment, optima)))
    outcome = replace(
        unfitted,
        findings=findings,
        distribution=mixture.laplace(transform, assessment.best).distribution,
        sampled=partial(sampled, nuts.Target.of(assessment, likelihood), rng, report),
    )
    components = (
        mixture.along_profile(assessment) if may_split else [mixture.laplace(transform, assessment.best)]
    )
    return with_fields(outcome, likelihood.model, components, rng)


def with_fields(
    outcome: Outcome, model: ForwardModel, components: Sequence[Component], rng: np.random.Generator
) -> Outcome:
    """Propagate the posterior of the unknowns to the fields, and add any warning that they are unresolved."""
    findings = outcome.findings
    posteriors, parts = zip(*model.propagate(components, findings.noise, rng), strict=True)
    of_fields = merged(outcome.problem, parts)
    findings = replace(
        findings,
        converged=findings.converged and of_fields.converged,
        uncertainty=of_fields.uncertainty,
        warnings=tuple(dict.fromkeys([*findings.warnings, *of_fields.warnings])),
    )
    return replace(outcome, posteriors=posteriors, findings=findings, is_resolved=of_fields.converged)


def sampled(target: nuts.Target, rng: np.random.Generator, report: Report, outcome: Outcome) -> Outcome:
    """Replace the posterior by draws from NUTS."""
    samples = target.sample(rng, report)
    likelihood = target.likelihood
    transform = likelihood.transform
    z = np.vstack(list(samples.z))
    distribution = Gaussian.of_draws(transform, z)
    try:
        components = mixture.of_draws(likelihood.model, likelihood.data, transform, z)
    except SolveFailed:
        components = [Component(1.0, replace(distribution, mean=target.best.z), target.best.state.fields)]
    outcome = with_fields(replace(outcome, distribution=distribution), likelihood.model, components, rng)
    return nuts.reported(outcome, transform, samples)


def checkpoint(problem: Problem, likelihood: Likelihood, point: Point, method: str = "solver") -> None:
    """Should time run out, the answer is this point, with Wald intervals."""

    def outcome() -> Outcome:
        transform = likelihood.transform
        findings = without_intervals(problem, transform.values(point.z))
        if not problem.functions:
            with np.errstate(all="ignore"):
                wald = intervals(problem, transform, likelihood, point, math.inf)
            findings = replace(findings, unknowns=findings.unknowns | wald.unknowns, derived=wald.derived)
        solved = likelihood.model.propagate([mixture.laplace(transform, point)], {}, np.random.default_rng(0))
        posteriors = [posterior for posterior, _ in solved]
        return Outcome(problem, posteriors, findings, method, "The search for the unknowns was under way.")

    deadline.checkpoint(outcome)
