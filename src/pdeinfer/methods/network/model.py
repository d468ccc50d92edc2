"""The network as a model of the data: trained on the physics alone, with its response to the unknowns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.backends.pinn.training.solving import Solving
from pdeinfer.data.table import Measurements
from pdeinfer.methods.network.linearisation import levelled_fields
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.observe.likelihood import Prediction, data_scales
from pdeinfer.outcomes.findings import AIM, rms

_FAILED = 0.03  # a scaled residual
_MOST_COSTLY = 5  # solutions, once the effort is used up


@dataclass(frozen=True)
class Anchor:
    """The physics, solved at some values. Near them, its linear response saves a new solution."""

    fields: Network | Tangent
    response: NetworkResponse
    values: dict[str, np.ndarray]
    slopes: dict[str, np.ndarray]  # by the coordinates
    errors: dict[str, np.ndarray]

    @property
    def residual(self) -> float:
        return math.hypot(*(forcing.error for forcing in self.response.forcings))


class NetworkModel:
    """It serves one set of measurements."""

    resolution = AIM / 30

    def __init__(
        self,
        problem: Problem,
        transform: Transform,
        network: Network | None,
        data: Measurements,
        rng: np.random.Generator,
        budget: Budget,
    ) -> None:
        self._problem, self._transform, self._network, self._data = problem, transform, network, data
        self._rng, self._budget, self._anchors = rng, budget, list[Anchor]()
        self._solving = Solving(AIM, data.values, rng, budget)
        self.is_sampled = False  # A sampler needs less precision than an optimum, but a value everywhere.

    @property
    def spent(self) -> float:
        return self._budget.spent

    def predict(self, values: Mapping[str, float], data: Measurements) -> Prediction | None:
        assert data is self._data
        z = self._transform.of(values)
        anchor = min(self._anchors, key=lambda a: np.abs(z - a.response.z).max(initial=0), default=None)
        is_spent = self._budget.is_exhausted and len(self._anchors) >= _MOST_COSTLY
        if anchor is None or not (
            self._is_near(anchor, z - anchor.response.z) or (is_spent and self.is_sampled)
        ):
            if is_spent:
                return None
            fresh = self._solve(self._problem.at(values), anchor.fields if anchor else self._network)
            if anchor and fresh.residual > _FAILED:
                return None
            self._anchors.append(anchor := fresh)
        step, units = z - anchor.response.z, self._transform.derivatives(z)
        return Prediction(
            {name: own + anchor.slopes[name] @ step for name, own in anchor.values.items()},
            {name: slopes / units for name, slopes in anchor.slopes.items()},
            anchor,
        )

    def _is_near(self, anchor: Anchor, step: np.ndarray) -> bool:
        """Whether what a linear step leaves out is lost in the noise or in the network's error."""
        for name, scale in data_scales(self._data).items():
            slopes, measured = anchor.slopes[name], self._data.quantities[name].values
            size, noise = (
                rms(np.abs(slopes) @ np.abs(step)),
                rms(anchor.values[name] + slopes @ step - measured),
            )
            left_out = size * max(np.abs(step).max(initial=0), size / scale) / 2
            unseen = (0.4 if self.is_sampled else 0.1) * noise / math.sqrt(len(measured))
            if left_out > max(
                unseen, rms(anchor.errors[name]) / 3, self.resolution * scale, anchor.residual * scale / 100
            ):
                return False
        return True

    def _solve(self, problem: Problem, near: Network | Tangent | None) -> Anchor:
        fields, z = self._solving.solve(problem, near), self._transform.of(problem.values)
        self._budget.report("Finding the response to the unknowns")
        distribution, levelled = (
            Gaussian(self._transform, z, np.eye(len(z))),
            levelled_fields(problem, self._data),
        )
        anchor = Anchor(
            fields,
            NetworkResponse(problem, fields, self._rng, levelled, distribution=distribution),
            {},
            {},
            {},
        )
        self._budget.spent += (len(anchor.response.error_shifts) / 1000) ** 3
        for name, readings in self._data.quantities.items():
            found = anchor.response.by_unknowns(name, readings.points)
            anchor.values[name], anchor.slopes[name], anchor.errors[name] = found
        return anchor
