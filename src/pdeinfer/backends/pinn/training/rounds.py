"""Training in rounds: draw points, descend, and judge the result on fresh points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pdeinfer.backends.pinn.representation.growth import widened
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.rows import STRIDE, Objective, Rows
from pdeinfer.backends.pinn.residuals.collocation import Draw, Site, draw, fresh_error
from pdeinfer.backends.pinn.residuals.sampling import uniform
from pdeinfer.backends.pinn.residuals.scaling import refitted
from pdeinfer.model.transform import Transform, listed
from pdeinfer.numerics import State, descend
from pdeinfer.progress import Report, silent

TRAINING_BUDGET = 100.0
MAX_WEIGHTS = 3000
_MAX_JACOBIAN = 6e7  # entries
_ROWS_PER_WEIGHT = 3.5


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
        self.spent += steps * (1.5e-3 + rows * (2e-6 + 5e-9 * weights + 7e-12 * weights**2))


@dataclass
class Steering:
    """Measurements to train on beside the physics, and the unknowns that are trained with the weights."""

    rows: list[Rows]
    transform: Transform
    z: np.ndarray


class Training:
    """A network, the sites that it must satisfy, and the record of its rounds."""

    def __init__(
        self,
        network: Network,
        sites: Sequence[Site],
        rng: np.random.Generator,
        budget: Budget,
        rescale: bool = True,
        steering: Steering | None = None,
    ) -> None:
        self.network, self.sites, self.rng, self.budget = network, sites, rng, budget
        self._rescale, self.steering = rescale, steering
        self._state = State(network.weights, damping=1e-2)
        self._rows_per_weight = _ROWS_PER_WEIGHT
        self.errors: list[float] = []  # on fresh points, after each round since the network last grew
        self.movement = math.inf  # of the fields in the last round, as a share of their scales
        self.draws = self._draw()

    @property
    def error(self) -> float:
        return fresh_error(self.draws)

    @property
    def point_count(self) -> int:
        weights = len(self.network.weights)
        rows = min(self._rows_per_weight * weights, _MAX_JACOBIAN / weights)
        return int(rows / math.sqrt(len(self.sites[0].formulas)))

    def round(self, steps: int = 10, enough: float = 0.0) -> None:
        before, start, steering = self.network, self._state, self.steering
        groups, weights = [d.rows for d in self.draws], before.weights
        if steering:
            groups, weights = groups + steering.rows, np.append(weights, steering.z / STRIDE)
        objective = Objective(before, groups, steering.transform if steering else None)
        self._state = descend(objective, start._replace(weights=weights), steps, enough)
        self.budget.add(self._state.steps - start.steps + 2, objective.size, len(before.weights))
        # After a failed step the damping is huge, and says nothing about the next points.
        self._state = self._state._replace(damping=min(self._state.damping, 100 * self._state.norm**2))
        weights, z = np.split(self._state.weights, [len(before.weights)])
        self.network = before.with_weights(weights)
        if steering:
            steering.z = steering.transform.clip(STRIDE * z)
            self.sites = [site.at(steering.transform.values(steering.z)) for site in self.sites]
        if self._rescale:
            self.network = self.network.reframed(refitted(before.frame, self.network.values, self.rng))

        points = uniform(before.frame, 512, self.rng)
        change = np.sqrt(np.mean((self.network.values(points) - before.values(points)) ** 2, axis=1))
        change[list(before.frame.floating)] = 0
        self.movement = float(np.max(change / self.network.frame.scales))
        self.draws = self._draw()
        self.errors.append(self.error)
        self.budget.network, self.budget.values = self.network, self.sites[0].formulas[0].values
        values = listed(self.budget.values)
        self.budget.report(f"Training {len(before.weights)} weights, residual {self.error:.0e}{values}")
        if self.error > 3 * self._state.norm:
            self._rows_per_weight = min(1.25 * self._rows_per_weight, 3 * _ROWS_PER_WEIGHT)

    def change(self, sites: Sequence[Site]) -> None:
        self.sites = sites
        self.draws = self._draw()

    def gain(self, rounds: int) -> float:
        """The factor by which the last rounds lowered the error. Infinite if there were too few."""
        if len(self.errors) <= rounds:
            return math.inf
        return min(self.errors[:-rounds]) / max(min(self.errors[-rounds:]), 1e-300)

    def grow(self) -> bool:
        """About double the weights, unless that would pass the limit."""
        is_deep = len(self.network.sizes) > 3
        width = math.ceil(self.network.sizes[1] * (1.4 if is_deep else 1.6))
        points = np.concatenate([d.fresh_points for d in self.draws])
        misfit = np.sqrt(np.concatenate([d.misfit for d in self.draws])) + 1e-300
        needy = points[self.rng.choice(len(points), 256, p=misfit / misfit.sum())]
        network = widened(self.network, width, needy, self.rng)
        if len(network.weights) > (MAX_WEIGHTS if is_deep else MAX_WEIGHTS / 2):
            return False
        self._rows_per_weight = max(_ROWS_PER_WEIGHT, self._rows_per_weight / 1.5)
        self.network, self.errors = network, []
        self.draws = self._draw()
        return True

    def _draw(self) -> list[Draw]:
        return [draw(self.network, site, self.point_count, self.rng) for site in self.sites]
