"""The times that steps must end on."""

from collections.abc import Sequence

import numpy as np

from pdeinfer.backends.galerkin.discretisation.mesh import Landmarks, along, turns, with_edges
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.model import Problem
from pdeinfer.model.schema import MAX_TABLE_ROWS
from pdeinfer.model.symbolic.symbols import hair

# A table's bend matters far less than its size, as it passes in one row's time. The steps' own estimates of
# their errors look after those below this multiple of the tolerance.
_SLIGHT = 30


class Schedule:
    def __init__(self, problem: Problem, plan: Plan, axis: int) -> None:
        self._problem, self._axis, self._delay = problem, axis, plan.joining.delay.at(problem.values)
        marks, self.ends = Landmarks.of(problem, axis), list(problem.domain.values())[axis]
        breaks = plan.joining.breaks(problem, axis) if axis in plan.joining.sides else np.empty(0)
        # The start keeps its stated values, so an impulse there follows a first step of no length.
        early = [self.ends[0] + hair(self.ends)] * (self.ends[0] in breaks)
        later = marks.switches[np.searchsorted(marks.switches, breaks[len(early) :] - 4 * hair(self.ends))]
        self.switches, self.jumps = {*marks.switches, *early}, {*later, *early}
        self._parts = np.union1d(marks.parts, early)

    def stops(self, tolerance: float) -> np.ndarray:
        bent = turns(along(self._problem, self._axis), self._axis, _SLIGHT * tolerance, MAX_TABLE_ROWS)
        return with_edges(self._parts, bent)

    def speeds(self, time: float, names: Sequence[str]) -> np.ndarray:
        """The slopes of a switch's time by the unknowns, as a column."""
        slopes = self._delay.on_grid([np.float64(time)] * self._delay.dimension, {}).by_unknown
        return np.reshape([slopes.get(name, 0.0) for name in names], (-1, 1))
