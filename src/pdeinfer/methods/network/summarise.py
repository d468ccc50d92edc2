"""Thousands of draws, reduced to a few Gaussians in one small basis."""

import numpy as np
from scipy import linalg

from pdeinfer.backends.pinn.residuals.sampling import spread
from pdeinfer.methods.network.linearisation import Linearisation
from pdeinfer.model import Formula
from pdeinfer.outcomes.posterior import TangentMixture

_ROWS = 1536
_MOST_RANK = 280
_LOST = 1e-3  # the share of the variance that the basis may leave out
_SPLITS = (4, 2)  # particles are grouped by the width of their bands, and then by their noise


def summarise(found: Linearisation, rng: np.random.Generator) -> TangentMixture:
    response, noise = found.response, found.noise
    particles, each, _ = found.deviations.shape
    draws = found.deviations.reshape(particles * each, -1)
    names = list(response.problem.quantities)
    points = spread(response.network.frame, None, max(_ROWS // len(names), 256), rng)
    # An integral costs many points, and mostly follows the fields.
    own = {
        name: points if isinstance(response.problem.quantities[name], Formula) else points[:24]
        for name in names
    }
    rows = np.vstack([change for name in names for _, _, change in response.of(name, own[name])])
    values = np.nan_to_num(rows, posinf=0, neginf=0) @ draws.T
    # Each point counts alike, however narrow its band.
    values /= np.linalg.norm(values, axis=1, keepdims=True) + 1e-300

    scores, share = _principal_scores(values, rng)
    directions, distribution = draws.T @ scores / np.sqrt(share), response.distribution
    slopes = distribution.transform.derivatives(distribution.transform.of(found.fitted.values))
    of_unknowns = slopes[:, None] * (distribution.factor.T @ directions[response.unknowns])
    scores = scores.reshape(particles, each, -1)
    widths = np.sum(values.reshape(-1, particles, each) ** 2, axis=(0, 2))
    loudness = sum((np.log(sds + 1e-300) for sds in noise.values()), np.zeros(particles))
    groups = [
        group
        for band in np.array_split(np.argsort(widths), _SPLITS[0])
        for group in np.array_split(band[np.argsort(loudness[band])], _SPLITS[1])
    ]
    members = [scores[group].reshape(len(group) * each, -1) for group in groups]
    means = np.array([member.mean(axis=0) for member in members])
    factors = [
        np.linalg.qr(m - mean, mode="r") / np.sqrt(len(m)) for m, mean in zip(members, means, strict=True)
    ]
    return TangentMixture(
        found.fields,
        response.change(directions),
        np.array([len(group) / particles for group in groups]),
        means,
        np.array(factors),
        {name: np.sqrt([np.mean(sds[group] ** 2) for group in groups]) for name, sds in noise.items()},
        found.fitted.values,
        of_unknowns,
    )


def _principal_scores(values: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """The leading right singular vectors, by a randomised range finder, and their share of the variance."""
    total = np.sum(values**2)
    if not total:
        return np.zeros((values.shape[1], 1)), 1.0
    sketch = values.T @ (values @ (values.T @ rng.standard_normal((len(values), _MOST_RANK))))
    span = linalg.qr(sketch, mode="economic", check_finite=False)[0]
    reduced = values @ span
    powers, vectors = np.linalg.eigh(reduced.T @ reduced)
    shares = np.cumsum(powers[::-1]) / total
    rank = min(int(np.searchsorted(shares, 1 - _LOST)) + 1, len(shares))
    return span @ vectors[:, ::-1][:, :rank], float(shares[rank - 1])
