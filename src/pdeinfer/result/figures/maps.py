"""Maps of a quantity on planes, with the data near them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import FigureBase

from pdeinfer.result.figures.marks import draw_dots
from pdeinfer.result.figures.panel import colour_bar, colour_scale
from pdeinfer.result.figures.sections import Plane, Section
from pdeinfer.result.figures.view import View

_MAX_DOTS = 500


def draw_map(view: View, axes: Axes, section: Section, values: np.ndarray, colours: str) -> ScalarMappable:
    """Draw values on a section, in the colour map `colours`, with a colour bar."""
    scale = colour_scale(values, section.areas, colours)
    view.set_plane(axes, section.plane)
    section.paint(axes, values, scale)
    colour_bar(axes, scale)
    return scale


def draw_mean(
    view: View, name: str, axes: Axes, section: Section, through: np.ndarray, mean: np.ndarray
) -> None:
    scale = draw_map(view, axes, section, mean, "viridis")
    _draw_data(view, name, axes, section.plane, through, scale)


def draw_slices(view: View, name: str, cuts: Sequence[tuple[Plane, np.ndarray]], figure: FigureBase) -> None:
    """Draw the mean on some planes, each through its point."""
    subplots = figure.subplots(1, len(cuts), squeeze=False)
    for axes, (plane, through) in zip(subplots.flat, cuts, strict=True):
        section = view.section(plane, through, 50)
        draw_mean(view, name, axes, section, through, _mean(view, name, section))


def draw_crossing(view: View, name: str, planes: Sequence[Plane], figure: FigureBase) -> None:
    """Draw the mean on some planes through the anchor, all in the same colours."""
    sections = [view.section(plane, view.anchor) for plane in planes]
    means = [_mean(view, name, section) for section in sections]
    areas = [section.areas for section in sections]
    scale = colour_scale(np.concatenate(means), np.concatenate(areas), "viridis")
    subplots = figure.subplots(1, len(planes), squeeze=False)[0]
    for axes, section, mean in zip(subplots, sections, means, strict=True):
        view.set_plane(axes, section.plane)
        section.paint(axes, mean, scale)
        _draw_data(view, name, axes, section.plane, view.anchor, scale)
    highest = np.argmin([view.aspect_ratio(plane) for plane in planes])
    colour_bar(subplots[highest], scale)


def _mean(view: View, name: str, section: Section) -> np.ndarray:
    return view.evaluate([view.problem.quantities[name]], section.points, section.is_inside)[0]


def _draw_data(
    view: View, name: str, axes: Axes, plane: Plane, through: np.ndarray, scale: ScalarMappable
) -> None:
    data = view.data_near(name, plane, through, _MAX_DOTS)
    outliers, _ = view.outliers_near(name, plane, through)
    draw_dots(axes, data.points[:, plane], data, outliers[:, plane], scale)
    axes.set_title(f"{view.label(name)}{view.cut_title(plane, through)}")
