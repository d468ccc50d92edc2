"""Training in rounds: draw collocation points, take Levenberg-Marquardt steps, and validate on new points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.representation.growth import widened
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.rows import PARAMETER_SCALE, Objective, Rows
from pdeinfer.backends.pinn.residuals.collocation import Draw, Site, draw, validation_error
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.budget import Budget
from pdeinfer.model.transform import Transform, listed
from pdeinfer.numerics import State, descend
from pdeinfer.numerics.normal_equations import Cholesky
from pdeinfer.scales.sampling import uniform
from pdeinfer.scales.sizes import refitted

_MAX_JACOBIAN_ENTRIES = 6e7
_MAX_FIRST_DAMPING = 1e-2
_MAX_DAMPING = 100  # between rounds, in units of the squared norm of the residual
# Beside data, a step that lowers the residual by a smaller factor mostly fits the noise, and ends its round.
_MIN_GAIN_ON_DATA = 1.01

# A validation error this many times the training error shows overfitting, which more rows cure.
_OVERFITTING_RATIO = 3
_MORE_ROWS = 1.25
_MAX_EXTRA_ROWS = 3  # as a factor
_FEWER_ROWS_AFTER_GROWTH = 1.5

# The factors by which the hidden layers are widened.
_DEEP_WIDENING = 1.4
_SHALLOW_WIDENING = 1.6


@dataclass
class DataFit:
    """Measurements to train on beside the physics, and the unknowns that are trained with the weights."""

    rows: list[Rows]
    transform: Transform
    z: np.ndarray  # the transformed parameters


def rounds_for(network: Network) -> Budget:
    """The rounds that a network of this size is allowed."""
    return Budget(NETWORK.limits(len(network.weights)).rounds)


class Training:
    """A network, the sites that it must satisfy, and the history of its rounds."""

    def __init__(
        self,
        network: Network,
        sites: Sequence[Site],
        rng: np.random.Generator,
        progress: Progress,
        rescale: bool = True,
        data_fit: DataFit | None = None,
    ) -> None:
        """With `rescale`, the frame's scales follow the fields after each round."""
        self.network = network
        self.sites = sites
        self.rng = rng
        self.progress = progress
        self._rescale = rescale
        self._data_fit = data_fit
        self._rows_per_weight = NETWORK.rows_per_weight
        self.budget = rounds_for(network)
        self.errors: list[float] = []  # the validation error after each round since the network last grew
        self.field_change = math.inf  # in the last round, as a fraction of the fields' scales
        self.draws = self._draw()
        self._state = State(network.weights, self._first_damping)

    @property
    def error(self) -> float:
        return validation_error(self.draws)

    @property
    def norm(self) -> float:
        """That of the rows that the last round trained on, with those of any data."""
        return self._state.norm

    @property
    def has_stalled(self) -> bool:
        return self.gain(1) < NETWORK.min_gain or self.budget.is_exhausted

    @property
    def point_count(self) -> int:
        """The number of collocation points in the domain."""
        weights = len(self.network.weights)
        rows = min(self._rows_per_weight * weights, _MAX_JACOBIAN_ENTRIES / weights)
        return int(rows / math.sqrt(len(self.sites[0].formulas)))

    def round(self, tolerance: float = 0.0) -> None:
        """Take some steps on the present points, and then draw new points."""
        previous = self.network
        self._descend(tolerance)
        self.budget.spend()
        if self._rescale:
            self.network = self.network.reframed(refitted(previous.frame, self.network.values, self.rng))
        self.field_change = self._change_from(previous)
        self.draws = self._draw()
        self.errors.append(self.error)
        self._report()
        if self.error > _OVERFITTING_RATIO * self.norm:
            self._rows_per_weight = min(
                _MORE_ROWS * self._rows_per_weight, _MAX_EXTRA_ROWS * NETWORK.rows_per_weight
            )

    def change(self, sites: Sequence[Site]) -> None:
        """Train on these sites from now on."""
        self.sites = sites
        self.draws = self._draw()
        self._state = self._state._replace(damping=max(self._state.damping, self._first_damping))

    def gain(self, rounds: int) -> float:
        """Return the factor by which the last rounds lowered the error, or infinity if there were too few."""
        if len(self.errors) <= rounds:
            return math.inf
        return min(self.errors[:-rounds]) / max(min(self.errors[-rounds:]), 1e-300)

    def grow(self, max_weights: float = math.inf) -> bool:
        """About double the weights, with new units where the residual is large. Return False at the limit."""
        is_deep = len(self.network.sizes) > 3
        width = math.ceil(self.network.sizes[1] * (_DEEP_WIDENING if is_deep else _SHALLOW_WIDENING))
        points = np.concatenate([site_draw.candidates for site_draw in self.draws])
        residuals = np.sqrt(np.concatenate([site_draw.misfit for site_draw in self.draws])) + 1e-300
        centres = points[self.rng.choice(len(points), 256, p=residuals / residuals.sum())]
        network = widened(self.network, width, centres, self.rng)
        largest = NETWORK.max_weights if is_deep else NETWORK.max_weights / 2
        if len(network.weights) > min(largest, max_weights):
            return False
        self._rows_per_weight = max(NETWORK.rows_per_weight, self._rows_per_weight / _FEWER_ROWS_AFTER_GROWTH)
        self.network = network
        self.budget = rounds_for(network)
        self.errors = []
        self.draws = self._draw()
        return True

    @property
    def _first_damping(self) -> float:
        """A network that starts near its answer would spend a round on lowering a fixed one."""
        return min(self.error**2, _MAX_FIRST_DAMPING)

    def _descend(self, tolerance: float) -> None:
        """Update the weights, and any unknowns, by the Levenberg-Marquardt method."""
        network, data_fit = self.network, self._data_fit
        groups = [site_draw.rows for site_draw in self.draws]
        variables = network.weights
        if data_fit:
            groups += data_fit.rows
            variables = np.append(variables, data_fit.z / PARAMETER_SCALE)
        objective = Objective(network, groups, data_fit.transform if data_fit else None)
        start = self._state._replace(weights=variables)
        min_gain = _MIN_GAIN_ON_DATA if data_fit else 1.0
        state = descend(objective, start, Cholesky, NETWORK.steps_per_round, tolerance, min_gain)
        # After a failed step the damping is huge, and says nothing about the next points.
        self._state = state._replace(damping=min(state.damping, _MAX_DAMPING * state.norm**2))

        weights, parameters = np.split(state.weights, [len(network.weights)])
        self.network = network.with_weights(weights)
        if data_fit:
            data_fit.z = data_fit.transform.clip(PARAMETER_SCALE * parameters)
            self.sites = [site.at(data_fit.transform.values(data_fit.z)) for site in self.sites]

    def _change_from(self, previous: Network) -> float:
        """Return the largest RMS change of a field over its scale, of those that the physics determines."""
        points = uniform(previous.frame, 512, self.rng)
        difference = self.network.values(points) - previous.values(points)
        changes = np.sqrt(np.mean(difference**2, axis=1))
        changes[list(previous.frame.up_to_a_constant)] = 0
        return float(np.max(changes / self.network.frame.scales))

    def _report(self) -> None:
        self.progress.network = self.network
        self.progress.values = self.sites[0].formulas[0].values
        values = listed(self.progress.values)
        self.progress.report(
            f"Training {len(self.network.weights)} weights, residual {self.error:.0e}{values}"
        )

    def _draw(self) -> list[Draw]:
        return [draw(self.network, site, self.point_count, self.rng) for site in self.sites]
