"""The posterior under one linearisation of the equations, averaged over the hyperparameters.

The fields are linear in a vector of coefficients: those of the model discrepancy, of what the equations leave
open, of the network's error and of the unknowns. Given the hyperparameters, their posterior is Gaussian.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network, recut
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Site
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.backends.pinn.training.solving import trained_on_physics
from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.departures import quantity_scales
from pdeinfer.model import Problem
from pdeinfer.model.analysis.structure import fields_up_to_a_constant
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.sequential_monte_carlo import Sample
from pdeinfer.outcomes.findings import TRAINING_TOLERANCE, rms, unsolved
from pdeinfer.priors.averaging import Hyperposterior
from pdeinfer.priors.linear_model import LinearModel
from pdeinfer.uncertainty.curvature import BROAD_PRIOR_SD

_NOT_DISCREPANCY = ("free", "unknowns", "function", "error")  # kinds of forcing
_RESIDUAL_OVER_DISCREPANCY = 0.3  # up to this ratio, the equations count as solved


@dataclass(frozen=True)
class Assumptions:
    """What is assumed beside the data."""

    has_discrepancy: bool = True  # whether the equations may be wrong
    # It gives the prior of the unknowns, which may be centred on their values in the problem.
    prior: Callable[[Problem], Gaussian | None] = lambda problem: None

    @classmethod
    def with_prior(cls, prior: Gaussian, has_discrepancy: bool) -> "Assumptions":
        """The unknowns have this prior, wherever the equations are linearised."""
        return cls(has_discrepancy, lambda problem: prior)

    @classmethod
    def with_broad_prior(cls, transform: Transform, has_discrepancy: bool) -> "Assumptions":
        """The unknowns have a broad prior, which is centred anew at each linearisation."""

        def prior(problem: Problem) -> Gaussian | None:
            return (
                Gaussian.broad(transform, transform.of(problem.values), BROAD_PRIOR_SD) if transform else None
            )

        return cls(has_discrepancy, prior)


def levelled_fields(problem: Problem, data: Measurements) -> set[int]:
    """The indices of the fields whose level the data can set, as they are measured without a derivative."""
    slots = [slot for name in data.quantities for slot in problem.quantities[name].slots]
    return {slot.field for slot in slots if not any(slot.orders)}


def has_fitted_level(problem: Problem, data: Measurements) -> bool:
    """Whether the data sets the level of a field that the equations define only up to a constant."""
    return bool(levelled_fields(problem, data) & set(fields_up_to_a_constant(problem)))


class Linearisation:
    """The posterior of the coefficients, as their `mean` and draws of their `deviations` from it.

    `fields` are the fields at that mean, and `fitted` is the problem with its unknowns there.
    """

    def __init__(
        self,
        response: NetworkResponse,
        data: Measurements,
        scales: Mapping[str, float],
        assumptions: Assumptions,
        rng: np.random.Generator,
        particles: np.ndarray | None = None,
    ) -> None:
        """The hyperparameters are drawn here, unless `particles` has draws from another sampler."""
        self.problem = response.problem
        self.response = response
        self.data = data
        self.scales = scales
        self.assumptions = assumptions
        has_discrepancy = assumptions.has_discrepancy and bool(data)
        self.hyperposterior = Hyperposterior(LinearModel(response, data, scales), has_discrepancy)
        sample = self.hyperposterior.sample(rng) if particles is None else Sample(particles, math.nan)
        self.particles = sample.particles
        self.log_evidence = sample.log_evidence
        self.mean, self.deviations, self.noise = self.hyperposterior.amplitudes(
            self.particles, data, scales, rng
        )
        self.fields = response.forced(self.mean)
        self.fitted = response.moved(self.mean)

    @classmethod
    def at(
        cls,
        problem: Problem,
        network: Network | Tangent,
        data: Measurements,
        scales: Mapping[str, float],
        assumptions: Assumptions,
        rng: np.random.Generator,
        sites: list[Site] | None = None,
    ) -> "Linearisation":
        """Linearise at a network that solves the equations, with the forcing in `sites` if that is given."""
        levelled = levelled_fields(problem, data)
        is_step = bool(sites and data)
        response = NetworkResponse(
            problem, network, rng, levelled, sites, is_step, assumptions.prior(problem)
        )
        return cls(response, data, scales, assumptions, rng)

    def with_data(self, data: Measurements, rng: np.random.Generator) -> "Linearisation":
        """The posterior for other data, under the same linearisation."""
        return Linearisation(self.response, data, self.scales, self.assumptions, rng)

    @property
    def is_costly(self) -> bool:
        return self.hyperposterior.is_costly

    @property
    def discrepancy(self) -> float:
        """The size of the mean model discrepancy, on the scale of the residual."""
        coefficients = [
            self.mean[forcing.columns]
            for forcing in self.response.forcings
            if forcing.kind not in _NOT_DISCREPANCY
        ]
        return float(np.linalg.norm(np.concatenate([[], *coefficients])))

    @property
    def unsolved(self) -> list[str]:
        """A warning if the residual is too large. It need only be well below any model discrepancy."""
        return unsolved(self.response.residual, _RESIDUAL_OVER_DISCREPANCY * self.discrepancy)

    def sds(self, name: str, points: np.ndarray) -> np.ndarray:
        """The posterior standard deviations of a quantity, from every third draw."""
        draws = self.deviations.reshape(-1, len(self.mean))[::3]
        return np.concatenate([rms(jacobian @ draws.T) for _, _, jacobian in self.response.of(name, points)])

    def log_evidence_given(self, has_discrepancy: bool, rng: np.random.Generator) -> float:
        """The log marginal likelihood of the data, with a model discrepancy or without."""
        if has_discrepancy == self.assumptions.has_discrepancy:
            return self.log_evidence
        return Hyperposterior(self.hyperposterior.model, has_discrepancy).sample(rng).log_evidence


def first_linearisation(
    problem: Problem,
    data: Measurements,
    rng: np.random.Generator,
    progress: Progress,
    assumptions: Assumptions,
    network: Network | None,
) -> Linearisation:
    """Linearise at `network`, or else at a network that is trained on the equations alone."""
    reused = recut(network, problem) if network else None
    fields = reused or trained_on_physics(problem, TRAINING_TOLERANCE, data.values, rng, progress)
    scales = quantity_scales(problem, data, fields.frame, fields.evaluate)
    return Linearisation.at(problem, fields, data, scales, assumptions, rng)
