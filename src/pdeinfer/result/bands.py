"""95% intervals of a mixture of Gaussians."""

import numpy as np
from scipy.special import ndtr

from pdeinfer.observe.likelihood import Z95

_TAIL = 0.025
_STEPS = 30


def interval(means: np.ndarray, sds: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The 2.5% and 97.5% points for each row of [points, components]."""
    if not sds.any():
        low, high = np.quantile(means, [_TAIL, 1 - _TAIL], axis=1)
        return low, high
    return _lower(means, sds, weights), -_lower(-means, sds, weights)


def _lower(means: np.ndarray, sds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Newton's method, kept between the components' own lower points by bisection."""
    ends, sds = means - Z95 * sds, np.maximum(sds, 1e-150)
    low, high, point = ends.min(axis=1), ends.max(axis=1), ends @ weights
    for _ in range(_STEPS):
        z = np.clip((point[:, None] - means) / sds, -30, 30)
        excess = ndtr(z) @ weights - _TAIL
        # Where the bracket is down to rounding, no point can do better.
        if not np.any((np.abs(excess) > 1e-5) & (high - low > 1e-13 * np.abs(point))):
            break
        low, high = np.where(excess < 0, point, low), np.where(excess < 0, high, point)
        density = (np.exp(-(z**2) / 2) / sds) @ weights / np.sqrt(2 * np.pi)
        step = point - excess / np.maximum(density, 1e-300)
        point = np.where((low <= step) & (step <= high), step, (low + high) / 2)
    return point
