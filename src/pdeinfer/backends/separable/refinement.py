"""Fit one window: train, and enlarge the network until that cannot change the answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.separable import diagnostics, growth
from pdeinfer.backends.separable.constants import Evidence
from pdeinfer.backends.separable.gaps import Gaps
from pdeinfer.backends.separable.network import Network
from pdeinfer.backends.separable.options import SEPARABLE
from pdeinfer.backends.separable.output_layers import with_principal_outputs
from pdeinfer.backends.separable.training import State, Step, fitted_to_data, trained
from pdeinfer.numerics.threads import in_parallel
from pdeinfer.priors.errors import have_same_errors
from pdeinfer.progress import Report

_SAME_ROWS = 0.005
_SAME_NOISE = 0.2


@dataclass(frozen=True)
class WindowFit:
    """The posterior of one window's weights, given the unknowns, and what it says of those."""

    state: State  # before the output layers were trained
    network: Network  # and after. The arrays below are weights on its outputs.
    sensitivities: np.ndarray  # of the weights to each transformed parameter
    draws: np.ndarray  # of the weights' deviations
    moved: np.ndarray  # the change of the weights by the last refinement
    evidence: Evidence
    # Changes of the transformed parameters that stand for their bias: by refinement, and by a discrepancy.
    shifts: np.ndarray
    has_converged: bool
    is_contradicted: bool


class Refined(NamedTuple):
    """The last step on the largest network. The arrays are as in `WindowFit`."""

    step: Step
    moved: np.ndarray
    shifts: np.ndarray
    has_model_error: bool  # by the errors' own test


@dataclass(frozen=True)
class Refinement:
    """The steps that fit a window."""

    may_have_discrepancy: bool
    rng: np.random.Generator
    report: Report
    on_step: Callable[[Step], None]

    def fit(self, state: State) -> WindowFit:
        """The fit's window may end sooner than that of `state`, if the network would be too large."""
        if not (state.window.data or state.window.is_determined):
            return self._uninformed(state)
        return self._finished(*self.refined(state))

    def refined(self, state: State) -> Refined:
        step = self._trained(self._following_data(state) if state.window.data else state)
        coarser: Step | None = None  # before the last refinement
        as_written = None  # the transformed parameters before any discrepancy
        is_diagnosed = not state.window.data
        has_model_error = False
        while True:
            sizes, is_for_data = growth.wanted_sizes(step, coarser)
            is_last = sizes == step.state.network.sizes
            if step.state.window.data and (is_last or not (is_diagnosed or is_for_data)):
                # Unresolved scales would pass for correlated errors, or for wrong equations.
                is_diagnosed = True
                before = step
                step, has_model_error = self._with_learned_errors(step)
                if self._may_add_discrepancy(step) and (has_model_error or diagnostics.has_lack_of_fit(step)):
                    # Errors that were learned without a discrepancy have taken in the model error.
                    as_written = step.state.z
                    step, coarser = self._with_discrepancy(before.state), None
                    is_diagnosed = False
                if step is not before:
                    sizes, _ = growth.wanted_sizes(step, coarser)
            if sizes == step.state.network.sizes:
                if is_diagnosed:
                    break
                continue
            state = growth.shortened(step.state, sizes)
            if state is step.state:
                network = state.network.on(state.window.subnetworks(sizes))
                coarser, step = step, self._trained(replace(state, network=network))
            else:
                coarser, step = None, self._trained(state)

        moved, shift = growth.refinement_error(step, coarser or step)
        shifts = [shift, 0 * shift if as_written is None else step.state.z - as_written]
        return Refined(step, moved, np.array(shifts), has_model_error)

    def again(self, earlier: WindowFit, state: State) -> WindowFit:
        """Fit nearly the same rows with the same network."""
        if not state.window.data:
            return earlier
        step = self._trained(state)
        if _has_same_uncertainty(earlier.state, step.state):
            change = replace(state.network, weights=step.state.network.weights - state.network.weights)
            weights = earlier.network.weights + change.on(earlier.network.subnetworks).weights
            network = replace(earlier.network, weights=weights)
            return replace(earlier, state=step.state, network=network, evidence=step.evidence)
        moved = replace(earlier.network, weights=earlier.moved).on(state.network.subnetworks).weights
        has_model_error = earlier.is_contradicted and diagnostics.errors_of(step).has_model_error
        return self._finished(step, moved, earlier.shifts, has_model_error)

    def _uninformed(self, state: State) -> WindowFit:
        """In a pause of a recording, the fields may be anything within their scales."""
        network, count = state.network, len(state.z)
        variances = state.hyperparameters.prior_variances(state.window, network)
        sds = np.sqrt([field / field.sum() for field in variances])
        draws = sds * self.rng.standard_normal((SEPARABLE.draws, *sds.shape))
        sensitivities = np.zeros((count, *sds.shape))
        return WindowFit(
            state,
            network,
            sensitivities,
            draws,
            0 * sds,
            Evidence.none(count),
            np.zeros((2, count)),
            True,
            False,
        )

    def _following_data(self, state: State) -> State:
        """Fit the data alone, with a network that is large enough to follow most of it.

        The equations would tie a smaller one to noise, and lead the unknowns astray.
        """
        while True:
            step = fitted_to_data(state, self.rng)
            if not diagnostics.is_mostly_unexplained(step):
                return step.state
            larger = growth.restarted_for_peaks(step)
            if larger is None:
                return step.state
            state = larger

    def _trained(self, state: State, last: Step | None = None) -> Step:
        self.report(f"Training {state.network.weights.size:,} weights")
        return trained(state, self.rng, self.on_step, last)

    def _with_learned_errors(self, step: Step) -> tuple[Step, bool]:
        """Also says whether a smooth model error explains the residuals better than any errors do."""
        self.report("Learning the errors")
        state = step.state
        errors = diagnostics.errors_of(step)
        if not have_same_errors(state.window.data, errors.working):
            step = self._trained(replace(state, window=replace(state.window, data=errors.working)), step)
        return step, errors.has_model_error

    def _may_add_discrepancy(self, step: Step) -> bool:
        return self.may_have_discrepancy and not step.state.hyperparameters.discrepancies

    def _with_discrepancy(self, state: State) -> Step:
        """Start again, since the fields' priors have learned to leave out all that the equations forbid."""
        state = State.first(state.window, state.network.sizes, state.transform, state.z, state.earlier)
        state = self._following_data(state)
        return self._trained(replace(state, hyperparameters=replace(state.hyperparameters, is_inexact=True)))

    def _finished(
        self, step: Step, moved: np.ndarray, shifts: np.ndarray, has_model_error: bool
    ) -> WindowFit:
        state = step.state
        if state.hyperparameters.discrepancies:
            is_contradicted = diagnostics.has_discrepancy(step)
        else:
            is_contradicted = has_model_error or (
                bool(state.window.data) and diagnostics.has_lack_of_fit(step)
            )
        final = step
        is_uncertain = (
            bool(state.window.data) and growth.norms(step.probe.draw).max() > state.window.tolerance
        )
        gaps = Gaps.of(state.window, state.network)
        # The output layers would learn noise beside a discrepancy, and learn that a gap is empty.
        is_worthwhile = is_uncertain and not (state.hyperparameters.is_inexact or gaps)
        for _ in range(SEPARABLE.output_rounds if is_worthwhile else 0):
            self.report("Training the output layers")
            final = trained(with_principal_outputs(final), self.rng, self.on_step)
        network = final.state.network
        # The bands depend on how densely the points lie, and hardly on just where.
        system = replace(final.system, sites=[site.on_a_grid() for site in final.system.sites])

        def draw(rng: np.random.Generator) -> np.ndarray:
            perturbation = final.perturbation(rng)
            start = gaps.filled(perturbation.weights) if gaps else None
            return system.draw(perturbation, start).astype(np.float32)

        self.report("Drawing from the posterior")
        draws = np.array(in_parallel(draw, self.rng.spawn(SEPARABLE.draws)))
        changes = np.array([moved, *(sensitivity.weights for sensitivity in step.sensitivities)])
        changes = replace(state.network, weights=changes).on(network.subnetworks).weights
        has_converged = step.has_converged and final.has_converged
        return WindowFit(
            state,
            network,
            changes[1:],
            draws,
            changes[0],
            step.evidence,
            shifts,
            has_converged,
            is_contradicted,
        )


def _has_same_uncertainty(one: State, other: State) -> bool:
    """Whether the rows and their noise are so nearly the same that the same draws serve both."""
    noises = [list(state.hyperparameters.noise.values()) for state in (one, other)]
    has_same_rows = math.isclose(len(one.window.data), len(other.window.data), rel_tol=_SAME_ROWS)
    return has_same_rows and np.allclose(noises[0], noises[1], rtol=_SAME_NOISE, atol=0)
