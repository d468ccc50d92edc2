"""Solve to a tolerance, at any values of the unknowns. The mesh follows the solution from call to call."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.problem import Problem
from pdeinfer.solver.elimination import eliminated
from pdeinfer.solver.jacobian import Assembler
from pdeinfer.solver.mesh import Landmarks
from pdeinfer.solver.meshing import Meshing, doubled
from pdeinfer.solver.newton import Newton, Work
from pdeinfer.solver.plan import NotApplicable, Plan
from pdeinfer.solver.solution import Solution
from pdeinfer.solver.space import Space
from pdeinfer.solver.stepping import STAGES, march, steady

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
        self.problem = problem = eliminated(problem)
        self.plan, self.work = Plan.of(problem), Work()
        used = {name for relation in problem.relations for name in relation.formula.unknowns}
        self.names = [name for name in problem.unknowns if name in used]
        self._time = None if self.plan.time is None else Landmarks.of(problem, self.plan.time)
        self._stages = STAGES[len(self.plan.space)] if self._time else 1
        self.meshing = Meshing(problem, self.plan, self._stages)
        self.mesh = self.meshing.first()
        if not self.meshing.is_allowed(self.mesh):
            raise NotApplicable("even its coarsest mesh is over the limits of size")
        self._built: tuple[Space, Assembler] | None = None
        self._last: Solution | None = None  # a steady search starts from it
        self._anchor: tuple[Attempt, np.ndarray, float] | None = None  # with its unknowns and its tolerance

    def solve(self, values: Mapping[str, float], tolerance: float, allowance: float = math.inf) -> Attempt:
        """`tolerance` is a share of each field's range. The true error is usually a tenth of it, or less."""
        given, self.work.limit = np.array([values[name] for name in self.names]), self.work.spent + allowance
        if self._anchor:
            attempt, there, asked = self._anchor
            assert attempt.solution
            relative = np.max(np.abs(given - there) / (np.abs(there) + 1e-300), initial=0)
            if asked == tolerance and relative < 0.02:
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
            if self._time:
                return march(newton, self.names, self._time)
            solution = steady(newton, self.names, self._last)
        self._last = solution or self._last
        return solution

    def blank(self) -> Solution:
        """What stands for a solution that was not found: it has no value anywhere."""
        space = Space(self.problem, self.plan, self.mesh)
        times = self._time.switches[[0, -1]] if self._time else np.array([0.0, 1.0])
        step = np.full((1 + len(self.names), 2 if self._time else 1, space.size), np.nan)
        return Solution(space, tuple(self.names), times, [step], [])

    def is_whole(self, solution: Solution) -> bool:
        return self._time is None or solution.times[-1] == self._time.switches[-1]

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
