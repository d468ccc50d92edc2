"""Some outer facets of a mesh: points on them, the normal near a point, and how faceted they are."""

import itertools
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.mesh import Mesh, Quadrature, row_labels
from pdeinfer.numerics.points import blocks

if TYPE_CHECKING:
    from scipy.spatial import KDTree

_POINTS = 4096  # of the Gauss rule on all the facets, unless there are many
_POINTS_PER_AXIS = (2, 24)  # the least and the most, on one facet
_CANDIDATES = 8  # the nearest Gauss points, whose facets are searched
_BLOCK = 20_000  # points at a time
_MAX_SMOOTH_TURN = np.radians(55)  # between two facets of a curved surface. A heptagon turns by less.


class Nearest(NamedTuple):
    facets: np.ndarray  # positions in the surface's list
    distances: np.ndarray


class Surface:
    def __init__(self, mesh: Mesh, facets: np.ndarray) -> None:
        self.mesh = mesh
        self.facets = facets

    @cached_property
    def rule(self) -> Quadrature:
        count = (_POINTS / len(self.facets)) ** (1 / (self.mesh.dimension - 1))
        return self.mesh.on_facets(self.facets, int(np.clip(count, *_POINTS_PER_AXIS)))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Random Gauss points, spread evenly by area."""
        weights = self.rule.weights.ravel()
        return rng.choice(self.rule.points.reshape(len(weights), -1), count, p=weights / weights.sum())

    def normals(self, points: np.ndarray) -> np.ndarray:
        """The outward unit normal at the Gauss point that is nearest to each point."""
        assert self.rule.normals is not None
        return self.rule.normals.reshape(-1, self.mesh.dimension)[self._tree.query(points)[1]]

    def nearest(self, points: np.ndarray) -> Nearest:
        """The facet that is nearest to each point. On a curved one, the distance is a little too large."""
        if not len(points):
            return Nearest(np.zeros(0, int), np.zeros(0))
        parts = [self._nearest(points[block]) for block in blocks(len(points), _BLOCK)]
        return Nearest(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def sagittas(self) -> np.ndarray:
        """How far a smooth surface through the vertices would stand off each facet, if that is flat.

        A chord of length h that turns by θ to the next has the sagitta h θ / 8.
        """
        dimension = self.mesh.dimension
        vertices = self._nodes[:, :dimension]
        ridges = vertices[:, list(itertools.combinations(range(dimension), dimension - 1))]
        labels = row_labels(np.sort(ridges, axis=2).reshape(-1, dimension - 1))
        order = np.argsort(labels)
        is_pair = np.diff(labels[order]) == 0
        first, second = order[:-1][is_pair] // dimension, order[1:][is_pair] // dimension

        normals = self.mesh.on_facets(self.facets, 1).normals
        assert normals is not None
        angles = np.arccos(np.clip(np.sum(normals[first, 0] * normals[second, 0], axis=1), -1, 1))
        angles[angles > _MAX_SMOOTH_TURN] = 0
        turns = np.zeros(len(self.facets))
        np.maximum.at(turns, np.append(first, second), np.tile(angles, 2))
        lengths = np.linalg.norm(np.ptp(self.mesh.nodes[vertices], axis=1), axis=1)
        return lengths * turns / 8

    @cached_property
    def _nodes(self) -> np.ndarray:
        return self.mesh.facet_nodes(self.facets)

    @cached_property
    def _tree(self) -> "KDTree":
        from scipy.spatial import KDTree

        return KDTree(self.rule.points.reshape(-1, self.mesh.dimension))

    def _nearest(self, points: np.ndarray) -> Nearest:
        candidates = self._tree.query(points, _CANDIDATES)[1] // self.rule.points.shape[1]
        targets = np.repeat(points, _CANDIDATES, axis=0)
        nodes = self.mesh.nodes[self._nodes[candidates.ravel()]]
        weights = _closest(nodes[:, : self.mesh.dimension], targets)
        feet = np.einsum("pn,pnx->px", simplex.basis(self.mesh.degree, weights[:, 1:]), nodes)
        distances = np.linalg.norm(feet - targets, axis=1).reshape(candidates.shape)
        best = np.arange(len(points)), distances.argmin(axis=1)
        return Nearest(candidates[best], distances[best])


def _closest(vertices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The closest point of each flat segment or triangle, in barycentric coordinates."""
    edges = vertices[:, 1:] - vertices[:, :1]
    projections = np.linalg.solve(edges @ edges.swapaxes(1, 2), edges @ (points - vertices[:, 0])[..., None])
    if edges.shape[1] == 1:
        return simplex.barycentric(np.clip(projections[..., 0], 0, 1))
    weights = simplex.barycentric(projections[..., 0])
    beside = np.flatnonzero(weights.min(axis=1) < 0)
    vertices, points = vertices[beside], points[beside]
    on_sides = [np.insert(_closest(np.delete(vertices, k, 1), points), k, 0, axis=1) for k in range(3)]
    distances = np.linalg.norm(np.einsum("spn,pnx->spx", on_sides, vertices) - points, axis=2)
    weights[beside] = np.array(on_sides)[distances.argmin(axis=0), np.arange(len(beside))]
    return weights
