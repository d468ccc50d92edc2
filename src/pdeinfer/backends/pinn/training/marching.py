"""Time marching: a start for initial value problems that one network cannot learn at once.

Small networks solve short windows of time in turn, and one network is then fitted to them all.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.representation.growth import new_network, starting_shape
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.residuals.collocation import Site, sites_of
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.backends.pinn.training.rounds import Training
from pdeinfer.model import Face, Formula, Interfaces, Problem, Slot
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.sampling import spread
from pdeinfer.scales.sizes import refitted

# Lengths of windows are fractions of the stretched time.
_FIRST_WINDOW = 0.1
_SHORTEST_WINDOW = 1e-4
_SHRINKAGE = 2.5  # after a rejected window
_GROWTH = 1.3  # after an accepted one
_ODE_TOLERANCE = 1e-4
_PDE_TOLERANCE = 1e-3
_UNITS_PER_PIECE = 12  # of a window's network for an ordinary differential equation


def march(problem: Problem, frame: Frame, rng: np.random.Generator, progress: Progress) -> Network | None:
    """Return a network near the solution, or None if the windows do not reach the end within their budget."""
    assert frame.time is not None
    tolerance = _ODE_TOLERANCE if len(frame.axes) == 1 else _PDE_TOLERANCE
    windows = _solve_windows(problem, frame, tolerance, rng, progress)
    if windows is None:
        return None

    fields = partial(_piecewise_values, windows, frame.time)
    frame = refitted(frame, fields, rng)
    network = new_network(frame, starting_shape(frame), rng)
    training = Training(network, [Site(None, problem.field_formulas, fields)], rng, progress, rescale=False)
    while training.error > 3 * tolerance:
        training.round()
        if training.has_stalled and not training.grow():
            break
    return training.network


def _solve_windows(
    problem: Problem, frame: Frame, tolerance: float, rng: np.random.Generator, progress: Progress
) -> list[Network] | None:
    """Return a network for each window. Their lengths adapt as the steps of an integrator do."""
    assert frame.time is not None
    axis = frame.axes[frame.time]
    windows: list[Network] = []
    start = 0.0
    length = _FIRST_WINDOW
    rounds = 0  # The windows share the rounds that one network of their size is allowed.
    while start < 1:
        end = min(start + length, 1.0)
        low, high = axis.position(np.array([start, end])).tolist()
        previous = windows[-1] if windows else None
        training = _start_window(
            problem, frame.with_axis(frame.time, axis.part(low, high)), previous, rng, progress
        )
        if length < _SHORTEST_WINDOW or rounds >= training.budget.limit:
            return None
        for _ in range(NETWORK.short_rounds):
            if training.error <= tolerance or training.has_stalled:
                break
            training.round(tolerance / 3)
        rounds += training.budget.spent
        if training.error > 3 * tolerance:
            length /= _SHRINKAGE
            continue
        windows.append(training.network)
        start = end
        length *= _GROWTH
    return windows


def _start_window(
    problem: Problem, frame: Frame, previous: Network | None, rng: np.random.Generator, progress: Progress
) -> Training:
    """Set up the training of one window. It takes its initial conditions from the previous one."""
    assert frame.time is not None
    time = frame.time
    sites = sites_of(problem)
    if not frame.axes[time].cuts:
        sites = [site for site in sites if site.place != Interfaces(time)]
    frame = replace(frame, envelopes=())
    if previous is not None:
        start = Face(time, 0)
        sites = [site for site in sites if site.place != start]
        state = _state_formulas(problem, time)
        if state:
            sites.append(Site(start, state, partial(previous.evaluate, state)))
        offsets = previous.values(spread(frame, start, 64, rng)).mean(axis=1)
        frame = replace(frame, offsets=tuple(offsets.tolist()), scales=previous.frame.scales)
    hidden = (_UNITS_PER_PIECE * frame.pieces,) if len(frame.axes) == 1 else starting_shape(frame)
    return Training(new_network(frame, hidden, rng), sites, rng, progress)


def _state_formulas(problem: Problem, time: int) -> tuple[Formula, ...]:
    """Return what needs an initial condition: each field's derivatives in time below its highest."""
    formulas = []
    for field in range(len(problem.fields)):
        highest = max(equation.formula.order(time, field) for equation in problem.equations)
        for order in range(highest):
            orders = tuple(order if axis == time else 0 for axis in range(len(problem.coordinates)))
            formulas.append(Formula.of_slot(Slot(field, orders), problem.coordinates))
    return tuple(formulas)


def _piecewise_values(windows: Sequence[Network], time: int, points: np.ndarray) -> np.ndarray:
    """Return the fields at each point from the window that holds it: [fields, points]."""
    ends = [window.frame.axes[time].high for window in windows[:-1]]
    window_of_point = np.searchsorted(ends, points[:, time])
    values = np.empty((len(windows[0].frame.scales), len(points)))
    for index in np.unique(window_of_point):
        is_inside = window_of_point == index
        values[:, is_inside] = windows[index].values(points[is_inside])
    return values
