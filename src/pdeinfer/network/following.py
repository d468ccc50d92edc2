"""Move the network to the posterior mean, so that the physics can be linearised there."""

import numpy as np

from pdeinfer.network.collocation import Site, field_values
from pdeinfer.network.network import Network
from pdeinfer.network.tangent import Tangent
from pdeinfer.network.training import Effort, Training
from pdeinfer.problem import Problem

_MOST_ROUNDS = 8


def follow(
    problem: Problem,
    aim: Tangent,
    sites: list[Site],
    enough: float,
    rng: np.random.Generator,
    effort: Effort,
    budget: float,
    may_grow: bool,
) -> Network:
    """A network with the values of `aim`. `sites`, the physics with its forcing, set the derivatives."""
    values = field_values(problem)
    anchor = Site(None, values, lambda points: aim.values(values, points))
    training = Training(aim.network, [*sites, anchor], rng, effort, rescale=False)
    limit = effort.spent + budget
    for _ in range(_MOST_ROUNDS):
        training.round(enough=enough / 2)
        if training.error < enough or effort.spent > limit:
            break
        if training.gain(1) < 1.3 and not (may_grow and training.error > 10 * enough and training.grow()):
            break
    return training.network
