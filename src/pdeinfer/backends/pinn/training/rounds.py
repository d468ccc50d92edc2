"""Training in rounds: draw collocation points, take Levenberg-Marquardt steps, and validate on new points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pdeinfer.backends.pinn.representation.growth import widened
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.rows import PARAMETER_SCALE, Objective, Rows
from pdeinfer.backends.pinn.residuals.collocation import Draw, Site, draw, validation_error
from pdeinfer.model.transform import Transform, listed
from pdeinfer.numerics import State, descend
from pdeinfer.progress import Report, silent
from pdeinfer.scales.sampling import uniform
from pdeinfer.scales.sizes import refitted

TRAINING_BUDGET = 100.0
MAX_WEIGHTS = 3000
_MAX_JACOBIAN_ENTRIES = 6e7
_FIRST_DAMPING = 1e-2
_MAX_DAMPING = 100  # between rounds, in units of the squared norm of the residual

_ROWS_PER_WEIGHT = 3.5
_MAX_ROWS_PER_WEIGHT = 3 * _ROWS_PER_WEIGHT
# A validation error this many times the training error shows overfitting, which more rows cure.
_OVERFITTING_RATIO = 3
_MORE_ROWS = 1.25
_FEWER_ROWS_AFTER_GROWTH = 1.5

# The factors by which the hidden layers are widened.
_DEEP_WIDENING = 1.4
_SHALLOW_WIDENING = 1.6


@dataclass
class Budget:
    """Work done, counted from sizes and not from a clock, so that a seed always gives the same answer.

    One unit is about a second on two cores.
    """

    report: Report = silent
    spent: float = 0.0
    # The latest network and values of the unknowns, which are the answer if time runs out.
    network: Network | None = None
    values: Mapping[str, float] = field(default_factory=dict)

    @property
    def is_exhausted(self) -> bool:
        return self.spent > TRAINING_BUDGET

    def add(self, steps: int, rows: int, weights: int) -> None:
        """Count some Gauss-Newton steps, each with a Jacobian of `rows` by `weights` and its Gram matrix."""
        cost_per_row = 2e-6 + 5e-9 * weights + 7e-12 * weights**2
        self.spent += steps * (1.5e-3 + rows * cost_per_row)


@dataclass
class DataFit:
    """Measurements to train on beside the physics, and the unknowns that are trained with the weights."""

    rows: list[Rows]
    transform: Transform
    z: np.ndarray  # the transformed parameters


class Training:
    """A network, the sites that it must satisfy, and the history of its rounds."""

    def __init__(
        self,
        network: Network,
        sites: Sequence[Site],
        rng: np.random.Generator,
        budget: Budget,
        rescale: bool = True,
        data_fit: DataFit | None = None,
    ) -> None:
        """With `rescale`, the frame's scales follow the fields after each round."""
        self.network = network
        self.sites = sites
        self.rng = rng
        self.budget = budget
        self._rescale = rescale
        self._data_fit = data_fit
        self._state = State(network.weights, damping=_FIRST_DAMPING)
        self._rows_per_weight = _ROWS_PER_WEIGHT
        self.errors: list[float] = []  # the validation error after each round since the network last grew
        self.field_change = math.inf  # in the last round, as a fraction of the fields' scales
        self.draws = self._draw()

    @property
    def error(self) -> float:
        return validation_error(self.draws)

    @property
    def point_count(self) -> int:
        """The number of collocation points in the domain."""
        weights = len(self.network.weights)
        rows = min(self._rows_per_weight * weights, _MAX_JACOBIAN_ENTRIES / weights)
        return int(rows / math.sqrt(len(self.sites[0].formulas)))

    def round(self, steps: int = 10, tolerance: float = 0.0) -> None:
        """Take up to `steps` steps on the present points, and then draw new points."""
        previous = self.network
        self._descend(steps, tolerance)
        if self._rescale:
            self.network = self.network.reframed(refitted(previous.frame, self.network.values, self.rng))
        self.field_change = self._change_from(previous)
        self.draws = self._draw()
        self.errors.append(self.error)
        self._report()
        if self.error > _OVERFITTING_RATIO * self._state.norm:
            self._rows_per_weight = min(_MORE_ROWS * self._rows_per_weight, _MAX_ROWS_PER_WEIGHT)

    def change(self, sites: Sequence[Site]) -> None:
        """Train on these sites from now on."""
        self.sites = sites
        self.draws = self._draw()

    def gain(self, rounds: int) -> float:
        """Return the factor by which the last rounds lowered the error, or infinity if there were too few."""
        if len(self.errors) <= rounds:
            return math.inf
        return min(self.errors[:-rounds]) / max(min(self.errors[-rounds:]), 1e-300)

    def grow(self) -> bool:
        """About double the weights, with new units where the residual is large. Return False at the limit."""
        is_deep = len(self.network.sizes) > 3
        width = math.ceil(self.network.sizes[1] * (_DEEP_WIDENING if is_deep else _SHALLOW_WIDENING))
        points = np.concatenate([site_draw.candidates for site_draw in self.draws])
        residuals = np.sqrt(np.concatenate([site_draw.misfit for site_draw in self.draws])) + 1e-300
        centres = points[self.rng.choice(len(points), 256, p=residuals / residuals.sum())]
        network = widened(self.network, width, centres, self.rng)
        if len(network.weights) > (MAX_WEIGHTS if is_deep else MAX_WEIGHTS / 2):
            return False
        self._rows_per_weight = max(_ROWS_PER_WEIGHT, self._rows_per_weight / _FEWER_ROWS_AFTER_GROWTH)
        self.network = network
        self.errors = []
        self.draws = self._draw()
        return True

    def _descend(self, steps: int, tolerance: float) -> None:
        """Update the weights, and any unknowns, by the Levenberg-Marquardt method."""
        network, data_fit = self.network, self._data_fit
        groups = [site_draw.rows for site_draw in self.draws]
        variables = network.weights
        if data_fit:
            groups += data_fit.rows
            variables = np.append(variables, data_fit.z / PARAMETER_SCALE)
        objective = Objective(network, groups, data_fit.transform if data_fit else None)
        state = descend(objective, self._state._replace(weights=variables), steps, tolerance)
        self.budget.add(state.steps - self._state.steps + 2, objective.size, len(network.weights))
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
        changes[list(previous.frame.floating)] = 0
        return float(np.max(changes / self.network.frame.scales))

    def _report(self) -> None:
        self.budget.network = self.network
        self.budget.values = self.sites[0].formulas[0].values
        values = listed(self.budget.values)
        self.budget.report(f"Training {len(self.network.weights)} weights, residual {self.error:.0e}{values}")

    def _draw(self) -> list[Draw]:
        return [draw(self.network, site, self.point_count, self.rng) for site in self.sites]
