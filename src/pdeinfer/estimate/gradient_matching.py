"""Gradient matching: smooth the measured fields, and fit the equations to their derivatives.

It gives a start that needs no solution. Smoothing biases the values, but this fit has few false optima, even
where the solution oscillates.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import eval_hermitenorm

from pdeinfer.data.table import Measurements, Readings
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.model import Formula, Problem, Slot
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.likelihood import thinned

_LEAST_ROWS = 8
_MOST_ROWS = 300
_LEAST_DISTINCT = 4  # values of each coordinate
_LENGTH_SCALES = 0.025 * 2.0 ** np.arange(6)  # as shares of the range of the data
_NOISE_VARIANCES = np.logspace(-9, 0, 10)  # as shares of the signal's variance
_INNER_SHARE = 0.8  # of the points
_TOLERANCE = 0.3  # a predicted reduction in cost

# It takes points and the order of the derivative along each axis, and returns that derivative.
Smoother = Callable[[np.ndarray, tuple[int, ...]], np.ndarray]


class _Collocation(NamedTuple):
    """The residual of one relation, with its points and the smoothed derivatives there."""

    residual: Formula
    points: np.ndarray
    derivatives: dict[Slot, np.ndarray]


def gradient_matching_estimate(
    problem: Problem, data: Measurements, transform: Transform, z: np.ndarray, rng: np.random.Generator
) -> dict[str, float]:
    """Estimate the unknowns of the relations whose fields are all measured. The descent starts at `z`."""
    readings = thinned(data, _MOST_ROWS, rng).quantities
    measured = {
        field: readings[name]
        for field, name in enumerate(problem.fields)
        if name in readings and _can_be_smoothed(readings[name])
    }

    @cache
    def smoother(field: int) -> Smoother:
        return _gaussian_process(measured[field])

    estimates: dict[str, float] = {}
    # The smoothing is worst on the faces, so the conditions set only what the equations have not.
    face_conditions = [condition for condition in problem.conditions if condition.face]
    for relations in (problem.equations, face_conditions):
        collocations = []
        for relation in relations:
            if not relation.unknowns - estimates.keys():
                continue
            residual = relation.normalised
            fields = {slot.field for slot in residual.slots}
            if not (fields and fields <= measured.keys()):
                continue
            points = _inner_points(measured[residual.slots[0].field].points)
            if face := relation.face:
                points[:, face.axis] = list(problem.domain.values())[face.axis][face.side]
            derivatives = {slot: smoother(slot.field)(points, slot.orders) for slot in residual.slots}
            collocations.append(_Collocation(residual, points, derivatives))

        involved = {name for collocation in collocations for name in collocation.residual.unknowns}
        # The smoothed derivatives are by the real coordinates, so the ends stay where they start.
        free = involved - estimates.keys() - problem.dimensions.start.keys()
        if not free:
            continue
        objective = partial(_profile_likelihood, collocations, transform)
        with np.errstate(all="ignore"), suppress(SolveFailed):
            z = minimise(objective, objective(z), transform.box_for(free, z), _TOLERANCE).z
            estimates |= {name: value for name, value in transform.values(z).items() if name in free}
    return estimates


def _profile_likelihood(collocations: Sequence[_Collocation], transform: Transform, z: np.ndarray) -> Point:
    """The cost is the sum of 2 n log(RMS residual) over the relations, where each has n points.

    Each residual thus counts as Gaussian noise of an unknown size, and its units do not matter.
    """
    cost = 0.0
    blocks = []
    for formula, points, derivatives in collocations:
        residual, _, sensitivities = formula.at(transform.values(z)).expand(points, derivatives)
        rms_residual = np.linalg.norm(residual) / math.sqrt(len(points))
        if not 0 < rms_residual < math.inf:
            raise SolveFailed(Failure.NOT_FINITE)
        jacobian = transform.columns(sensitivities, z, len(points))
        blocks.append(np.column_stack([jacobian, residual]) / rms_residual)
        cost += 2 * len(points) * math.log(rms_residual)
    return Point(z, cost, np.vstack(blocks))


def _inner_points(points: np.ndarray) -> np.ndarray:
    """The points away from the edges of the data, where the derivatives are worst."""
    centred = 2 * (points - points.min(axis=0)) / np.ptp(points, axis=0) - 1
    distances = np.abs(centred).max(axis=1)
    return points[distances <= np.quantile(distances, _INNER_SHARE)]


def _can_be_smoothed(rows: Readings) -> bool:
    """A few sensors say nothing of the derivatives between them."""
    distinct = min(len(np.unique(coordinate)) for coordinate in rows.points.T)
    return len(rows.values) >= _LEAST_ROWS and distinct >= _LEAST_DISTINCT and np.ptp(rows.values) > 0


def _gaussian_process(rows: Readings) -> Smoother:
    """Gaussian process regression with a squared exponential kernel.

    The length scale and the noise maximise the marginal likelihood on a grid, with the signal's variance
    profiled out. The kernel's derivatives are Hermite polynomials times the kernel.
    """
    spans = np.ptp(rows.points, axis=0)
    mean = rows.values.mean()
    squared_distances = cdist(rows.points / spans, rows.points / spans, "sqeuclidean")
    candidates = []
    for length in _LENGTH_SCALES:
        eigenvalues, eigenvectors = np.linalg.eigh(np.exp(-squared_distances / (2 * length**2)))
        projected = (rows.values - mean) @ eigenvectors
        for variances in eigenvalues + _NOISE_VARIANCES[:, None]:
            cost = len(projected) * np.log(np.sum(projected**2 / variances)) + np.log(variances).sum()
            candidates.append((cost, length * spans, eigenvectors @ (projected / variances)))
    _, lengths, weights = min(candidates, key=lambda candidate: candidate[0])

    def derivative(points: np.ndarray, orders: tuple[int, ...]) -> np.ndarray:
        offsets = (rows.points - points[:, None]) / lengths
        factors = eval_hermitenorm(orders, offsets) * np.exp(-(offsets**2) / 2) / lengths ** np.array(orders)
        fluctuation = factors.prod(axis=2) @ weights
        return fluctuation if any(orders) else fluctuation + mean

    return derivative
