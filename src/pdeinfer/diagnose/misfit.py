"""Whether the residuals are more than noise, and how much of them is model error.

Model error is smooth, so it shows in a few cosines of the points' ranks, or between nearest neighbours.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial import KDTree
from scipy.special import chdtrc, fdtrc, ndtr

from pdeinfer.numerics import neighbours
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import Likelihood

FALSE_ALARMS = 0.004  # the level of all the tests together
_MOST_ROWS = 6000
_MOST_WAVES = 256
_LEAST_EFFECT = 0.1  # of a unit step in a transformed unknown, in units of the noise
_FEW_ROWS = 16  # with fewer, a misfit cannot be told from noise that was understated


@dataclass(frozen=True)
class Misfit:
    chance: float  # that noise alone would look like this
    visible: float  # the model error's sum of squares, in units of the noise
    size: float  # the root mean square of all that is not noise, as a share of its quantity's scale, at worst
    scatter: float  # the mean square residual, in units of the noise

    @property
    def is_significant(self) -> bool:
        return self.chance < FALSE_ALARMS


def examine(likelihood: Likelihood, point: Point) -> Misfit:
    chances, visible, size, squares, freedoms = [], 0.0, 0.0, 0.0, 0.0
    columns = np.append(_are_fitted(likelihood, point), True)
    for name, readings in likelihood.data.quantities.items():
        table, sds = likelihood.whitened(name, point.z, point.state)
        table = table[:, columns]
        chosen = np.sort(np.random.default_rng(0).permutation(len(table))[:_MOST_ROWS])
        chance, own = structure(readings.points[chosen], table[chosen], float(np.isfinite(readings.sd).all()))
        own = excess = own * len(table) / len(chosen)
        chances.append(chance)
        if (is_known := np.isfinite(likelihood.known(name, point.state))).any():
            count, total = is_known.sum(), np.sum(table[is_known, -1] ** 2)
            freedom = max(count * (1 - len(point.z) / len(likelihood.data)), 1)
            chances.append(chdtrc(freedom, total))
            squares, freedoms = squares + total, freedoms + freedom
            excess = max(own, total - freedom)
        visible += excess if len(table) < _FEW_ROWS else own
        size = max(size, math.sqrt(excess / np.sum(sds**-2.0)) / likelihood.scales[name])
    return Misfit(float(min(chances) * len(chances)), visible, size, squares / freedoms if freedoms else 1.0)


def _are_fitted(likelihood: Likelihood, point: Point) -> np.ndarray:
    """An unknown at a bound, or on its way to zero, has not taken up the misfit along its slope."""
    low, high = likelihood.box
    effects = np.linalg.norm(point.rows[:, :-1], axis=0)
    return (low < point.z) & (point.z < high) & (effects > _LEAST_EFFECT)


def structure(points: np.ndarray, table: np.ndarray, least: float = 0.0) -> tuple[float, float]:
    """The chance of so smooth a residual, and its smooth part's sum of squares.

    The residual is the table's last column, after the slopes. Its noise has a variance of `least` or more.
    """
    count, residual = len(table), table[:, -1]
    ranks, waves = _waves(points)
    slopes = linalg.orth(table[:, :-1] / (np.linalg.norm(table[:, :-1], axis=0) + 1e-300), 1e-7)
    fitted = slopes.shape[1]
    waves = waves[:, : (count - fitted) // 2]
    if not waves.size or not residual.any():
        return 1.0, 0.0
    # What lies along the slopes was fitted, and says nothing. The rest is rotated onto ever finer waves.
    powers = linalg.qr(np.column_stack([slopes, waves, residual]), mode="raw")[1][fitted:, -1] ** 2
    counts = np.unique(np.minimum(2 ** np.arange(1, 9), waves.shape[1]))
    smooth, rest = np.cumsum(powers)[counts - 1], count - fitted - counts
    noise = np.maximum(np.cumsum(powers[::-1])[::-1][counts] / rest, least + 1e-300)
    chances = fdtrc(counts, rest, smooth / counts / noise).tolist()
    visible = float(np.max(smooth - noise * (counts + np.sqrt(2 * counts)), initial=0))
    if count > 4 * _MOST_WAVES:
        nearest = KDTree(ranks).query(ranks, 2)[1]
        pairs = np.unique(np.sort(nearest, axis=1), axis=0)
        products = residual[pairs].prod(axis=1)
        spread = np.linalg.norm(products) + 1e-300
        chances.append(ndtr(-products.sum() / spread))
        visible = max(visible, (products.sum() - 2 * spread) * count / len(pairs))
    return min(chances) * len(chances), visible


def _waves(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points' ranks from 0 to 1, and products of their cosines from the smoothest on."""
    numbers, columns = np.zeros((1, 0), int), []
    for line in points.T:
        columns.append(neighbours.ranks(line))
        own = np.arange(min(len(np.unique(line)), _MOST_WAVES))
        numbers = np.column_stack([np.repeat(numbers, len(own), axis=0), np.tile(own, len(numbers))])
        numbers = numbers[np.argsort(np.sum(numbers**2, axis=1), kind="stable")[:_MOST_WAVES]]
    waves = np.ones((len(points), len(numbers)))
    for ranks, own in zip(columns, numbers.T, strict=True):
        waves *= np.cos(np.pi * np.outer(ranks, np.arange(own.max() + 1)))[:, own]
    return np.column_stack(columns), waves
