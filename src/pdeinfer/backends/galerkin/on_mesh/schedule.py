"""The times that steps must end on."""

from collections.abc import Sequence

import numpy as np

from pdeinfer.backends.galerkin.discretisation.mesh import Landmarks, relations_along, table_bends, with_edges
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.backends.galerkin.options import STEPS
from pdeinfer.model import Problem
from pdeinfer.model.schema import MAX_TABLE_ROWS
from pdeinfer.model.symbolic.symbols import rounding_offset


class Schedule:
    """A formula is discontinuous at each time in `switches`, and the state itself at each in `jumps`."""

    def __init__(self, problem: Problem, plan: Plan, axis: int) -> None:
        self._problem = problem
        self._axis = axis
        self._time_shift = plan.coupling.time_shift.at(problem.values)
        self.ends = list(problem.domain.values())[axis]
        landmarks = Landmarks.of(problem, axis)
        breaks = plan.coupling.jump_times(problem)

        # The start keeps its stated values, so an impulse there follows a first step of negligible length.
        at_start = [self.ends[0] + rounding_offset(self.ends)] if self.ends[0] in breaks else []
        # Each later jump takes the time of its switch, which may differ from it by rounding.
        positions = np.searchsorted(
            landmarks.switches, breaks[len(at_start) :] - 4 * rounding_offset(self.ends)
        )
        self.jumps = {*landmarks.switches[positions], *at_start}
        self.switches = {*landmarks.switches, *at_start}
        self._fixed_stops = np.union1d(landmarks.parts, at_start)

    def stops(self, tolerance: float) -> np.ndarray:
        """Return all the times that a step must end on, in order."""
        relations = relations_along(self._problem, self._axis)
        bends = table_bends(relations, self._axis, STEPS.bend * tolerance, MAX_TABLE_ROWS)
        return with_edges(self._fixed_stops, bends)

    def shift_derivatives(self, time: float, names: Sequence[str]) -> np.ndarray:
        """Return the derivatives of a switch's time by the unknowns, as a column."""
        point = [np.float64(time)] * self._time_shift.dimension
        derivatives = self._time_shift.on_grid(point, {}).by_unknown
        return np.reshape([derivatives.get(name, 0.0) for name in names], (-1, 1))
