"""A start that needs no solution: smooth the measured fields, and fit the equations to their derivatives.

Smoothing biases the values, but this fit has few false optima, even where the solution oscillates.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import eval_hermitenorm

from pdeinfer.data.table import Measurements, Readings
from pdeinfer.model import Formula, Problem, Slot
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.likelihood import thinned

_LEAST_ROWS, _MOST_ROWS = 8, 300
_LEAST_LINES = 4  # distinct values of each coordinate
_LENGTHS = 0.025 * 2.0 ** np.arange(6)  # as shares of the range of the data
_NOISES = np.logspace(-9, 0, 10)  # variances, as shares of the signal's

Site = tuple[Formula, np.ndarray, dict[Slot, np.ndarray]]  # with its points, and the derivatives there
Smooth = Callable[[np.ndarray, tuple[int, ...]], np.ndarray]  # a derivative, from points and its orders


def gradient_matching_estimate(
    problem: Problem, data: Measurements, transform: Transform, z: np.ndarray, rng: np.random.Generator
) -> dict[str, float]:
    """Values for the unknowns of those relations whose fields are all measured. The descent starts at `z`."""
    rows = thinned(data, _MOST_ROWS, rng).quantities
    known = {
        k: rows[name] for k, name in enumerate(problem.fields) if name in rows and _is_spread(rows[name])
    }
    smoothed, values = cache(lambda field: _smoothed(known[field])), dict[str, float]()
    # The smoothing is worst on the faces, so the conditions set only what the equations have not.
    for relations in (problem.equations, [own for own in problem.conditions if own.face]):
        sites = []
        for relation in (own for own in relations if own.unknowns - values.keys()):
            formula = relation.normalised
            if formula.slots and {slot.field for slot in formula.slots} <= known.keys():
                points = _inner(known[formula.slots[0].field].points)
                if face := relation.face:
                    points[:, face.axis] = list(problem.domain.values())[face.axis][face.side]
                sites.append(
                    (formula, points, {s: smoothed(s.field)(points, s.orders) for s in formula.slots})
                )
        free = {name for formula, _, _ in sites for name in formula.unknowns} - values.keys()
        objective, box = partial(_misfit, sites, transform), transform.box_for(free, z)
        with np.errstate(all="ignore"):
            if free and (first := objective(z)):
                z = minimise(objective, first, box, 0.3).z
                values |= {name: value for name, value in transform.values(z).items() if name in free}
    return values


def _misfit(sites: Sequence[Site], transform: Transform, z: np.ndarray) -> Point | None:
    """Each relation's residual counts as noise of an unknown size, so its units do not matter."""
    cost, parts = 0.0, []
    for formula, points, jets in sites:
        value, _, slopes = formula.at(transform.values(z)).expand(points, jets)
        if not 0 < (size := np.linalg.norm(value) / math.sqrt(len(points))) < math.inf:
            return None
        parts.append(np.column_stack([transform.columns(slopes, z, len(points)), value]) / size)
        cost += 2 * len(points) * math.log(size)
    return Point(z, cost, np.vstack(parts))


def _inner(points: np.ndarray) -> np.ndarray:
    """Derivatives are worst at the rim of the data."""
    rim = np.abs(2 * (points - points.min(axis=0)) / np.ptp(points, axis=0) - 1).max(axis=1)
    return points[rim <= np.quantile(rim, 0.8)]


def _is_spread(rows: Readings) -> bool:
    """A few sensors say nothing of the derivatives between them."""
    lines = min(len(np.unique(line)) for line in rows.points.T)
    return len(rows.values) >= _LEAST_ROWS and lines >= _LEAST_LINES and np.ptp(rows.values) > 0


def _smoothed(rows: Readings) -> Smooth:
    """A Gaussian process, with the length and the noise that explain the rows best."""
    spans, level = np.ptp(rows.points, axis=0), rows.values.mean()
    squares, trials = cdist(rows.points / spans, rows.points / spans, "sqeuclidean"), []
    for length in _LENGTHS:
        powers, axes = np.linalg.eigh(np.exp(-squares / (2 * length**2)))
        along = (rows.values - level) @ axes
        for variances in powers + _NOISES[:, None]:
            cost = len(along) * np.log(np.sum(along**2 / variances)) + np.log(variances).sum()
            trials.append((cost, length * spans, axes @ (along / variances)))
    _, lengths, weights = min(trials, key=lambda trial: trial[0])

    def smooth(points: np.ndarray, orders: tuple[int, ...]) -> np.ndarray:
        gaps = (rows.points - points[:, None]) / lengths
        kernel = eval_hermitenorm(orders, gaps) * np.exp(-(gaps**2) / 2) / lengths ** np.array(orders)
        return kernel.prod(axis=2) @ weights + level * (not any(orders))

    return smooth
