"""Gross outliers, before any fit: the rows that lie far outside the range of their neighbours.

They would spoil the scales and the search. The fit of the other rows then confirms them, or takes them back.
"""

import numpy as np

from pdeinfer.diagnose.options import OUTLIERS, SCREEN
from pdeinfer.numerics.neighbours import Neighbours
from pdeinfer.observe.robust import trimmed_rms

_MANY_ROWS = 5000  # with more, a running median first picks the rows that are worth a careful look
_MAX_GROWTH_STEPS = 12


def screen(near: Neighbours, values: np.ndarray, sds: np.ndarray) -> np.ndarray:
    """A mask of the rows in which any value is a gross outlier.

    `values` and their stated `sds` are [rows, quantities].
    """
    is_few = len(near) <= SCREEN.few_rows
    wanted = 6 * near.dimension + 2
    count = min(wanted if is_few else max(wanted, 16), len(near) - 1)  # of neighbours
    rows = _candidates(near, values)
    around = near.of(rows, count)

    if len(rows) == len(near):
        sample_values, sample_around = values, around
    else:
        sample = np.arange(0, len(near), len(near) // _MANY_ROWS + 1)
        sample_values, sample_around = values[sample], near.of(sample, count)
    local_medians = np.median(values[sample_around[:, :4]], axis=1)
    # An outlier also spoils its neighbours' medians, so up to half of the deviations may be trimmed.
    deviations = sample_values - local_medians
    noise = np.array([trimmed_rms(column, OUTLIERS.min_threshold, 0.5) for column in deviations.T])
    central_spans = np.diff(np.quantile(sample_values, [0.2, 0.8], axis=0), axis=0)[0]
    full_spans = np.ptp(np.quantile(sample_values, [0.04, 0.96], axis=0), axis=0)
    min_gaps = OUTLIERS.min_threshold * np.fmax(np.maximum(noise, OUTLIERS.min_noise * central_spans), sds)

    # The lowest and the highest neighbour may be outliers too, so they are left out of the range.
    ordered = np.sort(values[around], axis=1)
    trim = 1 if count >= 6 else 0
    low, high = ordered[:, trim], ordered[:, -1 - trim]
    factor = 5 if is_few else 1.5
    is_outlier = np.zeros(len(near), bool)
    is_outlier[rows] = _is_outside(values[rows], low, high, factor, min_gaps[rows])
    # Several neighbours may be outliers if they are far beyond the usual range, as -9999 for a lost value is.
    middle_third = ordered[:, count // 3], ordered[:, -1 - count // 3]
    is_outlier[rows] |= _is_outside(values[rows], *middle_third, 10, min_gaps[rows] + 10 * central_spans)
    if is_outlier.sum() >= len(near) / 3:
        return np.zeros(len(near), bool)

    # Confirm each against the whole range of its nearest neighbours that are not outliers.
    flagged = np.flatnonzero(is_outlier)
    if len(flagged):
        others = values[near.of(flagged, count, ~is_outlier)]
        is_outlier[flagged] = _is_outside(
            values[flagged], others.min(axis=1), others.max(axis=1), factor / 2, min_gaps[flagged]
        )
    if is_few:
        return is_outlier
    gross_gaps = np.maximum(min_gaps, SCREEN.gross * full_spans)
    borderline = rows[_is_outside(values[rows], low, high, 0.25, gross_gaps[rows] / 2)]
    return _with_clusters(near, values, gross_gaps, is_outlier, borderline)


def _candidates(near: Neighbours, values: np.ndarray) -> np.ndarray:
    """The rows worth testing. Among many, they are those far from a running median of nearby rows."""
    if len(near) <= _MANY_ROWS:
        return np.arange(len(near))
    from scipy.ndimage import median_filter

    along_path = values[near.order]
    gaps = np.abs(along_path - median_filter(along_path, (7, 1), mode="mirror"))
    is_far = gaps > 3 * np.quantile(gaps, 0.7, axis=0)
    return near.order[is_far.any(axis=1)]


def _is_outside(
    values: np.ndarray, low: np.ndarray, high: np.ndarray, factor: float, min_gaps: np.ndarray
) -> np.ndarray:
    """Whether a row has a value outside [low, high], by over `factor` times that range and its least gap."""
    gaps = np.maximum(values - high, low - values)
    return (gaps > np.maximum(factor * (high - low), min_gaps)).any(axis=1)


def _with_clusters(
    near: Neighbours, values: np.ndarray, min_gaps: np.ndarray, is_outlier: np.ndarray, borderline: np.ndarray
) -> np.ndarray:
    """Add the outliers that mask each other, as they do in a patch where an instrument failed.

    Clusters grow from the known outliers, and from places where several `borderline` rows lie together.
    """

    def failing(rows: np.ndarray) -> np.ndarray:
        """Those of `rows` that fail the normalised median test, which is usual in PIV."""
        others = values[near.of(rows, 5 * near.dimension + 1, ~is_outlier)]
        medians = np.median(others, axis=1, keepdims=True)
        gaps = np.abs(values[rows] - medians[:, 0])
        median_deviations = np.median(np.abs(others - medians), axis=1)
        fails = (gaps > np.maximum(3 * median_deviations, min_gaps[rows])).any(axis=1)
        # A row at a front is spared, because it agrees with the neighbours on its side.
        tolerances = SCREEN.agreement * np.maximum(min_gaps[rows], gaps)
        agrees = (np.abs(others - values[rows, None]) < tolerances[:, None]).all(axis=2)
        return rows[fails & (agrees.sum(axis=1) < 2)]

    seeds = failing(borderline)
    seeds_nearby = np.isin(near.of(seeds, 16 * near.dimension), seeds).sum(axis=1)
    is_outlier[seeds[seeds_nearby >= 2]] = True

    is_suspect = np.zeros(len(near), bool)
    newest = np.flatnonzero(is_outlier)
    for _ in range(_MAX_GROWTH_STEPS):
        if not len(newest) or is_outlier.mean() > SCREEN.max_clustered:
            break
        is_suspect[near.of(newest, 8 * near.dimension)] = True
        suspects = np.flatnonzero(is_suspect & ~is_outlier)
        is_surrounded = is_outlier[near.of(suspects, 10 * near.dimension)].mean(axis=1) > SCREEN.surrounded
        newest = np.union1d(failing(suspects), suspects[is_surrounded])
        is_outlier[newest] = True
    return is_outlier
