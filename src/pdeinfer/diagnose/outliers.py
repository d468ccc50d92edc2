"""After a fit: which rows of one quantity are far from it, alone, and not at a front."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from pdeinfer.data.table import Readings
from pdeinfer.diagnose.screen import FLOOR, MAD
from pdeinfer.numerics.neighbours import Neighbours, ranks
from pdeinfer.outcomes.findings import rms

WILD = 5.0  # standard deviations
LEAST_ROWS = 5  # of a quantity, for them to be judged
_FALSE_ALARMS = 0.002  # the chance that Gaussian noise has a wild row
_SUSPICIONS = 0.005  # and that it costs a second fit
_FEW = 300  # with fewer rows, one can pull the fit to itself
_BENT = 0.4  # a leverage
_MOST_PEERS = 20_000
_LEAST_PEERS = 6

Field = Callable[[np.ndarray], np.ndarray]  # of points


@dataclass(frozen=True)
class Fitted:
    mean: Field
    sd: Field  # for noise alone
    noise: float
    unknowns: int
    is_wrong: bool  # whether the data contradicts the equations, and `sd` does not allow for that


@dataclass(frozen=True)
class Verdict:
    """For each row of one quantity."""

    wild: np.ndarray
    means: np.ndarray  # the fitted values
    noise: np.ndarray  # a robust standard deviation
    threshold: float  # for an outlier, in those standard deviations


def judge(readings: Readings, near: Neighbours, kept: np.ndarray, fit: Fitted) -> Verdict:
    """Which rows are outliers.

    Among few rows, one that was fitted is only suspected. The fit without it gives the verdict.
    """
    means = fit.mean(readings.points)
    misfit = np.nan_to_num(readings.values - means, posinf=0, neginf=0)
    is_few, is_known, own = len(near) <= _FEW, np.isfinite(readings.sd), readings.values[kept]
    floor = FLOOR * (max(np.ptp(own) / 2, 1e-3 * np.abs(own).max()) or np.abs(misfit).max() or 1)
    noise = np.hypot(np.where(is_known, readings.sd, fit.noise), floor)
    if is_few:
        leverage = kept * np.fmin(fit.sd(readings.points) / noise, 0.95) ** 2
        misfit /= np.sqrt(1 - leverage)
    freedom = int(kept.sum()) - fit.unknowns
    if freedom < 3 or len(near) < LEAST_ROWS:
        return Verdict(np.zeros(len(near), bool), means, noise, WILD)

    bar = max(WILD, -stdtrit(freedom, _FALSE_ALARMS / 2 / len(near)))
    lower = min(bar, -stdtrit(freedom - 1, _SUSPICIONS / 2 / len(near))) if is_few else bar
    units = np.hypot(np.nan_to_num(readings.sd), floor)
    for group in (is_known, ~is_known):
        units[group] *= max(_robust_sd((misfit / units)[group & kept], lower), 1)
    share = _proportional_noise(misfit[kept & ~is_known], means[kept & ~is_known], lower)
    evenly, units = units, np.fmax(units, share * np.abs(means) * ~is_known)
    # A row that is aside stays so a little below the bar, or it could come and go.
    bars = np.where(kept, lower, 0.9 * bar)
    wild = _beyond(readings, near, kept, fit, means, misfit / units, units, bars)
    if fit.is_wrong and len(near) <= _MOST_PEERS:
        # A smooth misfit would hide a row that leaves it, by much more than the others do.
        rough = misfit - np.median(misfit[near.of(np.arange(len(near)), 4, kept)], axis=1)
        finer = np.maximum(2 * _robust_sd(rough[kept], bar), units / 2)
        wild |= _beyond(readings, near, kept, fit, means, rough / finer, finer, bars)
    if is_few and not (wild & kept).any():
        # The worst of few rows spreads its misfit over the others, or bends the fit until it has none.
        wild |= _stands_out(np.abs(misfit / evenly) * kept, lower)
        wild |= _stands_out(_off_trend(near, readings.values, kept), 2.5 * bar) & (leverage > _BENT)
    return Verdict(wild, means, units, bar)


def _beyond(
    readings: Readings,
    near: Neighbours,
    kept: np.ndarray,
    fit: Fitted,
    means: np.ndarray,
    z: np.ndarray,
    units: np.ndarray,
    bars: np.ndarray,
) -> np.ndarray:
    """Where `z`, a misfit in those `units`, is beyond its bar with no excuse."""
    wild, bars = np.zeros(len(near), bool), bars.copy()
    if len(aside := np.flatnonzero((np.abs(z) > bars) & ~kept)):
        # In a patch where the instrument failed, only a close match acquits.
        wild[aside] = (kept[near.of(aside, 10 * near.dimension)].mean(axis=1) < 0.6) & (len(near) > _FEW)
        has_discrepancy = np.nan_to_num(fit.sd(readings.points[aside]), nan=np.inf, posinf=np.inf)
        bars[aside] *= np.hypot(1, has_discrepancy / units[aside])
        if fit.is_wrong:
            # Wrong equations may well misjudge half of the change from the nearest rows.
            change = readings.values[aside] - readings.values[near.of(aside, 2, kept)].mean(axis=1)
            bars[aside] = np.maximum(bars[aside], np.abs(change) / 2 / units[aside])
    rows = _isolated(near, z, bars, kept)
    wild[rows] |= ~_at_a_front(near, rows, means, z, units, fit.mean)
    return wild


def _stands_out(sizes: np.ndarray, bar: float) -> np.ndarray:
    return sizes > max(bar, 1.6 * np.sort(sizes)[-2])


def _off_trend(near: Neighbours, values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Each row's distance from the plane through its neighbours, in standard deviations of their own."""
    around = near.of(np.arange(len(near)), 4 * near.dimension + 2, kept)
    offsets = near.points[around] - near.points[:, None]
    design = np.dstack(
        [np.ones(around.shape), offsets / (np.abs(offsets).max(axis=1, keepdims=True) + 1e-300)]
    )
    solving = np.linalg.pinv(design)
    planes = solving @ values[around, None]
    scatter = rms(values[around] - (design @ planes)[..., 0]) + FLOOR * np.ptp(values[kept]) + 1e-300
    # At the edge of the data, a curve leaves any plane.
    is_amid = np.sum(solving[:, 0] ** 2, axis=1) < 2.2 / around.shape[1]
    return kept * is_amid * np.abs(values - planes[:, 0, 0]) / scatter


def _robust_sd(z: np.ndarray, bar: float) -> float:
    """The root mean square without the largest few, if they are all beyond `bar` times that."""
    sizes = np.sort(np.abs(z))
    smaller = np.sqrt(np.cumsum(sizes**2) / np.arange(1, len(z) + 1))
    is_beyond = (sizes[1:] > bar * smaller[:-1]) & (np.arange(1, len(z)) >= 0.75 * len(z))
    return float(smaller[np.argmax(np.append(is_beyond, True))]) if len(z) else 1.0


def _proportional_noise(misfit: np.ndarray, means: np.ndarray, bar: float) -> float:
    """The scatter as a share of the signal, if the two grow together."""
    sizes, signals = np.abs(misfit[:_MOST_PEERS]), np.nan_to_num(np.abs(means[:_MOST_PEERS]))
    if len(sizes) < 8 or 12 * np.mean((ranks(sizes) - 0.5) * (ranks(signals) - 0.5)) < max(
        0.3, 2 / len(sizes) ** 0.5
    ):
        return 0.0
    is_large = signals > np.median(signals)
    return _robust_sd(sizes[is_large] / signals[is_large], bar)


def _isolated(near: Neighbours, z: np.ndarray, bars: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The rows beyond their bars whose neighbours share neither their misfit nor their scatter."""

    def beyond(rows: np.ndarray, among: np.ndarray, scatter: Field) -> np.ndarray:
        if not len(rows) or among.sum() < 2:
            return rows[:0]
        around = z[near.of(rows, 64, among)]
        # Each estimate is lowered by its own standard error.
        local = np.max([scatter(around[:, :n]) / (1 + (2 * n) ** -0.5) for n in (4, 10, 24, 64)], axis=0)
        return rows[np.abs(z[rows]) > bars[rows] * np.maximum(local, 1)]

    rows = beyond(np.flatnonzero(np.abs(z) > bars), kept, lambda z: np.median(np.abs(z), axis=1) / MAD / 1.5)
    rows = beyond(rows, kept & ~np.isin(np.arange(len(z)), rows), rms)
    if not len(rows):
        return rows
    # The tip of a smooth misfit has flanks.
    flanks = np.sort(z[near.of(rows, 2, kept)] * np.sign(z[rows, None]), axis=1)
    return rows[(flanks[:, 0] < 1.5) | (flanks[:, -1] < np.maximum(3, np.abs(z[rows]) / 10))]


def _at_a_front(
    near: Neighbours,
    rows: np.ndarray,
    means: np.ndarray,
    z: np.ndarray,
    units: np.ndarray,
    field: Field,
) -> np.ndarray:
    """Whether the field comes halfway to each row's value close by, and rows at like places are off too."""

    def ends(rows: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
        axes = range(near.coordinates)
        moved = np.vstack([near.shifted(rows, axis, way * step) for axis in axes for way in (-1, 1)])
        found = np.vstack([means[rows], field(moved).reshape(-1, len(rows))])
        return np.fmin.reduce(found), np.fmax.reduce(found)

    if not len(rows):
        return np.zeros(0, bool)
    spacing = float(np.median(np.abs(near.ranks[near.of(rows, 3)[:, -1]] - near.ranks[rows]).max(axis=1)))
    halfway = means[rows] + z[rows] * units[rows] / 2
    steps = np.full(len(rows), math.inf)  # the least at which the field gets there
    for step in 2 * spacing / 3.0 ** np.arange(5):
        low, high = ends(rows, step)
        steps[(low < halfway) & (halfway < high)] = step
        if not np.any(steps == step):
            break
    excused, others = np.zeros(len(rows), bool), np.arange(0, len(near), len(near) // _MOST_PEERS + 1)
    for step in np.unique(steps[np.isfinite(steps)]):
        low, high = ends(others, step)
        reach = np.maximum(high - means[others], means[others] - low)
        for index in np.flatnonzero(steps == step)[:_MOST_PEERS]:
            row = rows[index]
            peers = others[(reach > abs(z[row]) * units[row] / 2) & (others != row)]
            distances = np.linalg.norm(near.ranks[peers] - near.ranks[row], axis=1)
            off = np.abs(z[peers[np.argsort(distances)[: 3 * _LEAST_PEERS]]]) > max(3, abs(z[row]) / 6)
            # With few to compare, a sharp front gets the benefit of the doubt.
            is_few = len(peers) < _LEAST_PEERS
            excused[index] = off.sum() >= 3 or (is_few and (off.any() or step < spacing / 2))
    return excused
