"""Unknown constants, on any forward model: search coarsely, refine, test the fit and find the intervals."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer import deadline
from pdeinfer.data.table import Measurements
from pdeinfer.errors import Failure, InputError, SolveFailed
from pdeinfer.estimate.errors import with_learned_errors
from pdeinfer.estimate.options import ERROR_FITS
from pdeinfer.estimate.pooled import merged, plausible
from pdeinfer.estimate.refinement import COST_TOLERANCE, Optimum, refine_fit
from pdeinfer.estimate.search import SearchResult, Status, search
from pdeinfer.forward import Component, ForwardModel
from pdeinfer.methods.job import Job
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import listed
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.family.averaging import Average
from pdeinfer.observe.likelihood import Likelihood, data_scales
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.unfinished import without_intervals
from pdeinfer.uncertainty import mixture, nuts
from pdeinfer.uncertainty.assessment import ASSESSMENT, assess, rival_optima
from pdeinfer.uncertainty.intervals import intervals, widest_wald

_MISSED = (
    "The search did not find a good fit, and may have missed the best one. "
    "Give closer guesses or tighter bounds, or fit a shorter stretch of the data first."
)


def find(job: Job, model: ForwardModel, start: Mapping[str, float] | None = None) -> SearchResult:
    """Search for the best values of the unknowns, from any `start` and then from the guesses."""
    return search(
        job.problem, model, job.data, job.rng, job.report, partial(checkpoint, job, job.problem), start=start
    )


def descend(job: Job, model: ForwardModel, values: Mapping[str, float]) -> SearchResult:
    """One descent in place of a search, for a costly model and `values` that already fit roughly."""
    transform = plausible(job.problem.at(values), job.data, job.rng).transform
    likelihood = Likelihood(model, job.data, transform, data_scales(job.data), job.problem)
    try:
        start = likelihood(transform.of(values))
    except SolveFailed:
        raise InputError(
            "a measured definition has no value for the fields that were found. Give closer guesses."
        ) from None
    best = minimise(likelihood, start, likelihood.box, 10 * COST_TOLERANCE, 20)
    return SearchResult(likelihood, best, (best,), Status.UNBEATEN)


def fit(
    job: Job, searched: SearchResult, wald_half_width: float | None = None, is_cheap: bool = True
) -> Outcome:
    """Maximum likelihood from the best values of a search, with profile likelihood intervals.

    If the model `is_cheap`, the search is repeated should other errors call for it, and the fields follow a
    skewed profile by a mixture. Raises `SolveFailed`.
    """
    if searched.best is None:
        raise SolveFailed(Failure.NO_SOLUTION)
    problem = job.problem
    optimum, average = _optimum(job, searched, job.data)
    if is_cheap and _is_outdated(searched, optimum, average):
        job.report("Searching again, under the errors that were found")
        searched = _found_again(job, searched, optimum, average.probable)
        optimum, average = _optimum(job, searched, average.probable)
    likelihood = optimum.likelihood
    transform = likelihood.transform
    checkpoint(job, problem, likelihood, optimum.point)
    job.report(f"Finding the intervals{listed(transform.values(optimum.point.z))}")
    # Profiles are wasted on a fit that may be far from the best.
    wald_half_width = (wald_half_width or widest_wald(problem)) if searched.status.is_conclusive else math.inf
    assessment = assess(problem, optimum, average, job.may_widen, wald_half_width)

    findings = assessment.findings
    findings = replace(findings, warnings=(*findings.warnings, *rival_optima(assessment, searched.optima)))
    if not searched.status.is_conclusive:
        findings = replace(findings, converged=False, warnings=(_MISSED, *findings.warnings))
    laplace = mixture.laplace(transform, assessment.best)
    outcome = replace(
        job.unfitted,
        findings=findings,
        data=average.probable,
        distribution=laplace.distribution,
        sampled=partial(sampled, job, nuts.Target.of(assessment, likelihood)),
    )
    components = mixture.along_profile(assessment) if is_cheap else [laplace]
    return with_fields(outcome, likelihood.model, components, job.rng)


def _optimum(job: Job, searched: SearchResult, data: Measurements) -> tuple[Optimum, Average]:
    """Refine the best fit of a search on all the rows, and learn their errors."""
    assert searched.best
    likelihood = replace(searched.likelihood, data=data)
    optimum = refine_fit(likelihood, likelihood(searched.best.z))
    return with_learned_errors(optimum, ASSESSMENT.max_hidden_ratio if job.may_widen else 0.0)


def _is_outdated(searched: SearchResult, optimum: Optimum, average: Average) -> bool:
    """Whether the search judged its optima by errors that are far from those that were found."""
    assert searched.best
    data = searched.likelihood.data
    if all(average.probable.errors_of(name) == data.errors_of(name) for name in data.quantities):
        return False
    sds_moved = np.linalg.norm(optimum.point.jacobian @ (optimum.point.z - searched.best.z))
    is_whole = len(data) == len(average.probable)
    return not searched.status.is_conclusive or (is_whole and bool(sds_moved > ERROR_FITS.far_move))


def _found_again(job: Job, searched: SearchResult, optimum: Optimum, data: Measurements) -> SearchResult:
    """Search from the optimum. The errors take their sizes from the measured values, which favour no fit."""
    quantities = {name: replace(rows, signal=None) for name, rows in data.quantities.items()}
    values = optimum.likelihood.transform.values(optimum.point.z)
    job = replace(job, data=replace(data, quantities=quantities))
    again = find(job, searched.likelihood.model, values)
    return again if again.best else searched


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


def sampled(job: Job, target: nuts.Target, outcome: Outcome) -> Outcome:
    """Replace the posterior by draws from NUTS."""
    samples = target.sample(job.rng, job.report)
    likelihood = target.likelihood
    transform = likelihood.transform
    z = np.vstack(list(samples.z))
    distribution = Gaussian.of_draws(transform, z)
    try:
        components = mixture.of_draws(likelihood.model, likelihood.data, transform, z)
    except SolveFailed:
        components = [Component(1.0, replace(distribution, mean=target.best.z), target.best.state.fields)]
    outcome = with_fields(replace(outcome, distribution=distribution), likelihood.model, components, job.rng)
    return nuts.reported(outcome, transform, samples)


def checkpoint(job: Job, problem: Problem, likelihood: Likelihood, point: Point) -> None:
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
        return Outcome(
            problem, posteriors, findings, job.method, "The search for the unknowns was under way."
        )

    deadline.checkpoint(outcome)
