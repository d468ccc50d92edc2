"""The lengths of the time steps, by the elementary controller h_new = h (tolerance / error)^(1/s).

Here s is the number of stages. See Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations I,
section II.4.
"""

import math
from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.galerkin.options import STEPS

_TIME_RESOLUTION = 1e-13  # relative to the largest time

_SAFETY = 0.85
_MIN_FACTOR = 0.2
_MAX_FACTOR = 8


@dataclass(frozen=True)
class Proposal:
    """The next step to try."""

    length: float
    stop: float  # the next time that a step must end on
    reaches_stop: bool
    is_forced: bool  # it cannot be shortened, so it is accepted whatever its error
    is_restart: bool  # it starts at a switch


class StepSizeControl:
    """Proposes steps, and adapts their length to how each attempt went."""

    def __init__(self, stops: np.ndarray, dimension: int, stages: int) -> None:
        span = np.ptp(stops)
        self._stops = stops
        self._stages = stages
        self.resolution = _TIME_RESOLUTION * np.abs(stops).max()
        shortest = STEPS.shortest_step_of_pde if dimension else STEPS.shortest_step_of_ode
        self._shortest = max(shortest * span, self.resolution)
        self._target = STEPS.first_step * span
        self._forced_steps = 0
        self._rejections = 0  # since the last accepted step

    @property
    def has_stalled(self) -> bool:
        return self._forced_steps >= STEPS.max_shortest_steps

    def propose(self, time: float, is_restart: bool) -> Proposal:
        """Divide the way to the next stop into equal steps of about the target length."""
        stop = self._stops[np.searchsorted(self._stops, time, "right")]
        remaining = stop - time
        count = math.ceil(remaining / max(self._target, self._shortest))
        return Proposal(
            length=remaining / count,
            stop=stop,
            reaches_stop=count == 1,
            is_forced=min(self._target, remaining) <= self._shortest,
            is_restart=is_restart,
        )

    def reject_unconverged(self, proposal: Proposal) -> None:
        """Shorten the step after Newton's method failed, by more with each failure."""
        self._rejections += 1
        self._target = proposal.length / STEPS.retreat**self._rejections

    def reject_inaccurate(self, proposal: Proposal, error_ratio: float) -> None:
        """Shorten a step whose error was `error_ratio` times the tolerance."""
        self._target = self._length_for_tolerance(proposal.length, error_ratio)
        if proposal.is_restart:
            # A jump gives the same error in any step, so go quickly to the shortest.
            self._target /= STEPS.retreat**self._rejections
        self._rejections += 1

    def accept(self, proposal: Proposal, error_ratio: float) -> None:
        """Set the target for the step that follows an accepted one."""
        previous_target = self._target
        self._target = self._length_for_tolerance(proposal.length, error_ratio)
        self._rejections = 0
        self._forced_steps = self._forced_steps + 1 if previous_target <= self._shortest else 0
        if proposal.length < STEPS.cut_short * previous_target:
            # A step that a stop cut short says little about the next.
            self._target = max(self._target, previous_target)

    def _length_for_tolerance(self, length: float, error_ratio: float) -> float:
        factor = _SAFETY * (error_ratio + 1e-30) ** (-1 / self._stages)
        max_factor = 1 if self._rejections else _MAX_FACTOR
        return length * float(np.clip(factor, _MIN_FACTOR, max_factor))
