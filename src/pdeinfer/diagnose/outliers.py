"""Outliers among the rows of one quantity, after a fit.

A row is an outlier if its studentised residual is beyond a threshold, its neighbours do not share that
misfit, and a slightly misplaced front does not explain it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from pdeinfer.diagnose.options import OUTLIERS
from pdeinfer.numerics.neighbours import Neighbours, ranks
from pdeinfer.observe.model import ObservationModel
from pdeinfer.observe.robust import trimmed_rms
from pdeinfer.outcomes.findings import rms

_MAX_ROOT_LEVERAGE = 0.95  # a fit that passes through a row leaves a residual of rounding errors
_MAX_SD_RATIO = 3.0  # of the fit to the noise. An unknown that is not identified makes it boundless.
_MAX_PEERS = 20_000
_MIN_PEERS = 6
_TINY = 1e-300  # keeps a divisor from being zero

Field = Callable[[np.ndarray], np.ndarray]  # a function of points


@dataclass(frozen=True)
class Fitted:
    """The fit of one quantity."""

    model: ObservationModel  # of all its rows, about the fitted values, as if they were independent
    scores: np.ndarray  # their whitened residuals
    min_noise: float  # that model's numerical error
    mean: Field
    sd: Field  # of the mean, due to noise alone
    unknowns: int
    is_parametric: bool  # whether those are all that was fitted
    has_lack_of_fit: bool  # that `sd` does not allow for


@dataclass(frozen=True)
class OutlierTest:
    """The result of the test, with an entry for each row of one quantity."""

    is_outlier: np.ndarray
    means: np.ndarray  # the fitted values
    noise: np.ndarray  # a robust standard deviation
    threshold: float  # for an outlier, in those standard deviations


def find_outliers(fit: Fitted, near: Neighbours, kept: np.ndarray) -> OutlierTest:
    """Test every row for being an outlier, given a fit of the rows in the mask `kept`.

    The threshold is Student's quantile with Bonferroni's correction for the number of rows, or a least one.
    Among few rows, a fitted row is only a suspect: the fit without it decides.
    """
    model = fit.model
    count = len(near)
    freedom = int(kept.sum()) - fit.unknowns
    if freedom < 3 or count < OUTLIERS.min_rows:
        return OutlierTest(np.zeros(count, bool), model.mean, model.sds, OUTLIERS.min_threshold)
    threshold = max(OUTLIERS.min_threshold, -stdtrit(freedom, OUTLIERS.false_alarms / 2 / count))

    residuals = np.nan_to_num(fit.scores * model.sds, posinf=0, neginf=0)
    is_few = count <= OUTLIERS.few_rows
    if is_few:
        leverage = kept * np.fmin(fit.sd(near.points) / model.sds, _MAX_SD_RATIO) ** 2
        if fit.is_parametric:
            # Leverages add up to the number of unknowns. An allowance for shared errors widens the band more.
            leverage *= min(fit.unknowns / (leverage.sum() + _TINY), 1)
        leverage = np.minimum(leverage, _MAX_ROOT_LEVERAGE**2)
        residuals /= np.sqrt(1 - leverage)

    # The known sds, or else the least noise, are scaled up to the scatter that the residuals show.
    base_sds = model.sds * np.where(
        model.is_estimated, fit.min_noise / np.hypot(fit.min_noise, model.noise), 1
    )
    for group in (model.is_estimated, ~model.is_estimated):
        base_sds[group] *= max(trimmed_rms((residuals / base_sds)[group & kept], threshold), 1)
    # A model error may grow with the signal, and so may noise that was too short to show it for certain.
    estimated = kept & model.is_estimated
    relative_sd = _proportional_noise(residuals[estimated], model.mean[estimated], threshold)
    sds = np.fmax(base_sds, relative_sd * np.abs(model.mean) * model.is_estimated)

    test = _ResidualTest(fit, near, kept, threshold)
    is_outlier = test.outliers(residuals, sds)
    if fit.has_lack_of_fit and count <= _MAX_PEERS:
        # A smooth misfit would hide an outlier, so test again with the neighbours' median taken away.
        rough = residuals - np.median(residuals[near.of(np.arange(count), 4, kept)], axis=1)
        rough_sds = np.maximum(2 * trimmed_rms(rough[kept], threshold), sds / 2)
        is_outlier |= test.outliers(rough, rough_sds)
    if is_few and not (is_outlier & kept).any():
        # The worst of few rows spreads its misfit over the others, or bends the fit until it has none.
        is_outlier |= _stands_out(np.abs(residuals / base_sds) * kept, threshold)
        is_off_trend = _stands_out(_distance_from_trend(near, model.rows.values, kept), 2.5 * threshold)
        is_outlier |= is_off_trend & (leverage > OUTLIERS.high_leverage)
    return OutlierTest(is_outlier, model.mean, sds, threshold)


@dataclass(frozen=True)
class _ResidualTest:
    """The fit of one quantity, against which residuals are tested."""

    fit: Fitted
    near: Neighbours
    kept: np.ndarray
    threshold: float

    def outliers(self, residuals: np.ndarray, sds: np.ndarray) -> np.ndarray:
        """A mask of the rows where residual / sd is beyond the threshold, and nothing explains it."""
        near = self.near
        scores = residuals / sds
        is_outlier = np.zeros(len(near), bool)
        thresholds = np.full(len(near), self.threshold)
        excluded = np.flatnonzero((np.abs(scores) > thresholds) & ~self.kept)
        if len(excluded):
            if len(near) > OUTLIERS.few_rows:
                # In a patch where the instrument failed, only a close match brings a row back.
                kept_share = self.kept[near.of(excluded, 10 * near.dimension)].mean(axis=1)
                is_outlier[excluded] = kept_share < OUTLIERS.failed_patch
            thresholds[excluded] = self._prediction_thresholds(excluded, sds[excluded])
        rows = _isolated(near, scores, thresholds, self.kept)
        is_outlier[rows] |= ~self._are_at_a_front(rows, scores, sds)
        return is_outlier

    def _prediction_thresholds(self, excluded: np.ndarray, sds: np.ndarray) -> np.ndarray:
        """The thresholds of excluded rows, raised by the uncertainty of the fit's prediction there."""
        fit_sds = np.nan_to_num(self.fit.sd(self.near.points[excluded]), nan=np.inf, posinf=np.inf)
        thresholds = self.threshold * np.hypot(1, fit_sds / sds)
        if not self.fit.has_lack_of_fit:
            return thresholds
        # Wrong equations may well misjudge half of the change from the nearest rows.
        values = self.fit.model.rows.values
        change = values[excluded] - values[self.near.of(excluded, 2, self.kept)].mean(axis=1)
        return np.maximum(thresholds, np.abs(change) / 2 / sds)

    def _are_at_a_front(self, rows: np.ndarray, scores: np.ndarray, sds: np.ndarray) -> np.ndarray:
        """Whether a slightly misplaced front explains the residual of each of `rows`.

        It does if the field comes halfway to the row's value close by, and the row's peers are off too.
        Its peers are the nearest rows at which the field is as steep.
        """
        near, means = self.near, self.fit.model.mean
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
        values = np.vstack([self.fit.model.mean[rows], self.fit.mean(points).reshape(-1, len(rows))])
        return np.fmin.reduce(values), np.fmax.reduce(values)


def _isolated(near: Neighbours, scores: np.ndarray, thresholds: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The rows beyond their thresholds whose neighbours do not share their scatter."""

    def beyond_local_scatter(
        rows: np.ndarray, among: np.ndarray, scatter: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        if not len(rows) or among.sum() < 2:
            return rows[:0]
        around = scores[near.of(rows, max(OUTLIERS.neighbourhoods), among)]
        # An sd from n values has a relative standard error of 1 / sqrt(2 n), and is lowered by that.
        estimates = [scatter(around[:, :n]) / (1 + (2 * n) ** -0.5) for n in OUTLIERS.neighbourhoods]
        local_sds = np.maximum(np.max(estimates, axis=0), 1)
        return rows[np.abs(scores[rows]) > thresholds[rows] * local_sds]

    def median_size(around: np.ndarray) -> np.ndarray:
        return np.median(np.abs(around), axis=1)

    # The median size picks the candidates. The RMS of the rows that are no candidates then confirms them.
    rows = np.flatnonzero(np.abs(scores) > thresholds)
    rows = beyond_local_scatter(rows, kept, median_size)
    is_candidate = np.isin(np.arange(len(scores)), rows)
    return beyond_local_scatter(rows, kept & ~is_candidate, rms)


def _stands_out(sizes: np.ndarray, threshold: float) -> np.ndarray:
    """A mask of the largest size, if it is beyond the threshold and well ahead of the next."""
    second_largest = np.sort(sizes)[-2]
    return sizes > max(threshold, OUTLIERS.lead * second_largest)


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
    min_scatter = OUTLIERS.min_noise * np.ptp(values[kept]) + _TINY
    scatter = rms(values[around] - (design @ coefficients)[..., 0]) + min_scatter
    # Amid n neighbours, the intercept has 1 / n of the variance of one value. At an edge it has much more.
    intercept_variances = np.sum(pseudoinverse[:, 0] ** 2, axis=1)
    is_interior = intercept_variances < 2.2 / around.shape[1]
    return (kept & is_interior) * np.abs(values - intercepts) / scatter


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
    if correlation < max(OUTLIERS.min_correlation, two_standard_errors):
        return 0.0
    is_large = signals > np.median(signals)
    return trimmed_rms(sizes[is_large] / signals[is_large], threshold)
