"""Rough values of the unknowns, from training a network on the data and the physics together."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.pinn.options import NETWORK
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.rows import Rows
from pdeinfer.backends.pinn.training.joint import JointTraining
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.data.table import Measurements, Readings
from pdeinfer.diagnose.misfit import structure
from pdeinfer.diagnose.options import MISFIT
from pdeinfer.estimate.gradient_matching import gradient_matching_estimate
from pdeinfer.estimate.pooled import median
from pdeinfer.model import Problem
from pdeinfer.model.analysis.interfaces import event_parameters
from pdeinfer.model.transform import Transform
from pdeinfer.observe.likelihood import data_scales, thinned
from pdeinfer.scales.balance import plausible

_ROWS = 1200  # in all, for each coordinate beyond the first
_LEAST_NOISE = 1e-6  # as a share of the scale
_MOST_WEIGHT = 3  # of a row, relative to one with the median noise
_WEIGHT_FROM_GUESS = 0.1  # of the physics, at the start of training
_RUNAWAY = 8 * math.log(10)  # a change of a transformed parameter in training
_VANISHED = 1e-3  # an estimate, as a share of that from gradient matching


# Another back end's search: the problem at the values that it finds, with bases for any unknown functions.
Search = Callable[[], Problem | None]


def no_search() -> None:
    return None


class _Start(NamedTuple):
    """Values to train from. The less they are trusted, the less the physics counts at first."""

    values: Mapping[str, float]
    physics_weight: float
    held: Collection[str] = ()  # the unknowns that keep those values
    is_final: bool = False


class _Candidate(NamedTuple):
    """The result of one training."""

    score: float  # the sum of the scaled residuals of the physics and the data
    fitted: Problem
    network: Network


def first_fits(
    problem: Problem,
    data: Measurements,
    rng: np.random.Generator,
    progresses: Sequence[Progress],
    search: Search,
    search_first: bool,
) -> tuple[Problem, list[Network | None]]:
    """The problem at rough values, and a network for each experiment.

    With `search_first`, the solver's search is tried first. No network is trained if it finds the values.
    """
    # Training on one experiment cannot see what the others fix, nor can it move a switch.
    if len(progresses) > 1 or event_parameters(problem):
        search_first = True
    if search_first and problem.unknowns:
        found = search()
        if found:
            return found, [None] * len(progresses)
    estimates = []
    networks: list[Network | None] = []
    for experiment, rows, progress in zip(problem.experiments, data.parts, progresses, strict=True):
        with_fixed_events = experiment.holding(event_parameters(experiment))
        fitted, network = _first_fit(
            with_fixed_events, rows, rng, progress, no_search if search_first else search
        )
        estimates.append(fitted.values)
        networks.append(network)
    # This only proposes a start. The fit that follows pools the experiments by their joint likelihood.
    return problem.at({**problem.values, **median(estimates)}), networks


def _joint_training(
    problem: Problem, data: Measurements, transform: Transform, rng: np.random.Generator, progress: Progress
) -> JointTraining:
    """A training on the physics and a subset of the rows."""
    scales = data_scales(data)
    most_rows = _ROWS * max(len(problem.coordinates) - 1, 1) // math.isqrt(len(scales) + 1)
    subset = thinned(data, most_rows, rng)
    groups = []
    for name, readings in subset.quantities.items():
        weights = _relative_weights(readings, scales[name]) / scales[name] / math.sqrt(len(subset))
        groups.append(Rows([problem.quantities[name]], readings.points, weights[None], readings.values[None]))

    def misfit(network: Network, fitted: Problem) -> tuple[float, float]:
        """The norms of the systematic part of the data's residual, and of the rest."""
        systematic = 0.0
        total = 0.0
        for name, rows in zip(subset.quantities, groups, strict=True):
            fitted_rows = Rows([fitted.quantities[name]], rows.points, rows.weights, rows.targets)
            residual = fitted_rows.residual(network)
            p_value, smooth_part = structure(rows.points, residual.T)
            if p_value < MISFIT.significance:
                systematic += smooth_part
            total += np.sum(residual**2)
        return math.sqrt(systematic), math.sqrt(max(total - systematic, 0))

    return JointTraining(problem, transform, groups, data.values, misfit, rng, progress)


def _relative_weights(readings: Readings, scale: float) -> np.ndarray:
    """The median noise over each row's, up to a cap. It is 1 where the noise is not stated."""
    sds = readings.sd + _LEAST_NOISE * scale
    median_sd = np.nanmedian([*sds, scale])
    return np.nan_to_num(np.minimum(median_sd / sds, _MOST_WEIGHT), nan=1)


def _first_fit(
    problem: Problem, data: Measurements, rng: np.random.Generator, progress: Progress, search: Search
) -> tuple[Problem, Network]:
    """Train on one experiment from each start in turn, until one fits well. Return the best."""
    transform, near, balanced = plausible(problem, data.values, rng)
    matched = {} if problem.functions else gradient_matching_estimate(problem, data, transform, near, rng)

    def starts() -> Iterator[_Start]:
        guesses = transform.values(near) | matched
        yield _Start(guesses, _WEIGHT_FROM_GUESS)
        if found := search():
            yield _Start(found.values, 3 * _WEIGHT_FROM_GUESS, transform.names, is_final=True)
        if matched:
            yield _Start(guesses, _WEIGHT_FROM_GUESS, held=matched)
        yield _Start(transform.values(balanced), _WEIGHT_FROM_GUESS / 10)

    candidates = []
    for start in starts():
        free = problem.at(start.values).holding(start.held)
        free_transform = transform.only(free.unknowns)
        joint = _joint_training(free, data, free_transform, rng, progress)
        z = free_transform.clip(free_transform.of(start.values))
        training, trained = joint.train(z, start.physics_weight)
        fitted = problem.at({**start.values, **trained.values})
        score = training.error + joint.misfit(training.network, trained)[0]
        if start.is_final or not transform:
            return fitted, training.network
        # A term that swamps the others makes their scaled residual vanish. And where an axis is stretched,
        # training can silence its own ripples by taking their coefficient to zero.
        has_run_away = np.abs(free_transform.of(trained.values) - z).max(initial=0) > _RUNAWAY
        has_vanished = any(abs(fitted.values[name]) < _VANISHED * abs(matched[name]) for name in matched)
        if has_run_away or has_vanished:
            score += 1
        candidates.append(_Candidate(score, fitted, training.network))
        if score < NETWORK.good_start:
            break
    best = min(candidates, key=lambda candidate: candidate.score)
    return best.fitted, best.network
