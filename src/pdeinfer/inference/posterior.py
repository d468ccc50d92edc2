"""A posterior is a weighted mixture of components, each a mean with a low-rank factor."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pdeinfer.network.network import Network, Probe
from pdeinfer.network.rows import blocks
from pdeinfer.network.tangent import Tangent
from pdeinfer.problem import Problem

_BLOCK = 1024  # points. Smaller blocks keep threads waiting for the interpreter.


class Components(NamedTuple):
    """One quantity at a block of points. Each array is [points, components]."""

    block: slice
    means: np.ndarray
    sds: np.ndarray
    noise: np.ndarray | None  # the standard deviation of a new measurement's error, if it was measured

    def moments(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mixture's mean and standard deviation."""
        mean = self.means @ weights
        return mean, np.sqrt(((self.means - mean[:, None]) ** 2 + self.sds**2) @ weights)


@dataclass(frozen=True)
class TangentMixture:
    """Gaussians over the coefficients of a linearised network, in one basis around their common mean."""

    tangent: Tangent
    basis: np.ndarray  # [coefficients, rank]
    weights: np.ndarray  # [components]
    means: np.ndarray  # [components, rank]
    factors: np.ndarray  # [components, rank, rank]; a covariance is factor.T @ factor
    noise: Mapping[str, np.ndarray]  # [components] for each measured quantity

    @property
    def network(self) -> Network:
        return self.tangent.network

    def components(self, problem: Problem, name: str, points: np.ndarray) -> Iterator[Components]:
        for _, block, value, gradient in self.tangent.rows([problem.quantities[name]], points, _BLOCK):
            reduced = gradient @ self.basis
            spread = reduced @ self.factors.transpose(0, 2, 1)
            sds = np.sqrt(np.einsum("knr,knr->nk", spread, spread))
            noise = np.broadcast_to(self.noise[name], sds.shape) if name in self.noise else None
            yield Components(block, value[:, None] + reduced @ self.means.T, sds, noise)


@dataclass(frozen=True)
class WeightDraws:
    """Draws of a network's weights, as components of rank zero.

    After the fields, the network has an output for the variance of each quantity in `noise_units`.
    """

    network: Network
    draws: np.ndarray  # [components, weights]
    noise_units: Mapping[str, float]
    known_noise: Mapping[str, float]  # of the other measured quantities

    @property
    def weights(self) -> np.ndarray:
        return np.full(len(self.draws), 1 / len(self.draws))

    def components(self, problem: Problem, name: str, points: np.ndarray) -> Iterator[Components]:
        formula, measured = problem.quantities[name], list(self.noise_units)
        for block in blocks(len(points), _BLOCK):
            probe = Probe.at(self.network.frame, points[block], formula.slots)
            outputs = [self.network.with_weights(weights).outputs(probe) for weights in self.draws]
            means = np.column_stack([formula(probe.points, probe.read(jets)) for jets in outputs])
            noise = np.full_like(means, self.known_noise[name]) if name in self.known_noise else None
            if name in measured:
                raw = np.column_stack(
                    [jets[0][:, len(problem.fields) + measured.index(name)] for jets in outputs]
                )
                noise = self.noise_units[name] * np.sqrt(np.logaddexp(0, raw))
            yield Components(block, means, np.zeros_like(means), noise)


Posterior = TangentMixture | WeightDraws


def moments(posterior: Posterior, problem: Problem, name: str, points: np.ndarray) -> np.ndarray:
    """A quantity's mean and standard deviation: [2, points]."""
    return np.hstack(
        [part.moments(posterior.weights) for part in posterior.components(problem, name, points)]
    )
