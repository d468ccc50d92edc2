"""The switches and narrow peaks that meshes and time steps must follow, at some values of the unknowns."""

from collections.abc import Mapping

from pdeinfer.backends.galerkin.discretisation.mesh import Mesh, relations_along
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.backends.galerkin.meshing import Meshing
from pdeinfer.backends.galerkin.schedule import Schedule
from pdeinfer.backends.galerkin.stepping import STAGES
from pdeinfer.model import Problem
from pdeinfer.model.analysis.peaks import have_moved, peaks


class Layout:
    def __init__(self, problem: Problem, plan: Plan) -> None:
        """Raises `TooManySwitches` if the problem has too many at its values of the unknowns."""
        self.problem = problem
        self.plan = plan
        self.stages = 1 if plan.time is None else STAGES[len(plan.space)]
        self.meshing = Meshing(problem, plan, self.stages)
        self.schedule = None if plan.time is None else Schedule(problem, plan, plan.time)
        axes = range(len(problem.coordinates))
        self._peaks = [peaks(relations_along(problem, axis), axis, problem.values) for axis in axes]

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
        layout = Layout(self.problem.at(values), self.plan)
        if moved_axes.intersection(self.plan.space):
            return layout, layout.meshing.first()
        return layout, layout.meshing.moved(mesh, self.meshing)
