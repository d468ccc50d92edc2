"""Trust-region Gauss-Newton within bounds, for a costly model that may fail.

A cost is minus twice a log-likelihood, so a decrement of 1 is a step of one standard deviation.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pdeinfer import deadline
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.numerics.box_quadratic import minimise_quadratic

_FIRST_RADIUS = 1.5
_LARGEST_RADIUS = 7.0
_MAX_FAILURES = 5
_RIDGE = 1e-2  # keeps a step from running along a direction that hardly matters
_RELATIVE_RIDGE = 1e-6  # or along one that is flat but for numerical error
_MIN_STEP = 1e-8  # a shorter step is lost in rounding
_MIN_REJECTED_STEP = 1e-4  # if a shorter step does not lower the cost, the search ends


@dataclass(frozen=True, eq=False)
class Point:
    """The objective at the parameters `z`, with its linearisation there."""

    z: np.ndarray
    cost: float
    augmented: np.ndarray  # the matrix [J r] of the weighted Jacobian and residual, or any rotation of it
    state: Any = None  # whatever the model wants back

    @property
    def jacobian(self) -> np.ndarray:
        return self.augmented[:, :-1]

    @property
    def residual(self) -> np.ndarray:
        return self.augmented[:, -1]


Objective = Callable[[np.ndarray], Point]  # raises `SolveFailed` where the model has no value
Box = tuple[np.ndarray, np.ndarray]  # the lower and the upper bounds


def gauss_newton(point: Point, box: Box, radius: float = math.inf) -> tuple[np.ndarray, float]:
    """The Gauss-Newton step s, and the predicted reduction in cost, |r|² - |r + Js|².

    The step minimises |r + Js|² plus a small ridge penalty, within the box and with no entry larger than
    `radius`. With the columns of J scaled to unit length, the ridge keeps the normal equations solvable.
    """
    jacobian, residual = point.jacobian, point.residual
    low = np.maximum(box[0] - point.z, -radius)
    high = np.minimum(box[1] - point.z, radius)
    is_free = low < high
    norms = np.linalg.norm(jacobian[:, is_free], axis=0)
    scales = np.hypot(norms, _RIDGE)
    scaled = jacobian[:, is_free] / scales
    ridge = (_RIDGE + _RELATIVE_RIDGE * norms) / scales
    hessian = scaled.T @ scaled + np.diag(ridge**2)
    scaled_step = minimise_quadratic(
        hessian, residual @ scaled, low[is_free] * scales, high[is_free] * scales
    )
    change = np.zeros(len(point.z))
    change[is_free] = scaled_step / scales
    effect = jacobian @ change
    return change, float(-effect @ (2 * residual + effect))


class _Step(NamedTuple):
    """The outcome of one iteration."""

    point: Point  # the trial if it lowered the cost, or else the point from before
    radius: float  # for the next iteration. It is zero if there is nothing more to gain.
    failure: Failure | None = None  # of the solve at the trial


def _step(objective: Objective, point: Point, box: Box, radius: float, tolerance: float) -> _Step:
    """One iteration (Nocedal and Wright, Numerical Optimization, algorithm 4.1).

    The trust region is a cube. It shrinks when the model fails or the actual reduction in cost is under a
    fifth of the predicted one, and grows when that is over a half. A step that is predicted to gain less than
    `tolerance` is not tried.
    """
    change, predicted_reduction = gauss_newton(point, box, radius)
    length = float(np.abs(change).max(initial=0))
    if predicted_reduction < tolerance or length < _MIN_STEP:
        return _Step(point, 0)
    try:
        trial = objective(np.clip(point.z + change, *box))
    except SolveFailed as failure:
        return _Step(point, length / 4, failure.reason)

    reduction = point.cost - trial.cost
    if not reduction > 0:
        return _Step(point, length / 4 if length > _MIN_REJECTED_STEP else 0)
    if reduction < predicted_reduction / 5:
        return _Step(trial, length / 2)
    if reduction > predicted_reduction / 2:
        return _Step(trial, min(max(radius, 2 * length), _LARGEST_RADIUS))
    return _Step(trial, radius)


def minimise(
    objective: Objective, point: Point, box: Box, tolerance: float, max_evaluations: int = 60
) -> Point:
    """Descend from `point` until the predicted reduction in cost is below `tolerance`."""
    radius = _FIRST_RADIUS
    failures = 0
    for _ in range(max_evaluations):
        deadline.check()
        point, radius, failure = _step(objective, point, box, radius, tolerance)
        failures += failure is not None
        if not radius or failures > _MAX_FAILURES:
            break
    return point
