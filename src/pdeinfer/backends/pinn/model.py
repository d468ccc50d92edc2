"""The network as a model of the data: trained on the physics alone, with its response to the unknowns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdeinfer.backends.pinn.forcing_prior.linearisation import levelled_fields
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.backends.pinn.training.solving import Solving
from pdeinfer.data.table import Measurements
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.forward import Prediction
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.observe.likelihood import data_scales
from pdeinfer.outcomes.findings import TRAINING_TOLERANCE, rms

_FAILED_RESIDUAL = 0.03  # a scaled residual
_LEAST_SOLUTIONS = 5  # so many are allowed even if the budget is spent
# The error that a linear step may have, in standard errors of the mean of the data.
_OPTIMISER_TOLERANCE = 0.1
_SAMPLER_TOLERANCE = 0.4


@dataclass(frozen=True)
class Anchor:
    """A solution at some values of the unknowns. Near them, a first-order expansion saves a new solution."""

    fields: Network | Tangent
    response: NetworkResponse
    # These three have an entry for each measured quantity.
    values: dict[str, np.ndarray]
    jacobians: dict[str, np.ndarray]  # with respect to the transformed parameters
    errors: dict[str, np.ndarray]  # numerical

    @property
    def residual(self) -> float:
        """The scaled residual that the network leaves."""
        return math.hypot(*(forcing.error for forcing in self.response.forcings))


class NetworkModel:
    """The predictions of one experiment, for one set of measurements."""

    resolution = TRAINING_TOLERANCE / 30

    def __init__(
        self,
        problem: Problem,
        transform: Transform,
        network: Network | None,
        data: Measurements,
        rng: np.random.Generator,
        budget: Budget,
    ) -> None:
        self._problem = problem
        self._transform = transform
        self._network = network
        self._data = data
        self._rng = rng
        self._budget = budget
        self._anchors: list[Anchor] = []
        self._solving = Solving(TRAINING_TOLERANCE, data.values, rng, budget)
        self.is_sampled = False  # A sampler needs less precision than an optimiser, but a value everywhere.

    @property
    def spent(self) -> float:
        return self._budget.spent

    def predict(self, values: Mapping[str, float], data: Measurements) -> Prediction:
        assert data is self._data
        z = self._transform.of(values)
        anchor = self._anchor_for(values, z)
        if anchor is None:
            raise SolveFailed(Failure.NO_SOLUTION)
        step = z - anchor.response.z
        derivatives = self._transform.derivatives(z)
        predicted = {
            name: at_anchor + anchor.jacobians[name] @ step for name, at_anchor in anchor.values.items()
        }
        jacobians = {name: jacobian / derivatives for name, jacobian in anchor.jacobians.items()}
        return Prediction(values, predicted, jacobians, anchor.errors, 5 * anchor.residual, anchor)

    def centred(self, prediction: Prediction) -> Any:
        return self

    def refined(self, prediction: Prediction) -> Any:
        return None

    def relaxed(self) -> Any:
        return self

    propagate: Any = None

    def _anchor_for(self, values: Mapping[str, float], z: np.ndarray) -> Anchor | None:
        """The nearest anchor if it is near enough, or else a new one. None if none can be had."""
        nearest = min(
            self._anchors, key=lambda anchor: np.abs(z - anchor.response.z).max(initial=0), default=None
        )
        if nearest and self._is_near(nearest, z - nearest.response.z):
            return nearest
        if self._budget.is_exhausted and len(self._anchors) >= _LEAST_SOLUTIONS:
            return nearest if self.is_sampled else None
        new = self._solve(self._problem.at(values), nearest.fields if nearest else self._network)
        if nearest and new.residual > _FAILED_RESIDUAL:
            return None
        self._anchors.append(new)
        return new

    def _is_near(self, anchor: Anchor, step: np.ndarray) -> bool:
        """Whether the second-order term that a linear step omits is lost in the noise or numerical error."""
        tolerance = _SAMPLER_TOLERANCE if self.is_sampled else _OPTIMISER_TOLERANCE
        for name, scale in data_scales(self._data).items():
            jacobian = anchor.jacobians[name]
            measured = self._data.quantities[name].values
            first_order = rms(np.abs(jacobian) @ np.abs(step))
            relative_step = max(np.abs(step).max(initial=0), first_order / scale)
            second_order = first_order * relative_step / 2
            noise = rms(anchor.values[name] + jacobian @ step - measured)
            negligible = max(
                tolerance * noise / math.sqrt(len(measured)),
                rms(anchor.errors[name]) / 3,
                self.resolution * scale,
                anchor.residual * scale / 100,
            )
            if second_order > negligible:
                return False
        return True

    def _solve(self, problem: Problem, warm_start: Network | Tangent | None) -> Anchor:
        fields = self._solving.solve(problem, warm_start)
        self._budget.report("Finding the response to the unknowns")
        z = self._transform.of(problem.values)
        # With a unit covariance, the response to the coefficients is the Jacobian.
        unit_gaussian = Gaussian(self._transform, z, np.eye(len(z)))
        levelled = levelled_fields(problem, self._data)
        response = NetworkResponse(problem, fields, self._rng, levelled, distribution=unit_gaussian)
        self._budget.spent += (len(response.error_shifts) / 1000) ** 3
        values = {}
        jacobians = {}
        errors = {}
        for name, readings in self._data.quantities.items():
            values[name], jacobians[name], errors[name] = response.by_unknowns(name, readings.points)
        return Anchor(fields, response, values, jacobians, errors)
