"""A start for problems that one network cannot learn at once, because the late depends on the early.

Small networks solve short windows of time in turn, and one network is then fitted to them all.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.growth import new_network, starting_shape
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.residuals.collocation import Site, field_values, sites_of
from pdeinfer.backends.pinn.residuals.sampling import spread
from pdeinfer.backends.pinn.residuals.scaling import refitted
from pdeinfer.backends.pinn.training.rounds import Budget, Training
from pdeinfer.model import Face, Formula, Interfaces, Problem, Slot

_FIRST_WINDOW = 0.1
_SHORTEST_WINDOW = 1e-4


def march(
    problem: Problem, frame: Frame, rng: np.random.Generator, budget: Budget, work_limit: float
) -> Network | None:
    """A network near the solution, or None if the windows do not reach the end within the budget."""
    assert frame.time is not None
    axis, limit = frame.axes[frame.time], budget.spent + work_limit
    tolerance = 1e-4 if len(frame.axes) == 1 else 1e-3
    windows: list[Network] = []
    reached, length = 0.0, _FIRST_WINDOW
    while reached < 1:
        if length < _SHORTEST_WINDOW or budget.spent > limit:
            return None
        end = reached + length if reached + 1.3 * length < 1 else 1.0
        part = axis.part(*axis.position(np.array([reached, end])).tolist())
        window = _window(problem, frame.with_axis(frame.time, part), windows[-1:], rng, budget)
        while window.error > tolerance and window.gain(1) > 1.5 and len(window.errors) < 8:
            window.round(enough=tolerance / 3)
        if window.error > 3 * tolerance:
            length /= 2.5
            continue
        windows.append(window.network)
        reached, length = end, length * (1.6 if len(window.errors) <= 2 else 1.1)

    fields = partial(_joined, windows, frame.time)
    frame = refitted(frame, fields, rng)
    student = new_network(frame, starting_shape(frame), rng)
    copy = Training(student, [Site(None, field_values(problem), fields)], rng, budget, rescale=False)
    while copy.error > 3 * tolerance and budget.spent < limit + work_limit:
        copy.round()
        if copy.gain(1) < 1.5 and not copy.grow():
            break
    return copy.network


def _window(
    problem: Problem, frame: Frame, previous: Sequence[Network], rng: np.random.Generator, budget: Budget
) -> Training:
    assert frame.time is not None
    start, interfaces = Face(frame.time, 0), Interfaces(frame.time)
    sites = [site for site in sites_of(problem) if site.place != interfaces or frame.axes[frame.time].cuts]
    frame = replace(frame, envelopes=())
    for network in previous:
        slots = [
            Slot(field, tuple(order * (axis == start.axis) for axis in range(len(frame.axes))))
            for field in range(len(problem.fields))
            for order in range(max(e.formula.order(start.axis, field) for e in problem.equations))
        ]
        formulas = tuple(Formula.of_slot(slot, problem.coordinates) for slot in slots)
        sites = [site for site in sites if site.place != start]
        sites += [Site(start, formulas, partial(network.evaluate, formulas))] if slots else []
        offsets = network.values(spread(frame, start, 64, rng)).mean(axis=1)
        frame = replace(frame, offsets=tuple(offsets.tolist()), scales=network.frame.scales)
    hidden = (12 * frame.pieces,) if len(frame.axes) == 1 else starting_shape(frame)
    return Training(new_network(frame, hidden, rng), sites, rng, budget)


def _joined(windows: Sequence[Network], time: int, points: np.ndarray) -> np.ndarray:
    owner = np.searchsorted([window.frame.axes[time].high for window in windows[:-1]], points[:, time])
    values = np.empty((len(windows[0].frame.scales), len(points)))
    for index in np.unique(owner):
        values[:, owner == index] = windows[index].values(points[owner == index])
    return values
