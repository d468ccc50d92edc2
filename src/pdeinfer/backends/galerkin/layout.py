"""The switches and narrow peaks that meshes and time steps must follow, at some values of the unknowns."""

from collections.abc import Mapping

import numpy as np

from pdeinfer.backends.galerkin.discretisation.mesh import Mesh, relations_along, with_edges
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.backends.galerkin.meshing import Meshing, finest_division
from pdeinfer.backends.galerkin.on_mesh.schedule import Schedule
from pdeinfer.backends.galerkin.options import STEPS
from pdeinfer.model import Problem
from pdeinfer.model.analysis.peaks import have_moved, peaks
from pdeinfer.priors.discrepancy import Discrepancy


class Layout:
    def __init__(self, problem: Problem, plan: Plan, discrepancy: Discrepancy | None) -> None:
        """Raises `TooManySwitches` if the problem has too many at its values of the unknowns."""
        self.problem = problem
        self.plan = plan
        self.discrepancy = discrepancy
        self.stages = 1 if plan.time is None else STEPS.stages[len(plan.space)]
        self.meshing = Meshing(problem, plan, self.stages, self._periods)
        self.schedule = None if plan.time is None else Schedule(problem, plan, plan.time)
        axes = range(len(problem.coordinates))
        self._peaks = [peaks(relations_along(problem, axis), axis, problem.values) for axis in axes]

    def stops(self, tolerance: float) -> np.ndarray:
        """Return the times that a step must end on. No step is longer than a period of the discrepancy."""
        assert self.schedule and self.plan.time is not None
        stops = self.schedule.stops(tolerance)
        return with_edges(stops, finest_division(self._periods(self.plan.time), stops[[0, -1]])[1:-1])

    def _periods(self, axis: int) -> list[np.ndarray]:
        return self.discrepancy.periods(axis) if self.discrepancy else []

    def moved(self, values: Mapping[str, float], mesh: Mesh) -> tuple["Layout", Mesh]:
        """Return the layout at other values, and a mesh of this one that has moved with it."""
        moved_axes = {
            axis
            for axis, old_peaks in enumerate(self._peaks)
            if have_moved(old_peaks, peaks(relations_along(self.problem, axis), axis, values))
        }
        event_parameters = self.plan.coupling.event_parameters
        if not moved_axes and all(values[name] == self.problem.values[name] for name in event_parameters):
            return self, mesh
        layout = Layout(self.problem.at(values), self.plan, self.discrepancy)
        if moved_axes.intersection(self.plan.space):
            return layout, layout.meshing.first()
        return layout, layout.meshing.moved(mesh, self.meshing)
