"""The minimum of a convex quadratic within bounds."""

import numpy as np
from scipy import linalg

_TRIAL_LENGTHS = 12  # along each projected path


def minimise_quadratic(
    hessian: np.ndarray, gradient: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The x between `low` and `high` that minimises g·x + x·Hx / 2. The bounds must admit x = 0.

    This is an active set method with projected searches (Moré and Toraldo, Numer. Math. 55, 1989). Each
    iteration takes one Cholesky factorisation, and can fix or release any number of bounds.
    """
    x = np.zeros(len(gradient))
    is_free = low < high
    # Rounding could fix and release one bound for ever. No x on the way is worse than the one before.
    for _ in range(10 * len(x)):
        slope = gradient + hessian @ x
        direction = np.zeros(len(x))
        if is_free.any():
            factor = linalg.cho_factor(hessian[np.ix_(is_free, is_free)], check_finite=False)
            direction[is_free] = -linalg.cho_solve(factor, slope[is_free], check_finite=False)

        bound_ahead = np.where(direction > 0, high, low)
        with np.errstate(over="ignore"):
            lengths_to_bound = np.divide(
                bound_ahead - x, direction, out=np.full(len(x), np.inf), where=direction != 0
            )
        if lengths_to_bound.min() < 1:
            length = _best_length(hessian, slope, direction, lengths_to_bound)
            is_stopped = lengths_to_bound <= length
            x = np.where(is_stopped, bound_ahead, x + length * direction)
            is_free &= ~is_stopped
            continue

        x = np.clip(x + direction, low, high)
        slope = gradient + hessian @ x
        is_pulled_inward = ~is_free & np.where(slope > 0, x > low, (slope < 0) & (x < high))
        if not is_pulled_inward.any():
            break
        is_free |= is_pulled_inward
    return x


def _best_length(
    hessian: np.ndarray, slope: np.ndarray, direction: np.ndarray, lengths_to_bound: np.ndarray
) -> float:
    """The best of a few lengths, from the first bound to the full step. Each entry stops at its bound."""
    corners = np.append(lengths_to_bound[lengths_to_bound < 1], 1)
    shares = np.linspace(0, 1, _TRIAL_LENGTHS) ** 2
    lengths = np.sort(corners)[np.round(shares * (len(corners) - 1)).astype(int)]
    steps = np.minimum(lengths[:, None], lengths_to_bound) * direction
    changes = steps @ slope + np.sum((steps @ hessian) * steps, axis=1) / 2
    return float(lengths[np.argmin(changes)])
