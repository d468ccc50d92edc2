"""Outliers among the rows of one quantity, after a fit.

A row is an outlier if its studentised residual is beyond a threshold, its neighbours do not share that
misfit, and a slightly misplaced front does not explain it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from pdeinfer.data.table import Readings
from pdeinfer.diagnose.screen import FLOOR, MAD
from pdeinfer.numerics.neighbours import Neighbours, ranks
from pdeinfer.outcomes.findings import rms

MIN_THRESHOLD = 5.0  # standard deviations
LEAST_ROWS = 5  # of a quantity, for them to be judged
_FALSE_ALARMS = 0.002  # the probability that Gaussian noise has an outlier
_FALSE_SUSPICIONS = 0.005  # the probability that it has a suspect, which costs a second fit
_HYSTERESIS = 0.9  # the share of the threshold down to which an excluded row stays excluded
_FEW_ROWS = 300  # with fewer, one row can pull the fit to itself
_HIGH_LEVERAGE = 0.4
_MAX_ROOT_LEVERAGE = 0.95
_LEAD = 1.6  # the factor by which a row that stands out exceeds the next largest
_FAILED_PATCH = 0.6  # the instrument failed where less than this share of the neighbours is kept
_MIN_CORRELATION = 0.3  # between the sizes of residual and signal, for noise to count as proportional
_NEIGHBOURHOODS = (4, 10, 24, 64)  # the numbers of neighbours over which the local scatter is measured
_MAX_PEERS = 20_000
_MIN_PEERS = 6
_TINY = 1e-300  # keeps a divisor from being zero

Field = Callable[[np.ndarray], np.ndarray]  # a function of points


@dataclass(frozen=True)
class Fitted:
    """The fit of one quantity."""

    mean: Field
    sd: Field  # of the mean, due to noise alone
    noise: float
    unknowns: int
    has_lack_of_fit: bool  # whether there is lack of fit that `sd` does not allow for


@dataclass(frozen=True)
class Verdict:
    """The result of the test, with an entry for each row of one quantity."""

    is_outlier: np.ndarray  # whether it is an outlier
    means: np.ndarray  # the fitted values
    noise: np.ndarray  # a robust standard deviation
    threshold: float  # for an outlier, in those standard deviations


def judge(readings: Readings, near: Neighbours, kept: np.ndarray, fit: Fitted) -> Verdict:
    """Test every row for being an outlier, given a fit of the rows in the mask `kept`.

    The threshold is Student's quantile with Bonferroni's correction for the number of rows, and at least
    `MIN_THRESHOLD`. Among few rows, a fitted row is only a suspect: the fit without it gives the verdict.
    """
    count = len(near)
    is_few = count <= _FEW_ROWS
    means = fit.mean(readings.points)
    residuals = np.nan_to_num(readings.values - means, posinf=0, neginf=0)
    floor = _noise_floor(readings.values[kept], residuals)
    is_stated = np.isfinite(readings.sd)
    noise = np.hypot(np.where(is_stated, readings.sd, fit.noise), floor)
    if is_few:
        leverage = kept * np.fmin(fit.sd(readings.points) / noise, _MAX_ROOT_LEVERAGE) ** 2
        residuals /= np.sqrt(1 - leverage)
    freedom = int(kept.sum()) - fit.unknowns
    if freedom < 3 or count < LEAST_ROWS:
        return Verdict(np.zeros(count, bool), means, noise, MIN_THRESHOLD)

    threshold = max(MIN_THRESHOLD, -stdtrit(freedom, _FALSE_ALARMS / 2 / count))
    suspect_threshold = threshold
    if is_few:
        suspect_threshold = min(threshold, -stdtrit(freedom - 1, _FALSE_SUSPICIONS / 2 / count))
    thresholds = np.where(kept, suspect_threshold, _HYSTERESIS * threshold)

    # The stated sds, or else the floor, are scaled up to the scatter that the residuals show.
    base_sds = np.hypot(np.nan_to_num(readings.sd), floor)
    for group in (is_stated, ~is_stated):
        base_sds[group] *= max(_trimmed_rms((residuals / base_sds)[group & kept], suspect_threshold), 1)
    unstated = kept & ~is_stated
    relative_sd = _proportional_noise(residuals[unstated], means[unstated], suspect_threshold)
    sds = np.fmax(base_sds, relative_sd * np.abs(means) * ~is_stated)

    test = _ResidualTest(readings, near, kept, fit, means, thresholds)
    is_outlier = test.outliers(residuals, sds)
    if fit.has_lack_of_fit and count <= _MAX_PEERS:
        # A smooth misfit would hide an outlier, so test again with the neighbours' median taken away.
        rough = residuals - np.median(residuals[near.of(np.arange(count), 4, kept)], axis=1)
        rough_sds = np.maximum(2 * _trimmed_rms(rough[kept], threshold), sds / 2)
        is_outlier |= test.outliers(rough, rough_sds)
    if is_few and not (is_outlier & kept).any():
        # The worst of few rows spreads its misfit over the others, or bends the fit until it has none.
        is_outlier |= _stands_out(np.abs(residuals / base_sds) * kept, suspect_threshold)
        is_off_trend = _stands_out(_distance_from_trend(near, readings.values, kept), 2.5 * threshold)
        is_outlier |= is_off_trend & (leverage > _HIGH_LEVERAGE)
    return Verdict(is_outlier, means, sds, threshold)


def _noise_floor(values: np.ndarray, residuals: np.ndarray) -> float:
    """The smallest noise that counts, as a fixed share of the scale of the values."""
    scale = max(np.ptp(values) / 2, 1e-3 * np.abs(values).max())
    return FLOOR * (scale or np.abs(residuals).max() or 1)


@dataclass(frozen=True)
class _ResidualTest:
    """The rows of one quantity with their fit and their thresholds, against which residuals are tested."""

    readings: Readings
    near: Neighbours
    kept: np.ndarray
    fit: Fitted
    means: np.ndarray
    thresholds: np.ndarray

    def outliers(self, residuals: np.ndarray, sds: np.ndarray) -> np.ndarray:
        """A mask of the rows where residual / sd is beyond the threshold, and nothing explains it."""
        near = self.near
        scores = residuals / sds
        is_outlier = np.zeros(len(near), bool)
        thresholds = self.thresholds.copy()
        excluded = np.flatnonzero((np.abs(scores) > thresholds) & ~self.kept)
        if len(excluded):
            if len(near) > _FEW_ROWS:
                # In a patch where the instrument failed, only a close match brings a row back.
                kept_share = self.kept[near.of(excluded, 10 * near.dimension)].mean(axis=1)
                is_outlier[excluded] = kept_share < _FAILED_PATCH
            thresholds[excluded] = self._prediction_thresholds(excluded, sds[excluded])
        rows = _isolated(near, scores, thresholds, self.kept)
        is_outlier[rows] |= ~self._are_at_a_front(rows, scores, sds)
        return is_outlier

    def _prediction_thresholds(self, excluded: np.ndarray, sds: np.ndarray) -> np.ndarray:
        """The thresholds of excluded rows, raised by the uncertainty of the fit's prediction there."""
        fit_sds = np.nan_to_num(self.fit.sd(self.readings.points[excluded]), nan=np.inf, posinf=np.inf)
        thresholds = self.thresholds[excluded] * np.hypot(1, fit_sds / sds)
        if not self.fit.has_lack_of_fit:
            return thresholds
        # Wrong equations may well misjudge half of the change from the nearest rows.
        values = self.readings.values
        change = values[excluded] - values[self.near.of(excluded, 2, self.kept)].mean(axis=1)
        return np.maximum(thresholds, np.abs(change) / 2 / sds)

    def _are_at_a_front(self, rows: np.ndarray, scores: np.ndarray, sds: np.ndarray) -> np.ndarray:
        """Whether a slightly misplaced front explains the residual of each of `rows`.

        It does if the field comes halfway to the row's value close by, and the row's peers are off too.
        Its peers are the nearest rows at which the field is as steep.
        """
        near, means = self.near, self.means
        is_explained = np.zeros(len(rows), bool)
        if not len(rows):
            return is_explained
        third_nearest = near.of(rows, 3)[:, -1]
        spacing = float(np.median(np.abs(near.ranks[third_nearest] - near.ranks[rows]).max(axis=1)))
        halfway = means[rows] + scores[rows] * sds[rows] / 2
        steps = self._steps_to_reach(rows, halfway, 2 * spacing)

        sample = np.arange(0, len(near), len(near) // _MAX_PEERS + 1)
        for step in np.unique(steps[np.isfinite(steps)]):
            low, high = self._range_within(sample, step)
            variation = np.maximum(high - means[sample], means[sample] - low)
            for index in np.flatnonzero(steps == step)[:_MAX_PEERS]:
                row = rows[index]
                is_as_steep = variation > abs(scores[row]) * sds[row] / 2
                peers = sample[is_as_steep & (sample != row)]
                distances = np.linalg.norm(near.ranks[peers] - near.ranks[row], axis=1)
                nearest_peers = peers[np.argsort(distances)[: 3 * _MIN_PEERS]]
                is_off = np.abs(scores[nearest_peers]) > max(3, abs(scores[row]) / 6)
                # With few peers to compare, one that is off is enough, and so is a very sharp front.
                has_weak_evidence = is_off.any() or step < spacing / 2
                is_explained[index] = is_off.sum() >= 3 or (len(peers) < _MIN_PEERS and has_weak_evidence)
        return is_explained

    def _steps_to_reach(self, rows: np.ndarray, targets: np.ndarray, longest: float) -> np.ndarray:
        """The shortest step in rank, to a factor of 3, within which the field reaches each row's target.

        It is infinite if the longest step is not enough.
        """
        steps = np.full(len(rows), math.inf)
        for step in longest / 3.0 ** np.arange(5):
            low, high = self._range_within(rows, step)
            steps[(low < targets) & (targets < high)] = step
            if not np.any(steps == step):
                break
        return steps

    def _range_within(self, rows: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest fitted value, at each row and a step to either side along each axis."""
        axes = range(self.near.coordinates)
        points = np.vstack([self.near.shifted(rows, axis, sign * step) for axis in axes for sign in (-1, 1)])
        values = np.vstack([self.means[rows], self.fit.mean(points).reshape(-1, len(rows))])
        return np.fmin.reduce(values), np.fmax.reduce(values)


def _isolated(near: Neighbours, scores: np.ndarray, thresholds: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The rows beyond their thresholds whose neighbours share neither their misfit nor their scatter."""

    def beyond_local_scatter(
        rows: np.ndarray, among: np.ndarray, scatter: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        if not len(rows) or among.sum() < 2:
            return rows[:0]
        around = scores[near.of(rows, max(_NEIGHBOURHOODS), among)]
        # An sd from n values has a relative standard error of 1 / sqrt(2 n), and is lowered by that.
        estimates = [scatter(around[:, :n]) / (1 + (2 * n) ** -0.5) for n in _NEIGHBOURHOODS]
        local_sds = np.maximum(np.max(estimates, axis=0), 1)
        return rows[np.abs(scores[rows]) > thresholds[rows] * local_sds]

    def low_robust_sd(around: np.ndarray) -> np.ndarray:
        return np.median(np.abs(around), axis=1) / MAD / 1.5

    # A robust scatter picks the candidates. The RMS of the rows that are no candidates then confirms them.
    rows = np.flatnonzero(np.abs(scores) > thresholds)
    rows = beyond_local_scatter(rows, kept, low_robust_sd)
    is_candidate = np.isin(np.arange(len(scores)), rows)
    rows = beyond_local_scatter(rows, kept & ~is_candidate, rms)
    if not len(rows):
        return rows
    # At the peak of a smooth misfit, both nearest neighbours are off in the same direction.
    flanks = np.sort(scores[near.of(rows, 2, kept)] * np.sign(scores[rows, None]), axis=1)
    lower_flank, higher_flank = flanks[:, 0], flanks[:, -1]
    is_spike = (lower_flank < 1.5) | (higher_flank < np.maximum(3, np.abs(scores[rows]) / 10))
    return rows[is_spike]


def _stands_out(sizes: np.ndarray, threshold: float) -> np.ndarray:
    """A mask of the largest size, if it is beyond the threshold and well ahead of the next."""
    second_largest = np.sort(sizes)[-2]
    return sizes > max(threshold, _LEAD * second_largest)


def _distance_from_trend(near: Neighbours, values: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Each row's distance from the least squares plane through its neighbours, over their RMS residual.

    It is zero for excluded rows, and for rows at the edge of the data, where a curve leaves any plane.
    """
    around = near.of(np.arange(len(near)), 4 * near.dimension + 2, kept)
    offsets = near.points[around] - near.points[:, None]
    scaled_offsets = offsets / (np.abs(offsets).max(axis=1, keepdims=True) + _TINY)
    design = np.dstack([np.ones(around.shape), scaled_offsets])
    pseudoinverse = np.linalg.pinv(design)
    coefficients = pseudoinverse @ values[around, None]
    intercepts = coefficients[:, 0, 0]
    scatter = rms(values[around] - (design @ coefficients)[..., 0]) + FLOOR * np.ptp(values[kept]) + _TINY
    # Amid n neighbours, the intercept has 1 / n of the variance of one value. At an edge it has much more.
    intercept_variances = np.sum(pseudoinverse[:, 0] ** 2, axis=1)
    is_interior = intercept_variances < 2.2 / around.shape[1]
    return (kept & is_interior) * np.abs(values - intercepts) / scatter


def _trimmed_rms(residuals: np.ndarray, threshold: float, min_kept: float = 0.75) -> float:
    """The RMS of the residuals below the first that exceeds `threshold` times the RMS of all smaller ones."""
    count = len(residuals)
    if count == 0:
        return 1.0
    sizes = np.sort(np.abs(residuals))
    running_rms = np.sqrt(np.cumsum(sizes**2) / np.arange(1, count + 1))
    cuts = np.arange(math.ceil(min_kept * count), count)
    is_gap = sizes[cuts] > threshold * running_rms[cuts - 1]
    kept = cuts[is_gap][0] if is_gap.any() else count
    return float(running_rms[kept - 1])


def _proportional_noise(residuals: np.ndarray, means: np.ndarray, threshold: float) -> float:
    """The noise sd as a share of the signal, if Spearman's correlation shows that they grow together.

    Otherwise it is zero.
    """
    sizes = np.abs(residuals[:_MAX_PEERS])
    signals = np.nan_to_num(np.abs(means[:_MAX_PEERS]))
    if len(sizes) < 8:
        return 0.0
    correlation = 12 * np.mean((ranks(sizes) - 0.5) * (ranks(signals) - 0.5))
    two_standard_errors = 2 / len(sizes) ** 0.5
    if correlation < max(_MIN_CORRELATION, two_standard_errors):
        return 0.0
    is_large = signals > np.median(signals)
    return _trimmed_rms(sizes[is_large] / signals[is_large], threshold)
