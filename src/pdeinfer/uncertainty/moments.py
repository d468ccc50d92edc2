"""The mean and covariance of the unknowns, for the callers of `marginals` that have no `Gaussian` yet."""

from typing import NamedTuple

import numpy as np

from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.sampling.normal import factor_of
from pdeinfer.outcomes.findings import Findings
from pdeinfer.uncertainty.marginals import tail_inflation, with_intervals


class Moments(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def spanning(cls, mean: np.ndarray, deviations: np.ndarray, is_coefficient: np.ndarray) -> "Moments":
        inflation = tail_inflation(deviations[:, ~is_coefficient])
        return cls(mean, inflation**2 * deviations.T @ deviations / len(deviations))


def with_unknowns(problem: Problem, transform: Transform, whole: Moments, findings: Findings) -> Findings:
    return with_intervals(problem, Gaussian(transform, whole.mean, factor_of(whole.covariance)), findings)
