"""Solve the physics alone, afresh or from the solution at other values of the unknowns."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.representation.network import Network, recut
from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.model import Problem

_ERROR_SLACK = 1.5  # later solutions may have this many times the residual of the first


class Trained(NamedTuple):
    """A network to start from. Once it solves the physics, its residual is the target of later solves."""

    network: Network
    target_error: float = 0.0
    is_draft: bool = False  # whether training stopped before the fields were seen to rest


def solved(
    problem: Problem,
    tolerance: float,
    measured: Mapping[str, np.ndarray],
    rng: np.random.Generator,
    progress: Progress,
) -> Network:
    """Solve a problem that has one solution. `measured` values set only the fields' scales."""
    *_, last = approximations(problem, None, tolerance, measured, rng, progress)
    return last.network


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
    warm_start = recut(near.network, problem) if near else None
    target = near.target_error if near else 0.0
    rough = NETWORK.rough_residual
    physics = PhysicsTraining(problem, tolerance, rng, progress, measured)
    training = physics.on_physics(warm_start) if warm_start else physics.begin()
    max_weights = max_growth * len(training.network.weights)
    while training.error > (target or rough) and not training.has_stalled:
        training.round(tolerance=target / 2 or tolerance)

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
