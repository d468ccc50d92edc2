"""Each quantity with its band and the data: profiles, maps and slices."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from pdeinfer.model.places import open_points
from pdeinfer.result.figures import flow
from pdeinfer.result.figures.view import WIDTH, Panel, Plane, View, plain
from pdeinfer.result.prediction import predictions

WILD: dict[str, Any] = {"marker": "x", "color": "crimson", "linewidths": 0.8}
_SHARES = (0.1, 0.5, 0.9)
_MOST_LINES, _MOST_MAPS = 16, 3  # experiments that are drawn
_ACROSS = 4


def panels(view: View) -> list[Panel]:
    if not view.problem.has_experiments:
        return _panels(view, view.shown)
    views, found = [View(own) for own in view.record.parts[:_MOST_LINES]], []
    lines = [name for name in view.shown if len(view.axes_of(name)) == 1]
    some = f"the first {len(views)} experiments" if len(views) < len(view.record.parts) else "each experiment"
    for name in lines[: max(2 * _MOST_LINES // len(views), 2)]:
        size = WIDTH, 1 + 2.3 * math.ceil(len(views) / _ACROSS)
        found.append(
            Panel(f"{name} with its 95% band, in {some}.", size, partial(_side_by_side, views, name))
        )
    for own in views[:_MOST_MAPS]:
        for panel in _panels(own, [name for name in own.shown if name not in lines][:3]):
            caption = f"Experiment {own.problem.name}: {panel.caption}"
            found.append(Panel(caption, panel.size, partial(_titled, own.problem.name, panel)))
    return found


def _panels(view: View, names: list[str]) -> list[Panel]:
    found = flow.panels(view) if len(view.names) > 1 and names else []
    for name in names:
        of = view.problem.functions[name].of if name in view.problem.functions else ()
        if len(of) == 1 and of[0] in view.problem.fields:
            caption = f"{name} with its 95% band, over the values that {of[0]} takes."
            found.append(Panel(caption, (WIDTH, 3.6), partial(_against, view, name, of[0])))
        elif len(view.axes_of(name)) == 1:
            found.append(Panel(f"{name} with its 95% band.", (WIDTH, 3.6), partial(_line, view, name)))
        elif view.axes_of(name):
            caption = f"{name}: its mean, the half-width of its 95% band, and profiles."
            found.append(Panel(caption, (WIDTH, 3.7), partial(_plane, view, name)))
            if len(view.names) > 2 and name in (*view.problem.fields, *view.record.data.quantities)[:6]:
                found.append(
                    Panel(f"{name} in three more slices.", (WIDTH, 3.4), partial(_slices, view, name))
                )
    return found


def _titled(title: str, panel: Panel, figure: FigureBase) -> None:
    panel.draw(figure)
    figure.suptitle(plain(title))


def _side_by_side(views: list[View], name: str, figure: FigureBase) -> None:
    shape = math.ceil(len(views) / _ACROSS), min(len(views), _ACROSS)
    places = figure.subplots(*shape, sharey=True, squeeze=False)
    for view, axes in zip(views, places.flat, strict=False):
        if name in view.problem.quantities:
            _curve(view, name, axes, view.line(view.axes_of(name)[0], view.through, 200))
        axes.set_title(plain(view.problem.name), fontsize="medium")
        axes.label_outer()
    for axes in places.flat[len(views) :]:
        axes.remove()


def _band(view: View, name: str, axes: Axes, points: np.ndarray, along: int, colour: str, label: str) -> None:
    table, x = predictions(view.record, points, [name]), points[:, along]
    axes.plot(x, table[name], color=colour, label=label)
    is_alone = len(view.axes_of(name)) == 1
    bounds = table[f"{name}_low"], table[f"{name}_high"]
    axes.fill_between(x, *bounds, color=colour, alpha=0.3, lw=0, label="95% band" if is_alone else None)
    if is_alone and f"{name}_obs_low" in table:
        bounds = table[f"{name}_obs_low"], table[f"{name}_obs_high"]
        axes.fill_between(x, *bounds, color=colour, alpha=0.12, lw=0, label="95% of new measurements")


def _line(view: View, name: str, figure: FigureBase) -> None:
    (along,) = view.axes_of(name)
    x = np.concatenate(
        [own.points[:, along] for own in view.record.data.quantities.values()] or [np.zeros(1)]
    )
    # Measurements that crowd towards zero, as at a wall, are also shown on a logarithmic axis.
    is_graded = x.min() > 0 and np.median(x) < 0.35 * x.max() > 5 * x.min() and not view.is_logarithmic(along)
    for index, axes in enumerate(figure.subplots(1, 1 + is_graded, squeeze=False).flat):
        points = view.line(along, view.through, 500 if len(view.names) == 1 else 100)
        if index:
            points[:, along] = np.geomspace(
                max(x.min() / 3, points[0, along]), points[-1, along], len(points)
            )
        _curve(view, name, axes, points, bool(index))
    axes.legend(frameon=False)


def _against(view: View, name: str, field: str, figure: FigureBase) -> None:
    axes = figure.subplots()
    table = predictions(view.record, open_points(view.problem), [name, field]).sort_values(field)
    axes.plot(table[field], table[name], label="estimate")
    axes.fill_between(
        table[field], table[f"{name}_low"], table[f"{name}_high"], alpha=0.3, lw=0, label="95% band"
    )
    axes.set(xlabel=view.label(field), ylabel=view.label(name))
    axes.legend(frameon=False)


def _curve(view: View, name: str, axes: Axes, points: np.ndarray, is_logarithmic: bool = False) -> None:
    (along,), everywhere = view.axes_of(name), view.order
    rows, (places, wild) = (
        view.marks(name, everywhere, view.through),
        view.wild(name, everywhere, view.through),
    )
    view.set_axis(axes, along)
    if is_logarithmic:
        axes.set_xscale("log")
    _band(view, name, axes, points, along, "C0", "mean")
    if len(rows.values):
        axes.plot(
            rows.points[:, along], rows.values, "k.", ms=6 if len(rows.values) < 300 else 2, label="data"
        )
    if len(wild):
        # One beyond the picture is drawn on its edge.
        axes.set_ylim(axes.get_ylim())
        axes.scatter(
            places[:, along], np.clip(wild, *axes.get_ylim()), label="set aside", clip_on=False, **WILD
        )
    axes.set_ylabel(view.label(name))


def _mean(
    view: View, name: str, axes: Axes, plane: Plane, through: np.ndarray, points: np.ndarray, mean: np.ndarray
) -> None:
    mesh, rows = view.map(axes, plane, points, mean, "viridis"), view.marks(name, plane, through, 500)
    size = float(np.clip(2500 / max(len(rows.values), 1), 8, 30))
    fill = mesh.cmap(mesh.norm(rows.values))
    x, y = rows.points[:, plane].T
    axes.scatter(x, y, s=size, c=fill, edgecolors="k", lw=size / 50, clip_on=False)
    x, y = view.wild(name, plane, through)[0][:, plane].T
    axes.scatter(x, y, s=size, **WILD)
    axes.set_title(f"{view.label(name)}{view.held(plane, through)}")


def _plane(view: View, name: str, figure: FigureBase) -> None:
    (field, has_discrepancy, cuts), (first, second), through = figure.subplots(1, 3), view.plane, view.through
    points, table = view.mapped
    mean = table[name].to_numpy().reshape(points.shape[:2])
    _mean(view, name, field, view.plane, through, points, mean)
    view.map(
        has_discrepancy,
        view.plane,
        points,
        (table[f"{name}_high"] - table[f"{name}_low"]).to_numpy() / 2,
        "magma_r",
    )
    has_discrepancy.set_title("half-width of its 95% band")
    if len(places := view.marks(name, view.plane, through).points) <= 300:
        has_discrepancy.scatter(
            *places[:, view.plane].T, s=12, c="white", edgecolors="k", lw=0.4, clip_on=False
        )

    # Profiles run along lines of sensors; or else in space, and the way in which the field changes most.
    few = [0 < len(set(places[:, axis])) <= min(8, len(places) / 3) for axis in (second, first)]
    change = [np.nan_to_num(np.abs(np.diff(mean, axis=k))).max(axis=k).max() for k in (1, 0)]
    is_first = few[0] if few[0] != few[1] else view.names[second] == "t" or change[0] >= change[1]
    _profiles(view, name, cuts, *((first, second) if is_first else (second, first)))


def _profiles(view: View, name: str, axes: Axes, along: int, across: int) -> None:
    for index, at in enumerate(view.stations(across, _SHARES, name)):
        through, colour = view.through.copy(), f"C{index}"
        through[across] = at
        _band(
            view,
            name,
            axes,
            view.line(along, through, 250),
            along,
            colour,
            f"{view.names[across]} = {at:.4g}",
        )
        rows = view.marks(name, [along], through, 300)
        axes.plot(rows.points[:, along], rows.values, ".", color=colour, ms=5 if len(rows.values) < 50 else 3)
    view.set_axis(axes, along)
    axes.margins(y=0.1)
    axes.set_title(f"95% bands{', with nearby data' * (name in view.record.data.quantities)}")
    axes.legend(frameon=False)


def _slices(view: View, name: str, figure: FigureBase) -> None:
    """Along a third coordinate. With four, the other two planes of space, and the first one at the end."""
    cuts = []
    if len(view.names) == 4:
        cuts = [((a, b), view.through) for a, b in itertools.combinations(view.order[:3], 2)][1:]
    for at in view.stations(view.order[-1], [1] if cuts else [0, 0.7, 1]):
        through = view.through.copy()
        through[view.order[-1]] = at
        cuts.append((view.plane, through))
    for axes, (plane, through) in zip(figure.subplots(1, len(cuts), squeeze=False).flat, cuts, strict=True):
        points = view.grid(plane, through, 50)
        mean = view.centre([view.problem.quantities[name]], points)
        _mean(view, name, axes, plane, through, points, mean[0])
