"""What a trained network's residuals show: finer scales, other errors, or a model discrepancy."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import fdtri

from pdeinfer.backends.separable.options import SEPARABLE
from pdeinfer.backends.separable.sampling import Points
from pdeinfer.backends.separable.sites import SAMPLING_ERROR, Site
from pdeinfer.backends.separable.training import Step
from pdeinfer.model import Slot
from pdeinfer.observe.family.averaging import Average, average
from pdeinfer.observe.family.fit import Fit
from pdeinfer.observe.likelihood import data_scales
from pdeinfer.outcomes.findings import rms

_REACH = 4  # how many times its size the periodogram looks along a subnetwork's axis
_OTHER_SIZES = 10  # of the subnetworks along the other axes meanwhile
_PEAK = 16.0  # by which a peak exceeds the largest power that noise typically has. A false one is very rare.
_FEWEST_ROWS = 200  # in which a periodogram may find a wave
_MOST_ROWS = 20_000  # of a quantity, that are tested
_LOWEST_ROWS = (32, 128, 512, 2048)  # of a relation, that are tested together
_MIN_RATIO = 2.0  # of their squares to those expected. The prior is not right enough to trust a smaller one.
_MATERIAL = 3.0  # a discrepancy's variance, over that of the equation as written
_MIN_SQUARES = 30.0  # that a discrepancy explains. It has a few hyperparameters, which explain about as many.


@dataclass(frozen=True)
class _Cosines:
    """Unlike a subnetwork's roughest outputs, they are nowhere so large that one row would make a peak."""

    ends: np.ndarray
    size: int

    def __call__(self, x: np.ndarray, order: int) -> np.ndarray:
        angles = np.pi * (x - self.ends[0]) / np.ptp(self.ends)
        numbers = np.arange(self.size)
        return np.cos(np.outer(angles, numbers)) * np.where(numbers, math.sqrt(2), 1)


def is_mostly_unexplained(step: Step) -> bool:
    """Whether the residuals of any quantity hold over half of its variance."""
    return any(
        2 * np.var(model.rows.values - model.mean) > np.var(model.rows.values)
        for model in step.models.values()
    )


def sizes_for_peaks(step: Step) -> np.ndarray:
    """The sizes that would reach the highest peak in the periodogram of the residuals, if it is significant.

    A network that is far too small sees such a wave as noise, and has no weight that hints at it.
    """
    window, network = step.state.window, step.state.network
    sizes = np.array(network.sizes)
    for names in window.data.together():
        points = window.data.quantities[names[0]].points
        residuals = np.array([step.models[name].standardised for name in names])
        for axis in range(len(sizes)):
            for magnification, ranges, rows in _closer_looks(window.ranges, points, residuals, axis):
                peak = _peak(network.sizes, ranges, points[rows], residuals[:, rows], axis)
                if peak:
                    sizes[axis] = max(sizes[axis], magnification * (peak + 1))
                    break
    return sizes


def _closer_looks(
    ranges: np.ndarray, points: np.ndarray, residuals: np.ndarray, axis: int
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """The whole axis, and then ever shorter parts of it, each where the residuals are largest.

    Yields the number of such parts in the whole, the part's ranges, and some of its rows.
    """
    rows = np.random.default_rng(0).permutation(len(points))
    magnification = 1
    while len(rows) >= _FEWEST_ROWS and np.ptp(points[rows, axis]) > 0:
        yield magnification, ranges, rows[:_MOST_ROWS]
        edges = np.linspace(ranges[axis, 0], ranges[axis, 1], _REACH + 1)
        parts = np.searchsorted(edges[1:-1], points[rows, axis])
        loudest = np.argmax(np.bincount(parts, np.sum(residuals[:, rows] ** 2, axis=0)))
        rows = rows[parts == loudest]
        ranges = ranges.copy()
        ranges[axis] = edges[loudest : loudest + 2]
        magnification *= _REACH


def _peak(
    sizes: Sequence[int], ranges: np.ndarray, points: np.ndarray, residuals: np.ndarray, axis: int
) -> int:
    """The number of half waves along an axis of the highest peak, or 0 if there is no significant one."""
    probed = np.minimum(sizes, _OTHER_SIZES)
    probed[axis] = min(_REACH * sizes[axis], SEPARABLE.max_size, len(np.unique(points[:, axis])))
    slots = {
        Slot(index, (0,) * len(sizes)): each / (np.linalg.norm(each) or 1)
        for index, each in enumerate(residuals)
    }
    sampled = Points.of(list(map(_Cosines, ranges, probed)), points, slots, SAMPLING_ERROR)
    powers = np.array(list(sampled.transposed(slots).values())) ** 2
    if powers.max() < 2 * math.log(powers.size) + _PEAK:
        return 0
    return int(np.unravel_index(np.argmax(powers), powers.shape)[1 + axis])


def informed_axes(step: Step) -> np.ndarray:
    """A mask of the axes along which the data sees the roughest outputs."""
    network, system = step.state.network, step.system
    squares = np.zeros(len(network.sizes))
    for axis in range(len(squares)):
        response = system.product(network.tail(axis))
        squares[axis] = sum(np.sum(response[system.slices[name]] ** 2) for name in step.models)
    return squares > SEPARABLE.informed_tail * system.freedom


def has_lack_of_fit(step: Step) -> bool:
    """An F test of the smoothest rows of each relation, against those in a fit of simulated data."""
    system = step.system
    perturbation, draw, _ = step.probe
    simulated = (system.product(draw) - perturbation.rows) ** 2
    for site in system.sites:
        order = _smoothest_first(site)
        for key in site.formulas.keys() - step.models.keys():
            fitted = step.residuals[system.slices[key]][order] ** 2
            expected = simulated[system.slices[key]][order]
            for count in _LOWEST_ROWS:
                # Satterthwaite's degrees of freedom, from one draw. Rows are correlated, which halves them.
                freedom = 1.5 * expected[:count].sum() ** 2 / np.sum(expected[:count] ** 2)
                threshold = max(fdtri(freedom, freedom, 1 - SEPARABLE.significance), _MIN_RATIO)
                if fitted[:count].sum() > threshold * expected[:count].sum():
                    return True
    return False


def has_discrepancy(step: Step) -> bool:
    """Whether the fit leans on a discrepancy that is well above the truncation error."""
    system, hyperparameters = step.system, step.state.hyperparameters
    squares = 0.0
    for key in hyperparameters.discrepancies:
        ratios = 1 / np.ravel(system.rows[key].precisions) / hyperparameters.variances[key]
        # A discrepancy in a few rows counts by how far the data sees it to exceed the equation as written.
        visible = step.residuals[system.slices[key]] ** 2 * np.maximum(
            ratios / SEPARABLE.equation_precision, 1
        )
        squares += np.sum(visible[ratios > 1 + _MATERIAL])
    return squares > _MIN_SQUARES


def errors_of(step: Step) -> Average:
    """The errors that the residuals of a posterior draw show.

    Those are distributed as the errors themselves. The mean's are smaller wherever it can follow the rows.
    """
    state = step.state
    window, hyperparameters = state.window, state.hyperparameters
    data = window.data
    models = {}
    for site in step.system.sites:
        if site.formulas.keys() <= step.models.keys():
            values = site.values(window.frame, state.network.weights + step.probe.draw, state.unknowns)
            for name, mean in zip(map(str, site.formulas), values, strict=True):
                models[name] = hyperparameters.observation_model(window, name, mean, state.unknowns)
    scales = data_scales(data)
    numerical_errors = {name: window.tolerance * scale for name, scale in scales.items()}
    exact = {
        name
        for name, model in models.items()
        if rms(model.mean - model.rows.values) <= window.tolerance * scales[name]
    }
    no_columns = {name: np.empty((len(model.mean), 0)) for name, model in models.items()}
    fit = Fit(
        state.window.problem,
        data,
        models,
        no_columns,
        np.empty(0),
        state.unknowns,
        numerical_errors,
        data,
        exact,
    )
    return average(fit, None if state.hyperparameters.discrepancies else 0.0)


def _smoothest_first(site: Site) -> np.ndarray:
    return np.argsort(reduce(np.add.outer, [k**2 for k in site.frequencies]), axis=None, kind="stable")
