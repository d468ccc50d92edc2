"""The lengths of the time steps, by the elementary controller h_new = h (tolerance / error)^(1/s).

Here s is the number of stages. See Hairer, Nørsett and Wanner, Solving Ordinary Differential Equations I,
section II.4.
"""

import math
from dataclasses import dataclass

import numpy as np

# As fractions of the time span. The shortest step depends on the number of axes in space.
_FIRST_STEP = 0.03
_SHORTEST_STEPS = (1e-11, 1e-9, 1e-6, 1e-5)
_TIME_RESOLUTION = 1e-13  # relative to the largest time

_SAFETY = 0.85
_MIN_FACTOR = 0.2
_MAX_FACTOR = 8
_STRETCH = 0.05  # a step may be longer by this fraction, if that saves one on the way to a stop
_NEWTON_DIVISOR = 3
_RESTART_DIVISOR = 5
_NEGLIGIBLE_ERROR = 0.01  # as a multiple of the tolerance
_MAX_FORCED_STEPS = 12  # in a row. More mean that the solution blows up.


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
        self._shortest = max(_SHORTEST_STEPS[dimension] * span, self.resolution)
        self._target = _FIRST_STEP * span
        self._forced_steps = 0
        self.rejections = 0  # since the last accepted step

    @property
    def has_stalled(self) -> bool:
        return self._forced_steps >= _MAX_FORCED_STEPS

    def propose(self, time: float, is_restart: bool) -> Proposal:
        """Divide the way to the next stop into equal steps of about the target length."""
        stop = self._stops[np.searchsorted(self._stops, time, "right")]
        remaining = stop - time
        count = max(math.ceil(remaining / max(self._target, self._shortest) - _STRETCH), 1)
        return Proposal(
            length=remaining / count,
            stop=stop,
            reaches_stop=count == 1,
            is_forced=min(self._target, remaining) <= self._shortest,
            is_restart=is_restart,
        )

    def reject_unconverged(self, proposal: Proposal) -> None:
        """Shorten the step after Newton's method failed, by more with each failure."""
        self.rejections += 1
        self._target = proposal.length / _NEWTON_DIVISOR**self.rejections

    def reject_inaccurate(self, proposal: Proposal, error_ratio: float) -> None:
        """Shorten a step whose error was `error_ratio` times the tolerance."""
        self._target = self._length_for_tolerance(proposal.length, error_ratio)
        if proposal.is_restart:
            # A jump gives the same error in any step, so go quickly to the shortest.
            self._target /= _RESTART_DIVISOR**self.rejections
        self.rejections += 1

    def accept(self, proposal: Proposal, error_ratio: float) -> None:
        """Set the target for the step that follows an accepted one."""
        previous_target = self._target
        self._target = self._length_for_tolerance(proposal.length, error_ratio)
        self.rejections = 0
        self._forced_steps = self._forced_steps + 1 if previous_target <= self._shortest else 0
        if proposal.is_forced and self._forced_steps == 1:
            # The first forced step may have crossed a jump, after which longer ones are possible.
            self._target = max(self._target, 2 * proposal.length)
        # A step that a stop cut short says little about the next.
        was_cut_short = proposal.length < previous_target / 10
        if was_cut_short and (error_ratio < _NEGLIGIBLE_ERROR or proposal.is_forced):
            self._target = max(self._target, previous_target)

    def _length_for_tolerance(self, length: float, error_ratio: float) -> float:
        factor = _SAFETY * (error_ratio + 1e-30) ** (-1 / self._stages)
        max_factor = 1 if self.rejections else _MAX_FACTOR
        return length * float(np.clip(factor, _MIN_FACTOR, max_factor))
