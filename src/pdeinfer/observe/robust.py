"""A scale of residuals that outliers do not inflate."""

import math

import numpy as np


def trimmed_rms(residuals: np.ndarray, threshold: float, min_kept: float = 0.75) -> float:
    """The RMS of the residuals below the first that exceeds `threshold` times the RMS of all smaller ones.

    Without outliers it is the plain RMS. At least the share `min_kept` of the residuals counts.
    """
    count = len(residuals)
    if count == 0:
        return 1.0
    sizes = np.sort(np.abs(residuals))
    running_rms = np.sqrt(np.cumsum(sizes**2) / np.arange(1, count + 1))
    cuts = np.arange(math.ceil(min_kept * count), count)
    is_gap = sizes[cuts] > threshold * running_rms[cuts - 1]
    kept = cuts[is_gap][0] if is_gap.any() else count
    return float(running_rms[kept - 1])
