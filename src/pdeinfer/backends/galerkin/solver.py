"""Solve to a tolerance, at any values of the unknowns. The mesh follows the solution from call to call."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.backends.galerkin.discretisation.jacobian import Assembler
from pdeinfer.backends.galerkin.discretisation.mesh import along
from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.formulation.elimination import eliminated
from pdeinfer.backends.galerkin.formulation.impulses import NotApplicable, flashes_inside
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.backends.galerkin.meshing import Meshing, doubled
from pdeinfer.backends.galerkin.newton import Newton, Work
from pdeinfer.backends.galerkin.schedule import Schedule
from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.backends.galerkin.stepping import STAGES, march, steady
from pdeinfer.model import Problem
from pdeinfer.model.analysis.peaks import have_moved, peaks

_MOST_PASSES = 12
_SLACK = 2.0  # a mesh is kept while its error is within this factor of the tolerance


@dataclass(frozen=True)
class Attempt:
    solution: Solution | None  # None if it blew up, or if the work ran out
    error: float  # estimated cautiously. It is over the tolerance if the mesh reached its limits.
    cost: float  # of one solution on that mesh


class Solver:
    def __init__(self, problem: Problem) -> None:
        """Raises `NotApplicable`."""
        self.problem = problem = eliminated(flashes_inside(problem))
        self.plan, self.work = Plan.of(problem), Work()
        used = {name for relation in problem.relations for name in relation.unknowns}
        self.names = [name for name in problem.unknowns if name in used]
        self._stages = 1 if self.plan.time is None else STAGES[len(self.plan.space)]
        self._lay_out(problem)
        self.mesh = self.meshing.first()
        if not self.meshing.is_allowed(self.mesh):
            raise NotApplicable("even its coarsest mesh is over the limits of size")
        self._built: tuple[Space, Assembler] | None = None
        self._last: Solution | None = None  # a steady search starts from it
        self._anchor: tuple[Attempt, np.ndarray, float] | None = None  # with its unknowns and its tolerance

    def place(self, values: Mapping[str, float]) -> None:
        """Move the mesh and the steps with any switch or narrow peak whose position is an unknown."""
        axes = range(len(self.problem.coordinates))
        moved = {k for k in axes if have_moved(self._peaks[k], peaks(along(self.problem, k), k, values))}
        if moved.intersection(self.plan.space):
            self._lay_out(self.problem.at(values))
            self.mesh, self._anchor, self._built = self.meshing.first(), None, None
        elif moved or any(
            values[name] != self.problem.values[name] for name in self.plan.joining.event_parameters
        ):
            old = self.meshing
            self._lay_out(self.problem.at(values))
            self.mesh, self._anchor, self._built = self.meshing.moved(self.mesh, old), None, None

    def _lay_out(self, problem: Problem) -> None:
        """If it raises `TooManySwitches`, all stays as it was."""
        meshing = Meshing(problem, self.plan, self._stages)
        self.schedule = None if self.plan.time is None else Schedule(problem, self.plan, self.plan.time)
        self.problem, self.meshing = problem, meshing
        self._peaks = [peaks(along(problem, k), k, problem.values) for k in range(len(problem.coordinates))]

    def solve(self, values: Mapping[str, float], tolerance: float, work_limit: float = math.inf) -> Attempt:
        """`tolerance` is a share of each field's range. The true error is usually a tenth of it, or less."""
        given, self.work.limit = np.array([values[name] for name in self.names]), self.work.spent + work_limit
        self.place(values)
        if self._anchor:
            attempt, there, asked = self._anchor
            assert attempt.solution
            relative = np.max(np.abs(given - there) / (np.abs(there) + 1e-300), initial=0)
            # Within a narrow ramp, no change is small enough to be linear.
            if asked == tolerance and relative < 0.02 and not attempt.solution.widths.size:
                nudged, share = attempt.solution.nudged(given - there)
                # The slopes of a large system are themselves good to about a hundredth.
                if share * max(share, relative, 0.01) < tolerance / 100:
                    return replace(attempt, solution=nudged)
            if tolerance < asked and attempt.solution.space.mesh is self.mesh:
                self.mesh = self.meshing.within_limits(self.meshing.adapted(attempt.solution, tolerance)[1])
        attempt = self._adapt(values, tolerance)
        if attempt.solution and not self.work.is_exhausted:
            self._anchor = attempt, given, tolerance
        return attempt

    def on_mesh(self, values: Mapping[str, float], tolerance: float) -> Solution | None:
        """With the mesh as it stands. Only the steps in time follow the tolerance."""
        if self._built is None or self._built[0].mesh is not self.mesh:
            space, lengths = Space(self.problem, self.plan, self.mesh), self.meshing.lengths(self.mesh)
            space.build_rows()
            self._built = space, Assembler(space, self._stages)
            self.work.spent += 1e-3 * len(space.blocks) * len(lengths) + 3e-7 * sum(lengths) ** 2
        space, assembler = self._built
        newton = Newton(self.problem.at(values), assembler, space, tolerance, self.work)
        with np.errstate(all="ignore"):
            if self.schedule:
                return march(newton, self.names, self.schedule)
            solution = steady(newton, self.names, self._last)
        self._last = solution or self._last
        return solution

    def is_whole(self, solution: Solution) -> bool:
        return self.schedule is None or solution.times[-1] == self.schedule.ends[1]

    def _adapt(self, values: Mapping[str, float], tolerance: float) -> Attempt:
        meshing, before, best = self.meshing, self.mesh, Attempt(None, math.inf, 0.0)
        for count in range(_MOST_PASSES):
            spent, solution = self.work.spent, self.on_mesh(values, tolerance)
            if solution is not None:
                excess, mesh = meshing.adapted(solution, tolerance)
            elif count:
                break
            else:
                # Newton's method often fails on a mesh that cannot hold the solution.
                excess, mesh = math.inf, tuple(map(doubled, self.mesh))
            if solution is not None and self.is_whole(solution):
                best = Attempt(solution, excess * tolerance, self.work.spent - spent)
                if excess <= _SLACK:
                    self.mesh = mesh if meshing.count(mesh) < 0.6 * meshing.count(self.mesh) else self.mesh
                    return replace(best, error=tolerance)
            allowed = meshing.within_limits(mesh)
            is_full = allowed is not mesh and meshing.count(allowed) < 1.2 * meshing.count(self.mesh)
            if excess <= _SLACK or self.work.is_exhausted or is_full or not mesh:
                break
            self.mesh = allowed
        self.mesh = best.solution.space.mesh if best.solution else before
        return best
