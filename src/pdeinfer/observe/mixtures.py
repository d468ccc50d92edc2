"""95% intervals of a mixture of Gaussians."""

import numpy as np
from scipy.special import ndtr

from pdeinfer.observe.likelihood import Z95

_TAIL = 0.025
_MAX_ITERATIONS = 30
_PROBABILITY_TOLERANCE = 1e-5
_BRACKET_TOLERANCE = 1e-13  # relative: a narrower bracket is down to rounding
_MAX_Z = 30  # keeps the density from underflowing


def interval(means: np.ndarray, sds: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mixture's 2.5% and 97.5% quantiles at each point. The arrays are [points, components].

    Components that all have zero variance are taken as equally weighted draws.
    """
    if not sds.any():
        low, high = np.quantile(means, [_TAIL, 1 - _TAIL], axis=1)
        return low, high
    return _lower_quantile(means, sds, weights), -_lower_quantile(-means, sds, weights)


def _lower_quantile(means: np.ndarray, sds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Solve sum_k w_k Phi((q - m_k) / s_k) = 0.025 for q by Newton's method, safeguarded by bisection.

    The root lies between the least and the greatest of the components' quantiles.
    """
    component_quantiles = means - Z95 * sds
    sds = np.maximum(sds, 1e-150)
    low = component_quantiles.min(axis=1)
    high = component_quantiles.max(axis=1)
    quantile = component_quantiles @ weights
    for _ in range(_MAX_ITERATIONS):
        z = np.clip((quantile[:, None] - means) / sds, -_MAX_Z, _MAX_Z)
        excess = ndtr(z) @ weights - _TAIL
        is_inaccurate = np.abs(excess) > _PROBABILITY_TOLERANCE
        can_improve = high - low > _BRACKET_TOLERANCE * np.abs(quantile)
        if not np.any(is_inaccurate & can_improve):
            break
        low = np.where(excess < 0, quantile, low)
        high = np.where(excess < 0, high, quantile)
        density = (np.exp(-(z**2) / 2) / sds) @ weights / np.sqrt(2 * np.pi)
        newton = quantile - excess / np.maximum(density, 1e-300)
        is_bracketed = (low <= newton) & (newton <= high)
        quantile = np.where(is_bracketed, newton, (low + high) / 2)
    return quantile
