"""How measurements are marked on a pair of axes: values, limits of detection and outliers."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from pdeinfer.data.table import ABOVE, BELOW, UNCENSORED, Readings

OUTLIER_STYLE: dict[str, Any] = {"marker": "x", "color": "crimson", "linewidths": 0.8}

_MARKERS = {UNCENSORED: "o", BELOW: "v", ABOVE: "^"}  # A limit points to where its measurement lies.
_LIMIT_LABELS = {BELOW: "below a limit", ABOVE: "above a limit"}
_LOGARITHMIC_RATIO = 50  # between the deciles of values that get a logarithmic axis
_LOG_MARGIN = 0.08  # of the decades that the values span


def draw_values(
    axes: Axes,
    x: np.ndarray,
    y: np.ndarray,
    sides: np.ndarray,
    size: float,
    colour: str = "k",
    is_labelled: bool = False,
) -> None:
    """Draw values as dots, and limits of detection as open triangles."""
    is_value = sides == UNCENSORED
    if is_value.any():
        axes.plot(x[is_value], y[is_value], ".", color=colour, ms=size, label="data" if is_labelled else None)
    for side, label in _LIMIT_LABELS.items():
        is_limit = sides == side
        if is_limit.any():
            style: dict[str, Any] = {"color": colour, "ms": max(size, 4), "mfc": "none", "mew": 0.7}
            axes.plot(x[is_limit], y[is_limit], _MARKERS[side], label=label if is_labelled else None, **style)


def scatter(
    axes: Axes,
    x: np.ndarray,
    y: np.ndarray,
    sides: np.ndarray,
    colours: np.ndarray | None = None,
    **style: Any,
) -> None:
    """Draw filled dots and triangles, which may each have their own colour."""
    for side in np.unique(sides):
        chosen = sides == side
        own_colours = None if colours is None else colours[chosen]
        axes.scatter(x[chosen], y[chosen], c=own_colours, marker=_MARKERS[side], **style)


def draw_dots(
    axes: Axes, positions: np.ndarray, data: Readings, outliers: np.ndarray, scale: ScalarMappable
) -> None:
    """Draw measurements on a map in its colours, and crosses at the positions of outliers."""
    size = float(np.clip(2500 / max(len(data.values), 1), 8, 30))
    colours = np.asarray(scale.to_rgba(data.values))
    x, y = positions.T
    scatter(axes, x, y, data.sides, colours, s=size, edgecolors="k", lw=size / 50, clip_on=False, zorder=3)
    axes.scatter(outliers[:, 0], outliers[:, 1], s=size, zorder=3, **OUTLIER_STYLE)


def draw_outliers(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    """The limits of the axes are frozen, and an outlier beyond them is drawn on the edge."""
    if len(y):
        axes.set_ylim(axes.get_ylim())
        axes.scatter(x, np.clip(y, *axes.get_ylim()), label="set aside", clip_on=False, **OUTLIER_STYLE)


def spans_decades(values: np.ndarray) -> bool:
    """Return whether values are positive, and so spread out that a linear axis would hide most of them."""
    if not len(values) or values.min() <= 0:
        return False
    low, high = np.quantile(values, [0.1, 0.9])
    return bool(high > _LOGARITHMIC_RATIO * low)


def set_log_values(axes: Axes, values: np.ndarray) -> None:
    """Make the vertical axis logarithmic. The values set its range, since a band may reach below zero."""
    margin = (values.max() / values.min()) ** _LOG_MARGIN
    axes.set_ylim(values.min() / margin, values.max() * margin)
    axes.set_yscale("log")
