"""How large a window's network should be, and what a larger one would change."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.backends.separable import diagnostics
from pdeinfer.backends.separable.network import Network
from pdeinfer.backends.separable.options import SEPARABLE
from pdeinfer.backends.separable.training import State, Step

_MIN_SIZE_TO_DIVIDE = 16  # along time. A shorter window would be mostly edge.
_HALF_SIZE = 0.6  # half a window needs over half the outputs, as its ends need as many as before
_MINOR_AXIS = 0.03  # its truncation error's variance, over that of the worst axis


def norms(weights: np.ndarray) -> np.ndarray:
    """The root mean square of each field."""
    return np.linalg.norm(weights.reshape(len(weights), -1), axis=1)


def _moved(step: Step, coarser: Step) -> tuple[np.ndarray, np.ndarray]:
    """The changes of the weights and of the transformed parameters."""
    network = step.state.network
    return network.weights - coarser.state.network.on(
        network.subnetworks
    ).weights, step.state.z - coarser.state.z


def refinement_error(step: Step, coarser: Step) -> tuple[np.ndarray, np.ndarray]:
    """What further refinements would move, by Richardson's extrapolation of the last one.

    They are taken to shrink as the truncation error did. If that hardly fell, the whole last move counts.
    """
    ratios = [
        step.truncation[key].sum() / coarser.truncation[key].sum()
        for key in step.truncation
        if coarser.truncation[key].any()
    ]
    contraction = min(math.sqrt(max(ratios, default=1.0)), 0.5)
    share = contraction / (1 - contraction)
    weights, z = _moved(step, coarser)
    return share * weights, share * z


def _is_settled(step: Step, coarser: Step) -> bool:
    """Whether the unknowns' error from the network's size is small beside their sds."""
    state = step.state
    _, shift = refinement_error(step, coarser)
    covariance = step.evidence.posterior(state.transform, state.z).covariance
    return bool(np.all(np.abs(shift) < SEPARABLE.refinement_error * np.sqrt(np.diag(covariance))))


def wanted_sizes(step: Step, coarser: Step | None) -> tuple[tuple[int, ...], bool]:
    """Also says whether it is the data that asks for larger ones."""
    state = step.state
    network = state.network
    sizes = np.array(network.sizes)
    if coarser:
        moved, shift = refinement_error(step, coarser)
        if max([*norms(moved), *np.abs(shift)]) < state.window.tolerance:
            return network.sizes, False
    for_peaks = diagnostics.sizes_for_peaks(step)
    for_data = diagnostics.informed_axes(step) | (for_peaks > sizes)
    grows = for_data | (_truncation(step) > 1 / len(sizes))
    is_needed = grows.any()
    if not (is_needed or (coarser and _is_settled(step, coarser))):
        # Only a refinement can show what one would move.
        truncation = _truncation(step)
        grows = truncation >= _MINOR_AXIS * truncation.max()
    wanted = tuple(np.where(grows, _with_room(network.sizes, for_peaks), sizes).tolist())
    if not is_needed or shortened(state, wanted) is state:
        wanted = _within_limits(network, wanted, _truncation(step))
    return wanted, bool(for_data.any())


def restarted_for_peaks(step: Step) -> State | None:
    """An untrained state that is nearer to the peaks in the residuals' periodogram, if there are any."""
    state = step.state
    network = state.network
    for_peaks = diagnostics.sizes_for_peaks(step)
    wanted = np.where(for_peaks > network.sizes, _with_room(network.sizes, for_peaks), network.sizes)
    restart = shortened(state, tuple(wanted))
    sizes = _within_limits(network, wanted, wanted / network.sizes) if restart is state else network.sizes
    if restart is state and sizes == network.sizes:
        return None
    return State.first(restart.window, sizes, state.transform, state.z, state.earlier)


def _with_room(sizes: Sequence[int], for_peaks: np.ndarray) -> np.ndarray:
    """The next larger sizes. A peak must lie before the tail."""
    larger = np.maximum(SEPARABLE.growth * np.array(sizes), for_peaks / (1 - SEPARABLE.tail))
    return np.ceil(larger).astype(int)


def _truncation(step: Step) -> np.ndarray:
    """Along each axis, the largest variance of a relation's truncation error over that which suffices."""
    return np.max([errors / step.tolerances[key] for key, errors in step.truncation.items()], axis=0)


def shortened(state: State, sizes: tuple[int, ...]) -> State:
    """The state on the first half of its window, if a network of these sizes calls for that."""
    window, network = state.window, state.network
    time = window.time
    if time is None or not window.data:
        return state
    is_large = len(network.weights) * math.prod(sizes) > SEPARABLE.max_weights
    if sizes[time] <= (_MIN_SIZE_TO_DIVIDE if is_large else SEPARABLE.window_size):
        return state
    start, end = window.ranges[time]
    half = window.during(start, (start + end) / 2)
    if half.data.quantities.keys() != window.data.quantities.keys() or len(half.data) < SEPARABLE.min_values:
        return state
    kept_sizes = list(network.sizes)
    kept_sizes[time] = math.ceil(_HALF_SIZE * kept_sizes[time])
    return replace(state, window=half, network=network.on(half.subnetworks(kept_sizes)))


def is_at_limits(network: Network) -> bool:
    """Whether a refinement along some axis would exceed a limit."""
    least = math.sqrt(SEPARABLE.growth)
    return (
        least * max(network.sizes) > SEPARABLE.max_size
        or least * network.weights.size > SEPARABLE.max_weights
    )


def _within_limits(
    network: Network, wanted: Sequence[int] | np.ndarray, needs: np.ndarray
) -> tuple[int, ...]:
    """Grow towards the wanted sizes, first along the axis with the greatest need.

    A refinement that the limits would cut to less than half is not made.
    """
    sizes = np.array(network.sizes)
    for axis in np.argsort(-needs):
        room = (
            SEPARABLE.max_weights * sizes[axis] // (len(network.weights) * sizes.prod())
            - network.subnetworks[axis].is_periodic
        )
        size = min(wanted[axis], SEPARABLE.max_size, room)
        if size >= math.sqrt(SEPARABLE.growth) * sizes[axis]:
            sizes[axis] = size | network.subnetworks[axis].is_periodic
    return tuple(sizes.tolist())
