"""The method `pinn` where the physics has one solution, and its solution with no data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import sites_of
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.backends.pinn.sharpening import sharpened
from pdeinfer.backends.pinn.training.rounds import Budget, Training
from pdeinfer.backends.pinn.training.solving import Solving
from pdeinfer.data.table import Measurements
from pdeinfer.errors import InputError
from pdeinfer.estimate.pooled import Pooled, merged, plausible
from pdeinfer.methods.accuracy import reached
from pdeinfer.methods.network import forcing_prior
from pdeinfer.methods.network.linearisation import Linearisation, Stance
from pdeinfer.methods.network.model import NetworkModel
from pdeinfer.methods.network.relinearisation import relinearise
from pdeinfer.methods.network.summarise import summarise
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.numerics.trust_region import minimise
from pdeinfer.observe.likelihood import Likelihood, data_scales
from pdeinfer.outcomes.findings import AIM, Findings
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import TangentMixture
from pdeinfer.uncertainty import nuts
from pdeinfer.uncertainty.assessment import ENOUGH, assess
from pdeinfer.uncertainty.curvature import Curvature

_ROUNDS_OF_GROWTH = 4
_NEARLY_GAUSSIAN = 0.3  # a half-width in the coordinates. A profile costs seconds for each point.


def solve(
    problem: Problem, rng: np.random.Generator, budget: Budget, distribution: Gaussian | None = None
) -> tuple[TangentMixture, Findings]:
    """The bands carry the `belief` of any unknowns."""
    fields = Solving(AIM, {}, rng, budget).solve(problem, None) if is_complete(problem) else None
    if isinstance(fields, Tangent) or (fields and distribution):
        return _without_data(NetworkResponse(problem, fields, rng, distribution=distribution), rng)
    first = forcing_prior.begin(problem, Measurements(), rng, budget, Stance(), fields)
    last, gap = relinearise(first, rng, budget)
    findings = forcing_prior.describe(first, last, gap, rng)
    return summarise(last, rng), findings


def solve_to(
    accuracy: float, problem: Problem, rng: np.random.Generator, budget: Budget
) -> tuple[TangentMixture, Findings]:
    """The usual solution, and then sharper ones from ever larger networks."""
    fields = Solving(max(AIM, accuracy), {}, rng, budget).solve(problem, None)
    best = _without_data(NetworkResponse(problem, fields, rng), rng)
    if isinstance(fields, Tangent) or not best[1].converged:
        return best

    def error(found: tuple[TangentMixture, Findings]) -> float:
        return reached(problem, found[0].centre, found[1].uncertainty)

    training = Training(fields, sites_of(problem), rng, budget)
    while error(best) > accuracy:
        sharp = sharpened(problem, training.network, rng, budget)
        best = min(best, _without_data(NetworkResponse(problem, sharp, rng), rng), key=error)
        if error(best) <= accuracy or budget.is_exhausted or not training.grow():
            break
        for _ in range(_ROUNDS_OF_GROWTH):
            training.round()
    return best


def _without_data(response: NetworkResponse, rng: np.random.Generator) -> tuple[TangentMixture, Findings]:
    last = Linearisation(response, Measurements(), {}, Stance(False), rng)
    return summarise(last, rng), forcing_prior.describe(last, last, 0, rng)


def reduced(
    problem: Problem,
    networks: Sequence[Network | None],
    data: Measurements,
    reason: str,
    may_widen: bool,
    rng: np.random.Generator,
    budgets: Sequence[Budget],
) -> Outcome:
    """The network fits the physics alone, and only the unknowns fit the data."""
    transform = plausible(problem, data, rng).transform
    models = [
        NetworkModel(own, transform.only(own.unknowns), network, rows, rng, budget)
        for own, network, rows, budget in zip(problem.experiments, networks, data.parts, budgets, strict=True)
    ]
    likelihood = Likelihood(Pooled(problem, models), data, transform, data_scales(data), problem)
    point = likelihood(transform.of(problem.values))
    if point is None:
        raise InputError(
            "a measured definition has no value for the fields that were found. Give closer guesses."
        )
    point = minimise(likelihood, point, likelihood.box, 10 * ENOUGH, 20)
    anchors = point.state.fields
    errors, residual = data.joined([own.errors for own in anchors]), max(own.residual for own in anchors)
    assessment = assess(problem, likelihood, point, errors, residual, may_widen, _NEARLY_GAUSSIAN)
    best = assessment.best

    def built(distribution: Gaussian, outcome: Outcome) -> Outcome:
        found, posteriors, solved = outcome.findings, [], []
        for own, anchor in zip(problem.experiments, best.state.fields, strict=True):
            posterior, physics = _without_data(
                anchor.response.with_distribution(distribution.of(own.unknowns)), rng
            )
            noise = {name: np.full(len(posterior.weights), sd) for name, sd in found.noise.items()}
            posteriors.append(replace(posterior, noise=noise))
            solved.append(physics)
        physics = merged(problem, solved)
        findings = replace(
            found,
            converged=found.converged and physics.converged,
            uncertainty=physics.uncertainty,
            warnings=tuple(dict.fromkeys([*found.warnings, *physics.warnings])),
        )
        return replace(outcome, posteriors=posteriors, findings=findings, distribution=distribution)

    def sampled(outcome: Outcome) -> Outcome:
        for model in models:
            model.is_sampled = True
        found = nuts.Target.of(assessment, likelihood).sample(rng, budgets[0].report)
        outcome = built(Gaussian.of_draws(transform, np.vstack(list(found.z))), outcome)
        return nuts.reported(outcome, transform, found)

    first = Outcome(problem, (), assessment.findings, "pinn", reason, sampled=sampled)
    return built(Gaussian(transform, best.z, Curvature(best).factor), first)
