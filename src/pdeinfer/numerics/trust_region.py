"""Trust-region Gauss-Newton within bounds, for a costly model that may fail.

A cost is minus twice a log-likelihood, so a decrement of 1 is a step of one standard deviation.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdeinfer import deadline
from pdeinfer.errors import SolveFailed
from pdeinfer.numerics.box_quadratic import minimise_quadratic

_FIRST_RADIUS = 1.5
_LARGEST_RADIUS = 7.0
_MAX_FAILURES = 5
_RIDGE = 1e-2  # keeps a step from running along a direction that hardly matters
_RELATIVE_RIDGE = 1e-6  # or along one that is flat but for numerical error
_MIN_STEP = 1e-8
_MIN_REJECTED_STEP = 1e-4  # if a shorter step does not lower the cost, the search ends
_SHORT_STEP = 0.03  # a shorter step may be accepted for lowering the gradient alone


@dataclass(frozen=True, eq=False)
class Point:
    """The objective at the parameters `z`, with its linearisation there."""

    z: np.ndarray
    cost: float
    rows: np.ndarray  # the matrix [J r] of the weighted Jacobian and residual, or any rotation of it
    state: Any = None  # whatever the model wants back


Objective = Callable[[np.ndarray], Point | None]  # raises `SolveFailed` where the model has no value
Box = tuple[np.ndarray, np.ndarray]  # the lower and the upper bounds


def gauss_newton(point: Point, box: Box, radius: float = math.inf) -> tuple[np.ndarray, float]:
    """The Gauss-Newton step s, and the predicted reduction in cost, |r|² - |r + Js|².

    The step minimises |r + Js|² plus a small ridge penalty, within the box and with no entry larger than
    `radius`. With the columns of J scaled to unit length, the ridge keeps the normal equations solvable.
    """
    jacobian, residual = point.rows[:, :-1], point.rows[:, -1]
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
    step = np.zeros(len(point.z))
    step[is_free] = scaled_step / scales
    change = jacobian @ step
    return step, float(-change @ (2 * residual + change))


def minimise(
    objective: Objective, point: Point, box: Box, tolerance: float, max_evaluations: int = 60
) -> Point:
    """Descend from `point` until the predicted reduction in cost is below `tolerance`.

    The trust region is a cube. It shrinks when the model fails or the actual reduction is under a fifth of
    the predicted one, and grows when that is over a half.
    """
    radius = _FIRST_RADIUS
    failures = 0
    for _ in range(max_evaluations):
        deadline.check()
        step, predicted_reduction = gauss_newton(point, box, radius)
        length = float(np.abs(step).max(initial=0))
        if predicted_reduction < tolerance or length < _MIN_STEP:
            break

        try:
            trial = objective(np.clip(point.z + step, *box))
        except SolveFailed:
            trial = None
        reduction = -math.inf
        is_closer = False
        if trial is None:
            failures += 1
            if failures > _MAX_FAILURES:
                break
        else:
            reduction = point.cost - trial.cost
            # Near the optimum a change of mesh moves the cost more than the step does, but the gradient
            # still shows progress.
            if length < _SHORT_STEP:
                _, remaining_reduction = gauss_newton(trial, box, radius)
                is_closer = remaining_reduction < predicted_reduction / 4
            if reduction > 0 or is_closer:
                point = trial

        if reduction < predicted_reduction / 5 and not is_closer:
            radius = length / 2 if reduction > 0 else length / 4
            if reduction <= 0 and length < _MIN_REJECTED_STEP:
                break
        elif reduction > predicted_reduction / 2:
            radius = min(max(radius, 2 * length), _LARGEST_RADIUS)
    return point
