"""The posterior under one linearisation of the equations, averaged over the hyperparameters.

The fields are linear in a vector of coefficients: those of the model discrepancy, of what the equations leave
open, of the network's error and of the unknowns. Given the hyperparameters, their posterior is Gaussian.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.model.analysis.structure import fields_up_to_a_constant
from pdeinfer.numerics.sampling.sequential_monte_carlo import Sample
from pdeinfer.observe.errors.build import observation_model
from pdeinfer.outcomes.findings import rms, unsolved
from pdeinfer.priors.averaging import Hyperposterior
from pdeinfer.priors.linear_model import LinearModel

_MIN_NOISE = 1e-6  # as a fraction of the quantity's scale
_NOT_DISCREPANCY = ("free", "unknowns", "function", "error")  # kinds of forcing
_RESIDUAL_OVER_DISCREPANCY = 0.3  # up to this ratio, the equations count as solved


def levelled_fields(problem: Problem, data: Measurements) -> set[int]:
    """The indices of the fields whose level the data can set, as they are measured without a derivative."""
    slots = [slot for name in data.quantities for slot in problem.quantities[name].slots]
    return {slot.field for slot in slots if not any(slot.orders)}


def has_fitted_level(problem: Problem, data: Measurements) -> bool:
    """Whether the data sets the level of a field that the equations define only up to a constant."""
    return bool(levelled_fields(problem, data) & set(fields_up_to_a_constant(problem)))


@dataclass(frozen=True)
class LinearProblem:
    """One experiment's data as a linear function of the coefficients, with its hyperparameters."""

    response: NetworkResponse
    data: Measurements
    scales: Mapping[str, float]
    has_discrepancy: bool
    hyperposterior: Hyperposterior
    sample: Sample

    @classmethod
    def of(
        cls,
        response: NetworkResponse,
        data: Measurements,
        scales: Mapping[str, float],
        has_discrepancy: bool,
        rng: np.random.Generator,
    ) -> "LinearProblem":
        has_discrepancy = has_discrepancy and bool(data)
        models = {
            name: observation_model(
                response.problem,
                rows,
                data.errors_of(name),
                rows.signal,
                sd=scales[name],
                numerical_error=_MIN_NOISE * scales[name],
            )
            for name, rows in data.quantities.items()
        }
        hyperposterior = Hyperposterior(LinearModel(response, models, scales), has_discrepancy)
        return cls(response, data, scales, has_discrepancy, hyperposterior, hyperposterior.sample(rng))

    def log_evidence_given(self, has_discrepancy: bool, rng: np.random.Generator) -> float:
        """The log marginal likelihood of the data, with a model discrepancy or without."""
        if has_discrepancy == self.has_discrepancy:
            return self.sample.log_evidence
        return Hyperposterior(self.hyperposterior.model, has_discrepancy).sample(rng).log_evidence


@dataclass(frozen=True)
class Linearisation:
    """The posterior of one experiment's coefficients, as their mean and draws of their deviations from it."""

    response: NetworkResponse
    mean: np.ndarray
    deviations: np.ndarray  # [particles, draws, coefficients]
    noise: Mapping[str, np.ndarray]  # for each measured quantity and particle
    linear: LinearProblem  # that gave the posterior

    @classmethod
    def without_data(cls, response: NetworkResponse, rng: np.random.Generator) -> "Linearisation":
        """The prior, which holds the numerical error and the distribution of the unknowns."""
        linear = LinearProblem.of(response, Measurements(), {}, False, rng)
        return cls(response, *linear.hyperposterior.coefficients(linear.sample.particles, rng), linear)

    @property
    def problem(self) -> Problem:
        """With its unknowns at the point of linearisation."""
        return self.response.problem

    @cached_property
    def fitted(self) -> Problem:
        """With its unknowns at the mean."""
        return self.response.moved(self.mean)

    @cached_property
    def fields(self) -> Tangent:
        """At the mean."""
        return self.response.forced(self.mean)

    @property
    def data(self) -> Measurements:
        return self.linear.data

    @property
    def scales(self) -> Mapping[str, float]:
        return self.linear.scales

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
