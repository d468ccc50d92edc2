"""What the fit leaves: of the measurements, and of the equations."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import FigureBase
from scipy.special import ndtri

from pdeinfer.model.places import anywhere
from pdeinfer.observe.likelihood import Z95
from pdeinfer.outcomes.findings import rms
from pdeinfer.result.figures.view import MOST_QUANTITIES, WIDTH, Panel, View, colour_bar
from pdeinfer.result.residuals import Residuals

_ACROSS = 3
_MOST_EQUATIONS = 6


def residual_panels(view: View) -> list[Panel]:
    caption = (
        "{}: measured minus fitted, in units of the noise. Noise alone has no pattern, and follows the line."
    )
    return [
        Panel(caption.format(own.name), (WIDTH, 3.3), partial(_residuals, view, own))
        for own in view.residuals[: MOST_QUANTITIES // 2]
    ]


def _residuals(view: View, own: Residuals, figure: FigureBase) -> None:
    (where, by_value, spread), z = figure.subplots(1, 3), own.scaled
    size = float(np.clip(6000 / len(z), 5, 30))
    if len(axes := view.axes_of(own.name) or [0]) == 1:
        where.scatter(own.points[:, axes[0]], z, size, lw=0)
        where.axhline(0, color="k", lw=0.8)
        view.set_axis(where, axes[0])
    else:
        order, limit = np.argsort(np.abs(z)), max(3.0, float(np.quantile(np.abs(z), 0.9)))
        style: dict[str, Any] = {
            "cmap": "RdBu_r",
            "vmin": -limit,
            "vmax": limit,
            "edgecolors": "k",
            "lw": 0.3 * (len(z) < 500),
        }
        dots = where.scatter(*own.points[order][:, view.plane].T, s=size, c=z[order], clip_on=False, **style)
        view.set_plane(where, view.plane)
        colour_bar(where, dots)
    where.set_title(f"residual of {own.name}, by place")
    by_value.scatter(own.fitted, z, size, lw=0, alpha=0.7)
    by_value.axhspan(-Z95, Z95, color="k", alpha=0.07, lw=0)
    by_value.set(title="by fitted value", xlabel=view.label(own.name))
    by_value.locator_params(axis="x", nbins=5)
    spread.scatter(ndtri((np.arange(len(z)) + 0.5) / len(z)), np.sort(z), size, lw=0)
    spread.axline((0, 0), slope=1, color="k", lw=0.8)
    spread.set(title="against a Gaussian", xlabel="its quantiles")


def equation_panels(view: View) -> list[Panel]:
    """Only fields that were free to leave the equations have anything to show."""
    count = min(len(view.problem.equations), _MOST_EQUATIONS) * bool(view.record.findings.departures)
    caption = "Left minus right for the fitted fields, in each equation's own units: the term that it lacks."
    if count and view.problem.has_experiments:
        view = max(map(View, view.record.parts), key=_departure)
        caption = f"Experiment {view.problem.name}, which departs most. {caption}"
    rows = [range(start, min(start + _ACROSS, count)) for start in range(0, count, _ACROSS)]
    return [
        Panel(caption, (WIDTH * min(len(own) + 0.5, _ACROSS) / _ACROSS, 3.6), partial(_equations, view, own))
        for own in rows
    ]


def _departure(view: View) -> float:
    points = anywhere(view.problem, 256)
    return float(rms(view.centre([view.problem.equations[0].formula], points)[0]))


def _equations(view: View, indices: range, figure: FigureBase) -> None:
    is_line = len(view.names) == 1
    # On the boundary itself, the equations need not hold.
    points = (
        view.line(0, view.through, 400)[1:-1]
        if is_line
        else view.grid(view.plane, view.through, 70)[1:-1, 1:-1]
    )
    formulas = [view.problem.equations[index].formula for index in indices]
    values = view.centre(formulas, points)
    for axes, index, own in zip(
        figure.subplots(1, len(indices), squeeze=False).flat, indices, values, strict=True
    ):
        if is_line:
            axes.plot(points[:, 0], own)
            axes.axhline(0, color="k", lw=0.8)
            view.set_axis(axes, 0)
        else:
            view.map(axes, view.plane, points, own, "RdBu_r")
        axes.set_title(f"equation {index + 1}{view.held(view.plane, view.through)}")
