"""March through time by Radau IIA collocation with three stages, with the sensitivities.

The lengths of the steps are powers of two times the range, so that their factors serve again.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from pdeinfer import deadline
from pdeinfer.backends.common.radau import Step, tableau
from pdeinfer.backends.unstructured.discretisation.coefficients import State
from pdeinfer.backends.unstructured.options import SOLVES
from pdeinfer.backends.unstructured.solving.newton import Newton, Root
from pdeinfer.backends.unstructured.solving.schedule import Schedule
from pdeinfer.backends.unstructured.solving.sizes import coupling, field_sizes
from pdeinfer.backends.unstructured.solving.system import System
from pdeinfer.budget import Budget
from pdeinfer.errors import Failure, SolveFailed

STAGES = 3
_KEPT_FACTORS = 3
_FACTORISATIONS_PER_STEP = 2
_SAFETY_FACTOR = 0.9
_NEWTON_SHARE = 1e-2  # of the accuracy
_MAX_EARLY_ALLOWANCE = 30
_MANY_COLUMNS = 20  # of sensitivities, for which fresh factors cost less than one more correction
_LAST_CORRECTION = 1e-3  # of the sensitivities. What it leaves is smaller by the contraction.


class _StageInverse:
    """The inverse of the Jacobian of all stages, if each had these matrices. It takes [..., stages, rows]."""

    def __init__(self, system: System, jacobians: Sequence[sparse.csr_array], length: float) -> None:
        self.jacobians = jacobians
        self._rates = [
            rate if rate.imag else rate.real for rate in (tableau(STAGES).eigenvalues / length).tolist()
        ]
        self._inverses = [system.inverse(jacobians, rate) for rate in self._rates]

    def __call__(self, residuals: np.ndarray) -> np.ndarray:
        scheme = tableau(STAGES)
        uncoupled = np.moveaxis(scheme.uncouple @ residuals, -2, 0)
        solutions = [
            inverse(part if rate.imag else part.real)
            for rate, inverse, part in zip(self._rates, self._inverses, uncoupled, strict=True)
        ]
        return (scheme.couple @ np.stack(solutions, axis=-2)).real

    def filtered(self, error: np.ndarray) -> np.ndarray:
        """An error without the parts that decay within the step (Hairer and Wanner, section IV.8)."""
        _, inverse = next(pair for pair in zip(self._rates, self._inverses, strict=True) if not pair[0].imag)
        return error - inverse(self.jacobians[0] @ error)


class March:
    """One solve. Its methods raise `SolveFailed`."""

    def __init__(
        self,
        system: System,
        values: Mapping[str, float],
        names: Sequence[str],
        velocities: Mapping[str, np.ndarray],
        accuracy: float,
    ) -> None:
        self._system = system
        self._forms = system.forms
        self._values = values
        self._names = names
        self._velocities = velocities
        self._accuracy = accuracy
        # The estimate of the error is of third order, and the polynomial of a step is of fourth.
        self._tolerance = accuracy**0.75
        # As a share of the range. A longer step might pass over something.
        self._longest_step = accuracy**0.25
        self._start, end = system.weak_form.problem.domain["t"]
        self._duration = end - self._start
        self._inverses: dict[float, _StageInverse] = {}
        self._jacobians: list[sparse.csr_array] | None = None
        self._extremes = np.zeros((2, len(system.space.fields)))
        self.coupling = np.zeros((len(system.space.fields),) * 2)

    def solve(self, guess: np.ndarray, patience: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """The ends of the steps, and each step as [nodes in time, columns, coefficients].

        `guess` serves for the fields that have no initial value.
        """
        schedule = Schedule.of(self._system.weak_form, self._values, self._tolerance)
        budget = Budget(patience * SOLVES.first_steps + 2 * len(schedule.stops) + 20 * len(schedule.restarts))
        state = self._initial_state(guess)
        self._extremes[:] = self._system.extremes(state[0, 0])
        times = [self._start]
        steps: list[np.ndarray] = []
        wanted = self._longest_step
        for low, high in pairwise(schedule.stops.tolist()):
            if low in schedule.restarts:
                wanted = min(wanted, SOLVES.first_step * self._longest_step)
            while times[-1] < high:
                budget.spend()
                if budget.is_exhausted or len(steps) * 4 * state[0].size > SOLVES.max_numbers:
                    raise SolveFailed(Failure.OVER_BUDGET)
                if wanted < SOLVES.shortest_step:
                    raise SolveFailed(Failure.NO_SOLUTION)
                length = self._duration * 2.0 ** math.floor(math.log2(wanted))
                is_last = high - times[-1] < 1.01 * length
                step = Step.after(times[-1], high - times[-1] if is_last else length, state, STAGES)
                is_restart = times[-1] in schedule.restarts
                root = self._collocate(step, None if is_restart else (times[-1] - times[-2], steps[-1][:, 0]))
                error = self._error(step, root, is_restart) if root else math.inf
                change = min(max(_SAFETY_FACTOR * (error + 1e-12) ** (-1 / STAGES), 1 / 8), SOLVES.max_growth)
                if root and error <= 1:
                    derivatives = step.derivatives(self._with_sensitivities(step, root), slice(None))
                    steps.append(self._polynomial(state[0], derivatives[0]))
                    state = np.array(derivatives)[:, :, -1]
                    times.append(high if is_last else times[-1] + length)
                    self._extremes[:] = self._extremes_with(derivatives[0][0])
                    change = max(change, 1.0)
                    if is_last and change == SOLVES.max_growth:
                        continue  # a short remainder says nothing against the length before it
                wanted = min(change * step.length / self._duration, self._longest_step)
        return np.array(times), steps

    def _initial_state(self, guess: np.ndarray) -> np.ndarray:
        """The fields and their rates, as [orders, columns, coefficients]."""
        system = self._system
        state = np.zeros((len(self._forms.integrands.by_slot), 1 + len(self._names), system.space.size))
        for columns, forms in zip(state, system.initial_forms, strict=False):
            at_zero = State(self._values, self._start, [0 * guess])
            inverse = system.auxiliary_inverse(forms, at_zero)
            columns[0] = -inverse(forms.residual(at_zero))
            if self._names:
                at_start = at_zero._replace(derivatives=[columns[0]])
                columns[1:] = -inverse(forms.by_unknowns(at_start, self._names, self._velocities))
        for span in self._algebraic:
            state[0, 0, span] = guess[span]
        return state

    @property
    def _algebraic(self) -> list[slice]:
        """The coefficients of the fields that have no derivative in time."""
        orders = self._system.weak_form.roles.time_orders
        return [span for span, order in zip(self._system.space.spans, orders, strict=True) if not order]

    def _states(self, step: Step, increments: np.ndarray) -> list[State]:
        by_stage = zip(*step.derivatives(increments, 0), strict=True)
        return [State(self._values, *pair) for pair in zip(step.times.tolist(), by_stage, strict=True)]

    def _collocate(self, step: Step, previous: tuple[float, np.ndarray] | None) -> Root | None:
        """Solve for the increments of the stages, from the length and the nodes of a `previous` step."""

        def residual(increments: np.ndarray) -> np.ndarray:
            return np.array([self._forms.residual(state) for state in self._states(step, increments)])

        def factorise(increments: np.ndarray) -> _StageInverse:
            if not (self._jacobians and self._forms.integrands.is_time_invariant):
                self._jacobians = self._forms.jacobians(self._states(step, increments)[1])
                self.coupling = coupling(self._jacobians, self._duration, self._system.space)
                self._inverses.clear()
            for old in list(self._inverses)[: 1 - _KEPT_FACTORS]:
                del self._inverses[old]
            self._inverses[key] = _StageInverse(self._system, self._jacobians, step.length)
            return self._inverses[key]

        def length(correction: np.ndarray, increments: np.ndarray) -> float:
            return self._relative(correction, step.histories[0][0] + increments)

        deadline.check()
        key = float(f"{step.length:.9e}")
        zero = np.zeros((STAGES, self._system.space.size))
        if self._forms.integrands.is_time_invariant:
            inverse = self._inverses.get(key) or factorise(zero)
            return Root(-inverse(residual(zero)), inverse)
        newton = Newton(residual, factorise, length, _FACTORISATIONS_PER_STEP)
        guess = zero
        if previous and step.length <= 2 * previous[0]:
            previous_length, nodes = previous
            beyond = 1 + step.scheme.stages * step.length / previous_length
            guess = step.scheme.values(beyond) @ nodes - nodes[-1]
        return newton.solve(guess, self._inverses.get(key), _NEWTON_SHARE * self._accuracy)

    def _error(self, step: Step, root: Root, may_jump: bool) -> float:
        """The gap between the start and the polynomial through the stages alone, over the tolerance.

        Early on, a field that starts from nothing is still small, and may err by more of its size.
        """
        gap = step.scheme.to_start @ root.point
        if may_jump:
            assert isinstance(root.inverse, _StageInverse)
            gap = root.inverse.filtered(gap)
        allowance = min(math.sqrt(self._duration / (step.times[-1] - self._start)), _MAX_EARLY_ALLOWANCE)
        error = self._relative(gap, step.histories[0][0] + root.point) / (allowance * self._tolerance)
        return error if math.isfinite(error) else math.inf

    def _relative(self, change: np.ndarray, stages: np.ndarray) -> float:
        sizes = field_sizes(*self._extremes_with(stages), self.coupling)
        return float(np.max((self._system.norms(change) / sizes)[self._system.controlled]))

    def _extremes_with(self, stages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        least, most = self._system.extremes(stages)
        return np.minimum(least, self._extremes[0]), np.maximum(most, self._extremes[1])

    def _with_sensitivities(self, step: Step, root: Root) -> np.ndarray:
        """The increments of all columns. The step's factors precondition the sensitivities' equations."""
        if not self._names:
            return root.point[None]
        states = self._states(step, root.point)
        loads = np.stack(
            [self._forms.by_unknowns(state, self._names, self._velocities) for state in states], 1
        )
        is_exact = self._forms.integrands.is_time_invariant
        assert self._jacobians
        by_stage = [self._jacobians if is_exact else self._forms.jacobians(state) for state in states]
        inverse = root.inverse
        if not is_exact and len(self._names) > _MANY_COLUMNS:
            inverse = _StageInverse(self._system, by_stage[1], step.length)
        increments = np.zeros_like(loads)
        for _ in range(SOLVES.max_corrections):
            residuals = loads.copy()
            for order, derivatives in enumerate(step.derivatives(increments, slice(1, None))):
                for stage, jacobians in enumerate(by_stage):
                    residuals[:, stage] += (jacobians[order] @ derivatives[:, stage].T).T
            corrections = -inverse(residuals)
            increments += corrections
            sizes = np.linalg.norm(increments + step.histories[0][1:], axis=(1, 2))
            if is_exact or np.all(np.linalg.norm(corrections, axis=(1, 2)) <= _LAST_CORRECTION * sizes):
                return np.concatenate([root.point[None], increments])
        raise SolveFailed(Failure.OVER_BUDGET)

    def _polynomial(self, start: np.ndarray, stages: np.ndarray) -> np.ndarray:
        """The values at the step's nodes. A field with no rate may jump, so its start is extrapolated."""
        nodes = np.concatenate([start[None], stages.swapaxes(0, 1)])
        for span in self._algebraic:
            nodes[0, :, span] = tableau(STAGES).to_start @ stages[..., span]
        return nodes
