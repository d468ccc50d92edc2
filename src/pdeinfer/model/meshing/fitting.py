"""Make a mesh conform to tests: refine it until it resolves their zero levels, and then cut it along them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from pdeinfer.errors import InputError
from pdeinfer.model.mesh import simplex
from pdeinfer.model.meshing.comparisons import Comparison, Test, comparisons
from pdeinfer.model.meshing.constraints import surface_facets, unit_normals
from pdeinfer.model.meshing.curved import CurvedMesh
from pdeinfer.model.meshing.cutting import cut
from pdeinfer.model.meshing.jacobians import volumes
from pdeinfer.model.meshing.levels import Levels, combined
from pdeinfer.model.meshing.projection import FittedMesh
from pdeinfer.numerics.points import blocks

_MAX_TURN = np.radians(28)  # of the level's normal within a cell, from its mean
_MAX_ROUNDS = 60  # of bisection, in search of small features
_MAX_ROUNDS_ACROSS = 13  # once the mesh crosses a level. A corner or a crease is never resolved.
MAX_ADDED_CELLS = 200_000
_MARGIN = 0.15  # of the range of a level's samples in a cell, for what lies between them
_BLOCK = 20_000  # cells at a time
# A facet is flush with a level that is parallel to it and nearer than this share of its cell's height.
_FLUSH_FOR_CELLS = 1e-3
_FLUSH_FOR_FACETS = 2e-2
_PARALLEL = np.cos(np.radians(30))
_EQUAL = 1e-6  # of the shape's size


def fit_cells(fitted: FittedMesh, tests: Iterable[Test], levels: Levels) -> FittedMesh:
    """Each cell of the result lies inside or outside each test."""
    tests = list(tests)
    return _without_marks(_Fitting(levels, on_boundary=False).fit(fitted, tests)) if tests else fitted


def name_boundaries(fitted: FittedMesh, tests: Mapping[str, Test], levels: Levels) -> FittedMesh:
    """Cut the outer facets where a test ends, and name those on which it holds."""
    if not tests:
        return fitted
    fitted = _Fitting(levels, on_boundary=True).fit(fitted, list(tests.values()))
    mesh = fitted.mesh
    outer = mesh.linear.outer_facets

    def values(comparison: Comparison) -> np.ndarray:
        return _decided(mesh, comparison, outer, levels[comparison](mesh.outer_centres))

    names = {name: outer[combined(test, values, outer.shape) < 0] for name, test in tests.items()}
    return _without_marks(replace(fitted, mesh=mesh.with_names({}, names)))


@dataclass(frozen=True)
class _Fitting:
    levels: Levels
    on_boundary: bool  # whether the pieces to cut are the outer facets, or else the cells

    def fit(self, fitted: FittedMesh, tests: list[Test]) -> FittedMesh:
        fitted = self._resolved(replace(fitted, mesh=self._with_marks(fitted.mesh, tests)), tests)
        for test in tests:
            for comparison in dict.fromkeys(comparisons(test)):
                is_near = self._near(fitted.mesh, [test])[comparison]
                if is_near.any():
                    simplices = self._pieces(fitted.mesh)[1]
                    flush = _flush_vertices(fitted.mesh, comparison)
                    fitted = cut(fitted, self.levels[comparison], simplices, is_near, flush)
        return fitted

    def _with_marks(self, mesh: CurvedMesh, tests: list[Test]) -> CurvedMesh:
        """Mark the facets that are flush with each level, and where its comparison holds on them.

        Their vertices decide, since the chords of a faceted surface leave the level. The marks are names,
        which the facets' children inherit.
        """
        linear = mesh.linear
        facets = linear.outer_facets if self.on_boundary else surface_facets(linear)
        corners = linear.nodes[linear.facet_nodes(facets)]
        tangents = corners[:, 1:] - corners[:, :1]
        cells = linear.cells_and_sides(facets)[0]
        heights = np.abs(volumes(linear.nodes[linear.cells[cells]])) / np.sqrt(
            np.linalg.det(tangents @ tangents.mT)
        )
        tolerances = heights * (_FLUSH_FOR_FACETS if self.on_boundary else _FLUSH_FOR_CELLS)
        facet_normals = unit_normals(tangents)
        marks = {}
        for comparison in dict.fromkeys(comparison for test in tests for comparison in comparisons(test)):
            distances, normals = self.levels[comparison].linearised(corners)
            is_parallel = np.abs(np.sum(normals.mean(axis=1) * facet_normals, axis=1)) > _PARALLEL
            gaps = np.abs(distances).max(axis=1)
            is_flush = is_parallel & (gaps < tolerances)
            # The rest of that surface is flush too, where its cells are smaller.
            is_flush |= is_parallel & (gaps < 1.01 * gaps[is_flush].max(initial=0))
            holds = distances.mean(axis=1) < (_EQUAL * self.levels.size if comparison.on else 0)
            marks[_mark(comparison, True)] = facets[is_flush & holds]
            marks[_mark(comparison, False)] = facets[is_flush & ~holds]
        return mesh.with_names({}, marks)

    def _resolved(self, fitted: FittedMesh, tests: list[Test]) -> FittedMesh:
        """Bisect the pieces in which a level that matters is far from flat."""
        limit = len(fitted.mesh.linear.cells) + MAX_ADDED_CELLS
        rounds_across = Counter[Comparison]()
        for _ in range(_MAX_ROUNDS):
            linear = fitted.mesh.linear
            pieces, simplices = self._pieces(fitted.mesh)
            is_marked = np.zeros(len(pieces), bool)
            for comparison, is_near in self._near(fitted.mesh, tests).items():
                if rounds_across[comparison] == _MAX_ROUNDS_ACROSS:
                    continue
                is_clear = ~np.isin(simplices, _flush_vertices(fitted.mesh, comparison)).any(axis=1)
                rows = np.flatnonzero(is_near & is_clear)
                rows = rows[self._is_turning(fitted.mesh, comparison, pieces[rows])]
                is_marked[rows] = True
                is_below = self.levels[comparison](linear.nodes[np.unique(simplices[rows])]) < 0
                rounds_across[comparison] += min(is_below.sum(), (~is_below).sum()) > 1
            if not is_marked.any():
                break
            cells = linear.cells_and_sides(pieces[is_marked])[0] if self.on_boundary else pieces[is_marked]
            fitted = fitted.refined(cells, all_edges=False)
            if len(fitted.mesh.linear.cells) > limit:
                raise InputError(
                    f"A hole, region or boundary is too intricate: it needs over {MAX_ADDED_CELLS:,} cells. "
                    "Simplify its comparison, or mesh a smaller part."
                )
        return fitted

    def _is_turning(self, mesh: CurvedMesh, comparison: Comparison, pieces: np.ndarray) -> np.ndarray:
        normals = self.levels[comparison].linearised(self._samples(mesh, pieces, degree=2))[1]
        means = normals.mean(axis=1, keepdims=True)
        lengths = np.linalg.norm(normals, axis=2) * np.linalg.norm(
            means, axis=2
        )  # 0 where there is no normal
        return np.any(np.sum(normals * means, axis=2) < np.cos(_MAX_TURN) * lengths, axis=1)

    def _near(self, mesh: CurvedMesh, tests: list[Test]) -> dict[Comparison, np.ndarray]:
        """For each comparison, a mask of the pieces in which both it and a test that has it may change."""
        pieces = self._pieces(mesh)[0]
        masks = {
            comparison: np.zeros(len(pieces), bool) for test in tests for comparison in comparisons(test)
        }
        for block in blocks(len(pieces), _BLOCK):
            samples = self._samples(mesh, pieces[block], mesh.degree)
            bounds = {comparison: _bounds(self.levels[comparison](samples)) for comparison in masks}
            if self.on_boundary:
                bounds = {key: _decided(mesh, key, pieces[block], bounds[key]) for key in bounds}
            for test in tests:
                is_open = _holds_zero(combined(test, bounds.__getitem__, (2, len(samples))))
                for comparison in comparisons(test):
                    masks[comparison][block] |= is_open & _holds_zero(bounds[comparison])
        return masks

    def _pieces(self, mesh: CurvedMesh) -> tuple[np.ndarray, np.ndarray]:
        """Their numbers and their vertices."""
        linear = mesh.linear
        if self.on_boundary:
            return linear.outer_facets, linear.facet_nodes(linear.outer_facets)
        return np.arange(len(linear.cells)), linear.cells

    def _samples(self, mesh: CurvedMesh, numbers: np.ndarray, degree: int) -> np.ndarray:
        if self.on_boundary:
            return mesh.on_facets(numbers, simplex.nodes(mesh.dimension - 1, degree))
        return mesh.positions(numbers, simplex.nodes(mesh.dimension, degree))


def _bounds(values: np.ndarray) -> np.ndarray:
    """An interval for the level in each piece, from its samples there: [2, pieces]."""
    low, high = values.min(axis=1), values.max(axis=1)
    margin = _MARGIN * (high - low)
    return np.array([low - margin, high + margin])


def _holds_zero(interval: np.ndarray) -> np.ndarray:
    return (interval[0] < 0) & (interval[1] > 0)


@lru_cache(maxsize=1024)
def _mark(comparison: Comparison, holds: bool) -> str:
    """It starts with a space, as no name does."""
    return f" {comparison} is {holds}"


def _decided(mesh: CurvedMesh, comparison: Comparison, facets: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The values, but -1 or 1 on the flush facets."""
    holds, fails = (
        np.isin(facets, mesh.linear.boundaries[_mark(comparison, truth)]) for truth in (True, False)
    )
    return np.where(holds, -1.0, np.where(fails | comparison.is_of_equality, 1.0, values))


def _flush_vertices(mesh: CurvedMesh, comparison: Comparison) -> np.ndarray:
    facets = np.concatenate([mesh.linear.boundaries[_mark(comparison, truth)] for truth in (True, False)])
    return np.unique(mesh.linear.facet_nodes(facets))


def _without_marks(fitted: FittedMesh) -> FittedMesh:
    linear = fitted.mesh.linear
    names = {name: facets for name, facets in linear.boundaries.items() if not name.startswith(" ")}
    return replace(fitted, mesh=replace(fitted.mesh, linear=replace(linear, boundaries=names)))
