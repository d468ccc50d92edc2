"""A quantity in a solid: on its surface, in cuts through it, and through time."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import FigureBase

from pdeinfer.result.figures.maps import draw_crossing
from pdeinfer.result.figures.marks import draw_dots
from pdeinfer.result.figures.meshes.projection import Projection
from pdeinfer.result.figures.meshes.scene import CUT_PLANES, Scene
from pdeinfer.result.figures.meshes.triangles import node_areas
from pdeinfer.result.figures.panel import WIDTH, Panel, colour_bar, colour_scale
from pdeinfer.result.figures.view import View
from pdeinfer.result.shape import placed

_TIME_FRACTIONS = (0.1, 0.7, 1)


def panels(view: View, scene: Scene, name: str, is_sliced: bool) -> list[Panel]:
    caption = f"{name} on the surface: its mean from two sides, and the half-width of its 95% band."
    panels = [Panel(caption, (WIDTH, 3.9), partial(_draw_surfaces, view, scene, name))]
    if is_sliced:
        panels.append(Panel(f"{name} in three cuts.", (WIDTH, 3.5), partial(_draw_cuts, view, scene, name)))
    if is_sliced and view.dimension > len(scene.space):
        caption = f"{name} on the surface at other times."
        panels.append(Panel(caption, (WIDTH, 3.9), partial(_draw_times, view, scene, name)))
    return panels


def _draw_surfaces(view: View, scene: Scene, name: str, figure: FigureBase) -> None:
    *mean_axes, width_axes = figure.subplots(1, 3)
    table, areas = view.surface_predictions, node_areas(scene.surface)
    mean = table[name].to_numpy()
    scale = colour_scale(mean, areas, "viridis")
    for axes, (side, projection) in zip(mean_axes, scene.projections.items(), strict=True):
        _paint(scene, axes, projection, mean, scale)
        _draw_data(view, scene, name, axes, projection, view.anchor, scale)
        axes.set_title(f"{view.label(name)}{view.cut_title(scene.space, view.anchor)}, {side}")
    colour_bar(mean_axes[-1], scale)

    half_width = (table[f"{name}_high"] - table[f"{name}_low"]).to_numpy() / 2
    scale = colour_scale(half_width, areas, "magma_r")
    _paint(scene, width_axes, scene.front, half_width, scale)
    colour_bar(width_axes, scale)
    width_axes.set_title("half-width of its 95% band")


def _draw_cuts(view: View, scene: Scene, name: str, figure: FigureBase) -> None:
    planes = [(scene.space[first], scene.space[second]) for first, second in CUT_PLANES]
    draw_crossing(view, name, planes, figure)


def _draw_times(view: View, scene: Scene, name: str, figure: FigureBase) -> None:
    time_axis = view.order[-1]
    times = view.stations(time_axis, _TIME_FRACTIONS)
    subplots = figure.subplots(1, len(times), squeeze=False)
    for axes, time in zip(subplots.flat, times, strict=True):
        through = view.anchor.copy()
        through[time_axis] = time
        points = placed(through, view.problem, scene.surface.probes)
        (mean,) = view.evaluate([view.problem.quantities[name]], points, are_inside=True)
        scale = colour_scale(mean, node_areas(scene.surface), "viridis")
        _paint(scene, axes, scene.front, mean, scale)
        _draw_data(view, scene, name, axes, scene.front, through, scale)
        colour_bar(axes, scale)
        axes.set_title(f"{view.label(name)}{view.cut_title(scene.space, through)}")


def _paint(
    scene: Scene, axes: Axes, projection: Projection, values: np.ndarray, scale: ScalarMappable
) -> None:
    colours = scale.to_rgba(projection.interpolate(values))
    has_value = colours[:, 3:] > 0
    scene.draw_surface(axes, projection, np.where(has_value, colours, 1))


def _draw_data(
    view: View,
    scene: Scene,
    name: str,
    axes: Axes,
    projection: Projection,
    through: np.ndarray,
    scale: ScalarMappable,
) -> None:
    """Draw the measurements that are in sight, and near the time of the point `through`."""
    data = view.data_near(name, scene.space, through)
    data = data.where(np.flatnonzero(projection.sees(data.points[:, scene.space])))
    outliers = view.outliers_near(name, scene.space, through)[0][:, scene.space]
    outliers = outliers[projection.sees(outliers)]
    positions = projection.project(data.points[:, scene.space])
    draw_dots(axes, positions[:, :2], data, projection.project(outliers)[:, :2], scale)
