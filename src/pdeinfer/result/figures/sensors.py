"""Each sensor's history, with its fit, its bands and its residuals."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from pdeinfer.data.series import Series
from pdeinfer.data.table import NO_SENSOR, UNCENSORED, Readings
from pdeinfer.result.figures.marks import draw_outliers, draw_values, set_log_values, spans_decades
from pdeinfer.result.figures.panel import WIDTH, Panel, escaped
from pdeinfer.result.figures.view import View
from pdeinfer.result.prediction import predictions

MAX_HISTORIES = 16
_MAX_COLUMNS = 4
_MIN_TIMES = 3  # distinct ones, in a history
_MAX_READINGS = 600  # drawn of one history
_CURVE_POINTS = 150
_MIN_LOG_RATIO = 0.01  # that an axis of ratios spans
_MAX_NAME = 30  # characters of a name in a title
_HEIGHTS = (2.1, 0.9)  # of a history and of its residuals, in inches


@dataclass(frozen=True)
class _History:
    """The readings of one sensor in one experiment, in the order of time."""

    name: str  # of the quantity
    rows: Readings
    axis: int  # the index of the coordinate that orders them

    @property
    def times(self) -> np.ndarray:
        return self.rows.points[:, self.axis]

    @property
    def sensor(self) -> int:
        return NO_SENSOR if self.rows.sensor is None else int(self.rows.sensor[0])

    @property
    def is_moving(self) -> bool:
        return not self.is_here(self.rows.points).all()

    def is_here(self, points: np.ndarray) -> np.ndarray:
        """Mark the points that have the place and the experiment of the first reading."""
        return np.delete(points == self.rows.points[0], self.axis, axis=1).all(axis=1)


def panels(view: View) -> list[Panel]:
    histories, total = _histories(view)
    if not histories:
        return []
    caption = (
        "Each sensor's readings, with the fit, its 95% band and the paler band for a new reading. "
        "Below each are its residuals."
    )
    if total > len(histories):
        caption += f" These are {len(histories)} of {total:,} series, and the others are left out."
    if any(len(history.times) > _MAX_READINGS for history in histories):
        caption += f" Of a long series, {_MAX_READINGS} readings are drawn."
    if any(history.rows.is_censored.any() for history in histories):
        caption += " A triangle is a limit of detection, and points to where the reading lies."
    rows = math.ceil(len(histories) / _MAX_COLUMNS)
    columns = math.ceil(len(histories) / rows)
    return [Panel(caption, (WIDTH, 0.3 + rows * sum(_HEIGHTS)), partial(_draw, view, histories, columns))]


def _histories(view: View) -> tuple[list[_History], int]:
    """Return the histories to draw, and the number that there are.

    The quantities share the places equally, and each spreads its own evenly over its sensors.
    """
    axis = view.problem.series_axis
    if axis is None:
        return [], 0
    measured = view.record.data.quantities
    series = {name: _drawable_series(view, name) for name in measured}
    ranges = {name: _long_ranges(each) for name, each in series.items()}
    turns = itertools.zip_longest(*([name] * min(len(ranges[name]), MAX_HISTORIES) for name in measured))
    chosen = [name for name in itertools.chain(*turns) if name][:MAX_HISTORIES]
    histories = []
    for name, rows in measured.items():
        for start, end in ranges[name][_spread(len(ranges[name]), chosen.count(name))]:
            histories.append(_History(name, rows.where(series[name].order[start:end]), axis))
    return histories, sum(map(len, ranges.values()))


def _drawable_series(view: View, name: str) -> Series:
    """A sensor that reads several places at once, as a camera does, has a history at each of them."""
    rows, series = view.record.data.quantities[name], view.series[name]
    if rows.sensor is None:
        return series
    has_moved = np.diff(rows.points[series.order], axis=0).any(axis=1)
    is_simultaneous = has_moved & (series.gaps[1:] == 0)
    is_spread_out = np.isin(rows.sensor, rows.sensor[series.order[1:][is_simultaneous]])
    if not is_spread_out.any():
        return series
    return Series.of(view.problem, replace(rows, sensor=np.where(is_spread_out, NO_SENSOR, rows.sensor)))


def _long_ranges(series: Series) -> np.ndarray:
    """Return the start and the end, among the sorted rows, of each series that is long enough to draw."""
    starts = np.flatnonzero(series.is_first)
    ends = np.append(starts[1:], len(series))
    distinct_times = np.add.reduceat((series.gaps > 0).astype(int), starts)
    return np.column_stack([starts, ends])[distinct_times >= _MIN_TIMES]


def _spread(length: int, count: int) -> np.ndarray:
    """Return at most `count` positions, evenly spread from the first to the last."""
    return np.linspace(0, length - 1, min(count, length)).round().astype(int)


def _draw(view: View, histories: list[_History], columns: int, figure: FigureBase) -> None:
    rows = math.ceil(len(histories) / columns)
    grid = figure.add_gridspec(2 * rows, columns, height_ratios=_HEIGHTS * rows)
    for index, history in enumerate(histories):
        row, column = divmod(index, columns)
        upper = figure.add_subplot(grid[2 * row, column])
        lower = figure.add_subplot(grid[2 * row + 1, column], sharex=upper)
        _draw_history(view, history, upper, lower)


def _draw_history(view: View, history: _History, upper: Axes, lower: Axes) -> None:
    name, axis = history.name, history.axis
    rows = history.rows.where(_spread(len(history.times), _MAX_READINGS))
    times, values = rows.points[:, axis], rows.values
    is_log_time = spans_decades(times)
    points = np.vstack([rows.points, _points_between(history, is_log_time)])
    table = predictions(view.record, points, [name])
    fitted = table[name].to_numpy()[: len(values)]
    curve = table.iloc[np.argsort(points[:, axis], kind="stable")]
    curve_times, mean = np.sort(points[:, axis]), curve[name].to_numpy()

    marker_size = 5 if len(values) < 150 else 2
    upper.plot(curve_times, mean, "C0", lw=1.2, zorder=3)
    _draw_bands(upper, curve_times, curve, name)
    draw_values(upper, times, values, rows.sides, marker_size)
    if spans_decades(values) and (mean > 0).all():
        set_log_values(upper, values)
        _draw_bands(lower, curve_times, curve.filter(_band_columns(name)).div(mean, axis=0), name)
        _draw_ratios(lower, times, values / fitted, rows.sides, marker_size)
    else:
        _draw_bands(lower, curve_times, curve.filter(_band_columns(name)).sub(mean, axis=0), name)
        draw_values(lower, times, values - fitted, rows.sides, marker_size)
        lower.axhline(0, color="C0", lw=0.8)
        lower.set_ylabel("residual")
    draw_outliers(upper, *_outliers(view, history))

    view.set_axis(lower, axis, is_logarithmic=is_log_time)
    upper.tick_params(labelbottom=False, which="both")
    upper.set_ylabel(view.label(name))
    title = _title(view, history)
    is_wide = max(map(len, title.splitlines())) > _MAX_NAME
    upper.set_title(escaped(title), fontsize="small" if is_wide else "medium")


def _points_between(history: _History, is_log_time: bool) -> np.ndarray:
    """Return more points for a smooth curve. Where a sensor moves, only its readings tell where it was."""
    points = np.tile(history.rows.points[0], (0 if history.is_moving else _CURVE_POINTS, 1))
    spaced = np.geomspace if is_log_time else np.linspace
    points[:, history.axis] = spaced(history.times[0], history.times[-1], len(points))
    return points


def _band_columns(name: str) -> list[str]:
    return [name + suffix for suffix in ("_low", "_high", "_obs_low", "_obs_high")]


def _draw_bands(axes: Axes, times: np.ndarray, table: pd.DataFrame, name: str) -> None:
    low, high, new_low, new_high = (table[column] for column in _band_columns(name))
    axes.fill_between(times, low, high, color="C0", alpha=0.3, lw=0)
    axes.fill_between(times, new_low, new_high, color="C0", alpha=0.12, lw=0)


def _draw_ratios(axes: Axes, times: np.ndarray, ratios: np.ndarray, sides: np.ndarray, size: float) -> None:
    """Draw measured over fitted, which is the residual on a logarithmic axis."""
    widest = np.abs(np.log(ratios[sides == UNCENSORED])).max(initial=_MIN_LOG_RATIO)
    # The fit may lie decades past a limit of detection, which is then drawn near the edge.
    draw_values(axes, times, np.clip(ratios, *np.exp([-1.2 * widest, 1.2 * widest])), sides, size)
    axes.axhline(1, color="C0", lw=0.8)
    axes.set(ylim=np.exp([-1.4 * widest, 1.4 * widest]), yscale="log", ylabel="data / fit")
    ticks = np.exp([-widest, 0, widest])
    axes.set_yticks(ticks, [f"{tick:.3g}" for tick in ticks])
    axes.set_yticks([], minor=True)


def _outliers(view: View, history: _History) -> tuple[np.ndarray, np.ndarray]:
    """Return the times and values of its outliers. They have a place, but not the name of a sensor."""
    outliers = [outlier for outlier in view.record.findings.set_aside if outlier.quantity == history.name]
    points = np.reshape([outlier.point for outlier in outliers], (-1, history.rows.points.shape[1]))
    values = np.array([outlier.value for outlier in outliers])
    is_its_own = history.is_here(points) & (history.sensor == NO_SENSOR)
    return points[is_its_own, history.axis], values[is_its_own]


def _title(view: View, history: _History) -> str:
    """Return text such as "T at x = 0.2, sensor A, experiment hot"."""
    point = history.rows.points[0]
    title = history.name
    fixed = [axis for axis in view.axes_of(history.name) if axis != history.axis]
    if fixed and not history.is_moving:
        title += " at " + ", ".join(f"{view.coordinates[axis]} = {point[axis]:.4g}" for axis in fixed)
    labels = []
    if history.sensor != NO_SENSOR:
        labels.append(f"sensor {view.record.data.sensors[history.sensor][:_MAX_NAME]}")
    if view.problem.has_experiments:
        labels.append(f"experiment {view.problem.experiments[int(point[-1])].name[:_MAX_NAME]}")
    separator = ", " if title == history.name else "\n"
    return separator.join(filter(None, [title, ", ".join(labels)]))
