"""The numerical error of each field as a share of its range."""

from collections.abc import Callable, Mapping

import numpy as np

from pdeinfer.model import Problem
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.sizes import scaled_frame

_MIN_RANGE_IN_ERRORS = 30  # a field whose range is under this many of its errors may be constant
_ROUNDING = 1e-9  # and so may a field whose range is under this share of its nominal range


def worst_relative_error(
    problem: Problem,
    evaluate: Callable[..., np.ndarray],
    errors: Mapping[str, float],
    frame: Frame | None = None,
) -> float:
    """The largest error / range of any field. `evaluate` evaluates formulas; `errors` are root mean squares.

    The range of a constant field is all error. So where a field may be constant, its range counts as no less
    than a nominal one, which `frame` has from the conditions or from a balance of the equations' terms.
    """
    values = evaluate(problem.field_formulas, problem.domain.probes())
    ranges = np.ptp(values, axis=1)
    rms_errors = np.array([errors[name] for name in problem.fields])
    frame = frame or scaled_frame(problem, {}, {}, np.random.default_rng(0))
    nominal_ranges = 2 * np.array(frame.floors)
    may_be_constant = ranges <= np.maximum(_MIN_RANGE_IN_ERRORS * rms_errors, _ROUNDING * nominal_ranges)
    ranges = np.where(may_be_constant, np.maximum(ranges, nominal_ranges), ranges)
    return float(np.max(rms_errors / ranges))
