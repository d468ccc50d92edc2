"""Trial points for the search, and the choice of those to descend from."""

import math
from collections.abc import Sequence

import numpy as np

from pdeinfer.model.transform import Transform
from pdeinfer.numerics.points import kronecker
from pdeinfer.numerics.trust_region import Objective, Point, gauss_newton
from pdeinfer.observe.likelihood import Likelihood

DECADE = math.log(10)
SIGNIFICANT_COST = 1.0  # a smaller difference in cost is not worth acting on

_LINE_OFFSETS = np.array([0.3, 0.6, 1, 1.5, *range(2, 15)]) * DECADE
_HAS_EFFECT = 0.03  # the norm of a column of the weighted Jacobian
# A line ends after so many successive points of one kind.
_MOST_FAILURES = 2
_MOST_WITHOUT_EFFECT = 2
_MOST_RISES = 5

_GRID_POINTS = 14
_TRIALS_PER_UNKNOWN = 8
_MOST_COSTLY_TRIALS = 48
_MOST_TRIALS = 150

_NEGLIGIBLE_COLUMN = 1e-3  # the norm of a column of the weighted Jacobian
_RANK_CUTOFF = 1e-6
_TRUST_RADIUS = 0.5
_MOST_REDUCTION = 0.9  # as a share of the sum of squares
_TINY = 1e-300


def scan_box(
    objective: Objective, centre: np.ndarray, half_width: float, rng: np.random.Generator
) -> list[Point]:
    """Try points of a Kronecker sequence around `centre`: a few for each unknown, and many if cheap."""
    least_trials = min(_TRIALS_PER_UNKNOWN * len(centre), _MOST_COSTLY_TRIALS)
    points = []
    for count, unit_point in enumerate(kronecker(_MOST_TRIALS, len(centre), rng)):
        if count >= max(least_trials, 50):
            break
        if point := objective(centre + half_width * (2 * unit_point - 1)):
            points.append(point)
    return points


def scan_between_bounds(
    objective: Objective, transform: Transform, centre: np.ndarray, index: int
) -> list[Point]:
    """Try evenly spaced values of the unknown at `index`, with the others held at `centre`."""
    low, high = transform.bounds[:, index]
    points = []
    for value in np.linspace(low, high, _GRID_POINTS + 2)[1:-1]:
        values = transform.values(centre) | {transform.names[index]: value}
        if point := objective(transform.of(values)):
            points.append(point)
    return points


def scan_decades(
    objective: Objective, transform: Transform, centre: np.ndarray, index: int, is_centre_solved: bool
) -> list[Point]:
    """Try the unknown at `index` across its decades, outward from `centre` and with each sign it may have."""
    if transform.signs[index]:
        lines = [centre[index] + _LINE_OFFSETS, centre[index] - _LINE_OFFSETS]
    else:
        # An unknown of either sign is transformed by asinh.
        size = abs(math.sinh(centre[index])) or 1.0
        lines = [
            np.arcsinh(sign * size * np.exp(direction * _LINE_OFFSETS))
            for sign in (1, -1)
            for direction in (1, -1)
        ]
    points = []
    for line in lines:
        within_bounds = np.clip(line, transform.low[index], transform.high[index])
        distinct = list(dict.fromkeys(within_bounds))
        points += _scan_line(objective, centre, index, distinct, is_centre_solved)
    return points


def _scan_line(
    objective: Objective, centre: np.ndarray, index: int, line: Sequence[float], has_solved: bool
) -> list[Point]:
    """Follow `line` until solutions keep failing, the unknown has ceased to matter, or the cost climbs."""
    points = []
    failures = 0
    has_mattered = False
    without_effect = 0
    for coordinate in line:
        point = objective(np.where(np.arange(len(centre)) == index, coordinate, centre))
        if point:
            points.append(point)
            failures = 0
            has_solved = True
            if np.linalg.norm(point.rows[:, index]) > _HAS_EFFECT:
                has_mattered = True
                without_effect = 0
            elif has_mattered:
                without_effect += 1
        elif has_solved:
            failures += 1
        if failures >= _MOST_FAILURES or without_effect >= _MOST_WITHOUT_EFFECT or _is_climbing(points):
            break
    return points


def _is_climbing(points: Sequence[Point]) -> bool:
    if len(points) <= _MOST_RISES:
        return False
    costs = [point.cost for point in points[-_MOST_RISES - 1 :]]
    return bool(np.all(np.diff(costs) > SIGNIFICANT_COST))


def most_promising(points: Sequence[Point], likelihood: Likelihood) -> list[Point]:
    """The two points with the lowest predicted cost, and the one whose linearisation explains the most.

    A prediction of the right shape and the wrong size has a high cost, but is a good start.
    """

    def predicted_cost(point: Point) -> float:
        """The cost after one Gauss-Newton step, with a cap on the reduction that is believed."""
        sum_of_squares = np.sum(point.rows[:, -1] ** 2) + _TINY
        _, reduction = gauss_newton(point, likelihood.box, _TRUST_RADIUS)
        return point.cost - min(reduction, _MOST_REDUCTION * sum_of_squares, 2 * len(likelihood.data))

    by_cost = sorted(points, key=predicted_cost)
    by_shape = sorted(points, key=_share_outside_jacobian)
    return list(dict.fromkeys([*by_cost[:2], *by_shape[:1]]))


def _share_outside_jacobian(point: Point) -> float:
    """The share of the squared residual that is orthogonal to the columns of the Jacobian."""
    jacobian, residual = point.rows[:, :-1], point.rows[:, -1]
    columns = jacobian[:, np.linalg.norm(jacobian, axis=0) > _NEGLIGIBLE_COLUMN]
    remainder = residual - columns @ np.linalg.lstsq(columns, residual, _RANK_CUTOFF)[0]
    return float(remainder @ remainder / (residual @ residual + _TINY))
