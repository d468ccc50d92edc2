"""From the fits of an experiment's windows to the posterior of its fields, and the findings about them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from pdeinfer.backends.common.propagation import with_findings
from pdeinfer.backends.separable.constants import linear_change
from pdeinfer.backends.separable.factors import differ_from_one
from pdeinfer.backends.separable.growth import is_at_limits
from pdeinfer.backends.separable.network import Network, Window
from pdeinfer.backends.separable.options import SEPARABLE
from pdeinfer.backends.separable.posterior import SeparableMixture, WindowedFields
from pdeinfer.backends.separable.refinement import WindowFit
from pdeinfer.backends.separable.sampling import Points
from pdeinfer.backends.separable.training import State
from pdeinfer.diagnose.departures import departures
from pdeinfer.diagnose.undetermined import with_undetermined
from pdeinfer.estimate.pooled import median
from pdeinfer.forward import Solved
from pdeinfer.model import Slot
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.observe.likelihood import Z95

_LEVEL_POINTS = 4096
_NOT_CONVERGED = (
    "The network's training did not converge. "
    "Check the units and the constants, give closer guesses, or fit a smaller part of the domain."
)
_UNRESOLVED = (
    "The network could not resolve {name}: its last refinement changed it by {share:.0%} of its scale. "
    "That is a limit of this method. Fit a smaller part of the domain."
)


def solved(whole: Window, fits: Sequence[WindowFit], unknowns: Gaussian, rng: np.random.Generator) -> Solved:
    """The fields of one experiment, at the `unknowns` that all the experiments give."""
    problem = whole.problem
    transform = unknowns.transform
    factors = list(whole.factors.unknowns)
    own = [transform.names.index(name) for name in (*problem.unknowns, *factors)]
    networks = []
    for fit in fits:
        state = fit.state
        mean = fit.network.weights + np.tensordot(
            linear_change(transform, state.z, unknowns.mean), fit.sensitivities, 1
        )
        by_value = (fit.sensitivities.T / transform.derivatives(unknowns.mean)).T
        columns = np.concatenate([mean[None], by_value[own], fit.moved[None], fit.draws])
        networks.append(_in_real_units(state.window, replace(fit.network, weights=columns)))

    count = SEPARABLE.draws
    latent = ("refinement", *(f"draw[{index}]" for index in range(count)))
    fields = WindowedFields(tuple(networks), whole.time or 0, (*problem.unknowns, *factors, *latent), count)
    # Student's quantile allows for the error of a standard deviation from so few draws.
    of_draws = stdtrit(count, 0.975) / Z95 / math.sqrt(count)
    of_unknowns = (unknowns.factor * transform.derivatives(unknowns.mean))[:, own]
    factor = np.zeros((len(of_unknowns) + len(latent), len(own) + len(latent)))
    factor[: len(of_unknowns), : len(own)] = of_unknowns
    factor[len(of_unknowns) :, len(own) :] = np.diag([1.0, *[of_draws] * count])
    noise = median([fit.state.hyperparameters.noise for fit in fits])
    posterior = _mixture(whole, fields, transform.values(unknowns.mean), factor, noise, (*factors, *latent))

    _, findings = with_findings(posterior, _warnings(fits))
    findings = replace(
        findings,
        noise=noise,
        physics_contradicted=any(fit.is_contradicted for fit in fits) or differ_from_one(unknowns, factors),
        departures=departures(problem.at(posterior.best_values), whole.frame, posterior.centre, rng),
    )
    return Solved(posterior, with_undetermined(problem, whole.frame, findings))


def without_bands(whole: Window, states: Sequence[State]) -> SeparableMixture:
    """The networks as they stand. After the last of them, the fields are NaN."""
    networks = [
        _in_real_units(state.window, replace(state.network, weights=state.network.weights[None]))
        for state in states
    ]
    time = whole.time or 0
    end, last_end = networks[-1].subnetworks[time].high, whole.ranges[time, 1]
    if end < last_end:
        rest = whole.during(np.nextafter(end, -np.inf), last_end).subnetworks(networks[-1].sizes)
        networks.append(Network(rest, networks[-1].weights * np.nan))
    fields = WindowedFields(tuple(networks), time, (), 0)
    factor = np.full((1, len(whole.problem.unknowns)), np.nan)
    posterior = _mixture(
        whole, fields, states[-1].unknowns, factor, dict.fromkeys(whole.data.quantities, np.nan), ()
    )
    return replace(posterior, errors=dict.fromkeys(whole.problem.quantities, np.nan))


def _mixture(
    whole: Window,
    fields: WindowedFields,
    values: Mapping[str, float],
    factor: np.ndarray,
    noise: Mapping[str, float],
    latent: tuple[str, ...],
) -> SeparableMixture:
    problem = whole.problem
    means = np.array([[values[name] for name in problem.unknowns]])
    errors = dict.fromkeys(problem.quantities, 0.0)  # The latent variables hold the numerical error.
    return SeparableMixture(problem, [fields], means, np.ones(1), factor[None], errors, noise, latent)


def _in_real_units(window: Window, network: Network) -> Network:
    """A field without a level has a mean of zero over the domain, at each time."""
    frame, dimension = window.frame, len(window.ranges)
    weights = network.weights * np.reshape(frame.scales, (-1, *[1] * dimension))
    weights[(0, slice(None), *[0] * dimension)] += frame.offsets
    if window.fields_without_a_level and not window.problem.domain.is_box:
        means = _spatial_means(window, network)
        space = [axis for axis, level in enumerate(window.levels) if level == 0]
        for index in window.fields_without_a_level:
            field = weights[:, index]
            field[(slice(None), *window.levels)] -= np.tensordot(
                field, means, ([1 + axis for axis in space], range(len(space)))
            )
    return replace(network, weights=weights)


def _spatial_means(window: Window, network: Network) -> np.ndarray:
    """The mean of each product of the outputs in space, over a domain that has holes."""
    points = window.problem.domain.sample(_LEVEL_POINTS)
    space = [axis for axis, level in enumerate(window.levels) if level == 0]
    slot = Slot(0, (0,) * len(window.ranges))
    if window.time is not None:
        points[:, window.time] = window.ranges[window.time, 0]
    sums = Points.of(network.subnetworks, points, [slot]).transposed({slot: np.ones(len(points))})[0]
    # The first output in time is 1.
    return sums[tuple(slice(None) if axis in space else 0 for axis in range(sums.ndim))] / len(points)


def _warnings(fits: Sequence[WindowFit]) -> tuple[str, ...]:
    if not all(fit.has_converged for fit in fits):
        return (_NOT_CONVERGED,)
    for fit in fits:
        for index, name in enumerate(fit.state.window.problem.fields):
            moved = np.linalg.norm(fit.moved[index])
            sd = np.linalg.norm(fit.draws[:, index]) / math.sqrt(len(fit.draws))
            if is_at_limits(fit.network) and moved > max(2 * SEPARABLE.unresolved, 2 * sd):
                return (_UNRESOLVED.format(name=name, share=moved),)
    return ()
