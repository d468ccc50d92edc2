"""Train the network on the physics alone, choosing its shape, its stretching and when to stop."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.representation.boundary_layers import THIN, THINNEST, open_layers, possible_layers
from pdeinfer.backends.pinn.representation.growth import new_network, starting_shape
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.residuals.collocation import sites_of
from pdeinfer.backends.pinn.training.marching import march
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.backends.pinn.training.rounds import Training
from pdeinfer.model import Face, Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.scales.corners import flux_faces
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.sampling import spread
from pdeinfer.scales.sizes import first_frame

# Training has stalled if two rounds lower the error by a smaller factor, and is over if five rounds do.
_MIN_GAIN_IN_TWO_ROUNDS = 1.5
_MIN_GAIN_IN_FIVE_ROUNDS = 1.2
_THICKEST_MARCHED_LAYER = 1e-3
_MAX_REFINEMENTS = 2
_REFINEMENT = 100  # the factor by which each of those thins a layer

# A network is outgrown if two rounds gain less than the first, or a number that grows with it the second.
_OUTGROWN_SHORT_GAIN = 1.1
_OUTGROWN_LONG_GAIN = 2.5
_WEIGHTS_PER_EXTRA_ROUND = 300

# A layer has formed if a field's mean gradient over this many thicknesses is this many scales per span.
_LAYER_DEPTH = 30
_LAYER_GRADIENT = 15
# A face is troubled if this fraction of the squared error lies within this stretched distance of it.
_TROUBLED_FRACTION = 0.7
_TROUBLED_DISTANCE = 0.02

Start = Callable[[Network], Training]


class PhysicsTraining:
    """`measured` values set only the fields' scales. With `hidden`, the network keeps that shape."""

    def __init__(
        self,
        problem: Problem,
        tolerance: float,
        rng: np.random.Generator,
        progress: Progress,
        measured: Mapping[str, np.ndarray] | None = None,
        hidden: Sequence[int] | None = None,
    ) -> None:
        self._problem = problem
        self._tolerance = tolerance
        self._rng = rng
        self._progress = progress
        self._measured = measured or {}
        self._hidden = hidden
        self.base_frame = first_frame(problem, {}, self._measured, rng)  # without boundary layers
        self._open_layers = open_layers(problem, self.base_frame, rng)
        self.possible_layers = possible_layers(problem, self.base_frame, rng)

    def run(self) -> Training:
        return self.finish(self.begin())

    def on_physics(self, network: Network) -> Training:
        return Training(network, sites_of(self._problem), self._rng, self._progress)

    def begin(self, start: Start | None = None) -> Training:
        """Return a new network after two rounds, stretched only where a layer has then formed."""
        possible = self.possible_layers
        training = self._new_training(possible, start)
        formed = {face: thickness for face, thickness in possible.items() if _has_layer(training, face)}
        return training if formed == possible else self._new_training(formed, start)

    def finish(self, training: Training, max_weights: float = math.inf) -> Training:
        """Train until the fields converge to the tolerance, as a fraction of their scales.

        The remedies for a stall are, in this order, time marching, thinner layers and a wider network.
        """
        is_unique = is_complete(self._problem)
        first_layers = _layers(training.network.frame)
        may_march = training.network.frame.time is not None and self._hidden is None and is_unique
        refinements = 0
        while not self._has_converged(training, is_unique):
            training.round(tolerance=self._tolerance / 1000)
            is_stalled = training.gain(2) < _MIN_GAIN_IN_TWO_ROUNDS
            troubled = _troubled_faces(training) if is_stalled else []
            # Residuals count for less in a layer. Where only fluxes are given, one would hide a leak.
            to_stretch = [face for face in troubled if face not in flux_faces(self._problem)]
            if is_stalled and may_march and training.error > NETWORK.rough_residual and not troubled:
                may_march = False
                training = self._marched(first_layers) or training
            elif to_stretch and refinements < _MAX_REFINEMENTS:
                refinements += 1
                training = self._with_thinner_layers(training.network.frame, to_stretch)
            elif is_outgrown(training) or training.budget.is_exhausted:
                has_grown = not self._hidden and training.grow(max_weights)
                is_over = training.gain(5) < _MIN_GAIN_IN_FIVE_ROUNDS or training.budget.is_exhausted
                if is_over and not has_grown:
                    break
        return training

    def _has_converged(self, training: Training, is_unique: bool) -> bool:
        if training.error < self._tolerance / 300:
            return True
        tolerance = max(self._tolerance, NETWORK.limits(len(training.network.weights)).tolerance)
        # Where conditions are missing, the fields drift among the solutions and never come to rest.
        is_steady = training.field_change < tolerance or not is_unique
        return is_steady and training.error < 20 * tolerance

    def _marched(self, layers: Mapping[Face, float]) -> Training | None:
        """Start again from a solution by time marching, if that succeeds."""
        thin = {face: thickness for face, thickness in layers.items() if thickness < _THICKEST_MARCHED_LAYER}
        frame = first_frame(self._problem, thin, self._measured, self._rng)
        network = march(self._problem, frame, self._rng, self._progress)
        return self.on_physics(network) if network else None

    def _with_thinner_layers(self, frame: Frame, faces: Sequence[Face]) -> Training:
        layers = _layers(frame)
        for face in faces:
            layers[face] = max(layers.get(face, THIN) / _REFINEMENT, THINNEST)
        return self._new_training(layers, None)

    def _new_training(self, layers: Mapping[Face, float], start: Start | None) -> Training:
        frame = first_frame(self._problem, {**self._open_layers, **layers}, self._measured, self._rng)
        network = new_network(frame, self._hidden or starting_shape(frame), self._rng)
        training = start(network) if start else self.on_physics(network)
        for _ in range(2):
            training.round(tolerance=self._tolerance)
        return training


def _layers(frame: Frame) -> dict[Face, float]:
    """Return the thickness at each face that the frame stretches."""
    layers = {}
    for index, axis in enumerate(frame.axes):
        for side, thickness in enumerate(axis.layers):
            if thickness:
                layers[Face(index, side)] = thickness
    return layers


def is_outgrown(training: Training) -> bool:
    """Whether a wider network would gain more for its cost. The larger it is, the more rounds it gets."""
    rounds = 2 + len(training.network.weights) // _WEIGHTS_PER_EXTRA_ROUND
    return training.gain(2) < _OUTGROWN_SHORT_GAIN or training.gain(rounds) < _OUTGROWN_LONG_GAIN


def _has_layer(training: Training, face: Face) -> bool:
    """Whether some field changes near the face by much more than it would over that distance elsewhere."""
    network = training.network
    axis = network.frame.axes[face.axis]
    on_face = spread(network.frame, face, 64, training.rng)
    depth = min(_LAYER_DEPTH * axis.layers[face.side], THIN)
    inward = -1 if face.side else 1
    inside = on_face.copy()
    inside[:, face.axis] += inward * depth * axis.span
    change = np.abs(network.values(inside) - network.values(on_face)).max(axis=1)
    return bool(np.max(change / network.frame.scales) > _LAYER_GRADIENT * depth)


def _troubled_faces(training: Training) -> list[Face]:
    """Return the faces near which most of the error lies, as at a corner where two conditions disagree."""
    axes = training.network.frame.axes
    draws = training.draws if len(axes) > 1 else training.draws[:1]
    points = np.concatenate([draw.candidates for draw in draws])
    misfit = np.concatenate([draw.misfit for draw in draws])
    faces = []
    for index, axis in enumerate(axes):
        if axis.periodic:
            continue
        stretched = axis.stretched(points[:, index])[0]
        for side in (0, 1):
            is_near = np.abs(stretched - side) < _TROUBLED_DISTANCE
            if misfit[is_near].sum() > _TROUBLED_FRACTION * training.error**2:
                faces.append(Face(index, side))
    return faces
