"""Starts from scans: solve at many trial values, and propose the most promising."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pdeinfer.estimate.search.state import Multistart
from pdeinfer.model.analysis.positions import position_ranges
from pdeinfer.numerics.points import kronecker
from pdeinfer.numerics.trust_region import Point, gauss_newton

_DECADE = math.log(10)
_LINE_OFFSETS = np.array([0.3, 0.6, 1, 1.5, *range(2, 15)]) * _DECADE
_HAS_EFFECT = 0.03  # the norm of a column of the weighted Jacobian
# A line ends after so many successive points at which there is no solution or no effect, or the cost rises.
_MOST_BLANKS = 2
_MOST_RISES = 5

_TRUST_RADIUS = 0.5
_MOST_REDUCTION = 0.9  # as a share of the sum of squares


def scan_box(
    multistart: Multistart, centre: np.ndarray, decades: float, rng: np.random.Generator
) -> Iterator[Point]:
    """Scan all the unknowns at once, by a Kronecker sequence within the bounds and `decades` of `centre`."""
    transform = multistart.likelihood.transform
    low = transform.clip(centre - decades * _DECADE)
    high = transform.clip(centre + decades * _DECADE)
    candidates = low + (high - low) * kronecker(multistart.options.box_trials, len(centre), rng)
    yield from _most_promising(multistart, list(multistart.trials(candidates)))


def scan_positions(multistart: Multistart, centre: np.ndarray, rng: np.random.Generator) -> Iterator[Point]:
    """Scan the unknowns that are positions evenly over the domain. The others stay as at `centre`."""
    ranges = position_ranges(multistart.problem)
    if not ranges:
        return
    transform = multistart.likelihood.transform
    low, high = np.transpose(list(ranges.values()))
    positions = low + (high - low) * kronecker(multistart.options.box_trials, len(ranges), rng)
    values = transform.values(centre)
    candidates = [transform.of(values | dict(zip(ranges, row, strict=True))) for row in positions]
    yield from _most_promising(multistart, list(multistart.trials(candidates)))


def scan_decades(multistart: Multistart, index: int) -> Iterator[Point]:
    """Scan the unknown at `index` across its decades, outward from its best and with each allowed sign."""
    centre = multistart.centre
    transform = multistart.likelihood.transform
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
        solved = _follow_line(multistart, index, list(dict.fromkeys(within_bounds)))
        points += _beyond_first_hill(multistart, solved)
    yield from _most_promising(multistart, points)


def _follow_line(multistart: Multistart, index: int, line: Sequence[float]) -> list[Point]:
    """Follow `line` until solutions keep failing, the unknown has ceased to matter, or the cost climbs."""
    points: list[Point] = []
    has_mattered = False
    blanks = rises = 0
    for coordinate in line:
        z = multistart.centre.copy()
        z[index] = coordinate
        point = next(multistart.trials([z]), None)
        if point is None:
            blanks += bool(points or multistart.best)
        else:
            has_effect = bool(np.linalg.norm(point.jacobian[:, index]) > _HAS_EFFECT)
            has_mattered |= has_effect
            blanks = blanks + 1 if has_mattered and not has_effect else 0
            has_risen = points and point.cost > points[-1].cost + multistart.options.significant_cost
            rises = rises + 1 if has_risen else 0
            points.append(point)
        if blanks >= _MOST_BLANKS or rises >= _MOST_RISES:
            break
    return points


def _beyond_first_hill(multistart: Multistart, line: list[Point]) -> list[Point]:
    """Until the cost first falls along a line, a descent would only lead back to the best optimum."""
    if multistart.best is None:
        return line
    costs = [point.cost for point in (multistart.best, *line)]
    falls = np.diff(costs) < -multistart.options.significant_cost
    return line[np.argmax(falls) :] if falls.any() else []


def _most_promising(multistart: Multistart, points: Sequence[Point]) -> Iterator[Point]:
    """The two points with the lowest predicted cost, and the one whose linearisation explains the most.

    A prediction of the right shape and the wrong size has a high cost, but is a good start.
    """
    likelihood = multistart.likelihood

    def predicted_cost(point: Point) -> float:
        """The cost after one Gauss-Newton step, with a cap on the reduction that is believed."""
        sum_of_squares = np.sum(point.residual**2)
        _, reduction = gauss_newton(point, likelihood.box, _TRUST_RADIUS)
        return point.cost - min(reduction, _MOST_REDUCTION * sum_of_squares, 2 * len(likelihood.data))

    points = [point for point in points if not multistart.is_at_best(point)]
    by_cost = sorted(points, key=predicted_cost)
    by_shape = sorted(points, key=_share_explained, reverse=True)
    for point in [*by_cost[:2], *by_shape[:1]]:
        if multistart.is_new(point.z, point.cost):
            yield point


def _share_explained(point: Point) -> float:
    """The share of the sum of squares that an unbounded Gauss-Newton step would remove."""
    unbounded = np.full(len(point.z), math.inf)
    _, reduction = gauss_newton(point, (-unbounded, unbounded))
    return reduction / np.sum(point.residual**2) if reduction else 0.0
