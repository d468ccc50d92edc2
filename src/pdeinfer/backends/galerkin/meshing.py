"""The meshes of one problem: the first, the one that a solution calls for, and the largest allowed."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pdeinfer.backends.galerkin.discretisation.basis import Splines
from pdeinfer.backends.galerkin.discretisation.mesh import (
    MIN_WAVE_NUMBER,
    Landmarks,
    Line,
    Mesh,
    adapted_breaks,
    adapted_wave_number,
    are_among,
    kinks,
)
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.backends.galerkin.options import MESHES
from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.model import Problem

_ELEMENTS_PER_PERIOD = 2
_SPARE_WAVE_NUMBERS = 2  # above those of the formulas, for the error estimate
_THINNING = 0.9  # the fraction of a line that is kept in each round of coarsening

_MAX_COEFFICIENTS_PER_AXIS = 700
_MAX_NODES = 1.2e6
_MAX_FACTOR_ENTRIES = 1.2e8
# One solve may take so many iterations, or fewer on a large mesh: each visits all its nodes and factors.
_MAX_ITERATIONS = 120_000
_MAX_VISITS = 6e9
_NUMBERS_PER_NODE = 6  # of a field at one stage: its value and derivatives
# Typical counts, to estimate a mesh's size before it is built.
_NODES_PER_ELEMENT = 5
_NODES_PER_WAVE_NUMBER = 3
_BANDWIDTH_PER_FIELD = 13


class Meshing:
    def __init__(
        self, problem: Problem, plan: Plan, stages: int, periods: Callable[[int], list[np.ndarray]]
    ) -> None:
        """`periods` gives the ends of the periods of any model discrepancy's modes along an axis."""
        self._problem = problem
        self._plan = plan
        self._stages = stages
        self._landmarks = [
            _resolving(Landmarks.of(problem, axis, len(plan.space)), periods(axis)) for axis in plan.space
        ]

    def first(self) -> Mesh:
        """Return a coarse mesh that resolves the formulas."""
        lines: list[Line] = []
        for axis, landmarks in zip(self._plan.space, self._landmarks, strict=True):
            if self._problem.coordinates[axis] in self._problem.periodic:
                lines.append(max(landmarks.wave_number + _SPARE_WAVE_NUMBERS, MIN_WAVE_NUMBER))
            else:
                lines.append(landmarks.first(MESHES.first_elements[len(self._plan.space)]))
        return self.within_limits(tuple(lines))

    def adapted(self, solution: Solution, tolerance: float) -> tuple[float, Mesh]:
        """Return the largest error as a multiple of the tolerance, and the mesh that would just meet it."""
        worst_ratio = 0.0
        lines: list[Line] = []
        for at, (basis, landmarks) in enumerate(zip(solution.space.bases[0], self._landmarks, strict=True)):
            error_ratios = np.nan_to_num(solution.errors(at) / tolerance)
            if isinstance(basis, Splines):
                # Where an equation switches, the top derivative is meant to jump.
                kink_places = kinks(self._problem.equations, self._plan.space[at], len(self._plan.space))
                is_smooth = ~are_among(basis.breaks, kink_places)
                inner_breaks = basis.breaks[1:-1]
                error_ratios = np.interp(inner_breaks, inner_breaks[is_smooth], error_ratios[is_smooth])
                lines.append(adapted_breaks(basis.breaks, error_ratios, basis.degree, landmarks))
                worst_ratio = max(worst_ratio, error_ratios.max())
            else:
                least = landmarks.wave_number + _SPARE_WAVE_NUMBERS
                lines.append(max(adapted_wave_number(error_ratios), least))
                worst_ratio = max(worst_ratio, error_ratios[-1])
        return worst_ratio, tuple(lines)

    def moved(self, mesh: Mesh, old: "Meshing") -> Mesh:
        """Stretch a mesh that was made for the switches of `old`, so that it follows them here."""
        lines = []
        for line, before, after in zip(mesh, old._landmarks, self._landmarks, strict=True):
            if len(before.switches) != len(after.switches):
                return self.first()
            has_moved = isinstance(line, np.ndarray) and np.any(before.switches != after.switches)
            lines.append(np.interp(line, before.switches, after.switches) if has_moved else line)
        return tuple(lines)

    def lengths(self, mesh: Mesh) -> list[int]:
        """Estimate how many coefficients a field has along each axis."""
        per_break = 2 if self._plan.multipliers else 1
        return [per_break * len(line) + 3 if isinstance(line, np.ndarray) else 2 * line + 1 for line in mesh]

    def count(self, mesh: Mesh) -> int:
        """Estimate how many coefficients a field has."""
        return math.prod(self.lengths(mesh))

    def within_limits(self, mesh: Mesh) -> Mesh:
        """Return the mesh itself if it is allowed, or else one that is coarser everywhere."""
        while not self.is_allowed(mesh):
            coarser = tuple(map(_thinned, mesh, self._landmarks))
            if self.count(coarser) >= self.count(mesh):
                break
            mesh = coarser
        return mesh

    def is_allowed(self, mesh: Mesh) -> bool:
        return (
            max(self.lengths(mesh), default=0) <= _MAX_COEFFICIENTS_PER_AXIS
            and math.prod(map(_node_count, mesh)) <= _MAX_NODES
            and self._factor_entries(mesh) <= _MAX_FACTOR_ENTRIES
        )

    def max_iterations(self, mesh: Mesh) -> float:
        """Return the most iterations that one solve on this mesh may take."""
        nodes = math.prod(map(_node_count, mesh))
        nodal_numbers = nodes * len(self._problem.fields) * self._stages * _NUMBERS_PER_NODE
        return min(_MAX_ITERATIONS, _MAX_VISITS / (nodal_numbers + self._factor_entries(mesh)))

    def _factor_entries(self, mesh: Mesh) -> int:
        """Estimate the size of the Jacobian's banded LU factors. Periodic axes do not widen the band."""
        lengths = self.lengths(mesh)
        bounded = [length for length, line in zip(lengths, mesh, strict=True) if isinstance(line, np.ndarray)]
        if not bounded:
            return 0
        fields = len(self._problem.fields)
        bandwidth = _BANDWIDTH_PER_FIELD * fields * math.prod(sorted(bounded)[:-1])
        return math.prod(lengths) * fields * self._stages * bandwidth


def finest_division(divisions: list[np.ndarray], ends: np.ndarray) -> np.ndarray:
    """Return one division of an interval that is everywhere about as fine as the finest of several."""
    edges = np.unique(np.concatenate([ends, *divisions]))
    # How many parts of each division lie between neighbouring edges.
    shares = [
        np.diff(np.interp(edges, division, np.arange(len(division)))) for division in [ends, *divisions]
    ]
    counts = np.append(0, np.cumsum(np.max(shares, axis=0)))
    return np.interp(np.linspace(0, counts[-1], round(counts[-1]) + 1), counts, edges)


def _resolving(landmarks: Landmarks, periods: list[np.ndarray]) -> Landmarks:
    """Return landmarks whose parts also resolve some periods."""
    if not periods:
        return landmarks
    edges = finest_division(periods, landmarks.switches[[0, -1]])
    parts = landmarks.graded((edges[1:] + edges[:-1]) / 2, np.diff(edges) / _ELEMENTS_PER_PERIOD)
    return replace(landmarks, parts=parts, wave_number=max(landmarks.wave_number, len(edges) - 1))


def doubled(line: Line) -> Line:
    """Halve each element, or double the highest wave number."""
    if isinstance(line, np.ndarray):
        return np.union1d(line, (line[1:] + line[:-1]) / 2)
    return 2 * line


def _node_count(line: Line) -> int:
    if isinstance(line, np.ndarray):
        return _NODES_PER_ELEMENT * (len(line) - 1)
    return _NODES_PER_WAVE_NUMBER * line


def _thinned(line: Line, landmarks: Landmarks) -> Line:
    """Coarsen a line a little. It keeps its grading, and its breaks at the switches."""
    if not isinstance(line, np.ndarray):
        return max(int(_THINNING * line), MIN_WAVE_NUMBER)
    indices = []
    for first, last in itertools.pairwise(np.searchsorted(line, landmarks.switches)):
        elements = max(int(_THINNING * (last - first)), 2)
        indices.append(np.linspace(first, last, elements + 1))
    return np.interp(np.unique(np.concatenate(indices)), np.arange(len(line)), line)
