"""One picture with its caption, and the labels and colour bars that all pictures use."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import FigureBase

from pdeinfer.model import Problem
from pdeinfer.model.experiments import declared

WIDTH = 13.0  # inches
SIGNED_COLOURS = "RdBu_r"  # This colour map is centred, so that zero is white.

_NARROW = 0.5  # width over height
_COLOUR_QUANTILES = (0.002, 0.998)  # by area
_CLIPPED_RANGE = 0.7  # The colours are clipped to those quantiles if they span less than this of the range.


@dataclass(frozen=True)
class Panel:
    caption: str
    size: tuple[float, float]  # width and height, in inches
    draw: Callable[[FigureBase], None]


def escaped(text: str) -> str:
    """Escape dollar signs, which would start Matplotlib's mathematics."""
    return text.replace("$", r"\$")


def label(problem: Problem, name: str) -> str:
    unit = problem.units.get(declared(name), "")[:40]
    return escaped(f"{name} [{unit}]" if unit else name)


def set_to_scale(axes: Axes, aspect_ratio: float) -> None:
    """Give both axes one scale. The labels of a narrow picture's ticks are turned, so that they fit."""
    axes.set_aspect("equal")
    if aspect_ratio < _NARROW:
        axes.tick_params(axis="x", labelrotation=90)


def colour_scale(values: np.ndarray, areas: np.ndarray, colours: str) -> ScalarMappable:
    """Span some values with a colour map. A layer too thin to see is clipped if it would take much of it."""
    is_finite = np.isfinite(values)
    low, high = 0.0, 1.0
    if areas[is_finite].any():
        finite = values[is_finite]
        low, high = np.quantile(finite, _COLOUR_QUANTILES, weights=areas[is_finite], method="inverted_cdf")
        if high - low >= _CLIPPED_RANGE * np.ptp(finite):
            low, high = finite.min(), finite.max()
    if low == high:
        high = low + (abs(low) or 1)
    if colours == SIGNED_COLOURS:
        high = max(-low, high)
        low = -high
    scale = ScalarMappable(Normalize(low, high), colours)
    scale.set_array(values)
    return scale


def colour_bar(axes: Axes, scale: ScalarMappable) -> None:
    """Add a colour bar as high as the map, whatever its shape. It has a point where values exceed it."""
    values = np.asarray(scale.get_array())
    low, high = scale.get_clim()
    is_below, is_above = (values < low).any(), (values > high).any()
    extend = [["neither", "max"], ["min", "both"]][int(is_below)][int(is_above)]
    bar = axes.figure.colorbar(scale, cax=axes.inset_axes((1.03, 0, 0.04, 1)), extend=extend)
    bar.ax.ticklabel_format(axis="y", scilimits=(-3, 4))
