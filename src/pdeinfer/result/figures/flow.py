"""Arrows, where two quantities are the components of one vector."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from pdeinfer.model import Slot
from pdeinfer.result.figures.maps import draw_map
from pdeinfer.result.figures.panel import WIDTH, Panel
from pdeinfer.result.figures.view import View

_USUAL_PAIRS = [("u", "v"), ("U", "V"), ("ux", "uy"), ("vx", "vy"), ("u", "w")]
_ARROWS = 24  # along each side
_MAX_OUTLIER_LENGTH = 4  # in typical magnitudes

Pair = tuple[str, str]


def panels(view: View) -> list[Panel]:
    has_time = any(view.coordinates[axis] == "t" for axis in view.plane)
    if has_time or any(map(view.is_logarithmic, view.plane)):
        return []
    pair = _pair_in_divergence(view) or _pair_by_name(view)
    if pair is None:
        return []
    caption = f"The vector ({', '.join(pair)}), over its magnitude."
    return [Panel(caption, (WIDTH, 4.8), partial(_draw, view, pair))]


def _pair_in_divergence(view: View) -> Pair | None:
    """Find fields u and v such that an equation has u_x and v_y, but neither u_y nor v_x."""
    fields = view.problem.fields
    first_derivatives = np.eye(view.dimension, dtype=int).tolist()
    d_dx = tuple(first_derivatives[view.plane[0]])
    d_dy = tuple(first_derivatives[view.plane[1]])
    for equation in view.problem.equations:
        slots = set(equation.formula.slots)
        for u, v in itertools.permutations(range(len(fields)), 2):
            has_divergence = Slot(u, d_dx) in slots and Slot(v, d_dy) in slots
            has_shear = Slot(u, d_dy) in slots or Slot(v, d_dx) in slots
            if has_divergence and not has_shear:
                return fields[u], fields[v]
    return None


def _pair_by_name(view: View) -> Pair | None:
    """Find a usual pair of names that are both definitions, or both differentiated in one equation."""
    problem = view.problem
    differentiated = []
    for equation in problem.equations:
        differentiated.append(
            {problem.fields[slot.field] for slot in equation.formula.slots if any(slot.orders)}
        )
    for pair in _USUAL_PAIRS:
        names = set(pair)
        if not names <= problem.quantities.keys():
            continue
        if names.isdisjoint(problem.fields) or any(names <= fields for fields in differentiated):
            return pair
    return None


def _draw(view: View, pair: Pair, figure: FigureBase) -> None:
    """Draw the fitted vectors over their magnitude, and beside them any measured ones."""
    plane = view.plane
    formulas = [view.problem.quantities[name] for name in pair]
    measured = _measured_vectors(view, pair)
    subplots = figure.subplots(1, 1 if measured is None else 2, squeeze=False)[0]
    axes = subplots[0]
    section = view.section(plane, view.anchor)
    magnitude = np.hypot(*view.evaluate(formulas, section.points, section.is_inside))
    draw_map(view, axes, section, magnitude, "YlGnBu")

    typical = np.quantile(np.nan_to_num(magnitude), 0.9) or 1.0
    style = {"scale": typical * _ARROWS * 1.1, "scale_units": "width", "width": 0.003, "pivot": "middle"}
    points = _arrow_points(view)
    axes.quiver(*points[:, plane].T, *view.evaluate(formulas, points), zorder=2, **style)
    axes.set_title(f"fitted ({', '.join(map(view.label, pair))}){view.cut_title(plane, view.anchor)}")
    if measured is not None:
        # Denser arrows are drawn shorter.
        crowding = max(len(measured) ** 0.5 / _ARROWS / 1.3, 1)
        style |= {"scale": style["scale"] * crowding, "width": 0.002}
        _draw_measured(view, pair, subplots[1], measured, typical, style)


def _arrow_points(view: View) -> np.ndarray:
    """Return the centres of the cells of a uniform grid on the plane."""
    aspect_ratio = view.aspect_ratio(view.plane) if view.scene and view.is_to_scale(view.plane) else 1
    counts = _ARROWS, math.ceil(_ARROWS / max(aspect_ratio, 1))
    centres = []
    for axis, count in zip(view.plane, counts, strict=True):
        low, high = view.problem.extent[view.coordinates[axis]]
        centres.append(np.linspace(low, high, 2 * count + 1)[1::2])
    points = np.tile(view.anchor, (math.prod(counts), 1))
    points[:, view.plane] = list(itertools.product(*centres))
    return points


def _draw_measured(
    view: View, pair: Pair, axes: Axes, measured: np.ndarray, typical: float, style: dict[str, Any]
) -> None:
    view.set_plane(axes, view.plane)
    view.section(view.plane, view.anchor).draw_outline(axes)
    axes.quiver(*measured.T, **style)
    title = "measured"
    u_points, u = view.outliers_near(pair[0], view.plane, view.anchor)
    v_points, v = view.outliers_near(pair[1], view.plane, view.anchor)
    if len(u) and np.array_equal(u_points, v_points):
        shrink = np.minimum(1, _MAX_OUTLIER_LENGTH * typical / (np.hypot(u, v) + 1e-300))
        x, y = u_points[:, view.plane].T
        axes.quiver(x, y, shrink * u, shrink * v, color="crimson", **style)
        title += ", with those set aside in red"
    axes.set_title(title)


def _measured_vectors(view: View, pair: Pair) -> np.ndarray | None:
    """Return a row (x, y, u, v) for each vector near the plane, if both components were measured together."""
    u, v = (view.data_near(name, view.plane, view.anchor, 5000) for name in pair)
    if not len(u.values) or not np.array_equal(u.points, v.points):
        return None
    has_direction = ~u.is_censored & ~v.is_censored
    vectors = np.column_stack([u.points[:, view.plane], u.values, v.values])[has_direction]
    return vectors if len(vectors) else None
