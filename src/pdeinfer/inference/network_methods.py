"""The method `pinn`, and the forcing prior with unknowns."""

from dataclasses import replace

import numpy as np

from pdeinfer.errors import InputError
from pdeinfer.inference import forcing_prior
from pdeinfer.inference.constants.assessment import ENOUGH, assess
from pdeinfer.inference.constants.curvature import BROAD, Curvature
from pdeinfer.inference.constants.intervals import intervals
from pdeinfer.inference.constants.likelihood import Z95, Likelihood, data_scales
from pdeinfer.inference.findings import AIM, Findings
from pdeinfer.inference.linearisation import Linearisation, Stance
from pdeinfer.inference.network_model import NetworkModel
from pdeinfer.inference.posterior import TangentMixture
from pdeinfer.inference.summarise import summarise
from pdeinfer.measurements.table import Measurements
from pdeinfer.network.balance import plausible
from pdeinfer.network.belief import Belief
from pdeinfer.network.network import Network
from pdeinfer.network.response import NetworkResponse
from pdeinfer.network.solving import Solving
from pdeinfer.network.tangent import Tangent
from pdeinfer.network.training import Effort
from pdeinfer.optimize.trust_region import Point, minimise
from pdeinfer.problem import Problem
from pdeinfer.problem.completeness import is_complete

_NEARLY_GAUSSIAN = 0.3  # a half-width in the coordinates. A profile costs seconds for each point.
_UNMOVED = 0.25  # a direction that keeps this share of a broad belief's variance was not measured


def solve(problem: Problem, rng: np.random.Generator, effort: Effort) -> tuple[TangentMixture, Findings]:
    fields = Solving(AIM, {}, rng, effort).solve(problem, None) if is_complete(problem) else None
    if isinstance(fields, Tangent):
        return _without_data(NetworkResponse(problem, fields, rng), rng)
    last, findings = forcing_prior.infer(problem, Measurements(), rng, effort, network=fields)
    return summarise(last, rng), findings


def _without_data(response: NetworkResponse, rng: np.random.Generator) -> tuple[TangentMixture, Findings]:
    last = Linearisation(response, Measurements(), {}, Stance(False), rng)
    return summarise(last, rng), forcing_prior.describe(last, last, 0, rng)


def reduced(
    problem: Problem,
    network: Network,
    data: Measurements,
    may_widen: bool,
    rng: np.random.Generator,
    effort: Effort,
) -> tuple[TangentMixture, Findings, Belief]:
    """Where the physics has one solution: the network fits it alone, and only the unknowns fit the data."""
    transform = plausible(problem, data.values, rng).transform
    model = NetworkModel(problem, transform, network, data, rng, effort)
    likelihood = Likelihood(model, data, transform, data_scales(data))
    point = likelihood(transform.of(problem.values))
    if point is None:
        raise InputError(
            "a measured definition has no value for the fields that were found. Give closer guesses."
        )
    point = minimise(likelihood, point, likelihood.box, 10 * ENOUGH, 20)
    anchor = point.state.fields
    assessment = assess(
        problem, likelihood, point, anchor.errors, anchor.residual, may_widen, _NEARLY_GAUSSIAN
    )
    best, found = assessment.best, assessment.findings
    belief = Belief(transform, best.z, Curvature(best).factor)
    posterior, physics = _without_data(best.state.fields.response.believing(belief), rng)
    noise = {name: np.full(len(posterior.weights), sd) for name, sd in found.noise.items()}
    findings = replace(
        found,
        converged=found.converged and physics.converged,
        uncertainty=physics.uncertainty,
        warnings=(*found.warnings, *physics.warnings),
    )
    return replace(posterior, noise=noise), findings, belief


def updated(
    problem: Problem,
    network: Network | None,
    data: Measurements,
    doubt: bool,
    rng: np.random.Generator,
    effort: Effort,
) -> tuple[Linearisation, Findings]:
    """The joint posterior of the unknowns with what the physics leaves open and, with `doubt`, gets wrong."""
    transform = plausible(problem, data.values, rng).transform
    stance = Stance(doubt, lambda at: Belief.broad(transform, transform.of(at.values), BROAD))
    last, findings = forcing_prior.infer(problem, data, rng, effort, stance, network)
    return last, with_unknowns(findings, last, *gaussian(last))


def doubted(
    held: Linearisation, network: Network, rng: np.random.Generator, effort: Effort
) -> tuple[Linearisation, Findings]:
    """The same estimates, with intervals that also span the posterior in which the physics may be wrong.

    What the physics leaves open absorbs most of a misfit, so the residuals would understate it.
    """
    last, findings = forcing_prior.infer(
        held.problem, held.data, rng, effort, replace(held.stance, doubt=True), network
    )
    (mean, covariance), (other, spread) = gaussian(held), gaussian(last)
    covariance = covariance + spread + np.outer(other - mean, other - mean)
    return last, with_unknowns(replace(findings, physics_contradicted=True), last, mean, covariance)


def gaussian(last: Linearisation) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the unknowns' coordinates, and a covariance that has their 95% intervals."""
    response = last.response
    draws = np.vstack(list(last.deviations[..., response.unknowns])) @ response.belief.factor
    # Not knowing the noise or the size of the forcing makes the tails heavy.
    stretch = np.max(np.quantile(np.abs(draws), 0.95, axis=0) / (Z95 * draws.std(axis=0)), initial=1)
    return response.coordinates(last.mean), stretch**2 * draws.T @ draws / len(draws)


def with_unknowns(
    findings: Findings, last: Linearisation, mean: np.ndarray, covariance: np.ndarray
) -> Findings:
    """The intervals of a Gaussian, without the limit that the broad belief put on its width."""
    transform = last.response.belief.transform
    variances, axes = np.linalg.eigh(covariance)
    root = (axes * (variances < _UNMOVED * BROAD**2) / np.sqrt(np.maximum(variances, 1e-24))).T
    # Sampling leaves a flat direction slightly tilted, which would seem to drag in unknowns that it does not.
    flat = axes[:, variances >= _UNMOVED * BROAD**2]
    if flat.size:
        flat = np.linalg.qr(np.where(np.linalg.norm(flat, axis=1, keepdims=True) > 0.05, flat, 0))[0]
        root -= root @ flat @ flat.T

    def surrogate(z: np.ndarray) -> Point:
        residual = root @ (z - mean)
        return Point(z, float(residual @ residual), np.column_stack([root, residual]))

    box = transform.low, transform.high
    best = minimise(surrogate, surrogate(transform.clip(mean)), box, ENOUGH)
    found = intervals(last.problem, transform, surrogate, best, 0.05)
    return replace(
        findings,
        unknowns=found.unknowns,
        derived=found.derived,
        correlations=found.correlations,
        warnings=(*found.sentences, *findings.warnings),
    )
