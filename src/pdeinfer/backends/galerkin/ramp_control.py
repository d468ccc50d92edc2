"""The widths of the ramps, and steps short enough to resolve them."""

import math
from collections.abc import MutableMapping, Sequence
from typing import Any

import numpy as np

from pdeinfer.backends.galerkin.discretisation.radau import Step
from pdeinfer.backends.galerkin.discretisation.space import Patch, Space
from pdeinfer.backends.galerkin.discretisation.system import Jets, grid
from pdeinfer.model import Formula, Problem
from pdeinfer.model.symbolic.formula import Expansion

_NODES_ACROSS = 3  # a ramp's half-width in space
_ROUNDING = 1e-12  # its least half-width, as a share of its argument's terms
# In half-widths. A step that starts or ends outside the window cannot then reach into the ramp.
_WINDOW, _MOST_TRAVEL, _TRAVEL = 2.0, 0.95, 0.75
_CONVERGED = 0.02

Arguments = Sequence[np.ndarray]  # for each ramp, [stages, *nodes] or [*nodes]


class Ramps:
    def __init__(self, problem: Problem, space: Space, values: MutableMapping[str, Any]) -> None:
        """It keeps the half-widths in `values`, among the other inputs of the formulas."""
        self._space, self._values = space, values
        self._spans = np.ptp(list(problem.domain.values()), axis=1)
        patches = {id(block.formula): block.patch for block in space.blocks}
        self._ramps = [
            (ramp, patches[id(formula)])
            for formula, ramps in zip(space.plan.formulas, space.plan.ramps, strict=True)
            for ramp in ramps
        ]
        self.blur = 0.0  # widens each ramp by this share of its argument's size, for continuation

    def __bool__(self) -> bool:
        return bool(self._ramps)

    @property
    def flattened(self) -> dict[str, Any]:
        """The inputs, with ramps so wide that they have no slope."""
        return {**self._values, **{ramp.name: math.inf for ramp, _ in self._ramps}}

    @property
    def widths(self) -> list[float]:
        """The half-widths of a problem in time alone, where each is one number."""
        return [] if self._space.mesh else [float(self._values[ramp.name]) for ramp, _ in self._ramps]

    def set_widths(self, step: Step, increments: np.ndarray, errors: np.ndarray) -> None:
        """Each spans a few nodes, and the change that the fields' allowed `errors` make in its argument."""
        for (ramp, patch), jets in zip(self._ramps, self._jets(step.derivatives(increments, 0)), strict=True):
            value, slopes, _ = self._expand(ramp.argument, patch, step.times, jets)
            width = ramp.is_jump * self.blur * np.abs(value - ramp.thresholds[0]).max() + 1e-300
            for slot, slope in slopes.items():
                error = errors[slot.field] / np.prod(self._spans**slot.orders)
                width = width + np.abs(slope) * (error + _ROUNDING * np.abs(jets[slot]))
            for axis, (basis, nodes) in enumerate(zip(self._space.bases[0], patch.nodes, strict=True)):
                if ramp.is_jump and axis != patch.across:
                    rise = np.gradient(value, nodes, axis=1 + axis).swapaxes(1 + axis, -1) * basis.spacing
                    width = np.hypot(width, _NODES_ACROSS * rise.swapaxes(1 + axis, -1))
            self._values[ramp.name] = np.broadcast_to(width, value.shape).mean(axis=0)

    def arguments(self, times: np.ndarray, derivatives: Sequence[np.ndarray] | np.ndarray) -> Arguments:
        pairs = zip(self._ramps, self._jets(derivatives), strict=True)
        return [self._expand(ramp.argument, patch, times, jets).value for (ramp, patch), jets in pairs]

    def phases(self, arguments: Arguments) -> Arguments:
        """How far each argument has passed through the windows around its thresholds, in half-widths."""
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
        """Whether Newton's update hardly moves the stages along the ramps."""
        if not self:
            return True
        before, after = (
            self.arguments(step.times, step.derivatives(r, 0)) for r in (increments, increments + update)
        )
        return _travel(self.phases(before), self.phases(after)) < _CONVERGED

    def _jets(self, derivatives: Sequence[np.ndarray] | np.ndarray) -> list[Jets]:
        return [Jets(self._space, patch, list(derivatives)) for _, patch in self._ramps]

    def _expand(self, argument: Formula, patch: Patch, times: np.ndarray, jets: Jets) -> Expansion:
        return argument.at(self._values).on_grid(grid(self._space, patch, times), jets)


class StepLimit:
    """Keeps steps in time from passing over a ramp, whose effect on the sensitivities would be lost."""

    def __init__(self, ramps: Ramps) -> None:
        self._ramps = ramps
        self._phases: Arguments | None = None  # at the start of the next step
        self._trends: list[tuple[np.ndarray, np.ndarray]] = []  # each argument there, and its rate
        self._cap = math.inf  # from a step that was rejected

    def restart(self) -> None:
        """The past says nothing of the next step, as after an impulse."""
        self._phases, self._trends = None, []

    def longest(self, length: float) -> float:
        """The longest step up to `length` that is expected to resolve the ramps."""
        length = min(length, self._cap)
        if not self._trends or self._is_short(length):
            return length
        short, long = 1e-14 * length, length
        while long - short > 1e-9 * long:
            middle = math.sqrt(short * long)
            short, long = (middle, long) if self._is_short(middle) else (short, middle)
        return short

    def accepts(self, step: Step, increments: np.ndarray, memory: np.ndarray, is_forced: bool) -> bool:
        """Whether the step resolves the ramps. `memory` is the state at its start."""
        if not self._ramps:
            return True
        elapsed = step.length * step.scheme.stages
        if self._phases is None:
            self._phases = self._ramps.phases(
                self._ramps.arguments(step.times[:1] - elapsed[0], memory[:, :1])
            )
        arguments = self._ramps.arguments(step.times, step.derivatives(increments, 0))
        stages = list(zip(*self._ramps.phases(arguments), strict=True))
        is_too_far = [_travel(self._phases, phases) > _MOST_TRAVEL for phases in stages]
        if any(is_too_far) and not is_forced:
            first = is_too_far.index(True)
            self._cap = elapsed[first - 1] if first else elapsed[0] / 2
            return False
        self._phases, self._cap = stages[-1], math.inf
        self._trends = [(a[-1], (a[-1] - a[-2]) / (elapsed[-1] - elapsed[-2])) for a in arguments]
        return True

    def _is_short(self, length: float) -> bool:
        assert self._phases
        expected = [value + length * rate for value, rate in self._trends]
        return _travel(self._phases, self._ramps.phases(expected)) <= _TRAVEL


def _travel(start: Arguments, end: Arguments) -> float:
    """As a mean over the nodes, so that a front may pass several of them in one step."""
    return max((float(np.mean(np.abs(b - a))) for a, b in zip(start, end, strict=True)), default=0.0)
