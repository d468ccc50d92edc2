"""Gauss-Newton within bounds, for a few parameters and a costly model that may fail.

A cost is minus twice a log-likelihood, so a decrement of 1 is a step of one standard deviation.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import lsq_linear

from pdeinfer import deadline

_FIRST_RADIUS = 1.5
_LARGEST_RADIUS = 7.0
_MOST_FAILURES = 5
_RIDGE = 1e-2  # keeps a step from running along a direction that hardly matters
_RELATIVE_RIDGE = 1e-6  # or along one that is flat but for numerical error
_RESOLUTION = 1e-8  # of a step


@dataclass(frozen=True, eq=False)
class Point:
    z: np.ndarray
    cost: float
    rows: np.ndarray  # the Jacobian beside the residual, or any rotation of them
    state: Any = None  # whatever the model wants back


Objective = Callable[[np.ndarray], Point | None]
Box = tuple[np.ndarray, np.ndarray]


def gauss_newton(point: Point, box: Box, radius: float = math.inf) -> tuple[np.ndarray, float]:
    """The step, and the fall in cost that it promises."""
    jacobian, residual = point.rows[:, :-1], point.rows[:, -1]
    low, high = np.maximum(box[0] - point.z, -radius), np.minimum(box[1] - point.z, radius)
    step, free = np.zeros(len(point.z)), high - low > 0
    if free.any():
        norms = np.linalg.norm(jacobian[:, free], axis=0)
        units = np.hypot(norms, _RIDGE)
        matrix = np.vstack([jacobian[:, free], np.diag(_RIDGE + _RELATIVE_RIDGE * norms)]) / units
        bounds = low[free] * units, high[free] * units
        step[free] = lsq_linear(matrix, np.append(-residual, 0 * units), bounds, "bvls").x / units
    change = jacobian @ step
    return step, float(-change @ (2 * residual + change))


def minimise(objective: Objective, point: Point, box: Box, enough: float, most: int = 60) -> Point:
    """Descend until a step promises less than `enough`, or for `most` evaluations. Failures step back."""
    radius, failures = _FIRST_RADIUS, 0
    for _ in range(most):
        deadline.check()
        step, predicted_reduction = gauss_newton(point, box, radius)
        length = float(np.abs(step).max(initial=0))
        if predicted_reduction < enough or length < _RESOLUTION:
            break
        trial = objective(np.clip(point.z + step, *box))
        if (failures := failures + (trial is None)) > _MOST_FAILURES:
            break
        fall = -math.inf if trial is None else point.cost - trial.cost
        # Near the optimum, a change of mesh moves the cost more than the step does. The slopes still lead.
        is_closer = (
            trial is not None
            and length < 0.03
            and gauss_newton(trial, box, radius)[1] < predicted_reduction / 4
        )
        if trial is not None and (fall > 0 or is_closer):
            point = trial
        if fall < predicted_reduction / 5 and not is_closer:
            radius = length / (2 if fall > 0 else 4)
            if fall <= 0 and length < 1e-4:
                break
        elif fall > predicted_reduction / 2:
            radius = min(max(radius, 2 * length), _LARGEST_RADIUS)
    return point
