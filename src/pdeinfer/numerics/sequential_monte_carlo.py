"""Draws from a posterior whose prior is standard normal, and its evidence, by sequential Monte Carlo.

The particles start from an even mixture of the prior, which serves few data, and a Gaussian at the highest
peak, which serves many. They are then tempered to the posterior (Del Moral, Doucet and Jasra 2006).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from pdeinfer.numerics.trust_region import Point, minimise

_MOVES = 4
_MOST_STAGES = 20
_KEPT = 0.5  # the effective share of particles after each reweighting

Batch = Callable[[np.ndarray], np.ndarray]
# At one point: the log-likelihood, its gradient, and roughly minus its Hessian.
Expansion = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Sample:
    particles: np.ndarray  # of equal weight
    log_evidence: float


@dataclass(frozen=True)
class _Gaussian:
    mean: np.ndarray
    axes: np.ndarray
    widths: np.ndarray

    @classmethod
    def around(cls, particles: np.ndarray, fallback: "_Gaussian") -> "_Gaussian":
        """Fitted to the particles, with some of `fallback` lest a few of them lie in a plane."""
        white = fallback.whiten(particles)
        share = min(white.shape[1] / len(white), 0.5)
        spread = np.atleast_2d(np.cov(white.T)) * (1 - share) + share * np.eye(white.shape[1])
        root = fallback.axes * fallback.widths
        variances, axes = np.linalg.eigh(root @ spread @ root.T)
        return cls(particles.mean(axis=0), axes, np.sqrt(np.maximum(variances, 1e-16)))

    def whiten(self, points: np.ndarray) -> np.ndarray:
        return (points - self.mean) @ self.axes / self.widths

    def colour(self, white: np.ndarray) -> np.ndarray:
        return self.mean + (white * self.widths) @ self.axes.T

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return -0.5 * np.sum(self.whiten(points) ** 2, axis=1) - np.log(self.widths).sum()


def sample(
    log_likelihood: Batch,
    expansion: Expansion,
    size: int,
    count: int,
    rng: np.random.Generator,
    is_costly: bool = False,
) -> Sample:
    """`log_likelihood` takes a row for each point.

    One that `is_costly` has so many data that its peak is nearly all of the posterior, and few moves will do.
    """
    if not size:
        return Sample(np.empty((count, 0)), float(log_likelihood(np.empty((1, 0)))[0]))
    prior = _Gaussian(np.zeros(size), np.eye(size), np.ones(size))
    particles = rng.standard_normal((count, size))
    peak = peak_of(expansion, particles[np.argsort(-log_likelihood(particles))[:2]])
    stages, moves, every = (2, 1, 1) if is_costly else (_MOST_STAGES, _MOVES, 2)
    particles[::every] = peak.colour(particles[::every])

    def densities(points: np.ndarray) -> np.ndarray:
        """The logarithms of the starting density, and of the posterior's ratio to it."""
        start = peak.log_density(points)
        start = start if is_costly else np.logaddexp(prior.log_density(points), start) - np.log(2)
        return np.column_stack([start, prior.log_density(points) + log_likelihood(points) - start])

    logs, heat, log_evidence, stride = densities(particles), 0.0, 0.0, 0.7
    for stage in range(stages):
        rise = 1 - heat if stage == stages - 1 else _rise(logs[:, 1], 1 - heat)
        heat, total = heat + rise, logsumexp(rise * logs[:, 1])
        log_evidence += total - np.log(count)
        shares = np.cumsum(np.exp(rise * logs[:, 1] - total))
        chosen = np.searchsorted(shares[:-1], (rng.random() + np.arange(count)) / count)
        particles, logs = particles[chosen], logs[chosen]
        done = heat > 1 - 1e-9
        for _ in range(moves * (1 + done)):
            # A Crank-Nicolson step leaves the particles' own Gaussian unchanged, so it can be long.
            around = _Gaussian.around(particles, peak)
            white = np.sqrt(1 - stride**2) * around.whiten(particles)
            proposed = around.colour(white + stride * rng.standard_normal(white.shape))
            new = densities(proposed)
            odds = (new - logs) @ [1, heat] + around.log_density(particles) - around.log_density(proposed)
            accepted = -rng.standard_exponential(count) < odds
            particles[accepted], logs[accepted] = proposed[accepted], new[accepted]
            stride = min(stride * np.exp(accepted.mean() - 0.35), 1.0)
        if done:
            break
    return Sample(particles, float(log_evidence))


def peak_of(expansion: Expansion, starts: np.ndarray) -> _Gaussian:
    """The Laplace approximation at the best mode that the starts lead to. It is within the prior."""

    def objective(z: np.ndarray) -> Point:
        value, gradient, information = expansion(z)
        curvatures, axes = np.linalg.eigh(information)
        roots = np.sqrt(1 + np.maximum(curvatures, 0))
        rows = np.column_stack([(axes * roots).T, (z - gradient) @ axes / roots])
        return Point(z, float(z @ z - 2 * value), rows, _Gaussian(z, axes, 1 / roots))

    box = np.full(starts.shape[1], -4.0), np.full(starts.shape[1], 4.0)
    found = (minimise(objective, objective(np.clip(start, *box)), box, 0.05, 40) for start in starts)
    return min(found, key=lambda point: point.cost).state


def _rise(log_ratios: np.ndarray, most: float) -> float:
    """The largest rise in heat that keeps enough of the particles effective."""
    increments = most * np.geomspace(1, 1e-4, 60)
    weights = np.exp(increments[:, None] * (log_ratios - log_ratios.max()))
    effective = weights.mean(axis=1) ** 2 / np.mean(weights**2, axis=1)
    # The half that started in the wrong place may be lost at any heat.
    return float(increments[np.argmax(effective >= _KEPT * effective[-1] * 0.8)])
