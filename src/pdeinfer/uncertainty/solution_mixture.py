"""The solver's posterior: solutions at a few values of the unknowns, each linearised in them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from pdeinfer.backends.galerkin.posterior import SolutionMixture
from pdeinfer.estimate.pooled import positions
from pdeinfer.model import Problem
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point
from pdeinfer.uncertainty.assessment import Assessment
from pdeinfer.uncertainty.curvature import Curvature

_MAX_ROOT = 3  # points of a profile with a larger root of the deviance are ignored
_MAX_DISTORTION = 0.4  # in standard deviations, up to which one Gaussian is enough
_MIN_WEIGHT = 0.03  # of a component

# One component: its weight, its mean, and a factor of its covariance in the transformed parameters.
Part = tuple[float, Point, np.ndarray]


def along_profile(assessment: Assessment) -> list[Part]:
    """The posterior as one Gaussian if that fits, or else as one at each point of the worst profile."""
    best = assessment.best
    factor = Curvature(best).factor
    traces = [
        [(root, point) for root, point in profile.trace if abs(root) < _MAX_ROOT]
        for profile in assessment.intervals.profiles
    ]

    def distortion(index: int) -> float:
        """The largest difference between the Gaussian's z score and the signed root of the deviance."""
        sd = np.linalg.norm(factor[:, index])
        return max((abs((point.z - best.z)[index] / sd - root) for root, point in traces[index]), default=0)

    worst = max(range(len(traces)), key=distortion, default=None)
    if worst is not None and distortion(worst) > _MAX_DISTORTION:
        return _parts_along([(0.0, best), *traces[worst]], worst)
    return [(1.0, best, factor)]


def _parts_along(trace: list[tuple[float, Point]], index: int) -> list[Part]:
    """A component at each point of the profile of the transformed parameter `index`.

    The signed root of the deviance is about standard normal. So a point's weight is the normal probability
    between the midpoints to its neighbours.
    """
    trace = sorted(trace, key=lambda pair: pair[1].z[index])
    points = [point for _, point in trace]
    roots = np.maximum.accumulate([root for root, _ in trace])
    midpoints = (roots[1:] + roots[:-1]) / 2
    weights = np.maximum(np.diff(ndtr([-np.inf, *midpoints, np.inf])), _MIN_WEIGHT)
    # One more row narrows each component to the gap to its neighbours. Its spread across the profile stays.
    widths = np.gradient([point.z[index] for point in points]) / 3 + 1e-12
    factors = []
    for point, width in zip(points, widths, strict=True):
        row = np.zeros(len(point.z) + 1)
        row[index] = 1 / width
        factors.append(Curvature(replace(point, rows=np.vstack([point.rows, row]))).factor)
    return list(zip((weights / weights.sum()).tolist(), points, factors, strict=True))


def mixtures(
    problem: Problem,
    transform: Transform,
    tolerance: float,
    errors: Sequence[Mapping[str, float]],
    noise: Mapping[str, float],
    parts: Sequence[Part],
) -> list[SolutionMixture]:
    """The posterior of each experiment.

    The rows of all their factors belong to the same standard normal variables, which keeps them correlated.
    """
    weights, points, _ = zip(*parts, strict=True)
    values = np.array([transform.array(point.z) for point in points])
    factors = np.array([factor * transform.derivatives(point.z) for _, point, factor in parts])
    posteriors = []
    for index, experiment in enumerate(problem.experiments):
        columns = positions(problem, experiment)
        posteriors.append(
            SolutionMixture(
                experiment,
                solutions=[point.state.fields[index] for point in points],
                tolerance=tolerance,
                values=values[:, columns],
                weights=np.array(weights),
                factors=factors[..., columns],
                errors=errors[index],
                noise=noise,
            )
        )
    return posteriors
