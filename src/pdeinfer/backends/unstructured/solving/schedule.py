"""The times that steps must end on."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import sympy
from scipy.spatial import KDTree

from pdeinfer.backends.unstructured.formulation.weak_form import WeakForm
from pdeinfer.model.analysis.peaks import peaks
from pdeinfer.model.schema import MAX_TABLE_ROWS
from pdeinfer.model.symbolic.switches import bends, merged, switches

_AROUND_PEAK = np.array([-4, 0, 4])  # in its widths
_SAME_TIME = 1e-9  # as a share of the range


class Schedule(NamedTuple):
    stops: np.ndarray  # in order, with both ends
    restarts: np.ndarray  # those after which the fields may change suddenly

    @classmethod
    def of(cls, weak_form: WeakForm, values: Mapping[str, float], tolerance: float) -> "Schedule":
        """Steps end on switches, on the bends of tables, and near the pulses that a long step would miss."""
        problem, time = weak_form.problem, weak_form.axes.time
        assert time is not None
        ends = problem.domain["t"]
        residuals = sympy.Tuple(*weak_form.residuals)
        restarts = merged(np.append(switches(residuals, "t", ends, values), ends), ends)
        turns = bends(residuals, "t", tolerance, MAX_TABLE_ROWS)
        pulses = [
            peak.position + peak.width * _AROUND_PEAK for peak in peaks(problem.relations, time, values)
        ]
        others = merged(np.concatenate([turns, *pulses]), ends)
        # A step from a switch to a bend at the same time would have only rounding error for its length.
        distances, _ = KDTree(restarts[:, None]).query(others[:, None])
        return cls(np.union1d(restarts, others[distances > _SAME_TIME * np.ptp(ends)]), restarts)
