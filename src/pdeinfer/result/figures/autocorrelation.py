"""The sample autocorrelation of the residuals along each sensor's readings, pooled over the sensors."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.series import Series
from pdeinfer.data.table import Readings
from pdeinfer.observe.likelihood import Z95
from pdeinfer.observe.noise import observation_model
from pdeinfer.result.figures.panel import WIDTH, Panel
from pdeinfer.result.figures.view import MAX_QUANTITIES, View
from pdeinfer.result.prediction import predictions
from pdeinfer.result.record import Record
from pdeinfer.result.residuals import MAX_ROWS

_MAX_LAG = 40
_MIN_PAIRS = 8  # at a lag that is drawn
_MIN_SHARE_OF_PAIRS = 2 / 3  # of those at the first lag
_STRETCHES = 10  # of consecutive rows, which stand for data that has too many
_COLUMNS = 4


@dataclass(frozen=True)
class _Correlogram:
    """The autocorrelation of one quantity's residuals at the lags 1, 2, ..., counted in readings."""

    name: str
    pairs: np.ndarray  # their number at each lag
    raw: np.ndarray
    whitened: np.ndarray | None  # None if the errors were taken to be independent
    step: float  # the median time between readings


def panels(view: View) -> list[Panel]:
    names = list(view.record.data.quantities)[:MAX_QUANTITIES]
    correlograms = [correlogram for name in names if (correlogram := _correlogram(view, name))]
    if not correlograms:
        return []
    caption = (
        "The autocorrelation of the residuals along each sensor's readings. "
        "Independent noise stays within the grey band at 95% of the lags."
    )
    if any(correlogram.whitened is not None for correlogram in correlograms):
        caption += " So should the whitened residuals, from which the fitted correlation is removed."
    if len(names) < len(view.record.data.quantities):
        caption += f" Only the first {len(names)} quantities are drawn."
    columns = min(len(correlograms), _COLUMNS)
    size = (WIDTH * min(columns + 1, _COLUMNS) / _COLUMNS, 3.0 * math.ceil(len(correlograms) / columns))
    return [Panel(caption, size, partial(_draw, view, correlograms, columns))]


def _lagged_means(values: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean product of two values of one run at each lag from 0, and the number of those pairs.

    Values that are NaN form no pair. No mean is removed, so a sensor's offset shows at every lag.
    """
    means, counts = np.zeros(_MAX_LAG + 1), np.zeros(_MAX_LAG + 1, int)
    for lag in range(min(_MAX_LAG + 1, len(values))):
        end = len(values) - lag
        products = (values[lag:] * values[:end])[runs[lag:] == runs[:end]]
        counts[lag] = np.isfinite(products).sum()
        means[lag] = np.nansum(products) / max(counts[lag], 1)
    return means, counts


def _correlogram(view: View, name: str) -> _Correlogram | None:
    """Return None if the series are too short to have one."""
    record, series = view.record, view.series[name]
    gaps = series.gaps[np.isfinite(series.gaps) & (series.gaps > 0)]
    if len(gaps) < _MIN_PAIRS:
        return None
    chosen, runs = _stretches(series)
    rows = record.data.quantities[name].where(series.order[chosen])
    raw, whitened = _residuals(record, name, rows)
    means, pairs = _lagged_means(raw, runs)
    has_enough = pairs[1:] >= max(_MIN_PAIRS, _MIN_SHARE_OF_PAIRS * pairs[1])
    if not has_enough[0] or not means[0] > 0:
        return None
    lags = slice(1, 1 + int(np.cumprod(has_enough).sum()))
    of_whitened = None
    if whitened is not None:
        whitened_means, _ = _lagged_means(whitened, runs)
        of_whitened = whitened_means[lags] / whitened_means[0]
    return _Correlogram(name, pairs[lags], means[lags] / means[0], of_whitened, float(np.median(gaps)))


def _residuals(record: Record, name: str, rows: Readings) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the residuals over their own sds, and whitened if the errors are correlated.

    A censored row has none, and nor does one without noise.
    """
    errors, findings = record.data.errors_of(name), record.findings
    fitted = predictions(record, rows.points, [name])[name].to_numpy()

    def standardised(errors: ErrorModel) -> np.ndarray:
        sd = findings.noise.get(name, 0)
        with np.errstate(all="ignore"):
            model = observation_model(record.problem, rows, errors, fitted, values=findings.estimates, sd=sd)
            residuals = model.standardised
        return np.where(rows.is_censored | ~np.isfinite(residuals), np.nan, residuals)

    raw = rows.values - fitted if errors.cumulative else standardised(errors.independent)
    return raw, standardised(errors) if errors.is_correlated or errors.cumulative else None


def _stretches(series: Series) -> tuple[np.ndarray, np.ndarray]:
    """Return positions among the sorted rows, and for each the number of its unbroken run in one series."""
    chosen = np.arange(len(series))
    if len(series) > MAX_ROWS:
        length = MAX_ROWS // _STRETCHES
        starts = np.linspace(0, len(series) - length, _STRETCHES).astype(int)
        chosen = np.add.outer(starts, np.arange(length)).ravel()
    is_break = series.is_first[chosen] | (np.diff(chosen, prepend=-1) != 1)
    return chosen, np.cumsum(is_break)


def _draw(view: View, correlograms: list[_Correlogram], columns: int, figure: FigureBase) -> None:
    rows = math.ceil(len(correlograms) / columns)
    for index, correlogram in enumerate(correlograms):
        _draw_correlogram(view, correlogram, figure.add_subplot(rows, columns, index + 1))


def _draw_correlogram(view: View, correlogram: _Correlogram, axes: Axes) -> None:
    lags = np.arange(1, len(correlogram.pairs) + 1)
    edges = np.arange(len(lags) + 1) + 0.5
    half_width = Z95 / np.sqrt(correlogram.pairs)
    axes.stairs(half_width, edges, baseline=-half_width, fill=True, color="k", alpha=0.1, lw=0)
    axes.axhline(0, color="k", lw=0.8)
    axes.plot(lags, correlogram.raw, "o-", ms=3, lw=1, label="residuals")
    if correlogram.whitened is not None:
        axes.plot(lags, correlogram.whitened, "s-", ms=3, lw=1, label="whitened")
        axes.legend(frameon=False)
    assert view.problem.series_axis is not None
    time = view.label(view.coordinates[view.problem.series_axis])
    axes.set_xlabel(f"lag in readings\nmedian step in {time}: {correlogram.step:.2g}")
    axes.set(title=f"autocorrelation of {correlogram.name}", xlim=(edges[0], edges[-1]))
    axes.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)  # type: ignore[call-arg]
