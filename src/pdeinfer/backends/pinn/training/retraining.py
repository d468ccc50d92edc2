"""Move the network to the posterior mean, so that the physics can be linearised there."""

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Site, field_values
from pdeinfer.backends.pinn.residuals.splitting import recut
from pdeinfer.backends.pinn.training.enrichment import enriched
from pdeinfer.backends.pinn.training.rounds import Budget, Training
from pdeinfer.model import Problem

_MOST_ROUNDS = 8


def retrain(
    problem: Problem,
    aim: Tangent,
    sites: list[Site],
    enough: float,
    rng: np.random.Generator,
    budget: Budget,
    work_limit: float,
    may_grow: bool,
) -> Network | Tangent | None:
    """A network with the values of `aim`. `sites`, the physics with its forcing, set the derivatives.

    None if a switch has left the domain or met another.
    """
    if not aim.network.weights.any():
        # Modes have taken the network's place.
        return enriched(problem, aim.frame, enough, rng, budget, sites)[0]
    values = field_values(problem)
    if (network := recut(aim.network, problem)) is None:
        return None

    def targets(points: np.ndarray) -> np.ndarray:
        """Where a cut has moved, the piece that has grown continues as it ended."""
        points = points.copy()
        for x, old, new in zip(points.T, aim.network.frame.axes, network.frame.axes, strict=True):
            edges, own = np.array([-np.inf, *old.cuts, np.inf]), new.piece(x)
            x[:] = np.clip(x, edges[own] + old.hair / 4, edges[own + 1])
        return aim.evaluate(values, points)

    anchor = Site(None, values, targets)
    training = Training(network, [*sites, anchor], rng, budget, rescale=False)
    limit = budget.spent + work_limit
    for _ in range(_MOST_ROUNDS):
        training.round(enough=enough / 2)
        if training.error < enough or budget.spent > limit:
            break
        if training.gain(1) < 1.3 and not (may_grow and training.error > 10 * enough and training.grow()):
            break
    return training.network
