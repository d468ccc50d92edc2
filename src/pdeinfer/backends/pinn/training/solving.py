"""Solve the physics alone, again and again as the unknowns change."""

from collections.abc import Mapping

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.splitting import recut
from pdeinfer.backends.pinn.training.enrichment import enriched
from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete

_ROUGH = 3e-3  # a scaled residual
_MANY_COORDINATES = 4  # with these, a larger network is too slow to be tried before the modes are


class Solving:
    def __init__(
        self, aim: float, measured: Mapping[str, np.ndarray], rng: np.random.Generator, budget: Budget
    ) -> None:
        self._aim, self._measured, self._rng, self._budget = aim, measured, rng, budget
        self._reached = 0.0  # the residual of the first solution, which is enough for later ones

    def solve(self, problem: Problem, near: Network | Tangent | None) -> Network | Tangent:
        if isinstance(near, Tangent):
            return enriched(problem, near.network.frame, 5 * self._aim, self._rng, self._budget)[0]
        calibration = PhysicsTraining(problem, self._aim, self._rng, self._budget, self._measured)
        near = near and recut(near, problem)
        training = calibration.on_physics(near) if near else calibration.begin()
        while training.error > (self._reached or _ROUGH) and training.gain(1) > 1.3:
            training.round(enough=self._reached / 2)
        is_box = training.network.frame.pieces == 1 and not training.network.frame.holes
        if training.error > _ROUGH and len(problem.coordinates) >= _MANY_COORDINATES and is_box:
            tangent, error = enriched(problem, training.network.frame, 5 * self._aim, self._rng, self._budget)
            if error < training.error / 3:
                return tangent
        if near and training.error > 3 * _ROUGH:
            # The old fields may lead to a wrong solution, which a fresh start avoids.
            training = min(training, calibration.begin(), key=lambda own: own.error)
        if not self._reached or training.error > min(max(3 * self._reached, self._aim / 3), _ROUGH):
            training = calibration.finish(training)
        self._reached = self._reached or max(1.5 * training.error, self._aim / 50)
        return training.network


def calibrated(
    problem: Problem, aim: float, measured: Mapping[str, np.ndarray], rng: np.random.Generator, budget: Budget
) -> Network | Tangent:
    """On the physics alone, whether or not that has one solution."""
    if len(problem.coordinates) >= _MANY_COORDINATES and is_complete(problem):
        return Solving(aim, measured, rng, budget).solve(problem, None)
    return PhysicsTraining(problem, aim, rng, budget, measured).run().network
