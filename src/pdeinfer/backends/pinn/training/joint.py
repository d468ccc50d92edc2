"""Train the network and the unknowns together, on the physics and the data at once.

Any weighting of the two biases the unknowns, so this only finds a start for a fit that needs no weight.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.rows import Rows
from pdeinfer.backends.pinn.residuals.balance import felt
from pdeinfer.backends.pinn.residuals.collocation import Site
from pdeinfer.backends.pinn.residuals.splitting import constraints
from pdeinfer.backends.pinn.training.physics import PhysicsTraining, is_outgrown
from pdeinfer.backends.pinn.training.rounds import Budget, Steering, Training
from pdeinfer.model import Problem
from pdeinfer.model.transform import Transform

# The physics counts for little at first, so that the data shapes the fields and the unknowns follow them.
_STRENGTHS = (0.3, 1.0)
_AIM = 1e-3
_LOUD = 0.05  # louder noise makes the data count for less, or the network would fit it
_HOPELESS = 0.25  # a misfit that calls for another start, and not for a larger network
_STILL = 0.01  # a change of the coordinates over two rounds
_ALLOWANCE = 12.0  # of effort, for one field in a plane


@dataclass(frozen=True)
class JointTraining:
    problem: Problem
    transform: Transform
    rows: Sequence[Rows]
    measured: Mapping[str, np.ndarray]
    # What a network misses of the data, as shares of its scale: the smooth part, and the noise.
    misfit: Callable[[Network, Problem], tuple[float, float]]
    rng: np.random.Generator
    budget: Budget

    def train(self, z: np.ndarray, first_strength: float) -> tuple[Training, Problem]:
        """From these coordinates of the unknowns. Also returns the problem at the values that were found."""
        problem, budget = self.problem, self.budget
        size = max(len(problem.coordinates) - 1, 0.3) ** 2 * math.sqrt(len(problem.fields))
        limit, steering = budget.spent + _ALLOWANCE * size, Steering(list(self.rows), self.transform, z)
        training, history, before = self._begin(steering, first_strength), [z], _HOPELESS
        while budget.spent < limit and training.error > _AIM / 10:
            training.round()
            history.append(steering.z)
            is_still = len(history) > 2 and np.abs(history[-1] - history[-3]).max(initial=0) < _STILL
            if is_still and training.error < _AIM:
                break
            if is_outgrown(training):
                # Noise and model error keep the residuals up in a network of any size.
                misfit, _ = self.misfit(training.network, self._at(steering.z))
                if not 0 < misfit < before / 1.3 or not training.grow():
                    break
                before = misfit
        # The network has fitted some of the noise, at the cost of the physics.
        for _ in range(3):
            if training.error < _AIM:
                break
            steering.rows = [replace(rows, weights=rows.weights / 3) for rows in steering.rows]
            training.round()
            if training.gain(1) < 1.5:
                break
        return training, self._at(steering.z)

    def _begin(self, steering: Steering, first_strength: float) -> Training:
        """Start again if the unknowns move so far that the scales and layers read from them do not suit."""
        relations = [(own.place, own.jump or own.normalised) for own in constraints(self.problem)]
        plain = [Site(face, tuple(f for at, f in relations if at == face)) for face in dict(relations)]

        def sites(strength: float) -> list[Site]:
            values = self.transform.values(steering.z)
            return [replace(site.at(values), strength=1 if site.place else strength) for site in plain]

        def start(network: Network) -> Training:
            return Training(network, sites(first_strength), self.rng, self.budget, steering=steering)

        calibration = PhysicsTraining(self._at(steering.z), _AIM, self.rng, self.budget, self.measured)
        for _ in range(3):
            training = calibration.begin(start)
            for strength in (math.sqrt(first_strength * _STRENGTHS[0]) / 2, *_STRENGTHS):
                if strength < 1:
                    steering.z = felt(self._at(steering.z), self.transform, training.network.frame, self.rng)
                noise = max(self.misfit(training.network, self._at(steering.z))[1], _LOUD)
                steering.rows = [replace(rows, weights=rows.weights * _LOUD / noise) for rows in self.rows]
                training.change(sites(strength))
                training.round()
            old = calibration
            calibration = PhysicsTraining(self._at(steering.z), _AIM, self.rng, self.budget, self.measured)
            is_thinner = any(t < old.possible.get(face, 1) / 30 for face, t in calibration.possible.items())
            if not _is_oversized(training.network.frame, calibration.plain) and not (
                is_thinner and training.error > 30 * _AIM
            ):
                break
        return training

    def _at(self, z: np.ndarray) -> Problem:
        return self.problem.at(self.transform.values(z))


def _is_oversized(used: Frame, suited: Frame) -> bool:
    """Whether a field's scale is held at a floor that is far too high."""
    return bool(
        np.any(np.less_equal(used.scales, used.floors) & (np.divide(used.floors, suited.floors) > 10))
    )
