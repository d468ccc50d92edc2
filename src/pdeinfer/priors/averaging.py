"""The amplitudes of a linear model, averaged over their size and smoothness and the noise."""

import math
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.numerics.sequential_monte_carlo import Sample, peak_of, sample
from pdeinfer.outcomes.findings import rms
from pdeinfer.priors.hyperprior import Hyperprior
from pdeinfer.priors.linear_model import LinearModel

_PARTICLES = (24, 384)
_SECONDS_PER_SWEEP = 0.035  # sets the number of particles. Many data need few: they leave little to average.
_COSTLY = 0.005  # seconds for one likelihood
_DRAWS = 2304


class Amplitudes(NamedTuple):
    mean: np.ndarray
    deviations: np.ndarray  # [particles, draws, amplitudes]
    noise: dict[str, np.ndarray]  # for each measured quantity and particle: a new measurement's


class Hyperposterior:
    """The likelihood of a hyperprior's settings, with the amplitudes integrated out."""

    def __init__(self, model: LinearModel, has_discrepancy: bool) -> None:
        self.model = model
        self.hyperprior = Hyperprior(model.forcings, model.estimated, len(model.excesses), has_discrepancy)

    @property
    def is_costly(self) -> bool:
        return self.model.cost > _COSTLY

    def log_likelihood(self, settings: np.ndarray, products: np.ndarray | None = None) -> np.ndarray:
        return self.model.log_likelihood(*self.hyperprior.variances(settings), products)

    def expansion(self, setting: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        steps = 1e-6 * np.eye(len(setting) + 1, len(setting), -1)
        variances, noises = self.hyperprior.variances(setting + steps)
        slopes = ((rows[1:] - rows[0]) / 1e-6 for rows in (variances, noises))
        return self.model.expansion(variances[0], noises[0], *slopes)

    def best(self, near: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        trials = rng.standard_normal((24, len(self.hyperprior)))
        trials = trials if near is None or len(near) != trials.shape[1] else np.vstack([near, trials[:4]])
        return peak_of(self.expansion, trials[[np.argmax(self.log_likelihood(trials))]]).mean

    def sample(self, rng: np.random.Generator) -> Sample:
        count, size = (
            8 * int(np.clip(_SECONDS_PER_SWEEP / self.model.cost, *_PARTICLES) // 8),
            len(self.hyperprior),
        )
        if not len(self.model.data):
            return Sample(rng.standard_normal((count, size)), 0.0)
        likelihood = partial(self.log_likelihood, products=self.model.products())
        return sample(likelihood, self.expansion, size, count, rng, self.is_costly)

    def amplitudes(
        self, particles: np.ndarray, data: Measurements, scales: Mapping[str, float], rng: np.random.Generator
    ) -> Amplitudes:
        model, (variances, noises) = self.model, self.hyperprior.variances(particles)
        each = max(_DRAWS // len(variances), 2)
        pairs = [model.posterior(*pair, each, rng) for pair in zip(variances, noises, strict=True)]
        means, deviations = map(np.array, zip(*pairs, strict=True))
        # Centred draws leave each particle's mean exact.
        deviations = (deviations - deviations.mean(axis=1, keepdims=True)) * math.sqrt(each / (each - 1))
        noise = {name: np.full(len(means), rms(rows.sd)) for name, rows in data.quantities.items()}
        noise |= {name: scales[name] * np.sqrt(noises[:, i]) for i, name in enumerate(model.estimated)}
        for excess, (name, share) in zip(noises.T[len(model.estimated) :], model.excesses, strict=True):
            noise[name] *= np.sqrt(1 + share * (excess - 1)) if name in model.estimated else 1
        return Amplitudes(means.mean(axis=0), deviations + (means - means.mean(axis=0))[:, None], noise)
