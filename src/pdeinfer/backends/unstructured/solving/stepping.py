"""March through time, with control of the error and with the sensitivities.

The lengths of the steps are powers of two times the range, so that their factors serve again.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.common.radau import Step, tableau
from pdeinfer.backends.unstructured.discretisation.coefficients import State
from pdeinfer.backends.unstructured.options import SOLVES
from pdeinfer.backends.unstructured.solving.collocation import STAGES, Collocation, StageInverse
from pdeinfer.backends.unstructured.solving.newton import Root
from pdeinfer.backends.unstructured.solving.schedule import Schedule
from pdeinfer.backends.unstructured.solving.sizes import field_sizes
from pdeinfer.backends.unstructured.solving.system import System
from pdeinfer.budget import Budget
from pdeinfer.errors import Failure, SolveFailed

_SAFETY_FACTOR = 0.9
_MAX_SHRINKAGE = 8
_NEWTON_SHARE = 1e-2  # of the accuracy
_MAX_EARLY_ALLOWANCE = 30
_STRETCH = 1.01  # of a step, so that it reaches a stop
_STEPS_PER_STOP = 2
_STEPS_PER_RESTART = 20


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
        self._values = values
        self._names = names
        self._velocities = velocities
        self._accuracy = accuracy
        # The estimate of the error is of third order, and the polynomial of a step is of fourth.
        self._tolerance = accuracy**0.75
        # As a share of the range. A longer step might pass over something.
        self._longest_step = accuracy**0.25
        start, end = system.weak_form.problem.domain["t"]
        self._duration = end - start
        self._collocation = Collocation(system, values)
        self._state: np.ndarray  # the fields and their rates, as [orders, columns, coefficients]
        self._extremes: tuple[np.ndarray, np.ndarray]  # of each field, so far
        self._times = [start]
        self._steps: list[np.ndarray] = []

    @property
    def coupling(self) -> np.ndarray:
        return self._collocation.coupling

    def solve(self, guess: np.ndarray, patience: int) -> tuple[np.ndarray, list[np.ndarray]]:
        """The ends of the steps, and each step as [nodes in time, columns, coefficients].

        `guess` serves for the fields that have no initial value.
        """
        stops, restarts = Schedule.of(self._system.weak_form, self._values, self._tolerance)
        forced_steps = _STEPS_PER_STOP * len(stops) + _STEPS_PER_RESTART * len(restarts)
        budget = Budget(patience * SOLVES.first_steps + forced_steps)
        self._state = self._initial_state(guess)
        self._extremes = self._system.extremes(self._state[0, 0])
        wanted = self._longest_step
        for stop, next_stop in pairwise(stops.tolist()):
            if stop in restarts:
                wanted = min(wanted, SOLVES.first_step * self._longest_step)
            while self._times[-1] < next_stop:
                deadline.check()
                budget.spend()
                stored = len(self._steps) * (1 + STAGES) * self._state[0].size
                if budget.is_exhausted or stored > SOLVES.max_numbers:
                    raise SolveFailed(Failure.OVER_BUDGET)
                if wanted < SOLVES.shortest_step:
                    raise SolveFailed(Failure.NO_SOLUTION)
                wanted = self._try_step(wanted, next_stop, is_restart=self._times[-1] in restarts)
        return np.array(self._times), self._steps

    def _try_step(self, wanted: float, stop: float, is_restart: bool) -> float:
        """Take one step if it is accurate enough. Returns the next length, as a share of the range."""
        time = self._times[-1]
        length = self._duration * 2.0 ** math.floor(math.log2(wanted))
        reaches_stop = stop - time < _STRETCH * length
        step = Step.after(time, stop - time if reaches_stop else length, self._state, STAGES)

        def relative(correction: np.ndarray, increments: np.ndarray) -> float:
            return self._relative(correction, self._state[0, 0] + increments)

        guess = self._predicted(step, is_restart)
        root = self._collocation.solve(step, guess, relative, _NEWTON_SHARE * self._accuracy)
        error = self._error(step, root, is_restart) if root else math.inf
        growth = np.clip(
            _SAFETY_FACTOR * np.float64(error) ** (-1 / STAGES), 1 / _MAX_SHRINKAGE, SOLVES.max_growth
        )
        if root and error <= 1:
            self._accept(step, root, stop if reaches_stop else time + length)
            growth = np.maximum(growth, 1.0)
        following = min(growth * step.length / self._duration, self._longest_step)
        # A short remainder before a stop says nothing against the length before it.
        return max(following, wanted) if growth == SOLVES.max_growth else following

    def _predicted(self, step: Step, is_restart: bool) -> np.ndarray:
        """The increments by the last step's polynomial, unless that would have to reach far."""
        if is_restart or (ratio := step.length / (self._times[-1] - self._times[-2])) > 2:
            return np.zeros((STAGES, self._system.space.size))
        nodes = self._steps[-1][:, 0]
        return step.scheme.values(1 + ratio * step.scheme.stages) @ nodes - nodes[-1]

    def _error(self, step: Step, root: Root, may_jump: bool) -> float:
        """The gap between the start and the polynomial through the stages alone, over the tolerance.

        Early on, a field that starts from nothing is still small, and may err by more of its size.
        """
        gap = step.scheme.to_start @ root.point
        if may_jump:
            assert isinstance(root.inverse, StageInverse)
            gap = root.inverse.filtered(gap)
        allowance = min(math.sqrt(self._duration / (step.times[-1] - self._times[0])), _MAX_EARLY_ALLOWANCE)
        error = self._relative(gap, self._state[0, 0] + root.point) / (allowance * self._tolerance)
        return error if math.isfinite(error) else math.inf

    def _accept(self, step: Step, root: Root, end: float) -> None:
        sensitivities = self._collocation.sensitivities(step, root, self._names, self._velocities)
        derivatives = step.derivatives(np.concatenate([root.point[None], sensitivities]), slice(None))
        stages = derivatives[0]
        nodes = np.concatenate([self._state[:1], stages.swapaxes(0, 1)])
        # A field with no rate may jump, so its start is extrapolated from the stages.
        for span in self._algebraic:
            nodes[0, :, span] = tableau(STAGES).to_start @ stages[..., span]
        self._steps.append(nodes)
        self._times.append(end)
        self._state = np.array(derivatives)[:, :, -1]
        self._extremes = self._extremes_with(stages[0])

    def _initial_state(self, guess: np.ndarray) -> np.ndarray:
        system = self._system
        state = np.zeros((len(system.forms.integrands.by_slot), 1 + len(self._names), system.space.size))
        at_zero = State(self._values, self._times[0], [np.zeros_like(guess)])
        for columns, forms in zip(state, system.initial_forms, strict=False):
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

    def _relative(self, change: np.ndarray, stages: np.ndarray) -> float:
        sizes = field_sizes(*self._extremes_with(stages), self.coupling)
        return float(np.max((self._system.norms(change) / sizes)[self._system.controlled]))

    def _extremes_with(self, stages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        least, most = self._system.extremes(stages)
        return np.minimum(least, self._extremes[0]), np.maximum(most, self._extremes[1])
