"""Solve the physics alone, afresh or from the solution at other values of the unknowns."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.representation.network import Network, recut
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.training.enrichment import enriched
from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.scales.frame import Frame

_ERROR_SLACK = 1.5  # later solutions may have this many times the residual of the first
_MANY_COORDINATES = 4  # with these, a larger network is too slow to be tried before the modes are


class Trained(NamedTuple):
    """Fields to start from. Once they solve the physics, their residual is the target of later solves."""

    fields: Network | Tangent
    target_error: float = 0.0


def solved(
    problem: Problem,
    near: Trained | None,
    tolerance: float,
    measured: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    progress: Progress,
    max_growth: float = math.inf,
) -> Trained:
    """Solve a problem that has one solution. `measured` values set only the fields' scales.

    `max_growth` is a factor on the number of weights that training starts with.
    """

    def by_modes(frame: Frame) -> tuple[Tangent, float]:
        return enriched(problem, frame, 5 * tolerance, rng, progress)

    warm_start = None
    if near:
        if isinstance(near.fields, Tangent):
            return Trained(by_modes(near.fields.frame)[0])
        warm_start = recut(near.fields, problem)
    target = near.target_error if near else 0.0
    rough = NETWORK.rough_residual
    physics = PhysicsTraining(problem, tolerance, rng, progress, measured)
    training = physics.on_physics(warm_start) if warm_start else physics.begin()
    max_weights = max_growth * len(training.network.weights)
    while training.error > (target or rough) and not training.has_stalled:
        training.round(tolerance=target / 2)

    frame = training.network.frame
    is_box = frame.pieces == 1 and frame.is_box
    if training.error > rough and len(problem.coordinates) >= _MANY_COORDINATES and is_box:
        tangent, error = by_modes(frame)
        if error < training.error / 3:
            return Trained(tangent)
    if warm_start and training.error > 3 * rough:
        # The old fields may lead to a wrong solution, which a fresh start avoids.
        training = min(training, physics.begin(), key=lambda candidate: candidate.error)
    acceptable = min(max(3 * target, tolerance / 3), rough)
    if not target or training.error > acceptable:
        training = physics.finish(training, max_weights)
    return Trained(training.network, target or max(_ERROR_SLACK * training.error, tolerance / 50))


def trained_on_physics(
    problem: Problem,
    tolerance: float,
    measured: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    progress: Progress,
) -> Network | Tangent:
    """Return fields that are trained on the physics alone, whether or not that has a unique solution."""
    if len(problem.coordinates) >= _MANY_COORDINATES and is_complete(problem):
        return solved(problem, None, tolerance, measured, rng, progress).fields
    return PhysicsTraining(problem, tolerance, rng, progress, measured).run().network
