"""Solve the physics alone, again and again as the unknowns change."""

from collections.abc import Mapping

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network, recut
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.training.enrichment import enriched
from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.rounds import Budget, Training
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.scales.frame import Frame

_ROUGH_ERROR = 3e-3  # a scaled residual
_MIN_GAIN = 1.3  # training has stalled if a round lowers the error by a smaller factor
_ERROR_SLACK = 1.5  # later solutions may have this many times the residual of the first
_MANY_COORDINATES = 4  # with these, a larger network is too slow to be tried before the modes are


class Solving:
    """A sequence of solves, each of which can be warm-started from an earlier solution."""

    def __init__(
        self, tolerance: float, measured: Mapping[str, np.ndarray], rng: np.random.Generator, budget: Budget
    ) -> None:
        self._tolerance = tolerance
        self._measured = measured
        self._rng = rng
        self._budget = budget
        self._target_error = 0.0  # set by the first solution, and enough for later ones

    def solve(self, problem: Problem, near: Network | Tangent | None) -> Network | Tangent:
        if isinstance(near, Tangent):
            return self._by_modes(problem, near.frame)[0]
        physics = PhysicsTraining(problem, self._tolerance, self._rng, self._budget, self._measured)
        warm_start = recut(near, problem) if near else None
        training = physics.on_physics(warm_start) if warm_start else physics.begin()
        while training.error > (self._target_error or _ROUGH_ERROR) and training.gain(1) > _MIN_GAIN:
            training.round(tolerance=self._target_error / 2)

        frame = training.network.frame
        is_box = frame.pieces == 1 and not frame.holes
        if training.error > _ROUGH_ERROR and len(problem.coordinates) >= _MANY_COORDINATES and is_box:
            tangent, error = self._by_modes(problem, frame)
            if error < training.error / 3:
                return tangent
        if warm_start and training.error > 3 * _ROUGH_ERROR:
            # The old fields may lead to a wrong solution, which a fresh start avoids.
            cold_start = physics.begin()
            if cold_start.error < training.error:
                training = cold_start
        if self._needs_finishing(training):
            training = physics.finish(training)
        if not self._target_error:
            self._target_error = max(_ERROR_SLACK * training.error, self._tolerance / 50)
        return training.network

    def _by_modes(self, problem: Problem, frame: Frame) -> tuple[Tangent, float]:
        return enriched(problem, frame, 5 * self._tolerance, self._rng, self._budget)

    def _needs_finishing(self, training: Training) -> bool:
        if not self._target_error:
            return True
        acceptable = max(3 * self._target_error, self._tolerance / 3)
        return training.error > min(acceptable, _ROUGH_ERROR)


def trained_on_physics(
    problem: Problem,
    tolerance: float,
    measured: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    budget: Budget,
) -> Network | Tangent:
    """Return fields that are trained on the physics alone, whether or not that has a unique solution."""
    if len(problem.coordinates) >= _MANY_COORDINATES and is_complete(problem):
        return Solving(tolerance, measured, rng, budget).solve(problem, None)
    return PhysicsTraining(problem, tolerance, rng, budget, measured).run().network
