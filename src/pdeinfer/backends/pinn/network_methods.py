"""The method `pinn` where the physics has one solution, and a network's solution with no data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.findings import describe
from pdeinfer.backends.pinn.forcing_prior.linearisation import Assumptions, Linearisation, first_linearisation
from pdeinfer.backends.pinn.forcing_prior.relinearisation import relinearise
from pdeinfer.backends.pinn.forcing_prior.summarise import summarise
from pdeinfer.backends.pinn.model import Anchor, NetworkModel
from pdeinfer.backends.pinn.posterior import TangentMixture
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import sites_of
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.backends.pinn.sharpening import sharpened
from pdeinfer.backends.pinn.training.rounds import Budget, Training
from pdeinfer.backends.pinn.training.solving import Solving
from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.accuracy import worst_relative_error
from pdeinfer.errors import InputError, SolveFailed
from pdeinfer.estimate.pooled import Pooled, merged, plausible
from pdeinfer.estimate.refinement import refine_fit
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.numerics.trust_region import minimise
from pdeinfer.observe.likelihood import Likelihood, data_scales
from pdeinfer.outcomes.findings import TRAINING_TOLERANCE, Findings
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.uncertainty import nuts
from pdeinfer.uncertainty.assessment import COST_TOLERANCE, assess
from pdeinfer.uncertainty.curvature import Curvature

_ROUNDS_AFTER_GROWTH = 4
# An interval is not profiled if its half-width in the transformed parameters is below this. A profile costs
# seconds for each point.
_NEARLY_GAUSSIAN = 0.3

Solved = tuple[TangentMixture, Findings]


def solve(
    problem: Problem, rng: np.random.Generator, budget: Budget, distribution: Gaussian | None = None
) -> Solved:
    """Solve one experiment without data. The bands include the `distribution` of any unknowns."""
    fields = (
        Solving(TRAINING_TOLERANCE, {}, rng, budget).solve(problem, None) if is_complete(problem) else None
    )
    if isinstance(fields, Tangent) or (fields and distribution):
        return _without_data(NetworkResponse(problem, fields, rng, distribution=distribution), rng)
    first = first_linearisation(problem, Measurements(), rng, budget, Assumptions(), fields)
    last, shift = relinearise(first, rng, budget)
    findings = describe(first, last, shift, rng)
    return summarise(last, rng), findings


def solve_to(accuracy: float, problem: Problem, rng: np.random.Generator, budget: Budget) -> Solved:
    """Solve as usual, and then with ever larger networks until the relative error is within `accuracy`."""
    fields = Solving(max(TRAINING_TOLERANCE, accuracy), {}, rng, budget).solve(problem, None)
    posterior, findings = _without_data(NetworkResponse(problem, fields, rng), rng)
    if isinstance(fields, Tangent) or not findings.converged:
        return posterior, findings

    def error(solved: Solved) -> float:
        posterior, findings = solved
        return worst_relative_error(problem, posterior.centre, findings.uncertainty)

    best = posterior, findings
    training = Training(fields, sites_of(problem), rng, budget)
    while error(best) > accuracy:
        sharp = sharpened(problem, training.network, rng, budget)
        candidate = _without_data(NetworkResponse(problem, sharp, rng), rng)
        best = min(best, candidate, key=error)
        if error(best) <= accuracy or budget.is_exhausted:
            break
        has_grown = training.grow()
        if not has_grown:
            break
        for _ in range(_ROUNDS_AFTER_GROWTH):
            training.round()
    return best


def _without_data(response: NetworkResponse, rng: np.random.Generator) -> Solved:
    """The fields, with bands for the numerical error and for the distribution of the unknowns."""
    linearisation = Linearisation(response, Measurements(), {}, Assumptions(has_discrepancy=False), rng)
    posterior = summarise(linearisation, rng)
    return posterior, describe(linearisation, linearisation, 0, rng)


def fit_constants(
    problem: Problem,
    networks: Sequence[Network | None],
    data: Measurements,
    reason: str,
    may_widen: bool,
    rng: np.random.Generator,
    budgets: Sequence[Budget],
) -> Outcome:
    """Maximum likelihood in the reduced space: networks fit the physics alone, and the unknowns the data."""
    transform = plausible(problem, data, rng).transform
    models = [
        NetworkModel(experiment, transform.only(experiment.unknowns), network, rows, rng, budget)
        for experiment, network, rows, budget in zip(
            problem.experiments, networks, data.parts, budgets, strict=True
        )
    ]
    likelihood = Likelihood(Pooled(problem, models), data, transform, data_scales(data), problem)
    try:
        point = likelihood(transform.of(problem.values))
    except SolveFailed:
        raise InputError(
            "a measured definition has no value for the fields that were found. Give closer guesses."
        ) from None
    point = minimise(likelihood, point, likelihood.box, 10 * COST_TOLERANCE, 20)
    assessment = assess(problem, refine_fit(likelihood, point), may_widen, _NEARLY_GAUSSIAN)
    best = assessment.best

    def by_nuts(outcome: Outcome) -> Outcome:
        for model in models:
            model.is_sampled = True
        samples = nuts.Target.of(assessment, likelihood).sample(rng, budgets[0].report)
        distribution = Gaussian.of_draws(transform, np.vstack(list(samples.z)))
        outcome = _with_fields(
            outcome, problem, [part.fields for part in best.state.fields], distribution, rng
        )
        return nuts.reported(outcome, transform, samples)

    outcome = Outcome(problem, (), assessment.findings, "pinn", reason, sampled=by_nuts)
    laplace = Gaussian(transform, best.z, Curvature(best).factor)
    return _with_fields(outcome, problem, [part.fields for part in best.state.fields], laplace, rng)


def _with_fields(
    outcome: Outcome,
    problem: Problem,
    anchors: Sequence[Anchor],
    distribution: Gaussian,
    rng: np.random.Generator,
) -> Outcome:
    """Propagate the distribution of the unknowns linearly to the fields of each experiment."""
    findings = outcome.findings
    posteriors = []
    parts = []
    for experiment, anchor in zip(problem.experiments, anchors, strict=True):
        response = anchor.response.with_distribution(distribution.of(experiment.unknowns))
        posterior, part = _without_data(response, rng)
        noise = {name: np.full(len(posterior.weights), sd) for name, sd in findings.noise.items()}
        posteriors.append(replace(posterior, noise=noise))
        parts.append(part)
    field_findings = merged(problem, parts)
    findings = replace(
        findings,
        converged=findings.converged and field_findings.converged,
        uncertainty=field_findings.uncertainty,
        warnings=tuple(dict.fromkeys([*findings.warnings, *field_findings.warnings])),
    )
    return replace(outcome, posteriors=posteriors, findings=findings, distribution=distribution)
