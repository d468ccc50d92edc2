"""Each quantity with its band and the data: profiles, maps and slices."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from pdeinfer.result.figures import flow, solids
from pdeinfer.result.figures.maps import draw_map, draw_mean, draw_slices
from pdeinfer.result.figures.marks import (
    draw_outliers,
    draw_values,
    set_log_values,
    spans_decades,
)
from pdeinfer.result.figures.panel import WIDTH, Panel, escaped
from pdeinfer.result.figures.sections import Plane
from pdeinfer.result.figures.view import View
from pdeinfer.result.prediction import predictions

_PROFILE_FRACTIONS = (0.1, 0.5, 0.9)
_COLUMNS = 4
_WIDE = 2.2  # the aspect ratio from which maps side by side would be too small
_MAX_EXPERIMENTS_AS_CURVES = 16
_MAX_EXPERIMENTS_AS_MAPS = 3
_MAX_MAPS_PER_EXPERIMENT = 3
_MAX_CURVES = 32  # over all experiments and quantities
_MAX_SLICED_QUANTITIES = 6


def panels(view: View) -> list[Panel]:
    if view.problem.has_experiments:
        return _panels_of_experiments(view)
    return _panels_of_quantities(view, view.shown)


def _panels_of_experiments(view: View) -> list[Panel]:
    """Return the experiments' curves side by side, and then the maps of the first few."""
    parts = view.record.parts
    views = [View(part) for part in parts[:_MAX_EXPERIMENTS_AS_CURVES]]
    curve_names = [name for name in view.shown if len(view.axes_of(name)) == 1]
    which = f"the first {len(views)} experiments" if len(views) < len(parts) else "each experiment"
    size = (WIDTH, 1 + 2.3 * math.ceil(len(views) / _COLUMNS))
    panels = []
    for name in curve_names[: _MAX_CURVES // len(views)]:
        caption = f"{name} with its 95% band, in {which}."
        panels.append(
            Panel(caption, size, partial(_draw_side_by_side, views, name, _values_over_decades(view, name)))
        )
    for experiment in views[:_MAX_EXPERIMENTS_AS_MAPS]:
        title = experiment.problem.name
        map_names = [name for name in experiment.shown if name not in curve_names]
        for panel in _panels_of_quantities(experiment, map_names[:_MAX_MAPS_PER_EXPERIMENT]):
            caption = f"Experiment {title}: {panel.caption}"
            panels.append(Panel(caption, panel.size, partial(_draw_with_title, title, panel)))
    return panels


def _panels_of_quantities(view: View, names: list[str]) -> list[Panel]:
    problem = view.problem
    panels = flow.panels(view) if view.dimension > 1 and names else []
    sliced = (*problem.fields, *view.record.data.quantities)[:_MAX_SLICED_QUANTITIES]
    for name in names:
        arguments = problem.functions[name].of if name in problem.functions else ()
        if len(arguments) == 1 and arguments[0] in problem.fields:
            field = arguments[0]
            caption = f"{name} with its 95% band, over the values that {field} takes."
            panels.append(Panel(caption, (WIDTH, 3.6), partial(_draw_against_field, view, name, field)))
        elif len(view.axes_of(name)) == 1:
            caption = f"{name} with its 95% band."
            panels.append(Panel(caption, (WIDTH, 3.6), partial(_draw_line, view, name)))
        elif view.scene and view.scene.is_solid and set(view.scene.space) <= set(view.axes_of(name)):
            panels += solids.panels(view, view.scene, name, is_sliced=name in (*sliced, *problem.functions))
        elif view.axes_of(name):
            caption = f"{name}: its mean, the half-width of its 95% band, and profiles."
            panels.append(Panel(caption, _plane_size(view), partial(_draw_plane, view, name)))
            if (view.dimension > 2 and name in sliced) or len(arguments) == 3:
                caption = f"{name} in three more slices."
                panels.append(Panel(caption, (WIDTH, 3.4), partial(_draw_slices, view, name)))
    return panels


def _draw_with_title(title: str, panel: Panel, figure: FigureBase) -> None:
    panel.draw(figure)
    figure.suptitle(escaped(title))


def _draw_side_by_side(
    views: list[View], name: str, log_values: np.ndarray | None, figure: FigureBase
) -> None:
    rows = math.ceil(len(views) / _COLUMNS)
    subplots = figure.subplots(rows, min(len(views), _COLUMNS), sharey=True, squeeze=False)
    for view, axes in zip(views, subplots.flat, strict=False):
        if name in view.problem.quantities:
            points = view.line(view.axes_of(name)[0], view.anchor, 200)
            _draw_curve(view, name, axes, points, log_values)
        axes.set_title(escaped(view.problem.name), fontsize="medium")
        axes.label_outer()
    for axes in subplots.flat[len(views) :]:
        axes.remove()


def _draw_band(
    view: View, name: str, axes: Axes, points: np.ndarray, along: int, colour: str, label: str
) -> None:
    """Draw the mean and its band. A quantity of one coordinate also gets the band for new measurements."""
    table = predictions(view.record, points, [name])
    x = points[:, along]
    is_only_curve = len(view.axes_of(name)) == 1
    axes.plot(x, table[name], color=colour, label=label)
    low, high = table[f"{name}_low"], table[f"{name}_high"]
    axes.fill_between(
        x, low, high, color=colour, alpha=0.3, lw=0, label="95% band" if is_only_curve else None
    )
    if is_only_curve and f"{name}_obs_low" in table:
        low, high = table[f"{name}_obs_low"], table[f"{name}_obs_high"]
        axes.fill_between(x, low, high, color=colour, alpha=0.12, lw=0, label="95% of new measurements")


def _draw_line(view: View, name: str, figure: FigureBase) -> None:
    """Draw a quantity of one coordinate. Data that crowds towards zero also gets a logarithmic axis."""
    (along,) = view.axes_of(name)
    points = view.line(along, view.anchor, 500 if view.dimension == 1 else 100)
    columns = [readings.points[:, along] for readings in view.record.data.quantities.values()]
    positions = np.concatenate(columns) if columns else np.zeros(1)
    log_values = _values_over_decades(view, name)
    if _crowds_towards_zero(positions) and not view.is_logarithmic(along):
        linear_axes, axes = figure.subplots(1, 2, squeeze=False)[0]
        _draw_curve(view, name, linear_axes, points, log_values)
        start = max(positions.min() / 3, points[0, along])
        log_points = points.copy()
        log_points[:, along] = np.geomspace(start, points[-1, along], len(points))
        _draw_curve(view, name, axes, log_points, log_values, is_logarithmic=True)
    else:
        axes = figure.subplots()
        _draw_curve(view, name, axes, points, log_values)
    axes.legend(frameon=False)


def _crowds_towards_zero(positions: np.ndarray) -> bool:
    """Return whether the positions are positive and mostly small, as in a traverse from a wall."""
    small = 0.35 * positions.max()
    return bool(positions.min() > 0 and np.median(positions) < small and 5 * positions.min() < small)


def _draw_against_field(view: View, name: str, field: str, figure: FigureBase) -> None:
    axes = figure.subplots()
    table = predictions(view.record, view.problem.extent.probes(), [name, field]).sort_values(field)
    axes.plot(table[field], table[name], label="estimate")
    low, high = table[f"{name}_low"], table[f"{name}_high"]
    axes.fill_between(table[field], low, high, alpha=0.3, lw=0, label="95% band")
    axes.set(xlabel=view.label(field), ylabel=view.label(name))
    axes.legend(frameon=False)


def _values_over_decades(view: View, name: str) -> np.ndarray | None:
    """Return the measured values of a quantity, if they need a logarithmic axis."""
    rows = view.record.data.quantities.get(name)
    return rows.values if rows is not None and spans_decades(rows.values) else None


def _draw_curve(
    view: View,
    name: str,
    axes: Axes,
    points: np.ndarray,
    log_values: np.ndarray | None,
    is_logarithmic: bool = False,
) -> None:
    """Draw a quantity of one coordinate, with all its data and outliers.

    With `log_values`, the vertical axis is logarithmic and spans them.
    """
    (along,) = view.axes_of(name)
    data = view.data_near(name, view.order, view.anchor)
    outlier_points, outlier_values = view.outliers_near(name, view.order, view.anchor)
    view.set_axis(axes, along, is_logarithmic=is_logarithmic)
    _draw_band(view, name, axes, points, along, "C0", "mean")
    marker_size = 6 if len(data.values) < 300 else 2
    draw_values(axes, data.points[:, along], data.values, data.sides, marker_size, is_labelled=True)
    if log_values is not None:
        set_log_values(axes, log_values)
    draw_outliers(axes, outlier_points[:, along], outlier_values)
    axes.set_ylabel(view.label(name))


def _is_wide(view: View) -> bool:
    return view.is_to_scale(view.plane) and view.aspect_ratio(view.plane) > _WIDE


def _plane_size(view: View) -> tuple[float, float]:
    """The two maps of a wide shape are one above the other."""
    return WIDTH, max(3.7, 1.8 + WIDTH / view.aspect_ratio(view.plane)) if _is_wide(view) else 3.7


def _draw_plane(view: View, name: str, figure: FigureBase) -> None:
    subplots = figure.subplot_mosaic("mmp;wwp" if _is_wide(view) else "mwp")
    mean_axes, width_axes, profile_axes = (subplots[key] for key in "mwp")
    section, table = view.plane_predictions
    mean = table[name].to_numpy()
    draw_mean(view, name, mean_axes, section, view.anchor, mean)

    half_width = (table[f"{name}_high"] - table[f"{name}_low"]).to_numpy() / 2
    draw_map(view, width_axes, section, half_width, "magma_r")
    width_axes.set_title("half-width of its 95% band")
    sensors = view.data_near(name, view.plane, view.anchor).points
    if len(sensors) <= 300:
        x, y = sensors[:, view.plane].T
        width_axes.scatter(x, y, s=12, c="white", edgecolors="k", lw=0.4, clip_on=False, zorder=3)

    along = _profile_axis(view, sensors, section.steepest_axis(mean))
    (across,) = set(view.plane) - {along}
    _draw_profiles(view, name, profile_axes, along, across)


def _profile_axis(view: View, sensors: np.ndarray, steepest: int) -> int:
    """Choose a direction: along lines of sensors, else in space, else where the mean is steepest."""
    horizontal, vertical = view.plane
    are_in_rows = _has_few_values(sensors[:, vertical])
    are_in_columns = _has_few_values(sensors[:, horizontal])
    if are_in_rows != are_in_columns:
        return horizontal if are_in_rows else vertical
    return horizontal if view.coordinates[vertical] == "t" else steepest


def _has_few_values(positions: np.ndarray) -> bool:
    return 0 < len(set(positions)) <= min(8, len(positions) / 3)


def _draw_profiles(view: View, name: str, axes: Axes, along: int, across: int) -> None:
    for index, station in enumerate(view.stations(across, _PROFILE_FRACTIONS, name)):
        colour = f"C{index}"
        through = view.anchor.copy()
        through[across] = station
        label = f"{view.coordinates[across]} = {station:.4g}"
        _draw_band(view, name, axes, view.line(along, through, 250), along, colour, label)
        data = view.data_near(name, [along], through, 300)
        marker_size = 5 if len(data.values) < 50 else 3
        draw_values(axes, data.points[:, along], data.values, data.sides, marker_size, colour)
    view.set_axis(axes, along)
    axes.margins(y=0.1)
    axes.set_title("95% bands, with nearby data" if name in view.record.data.quantities else "95% bands")
    axes.legend(frameon=False)


def _draw_slices(view: View, name: str, figure: FigureBase) -> None:
    """Draw the main plane at three values of the last coordinate.

    With four coordinates, draw the other two planes of space, and the main plane at the last one's end.
    """
    cuts: list[tuple[Plane, np.ndarray]] = []
    fractions = [0, 0.7, 1]
    if view.dimension == 4:
        first, second, third = view.order[:3]
        cuts = [((first, third), view.anchor), ((second, third), view.anchor)]
        fractions = [1]
    last = view.order[-1]
    for station in view.stations(last, fractions):
        through = view.anchor.copy()
        through[last] = station
        cuts.append((view.plane, through))
    draw_slices(view, name, cuts, figure)
