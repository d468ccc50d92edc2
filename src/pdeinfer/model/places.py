"""The old name of `Domain.sample`."""

import numpy as np

from pdeinfer.model import Problem


def anywhere(problem: Problem, count: int) -> np.ndarray:
    return problem.domain.with_holes(()).sample(count)
