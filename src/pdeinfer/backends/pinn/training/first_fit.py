"""Rough values of the unknowns, from training a network on the data and the physics together."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.rows import Rows
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.training.joint import JointTraining
from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.data.table import Measurements, Readings
from pdeinfer.diagnose.misfit import FALSE_ALARMS, structure
from pdeinfer.estimate.gradient_matching import gradient_matching_estimate
from pdeinfer.estimate.pooled import median
from pdeinfer.model import Problem
from pdeinfer.model.analysis.interfaces import event_parameters
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.likelihood import data_scales, thinned
from pdeinfer.scales.balance import plausible
from pdeinfer.scales.modes import Modes

_ROWS = 1200  # in all, for each coordinate beyond the first
_LEAST_NOISE = 1e-6  # as a share of the scale
_MOST_WEIGHT = 3  # of a row, relative to one with the median noise
_GOOD_SCORE = 0.05
_FAR = 4 * math.log(10)  # so far from the balance of the terms, a guess is likely to be on a plateau
_VANISHED = 1e-3  # an estimate, as a share of that from gradient matching
_RESTART_WORK = 30  # after so much, no other start is tried
_RESTART_SHIFTS = (0, 3, -3)  # of all the transformed constants, from the balance of the terms

# The weight of the physics at the start of training, by where the start comes from.
_WEIGHT_FROM_SOLVER = 0.3
_WEIGHT_FROM_GUESS = 0.1
_WEIGHT_FROM_BALANCE = 0.01

# For the fit of the observation parameters.
_NOMINAL_PRECISION = 100  # the data's scale over its noise
_TOLERANCE = 1e-3
_OVERFLOW = 1e140


# Another back end's search: the problem at the values that it finds, with bases for any unknown functions.
Search = Callable[[], Problem | None]


def no_search() -> None:
    return None


class _Candidate(NamedTuple):
    """The result of one training."""

    score: float  # the sum of the scaled residuals of the physics and the data
    fitted: Problem
    network: Network


def first_fits(
    problem: Problem,
    data: Measurements,
    rng: np.random.Generator,
    budgets: Sequence[Budget],
    search: Search,
    search_first: bool,
) -> tuple[Problem, list[Network | None]]:
    """The problem at rough values, and a network for each experiment.

    With `search_first`, the solver's search is tried first. No network is trained if it finds the values.
    """
    # Training on one experiment cannot see what the others fix, nor can it move a switch.
    if len(budgets) > 1 or event_parameters(problem):
        search_first = True
    if search_first and problem.unknowns:
        found = search()
        if found:
            return found, [None] * len(budgets)
    estimates = []
    networks: list[Network | None] = []
    for experiment, rows, budget in zip(problem.experiments, data.parts, budgets, strict=True):
        with_fixed_events = experiment.holding(event_parameters(experiment))
        fitted, network = _first_fit(
            with_fixed_events, rows, rng, budget, no_search if search_first else search
        )
        estimates.append(fitted.values)
        networks.append(network)
    return problem.at({**problem.values, **median(estimates)}), networks


def joint_training_estimates(
    problem: Problem, data: Measurements, rng: np.random.Generator, budget: Budget
) -> Mapping[str, float]:
    """Values from one training. A network follows the data from its first step, and so meets other optima."""
    transform, near, _ = plausible(problem, data.values, rng)
    joint, _ = _joint_training(problem, data, transform, rng, budget)
    _, fitted = joint.train(near, _WEIGHT_FROM_GUESS)
    return fitted.values


def _joint_training(
    problem: Problem, data: Measurements, transform: Transform, rng: np.random.Generator, budget: Budget
) -> tuple[JointTraining, Measurements]:
    """A training on the physics and a subset of the rows, and that subset."""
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
            if p_value < FALSE_ALARMS:
                systematic += smooth_part
            total += np.sum(residual**2)
        return math.sqrt(systematic), math.sqrt(max(total - systematic, 0))

    return JointTraining(problem, transform, groups, data.values, misfit, rng, budget), subset


def _relative_weights(readings: Readings, scale: float) -> np.ndarray:
    """The median noise over each row's, up to a cap. It is 1 where the noise is not stated."""
    sds = readings.sd + _LEAST_NOISE * scale
    median_sd = np.nanmedian([*sds, scale])
    return np.nan_to_num(np.minimum(median_sd / sds, _MOST_WEIGHT), nan=1)


def _first_fit(
    problem: Problem, data: Measurements, rng: np.random.Generator, budget: Budget, search: Search
) -> tuple[Problem, Network]:
    """Train on one experiment from the guesses. After a poor fit, try the solver's search or other starts."""
    transform, near, balanced = plausible(problem, data.values, rng)
    joint, subset = _joint_training(problem, data, transform, rng, budget)
    candidates: list[_Candidate] = []

    def try_start(z: np.ndarray, physics_weight: float) -> bool:
        """Train from `z`, record the candidate, and say whether it is good enough."""
        z = _fit_observation_parameters(problem, transform, transform.clip(z), subset, rng, budget)
        training, fitted = joint.train(z, physics_weight)
        score = training.error + joint.misfit(training.network, fitted)[0]
        # A term that swamps the others also makes their scaled residual vanish.
        if np.abs(transform.of(fitted.values) - z).max(initial=0) > 2 * _FAR:
            score += 1
        candidates.append(_Candidate(score, fitted, training.network))
        return score < _GOOD_SCORE or not transform

    matched = {} if problem.functions else gradient_matching_estimate(problem, data, transform, near, rng)
    near = transform.of(transform.values(near) | matched)
    is_unmatched = np.isin(transform.names, list(matched), invert=True)
    is_on_plateau = np.abs(balanced - transform.start).max(initial=0, where=is_unmatched) > _FAR
    if is_on_plateau or not try_start(near, _WEIGHT_FROM_GUESS):
        # A search needs hundreds of solutions, which only a coarse grid gives in time.
        found = search()
        if found:
            training, _ = joint.train(transform.of(found.values), _WEIGHT_FROM_SOLVER)
            return found, training.network
        starts = [(near, _WEIGHT_FROM_GUESS)] if is_on_plateau else []
        for shift in _RESTART_SHIFTS:
            starts.append(
                (balanced + np.where(transform.is_basis_coefficient, 0, shift), _WEIGHT_FROM_BALANCE)
            )
        for z, physics_weight in starts:
            if candidates and budget.spent > _RESTART_WORK:
                break
            if try_start(z, physics_weight):
                break

    _, fitted, network = min(candidates, key=lambda candidate: candidate.score)
    # Where an axis is stretched, training can silence its own ripples by taking their coefficient to zero.
    vanished = {
        name: value for name, value in matched.items() if abs(fitted.values[name]) < _VANISHED * abs(value)
    }
    if vanished:
        restored = problem.at({**fitted.values, **vanished}).holding(vanished)
        fitted, network = _first_fit(restored, data, rng, budget, no_search)
    return problem.at({**fitted.values, **vanished}), network


def _fit_observation_parameters(
    problem: Problem,
    transform: Transform,
    z: np.ndarray,
    data: Measurements,
    rng: np.random.Generator,
    budget: Budget,
) -> np.ndarray:
    """Fit such unknowns as a sensor's gain with the fields fixed. The fields would otherwise bend instead."""
    problem = problem.at(transform.values(z))
    in_measurements = {name for quantity in data.quantities for name in problem.quantities[quantity].unknowns}
    free = in_measurements & problem.observation_parameters
    if not free:
        return z
    scales = data_scales(data)
    network = PhysicsTraining(problem, _GOOD_SCORE, rng, budget, data.values).begin().network
    fields = Tangent.of(network, [Modes.lowest(network.frame, 1)] * len(problem.fields))
    no_field_change = np.zeros((len(fields.shift), len(z)))

    def objective(z: np.ndarray) -> Point | None:
        derivatives = dict(zip(transform.names, np.diag(transform.derivatives(z)), strict=True))
        blocks = []
        for name, rows in data.quantities.items():
            quantity = problem.quantities[name].at(transform.values(z))
            (expansion,) = fields.along(no_field_change, [quantity], rows.points, derivatives)
            predicted, jacobian = expansion[:, 0], expansion[:, 1:]
            blocks.append(np.column_stack([jacobian, predicted - rows.values]) / scales[name])
        table = _NOMINAL_PRECISION * np.vstack(blocks)
        if not np.abs(table).max() < _OVERFLOW:
            return None
        return Point(z, float(np.sum(table[:, -1] ** 2)), table)

    start = objective(z)
    if start is None:
        return z
    return minimise(objective, start, transform.box_for(free, z), _TOLERANCE).z
