"""From the posterior of the unknowns to that of the fields, by the sensitivities of a few solutions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from pdeinfer.backends.common.posterior import SolutionMixture
from pdeinfer.data.table import Measurements
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.forward import Component, ForwardModel, Solved
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.outcomes.findings import Findings, rms
from pdeinfer.outcomes.posterior import Posterior, moments
from pdeinfer.priors.discrepancy import Discrepancy
from pdeinfer.uncertainty import mixture
from pdeinfer.uncertainty.principal_components import normalised_changes, principal_components

_BAND_POINTS = 256
_DRAWS = 2000  # of a Gaussian that is to be split

Mixture = TypeVar("Mixture", bound=SolutionMixture)


def linearised(
    kind: type[Mixture],
    problem: Problem,
    components: Sequence[Component],
    errors: Mapping[str, float],
    noise: Mapping[str, float],
    discrepancy: Discrepancy | None,
    rng: np.random.Generator,
) -> Mixture:
    """Linearise about each component's `fields`, which have a `solution` and the `values` that gave it."""
    count = len(discrepancy.unknowns) if discrepancy else 0
    solutions = []
    values = []
    factors = []
    for _, distribution, fields in components:
        transform = distribution.transform
        solved_at = transform.of(fields.values)
        derivatives = transform.derivatives(solved_at)
        changes = dict(zip(transform.names, derivatives * (distribution.mean - solved_at), strict=True))
        solution = fields.solution
        solutions.append(solution.shifted(np.array([changes[name] for name in solution.names])))
        values.append(transform.array(distribution.mean)[count:])
        factors.append(distribution.factor * derivatives)
    weights = np.array([component.weight for component in components])
    posterior = kind(problem, solutions, np.array(values), weights, np.array(factors), errors, noise)
    return _with_latent_variables(posterior, discrepancy, rng) if discrepancy and count else posterior


def _with_latent_variables(posterior: Mixture, discrepancy: Discrepancy, rng: np.random.Generator) -> Mixture:
    """Replace the many coefficients of the discrepancy by the posterior's principal components."""
    (solution,), (factor,) = posterior.solutions, posterior.factors
    problem = posterior.problem.at(posterior.best_values)
    names = [*discrepancy.unknowns, *problem.unknowns]

    def jacobian(name: str, points: np.ndarray) -> np.ndarray:
        return next(solution.expand({name: problem.quantities[name]}, points, names))[1]

    with np.errstate(all="ignore"):
        changes = normalised_changes(problem, discrepancy.frame, jacobian, factor, rng)
    components, explained = principal_components(changes, rng)
    # The components are inflated to make up for the variance that they leave out.
    directions = components.T @ factor / np.sqrt(explained)

    count = len(discrepancy.unknowns)
    latent = tuple(f"latent[{index}]" for index in range(len(directions)))
    columns = np.eye(1 + len(solution.names))
    by_latent = directions[:, :count] @ columns[1 : 1 + count]
    combinations = np.vstack([columns[:1], columns[1 + count :], by_latent])
    reduced = solution.recombined(combinations, solution.names[count:] + latent)
    reduced_factor = np.hstack([directions[:, count:], np.eye(len(directions))])
    return replace(posterior, solutions=[reduced], factors=reduced_factor[None], latent=latent)


def with_findings(posterior: SolutionMixture, warnings: tuple[str, ...]) -> Solved:
    """Add each field's typical standard deviation. Any `warnings` say that the fields are not resolved."""
    problem = posterior.problem
    points = problem.at(posterior.best_values).extent.sample(_BAND_POINTS)
    uncertainty = {}
    for name in problem.fields:
        _, sds = moments(posterior, problem, name, points)
        uncertainty[name] = float(rms(sds))
    return Solved(posterior, Findings(not warnings, uncertainty=uncertainty, warnings=warnings))


def at_known_values(model: ForwardModel, problem: Problem, rng: np.random.Generator) -> Solved:
    """The fields of one experiment at its values, with only the numerical error in their bands."""
    transform = Transform(problem.unknowns)
    certain = Gaussian(transform, transform.of(problem.values), np.zeros((len(transform),) * 2))
    fields = model.predict(problem.values, Measurements()).fields
    (solved,) = model.propagate([Component(1.0, certain, fields)], {}, rng)
    return solved


def carried(
    model: ForwardModel,
    fitted: Posterior,
    distribution: Gaussian,
    noise: Mapping[str, float],
    rng: np.random.Generator,
) -> Posterior:
    """Propagate the unknowns of a fit through the model of another experiment. Raises `SolveFailed`."""
    ((posterior, findings),) = model.propagate(_components(model, fitted, distribution, rng), noise, rng)
    if not findings.converged:
        raise SolveFailed(Failure.OVER_BUDGET)
    return with_levels_of(posterior, fitted)


def with_levels_of(posterior: Posterior, fitted: Posterior) -> Posterior:
    """Keep the levels that the data gave the fields, if the same solver made both posteriors."""
    if isinstance(posterior, SolutionMixture) and isinstance(fitted, type(posterior)):
        return posterior.with_levels_of(fitted)
    return posterior


def _components(
    model: ForwardModel, fitted: Posterior, distribution: Gaussian, rng: np.random.Generator
) -> list[Component]:
    """Solve for each component of the solver's mixture. A single Gaussian is split if it is wide."""
    transform = distribution.transform
    gaussians = [distribution]
    if isinstance(fitted, SolutionMixture):
        gaussians = []
        for values, factor in zip(fitted.values, fitted.factors, strict=True):
            z = transform.of(dict(zip(transform.names, values, strict=True)))
            gaussians.append(Gaussian(transform, z, factor[:, : len(z)] / transform.derivatives(z)))
    if len(gaussians) == 1:
        return mixture.of_draws(model, Measurements(), transform, gaussians[0].draws(_DRAWS, rng))
    pairs = zip(gaussians, fitted.weights, strict=True)
    return [mixture.solved_at_mean(model, Measurements(), gaussian, weight) for gaussian, weight in pairs]
