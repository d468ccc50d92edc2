"""A start that needs no solution: smooth the measured fields, and fit the equations to their derivatives.

Smoothing biases the values, but this fit has few false optima, even where the solution oscillates.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import eval_hermitenorm

from pdeinfer.inference.constants.likelihood import thinned
from pdeinfer.measurements.table import Measurements, Readings
from pdeinfer.optimize.trust_region import Point, minimise
from pdeinfer.problem import Problem
from pdeinfer.problem.transform import Transform

_LEAST_ROWS, _MOST_ROWS = 8, 300
_LENGTHS = 0.025 * 2.0 ** np.arange(6)  # as shares of the range of the data
_NOISES = np.logspace(-9, 0, 10)  # variances, as shares of the signal's

Smooth = Callable[[np.ndarray, tuple[int, ...]], np.ndarray]  # a derivative, from points and its orders


def matched(
    problem: Problem, data: Measurements, transform: Transform, z: np.ndarray, rng: np.random.Generator
) -> dict[str, float]:
    """Values for the unknowns of those equations whose fields are all measured. The descent starts at `z`."""
    rows = thinned(data, _MOST_ROWS, rng).quantities
    known = {
        k: rows[name] for k, name in enumerate(problem.fields) if name in rows and _is_spread(rows[name])
    }
    formulas = [
        formula
        for formula in (equation.normalised for equation in problem.equations)
        if formula.unknowns and formula.slots and {slot.field for slot in formula.slots} <= known.keys()
    ]
    slots = {slot for formula in formulas for slot in formula.slots}
    smooth = {field: _smoothed(known[field]) for field in {slot.field for slot in slots}}
    if not smooth:
        return {}
    points = known[min(smooth)].points
    # Derivatives are worst at the rim of the data.
    rim = np.abs(2 * (points - points.min(axis=0)) / np.ptp(points, axis=0) - 1).max(axis=1)
    points = points[rim <= np.quantile(rim, 0.8)]
    jets = {slot: smooth[slot.field](points, slot.orders) for slot in slots}

    def objective(z: np.ndarray) -> Point | None:
        cost, parts = 0.0, []
        for formula in formulas:
            value, _, slopes = formula.at(transform.values(z)).expand(points, jets)
            if not 0 < (size := np.linalg.norm(value) / math.sqrt(len(points))) < math.inf:
                return None
            parts.append(np.column_stack([transform.columns(slopes, z, len(points)), value]) / size)
            cost += 2 * len(points) * math.log(size)
        return Point(z, cost, np.vstack(parts))

    with np.errstate(all="ignore"):
        if (first := objective(z)) is None:
            return {}
        values = transform.values(minimise(objective, first, (transform.low, transform.high), 0.3).z)
    return {name: values[name] for formula in formulas for name in formula.unknowns}


def _is_spread(rows: Readings) -> bool:
    return (
        len(rows.values) >= _LEAST_ROWS
        and np.ptp(rows.values) > 0
        and bool(np.ptp(rows.points, axis=0).all())
    )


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
