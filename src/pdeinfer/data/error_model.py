"""The form of one quantity's errors: all but their overall size, which is its `noise`."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

# A normal with this variance has a peak density of 1, which is the probability of a count that must be 0.
_MIN_COUNT_VARIANCE = 1 / (2 * np.pi)


@dataclass(frozen=True)
class ErrorModel:
    """The default is independent Gaussian errors of one size. docs/methods/errors.md has the formulas."""

    kind: Literal["gaussian", "lognormal", "counts"] = "gaussian"
    cumulative: bool = False  # if so, all the rest describes the increments of a running total

    # The sd of a Gaussian error is proportional to hypot(floor, signal) ** power.
    power: float = 0.0
    floor: float = 0.0
    # The variance of a count is dispersion * (signal + (variation * signal) ** 2).
    dispersion: float = 1.0
    variation: float = 0.0
    rms_size: float = 1.0  # of `size` over the rows

    memory: float = 0.0  # the time over which the correlation of one sensor's errors falls by a factor of e
    memory_share: float = 0.0  # of the variance. The rest is independent from one reading to the next.
    is_smooth: bool = False  # whether a filter has smoothed the errors that have a memory
    offset: float = 0.0  # the sd of a sensor's bias, over the noise
    window: float = 0.0  # the distance over which points share errors, in spacings of their grid
    window_share: float = 0.0  # of the variance

    # The extremes at which rows were found to be pinned.
    below: float | None = None
    above: float | None = None

    @property
    def is_correlated(self) -> bool:
        return bool(self.memory or self.offset or self.window)

    @property
    def is_diagonal(self) -> bool:
        """Whether whitening takes each row by itself."""
        return not (self.is_correlated or self.cumulative)

    @property
    def is_plain(self) -> bool:
        """Whether the errors are independent, Gaussian and of one size."""
        return not (self.is_correlated or self.power or self.cumulative or self.kind != "gaussian")

    @property
    def independent(self) -> "ErrorModel":
        """The model with the same distribution of each row, and no correlation."""
        return replace(
            self, memory=0.0, memory_share=0.0, is_smooth=False, offset=0.0, window=0.0, window_share=0.0
        )

    def size(self, signal: np.ndarray) -> np.ndarray:
        """The sd of the error where the quantity has the value `signal`, up to a constant factor."""
        if self.kind == "lognormal":
            return np.abs(signal)
        if self.kind == "counts":
            expected = np.maximum(signal, 0)
            return np.sqrt(np.hypot(expected, _MIN_COUNT_VARIANCE) + (self.variation * expected) ** 2)
        return np.hypot(self.floor, signal) ** self.power


INDEPENDENT = ErrorModel()
