"""The widths of the ramps that regularise switches, and time steps short enough to resolve them."""

import math
from collections.abc import MutableMapping, Sequence
from typing import Any

import numpy as np

from pdeinfer.backends.common.radau import Step
from pdeinfer.backends.galerkin.discretisation.space import Patch, Space
from pdeinfer.backends.galerkin.discretisation.system import Jets, grid
from pdeinfer.backends.galerkin.formulation.ramps import Ramp
from pdeinfer.model import Problem
from pdeinfer.model.symbolic.formula import Expansion

_NODES_PER_HALF_WIDTH = 3
_MIN_RELATIVE_WIDTH = 1e-12  # relative to the terms of a ramp's argument

# These are in half-widths. A step that starts or ends outside the window cannot reach into the ramp.
_WINDOW = 2.0
_MAX_TRAVEL = 0.95
_TARGET_TRAVEL = 0.75
_CONVERGED_TRAVEL = 0.02

# The bisection for a step's length: its lower end and its precision, both relative.
_BISECTION_START = 1e-14
_BISECTION_PRECISION = 1e-9

Arguments = Sequence[np.ndarray]  # for each ramp, [stages, *nodes] or [*nodes]


class Ramps:
    """The ramps of a problem on one mesh. Their half-widths are kept in `values`, for the formulas."""

    def __init__(self, problem: Problem, space: Space, values: MutableMapping[str, Any]) -> None:
        self._space = space
        self._values = values
        self._spans = np.ptp(list(problem.domain.values()), axis=1)
        patches = {id(block.formula): block.patch for block in space.blocks}
        self._ramps = [
            (ramp, patches[id(formula)])
            for formula, ramps in zip(space.plan.formulas, space.plan.ramps, strict=True)
            for ramp in ramps
        ]
        self.blur = 0.0  # widens each ramp by this fraction of its argument's size, for continuation

    def __bool__(self) -> bool:
        return bool(self._ramps)

    @property
    def flattened(self) -> dict[str, Any]:
        """The formulas' inputs, with ramps so wide that they have no slope."""
        return {**self._values, **{ramp.name: math.inf for ramp, _ in self._ramps}}

    @property
    def widths(self) -> list[float]:
        """The half-widths of a problem in time alone, where each is one number."""
        if self._space.mesh:
            return []
        return [float(self._values[ramp.name]) for ramp, _ in self._ramps]

    def set_widths(self, step: Step, increments: np.ndarray, errors: np.ndarray) -> None:
        """Make each ramp span a few nodes, and the change in its argument that the fields' `errors` cause."""
        derivatives = step.derivatives(increments, 0)
        for ramp, patch in self._ramps:
            jets = Jets(self._space, patch, derivatives)
            argument, partials, _ = self._expand(ramp, patch, step.times, jets)
            width = 1e-300
            if ramp.is_jump:
                width += self.blur * np.abs(argument - ramp.thresholds[0]).max()
            for slot, partial in partials.items():
                error = errors[slot.field] / np.prod(self._spans**slot.orders)
                width = width + np.abs(partial) * (error + _MIN_RELATIVE_WIDTH * np.abs(jets[slot]))
            if ramp.is_jump:
                for change in self._changes_per_node(argument, patch):
                    width = np.hypot(width, _NODES_PER_HALF_WIDTH * change)
            self._values[ramp.name] = np.broadcast_to(width, argument.shape).mean(axis=0)

    def arguments(self, times: np.ndarray, derivatives: Sequence[np.ndarray] | np.ndarray) -> Arguments:
        """Evaluate each ramp's argument, from the coefficients' time derivatives at these times."""
        arguments = []
        for ramp, patch in self._ramps:
            jets = Jets(self._space, patch, list(derivatives))
            arguments.append(self._expand(ramp, patch, times, jets).value)
        return arguments

    def phases(self, arguments: Arguments) -> Arguments:
        """Measure how far each argument has come through the windows at its thresholds, in half-widths."""
        phases = []
        for (ramp, _), argument in zip(self._ramps, arguments, strict=True):
            thresholds = ramp.thresholds
            nearest = np.searchsorted((thresholds[1:] + thresholds[:-1]) / 2, argument)
            gap = np.diff(thresholds).min(initial=np.inf)
            width = np.minimum(self._values[ramp.name], gap / (2 * _WINDOW))
            within = np.clip((argument - thresholds[nearest]) / width, -_WINDOW, _WINDOW)
            phases.append(2 * _WINDOW * nearest + within)
        return phases

    def have_converged(self, step: Step, increments: np.ndarray, update: np.ndarray) -> bool:
        """Return whether Newton's update hardly moves the stages along the ramps."""
        if not self:
            return True
        before = self.arguments(step.times, step.derivatives(increments, 0))
        after = self.arguments(step.times, step.derivatives(increments + update, 0))
        return _travel(self.phases(before), self.phases(after)) < _CONVERGED_TRAVEL

    def _changes_per_node(self, argument: np.ndarray, patch: Patch) -> list[np.ndarray]:
        """Return how much the argument changes from one node to the next, along each axis of the patch."""
        changes = []
        for at, (basis, nodes) in enumerate(zip(self._space.bases[0], patch.nodes, strict=True)):
            if at != patch.across:
                axis = 1 + at  # the stages come first
                gradient = np.gradient(argument, nodes, axis=axis)
                changes.append((gradient.swapaxes(axis, -1) * basis.spacing).swapaxes(axis, -1))
        return changes

    def _expand(self, ramp: Ramp, patch: Patch, times: np.ndarray, jets: Jets) -> Expansion:
        return ramp.argument.at(self._values).on_grid(grid(self._space, patch, times), jets)


class StepLimit:
    """Keeps steps in time from passing over a ramp, whose effect on the sensitivities would be lost."""

    def __init__(self, ramps: Ramps) -> None:
        self._ramps = ramps
        self._phases: Arguments | None = None  # at the start of the next step
        self._trends: list[tuple[np.ndarray, np.ndarray]] = []  # each argument there, and its rate
        self._cap = math.inf  # from a step that was rejected

    def restart(self) -> None:
        """Forget the trends, which do not hold after a switch."""
        self._phases = None
        self._trends = []

    def longest(self, length: float) -> float:
        """Find by bisection the longest step up to `length` that is expected to resolve the ramps."""
        length = min(length, self._cap)
        if not self._trends or self._is_short_enough(length):
            return length
        short, long = _BISECTION_START * length, length
        while long - short > _BISECTION_PRECISION * long:
            middle = math.sqrt(short * long)
            if self._is_short_enough(middle):
                short = middle
            else:
                long = middle
        return short

    def accepts(self, step: Step, increments: np.ndarray, state: np.ndarray, is_forced: bool) -> bool:
        """Return whether the step from `state` resolves the ramps, and set the limit for the next try."""
        ramps = self._ramps
        if not ramps:
            return True
        elapsed = step.length * step.scheme.stages
        if self._phases is None:
            start_time = step.times[:1] - elapsed[0]
            self._phases = ramps.phases(ramps.arguments(start_time, state[:, :1]))
        arguments = ramps.arguments(step.times, step.derivatives(increments, 0))
        phases_by_stage = list(zip(*ramps.phases(arguments), strict=True))
        is_too_far = [_travel(self._phases, phases) > _MAX_TRAVEL for phases in phases_by_stage]
        if any(is_too_far) and not is_forced:
            stage = is_too_far.index(True)
            self._cap = elapsed[stage - 1] if stage > 0 else elapsed[0] / 2
            return False
        self._phases = phases_by_stage[-1]
        self._cap = math.inf
        last_interval = elapsed[-1] - elapsed[-2]
        self._trends = [(values[-1], (values[-1] - values[-2]) / last_interval) for values in arguments]
        return True

    def _is_short_enough(self, length: float) -> bool:
        assert self._phases
        expected = [value + length * rate for value, rate in self._trends]
        return _travel(self._phases, self._ramps.phases(expected)) <= _TARGET_TRAVEL


def _travel(start: Arguments, end: Arguments) -> float:
    """Return the largest change of phase of any ramp.

    It is averaged over the nodes, so that a front may pass several of them in one step.
    """
    changes = [float(np.mean(np.abs(after - before))) for before, after in zip(start, end, strict=True)]
    return max(changes, default=0.0)
