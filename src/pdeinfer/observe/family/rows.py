"""Which rows tell of the errors, and which are pinned at a limit."""

from dataclasses import replace

import numpy as np

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.series import Series
from pdeinfer.data.table import ABOVE, BELOW, UNCENSORED, Readings
from pdeinfer.observe.errors.counts import are_counts
from pdeinfer.observe.model import ObservationModel

_MIN_PINNED = 3  # rows at the extreme, and that many times as many as have any other value
_RUN = 125  # rows


def pinned(errors: ErrorModel, rows: Readings, mean: np.ndarray, numerical_error: float) -> ErrorModel:
    """Add the extremes at which many rows have the very same value, as those of a saturated sensor do.

    Rows that the fit matches to within the data's resolution are not pinned: they lie on a boundary or
    a plateau. Nor are counts of zero, or the end of a running total.
    """
    levels, ties = np.unique(rows.values[~rows.is_censored], return_counts=True)
    if len(levels) <= _MIN_PINNED or errors.cumulative or errors.kind == "counts":
        return errors
    tolerance = max(np.diff(levels).min(), numerical_error)

    def limit(end: int) -> float | None:
        level = float(levels[end])
        is_run = ties[end] >= _MIN_PINNED * ties[1:-1].max()
        is_matched = np.abs(mean[rows.values == level] - level).max() <= tolerance
        is_no_count = level == 0 and are_counts(levels)
        return level if is_run and not (is_matched or is_no_count) else None

    below = limit(0) if errors.below is None else errors.below
    above = limit(-1) if errors.above is None else errors.above
    return replace(errors, below=below, above=above)


def with_errors(rows: Readings, errors: ErrorModel, mean: np.ndarray) -> Readings:
    """The rows with the sizes of their errors taken at `mean`, and those that are pinned censored."""
    if errors.below is not None or errors.above is not None:
        censoring = np.full(len(mean), UNCENSORED, np.int8) if rows.censoring is None else rows.censoring
        censoring = np.where(rows.values == errors.below, BELOW, censoring)
        censoring = np.where(rows.values == errors.above, ABOVE, censoring)
        rows = replace(rows, censoring=censoring)
    is_needed = errors.power or errors.kind != "gaussian" or errors.cumulative or rows.is_censored.any()
    return replace(rows, signal=mean if is_needed else None)


def are_exact(model: ObservationModel, numerical_error: float) -> np.ndarray:
    """A mask of the rows that were not measured but known, such as an initial value of zero."""
    values = model.rows.values
    if are_counts(values):
        return np.zeros(len(values), bool)
    return (values == np.round(values)) & (np.abs(values - model.mean) <= numerical_error)


def in_runs(series: Series, most: int) -> np.ndarray:
    """The positions of at most `most` rows. They come in evenly spread runs, which show any memory."""
    if len(series) <= most:
        return np.arange(len(series))
    runs = max(most // _RUN, 2)
    length = most // runs
    starts = np.linspace(0, len(series) - length, runs).astype(int)
    return series.order[(starts[:, None] + np.arange(length)).ravel()]
