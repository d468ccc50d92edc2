"""The posterior under one linearisation, averaged over the forcing's size and smoothness and the noise."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pdeinfer.inference.findings import rms, unsolved
from pdeinfer.inference.hyperprior import Hyperprior
from pdeinfer.inference.linear_model import LinearModel
from pdeinfer.inference.sampler import Sample, sample
from pdeinfer.measurements.table import Measurements
from pdeinfer.network.belief import Belief
from pdeinfer.network.collocation import Site
from pdeinfer.network.network import Network
from pdeinfer.network.response import NetworkResponse
from pdeinfer.problem import Problem

_PARTICLES = (24, 384)
_SECONDS_PER_SWEEP = 0.035  # sets the number of particles. Many data need few: they leave little to average.
_COSTLY = 0.005  # seconds for one likelihood
_DRAWS = 2304


@dataclass(frozen=True)
class Stance:
    """What is assumed beside the data."""

    doubt: bool = True  # whether the physics may be wrong
    belief: Callable[[Problem], Belief | None] = lambda problem: None  # of the unknowns, around their values


def levelled_fields(problem: Problem, data: Measurements) -> set[int]:
    """The fields whose level the data can set."""
    slots = [slot for name in data.quantities for slot in problem.quantities[name].slots]
    return {slot.field for slot in slots if not any(slot.orders)}


class Linearisation:
    def __init__(
        self,
        response: NetworkResponse,
        data: Measurements,
        scales: Mapping[str, float],
        stance: Stance,
        rng: np.random.Generator,
    ) -> None:
        self.problem, self.response, self.data = response.problem, response, data
        self.scales, self.stance = scales, stance
        self._model = model = LinearModel(response, data, scales)
        hyperprior = self._hyperprior(stance.doubt and bool(data))
        settings = self._sample(hyperprior, rng)
        self.log_evidence = settings.log_evidence

        variances, noises = hyperprior.variances(settings.particles)
        each = _DRAWS // len(variances)
        pairs = [model.posterior(*pair, each, rng) for pair in zip(variances, noises, strict=True)]
        means, deviations = map(np.array, zip(*pairs, strict=True))
        self.mean = means.mean(axis=0)  # of the amplitudes
        # Centred draws leave each particle's mean exact.
        deviations = (deviations - deviations.mean(axis=1, keepdims=True)) * math.sqrt(each / (each - 1))
        self.deviations = deviations + (means - self.mean)[:, None]  # [particles, draws, amplitudes]
        self.fields, self.fitted = response.forced(self.mean), response.moved(self.mean)
        # For each measured quantity and each particle, a new measurement's standard deviation.
        self.noise = {name: np.full(len(means), rms(rows.sd)) for name, rows in data.quantities.items()}
        self.noise |= {name: scales[name] * np.sqrt(noises[:, i]) for i, name in enumerate(model.estimated)}
        for excess, (name, share) in zip(noises.T[len(model.estimated) :], model.excesses, strict=True):
            self.noise[name] *= np.sqrt(1 + share * (excess - 1)) if name in model.estimated else 1

    @classmethod
    def at(
        cls,
        problem: Problem,
        network: Network,
        data: Measurements,
        scales: Mapping[str, float],
        stance: Stance,
        rng: np.random.Generator,
        sites: list[Site] | None = None,
    ) -> "Linearisation":
        """The network solves the physics alone, or else the forced physics of `sites`."""
        levelled, is_step = levelled_fields(problem, data), bool(sites and data)
        response = NetworkResponse(problem, network, rng, levelled, sites, is_step, stance.belief(problem))
        return cls(response, data, scales, stance, rng)

    def again(self, data: Measurements, rng: np.random.Generator) -> "Linearisation":
        return Linearisation(self.response, data, self.scales, self.stance, rng)

    @property
    def cost(self) -> float:
        """The effort that this took, roughly."""
        size = len(self.fields.shift) / 1000
        return size**3 + 1e-4 * len(self.data) * size * len(self.mean) / 1000 + 1000 * self._model.cost

    @property
    def is_costly(self) -> bool:
        return self._model.cost > _COSTLY

    @property
    def error(self) -> float:
        """The scaled residual that the network leaves."""
        return math.hypot(*(forcing.error for forcing in self.response.forcings))

    @property
    def departure(self) -> float:
        """The size of the mean forcing, on the same scale."""
        own = [
            self.mean[forcing.columns]
            for forcing in self.response.forcings
            if forcing.kind not in ("free", "unknowns", "error")
        ]
        return float(np.linalg.norm(np.concatenate(own)))

    @property
    def unsolved(self) -> list[str]:
        """Where the data calls for a forcing, the equations need only be solved to well within its size."""
        return unsolved(self.error, 0.3 * self.departure)

    def sds(self, name: str, points: np.ndarray) -> np.ndarray:
        draws = self.deviations.reshape(-1, len(self.mean))[::3]
        return np.concatenate([rms(change @ draws.T) for _, _, change in self.response.of(name, points)])

    def evidence(self, doubt: bool, rng: np.random.Generator) -> float:
        if doubt == self.stance.doubt:
            return self.log_evidence
        return self._sample(self._hyperprior(doubt), rng).log_evidence

    def _hyperprior(self, doubt: bool) -> Hyperprior:
        return Hyperprior(
            self.response.forcings, len(self._model.estimated), len(self._model.excesses), doubt
        )

    def _sample(self, hyperprior: Hyperprior, rng: np.random.Generator) -> Sample:
        def log_likelihood(settings: np.ndarray) -> np.ndarray:
            return self._model.log_likelihood(*hyperprior.variances(settings))

        def expansion(setting: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
            steps = 1e-6 * np.eye(len(setting) + 1, len(setting), -1)
            variances, noises = hyperprior.variances(setting + steps)
            slopes = ((rows[1:] - rows[0]) / 1e-6 for rows in (variances, noises))
            return self._model.expansion(variances[0], noises[0], *slopes)

        count = 8 * int(np.clip(_SECONDS_PER_SWEEP / self._model.cost, *_PARTICLES) // 8)
        if not self.data:
            return Sample(rng.standard_normal((count, len(hyperprior))), 0.0)
        return sample(log_likelihood, expansion, len(hyperprior), count, rng, self.is_costly)
