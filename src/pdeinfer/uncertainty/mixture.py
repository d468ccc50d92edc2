"""The posterior of the unknowns as a mixture of Gaussians, each narrow enough to linearise the fields in."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from pdeinfer.data.table import Measurements
from pdeinfer.forward import Component, ForwardModel
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point
from pdeinfer.uncertainty.assessment import Assessment
from pdeinfer.uncertainty.curvature import Curvature

_MAX_ROOT = 3  # points of a profile with a larger root of the deviance are ignored
_MAX_DISTORTION = 0.4  # in standard deviations, up to which one Gaussian is enough
_MIN_WEIGHT = 0.03  # of a component
_SLICE_QUANTILES = (0.04, 0.2, 0.5, 0.8, 0.96)
_LINEAR_SD = 0.05  # in the transformed parameters; up to this, one linearisation is enough


def laplace(transform: Transform, point: Point, weight: float = 1.0) -> Component:
    """The Laplace approximation about a point."""
    return Component(weight, Curvature(point).gaussian(transform), point.state.fields)


def along_profile(assessment: Assessment) -> list[Component]:
    """The posterior as one Gaussian if that fits, or else as one at each point of the worst profile."""
    best = assessment.best
    transform = assessment.likelihood.transform
    whole = laplace(transform, best)
    traces = [
        [(root, point) for root, point in profile.trace if abs(root) < _MAX_ROOT]
        for profile in assessment.intervals.profiles
    ]

    def distortion(index: int) -> float:
        """The largest difference between the Gaussian's z score and the signed root of the deviance."""
        sd = np.linalg.norm(whole.distribution.factor[:, index])
        return max((abs((point.z - best.z)[index] / sd - root) for root, point in traces[index]), default=0)

    worst = max(range(len(traces)), key=distortion, default=None)
    if worst is not None and distortion(worst) > _MAX_DISTORTION:
        return _components_along(transform, [(0.0, best), *traces[worst]], worst)
    return [whole]


def _components_along(transform: Transform, trace: list[tuple[float, Point]], index: int) -> list[Component]:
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
    components = []
    for point, weight, width in zip(points, weights / weights.sum(), widths, strict=True):
        row = np.zeros(len(point.z) + 1)
        row[index] = 1 / width
        narrowed = replace(point, augmented=np.vstack([point.augmented, row]))
        components.append(laplace(transform, narrowed, float(weight)))
    return components


def of_draws(model: ForwardModel, data: Measurements, transform: Transform, z: np.ndarray) -> list[Component]:
    """Slice draws of the transformed parameters along their first principal axis, and solve in each slice.

    Narrow draws need one slice. So do unknown functions, whose longest axis only trades a level against the
    other coefficients. Raises `SolveFailed`.
    """
    _, singular_values, axes = np.linalg.svd(z - z.mean(axis=0), full_matrices=False)
    is_wide = singular_values.max(initial=0) > _LINEAR_SD * math.sqrt(len(z))
    slices = [z]
    if is_wide and not transform.is_basis_coefficient.any():
        edges = (len(z) * np.array(_SLICE_QUANTILES)).astype(int)
        slices = np.split(z[np.argsort(z @ axes[0])], edges)
    components = []
    for draws in slices:
        gaussian = Gaussian.of_draws(transform, draws)
        components.append(solved_at_mean(model, data, gaussian, len(draws) / len(z)))
    return components


def solved_at_mean(model: ForwardModel, data: Measurements, gaussian: Gaussian, weight: float) -> Component:
    """Raises `SolveFailed`."""
    transform = gaussian.transform
    mean = transform.clip(gaussian.mean)
    fields = model.predict(transform.values(mean), data).fields
    return Component(weight, replace(gaussian, mean=mean), fields)
