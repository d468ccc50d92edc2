"""What dense data shows of a field on finer scales than the forcing reaches.

It is a penalised spline through the residuals, kept only if it predicts rows that it has not seen.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
from scipy import linalg, sparse

from pdeinfer.outcomes.findings import rms

LEAST_ROWS = 1000
_DEGREE = 3
_LEAST_LINES = 8  # distinct values of each coordinate
_MOST_COEFFICIENTS = (4000, 14_000, 5000, 4100)  # by the number of coordinates
_MOST_ENTRIES = 5e6  # of the design matrix
_REACH = 4.0  # in knots, over which it fades where there are no rows
_PENALTIES = np.geomspace(100, 0.003, 8)
_GAIN = 0.9  # of the mean error on unseen rows


@dataclass(frozen=True)
class Detail:
    knots: tuple[np.ndarray, ...]
    coefficients: np.ndarray  # zero all round, so that it ends smoothly
    _sizes: dict[tuple[int, ...], float] = field(default_factory=dict)

    def __call__(self, points: np.ndarray, orders: Sequence[int]) -> np.ndarray:
        from scipy.interpolate import NdBSpline

        low, high = np.transpose([line[[_DEGREE, -_DEGREE - 1]] for line in self.knots])
        spline = NdBSpline(self.knots, self.coefficients, _DEGREE)
        return spline(np.clip(points, low, high), nu=orders) * ((low <= points) & (points <= high)).all(
            axis=1
        )

    def size(self, orders: tuple[int, ...]) -> float:
        """A derivative's usual size. Errors that neighbours share look the same, so it is its doubt too."""
        if orders not in self._sizes:
            rng = np.random.default_rng(0)
            points = np.column_stack([np.quantile(line[6:-6], rng.random(2000)) for line in self.knots])
            self._sizes[orders] = 1.5 * float(np.median(np.abs(self(points, orders))))
        return self._sizes[orders]


def fit_detail(
    points: np.ndarray, residuals: np.ndarray, sds: np.ndarray, rng: np.random.Generator
) -> tuple[Detail, float] | None:
    """With its root mean square error on unseen rows."""
    some = rng.permutation(len(points))[: int(_MOST_ENTRIES / (_DEGREE + 1) ** points.shape[1])]
    points, residuals, usual = points[some], residuals[some], np.nanmedian(np.append(sds, 0)) + 1e-300
    weights = 1 / np.clip(np.nan_to_num(sds[some] / usual, nan=1), 0.5, 100)
    most, best = min(_MOST_COEFFICIENTS[points.shape[1] - 1], 1.5 * len(points)), None
    # Fewer knots, for as long as they predict no worse.
    while (knots := _knots(points, most)) is not None:
        found = _fitted(knots, points, residuals, weights)
        if best and found[0] > 1.002 * best[0]:
            break
        most, best = most / 3, found
    return best[1:] if best and best[0] < _GAIN else None


def _fitted(
    knots: tuple[np.ndarray, ...], points: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> tuple[float, Detail, float]:
    """First the share of the mean error that it leaves on a fifth of the rows, which are held out."""
    from scipy.interpolate import NdBSpline

    shape = tuple(len(line) - _DEGREE - 1 for line in knots)
    inner = tuple(size - 2 * _DEGREE for size in shape)
    is_free = np.pad(np.ones(inner, bool), _DEGREE).ravel()
    design = NdBSpline.design_matrix(np.ascontiguousarray(points), knots, _DEGREE)
    design.resize(len(points), len(is_free))
    design, residuals = sparse.diags_array(weights) @ design[:, np.flatnonzero(is_free)], weights * residuals

    steps = [sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n)) for n in inner[::-1]]
    root = reduce(sparse.kronsum, steps) + sparse.eye_array(design.shape[1]) / _REACH**2
    held = len(points) // 5
    whole, part, roughness = _bands([design.T @ design, design[held:].T @ design[held:], root @ root])

    def solved(gram: np.ndarray, rows: slice, penalty: float) -> np.ndarray:
        return linalg.solveh_banded(gram + penalty * roughness, design[rows].T @ residuals[rows], lower=True)

    errors = [residuals[:held] - design[:held] @ solved(part, slice(held, None), p) for p in _PENALTIES]
    best = int(np.argmin(np.abs(errors).mean(axis=1)))
    share = np.abs(errors[best]).mean() / (np.abs(residuals[:held]).mean() + 1e-300)
    coefficients = np.pad(solved(whole, slice(None), _PENALTIES[best]).reshape(inner), _DEGREE)
    return share, Detail(knots, coefficients), float(rms(errors[best] / weights[:held]))


def _knots(points: np.ndarray, most: float) -> tuple[np.ndarray, ...] | None:
    """No more than one for each line of rows, spaced roughly as those are, and six more beyond each end."""
    lines = [np.unique(line) for line in points.T]
    counts, knots = np.array(list(map(len, lines)), float), []
    while math.prod(counts + 2) > most and counts.max() >= _LEAST_LINES:
        counts = np.minimum(counts, 0.97 * counts.max())
    if counts.min() < _LEAST_LINES:
        return None
    for line, count in zip(lines, counts, strict=True):
        shares, beyond = np.linspace(0, 1, 17), np.arange(1, 2 * _DEGREE + 1)
        own = np.interp(np.linspace(0, 1, int(count)), shares, np.quantile(line, shares))
        knots.append(
            np.r_[own[0] - beyond[::-1] * (own[1] - own[0]), own, own[-1] + beyond * (own[-1] - own[-2])]
        )
    return tuple(knots)


def _bands(matrices: Sequence[sparse.sparray]) -> np.ndarray:
    """Symmetric matrices, in LAPACK's storage for a lower band."""
    lowers = [sparse.tril(matrix, format="coo") for matrix in matrices]
    bands = np.zeros((len(lowers), max((m.row - m.col).max() for m in lowers) + 1, lowers[0].shape[0]))
    for band, lower in zip(bands, lowers, strict=True):
        band[lower.row - lower.col, lower.col] = lower.data
    return bands
