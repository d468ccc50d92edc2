"""Zeros of many scalar functions at once, each within a bracket."""

from collections.abc import Callable

import numpy as np

_RESOLUTION = 2.0**-50  # of a bracket, near that of double precision
_MAX_ITERATIONS = 200  # four times what bisection needs


def sign_change(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray],
    left: np.ndarray,
    right: np.ndarray,
    tolerance: float = 0.0,
) -> np.ndarray:
    """A point just past the change of sign in each bracket, on the side of `right`, by Chandrupatla's method.

    `function(x, brackets)` evaluates the functions of the brackets with these indices. Zero and NaN count as
    negative, so the function may jump, or vanish on an interval. Each step is an inverse quadratic
    interpolation through the last three points if that is monotonic, and otherwise a bisection.
    """
    roots = np.array(right, float)
    active = np.arange(len(roots))
    if not len(active):
        return roots
    tolerances = np.maximum(tolerance, _RESOLUTION * np.maximum(np.abs(left), np.abs(right)))
    # The root is between a, the newest point, and b. The point c was dropped last.
    a, b = left, right
    f_a, f_b = function(a, active), function(b, active)
    ends_positive = f_b > 0
    step = np.full(len(active), 0.5)  # as a fraction of the way from a to b
    for _ in range(_MAX_ITERATIONS):
        x = a + step * (b - a)
        f_x = function(x, active)
        keeps_b = (f_x > 0) == (f_a > 0)
        c, f_c = np.where(keeps_b, [a, f_a], [b, f_b])
        b, f_b = np.where(keeps_b, [b, f_b], [a, f_a])
        a, f_a = x, f_x
        roots[active] = np.where((f_a > 0) == ends_positive[active], a, b)

        is_wide = np.abs(b - a) > tolerances[active]
        if not is_wide.any():
            break
        active = active[is_wide]
        a, b, c, f_a, f_b, f_c = np.array([a, b, c, f_a, f_b, f_c])[:, is_wide]
        with np.errstate(all="ignore"):
            xi = (a - b) / (c - b)
            phi = (f_a - f_b) / (f_c - f_b)
            is_monotonic = (phi**2 < xi) & ((1 - phi) ** 2 < 1 - xi)
            weight_b = f_a / (f_b - f_a) * f_c / (f_b - f_c)
            weight_c = f_a / (f_c - f_a) * f_b / (f_c - f_b)
            step = np.where(is_monotonic, weight_b + weight_c * (c - a) / (b - a), 0.5)
        margin = tolerances[active] / np.abs(b - a) / 2
        step = np.clip(step, margin, 1 - margin)
    return roots
