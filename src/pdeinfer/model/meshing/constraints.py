"""The surfaces that nodes must stay on: those of the mesh, and the zero levels that it was cut along."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.meshing.curved import CurvedMesh
from pdeinfer.model.meshing.levels import Level
from pdeinfer.model.meshing.topology import faces, local_faces, row_positions

_NEWTON_STEPS = 6
_CONVERGED = 1e-9  # of the size of the smallest cell
_FLAT = 1e-6  # the most that a flat facet bulges, over its size
_PARALLEL = 1e-3  # an eigenvalue of the mean of n nᵀ. Normals within about 4 degrees count as one.


class Contour(NamedTuple):
    """Facets, edges or vertices of a mesh that belong on a zero level, as rows of vertex numbers."""

    level: Level
    simplices: np.ndarray


class Constraints:
    """Those of the cells around some vertices. Their nodes are numbered as in `patch`."""

    def __init__(self, mesh: CurvedMesh, contours: Sequence[Contour], vertices: np.ndarray) -> None:
        is_given = np.isin(mesh.linear.cells, vertices)
        self.cells = np.flatnonzero(is_given.any(axis=1))
        self.is_given = is_given[self.cells]
        around = mesh.subset(self.cells)
        self.patch = around.with_degree(mesh.degree)
        simplices = around.linear.cells
        contours = [Contour(level, rows[np.isin(rows, vertices).any(axis=1)]) for level, rows in contours]
        contours = [contour for contour in contours if len(contour.simplices)]
        self._on_levels = [(level, self._nodes_on(simplices, rows)) for level, rows in contours]

        facets = surface_facets(around.linear)
        corners = around.linear.facet_nodes(facets)
        is_kept = np.isin(corners, vertices).any(axis=1)
        for contour in contours:
            if contour.simplices.shape[1] == mesh.dimension:
                is_kept &= row_positions(contour.simplices, corners) < 0
        self._facets = facets[is_kept]
        self._facet_nodes = self.patch.facet_nodes(self._facets)
        self._is_flat = is_flat(self.patch.nodes[self._facet_nodes])

    def projected(self, nodes: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest places for these nodes that meet their constraints, and by how far they miss a level.

        This is Newton's method with steps of least norm. Flat outer facets come first, so that they stay
        exactly flat. The other facets get the freedom that those leave, and the levels get the rest.
        """
        sizes = self.patch.diameters
        is_first = self._is_flat & (self.patch.twins[self._facets] < 0)
        for _ in range(_NEWTON_STEPS):
            rows, distances, normals = self._level_planes(nodes, points)
            distances = np.clip(distances, -sizes.max(), sizes.max())
            planes = [self._facet_planes(nodes, points, mask) for mask in (is_first, ~is_first)]
            freedom, step = np.eye(points.shape[1]), np.zeros((*points.shape, 1))
            for equations in (*planes, (rows, distances, normals)):
                form, pull = _normal_equations(points, *equations)
                inverse = _pseudo_inverse(freedom @ form @ freedom)
                step = step + inverse @ (pull - form @ step)
                freedom = freedom - inverse @ form @ freedom
            points = points + step[..., 0]
            if np.abs(step).max(initial=0) < _CONVERGED * sizes.min():
                break
        return points, np.bincount(rows, np.abs(distances), len(nodes))

    def has_constraint(self) -> np.ndarray:
        """A mask of the nodes."""
        constrained = np.concatenate([self._facet_nodes.ravel(), *(nodes for _, nodes in self._on_levels)])
        return np.isin(np.arange(len(self.patch.nodes)), constrained)

    def freedom(self, nodes: np.ndarray) -> np.ndarray:
        """For each node, the projector onto the directions in which it can move freely along a line."""
        distinct, rows = np.unique(nodes, return_inverse=True)
        points = self.patch.nodes[distinct]
        forms, _ = _normal_equations(points, *self._facet_planes(distinct, points))
        on_curved = self._facet_nodes[~self._is_flat].ravel()
        fixed = np.concatenate([on_curved, *(on_level for _, on_level in self._on_levels)])
        identity = np.eye(self.patch.dimension)
        forms[np.isin(distinct, fixed) | self.ends_a_name(distinct)] = identity
        return (identity - _pseudo_inverse(forms) @ forms)[rows]

    def ends_a_name(self, nodes: np.ndarray) -> np.ndarray:
        """Whether a named boundary ends at each node with no crease there, so that sliding would move it."""
        points = self.patch.nodes[nodes]
        form, _ = _normal_equations(points, *self._facet_planes(nodes, points))
        ranks = np.count_nonzero(np.linalg.eigvalsh(form) > _PARALLEL, axis=1)
        labels = _labels(self._facets, self.patch.boundaries)
        counts = sum(np.isin(nodes, self._facet_nodes[labels == label]) for label in np.unique(labels))
        return counts > ranks

    def _nodes_on(self, simplices: np.ndarray, rows: np.ndarray) -> np.ndarray:
        nodes = []
        for size in range(1, rows.shape[1] + 1):
            table = faces(rows, size).reshape(-1, size)
            is_on = row_positions(table, faces(simplices, size).reshape(-1, size)) >= 0
            inner = self.patch.cells[:, inner_nodes(self.patch.dimension, self.patch.degree, size)]
            nodes.append(inner.reshape(len(is_on), -1)[is_on].ravel())
        return np.unique(np.concatenate(nodes))

    def _level_planes(self, nodes: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each pair of a node and a level: the node's row, its distance and the normal."""
        planes = [(np.zeros(0, int), np.zeros(0), points[:0])]
        for level, on_level in self._on_levels:
            rows = np.flatnonzero(np.isin(nodes, on_level))
            planes.append((rows, *level.linearised(points[rows])))
        return tuple(map(np.concatenate, zip(*planes, strict=True)))

    def _facet_planes(
        self, nodes: np.ndarray, points: np.ndarray, mask: np.ndarray | bool = True
    ) -> tuple[np.ndarray, ...]:
        """Likewise for the facets in a mask. A facet's polynomial continues a little beyond it."""
        degree, dimension = self.patch.degree, self.patch.dimension - 1
        row_of = np.full(len(self.patch.nodes), -1)
        row_of[nodes] = np.arange(len(nodes))
        facets, places = np.nonzero((row_of[self._facet_nodes] >= 0) & np.reshape(mask, (-1, 1)))
        rows = row_of[self._facet_nodes[facets, places]]
        relative = self.patch.nodes[self._facet_nodes[facets]] - points[rows, None]
        reference = simplex.nodes(dimension, degree)[places]
        for _ in range(3):
            derivatives = [(), *((axis,) for axis in range(dimension))]
            basis = np.stack([simplex.basis(degree, reference, axes) for axes in derivatives], axis=1)
            values = basis @ relative
            foot, tangents = values[:, 0], values[:, 1:]
            step = np.linalg.solve(tangents @ tangents.mT, tangents @ foot[..., None])[..., 0]
            reference = np.clip(reference - step, -1, 2)
        normals = unit_normals(tangents)
        return rows, -np.sum(foot * normals, axis=1), normals


def surface_facets(mesh: Mesh) -> np.ndarray:
    """The facets that make up the shape: the outer ones, the named ones, and those between regions."""
    facets = np.arange(len(mesh.twins))
    labels = np.repeat(_labels(np.arange(len(mesh.cells)), mesh.regions), mesh.dimension + 1)
    is_named = _labels(facets, mesh.boundaries) > 0
    return facets[(mesh.twins < 0) | (labels != labels[mesh.twins]) | is_named]


def unit_normals(tangents: np.ndarray) -> np.ndarray:
    """Of either sign, given [facets, dimension - 1, dimension]."""
    normals = (
        np.cross(tangents[:, 0], tangents[:, 1]) if tangents.shape[1] == 2 else tangents[:, 0, ::-1] * (1, -1)
    )
    return normals / np.linalg.norm(normals, axis=1, keepdims=True)


@cache
def inner_nodes(dimension: int, degree: int, size: int) -> np.ndarray:
    """The nodes of a cell inside each of its faces with `size` vertices: [faces, nodes]."""
    has_weight = simplex.lattice(dimension, degree) > 0
    is_inner = has_weight.sum(axis=1) == size
    return np.array(
        [
            np.flatnonzero(is_inner & has_weight[:, face].all(axis=1))
            for face in local_faces(dimension + 1, size)
        ]
    )


def is_flat(positions: np.ndarray) -> np.ndarray:
    """Of facets, given their nodes."""
    relative = positions - positions[:, :1]
    normals = unit_normals(relative[:, 1 : positions.shape[2]])
    bulges = np.abs(relative @ normals[..., None]).max(axis=(1, 2))
    return bulges <= _FLAT * np.abs(relative).max(axis=(1, 2))


def _labels(items: np.ndarray, names: Mapping[str, np.ndarray]) -> np.ndarray:
    """Numbers that are equal for items with the same names, and 0 for those with none."""
    labels = np.zeros(len(items), int)
    for members in names.values():
        is_member = np.isin(items, members)
        labels[is_member] = labels.max(initial=0) + 1 + np.unique(labels[is_member], return_inverse=True)[1]
    return labels


def _normal_equations(
    points: np.ndarray, rows: np.ndarray, distances: np.ndarray, normals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the means of n nᵀ and of -d n over its planes."""
    count, dimension = points.shape
    form, pull = np.zeros((count, dimension, dimension)), np.zeros((count, dimension))
    shares = normals / np.bincount(rows)[rows, None]
    np.add.at(form, rows, shares[:, :, None] * normals[:, None])
    np.add.at(pull, rows, -distances[:, None] * shares)
    return form, pull[..., None]


def _pseudo_inverse(forms: np.ndarray) -> np.ndarray:
    inverses = np.zeros(forms.shape)
    is_used = forms.any(axis=(1, 2))
    values, vectors = np.linalg.eigh(forms[is_used])
    reciprocals = (values > _PARALLEL) / np.maximum(values, _PARALLEL)
    inverses[is_used] = vectors * reciprocals[:, None] @ vectors.mT
    return inverses
