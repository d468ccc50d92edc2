"""Reduce a posterior of many variables to the few directions along which the quantities vary."""

from collections.abc import Callable

import numpy as np

from pdeinfer.model import Problem
from pdeinfer.model.integration.sensors import is_pointwise
from pdeinfer.numerics.low_rank import leading_singular_pairs
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.sampling import spread

_ALL_POINTS = 1536  # shared among the quantities
_LEAST_POINTS = 256  # for each quantity
_INTEGRAL_POINTS = 24
_RANKS = (32, 280)  # tried in turn. The first is enough for most problems of one coordinate.
_LOST_VARIANCE = 1e-3  # the share that the components may leave out
_TINY = 1e-300


def normalised_changes(
    problem: Problem,
    frame: Frame,
    jacobian: Callable[[str, np.ndarray], np.ndarray],
    directions: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """How each row of `directions` changes every quantity at some points, as [points, directions].

    `jacobian` gives a quantity's derivatives at points. Each point counts alike, however narrow its band.
    """
    points = spread(frame, None, max(_ALL_POINTS // len(problem.quantities), _LEAST_POINTS), rng)
    points = problem.to_real(points)
    blocks = []
    for name, quantity in problem.quantities.items():
        # An integral costs many evaluations, and mostly follows the fields.
        blocks.append(jacobian(name, points if is_pointwise(quantity) else points[:_INTEGRAL_POINTS]))
    changes = np.nan_to_num(np.vstack(blocks), posinf=0, neginf=0) @ directions.T
    changes /= np.sqrt(np.vecdot(changes, changes))[:, None] + _TINY
    return changes


def principal_components(changes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """The leading right singular vectors as columns, and the share of the variance that they explain."""
    total = np.vdot(changes, changes)
    if not total:
        return np.zeros((changes.shape[1], 1)), 1.0
    rounded = changes.astype(np.float32)  # which halves the time, and errs far less than what is left out
    for most_rank in _RANKS:
        variances, vectors = leading_singular_pairs(rounded.T, most_rank, rng)
        explained = np.cumsum(variances[:most_rank]) / total
        if explained[-1] >= 1 - _LOST_VARIANCE:
            break
    rank = min(int(np.searchsorted(explained, 1 - _LOST_VARIANCE)) + 1, len(explained))
    return vectors[:, :rank].astype(float), float(explained[rank - 1])
