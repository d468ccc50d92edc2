"""Solve the physics alone, afresh or from the solution at other values of the unknowns."""

import math
from collections.abc import Iterator, Mapping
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
    is_draft: bool = False  # whether training stopped before the fields were seen to rest


def solved(
    problem: Problem,
    tolerance: float,
    measured: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    progress: Progress,
) -> Network | Tangent:
    """Solve a problem that has one solution. `measured` values set only the fields' scales."""
    *_, last = approximations(problem, None, tolerance, measured, rng, progress)
    return last.fields


def approximations(
    problem: Problem,
    near: Trained | None,
    tolerance: float,
    measured: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    progress: Progress,
    max_growth: float = math.inf,
) -> Iterator[Trained]:
    """Yield any draft of the solution, and then the solution. A caller who needs few digits stops early.

    There is no draft if the fields `near` needed more. `max_growth` is a factor on the number of weights that
    training starts with.
    """

    def by_modes(frame: Frame) -> tuple[Tangent, float]:
        return enriched(problem, frame, 5 * tolerance, rng, progress)

    warm_start = None
    if near:
        if isinstance(near.fields, Tangent):
            yield Trained(by_modes(near.fields.frame)[0])
            return
        warm_start = recut(near.fields, problem)
    target = near.target_error if near else 0.0
    rough = NETWORK.rough_residual
    physics = PhysicsTraining(problem, tolerance, rng, progress, measured)
    training = physics.on_physics(warm_start) if warm_start else physics.begin()
    max_weights = max_growth * len(training.network.weights)
    while training.error > (target or rough) and not training.has_stalled:
        training.round(tolerance=target / 2 or tolerance)

    frame = training.network.frame
    is_box = frame.pieces == 1 and frame.is_box
    if training.error > rough and len(problem.coordinates) >= _MANY_COORDINATES and is_box:
        tangent, error = by_modes(frame)
        if error < training.error / 3:
            yield Trained(tangent)
            return
    if warm_start and training.error > 3 * rough:
        # The old fields may lead to a wrong solution, which a fresh start avoids.
        training = min(training, physics.begin(), key=lambda candidate: candidate.error)

    def trained(is_draft: bool) -> Trained:
        next_target = target or max(_ERROR_SLACK * training.error, tolerance / 50)
        return Trained(training.network, next_target, is_draft)

    if near is None or near.is_draft:
        if training.error < rough:
            yield trained(is_draft=True)
        target = 0.0
    acceptable = min(max(3 * target, tolerance / 3), rough)
    if not target or training.error > acceptable:
        training = physics.finish(training, max_weights)
    yield trained(is_draft=False)


def trained_on_physics(
    problem: Problem,
    tolerance: float,
    measured: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    progress: Progress,
) -> Network | Tangent:
    """Return fields that are trained on the physics alone, whether or not that has a unique solution."""
    if len(problem.coordinates) >= _MANY_COORDINATES and is_complete(problem):
        return solved(problem, tolerance, measured, rng, progress)
    return PhysicsTraining(problem, tolerance, rng, progress, measured).run().network
