"""A weak Tikhonov penalty on the fields' values, which determines whatever the physics leaves open.

It adds η²ΦᵀΦ to the normal matrix, where Φ gives the fields' values from the coefficients. So it acts in
terms of the fields, and not of the weights.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.pinn.representation.rows import Rows
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.numerics import add_gram
from pdeinfer.scales.sampling import lattice, spread

_DETERMINED_ETA = 2e-5  # on fields that the physics determines
_FREE_ETA = 3e-3  # on the others. The basis follows an open direction only to about this residual.


class PenaltyTerms(NamedTuple):
    """What the penalty adds to the normal equations."""

    gram: np.ndarray  # the lower triangle of η²ΦᵀΦ
    centring_load: np.ndarray  # the right-hand side that draws the free fields to their offsets
    mode_loads: list[np.ndarray]  # for each free field, those that draw it to each of its modes


def free_fields(problem: Problem, up_to_constant: set[int], levelled: set[int]) -> list[int]:
    """Return the fields that get a broad prior, for what the physics leaves open.

    The fields `up_to_constant` are defined only up to a constant. Data sets the level of those `levelled`.
    """
    if is_complete(problem):
        return sorted(up_to_constant & levelled)
    fields = set(range(len(problem.fields)))
    # The equations give a pressure from the other fields. With a prior, a discrepancy could pass for it.
    pressures_follow = up_to_constant < fields and len(problem.equations) >= len(fields)
    if pressures_follow:
        fields -= up_to_constant - levelled
    return sorted(fields)


def penalty_rows(problem: Problem, tangent: Tangent, free: Collection[int], rng: np.random.Generator) -> Rows:
    """Return the rows ηΦ, with the fields' offsets as their targets."""
    frame = tangent.frame
    count = 2 * len(tangent.shift) // len(frame.scales) + 2 * max(map(len, tangent.modes))
    # A rough sum would show as ripples in a free field. A grid is fine enough only up to a plane.
    points = lattice(frame, count) if free and len(frame.axes) <= 2 else spread(frame, None, count, rng)
    etas = np.array([_FREE_ETA if field in free else _DETERMINED_ETA for field in range(len(frame.scales))])
    ones = np.ones(len(points))
    weights = np.outer(etas / np.sqrt(len(points)) / frame.scales, ones)
    return Rows(problem.field_formulas, points, weights, np.outer(frame.offsets, ones))


def penalty_terms(tangent: Tangent, rows: Rows, free: Collection[int]) -> PenaltyTerms:
    size = len(tangent.shift)
    gram = np.zeros((size, size), order="F")
    centring_load = np.zeros(size)
    for field, block, value, gradient in tangent.rows(rows.formulas, rows.points):
        weight = rows.weights[field, block]
        gradient *= weight[:, None]
        add_gram(gram, gradient)
        if field in free:
            centring_load += weight * (rows.targets[field, block] - value) @ gradient
    if not free:
        return PenaltyTerms(gram, centring_load, [])
    # The modes are among the basis functions, so Φᵀ times the modes is a part of ΦᵀΦ.
    symmetric = gram + np.tril(gram, -1).T
    return PenaltyTerms(gram, centring_load, [symmetric[:, tangent.columns(field)] for field in free])
