"""How far the rounding of its coordinates may have moved a point."""

import numpy as np

_FEWEST_DIGITS = 3
_MORE_DIGITS = 3  # with more than these besides, rounding is within every other tolerance
_MAX_ERROR = 0.005  # relative to the largest range


def rounding_errors(points: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Half a unit in the last digit of each coordinate, which is taken to have three digits or more.

    A coordinate that is small for its range may have been written with as many decimals as the others.
    """
    smallest = np.abs(ends).max(axis=1) / 10
    with np.errstate(all="ignore"):
        leading = np.floor(np.log10(np.maximum(np.abs(points), smallest)))
        errors = np.zeros(points.shape)
        for digits in reversed(range(_FEWEST_DIGITS, _FEWEST_DIGITS + _MORE_DIGITS)):
            units = 10.0 ** (leading + 1 - digits)
            is_multiple = np.abs(points / units - np.round(points / units)) < 1e-6
            errors = np.where(is_multiple, units / 2, errors)
    return np.minimum(errors, _MAX_ERROR * np.ptp(ends, axis=1).max())
