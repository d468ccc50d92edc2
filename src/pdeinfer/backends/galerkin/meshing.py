"""The meshes of one problem: the first, the one that a solution calls for, and the largest allowed."""

import itertools
import math

import numpy as np

from pdeinfer.backends.galerkin.discretisation.basis import Splines
from pdeinfer.backends.galerkin.discretisation.mesh import (
    Landmarks,
    Line,
    Mesh,
    are_among,
    kinks,
    regraded,
    rewaved,
)
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.model import Problem

_FIRST_ELEMENTS = (0, 10, 6, 3, 2)  # by the number of axes in space
_MOST_ALONG = 700  # coefficients along one axis
_MOST_NODES = 1.2e6
_MOST_BAND = 1.2e8  # numbers in the factors


class Meshing:
    def __init__(self, problem: Problem, plan: Plan, stages: int) -> None:
        self._problem, self._plan, self._stages = problem, plan, stages
        self._landmarks = [Landmarks.of(problem, axis, len(plan.space)) for axis in plan.space]

    def first(self) -> Mesh:
        mesh = list[Line]()
        for axis, marks in zip(self._plan.space, self._landmarks, strict=True):
            is_periodic = self._problem.coordinates[axis] in self._problem.periodic
            count = _FIRST_ELEMENTS[len(self._landmarks)]
            mesh.append(max(marks.waves + 2, 4) if is_periodic else marks.first(count))
        return self.within_limits(tuple(mesh))

    def adapted(self, solution: Solution, tolerance: float) -> tuple[float, Mesh]:
        """The largest error as a multiple of the tolerance, and the mesh that would just meet it."""
        worst, mesh = 0.0, list[Line]()
        for at, (basis, marks) in enumerate(zip(solution.space.bases[0], self._landmarks, strict=True)):
            excess = np.nan_to_num(solution.errors(at) / tolerance)
            if isinstance(basis, Splines):
                # Where an equation switches, the top derivative is meant to jump.
                own = kinks(self._problem.equations, self._plan.space[at], len(self._landmarks))
                inner, is_smooth = basis.breaks[1:-1], ~are_among(basis.breaks, own)
                excess = np.interp(inner, inner[is_smooth], excess[is_smooth])
                mesh.append(regraded(basis.breaks, excess, basis.degree, marks))
                worst = max(worst, excess.max())
            else:
                mesh.append(max(rewaved(excess), marks.waves + 2))
                worst = max(worst, excess[-1])
        return worst, tuple(mesh)

    def moved(self, mesh: Mesh, old: "Meshing") -> Mesh:
        """A mesh for the switches of `old`, stretched to follow them here."""
        lines = []
        for line, before, after in zip(mesh, old._landmarks, self._landmarks, strict=True):
            if len(before.switches) != len(after.switches):
                return self.first()
            is_moved = isinstance(line, np.ndarray) and np.any(before.switches != after.switches)
            lines.append(np.interp(line, before.switches, after.switches) if is_moved else line)
        return tuple(lines)

    def lengths(self, mesh: Mesh) -> list[int]:
        """About how many coefficients a field has along each axis."""
        each = 2 if self._plan.multipliers else 1
        return [each * len(line) + 3 if isinstance(line, np.ndarray) else 2 * line + 1 for line in mesh]

    def count(self, mesh: Mesh) -> int:
        return math.prod(self.lengths(mesh))

    def within_limits(self, mesh: Mesh) -> Mesh:
        """The mesh itself, or else one that is coarser everywhere."""
        while not self.is_allowed(mesh):
            coarser = tuple(map(_thinned, mesh, self._landmarks))
            if self.count(coarser) >= self.count(mesh):
                break
            mesh = coarser
        return mesh

    def is_allowed(self, mesh: Mesh) -> bool:
        lengths = self.lengths(mesh)
        bounded = sorted(n for n, line in zip(lengths, mesh, strict=True) if isinstance(line, np.ndarray))
        nodes = math.prod(5 * len(line) - 5 if isinstance(line, np.ndarray) else 3 * line for line in mesh)
        width = 13 * len(self._problem.fields) * math.prod(bounded[:-1]) * bool(bounded)
        band = math.prod(lengths) * len(self._problem.fields) * self._stages * width
        return max(lengths, default=0) <= _MOST_ALONG and nodes <= _MOST_NODES and band <= _MOST_BAND


def doubled(line: Line) -> Line:
    return np.union1d(line, (line[1:] + line[:-1]) / 2) if isinstance(line, np.ndarray) else 2 * line


def _thinned(line: Line, landmarks: Landmarks) -> Line:
    if not isinstance(line, np.ndarray):
        return max(int(0.9 * line), 4)
    stretches = itertools.pairwise(np.searchsorted(line, landmarks.switches))
    ranks = [np.linspace(a, b, max(int(0.9 * (b - a)), 2) + 1) for a, b in stretches]
    return np.interp(np.unique(np.concatenate(ranks)), np.arange(len(line)), line)
