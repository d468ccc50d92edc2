"""Reduce thousands of posterior draws to a mixture of a few Gaussians in one small basis."""

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.linearisation import Linearisation
from pdeinfer.backends.pinn.posterior import TangentMixture
from pdeinfer.uncertainty.principal_components import normalised_changes, principal_components

# Particles are grouped by the width of their bands, and within that by their noise.
_WIDTH_GROUPS = 4
_NOISE_GROUPS = 2
_TINY = 1e-300


def summarise(posterior: Linearisation, rng: np.random.Generator) -> TangentMixture:
    """The basis is the draws' principal components. Each group of similar particles gives one Gaussian."""
    response = posterior.response
    particle_count, draws_per_particle, _ = posterior.deviations.shape
    draws = posterior.deviations.reshape(particle_count * draws_per_particle, -1)
    values = normalised_changes(response.problem, response.network.frame, response.jacobian, draws, rng)
    scores, explained = principal_components(values, rng)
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
        # The zeros keep the factor square, even if the group has fewer draws than there are components.
        rows = np.vstack([members - mean, np.zeros((len(mean), len(mean)))])
        factors.append(np.linalg.qr(rows, mode="r") / np.sqrt(len(members)))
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
