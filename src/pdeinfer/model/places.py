"""Fixed points at which to look at a problem's fields."""

import numpy as np

from pdeinfer.model import Problem
from pdeinfer.model.holes import are_open


def anywhere(problem: Problem, count: int) -> np.ndarray:
    low, high = np.transpose(list(problem.domain.values()))
    return np.random.default_rng(0).uniform(low, high, (count, len(low)))


def open_points(problem: Problem) -> np.ndarray:
    points = anywhere(problem, 512)
    # The extremes of a field are often on the boundary.
    ends = np.array(list(problem.domain.values()))
    for axis, side in np.ndindex(ends.shape):
        points[2 * axis + side :: 8 * len(ends), axis] = ends[axis, side]
    return points[are_open(problem.holes, points)]
