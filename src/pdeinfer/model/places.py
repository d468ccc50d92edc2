"""The old names of `Domain.sample` and `Domain.probes`."""

import numpy as np

from pdeinfer.model import Problem


def anywhere(problem: Problem, count: int) -> np.ndarray:
    return problem.domain.with_holes(()).sample(count)


def open_points(problem: Problem) -> np.ndarray:
    return problem.domain.probes()
