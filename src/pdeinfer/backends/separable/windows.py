"""Fit the experiments one window of time after another, so that the time is linear in their length."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.backends.separable.constants import Evidence
from pdeinfer.backends.separable.network import Window
from pdeinfer.backends.separable.options import SEPARABLE
from pdeinfer.backends.separable.refinement import Refinement, WindowFit
from pdeinfer.backends.separable.training import State
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.observe.likelihood import data_scales


def fitted_in_turn(
    whole: Window, transform: Transform, z: np.ndarray, earlier: Evidence, refinement: Refinement
) -> Iterator[WindowFit]:
    """Fit the windows of one experiment. Each starts from the unknowns that those before it give."""
    window = whole if whole.time is None else _next_window(whole, whole.ranges[whole.time, 0], math.inf)
    sizes = [SEPARABLE.first_size] * len(whole.ranges)
    while True:
        fit = refinement.fit(State.first(window, sizes, transform, z, earlier))
        yield fit
        if whole.time is None or fit.state.window.ranges[whole.time, 1] == whole.ranges[whole.time, 1]:
            return
        z = fit.state.z
        earlier = earlier + fit.evidence.times(_own_share(fit, whole))
        start, end = fit.state.window.ranges[whole.time]
        window = _next_window(whole, end - SEPARABLE.overlap * (end - start), end - start)


def pooled(wholes: Sequence[Window], fits: Sequence[Sequence[WindowFit]]) -> Gaussian:
    """The posterior of the unknowns. The windows' biases are alike, so they do not average out."""
    last = fits[-1][-1].state
    evidence = Evidence.none(len(last.z))
    pulls = np.zeros_like(fits[-1][-1].shifts)
    for whole, of_experiment in zip(wholes, fits, strict=True):
        for fit in of_experiment:
            share = _own_share(fit, whole)
            evidence = evidence + fit.evidence.times(share)
            pulls += share * fit.shifts @ (fit.evidence.precision + fit.state.earlier.precision)
    posterior = evidence.posterior(last.transform, last.z)
    factor = np.vstack([posterior.factor, pulls @ posterior.covariance])
    if any(_is_exact(fit.state) for of_experiment in fits for fit in of_experiment):
        # The residuals are then the network's own error, which does not average out as noise would.
        factor = np.vstack([factor, last.window.tolerance * np.eye(len(last.z))])
    return replace(posterior, mean=last.transform.clip(posterior.mean), factor=factor)


def _is_exact(state: State) -> bool:
    """Whether the noise of any quantity is under the tolerance to which the network is refined."""
    window, noise = state.window, state.hyperparameters.noise
    return any(noise[name] < window.tolerance * scale for name, scale in data_scales(window.data).items())


def _own_share(fit: WindowFit, whole: Window) -> float:
    """The share of a window's rows that the next does not count again."""
    time = whole.time
    is_last = time is None or fit.state.window.ranges[time, 1] == whole.ranges[time, 1]
    return 1.0 if is_last else 1 - SEPARABLE.overlap


def _next_window(whole: Window, start: float, longest: float) -> Window:
    """The first of the fewest equal windows that cover the rest of the time, within the limits."""
    assert whole.time is not None
    end = whole.ranges[whole.time, 1]
    times = np.concatenate([[], *(rows.points[:, whole.time] for rows in whole.data.quantities.values())])
    times = times[times >= start]
    if len(times) > SEPARABLE.window_values:
        longest = min(longest, np.partition(times, SEPARABLE.window_values)[SEPARABLE.window_values] - start)
    stride = 1 - SEPARABLE.overlap
    count = math.ceil(((end - start) / longest - SEPARABLE.overlap) / stride - 1e-9)
    if count <= 1:
        return whole.during(start, end)
    return whole.during(start, start + (end - start) / (count * stride + SEPARABLE.overlap))
