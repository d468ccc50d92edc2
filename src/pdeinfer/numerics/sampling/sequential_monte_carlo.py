"""Draws from a posterior whose prior is standard normal, and its evidence, by sequential Monte Carlo.

The particles start from a density q: an even mixture of the prior, which serves few data, and the Laplace
approximation at the highest mode, which serves many. They are then tempered to the posterior p, through the
densities q (p/q)^β with the inverse temperature β going from 0 to 1 (Del Moral, Doucet and Jasra 2006).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from pdeinfer.numerics.sampling.normal import Normal, factor_of
from pdeinfer.numerics.trust_region import Point, minimise

_MAX_STAGES = 20
_MOVES_PER_STAGE = 4
_KEPT_FRACTION = 0.4  # of the effective sample size, at each reweighting
_FIRST_STEP_SIZE = 0.7
_TARGET_ACCEPTANCE = 0.35
_MIN_VARIANCE = 1e-16
_MODE_BOUND = 4.0  # in standard deviations of the prior
_MODE_TOLERANCE = 0.05  # in twice the log-density
_MODE_EVALUATIONS = 40

# A function of many points, with a row for each.
Batch = Callable[[np.ndarray], np.ndarray]
# At one point: the log-likelihood, its gradient, and roughly minus its Hessian.
Expansion = Callable[[np.ndarray], tuple[float, np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Sample:
    particles: np.ndarray  # of equal weight
    log_evidence: float


def _fitted(particles: np.ndarray, target: Normal) -> Normal:
    """The particles' mean and covariance. That is shrunk towards `target`'s, lest it be singular."""
    count, size = particles.shape
    shrinkage = min(size / count, 0.5)
    covariance = (1 - shrinkage) * np.cov(particles.T) + shrinkage * target.covariance
    return Normal(particles.mean(axis=0), factor_of(covariance, _MIN_VARIANCE))


class _Population:
    """The particles, on their way from the starting density q to the posterior p.

    `log_densities` gives two columns: log q and log(p/q).
    """

    def __init__(self, particles: np.ndarray, log_densities: Batch, rng: np.random.Generator) -> None:
        self.particles = particles
        self._log_densities = log_densities
        self._logs = log_densities(particles)
        self._rng = rng
        self._step_size = _FIRST_STEP_SIZE

    @property
    def log_ratios(self) -> np.ndarray:
        return self._logs[:, 1]

    def resample(self, log_weights: np.ndarray) -> float:
        """Resample systematically, and return the logarithm of the mean weight."""
        count = len(self.particles)
        log_total = logsumexp(log_weights)
        cumulative = np.cumsum(np.exp(log_weights - log_total))
        quantiles = (self._rng.random() + np.arange(count)) / count
        chosen = np.searchsorted(cumulative[:-1], quantiles)
        self.particles = self.particles[chosen]
        self._logs = self._logs[chosen]
        return log_total - np.log(count)

    def move(self, inverse_temperature: float, laplace: Normal) -> None:
        """Take a Metropolis-Hastings step with a preconditioned Crank-Nicolson proposal.

        The proposal is √(1 - s²) x + s ξ, where the Gaussian fitted to the particles is standard. It leaves
        that Gaussian invariant, so the step size s can be large.
        """
        gaussian = _fitted(self.particles, laplace)
        contracted = np.sqrt(1 - self._step_size**2) * gaussian.whiten(self.particles)
        proposed = gaussian.colour(contracted + self._step_size * self._rng.standard_normal(contracted.shape))
        proposed_logs = self._log_densities(proposed)

        log_target_ratio = (proposed_logs - self._logs) @ [1, inverse_temperature]
        log_odds = log_target_ratio + gaussian.log_density(self.particles) - gaussian.log_density(proposed)
        log_uniform = -self._rng.standard_exponential(len(proposed))
        is_accepted = log_uniform < log_odds
        self.particles[is_accepted] = proposed[is_accepted]
        self._logs[is_accepted] = proposed_logs[is_accepted]
        self._step_size = min(self._step_size * np.exp(is_accepted.mean() - _TARGET_ACCEPTANCE), 1.0)


def sample(
    log_likelihood: Batch,
    expansion: Expansion,
    size: int,
    count: int,
    rng: np.random.Generator,
    is_costly: bool = False,
) -> Sample:
    """Draw `count` particles of `size` parameters each.

    A likelihood that `is_costly` has so many data that the Laplace approximation is nearly the posterior.
    All particles then start from that, and few moves will do.
    """
    if not size:
        return Sample(np.empty((count, 0)), float(log_likelihood(np.empty((1, 0)))[0]))
    prior = Normal(np.zeros(size), np.eye(size))
    particles = rng.standard_normal((count, size))
    two_likeliest = particles[np.argsort(-log_likelihood(particles))[:2]]
    laplace = laplace_approximation(expansion, two_likeliest)
    if is_costly:
        stages, moves = 2, 1
        particles[:] = laplace.colour(particles)
    else:
        stages, moves = _MAX_STAGES, _MOVES_PER_STAGE
        particles[::2] = laplace.colour(particles[::2])

    def log_densities(points: np.ndarray) -> np.ndarray:
        log_start = laplace.log_density(points)
        if not is_costly:
            log_start = np.logaddexp(prior.log_density(points), log_start) - np.log(2)
        log_posterior = prior.log_density(points) + log_likelihood(points)
        return np.column_stack([log_start, log_posterior - log_start])

    population = _Population(particles, log_densities, rng)
    inverse_temperature = 0.0
    log_evidence = 0.0
    for stage in range(stages):
        increment = 1 - inverse_temperature
        if stage < stages - 1:
            increment = _largest_increment(population.log_ratios, increment)
        inverse_temperature += increment
        log_evidence += population.resample(increment * population.log_ratios)

        is_last = inverse_temperature > 1 - 1e-9
        for _ in range(2 * moves if is_last else moves):
            population.move(inverse_temperature, laplace)
        if is_last:
            break
    return Sample(population.particles, float(log_evidence))


def laplace_approximation(expansion: Expansion, starts: np.ndarray) -> Normal:
    """The Laplace approximation at the highest mode that Newton's method reaches from the starts.

    Negative curvatures of the likelihood count as zero, so it is nowhere wider than the prior.
    """

    def objective(z: np.ndarray) -> Point:
        log_likelihood, gradient, information = expansion(z)
        curvatures, axes = np.linalg.eigh(information)
        root_precisions = np.sqrt(1 + np.maximum(curvatures, 0))
        # The least-squares problem whose Gauss-Newton step is Newton's step on the posterior.
        jacobian = (axes * root_precisions).T
        residual = (z - gradient) @ axes / root_precisions
        cost = float(z @ z - 2 * log_likelihood)
        laplace = Normal(z, (axes / root_precisions).T)
        return Point(z, cost, np.column_stack([jacobian, residual]), laplace)

    size = starts.shape[1]
    box = np.full(size, -_MODE_BOUND), np.full(size, _MODE_BOUND)
    modes = []
    for start in starts:
        first = objective(np.clip(start, *box))
        modes.append(minimise(objective, first, box, _MODE_TOLERANCE, _MODE_EVALUATIONS))
    return min(modes, key=lambda mode: mode.cost).state


def _largest_increment(log_ratios: np.ndarray, remaining: float) -> float:
    """The largest increment of the inverse temperature that keeps enough of the effective sample size."""
    increments = remaining * np.geomspace(1, 1e-4, 60)
    weights = np.exp(increments[:, None] * (log_ratios - log_ratios.max()))
    effective_fractions = weights.mean(axis=1) ** 2 / np.mean(weights**2, axis=1)
    # The half that started in the wrong place may be lost at any increment, so compare with the smallest.
    is_enough = effective_fractions >= _KEPT_FRACTION * effective_fractions[-1]
    return float(increments[np.argmax(is_enough)])
