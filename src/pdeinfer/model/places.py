"""Fixed points at which to look at a problem's fields."""

import numpy as np

from pdeinfer.model import Problem
from pdeinfer.model.holes import are_open

_OPEN_POINTS = 512


def anywhere(problem: Problem, count: int) -> np.ndarray:
    """Uniform random points in the box, the same at every call. They may lie in holes."""
    low, high = np.transpose(list(problem.domain.values()))
    return np.random.default_rng(0).uniform(low, high, (count, len(low)))


def open_points(problem: Problem) -> np.ndarray:
    """Fixed points outside the holes. A quarter are on the faces, where a field often has its extremes."""
    points = anywhere(problem, _OPEN_POINTS)
    ends = np.array(list(problem.domain.values()))
    face_count = ends.size
    for face_index, (axis, side) in enumerate(np.ndindex(ends.shape)):
        points[face_index :: 4 * face_count, axis] = ends[axis, side]
    return points[are_open(problem.holes, points)]
