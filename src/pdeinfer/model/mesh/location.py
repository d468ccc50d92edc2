"""Find the cells of a curved mesh that hold some points, and the points' reference coordinates in them."""

from typing import NamedTuple

import numpy as np

from pdeinfer.model.mesh import simplex
from pdeinfer.numerics.points import blocks

_BLOCK = 20_000  # points at a time
_MAX_CACHED = 1_000_000  # points
_ENTRY_OVERHEAD = 10  # the memory that an entry of the cache takes, in points
_REACH = 1.1  # times the distance from a cell's centre to its furthest node
_STRAIGHT = 1e-10  # the most that a straight cell's nodes are displaced, in reference coordinates
_NEWTON_STEPS = 6
_MAX_EXTRAPOLATION = 0.1  # in barycentric coordinates. Further out, a polynomial means nothing.


class Location(NamedTuple):
    cells: np.ndarray
    reference: np.ndarray  # [points, dimension]. It lies a little outside the simplex for a point that does.
    distances: np.ndarray  # from the mesh, roughly. It is 0 inside, up to rounding.


class Locator:
    """The cells are sorted into k-d trees by size, so that the search stays short on a graded mesh."""

    def __init__(self, positions: np.ndarray, degree: int) -> None:
        """`positions` are [cells, nodes of a cell, dimension]."""
        from scipy.spatial import KDTree

        self._positions = positions
        self._degree = degree
        self._cache: dict[bytes, Location] = {}
        self._cached_points = 0
        dimension = positions.shape[2]
        self._origins = positions[:, 0]
        self._inverses = np.linalg.inv(positions[:, 1 : dimension + 1] - positions[:, :1])
        displaced = (positions - positions[:, :1]) @ self._inverses - simplex.nodes(dimension, degree)
        self._bulges = np.abs(simplex.barycentric(displaced) - np.eye(dimension + 1)[0]).max(axis=(1, 2))

        centres = positions.mean(axis=1)
        self._radii = _REACH * np.linalg.norm(positions - centres[:, None], axis=2).max(axis=1)
        self._all_centres = KDTree(centres)
        size_classes = np.floor(np.log2(self._radii))
        members = [np.flatnonzero(size_classes == size) for size in np.unique(size_classes)]
        self._trees = [(cells, KDTree(centres[cells])) for cells in members]

    def locate(self, points: np.ndarray) -> Location:
        if not len(points):
            return Location(np.zeros(0, int), np.zeros(points.shape), np.zeros(0))
        parts = [self._cached(points[block]) for block in blocks(len(points), _BLOCK)]
        return Location(*map(np.concatenate, zip(*parts, strict=True)))

    def _cached(self, points: np.ndarray) -> Location:
        """The same points come again at each time, and for each component of a posterior."""
        key = points.astype(float).tobytes()
        location = self._cache.get(key)
        if location is None:
            if self._cached_points > _MAX_CACHED:
                self._cache, self._cached_points = {}, 0
            location = self._cache[key] = self._locate(points)
            self._cached_points += len(points) + _ENTRY_OVERHEAD
        return location

    def _locate(self, points: np.ndarray) -> Location:
        rows, cells = self._candidates(points)
        reference = np.einsum("px,pxr->pr", points[rows] - self._origins[cells], self._inverses[cells])
        # A curved cell may hold a point that the straight one through its vertices does not.
        bulges = self._bulges[cells]
        is_near = _depths(reference) > -2 * bulges - _MAX_EXTRAPOLATION
        curved = np.flatnonzero((bulges > _STRAIGHT) & is_near)
        reference[curved] = self._inverted(points[rows[curved]], cells[curved], reference[curved])

        depths = _depths(reference)
        scores = np.minimum(depths, 0) * self._radii[cells]
        order = np.lexsort([-depths, -scores, rows])
        best = order[np.searchsorted(rows[order], np.arange(len(points)))]
        cells, reference = cells[best], reference[best]
        nearest = self._images(cells, _clamped(reference, 0.0))
        distances = np.linalg.norm(nearest - points, axis=1)
        return Location(cells, _clamped(reference, _MAX_EXTRAPOLATION), distances)

    def _candidates(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a point and a cell: the cell with the nearest centre, and all that reach the point."""
        from scipy.spatial import KDTree

        rows = [np.arange(len(points))]
        cells = [self._all_centres.query(points)[1]]
        point_tree = KDTree(points)
        for members, tree in self._trees:
            pairs = point_tree.sparse_distance_matrix(tree, self._radii[members].max(), output_type="ndarray")
            is_reached = pairs["v"] <= self._radii[members[pairs["j"]]]
            rows.append(pairs["i"][is_reached])
            cells.append(members[pairs["j"][is_reached]])
        return np.concatenate(rows), np.concatenate(cells)

    def _inverted(self, points: np.ndarray, cells: np.ndarray, start: np.ndarray) -> np.ndarray:
        """Invert each cell's map by Newton's method, keeping near the simplex."""
        reference = start
        for _ in range(_NEWTON_STEPS):
            reference = _clamped(reference, 2 * _MAX_EXTRAPOLATION)
            columns = [self._images(cells, reference, (axis,)) for axis in range(points.shape[1])]
            misses = points - self._images(cells, reference)
            steps = np.linalg.solve(np.stack(columns, axis=2), misses[..., None])[..., 0]
            reference = reference + steps
            if np.abs(steps).max(initial=0) < _STRAIGHT:
                break
        return reference

    def _images(self, cells: np.ndarray, reference: np.ndarray, axes: tuple[int, ...] = ()) -> np.ndarray:
        return np.einsum("pn,pnx->px", simplex.basis(self._degree, reference, axes), self._positions[cells])


def _depths(reference: np.ndarray) -> np.ndarray:
    """The least barycentric coordinate, which is negative outside the simplex."""
    return simplex.barycentric(reference).min(axis=1)


def _clamped(reference: np.ndarray, overhang: float) -> np.ndarray:
    weights = np.maximum(simplex.barycentric(reference), -overhang)
    return weights[:, 1:] / weights.sum(axis=1, keepdims=True)
