"""Profile likelihood intervals: hold one number at a value, and fit everything else again.

The deviance is the rise in cost over the optimum. A 95% interval ends where its square root is Z95.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.numerics.trust_region import Box, Objective, Point, gauss_newton, minimise
from pdeinfer.observe.likelihood import Z95
from pdeinfer.uncertainty.curvature import Curvature

# The safeguarded root finder.
_MAX_TRIALS = 9
_TOLERANCE = 0.06  # of the root of the deviance at an end, relative to Z95
_MIN_PROGRESS = 0.3  # a trial that moves less than this share of the intended step was stopped by a bound
_OVERSHOOT = 1.1  # extrapolation aims a little beyond the end, so as to bracket it
_MAX_GROWTH = 3  # of the distance, in one extrapolation
# The penalty method.
_STIFFNESS = 100  # over the distance from the optimum
_COST_TOLERANCE = 0.05
_MAX_STEPS = 12
_MAX_FIRST_STEP = 7.0  # in a transformed parameter

# A number that depends on the transformed parameters, and its gradient by them.
Function = Callable[[np.ndarray], tuple[float, np.ndarray]]


class _Trial(NamedTuple):
    """A point on one side of a profile."""

    distance: float  # of the function from its value at the optimum
    root: float  # of the deviance


@dataclass
class Profile:
    """The profile likelihood of one function of the transformed parameters."""

    objective: Objective
    box: Box
    best: Point
    function: Function
    # The points visited, each after the signed root of its deviance, which for a Gaussian is the z score.
    trace: list[tuple[float, Point]] = field(default_factory=list)
    failure: Failure | None = None  # why an end is open, if that is not because the likelihood is flat

    def ends(self, sd: float, farthest: float) -> np.ndarray:
        """The lower and the upper end of the interval. `sd` is the function's sd from the curvature."""
        return np.array([self.end(sign, sd, farthest) for sign in (-1, 1)])

    def end(self, sign: int, sd: float, farthest: float) -> float:
        """One end of the interval. It is infinite if none is found within `farthest` and the bounds.

        The root of the deviance is nearly linear in the distance. So the end is bracketed by extrapolation,
        and then located by regula falsi.
        """
        centre = self.function(self.best.z)[0]
        inside = _Trial(0.0, 0.0)
        outside = _Trial(math.inf, math.inf)
        inside_point = self.best
        failure = None
        distance = min(Z95 * sd, farthest / 5)
        for _ in range(_MAX_TRIALS):
            try:
                point = self._constrained_optimum(inside_point, centre + sign * distance, distance)
            except SolveFailed as failed:
                failure = failed.reason
                distance = (inside.distance + distance) / 2
                continue
            reached = sign * (self.function(point.z)[0] - centre)
            root = math.sqrt(max(point.cost - self.best.cost, 0))
            self.trace.append((sign * root, point))
            if abs(root - Z95) < _TOLERANCE * Z95:
                return centre + sign * reached * Z95 / root
            is_at_bound = reached - inside.distance < _MIN_PROGRESS * (distance - inside.distance)
            if root > Z95:
                outside = _Trial(reached, root)
            elif reached > 0.95 * farthest or is_at_bound:
                return centre + sign * outside.distance
            else:
                inside = _Trial(reached, root)
                inside_point = point
            distance = _next_distance(inside, outside, farthest)
        if math.isinf(outside.distance) and not self._is_flat(inside_point, farthest - inside.distance):
            self.failure = self.failure or failure
        return centre + sign * outside.distance

    def _is_flat(self, point: Point, distance: float) -> bool:
        """Whether the curvature at `point` would set no limit within that distance."""
        _, gradient = self.function(point.z)
        return Z95 * Curvature(point).sd(gradient) > distance

    def _constrained_optimum(self, near: Point, target: float, distance: float) -> Point:
        """The best point at which the function is about `target`, by a quadratic penalty.

        Raises `SolveFailed` if the first step from `near` has no solution.
        """
        stiffness = _STIFFNESS / distance

        def penalised(point: Point) -> Point:
            """The point with the penalty as one more row. Its state is the point without the penalty."""
            value, gradient = self.function(point.z)
            row = stiffness * np.append(gradient, value - target)
            if not np.isfinite(row).all():
                raise SolveFailed(Failure.NOT_FINITE)
            return Point(point.z, point.cost + row[-1] ** 2, np.vstack([point.augmented, row]), point)

        def objective(z: np.ndarray) -> Point:
            return penalised(self.objective(z))

        step, _ = gauss_newton(penalised(near), self.box, _MAX_FIRST_STEP)
        first = objective(np.clip(near.z + step, *self.box))
        return minimise(objective, first, self.box, _COST_TOLERANCE, _MAX_STEPS).state


def _next_distance(inside: _Trial, outside: _Trial, farthest: float) -> float:
    """Extrapolate until a trial lies outside the interval. Then interpolate, keeping clear of both."""
    if math.isinf(outside.distance):
        growth = min(_OVERSHOOT * Z95 / (inside.root + 1e-9), _MAX_GROWTH)
        return min(inside.distance * growth, farthest)
    share = (Z95 - inside.root) / (outside.root - inside.root)
    return inside.distance + (outside.distance - inside.distance) * float(np.clip(share, 0.2, 0.9))
