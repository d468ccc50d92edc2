"""Solve to a tolerance, at any values of the unknowns. The mesh follows the solution from call to call."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.problem import Problem
from pdeinfer.solver.basis import Splines
from pdeinfer.solver.elimination import eliminated
from pdeinfer.solver.jacobian import Assembler
from pdeinfer.solver.mesh import Landmarks, Line, Mesh, regraded, rewaved
from pdeinfer.solver.newton import Newton, Work
from pdeinfer.solver.plan import Plan
from pdeinfer.solver.solution import Solution
from pdeinfer.solver.space import Space
from pdeinfer.solver.stepping import STAGES, march, steady

_FIRST_ELEMENTS = (0, 10, 6, 3, 2)  # by the number of axes in space
_MOST_ALONG = 700  # coefficients along one axis
_MOST_NODES = 1.2e6
_MOST_BAND = 1.2e8  # numbers in the factors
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
        self._axes = [problem.coordinates[axis] for axis in self.plan.space]
        self._stages = 1 if self.plan.time is None else STAGES[len(self._axes)]
        self._landmarks = [Landmarks.of(problem, axis) for axis in range(len(problem.coordinates))]
        self.mesh = self.within_limits(self._first_mesh())
        self._built: tuple[Space, Assembler] | None = None
        self._last: Solution | None = None  # a steady search starts from it
        self._anchor: tuple[Attempt, np.ndarray, float] | None = None  # with its unknowns and its tolerance

    def solve(self, values: Mapping[str, float], tolerance: float, allowance: float = math.inf) -> Attempt:
        """`tolerance` is a share of each field's range. The true error is usually a tenth of it, or less."""
        given = np.array([values[name] for name in self.names])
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
                self.mesh = self.within_limits(self._adapted(attempt.solution, tolerance)[1])
        attempt = self._attempt(values, tolerance, allowance)
        self._anchor = (
            (attempt, given, tolerance) if attempt.solution and not self.work.is_exhausted else self._anchor
        )
        return attempt

    def _attempt(self, values: Mapping[str, float], tolerance: float, allowance: float) -> Attempt:
        self.work.limit, before = self.work.spent + allowance, self.mesh
        whole, error, cost = None, math.inf, 0.0
        for _ in range(_MOST_PASSES):
            spent, solution = self.work.spent, self.on_mesh(values, tolerance)
            is_whole = solution is not None and self.is_whole(solution)
            if solution is None:
                # Newton's method often fails on a mesh that cannot hold the solution.
                excess, mesh = (
                    math.inf if self.mesh is before else 0,
                    tuple(map(self._doubled, range(len(before)))),
                )
            else:
                excess, mesh = self._adapted(solution, tolerance)
            if is_whole:
                whole, error, cost = solution, excess * tolerance, self.work.spent - spent
            if excess <= _SLACK:
                if not is_whole:
                    break
                if self._count(mesh) < 0.6 * self._count(self.mesh):
                    self.mesh = mesh
                return Attempt(solution, tolerance, cost)
            allowed = self.within_limits(mesh)
            is_full = allowed is not mesh and self._count(allowed) < 1.2 * self._count(self.mesh)
            if self.work.is_exhausted or is_full or not mesh:
                break
            self.mesh = allowed
        self.mesh = before if whole is None else whole.space.mesh
        return Attempt(whole, error, cost)

    def on_mesh(self, values: Mapping[str, float], tolerance: float) -> Solution | None:
        """With the mesh as it stands. Only the steps in time follow the tolerance."""
        if self._built is None or self._built[0].mesh is not self.mesh:
            space = Space(self.problem, self.plan, self.mesh)
            space.build_rows()
            self._built = space, Assembler(space, self._stages)
            self.work.spent += (
                1e-3 * len(space.blocks) * len(self.mesh) + 1e-7 * sum(self._lengths(self.mesh)) ** 2
            )
        space, assembler = self._built
        newton = Newton(self.problem.at(values), assembler, space, tolerance, self.work)
        with np.errstate(all="ignore"):
            if self.plan.time is not None:
                return march(newton, self.names, self._landmarks[self.plan.time])
            solution = steady(newton, self.names, self._last)
        self._last = solution or self._last
        return solution

    def blank(self) -> Solution:
        """What stands for a solution that was not found: it has no value anywhere."""
        space, time = Space(self.problem, self.plan, self.mesh), self.plan.time
        times = np.array([0.0, 1.0]) if time is None else self._landmarks[time].switches[[0, -1]]
        step = np.full((1 + len(self.names), 1 if time is None else 2, space.size), np.nan)
        return Solution(space, tuple(self.names), times, [step], [])

    def is_whole(self, solution: Solution) -> bool:
        time = self.plan.time
        return time is None or solution.times[-1] == self._landmarks[time].switches[-1]

    def _first_mesh(self) -> Mesh:
        return tuple(
            max(marks.waves + 2, 4)
            if name in self.problem.periodic
            else marks.first(_FIRST_ELEMENTS[len(self._axes)])
            for name, marks in zip(
                self._axes, (self._landmarks[axis] for axis in self.plan.space), strict=True
            )
        )

    def _doubled(self, at: int) -> Line:
        line = self.mesh[at]
        return np.union1d(line, (line[1:] + line[:-1]) / 2) if isinstance(line, np.ndarray) else 2 * line

    def _adapted(self, solution: Solution, tolerance: float) -> tuple[float, Mesh]:
        """The largest error as a multiple of the tolerance, and the mesh that would just meet it."""
        worst, mesh = 0.0, list[Line]()
        for at, line in enumerate(self.mesh):
            excess, basis = np.nan_to_num(solution.errors(at) / tolerance), solution.space.bases[0][at]
            marks = self._landmarks[self.plan.space[at]]
            if isinstance(line, np.ndarray) and isinstance(basis, Splines):
                # Where an equation switches, the top derivative is meant to jump.
                kinks = [x for e in self.problem.equations for x in e.switches[self.plan.space[at]]]
                is_smooth = ~np.isin(line[1:-1], kinks)
                excess = np.interp(line[1:-1], line[1:-1][is_smooth], excess[is_smooth])
                mesh.append(regraded(line, excess, basis.degree, marks))
            else:
                mesh.append(max(rewaved(excess), marks.waves + 2))
            worst = max(worst, excess.max() if isinstance(line, np.ndarray) else excess[-1])
        return worst, tuple(mesh)

    def _lengths(self, mesh: Mesh) -> list[int]:
        """About how many coefficients a field has along each axis."""
        each = 2 if self.plan.multipliers else 1
        return [each * len(line) + 3 if isinstance(line, np.ndarray) else 2 * line + 1 for line in mesh]

    def _count(self, mesh: Mesh) -> int:
        return math.prod(self._lengths(mesh))

    def within_limits(self, mesh: Mesh) -> Mesh:
        """The mesh itself, or else one that is coarser everywhere."""
        while True:
            lengths, fields = self._lengths(mesh), len(self.problem.fields)
            bounded = sorted(n for n, line in zip(lengths, mesh, strict=True) if isinstance(line, np.ndarray))
            nodes = math.prod(
                5 * len(line) - 5 if isinstance(line, np.ndarray) else 3 * line for line in mesh
            )
            band = (
                math.prod(lengths) * fields**2 * 13 * math.prod(bounded[:-1]) * self._stages * bool(bounded)
            )
            if max(lengths, default=0) <= _MOST_ALONG and nodes <= _MOST_NODES and band <= _MOST_BAND:
                return mesh
            coarser = tuple(map(self._thinned, range(len(mesh)), mesh))
            if self._count(coarser) >= self._count(mesh):
                return mesh
            mesh = coarser

    def _thinned(self, at: int, line: Line) -> Line:
        if not isinstance(line, np.ndarray):
            return max(int(0.9 * line), 4)
        switches = self._landmarks[self.plan.space[at]].switches
        ranks, count = np.searchsorted(line, switches), np.arange(len(line))
        shares = [np.linspace(a, b, max(int(0.9 * (b - a)), 2) + 1) for a, b in itertools.pairwise(ranks)]
        return np.interp(np.unique(np.concatenate(shares)), count, line)
