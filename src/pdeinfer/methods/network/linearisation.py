"""The posterior under one linearisation, averaged over the forcing's size and smoothness and the noise."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Site
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.numerics.sequential_monte_carlo import Sample
from pdeinfer.outcomes.findings import rms, unsolved
from pdeinfer.priors.averaging import Hyperposterior
from pdeinfer.priors.linear_model import LinearModel


@dataclass(frozen=True)
class Stance:
    """What is assumed beside the data."""

    has_discrepancy: bool = True  # whether the physics may be wrong
    distribution: Callable[[Problem], Gaussian | None] = lambda problem: (
        None
    )  # of the unknowns, around their values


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
        particles: np.ndarray | None = None,
    ) -> None:
        """`particles` are settings from another sampler."""
        self.problem, self.response, self.data = response.problem, response, data
        self.scales, self.stance = scales, stance
        self.settings = Hyperposterior(
            LinearModel(response, data, scales), stance.has_discrepancy and bool(data)
        )
        found = self.settings.sample(rng) if particles is None else Sample(particles, math.nan)
        self.particles, self.log_evidence = found.particles, found.log_evidence
        self.mean, self.deviations, self.noise = self.settings.amplitudes(self.particles, data, scales, rng)
        self.fields, self.fitted = response.forced(self.mean), response.moved(self.mean)

    @classmethod
    def at(
        cls,
        problem: Problem,
        network: Network | Tangent,
        data: Measurements,
        scales: Mapping[str, float],
        stance: Stance,
        rng: np.random.Generator,
        sites: list[Site] | None = None,
    ) -> "Linearisation":
        """The network solves the physics alone, or else the forced physics of `sites`."""
        levelled, is_step = levelled_fields(problem, data), bool(sites and data)
        response = NetworkResponse(
            problem, network, rng, levelled, sites, is_step, stance.distribution(problem)
        )
        return cls(response, data, scales, stance, rng)

    def again(self, data: Measurements, rng: np.random.Generator) -> "Linearisation":
        return Linearisation(self.response, data, self.scales, self.stance, rng)

    @property
    def cost(self) -> float:
        """The effort that this took, roughly."""
        size = len(self.fields.shift) / 1000
        return (
            size**3 + 1e-4 * len(self.data) * size * len(self.mean) / 1000 + 1000 * self.settings.model.cost
        )

    @property
    def is_costly(self) -> bool:
        return self.settings.is_costly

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
            if forcing.kind not in ("free", "unknowns", "function", "error")
        ]
        return float(np.linalg.norm(np.concatenate([[], *own])))

    @property
    def unsolved(self) -> list[str]:
        """Where the data calls for a forcing, the equations need only be solved to well within its size."""
        return unsolved(self.error, 0.3 * self.departure)

    def sds(self, name: str, points: np.ndarray) -> np.ndarray:
        draws = self.deviations.reshape(-1, len(self.mean))[::3]
        return np.concatenate([rms(change @ draws.T) for _, _, change in self.response.of(name, points)])

    def evidence(self, has_discrepancy: bool, rng: np.random.Generator) -> float:
        if has_discrepancy == self.stance.has_discrepancy:
            return self.log_evidence
        return Hyperposterior(self.settings.model, has_discrepancy).sample(rng).log_evidence
