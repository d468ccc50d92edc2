"""Time integration on one mesh: adaptive Radau IIA steps, with forward sensitivities.

A field is differential if the equations have its time derivative, and algebraic otherwise.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.backends.common.radau import Step
from pdeinfer.backends.galerkin.formulation.coupling import shift_derivative_name
from pdeinfer.backends.galerkin.on_mesh.newton import Newton
from pdeinfer.backends.galerkin.on_mesh.ramp_control import StepLimit
from pdeinfer.backends.galerkin.on_mesh.schedule import Schedule
from pdeinfer.backends.galerkin.on_mesh.start import initial_state, state_after_jump
from pdeinfer.backends.galerkin.on_mesh.step_size import Proposal, StepSizeControl
from pdeinfer.backends.galerkin.options import STEPS
from pdeinfer.backends.galerkin.solution import Solution

_MAX_STORED_NUMBERS = 3e8


def march(newton: Newton, names: Sequence[str], schedule: Schedule, stops: np.ndarray) -> Solution | None:
    """Integrate the fields and their sensitivities to the unknowns `names`. A step ends on each stop.

    The solution ends early if it blows up, or if the budget is spent. It is None if no step succeeds,
    or if the equations are inconsistent.
    """
    return _Integrator(newton, names, schedule, stops).run()


class _Integrator:
    def __init__(self, newton: Newton, names: Sequence[str], schedule: Schedule, stops: np.ndarray) -> None:
        space = newton.space
        self._newton = newton
        self._space = space
        self._names = names
        self._schedule = schedule
        self._end = stops[-1]
        self._stages = STEPS.stages[len(space.mesh)]
        self._control = StepSizeControl(stops, len(space.mesh), self._stages)
        self._ramp_limit = StepLimit(newton.ramps)
        # For each coefficient.
        self._is_differential = np.isin(space.field_of, [slot.field for slot in space.plan.state_slots])
        self._is_algebraic = ~self._is_differential

        # What each step hands to the next.
        self._level_guesses = iter(STEPS.level_guesses)
        self._state = initial_state(newton, names, next(self._level_guesses))
        self._rate = np.zeros(space.size)  # of the coefficients, for Newton's first guess
        self._shift_derivatives = np.zeros((len(names), 1))  # of the last switch's time, by each unknown
        newton.sizes.add(self._state[0, :1])

        # The solution so far.
        self._times = [stops[0]]
        self._steps: list[np.ndarray] = []
        self._sizes: list[np.ndarray] = []
        self._widths: list[list[float]] = []

    def run(self) -> Solution | None:
        newton, control = self._newton, self._control
        while self._can_continue():
            proposal = self._propose()
            step = Step.after(self._times[-1], proposal.length, self._state, self._stages)
            increments = self._solve_stages(step, proposal)
            if increments is None:
                if proposal.is_forced and not self._guess_start_again():
                    break
                control.reject_unconverged(proposal)
                continue

            error_ratio = self._error_ratio(step, increments, proposal)
            if error_ratio > 1 and not proposal.is_forced:
                control.reject_inaccurate(proposal, error_ratio)
                continue
            if newton.poles.are_crossed(step, increments, self._state) and not proposal.is_forced:
                control.reject_unconverged(proposal)
                continue
            is_at_resolution = step.length <= 2 * control.resolution
            if not self._ramp_limit.accepts(step, increments, self._state, is_at_resolution):
                continue
            is_last = proposal.reaches_stop and proposal.stop == self._end
            if is_last and not newton.is_consistent(step, increments):
                return None

            self._advance(step, increments, proposal)
            self._rate = self._rate_at_end(step, increments, error_ratio)
            control.accept(proposal, error_ratio)
            if self._times[-1] in self._schedule.switches:
                self._restart_after_switch()
            if self._times[-1] in self._schedule.jumps:
                self._apply_jump()
        return self._solution()

    def _can_continue(self) -> bool:
        if self._steps and len(self._steps) * self._steps[0].size > _MAX_STORED_NUMBERS:
            return False
        if self._control.has_stalled or self._newton.budget.is_exhausted:
            return False
        return self._times[-1] < self._end

    def _propose(self) -> Proposal:
        """Take the controller's step, shortened if it would pass over a ramp."""
        time = self._times[-1]
        resolution = self._control.resolution
        proposal = self._control.propose(time, is_restart=time in self._schedule.switches)
        longest = max(self._ramp_limit.longest(proposal.length), resolution)
        if longest < proposal.length - resolution:
            return replace(proposal, length=longest, reaches_stop=False)
        return proposal

    def _solve_stages(self, step: Step, proposal: Proposal) -> np.ndarray | None:
        """Solve for the stage increments from a linear extrapolation."""
        guess = np.outer(step.scheme.stages, self._rate * step.length)
        # A shorter step does not help an algebraic field that jumps at a switch.
        may_jump = proposal.is_restart and bool(self._is_algebraic.any())
        return self._newton.converge(step, guess, is_damped=proposal.is_forced or may_jump)

    def _guess_start_again(self) -> bool:
        """Try the next starting level for the algebraic fields. Return False if that cannot help."""
        if self._steps or not self._is_algebraic.any():
            return False
        level = next(self._level_guesses, None)
        if level is None:
            return False
        self._state = initial_state(self._newton, self._names, level)
        return True

    def _has_free_start(self, proposal: Proposal) -> np.ndarray:
        """Mark the coefficients whose value at the step's start is extrapolated back from its stages.

        They are those of the Lagrange multipliers and, after a switch, of every algebraic field.
        """
        if proposal.is_restart:
            return self._is_algebraic
        return self._is_algebraic & ~self._newton.is_controlled[self._space.field_of]

    def _error_ratio(self, step: Step, increments: np.ndarray, proposal: Proposal) -> float:
        """Estimate the local error of the worst field, relative to its size and over the tolerance.

        The estimate is the highest Legendre coefficient of the collocation polynomial, which is O(h^s).
        """
        newton = self._newton
        weights = step.scheme.to_legendre[-1]
        start_increment = np.where(self._has_free_start(proposal), step.scheme.to_start @ increments, 0)
        error = weights[1:] @ increments + weights[0] * start_increment
        relative_errors = self._space.norms(error) / newton.sizes.including(self._state[0, 0] + increments)
        return np.max(relative_errors[newton.is_controlled]) / newton.tolerance

    def _advance(self, step: Step, increments: np.ndarray, proposal: Proposal) -> None:
        """Solve for an accepted step's sensitivities, store it, and move the state to its end."""
        newton = self._newton
        newton.sizes.add(self._state[0, 0] + increments)
        sensitivities = newton.sensitivities(step, increments, self._names)
        derivatives = step.derivatives(np.concatenate([[increments], sensitivities]), slice(None))

        self._steps.append(self._nodal_values(step, derivatives[0], proposal))
        self._sizes.append(newton.sizes.so_far)
        self._widths.append(newton.ramps.widths)
        self._times.append(proposal.stop if proposal.reaches_stop else self._times[-1] + step.length)
        self._state = np.array([derivative[:, -1] for derivative in derivatives])

    def _nodal_values(self, step: Step, stage_values: np.ndarray, proposal: Proposal) -> np.ndarray:
        """Join the step's start to its stages, as [columns, nodes, coefficients]."""
        start = np.where(self._has_free_start(proposal), step.scheme.to_start @ stage_values, self._state[0])
        values = np.concatenate([start[:, None], stage_values], axis=1)
        if self._shift_derivatives.any():
            # The sensitivities were taken at a fixed time since the switch. Convert them to a fixed time.
            nodes = np.append(0, step.scheme.stages)
            rates = step.scheme.values(nodes, 1) @ values[0] / step.length
            values[1:] -= self._shift_derivatives[:, None] * rates
        self._space.centre(values)
        return values

    def _rate_at_end(self, step: Step, increments: np.ndarray, error_ratio: float) -> np.ndarray:
        """Return the differential fields' rates, or zeros after a step that missed the tolerance.

        Such a step has crossed a jump, and its rates would carry the next guess far past the solution.
        """
        if error_ratio <= 1:
            return np.where(self._is_differential, step.scheme.rates[-1] @ increments / step.length, 0)
        return np.zeros(self._space.size)

    def _restart_after_switch(self) -> None:
        """Refer the sensitivities to the time τ of this switch: s += u' (dτ/dθ - dτ_previous/dθ)."""
        self._ramp_limit.restart()
        previous = self._shift_derivatives
        self._shift_derivatives = self._schedule.shift_derivatives(self._times[-1], self._names)
        self._state[:-1, 1:] += (self._shift_derivatives - previous) * self._state[1:, :1]
        for name, derivative in zip(self._names, self._shift_derivatives[:, 0], strict=True):
            self._newton.values[shift_derivative_name(name)] = derivative

    def _apply_jump(self) -> None:
        self._state = state_after_jump(self._newton, self._names, self._state, self._times[-1])
        self._rate = np.zeros(self._space.size)
        self._newton.sizes.add(self._state[0, :1])

    def _solution(self) -> Solution | None:
        if not self._steps:
            return None
        times = np.array(self._times)
        widths = np.array(self._widths)
        return Solution(self._space, tuple(self._names), times, self._steps, self._sizes, widths)
