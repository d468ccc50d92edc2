"""Fit the network to the physics alone, choosing its shape, its stretching and when to stop."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.growth import new_network, starting_shape
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.residuals.collocation import sites_of
from pdeinfer.backends.pinn.residuals.sampling import spread
from pdeinfer.backends.pinn.residuals.scaling import (
    THINNEST,
    first_frame,
    flux_faces,
    open_layers,
    possible_layers,
)
from pdeinfer.backends.pinn.training.marching import march
from pdeinfer.backends.pinn.training.rounds import TRAINING_BUDGET, Budget, Training
from pdeinfer.model import Face, Problem
from pdeinfer.model.analysis.completeness import is_complete

# The aim holds for this much effort, and then loosens: more digits are not worth any wait.
_PATIENCE = 3.0
_LOOSEST = 1e-3
_LOST = 3e-3  # an error that stalls above this is that of a wrong solution, not of a small network


Start = Callable[[Network], Training]


class PhysicsTraining:
    """`measured` values set only the fields' scales. With `hidden`, the network keeps that shape."""

    def __init__(
        self,
        problem: Problem,
        aim: float,
        rng: np.random.Generator,
        budget: Budget,
        measured: Mapping[str, np.ndarray] | None = None,
        hidden: Sequence[int] | None = None,
    ) -> None:
        self._problem, self._aim, self._rng, self._budget = problem, aim, rng, budget
        self._measured, self._hidden = measured or {}, hidden
        self.plain = plain = first_frame(problem, {}, self._measured, rng)
        self._kept = open_layers(problem, plain, rng)
        self.possible = possible_layers(problem, plain, rng)

    def run(self) -> Training:
        return self.finish(self.begin())

    def on_physics(self, network: Network) -> Training:
        return Training(network, sites_of(self._problem), self._rng, self._budget)

    def begin(self, start: Start | None = None) -> Training:
        """A new network after two rounds, stretched only where a layer has then formed."""
        training = self._fresh(self.possible, start)
        seen = {face: thickness for face, thickness in self.possible.items() if _has_layer(training, face)}
        return training if seen == self.possible else self._fresh(seen, start)

    def finish(self, training: Training) -> Training:
        """Train until the fields settle to the aim, as a share of their scales."""
        problem, aim, budget, hidden = self._problem, self._aim, self._budget, self._hidden
        complete, seen = is_complete(problem), _layers(training.network.frame)
        may_march = training.network.frame.time is not None and hidden is None and complete
        deepenings = 0
        while not budget.is_exhausted:
            tolerance = max(aim, min(1e-5 * (budget.spent / _PATIENCE) ** 1.5, _LOOSEST))
            # Where conditions are missing, the fields drift among the solutions and never settle.
            settled = training.movement < 3 * tolerance or not complete
            if (settled and training.error < 20 * tolerance) or training.error < aim / 300:
                return training
            training.round(enough=aim / 1000)
            stalled = training.gain(2) < 1.5
            if stalled and may_march and training.error > _LOST and not _troubled_faces(training):
                may_march = False
                frame = first_frame(
                    problem, {f: t for f, t in seen.items() if t < 1e-3}, self._measured, self._rng
                )
                if network := march(problem, frame, self._rng, budget, TRAINING_BUDGET / 4):
                    training = self.on_physics(network)
            elif stalled and deepenings < 2 and (faces := self._faces_to_stretch(training)):
                deepenings += 1
                layers = _layers(training.network.frame)
                layers |= {face: max(layers.get(face, 3e-2) / 100, THINNEST) for face in faces}
                training = self._fresh(layers, None)
            elif is_outgrown(training) and (hidden or not training.grow()) and training.gain(5) < 1.2:
                break
        return training

    def _faces_to_stretch(self, training: Training) -> list[Face]:
        """Residuals count for less in a layer. Where only fluxes are given, one would hide a leak."""
        return [face for face in _troubled_faces(training) if face not in flux_faces(self._problem)]

    def _fresh(self, layers: Mapping[Face, float], start: Start | None) -> Training:
        frame = first_frame(self._problem, {**self._kept, **layers}, self._measured, self._rng)
        network = new_network(frame, self._hidden or starting_shape(frame), self._rng)
        training = (start or self.on_physics)(network)
        for _ in range(2):
            training.round(enough=self._aim / 100)
        return training


def _layers(frame: Frame) -> dict[Face, float]:
    return {Face(i, s): t for i, axis in enumerate(frame.axes) for s, t in enumerate(axis.layers) if t}


def is_outgrown(training: Training) -> bool:
    """Whether a larger network would gain more for its cost, which is the steeper the larger it is."""
    weights = len(training.network.weights)
    return training.gain(2) < 1.1 or training.gain(2 + weights // 300) < 2.5


def _has_layer(training: Training, face: Face) -> bool:
    """Whether some field changes near the face by much more than it would over that distance elsewhere."""
    frame: Frame = training.network.frame
    axis = frame.axes[face.axis]
    wall = spread(frame, face, 64, training.rng)
    depth = min(30 * axis.layers[face.side], 0.03)
    inside = wall.copy()
    inside[:, face.axis] += (1 - 2 * face.side) * depth * axis.span
    change = np.abs(training.network.values(inside) - training.network.values(wall)).max(axis=1)
    return bool(np.max(change / frame.scales) > 15 * depth)


def _troubled_faces(training: Training) -> list[Face]:
    """The faces close to which most of the error lies, as at a corner where two conditions disagree."""
    draws = training.draws if len(training.network.frame.axes) > 1 else training.draws[:1]
    points = np.concatenate([draw.fresh_points for draw in draws])
    misfit = np.concatenate([draw.misfit for draw in draws])
    return [
        Face(index, side)
        for index, axis in enumerate(training.network.frame.axes)
        for side in (0, 1)
        if not axis.periodic
        and misfit[np.abs(axis.stretched(points[:, index])[0] - side) < 0.02].sum() > 0.7 * training.error**2
    ]
