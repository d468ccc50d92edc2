"""Train the network and the unknowns together, on the physics and the data at once.

Any weighting of the two biases the unknowns, so this only finds a start for a fit that needs no weight.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.rows import Rows
from pdeinfer.backends.pinn.residuals.collocation import Site
from pdeinfer.backends.pinn.training.physics import PhysicsTraining, is_outgrown
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.backends.pinn.training.rounds import DataFit, Training
from pdeinfer.model import Place, Problem, Quantity
from pdeinfer.model.transform import Transform
from pdeinfer.scales.balance import influential_parameters
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.splitting import constraints

# The equations count for little at first, so that the data shapes the fields and the unknowns follow them.
# These are the last of their weights.
_STRENGTHS = (0.3, 1.0)
_TOLERANCE = 1e-3
_ENOUGH = _TOLERANCE / 10  # a residual at which the unknowns need not be seen to rest
_PARAMETER_TOLERANCE = 0.01  # on the change of the transformed parameters over up to two rounds
_MAX_NOISE = 0.05  # data with more noise than this counts for less, or the network would fit the noise
_MAX_MISFIT = 0.25  # a larger one calls for another start, and not for a larger network
_MIN_MISFIT_GAIN = 1.3  # the factor by which the misfit must fall between one widening and the next
_MAX_STARTS = 3


@dataclass(frozen=True)
class JointTraining:
    problem: Problem
    transform: Transform
    rows: Sequence[Rows]
    measured: Mapping[str, np.ndarray]
    # The smooth part and the noise of a network's misfit to the data, as fractions of the data's scale.
    misfit: Callable[[Network, Problem], tuple[float, float]]
    rng: np.random.Generator
    progress: Progress

    def train(self, z: np.ndarray, first_strength: float) -> tuple[Training, Problem]:
        """Train from the transformed parameters `z`. Also return the problem at the fitted values."""
        data_fit = DataFit(list(self.rows), self.transform, z)
        training = self._begin(data_fit, first_strength)
        self._converge(training, data_fit)
        _restore_physics(training, data_fit)
        return training, self._at(data_fit.z)

    def _begin(self, data_fit: DataFit, first_strength: float) -> Training:
        """Start again if the unknowns move so far that the scales and layers read from them do not suit."""
        formulas: dict[Place, list[Quantity]] = {}
        for relation in constraints(self.problem):
            formulas.setdefault(relation.place, []).append(relation.jump or relation.normalised)
        sites = [Site(place, tuple(group)) for place, group in formulas.items()]

        def start(network: Network) -> Training:
            weighted_sites = _weighted_sites(sites, data_fit, first_strength)
            return Training(network, weighted_sites, self.rng, self.progress, data_fit=data_fit)

        physics = self._physics_at(data_fit.z)
        for _ in range(_MAX_STARTS):
            training = physics.begin(start)
            self._raise_strength(training, sites, data_fit, first_strength)
            previous = physics
            physics = self._physics_at(data_fit.z)
            lacks_a_layer = _has_thinner_layer(physics, previous) and training.error > 30 * _TOLERANCE
            if not lacks_a_layer and not _is_oversized(training.network.frame, physics.base_frame):
                break
        return training

    def _raise_strength(
        self, training: Training, sites: Sequence[Site], data_fit: DataFit, first_strength: float
    ) -> None:
        """Raise the weight of the equations to 1 by continuation, with one round for each weight."""
        second_strength = math.sqrt(first_strength * _STRENGTHS[0]) / 2
        for strength in (second_strength, *_STRENGTHS):
            # Training may have silenced a term that the data needs, unless it has left nothing to explain.
            if strength < 1 and training.norm > _TOLERANCE:
                frame = training.network.frame
                data_fit.z = influential_parameters(self._at(data_fit.z), self.transform, frame, self.rng)
            _, noise = self.misfit(training.network, self._at(data_fit.z))
            noise = max(noise, _MAX_NOISE)
            data_fit.rows = [replace(rows, weights=rows.weights * _MAX_NOISE / noise) for rows in self.rows]
            training.change(_weighted_sites(sites, data_fit, strength))
            training.round(_ENOUGH)

    def _converge(self, training: Training, data_fit: DataFit) -> None:
        """Train until the unknowns come to rest, and widen the network while that lowers the misfit."""
        history = [data_fit.z]
        previous_misfit = _MAX_MISFIT
        for _ in range(NETWORK.joint_rounds):
            if training.error < _ENOUGH or training.budget.is_exhausted:
                return
            training.round(_ENOUGH)
            history.append(data_fit.z)
            if training.error < _TOLERANCE:
                change = np.abs(history[-1] - history[-3:][0]).max(initial=0)
                if change < _PARAMETER_TOLERANCE:
                    return
            if is_outgrown(training):
                # Noise and model discrepancy keep the residuals up in a network of any size.
                misfit, _ = self.misfit(training.network, self._at(data_fit.z))
                is_improving = 0 < misfit < previous_misfit / _MIN_MISFIT_GAIN
                if not is_improving or not training.grow():
                    return
                previous_misfit = misfit

    def _physics_at(self, z: np.ndarray) -> PhysicsTraining:
        return PhysicsTraining(self._at(z), _TOLERANCE, self.rng, self.progress, self.measured)

    def _at(self, z: np.ndarray) -> Problem:
        return self.problem.at(self.transform.values(z))


def _weighted_sites(sites: Sequence[Site], data_fit: DataFit, strength: float) -> list[Site]:
    """Return the sites at the present unknowns, with the weight `strength` on the equations."""
    values = data_fit.transform.values(data_fit.z)
    return [replace(site.at(values), strength=1 if site.place else strength) for site in sites]


def _restore_physics(training: Training, data_fit: DataFit) -> None:
    """Lower the weight of the data, whose noise the network has partly fitted at the cost of the physics."""
    for _ in range(3):
        if training.error < _TOLERANCE:
            return
        data_fit.rows = [replace(rows, weights=rows.weights / 3) for rows in data_fit.rows]
        training.round(_ENOUGH)
        if training.has_stalled:
            return


def _has_thinner_layer(new: PhysicsTraining, old: PhysicsTraining) -> bool:
    """Whether the new unknowns allow a boundary layer that is far thinner than the old ones did."""
    layers = new.possible_layers.items()
    return any(thickness < old.possible_layers.get(face, 1) / 30 for face, thickness in layers)


def _is_oversized(used: Frame, suited: Frame) -> bool:
    """Whether a field's scale is held at a floor that is far too high."""
    is_at_floor = np.less_equal(used.scales, used.floors)
    is_floor_too_high = np.divide(used.floors, suited.floors) > 10
    return bool(np.any(is_at_floor & is_floor_too_high))
