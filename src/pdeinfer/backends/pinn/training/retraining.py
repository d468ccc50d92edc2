"""Retrain the network toward the posterior mean, so that the physics can be linearised there."""

import math
from functools import partial

import numpy as np

from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.representation.network import Network, recut
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Site
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.backends.pinn.training.rounds import Training
from pdeinfer.model import Formula, Problem
from pdeinfer.scales.frame import Frame

_GROWTH_THRESHOLD = 10  # a stalled network grows if its error is this many times the tolerance


def retrain(
    problem: Problem,
    target: Tangent,
    sites: list[Site],
    tolerance: float,
    rng: np.random.Generator,
    progress: Progress,
    may_grow: bool,
) -> Network | None:
    """Return a network with the values of `target`, warm-started from the network that it linearises.

    `sites` are the physics with its model discrepancy, and determine the derivatives. The result is None if
    a switch has left the domain or met another.
    """
    network = recut(target.network, problem)
    if network is None:
        return None
    formulas = problem.field_formulas
    value_site = Site(None, formulas, partial(_values_across_cuts, target, formulas, network.frame))
    training = Training(network, [*sites, value_site], rng, progress, rescale=False)
    error_before_growth = math.inf
    for _ in range(NETWORK.short_rounds):
        training.round(tolerance=tolerance / 2)
        if training.error < tolerance:
            break
        if training.has_stalled:
            # Values that conflict with the physics keep the error up in a network of any size.
            has_growth_helped = training.error < error_before_growth / NETWORK.min_gain
            should_grow = may_grow and has_growth_helped and training.error > _GROWTH_THRESHOLD * tolerance
            error_before_growth = training.error
            if not should_grow or not training.grow():
                break
    return training.network


def _values_across_cuts(
    target: Tangent, formulas: tuple[Formula, ...], frame: Frame, points: np.ndarray
) -> np.ndarray:
    """Evaluate `target` for a frame whose cuts have moved. A piece that has grown keeps its end's value."""
    points = points.copy()
    for x, old_axis, new_axis in zip(points.T, target.frame.axes, frame.axes, strict=True):
        old_edges = np.array([-np.inf, *old_axis.cuts, np.inf])
        piece = new_axis.piece(x)
        x[:] = np.clip(x, old_edges[piece] + old_axis.rounding_offset / 4, old_edges[piece + 1])
    return target.evaluate(formulas, points)
