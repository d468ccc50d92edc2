"""One number's interval from the likelihood's real shape: hold it at a value, and fit all else again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pdeinfer.numerics.trust_region import Box, Objective, Point, gauss_newton, minimise
from pdeinfer.observe.likelihood import Z95

FARTHEST = 7.0  # a factor of a thousand. An interval that reaches so far is open.
_OPEN = 1 / 3  # of that: a profile that is flat so far counts as open, even if nothing solves beyond
_MOST_TRIALS = 9
_CLOSE = 0.06  # to the critical root of the deviance, as a share of it

# A number that depends on the unknowns' coordinates, and its gradient by them.
Function = Callable[[np.ndarray], tuple[float, np.ndarray]]


@dataclass
class Profile:
    objective: Objective
    box: Box
    best: Point
    function: Function
    # The points found, each with the signed root of its deviance, which a Gaussian's z would equal.
    trace: list[tuple[float, Point]] = field(default_factory=list)
    has_failed: bool = False  # whether an end is open only because nothing solved on the way to it

    def end(self, sign: int, sd: float, farthest: float) -> float:
        """Where the interval ends on one side. It is infinite if the data sets no limit in bounds."""
        centre = self.function(self.best.z)[0]
        inner, outer = (0.0, 0.0, self.best), (math.inf, math.inf)
        distance = min(Z95 * sd, farthest / 5)
        unsolved = math.inf  # the least distance at which nothing solved
        for _ in range(_MOST_TRIALS):
            point = self._held(inner[2], centre + sign * distance, distance)
            if point is None:
                # Where nothing solves, nothing is known. Try closer, and else leave the interval open.
                distance, unsolved = (inner[0] + distance) / 2, min(unsolved, distance)
                continue
            reached = sign * (self.function(point.z)[0] - centre)
            root = math.sqrt(max(point.cost - self.best.cost, 0))
            self.trace.append((sign * root, point))
            if abs(root - Z95) < _CLOSE * Z95:
                return centre + sign * reached * Z95 / root
            if root > Z95:
                outer = (reached, root)
            elif reached > 0.95 * farthest or reached - inner[0] < 0.3 * (distance - inner[0]):
                break
            else:
                inner = (reached, root, point)
            if math.isinf(outer[0]):
                distance = min(inner[0] * min(1.1 * Z95 / (inner[1] + 1e-9), 3), farthest)
            else:
                share = (Z95 - inner[1]) / (outer[1] - inner[1])
                distance = inner[0] + (outer[0] - inner[0]) * float(np.clip(share, 0.2, 0.9))
        is_open = math.isinf(outer[0]) and unsolved < math.inf
        self.has_failed |= is_open and inner[0] < _OPEN * farthest
        return centre + sign * outer[0]

    def _held(self, near: Point, target: float, distance: float) -> Point | None:
        """The best point at which the function is about `target`. A stiff spring holds it there."""
        stiffness = 100 / distance

        def tied(point: Point | None) -> Point | None:
            if point is None:
                return None
            value, gradient = self.function(point.z)
            row = stiffness * np.append(gradient, value - target)
            if not np.isfinite(row).all():
                return None
            return Point(point.z, point.cost + row[-1] ** 2, np.vstack([point.rows, row]), point)

        if (start := tied(near)) is None:
            return None
        z = np.clip(near.z + gauss_newton(start, self.box, FARTHEST)[0], *self.box)
        first = tied(self.objective(z))
        return first and minimise(lambda z: tied(self.objective(z)), first, self.box, 0.05, 12).state
