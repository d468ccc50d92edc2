"""The posterior of a linear model's coefficients, averaged over the hyperparameters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pdeinfer.numerics.sampling.sequential_monte_carlo import Sample, laplace_approximation, sample
from pdeinfer.priors.hyperprior import Hyperprior
from pdeinfer.priors.linear_model import LinearModel

_DIFFERENCE_STEP = 1e-6


@dataclass(frozen=True)
class AveragingOptions:
    """How thoroughly the hyperparameters are sampled. Rows are those that compression keeps."""

    # The particles are so many that they, times the entries of the design and of its covariance, make this.
    # More rows get fewer, which they can afford: they leave less to average over.
    entries_per_sweep: int = 12_000_000
    min_particles: int = 24  # about twice the number of hyperparameters, for their covariance
    max_particles: int = 192  # they give the log evidence to about 0.2
    # With more rows, the Laplace approximation is close to the posterior, and tempering is cut short.
    many_rows: int = 450
    draws: int = 2304  # of the coefficients, over all particles. They give an sd to 1.5%.
    # Random starts in the search for the mode, without and with a warm one. Only the best is followed.
    cold_starts: int = 24
    warm_starts: int = 4


AVERAGING = AveragingOptions()


class Coefficients(NamedTuple):
    """Draws from the posterior of the coefficients, as deviations from their mean."""

    mean: np.ndarray
    deviations: np.ndarray  # [particles, draws, coefficients]
    noise: dict[str, np.ndarray]  # for each measured quantity and particle, the sd of a new measurement

    @classmethod
    def of(
        cls, posteriors: Sequence[tuple[np.ndarray, np.ndarray]], noise: dict[str, np.ndarray]
    ) -> "Coefficients":
        """Mix the particles' posteriors, of which each is a mean and draws of the deviation from it."""
        means = np.array([mean for mean, _ in posteriors])
        draws = np.array([deviations for _, deviations in posteriors])
        count = draws.shape[1]
        # Centred draws leave each particle's mean exact, and Bessel's correction restores their variance.
        within = (draws - draws.mean(axis=1, keepdims=True)) * math.sqrt(count / (count - 1))
        overall_mean = means.mean(axis=0)
        between = means - overall_mean
        return cls(overall_mean, within + between[:, None], noise)


class Hyperposterior:
    """The posterior of the hyperparameters, with the coefficients integrated out."""

    def __init__(self, model: LinearModel, has_discrepancy: bool) -> None:
        self.model = model
        self.hyperprior = Hyperprior(model.forcings, model.estimated, has_discrepancy)

    @property
    def is_costly(self) -> bool:
        return len(self.model.data) > AVERAGING.many_rows

    def log_likelihood(self, hyperparameters: np.ndarray, products: np.ndarray | None = None) -> np.ndarray:
        """Return the marginal log-likelihood of each row of hyperparameters."""
        variances, noises = self.hyperprior.variances(hyperparameters)
        return self.model.log_likelihood(variances, noises, products)

    def expansion(self, hyperparameters: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the marginal log-likelihood, its gradient and the information at one point.

        The derivatives of the variances are forward differences.
        """
        size = len(hyperparameters)
        steps = _DIFFERENCE_STEP * np.eye(size + 1, size, -1)  # the first row is zero
        variances, noises = self.hyperprior.variances(hyperparameters + steps)
        by_variance = (variances[1:] - variances[0]) / _DIFFERENCE_STEP
        by_noise = (noises[1:] - noises[0]) / _DIFFERENCE_STEP
        return self.model.expansion(variances[0], noises[0], by_variance, by_noise)

    def best(self, near: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        """Return the posterior mode, searched for from the most likely of `near` and some prior draws."""
        starts = rng.standard_normal((AVERAGING.cold_starts, len(self.hyperprior)))
        if near is not None and len(near) == len(self.hyperprior):
            starts = np.vstack([near, starts[: AVERAGING.warm_starts]])
        most_likely = np.argmax(self.log_likelihood(starts))
        return laplace_approximation(self.expansion, starts[[most_likely]]).mean

    def sample(self, rng: np.random.Generator) -> Sample:
        """Return particles of the hyperparameters and the evidence, by sequential Monte Carlo."""
        rows, columns = self.model.design.shape
        affordable = AVERAGING.entries_per_sweep // max(rows * (rows + columns), 1)
        count = min(max(affordable, AVERAGING.min_particles), AVERAGING.max_particles)
        size = len(self.hyperprior)
        if not len(self.model.data):
            return Sample(rng.standard_normal((count, size)), 0.0)
        likelihood = partial(self.log_likelihood, products=self.model.products())
        return sample(likelihood, self.expansion, size, count, rng, self.is_costly)

    def coefficients(self, particles: np.ndarray, rng: np.random.Generator) -> Coefficients:
        """Draw the coefficients from their Gaussian posterior under each particle of the hyperparameters."""
        variances, noises = self.hyperprior.variances(particles)
        count = max(AVERAGING.draws // len(variances), 2)
        posteriors = [
            self.model.posterior(variance, noise, count, rng)
            for variance, noise in zip(variances, noises, strict=True)
        ]
        return Coefficients.of(posteriors, self.noise_sds(noises))

    def noise_sds(self, noises: np.ndarray) -> dict[str, np.ndarray]:
        """Return the sd of a new measurement of each quantity, for each row of noise variances."""
        estimated = self.model.estimated
        sds = {name: np.full(len(noises), sd) for name, sd in self.model.known_noise.items()}
        for index, name in enumerate(estimated):
            sds[name] = self.model.scales[name] * np.sqrt(noises[:, index])
        return sds
