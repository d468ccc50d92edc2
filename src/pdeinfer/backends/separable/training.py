"""Gauss-Newton steps on the weights and the unknowns, each followed by an update of the hyperparameters."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pdeinfer.backends.separable.constants import Evidence, Update
from pdeinfer.backends.separable.hyperparameters import (
    Hyperparameters,
    first_variances,
    least_precision,
    sufficient_variances,
    truncation_variances,
)
from pdeinfer.backends.separable.least_squares import LeastSquares, Perturbation, Probe, Rows, Sensitivity
from pdeinfer.backends.separable.network import Network, Window
from pdeinfer.backends.separable.options import SEPARABLE
from pdeinfer.backends.separable.sites import Key, Linear, Site, measurement_sites, sites_of
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.threads import in_parallel
from pdeinfer.observe.model import ObservationModel

_MAX_HALVINGS = 6
# A step may raise the cost by this factor. Most of a rise is a residual of second order in a stiff equation,
# which the next step removes.
_MAX_RISE = 2.0
_SMALL_STEP = 0.2  # its chi-square, over the degrees of freedom
_SMALL_CHANGE = 0.3  # of the logarithm of a relation's variance


@dataclass(frozen=True)
class State:
    """All that a step starts from."""

    window: Window
    network: Network
    hyperparameters: Hyperparameters
    transform: Transform  # of the unknowns of all experiments
    z: np.ndarray
    earlier: Evidence  # about the unknowns, from other windows

    @classmethod
    def first(
        cls, window: Window, sizes: Sequence[int], transform: Transform, z: np.ndarray, earlier: Evidence
    ) -> "State":
        subnetworks = window.subnetworks(sizes)
        weights = np.zeros((len(window.problem.fields), *(subnetwork.size for subnetwork in subnetworks)))
        return cls(
            window, Network(subnetworks, weights), Hyperparameters.first(window, sizes), transform, z, earlier
        )

    @property
    def unknowns(self) -> dict[str, float]:
        return self.transform.values(self.z)

    @property
    def is_final(self) -> bool:
        """Whether the output layers are trained. The unknowns and the relations' variances then stay.

        That prior follows the fields so closely that it would bias the unknowns.
        """
        return bool(self.hyperparameters.relevances)


@dataclass(frozen=True)
class Step:
    """A state, and what was found on the way to it."""

    state: State
    system: LeastSquares  # that gave it
    residuals: np.ndarray  # of that system, at the state
    models: Mapping[str, ObservationModel]  # of the measured quantities, at the state
    sensitivities: Sequence[Sensitivity]  # to each transformed parameter
    evidence: Evidence
    shift: np.ndarray  # of the transformed parameters, by this step
    probe: Probe
    truncation: Mapping[Key, np.ndarray]  # the variance of that error, for each relation and axis
    may_tighten: bool  # whether it went the whole way, so that the equations can be enforced harder
    has_converged: bool

    def perturbation(self, rng: np.random.Generator) -> Perturbation:
        """For a draw of the fit's error. Without data, the equations err only by their truncation."""
        perturbation = self.system.perturbation(rng)
        if not self.state.window.data:
            for key, errors in self.truncation.items():
                share = errors.sum() / self.state.hyperparameters.variances[key]
                perturbation.rows[self.system.slices[key]] *= math.sqrt(share)
        return perturbation

    @property
    def tolerances(self) -> dict[Key, float]:
        """The variance that each relation's rows would have with no truncation error."""
        return {
            key: 1 / float(np.mean(self.system.rows[key].precisions)) - float(errors.sum())
            for key, errors in self.truncation.items()
        }


def fitted_to_data(state: State, rng: np.random.Generator) -> Step:
    """Two steps without the equations, which can then be linearised about the data."""
    sites = measurement_sites(state.window, state.network.subnetworks)
    first = _step(state, sites, None, rng)
    return _step(first.state, sites, first, rng)


def trained(
    state: State, rng: np.random.Generator, on_step: Callable[[Step], None], last: Step | None = None
) -> Step:
    """Take steps on one network until they are small. Raises `SolveFailed`.

    The solves start from those of a `last` step, which has the same network and rows.
    """
    sites = sites_of(state.window, state.network.subnetworks, rng)
    for _ in range(SEPARABLE.max_steps):
        last = _step(state, sites, last, rng)
        state = last.state
        on_step(last)
        if last.has_converged:
            break
    assert last
    return last


def _step(state: State, sites: Sequence[Site], last: Step | None, rng: np.random.Generator) -> Step:
    hyperparameters, system, truncation, is_tight = _linearised(state, sites, last)
    state = replace(state, hyperparameters=hyperparameters)
    change, sensitivities, probe = _solves(state, system, last, rng)
    response = system.product(change)
    residuals = system.residuals + response

    start = state.z
    last_shift = last.shift if last else np.zeros_like(start)
    update = Update.of(state.transform, start, state.earlier, sensitivities, residuals, system, last_shift)
    for shift, sensitivity in zip(update.shifts, sensitivities, strict=True):
        change = change + shift * sensitivity.weights
        residuals = residuals + shift * sensitivity.rows
    length, state, values = _searched(state, system, change, update.target)

    window = state.window
    models = {
        name: hyperparameters.observation_model(window, name, values[name], state.unknowns)
        for name in window.data.quantities
    }
    if length == 1:
        updated = hyperparameters.updated(window, state.network, system, residuals, models, probe)
        state = replace(state, hyperparameters=updated)
    may_tighten = length == 1 and update.is_near
    is_small = bool(response @ response < _SMALL_STEP * system.freedom)
    has_converged = is_tight and may_tighten and is_small and update.is_at_rest
    return Step(
        state,
        system,
        residuals,
        models,
        sensitivities,
        update.evidence,
        state.z - start,
        probe,
        truncation,
        may_tighten,
        has_converged,
    )


def _solves(
    state: State, system: LeastSquares, last: Step | None, rng: np.random.Generator
) -> tuple[np.ndarray, list[Sensitivity], Probe]:
    """The step at fixed unknowns, the sensitivities to them, and a draw. The last step's are the starts."""
    solves: list[Callable[[], Any]] = []
    if not state.is_final:
        slopes = state.transform.derivatives(state.z)
        for index, name in enumerate(state.transform.names):
            start = last.sensitivities[index].weights if last else None
            solves.append(partial(system.sensitivity, slopes[index] * system.column(name), start))
    perturbation, draw, prior_draw = last.probe if last else (system.perturbation(rng), None, None)

    def without_data() -> np.ndarray | None:
        if not state.hyperparameters.discrepancies:
            return None
        return system.draw_without(state.window.data.quantities, perturbation, prior_draw)

    solves += [without_data, partial(system.draw, perturbation, draw), system.step]
    *sensitivities, prior_draw, draw, change = in_parallel(lambda solve: solve(), solves)
    return change, sensitivities, Probe(perturbation, draw, prior_draw)


def _linearised(
    state: State, sites: Sequence[Site], last: Step | None
) -> tuple[Hyperparameters, LeastSquares, dict[Key, np.ndarray], bool]:
    """Also sets the relations' variances, and says whether those have come to rest."""
    window, network, hyperparameters = state.window, state.network, state.hyperparameters
    linears: dict[Key, Linear] = {}
    for site in sites:
        linears |= zip(
            site.formulas, site.linearised(window.frame, network.weights, state.unknowns), strict=True
        )
    if not all(np.isfinite(linear.values).all() for linear in linears.values()):
        raise SolveFailed(Failure.NO_SOLUTION)
    rows: dict[Key, Rows] = {}
    for name in window.data.quantities:
        model = hyperparameters.observation_model(window, name, linears[name].values, state.unknowns)
        rows[name] = _measured_rows(linears[name], model, window.data.errors_of(name).is_diagonal)

    prior_variances = hyperparameters.prior_variances(window, network)
    truncation: dict[Key, np.ndarray] = {}
    if not state.is_final:
        sufficient = sufficient_variances(
            network, prior_variances, sites, linears, rows, least_precision(window)
        )
        of_relations = [site for site in sites if site.formulas.keys() <= sufficient.keys()]
        truncation = truncation_variances(network, of_relations, linears)
        if hyperparameters.variances or not window.data:
            fall = 1.0 if last and not last.may_tighten else SEPARABLE.continuation
            least = {key: variance / fall for key, variance in hyperparameters.variances.items()}
        else:
            least = first_variances(network, prior_variances, of_relations, linears)
            hyperparameters = hyperparameters.at_start(least, of_relations)
        variances = {
            key: max(sufficient[key] + float(errors.sum()), least.get(key, 0.0))
            for key, errors in truncation.items()
        }
        hyperparameters = replace(hyperparameters, variances=variances)

    changes = [0.0 if last and last.may_tighten else math.inf]
    for site in sites:
        for key in site.formulas.keys() - window.data.quantities.keys():
            rows[key] = hyperparameters.relation_rows(site, key, linears[key])
            if last:
                changes.append(
                    np.mean(np.abs(np.log(rows[key].precisions / last.system.rows[key].precisions)))
                )
    in_order = {key: rows[key] for key in linears}
    system = LeastSquares(sites, in_order, network.weights, prior_variances, hyperparameters.freedom)
    return hyperparameters, system, truncation, max(changes) < _SMALL_CHANGE


def _measured_rows(linear: Linear, model: ObservationModel, is_diagonal: bool) -> Rows:
    if is_diagonal:
        return Rows(linear, model.residuals, model.whiten(np.ones((len(model.mean), 1)))[:, 0] ** 2)
    return Rows(linear, model.residuals, float(np.mean(model.sds**-2)), model)


def _searched(
    state: State, system: LeastSquares, change: np.ndarray, target: np.ndarray
) -> tuple[float, State, dict[Key, np.ndarray]]:
    """Halve the step until it is acceptable. Returns its length, the new state and each formula's rows."""
    before = np.sum(system.residuals**2) + np.sum(system.weights**2 / system.variances)
    for length in [*0.5 ** np.arange(_MAX_HALVINGS), 0.0]:
        weights = system.weights + length * change
        moved = replace(
            state, network=replace(state.network, weights=weights), z=state.z + length * (target - state.z)
        )
        values: dict[Key, np.ndarray] = {}
        for site in system.sites:
            values |= zip(
                site.formulas, site.values(state.window.frame, weights, moved.unknowns), strict=True
            )
        cost = np.sum(weights**2 / system.variances)
        for key, rows in system.rows.items():
            with np.errstate(all="ignore"):
                cost += np.sum((rows.residuals.ravel() + rows.whiten(values[key] - rows.linear.values)) ** 2)
        if cost <= _MAX_RISE * before:
            break
    return float(length), moved, values
