"""Arrows, where two quantities are the components of one vector."""

import itertools
from functools import partial

import numpy as np
from matplotlib.figure import FigureBase

from pdeinfer.model import Slot
from pdeinfer.result.figures.view import WIDTH, Panel, View

_USUAL = [("u", "v"), ("U", "V"), ("ux", "uy"), ("vx", "vy"), ("u", "w")]
_ARROWS = 24  # along each side


def panels(view: View) -> list[Panel]:
    if not (pair := _components(view)):
        return []
    caption = f"The vector ({', '.join(pair)}), over its magnitude."
    return [Panel(caption, (WIDTH, 4.8), partial(_draw, view, pair))]


def _components(view: View) -> tuple[str, str] | None:
    """The two whose divergence stands in an equation, or that have the usual names and move together."""
    problem, units = view.problem, np.eye(len(view.names), dtype=int)
    if "t" in (view.names[axis] for axis in view.plane) or any(map(view.is_logarithmic, view.plane)):
        return None
    along, across = (tuple(units[axis].tolist()) for axis in view.plane)
    equations = [set(equation.formula.slots) for equation in problem.equations]
    for slots, (a, b) in itertools.product(equations, itertools.permutations(range(len(problem.fields)), 2)):
        if {Slot(a, along), Slot(b, across)} <= slots and not {Slot(a, across), Slot(b, along)} & slots:
            return problem.fields[a], problem.fields[b]
    differentiated = [{problem.fields[s.field] for s in slots if any(s.orders)} for slots in equations]
    for pair in (pair for pair in _USUAL if set(pair) <= problem.quantities.keys()):
        if not set(pair) & set(problem.fields) or any(set(pair) <= names for names in differentiated):
            return pair
    return None


def _draw(view: View, pair: tuple[str, str], figure: FigureBase) -> None:
    plane, through, formulas = view.plane, view.through, [view.problem.quantities[name] for name in pair]
    measured = _measured(view, pair)
    axes = figure.subplots(1, 1 + (measured is not None), squeeze=False)[0]
    grid = view.grid(plane, through)
    speed = np.hypot(*view.centre(formulas, grid))
    view.map(axes[0], plane, grid, speed, "YlGnBu")
    evenly = (np.linspace(*view.problem.domain[view.names[i]], 2 * _ARROWS + 1)[1::2] for i in plane)
    points = np.tile(through, (_ARROWS**2, 1))
    points[:, plane] = list(itertools.product(*evenly))
    usual = np.quantile(np.nan_to_num(speed), 0.9) or 1.0
    style = {"scale": usual * _ARROWS * 1.1, "scale_units": "width", "width": 0.003, "pivot": "middle"}
    axes[0].quiver(*points[:, plane].T, *view.centre(formulas, points), zorder=2, **style)
    axes[0].set_title(f"fitted ({', '.join(map(view.label, pair))}){view.held(plane, through)}")
    if measured is not None:
        view.set_plane(axes[1], plane)
        style |= {"scale": style["scale"] * max(len(measured) ** 0.5 / _ARROWS / 1.3, 1), "width": 0.002}
        axes[1].quiver(*measured.T, **style)
        (places, first), (others, second) = (view.wild(name, plane, through) for name in pair)
        if has_wild := len(first) and np.array_equal(places, others):
            shrink = np.minimum(1, 4 * usual / (np.hypot(first, second) + 1e-300))
            axes[1].quiver(*places[:, plane].T, shrink * first, shrink * second, color="crimson", **style)
        axes[1].set_title(f"measured{', with those set aside in red' * bool(has_wild)}")


def _measured(view: View, pair: tuple[str, str]) -> np.ndarray | None:
    """A row for each vector near the plane: its place in it, and its components."""
    first, second = (view.marks(name, view.plane, view.through, 5000) for name in pair)
    if not len(first.values) or not np.array_equal(first.points, second.points):
        return None
    return np.column_stack([first.points[:, view.plane], first.values, second.values])
