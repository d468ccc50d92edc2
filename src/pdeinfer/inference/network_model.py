"""The network as a model of the data: trained on the physics alone, with its response to the unknowns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pdeinfer.inference.constants.likelihood import Prediction, data_scales
from pdeinfer.inference.findings import AIM, SOLVED, rms
from pdeinfer.inference.linearisation import levelled_fields
from pdeinfer.measurements.table import Measurements
from pdeinfer.network.belief import Belief
from pdeinfer.network.calibration import Calibration
from pdeinfer.network.network import Network
from pdeinfer.network.response import NetworkResponse
from pdeinfer.network.training import Effort
from pdeinfer.problem import Problem
from pdeinfer.problem.transform import Transform

_FAILED = 0.03  # a scaled residual


@dataclass(frozen=True)
class Anchor:
    """The physics, solved at some values. Near them, its linear response saves a new solution."""

    response: NetworkResponse
    values: dict[str, np.ndarray]
    slopes: dict[str, np.ndarray]  # by the coordinates
    errors: dict[str, np.ndarray]


class NetworkModel:
    resolution = AIM / 30

    def __init__(
        self,
        problem: Problem,
        transform: Transform,
        network: Network,
        rng: np.random.Generator,
        effort: Effort,
    ) -> None:
        self._problem, self._transform, self._network = problem, transform, network
        self._rng, self._effort, self._anchors = rng, effort, list[Anchor]()
        self._reached = 0.0  # the residual of the first solution, which is enough for later ones

    @property
    def spent(self) -> float:
        return self._effort.spent

    def predict(self, values: Mapping[str, float], data: Measurements) -> Prediction | None:
        z = self._transform.of(values)
        anchor = min(self._anchors, key=lambda a: np.abs(z - a.response.z).max(initial=0), default=None)
        if anchor is None or not self._is_near(anchor, z - anchor.response.z, data):
            if anchor and self._effort.is_exhausted:
                return None
            fresh = self._solve(
                self._problem.at(values), anchor.response.network if anchor else self._network, data
            )
            if anchor and np.linalg.norm([f.error for f in fresh.response.forcings]) > _FAILED:
                return None
            self._anchors.append(anchor := fresh)
        step, units = z - anchor.response.z, self._transform.slopes(z)
        return Prediction(
            {name: own + anchor.slopes[name] @ step for name, own in anchor.values.items()},
            {name: slopes / units for name, slopes in anchor.slopes.items()},
            anchor,
        )

    def _is_near(self, anchor: Anchor, step: np.ndarray, data: Measurements) -> bool:
        """Whether what a linear step leaves out is lost in the noise or in the network's error."""
        for name, scale in data_scales(data).items():
            change, rows = anchor.slopes[name] @ step, data.quantities[name]
            size, noise = (
                rms(np.abs(anchor.slopes[name]) @ np.abs(step)),
                rms(anchor.values[name] + change - rows.values),
            )
            left_out = size * max(np.abs(step).max(initial=0), size / scale) / 2
            if left_out > max(
                0.1 * noise / np.sqrt(len(change)), rms(anchor.errors[name]) / 3, self.resolution * scale
            ):
                return False
        return True

    def _solve(self, problem: Problem, network: Network, data: Measurements) -> Anchor:
        rng, z = self._rng, self._transform.of(problem.values)
        calibration = Calibration(problem, AIM, rng, self._effort, data.values)
        training = calibration.on_physics(network)
        while training.error > (self._reached or SOLVED) and training.gain(1) > 1.3:
            training.round(enough=self._reached / 2)
        if training.error > 3 * SOLVED:
            # The old fields may lead to a wrong solution, which a fresh start avoids.
            training = min(training, calibration.begin(), key=lambda own: own.error)
        if training.error > min(max(3 * self._reached, AIM / 3), SOLVED) or not self._reached:
            training = calibration.finish(training)
        network, self._reached = training.network, self._reached or max(1.5 * training.error, AIM / 50)
        self._effort.report("Finding the response to the unknowns")
        belief = Belief(self._transform, z, np.eye(len(z)))
        response = NetworkResponse(problem, network, rng, levelled_fields(problem, data), belief=belief)
        self._effort.spent += (len(response.doubtful) / 1000) ** 3
        anchor = Anchor(response, {}, {}, {})
        for name, readings in data.quantities.items():
            anchor.values[name], anchor.slopes[name], anchor.errors[name] = response.by_unknowns(
                name, readings.points
            )
        return anchor
