"""The method `solver`: search on coarse grids, and refine until the discretisation no longer matters."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.galerkin.formulation.impulses import NotApplicable
from pdeinfer.data.table import Measurements
from pdeinfer.estimate.gradient_matching import gradient_matching_estimate
from pdeinfer.estimate.pooled import Pooled, median, merged, plausible
from pdeinfer.estimate.search import Search
from pdeinfer.methods.solver.model import SolverModel
from pdeinfer.methods.solver.refinement import COSTLY, Accuracy, refine_fit, refine_solution
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.places import anywhere
from pdeinfer.model.transform import listed
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import Likelihood, data_scales, thinned
from pdeinfer.outcomes.findings import Findings, rms
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import NoFields, Posterior, moments
from pdeinfer.outcomes.unfinished import without_intervals
from pdeinfer.progress import Report
from pdeinfer.uncertainty import nuts
from pdeinfer.uncertainty.assessment import assess, rivals
from pdeinfer.uncertainty.curvature import Curvature
from pdeinfer.uncertainty.intervals import intervals
from pdeinfer.uncertainty.solution_mixture import Part, SolutionMixture, along_profile, mixtures

_MISSED = (
    "The search did not find a good fit, and may have missed the best one. "
    "Give closer guesses or tighter bounds, or fit a shorter stretch of the data first."
)
_SEARCH_ROWS = 3000  # of each quantity
_SLICES = (0.04, 0.2, 0.5, 0.8, 0.96)
_NEARLY_GAUSSIAN = 0.05  # a half-width in the coordinates


def solve(problem: Problem, asked: float | None, report: Report) -> tuple[Posterior, Findings]:
    model = SolverModel(problem, report)
    model.work_limit = 4 * COSTLY
    if (first := model.solve(problem.values)) is None:
        return NoFields.of(problem), _unsolved(problem)
    solution, accuracy = refine_solution(problem, model, first, asked)
    uncertainty = {name: accuracy.errors[name] for name in problem.fields}
    findings = Findings(not accuracy.warnings, uncertainty=uncertainty, warnings=accuracy.warnings)
    return SolutionMixture.certain(problem, solution, model.tolerance, accuracy.errors), findings


def models(problem: Problem, report: Report) -> Pooled[SolverModel]:
    return Pooled(problem, [SolverModel(own, report) for own in problem.experiments])


def search(
    pooled: Pooled[SolverModel], data: Measurements, rng: np.random.Generator, report: Report
) -> Search:
    """On coarse grids, and for some of the rows."""
    problem, rows = pooled.problem, thinned(data, _SEARCH_ROWS, rng)
    transform, *starts = plausible(problem, data, rng)
    likelihood = Likelihood(pooled, rows, transform, data_scales(data), problem)
    found = Search(
        problem,
        likelihood,
        pooled.models[0].solver.plan.time,
        rng,
        report,
        partial(checkpoint, pooled, likelihood),
    )

    def by_matching() -> np.ndarray:
        each = zip(problem.experiments, data.parts, strict=True)
        values = median(
            [gradient_matching_estimate(own, part, transform, starts[0], rng) for own, part in each]
        )
        return transform.of(transform.values(starts[0]) | values)

    found.run(starts, by_matching)
    if found.best is None and any(model.was_short for model in pooled.models):
        for model in pooled.models:
            model.work_limit *= 20
        found.run(starts, by_matching)
    return found


def scanned(
    problem: Problem, data: Measurements, rng: np.random.Generator, report: Report
) -> dict[str, float] | None:
    """The best values on a coarse grid, as a start for a network. None if the solver finds none."""
    if problem.functions:
        return None
    try:
        found = search(models(problem, report), data, rng, report)
    except NotApplicable:
        return None
    return found.likelihood.transform.values(found.best.z) if found.best else None


def fit(
    problem: Problem,
    data: Measurements,
    reason: str,
    may_widen: bool,
    rng: np.random.Generator,
    report: Report,
    second_opinion: Callable[[], Mapping[str, float]] | None = None,
) -> Outcome:
    pooled = models(problem, report)
    found, parts = search(pooled, data, rng, report), pooled.models
    if second_opinion:
        found.consult(second_opinion)
    is_conclusive = found.is_conclusive
    likelihood, point = replace(found.likelihood, data=data), found.best
    if point is not None:
        fitted = problem.at(likelihood.transform.values(point.z)).experiments
        for model, own, solution in zip(parts, fitted, point.state.fields, strict=True):
            model.resume(own.values, solution)
            model.work_limit = max(model.work_limit, 4 * COSTLY)
        point = likelihood(point.z)
    if point is None:
        return failure(problem, reason)

    point, errors, accuracies = refine_fit(problem, parts, likelihood, point)
    checkpoint(pooled, likelihood, point)
    report(f"Finding the intervals{listed(likelihood.transform.values(point.z))}")
    for model in parts:
        model.work_limit = 10 * model.cost + 1
    linear = _NEARLY_GAUSSIAN * (1 if sum(model.cost for model in parts) < 3 else 10)
    roughness = max(model.error for model in parts) / 5
    assessment = assess(problem, likelihood, point, errors, roughness, may_widen, linear)
    best, transform, findings = assessment.best, likelihood.transform, assessment.findings
    built = partial(
        mixtures, problem, transform, parts[0].tolerance, [a.errors for a in accuracies], findings.noise
    )
    posteriors = built(along_profile(assessment))
    findings = replace(findings, warnings=(*findings.warnings, *rivals(assessment, found.optima)))
    if not is_conclusive:
        findings = replace(findings, converged=False, warnings=(_MISSED, *findings.warnings))
    return Outcome(
        problem,
        posteriors,
        with_fields(problem, findings, posteriors, accuracies),
        "solver",
        reason,
        Gaussian(transform, best.z, Curvature(best).factor),
        lambda outcome: sampled(nuts.Target.of(assessment, likelihood), built, rng, report, outcome),
        is_resolved=not any(accuracy.warnings for accuracy in accuracies),
    )


def with_fields(
    problem: Problem,
    findings: Findings,
    posteriors: Sequence[SolutionMixture],
    accuracies: Sequence[Accuracy],
) -> Findings:
    solved = []
    for own, posterior, accuracy in zip(problem.experiments, posteriors, accuracies, strict=True):
        sds = {name: float(rms(moments(posterior, own, name, anywhere(own, 256))[1])) for name in own.fields}
        solved.append(Findings(not accuracy.warnings, uncertainty=sds, warnings=accuracy.warnings))
    physics = merged(problem, solved)
    return replace(
        findings,
        converged=findings.converged and physics.converged,
        uncertainty=physics.uncertainty,
        warnings=(*findings.warnings, *physics.warnings),
    )


def sampled(
    target: nuts.Target,
    built: Callable[[Sequence[Part]], list[SolutionMixture]],
    rng: np.random.Generator,
    report: Report,
    outcome: Outcome,
) -> Outcome:
    """The draws are cut into slices along their longest axis, and each slice gets a solution."""
    found, transform = target.sample(rng, report), target.likelihood.transform
    z, parts = np.vstack(list(found.z)), list[Part]()
    longest = np.linalg.svd(z - z.mean(axis=0), False)[2][0]
    edges = (len(z) * np.array([] if target.functions else _SLICES)).astype(int)
    for own in np.split(z[np.argsort(z @ longest)], edges):
        distribution = Gaussian.of_draws(transform, own)
        parts.append(
            (len(own) / len(z), target.likelihood(distribution.mean) or target.best, distribution.factor)
        )
    outcome = replace(outcome, posteriors=built(parts), distribution=Gaussian.of_draws(transform, z))
    return nuts.reported(outcome, transform, found)


def failure(problem: Problem, reason: str) -> Outcome:
    blanks = [NoFields.of(experiment) for experiment in problem.experiments]
    return Outcome(problem, blanks, _unsolved(problem), "solver", reason, is_resolved=False)


def _unsolved(problem: Problem) -> Findings:
    warning = (
        f"The solver found no solution{' at any values that it tried' * bool(problem.unknowns)}. "
        "The problem may be beyond its limits of work, or the solution may blow up. "
        "Try a shorter domain, or --method pinn."
    )
    return without_intervals(problem, {}, [warning])


def checkpoint(pooled: Pooled[SolverModel], likelihood: Likelihood, point: Point) -> None:
    """Should time run out, the answer is this point, with intervals from the curvature there."""

    def outcome() -> Outcome:
        transform, problem = likelihood.transform, pooled.problem
        values = transform.values(point.z)
        findings = without_intervals(problem, values)
        if not problem.functions:
            with np.errstate(all="ignore"):
                wald = intervals(problem, transform, likelihood, point, math.inf)
            findings = replace(findings, unknowns=findings.unknowns | wald.unknowns, derived=wald.derived)
        each = zip(problem.at(values).experiments, pooled.models, point.state.fields, strict=True)
        errors = [Accuracy.of(*solved).errors for solved in each]
        parts = [(1.0, point, Curvature(point).factor)]
        posteriors = mixtures(problem, transform, pooled.models[0].tolerance, errors, {}, parts)
        return Outcome(problem, posteriors, findings, "solver", "The search for the unknowns was under way.")

    deadline.checkpoint(outcome)
