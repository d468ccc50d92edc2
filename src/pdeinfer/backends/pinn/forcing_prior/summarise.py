"""Reduce thousands of posterior draws to a mixture of a few Gaussians in one small basis."""

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.linearisation import Linearisation
from pdeinfer.backends.pinn.posterior import TangentMixture
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.model import Formula
from pdeinfer.numerics.low_rank import leading_singular_pairs
from pdeinfer.scales.sampling import spread

_ALL_POINTS = 1536  # shared among the quantities
_LEAST_POINTS = 256  # for each quantity
_INTEGRAL_POINTS = 24
_MOST_RANK = 280
_LOST_VARIANCE = 1e-3  # the share that the basis may leave out
# Particles are grouped by the width of their bands, and within that by their noise.
_WIDTH_GROUPS = 4
_NOISE_GROUPS = 2
_TINY = 1e-300


def summarise(posterior: Linearisation, rng: np.random.Generator) -> TangentMixture:
    """The basis is the draws' principal components. Each group of similar particles gives one Gaussian."""
    response = posterior.response
    particle_count, draws_per_particle, _ = posterior.deviations.shape
    draws = posterior.deviations.reshape(particle_count * draws_per_particle, -1)
    values = _normalised_values(response, draws, rng)
    scores, explained = _principal_scores(values, rng)
    # The basis is inflated to make up for the variance that it leaves out.
    directions = draws.T @ scores / np.sqrt(explained)

    transform = response.distribution.transform
    derivatives = transform.derivatives(transform.of(posterior.fitted.values))
    transformed_directions = response.distribution.factor.T @ directions[response.unknowns]
    unknown_directions = derivatives[:, None] * transformed_directions

    scores = scores.reshape(particle_count, draws_per_particle, -1)
    widths = np.sum(values.reshape(-1, particle_count, draws_per_particle) ** 2, axis=(0, 2))
    groups = _group_particles(widths, posterior)
    means = []
    factors = []
    for group in groups:
        members = scores[group].reshape(len(group) * draws_per_particle, -1)
        mean = members.mean(axis=0)
        means.append(mean)
        factors.append(np.linalg.qr(members - mean, mode="r") / np.sqrt(len(members)))
    noise = {}
    for name, sds in posterior.noise.items():
        noise[name] = np.sqrt([np.mean(sds[group] ** 2) for group in groups])
    return TangentMixture(
        posterior.fields,
        response.change(directions),
        np.array([len(group) / particle_count for group in groups]),
        np.array(means),
        np.array(factors),
        noise,
        posterior.fitted.values,
        unknown_directions,
    )


def _normalised_values(response: NetworkResponse, draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """How each draw changes every quantity at some points, as [points, draws] with rows of unit norm."""
    quantities = response.problem.quantities
    points = spread(response.network.frame, None, max(_ALL_POINTS // len(quantities), _LEAST_POINTS), rng)
    blocks = []
    for name, quantity in quantities.items():
        # An integral costs many evaluations, and mostly follows the fields.
        chosen = points if isinstance(quantity, Formula) else points[:_INTEGRAL_POINTS]
        blocks += [jacobian for _, _, jacobian in response.of(name, chosen)]
    values = np.nan_to_num(np.vstack(blocks), posinf=0, neginf=0) @ draws.T
    # Each point counts alike, however narrow its band.
    values /= np.linalg.norm(values, axis=1, keepdims=True) + _TINY
    return values


def _group_particles(widths: np.ndarray, posterior: Linearisation) -> list[np.ndarray]:
    """The indices of the particles in each of some groups of about equal size."""
    log_noise = np.zeros(len(widths))
    for sds in posterior.noise.values():
        log_noise = log_noise + np.log(sds + _TINY)
    groups = []
    for similar in np.array_split(np.argsort(widths), _WIDTH_GROUPS):
        by_noise = similar[np.argsort(log_noise[similar])]
        groups += np.array_split(by_noise, _NOISE_GROUPS)
    return groups


def _principal_scores(values: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """The leading right singular vectors, and the share of the variance that they explain."""
    total = np.sum(values**2)
    if not total:
        return np.zeros((values.shape[1], 1)), 1.0
    squares, vectors = leading_singular_pairs(values.T, _MOST_RANK, rng)
    explained = np.cumsum(squares[:_MOST_RANK]) / total
    rank = min(int(np.searchsorted(explained, 1 - _LOST_VARIANCE)) + 1, len(explained))
    return vectors[:, :rank], float(explained[rank - 1])
