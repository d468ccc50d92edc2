"""The method `solver`: search on coarse grids, and refine until the discretisation no longer matters."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.galerkin.formulation.impulses import NotApplicable
from pdeinfer.backends.galerkin.posterior import SolutionMixture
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
from pdeinfer.uncertainty.assessment import Assessment, assess, rival_optima
from pdeinfer.uncertainty.curvature import Curvature
from pdeinfer.uncertainty.intervals import intervals
from pdeinfer.uncertainty.solution_mixture import Part, along_profile, mixtures

_MISSED = (
    "The search did not find a good fit, and may have missed the best one. "
    "Give closer guesses or tighter bounds, or fit a shorter stretch of the data first."
)
_SEARCH_ROWS = 3000  # of each quantity
_RETRY_WORK_FACTOR = 20
_SLICE_QUANTILES = (0.04, 0.2, 0.5, 0.8, 0.96)
_BAND_POINTS = 256
# An interval is not profiled if its half-width in the transformed parameters is below this.
_NEARLY_GAUSSIAN = 0.05
_COSTLY_PROFILE = 3  # work for one solution of all experiments, from which that half-width is ten times more

# It turns the components of a Gaussian mixture of the unknowns into a posterior for each experiment.
BuildPosteriors = Callable[[Sequence[Part]], list[SolutionMixture]]


def solve(problem: Problem, asked: float | None, report: Report) -> tuple[Posterior, Findings]:
    """Solve one experiment without data, to the accuracy `asked` for if there is one."""
    model = SolverModel(problem, report)
    model.work_limit = 4 * COSTLY
    coarse = model.solve(problem.values)
    if coarse is None:
        return NoFields.of(problem), _unsolved(problem)
    solution, accuracy = refine_solution(problem, model, coarse, asked)
    uncertainty = {name: accuracy.errors[name] for name in problem.fields}
    findings = Findings(not accuracy.warnings, uncertainty=uncertainty, warnings=accuracy.warnings)
    return SolutionMixture.certain(problem, solution, model.tolerance, accuracy.errors), findings


def models(problem: Problem, report: Report) -> Pooled[SolverModel]:
    """A solver for each experiment, pooled as one model."""
    return Pooled(problem, [SolverModel(experiment, report) for experiment in problem.experiments])


def coarse_search(
    pooled: Pooled[SolverModel], data: Measurements, rng: np.random.Generator, report: Report
) -> Search:
    """Search for the unknowns on coarse grids, with a subset of the rows."""
    problem = pooled.problem
    subset = thinned(data, _SEARCH_ROWS, rng)
    transform, near, balanced = plausible(problem, data, rng)
    likelihood = Likelihood(pooled, subset, transform, data_scales(data), problem)
    time_axis = pooled.models[0].solver.plan.time
    search = Search(problem, likelihood, time_axis, rng, report, partial(checkpoint, pooled, likelihood))

    def gradient_matching() -> np.ndarray:
        estimates = [
            gradient_matching_estimate(experiment, rows, transform, near, rng)
            for experiment, rows in zip(problem.experiments, data.parts, strict=True)
        ]
        return transform.of(transform.values(near) | median(estimates))

    search.run(near, balanced, gradient_matching)
    if search.best is None and any(model.has_hit_work_limit for model in pooled.models):
        for model in pooled.models:
            model.work_limit *= _RETRY_WORK_FACTOR
        search.run(near, balanced, gradient_matching)
    return search


def coarse_estimates(
    problem: Problem, data: Measurements, rng: np.random.Generator, report: Report
) -> dict[str, float] | None:
    """The best values on a coarse grid, as a start for a network. None if the solver finds none."""
    if problem.functions:
        return None
    try:
        search = coarse_search(models(problem, report), data, rng, report)
    except NotApplicable:
        return None
    return search.likelihood.transform.values(search.best.z) if search.best else None


def fit(
    problem: Problem,
    data: Measurements,
    reason: str,
    may_widen: bool,
    rng: np.random.Generator,
    report: Report,
    propose_start: Callable[[], Mapping[str, float]] | None = None,
) -> Outcome:
    """Estimate the unknown constants by maximum likelihood, with profile likelihood intervals.

    With `may_widen`, a lack of fit inflates the intervals. `propose_start` is called only after a poor fit.
    """
    pooled = models(problem, report)
    search = coarse_search(pooled, data, rng, report)
    if propose_start:
        search.restart_if_misfit(propose_start)
    is_conclusive = search.is_conclusive
    if search.best is None:
        return failure(problem, reason)
    likelihood = replace(search.likelihood, data=data)
    transform = likelihood.transform
    _resume(pooled, transform.values(search.best.z), search.best)
    point = likelihood(search.best.z)
    if point is None:
        return failure(problem, reason)

    point, row_errors, accuracies = refine_fit(problem, pooled.models, likelihood, point)
    checkpoint(pooled, likelihood, point)
    report(f"Finding the intervals{listed(transform.values(point.z))}")
    assessment = _assess(pooled, likelihood, point, row_errors, may_widen)

    findings = assessment.findings
    errors = [accuracy.errors for accuracy in accuracies]
    build = partial(mixtures, problem, transform, pooled.models[0].tolerance, errors, findings.noise)
    posteriors = build(along_profile(assessment))
    findings = replace(findings, warnings=(*findings.warnings, *rival_optima(assessment, search.optima)))
    if not is_conclusive:
        findings = replace(findings, converged=False, warnings=(_MISSED, *findings.warnings))

    def by_nuts(outcome: Outcome) -> Outcome:
        return sampled(nuts.Target.of(assessment, likelihood), build, rng, report, outcome)

    return Outcome(
        problem,
        posteriors,
        with_fields(problem, findings, posteriors, accuracies),
        "solver",
        reason,
        Gaussian(transform, assessment.best.z, Curvature(assessment.best).factor),
        sampled=by_nuts,
        is_resolved=not any(accuracy.warnings for accuracy in accuracies),
    )


def _resume(pooled: Pooled[SolverModel], values: Mapping[str, float], point: Point) -> None:
    """Return each solver to its mesh at `point`, and allow it the work that refinement needs."""
    experiments = pooled.problem.at(values).experiments
    for model, experiment, solution in zip(pooled.models, experiments, point.state.fields, strict=True):
        model.resume(experiment.values, solution)
        model.work_limit = max(model.work_limit, 4 * COSTLY)


def _assess(
    pooled: Pooled[SolverModel],
    likelihood: Likelihood,
    point: Point,
    row_errors: Mapping[str, np.ndarray],
    may_widen: bool,
) -> Assessment:
    """Test the fit and find the intervals, with limits that suit the cost of a solution."""
    for model in pooled.models:
        model.work_limit = 10 * model.cost + 1
    is_cheap = sum(model.cost for model in pooled.models) < _COSTLY_PROFILE
    nearly_gaussian = _NEARLY_GAUSSIAN if is_cheap else 10 * _NEARLY_GAUSSIAN
    roughness = max(model.error for model in pooled.models) / 5
    return assess(pooled.problem, likelihood, point, row_errors, roughness, may_widen, nearly_gaussian)


def with_fields(
    problem: Problem,
    findings: Findings,
    posteriors: Sequence[SolutionMixture],
    accuracies: Sequence[Accuracy],
) -> Findings:
    """Add the uncertainty of the fields to the findings, and any warning that they are not resolved."""
    parts = []
    for experiment, posterior, accuracy in zip(problem.experiments, posteriors, accuracies, strict=True):
        uncertainty = {}
        for name in experiment.fields:
            sds = moments(posterior, experiment, name, anywhere(experiment, _BAND_POINTS))[1]
            uncertainty[name] = float(rms(sds))
        parts.append(Findings(not accuracy.warnings, uncertainty=uncertainty, warnings=accuracy.warnings))
    field_findings = merged(problem, parts)
    return replace(
        findings,
        converged=findings.converged and field_findings.converged,
        uncertainty=field_findings.uncertainty,
        warnings=(*findings.warnings, *field_findings.warnings),
    )


def sampled(
    target: nuts.Target, build: BuildPosteriors, rng: np.random.Generator, report: Report, outcome: Outcome
) -> Outcome:
    """Replace the posterior by draws from NUTS.

    The draws are cut into slices along their first principal axis, and each slice gets one solution.
    """
    samples = target.sample(rng, report)
    transform = target.likelihood.transform
    z = np.vstack(list(samples.z))
    principal_axis = np.linalg.svd(z - z.mean(axis=0), full_matrices=False).Vh[0]
    quantiles = np.array([] if target.functions else _SLICE_QUANTILES)
    edges = (len(z) * quantiles).astype(int)
    components: list[Part] = []
    for draws in np.split(z[np.argsort(z @ principal_axis)], edges):
        gaussian = Gaussian.of_draws(transform, draws)
        centre = target.likelihood(gaussian.mean) or target.best
        components.append((len(draws) / len(z), centre, gaussian.factor))
    outcome = replace(outcome, posteriors=build(components), distribution=Gaussian.of_draws(transform, z))
    return nuts.reported(outcome, transform, samples)


def failure(problem: Problem, reason: str) -> Outcome:
    """The outcome of a fit that found no solution."""
    posteriors = [NoFields.of(experiment) for experiment in problem.experiments]
    return Outcome(problem, posteriors, _unsolved(problem), "solver", reason, is_resolved=False)


def _unsolved(problem: Problem) -> Findings:
    where = " at any values that it tried" if problem.unknowns else ""
    warning = (
        f"The solver found no solution{where}. "
        "The problem may be beyond its limits of work, or the solution may blow up. "
        "Try a shorter domain, or --method pinn."
    )
    return without_intervals(problem, {}, [warning])


def checkpoint(pooled: Pooled[SolverModel], likelihood: Likelihood, point: Point) -> None:
    """Should time run out, the answer is this point, with Wald intervals."""

    def outcome() -> Outcome:
        transform = likelihood.transform
        problem = pooled.problem
        values = transform.values(point.z)
        findings = without_intervals(problem, values)
        if not problem.functions:
            with np.errstate(all="ignore"):
                wald = intervals(problem, transform, likelihood, point, math.inf)
            findings = replace(findings, unknowns=findings.unknowns | wald.unknowns, derived=wald.derived)
        errors = [accuracy.errors for accuracy in accuracies_at(problem.at(values), pooled, point)]
        components = [(1.0, point, Curvature(point).factor)]
        posteriors = mixtures(problem, transform, pooled.models[0].tolerance, errors, {}, components)
        return Outcome(problem, posteriors, findings, "solver", "The search for the unknowns was under way.")

    deadline.checkpoint(outcome)


def accuracies_at(fitted: Problem, pooled: Pooled[SolverModel], point: Point) -> list[Accuracy]:
    """Each experiment's accuracy at `point`, by the solver's estimate alone."""
    solved = zip(fitted.experiments, pooled.models, point.state.fields, strict=True)
    return [Accuracy.of(experiment, model, solution) for experiment, model, solution in solved]
