"""Figures of the residuals of the measurements and of the equations."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import FigureBase
from scipy.special import ndtri

from pdeinfer.data.table import UNCENSORED
from pdeinfer.observe.likelihood import Z95
from pdeinfer.outcomes.findings import rms
from pdeinfer.result.figures import autocorrelation
from pdeinfer.result.figures.maps import draw_map
from pdeinfer.result.figures.marks import scatter, spans_decades
from pdeinfer.result.figures.meshes.scene import GREY, draw_outline
from pdeinfer.result.figures.panel import SIGNED_COLOURS, WIDTH, Panel, colour_bar
from pdeinfer.result.figures.view import MAX_QUANTITIES, View
from pdeinfer.result.residuals import Residuals

_COLUMNS = 3
_MAX_EQUATIONS = 6


def residual_panels(view: View) -> list[Panel]:
    panels = [
        Panel(_caption(view, residuals), (WIDTH, 3.3), partial(_draw_residuals, view, residuals))
        for residuals in view.residuals[: MAX_QUANTITIES // 2]
    ]
    return panels + autocorrelation.panels(view)


def _caption(view: View, residuals: Residuals) -> str:
    errors = view.record.data.errors_of(residuals.name)
    subject = f"The increments of {residuals.name}" if errors.cumulative else residuals.name
    whitened = ", and whitened" if errors.is_correlated else ""
    caption = (
        f"{subject}: measured minus fitted, in units of the noise{whitened}. "
        "Noise alone has no pattern, and follows the line."
    )
    if residuals.sides.any():
        caption += " A triangle is the residual that a censored row is expected to have."
    return caption


def _draw_residuals(view: View, residuals: Residuals, figure: FigureBase) -> None:
    """Draw the standardised residuals by position, by fitted value, and as a normal Q-Q plot."""
    by_place, by_value, qq_plot = figure.subplots(1, 3)
    z = residuals.standardised
    marker_size = float(np.clip(6000 / len(z), 5, 30))
    _draw_by_place(view, residuals, by_place, marker_size)

    scatter(by_value, residuals.fitted, z, residuals.sides, s=marker_size, color="C0", lw=0, alpha=0.7)
    by_value.axhspan(-Z95, Z95, color="k", alpha=0.07, lw=0)
    by_value.set(title="by fitted value", xlabel=view.label(residuals.name))
    if spans_decades(residuals.fitted) and spans_decades(view.record.data.quantities[residuals.name].values):
        by_value.set_xscale("log")
    else:
        by_value.locator_params(axis="x", nbins=5)

    of_values = np.sort(z[residuals.sides == UNCENSORED])
    normal_quantiles = ndtri((np.arange(len(of_values)) + 0.5) / len(of_values))
    qq_plot.scatter(normal_quantiles, of_values, marker_size, lw=0)
    qq_plot.axline((0, 0), slope=1, color="k", lw=0.8)
    qq_plot.set(title="against a Gaussian", xlabel="its quantiles")


def _draw_by_place(view: View, residuals: Residuals, axes: Axes, marker_size: float) -> None:
    z = residuals.standardised
    varying = view.axes_of(residuals.name) or [0]
    if len(varying) == 1:
        scatter(axes, residuals.points[:, varying[0]], z, residuals.sides, s=marker_size, color="C0", lw=0)
        axes.axhline(0, color="k", lw=0.8)
        view.set_axis(axes, varying[0])
    else:
        order = np.argsort(np.abs(z))  # The largest are drawn last, on top.
        x, y = _draw_backdrop(view, axes, residuals.points[order]).T
        limit = max(3.0, float(np.quantile(np.abs(z), 0.9)))
        dots = ScalarMappable(Normalize(-limit, limit), SIGNED_COLOURS)
        dots.set_array(z)
        style = {"s": marker_size, "edgecolors": "k", "lw": 0.3 if len(z) < 500 else 0.0, "clip_on": False}
        scatter(axes, x, y, residuals.sides[order], dots.to_rgba(z[order]), zorder=3, **style)
        colour_bar(axes, dots)
    axes.set_title(f"residual of {residuals.name}, by place")


def _draw_backdrop(view: View, axes: Axes, points: np.ndarray) -> np.ndarray:
    """Draw any shape bare, and return where some points lie on the axes."""
    if view.scene and view.scene.is_solid:
        view.scene.draw_surface(axes, view.scene.front, np.array(GREY))
        return view.scene.front.project(points[:, view.scene.space])[:, :2]
    view.set_plane(axes, view.plane)
    if view.scene:
        draw_outline(axes, view.scene.surface.nodes, view.scene.surface.simplices)
    return points[:, view.plane]


def equation_panels(view: View) -> list[Panel]:
    """Return panels of the equations' residuals, for a fit that reports departures from them."""
    count = min(len(view.problem.equations), _MAX_EQUATIONS)
    if not count or not view.record.findings.departures:
        return []
    caption = "Left minus right for the fitted fields, in each equation's own units: the term that it lacks."
    if view.problem.has_experiments:
        view = max(map(View, view.record.parts), key=_first_equation_residual)
        caption = f"Experiment {view.problem.name}, which departs most. {caption}"
    panels = []
    for start in range(0, count, _COLUMNS):
        indices = range(start, min(start + _COLUMNS, count))
        width = WIDTH * min(len(indices) + 0.5, _COLUMNS) / _COLUMNS
        panels.append(Panel(caption, (width, 3.6), partial(_draw_equations, view, indices)))
    return panels


def _first_equation_residual(view: View) -> float:
    """Return the root mean square of the first equation's residual over the domain."""
    points = view.problem.extent.sample(256)
    (residual,) = view.residuals_of(view.problem.equations[:1], points)
    return float(rms(residual))


def _draw_equations(view: View, indices: range, figure: FigureBase) -> None:
    equations = [view.problem.equations[index] for index in indices]
    subplots = figure.subplots(1, len(indices), squeeze=False)[0]
    # The boundary is left out, since the equations need not hold on it.
    if view.dimension == 1:
        points = view.line(0, view.anchor, 400)[1:-1]
        for axes, residual in zip(subplots, view.residuals_of(equations, points), strict=True):
            axes.plot(points[:, 0], residual)
            axes.axhline(0, color="k", lw=0.8)
            view.set_axis(axes, 0)
    else:
        section = view.section(view.plane, view.anchor, 70).interior
        residuals = view.residuals_of(equations, section.points, section.is_inside)
        for axes, residual in zip(subplots, residuals, strict=True):
            draw_map(view, axes, section, residual, SIGNED_COLOURS)
    for axes, index in zip(subplots, indices, strict=True):
        axes.set_title(f"equation {index + 1}{view.cut_title(view.plane, view.anchor)}")
