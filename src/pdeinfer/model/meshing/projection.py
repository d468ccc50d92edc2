"""Keep a mesh on its zero levels: project nodes onto them, and blend the displacement into the cells."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.meshing.constraints import Constraints, Contour, inner_nodes
from pdeinfer.model.meshing.curved import CurvedMesh
from pdeinfer.model.meshing.jacobians import determinants, least_jacobians, untangled, volumes
from pdeinfer.model.meshing.topology import Splits, edges, faces, local_faces, longest_edge_splits, subdivide

# Jacobians, over the cell's mean before the projection.
_GOOD_JACOBIAN = 0.2
_LEAST_JACOBIAN = 0.02
_DAMPINGS = (0.8, 0.7, 0.6, 0.5, *[0.0] * 20)


@dataclass(frozen=True, eq=False)
class FittedMesh:
    mesh: CurvedMesh
    contours: tuple[Contour, ...] = ()

    def refined(self, marked: np.ndarray, all_edges: bool = True) -> Self:
        linear = self.mesh.linear
        return self.split(longest_edge_splits(linear.nodes, linear.cells, marked, all_edges))

    def split(self, splits: Splits) -> Self:
        if not len(splits.edges):
            return self
        contours = tuple(Contour(level, subdivide(rows, splits).simplices) for level, rows in self.contours)
        changed = [rows[rows.max(axis=1) >= splits.first_vertex].ravel() for _, rows in contours]
        finer = type(self)(self.mesh.split(splits), contours)
        return finer.projected(np.concatenate(changed)) if changed else finer

    def projected(self, vertices: np.ndarray) -> Self:
        """Project these vertices and the edges and facets at them, but less where a cell would fold."""
        if not np.isin(vertices, self.mesh.linear.cells).any():
            return self
        constraints = Constraints(self.mesh, self.contours, vertices)
        patch = constraints.patch
        before = patch.nodes[patch.cells]
        jacobians = determinants(before)
        scales = jacobians.mean(axis=1)
        least_before = np.min(jacobians / scales[:, None], axis=1)
        after = before + _blending(patch.dimension, patch.degree) @ _displacements(constraints)
        after = _untangled(constraints, after, scales, np.minimum(_GOOD_JACOBIAN, least_before))
        after = _damped(patch, after, scales, np.minimum(_LEAST_JACOBIAN, least_before / 2))
        return replace(self, mesh=self.mesh.moved(constraints.cells, after))


def unfolded(mesh: CurvedMesh) -> CurvedMesh:
    """With inner edges bent where the curved surfaces fold a cell, or nearly."""
    positions = mesh.positions(mesh.curved)
    poor = mesh.curved[least_jacobians(positions, volumes(positions)) < _GOOD_JACOBIAN / 2]
    if not len(poor):
        return mesh
    constraints = Constraints(mesh, (), np.unique(mesh.linear.cells[poor]))
    positions = mesh.positions(constraints.cells)
    goals = np.full(len(positions), _GOOD_JACOBIAN)
    return mesh.moved(constraints.cells, _untangled(constraints, positions, volumes(positions), goals))


def _untangled(
    constraints: Constraints, positions: np.ndarray, scales: np.ndarray, goals: np.ndarray
) -> np.ndarray:
    """Bend the edges of the worst cells, as far as their constraints allow."""
    patch = constraints.patch
    is_poor = least_jacobians(positions, scales) < goals / 2
    if not is_poor.any():
        return positions
    numbers = edges(patch.simplices)[1]
    is_bent = np.isin(numbers, numbers[is_poor]) & faces(constraints.is_given, 2).any(axis=2)
    cells = np.flatnonzero(is_bent.any(axis=1))
    edge_nodes = patch.cells[cells][:, inner_nodes(patch.dimension, patch.degree, 2)[:, 0]]
    freedom = constraints.freedom(edge_nodes) * is_bent[cells, :, None, None]
    positions = positions.copy()
    positions[cells] = untangled(
        positions[cells], patch.simplices[cells], freedom, scales[cells], goals[cells]
    )
    return positions


def _damped(patch: Mesh, positions: np.ndarray, scales: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Take back part of the displacement of cells that still fold. Later refinements make up for it."""
    before = patch.nodes[patch.cells]
    blending = _blending(patch.dimension, patch.degree)
    steps = np.linalg.inv(blending) @ (positions - before)
    shares = np.ones(len(patch.nodes))
    positions = positions.copy()
    cells = np.arange(len(before))
    for damping in _DAMPINGS:
        folding = cells[least_jacobians(positions[cells], scales[cells]) < floors[cells]]
        if not len(folding):
            return positions
        shares[patch.cells[folding]] *= damping
        cells = np.flatnonzero(np.isin(patch.cells, patch.cells[folding]).any(axis=1))
        positions[cells] = before[cells] + blending @ (shares[patch.cells[cells], None] * steps[cells])
    return before


def _displacements(constraints: Constraints) -> np.ndarray:
    """Project the vertices, then the edges, then the triangles: [cells, nodes of a cell, dimension].

    A node's entry is what it must move beyond the displacement that is blended in from the earlier stages.
    """
    patch = constraints.patch
    has_constraint = constraints.has_constraint()
    steps = np.zeros(patch.nodes.shape)
    points = patch.nodes.copy()
    for size in range(1, patch.dimension + 1):
        inner = patch.cells[:, inner_nodes(patch.dimension, patch.degree, size)]
        nodes = np.unique(inner[faces(constraints.is_given, size).any(axis=2)])
        nodes = nodes[has_constraint[nodes]]
        steps[nodes] = constraints.projected(nodes, points[nodes])[0] - points[nodes]
        points[patch.cells] = (
            patch.nodes[patch.cells] + _blending(patch.dimension, patch.degree) @ steps[patch.cells]
        )
    return steps[patch.cells]


@cache
def _blending(dimension: int, degree: int) -> np.ndarray:
    """Column j is a polynomial, at all nodes, that is 1 at node j and 0 at the others of that node's face.

    It is the product of the face's barycentric coordinates and a polynomial of the projection onto the face,
    so it vanishes on facets without that face, and is as smooth as the displacement (Szabó and Babuška).
    """
    weights = simplex.lattice(dimension, degree) / degree
    blending = np.eye(len(weights))
    for size in range(1, dimension + 1):
        for face, inner in zip(
            local_faces(dimension + 1, size), inner_nodes(dimension, degree, size), strict=True
        ):
            on_face = weights[:, face]
            projections = on_face + (1 - on_face.sum(axis=1, keepdims=True)) / size
            exponents = simplex.lattice(dimension, degree)[inner][:, face] - 1
            columns = on_face.prod(axis=1)[:, None] * (projections[:, None] ** exponents).prod(axis=2)
            blending[:, inner] = columns @ np.linalg.inv(columns[inner])
    return blending
