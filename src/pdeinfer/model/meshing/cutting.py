"""Cut a mesh along a zero level: snap the vertices near it onto it, and split the edges that cross it."""

from dataclasses import replace

import numpy as np

from pdeinfer.model.mesh import simplex
from pdeinfer.model.meshing.constraints import Constraints, Contour
from pdeinfer.model.meshing.curved import CurvedMesh
from pdeinfer.model.meshing.jacobians import volumes
from pdeinfer.model.meshing.levels import Level
from pdeinfer.model.meshing.projection import FittedMesh
from pdeinfer.model.meshing.topology import Splits, edges, faces, local_faces, row_positions, subdivide

_SNAP = 0.45  # of an edge: a vertex this near to a crossing moves onto the level
_TOUCH = 1e-3  # of an edge: a vertex this near counts as on the level, even if it cannot move
_TOUCH_ON_FACETS = 1e-5  # less, since a narrow patch of the boundary may carry all of a load
_QUALITY_KEPT = 0.4  # of each cell's, by snapping
_BESIDE = 0.01  # of a simplex
_LEAST_SIZE = 1e-3  # of the shape
_BISECTIONS = 40


def cut(
    fitted: FittedMesh, level: Level, simplices: np.ndarray, is_near: np.ndarray, flush: np.ndarray
) -> FittedMesh:
    """Cut those of the cells or facets that are in a mask. The `flush` vertices are on the level already."""
    signs = np.where(level(fitted.mesh.linear.nodes) < 0, -1, 1)
    signs[flush] = 0
    crossings = _crossings(fitted.mesh, level, simplices[is_near], signs)
    fitted, snapped = _snapped(fitted, level, crossings, signs)
    signs[snapped] = 0

    crossings = _crossings(fitted.mesh, level, simplices[is_near], signs)
    are_facets = simplices.shape[1] == fitted.mesh.dimension
    signs[_ends_within(crossings, _TOUCH_ON_FACETS if are_facets else _TOUCH)] = 0
    is_crossed = signs[crossings.edges].all(axis=1)
    splits = _longest_first(fitted.mesh, crossings.edges[is_crossed], crossings.fractions[is_crossed])
    signs = np.pad(signs, (0, len(splits.edges)))
    fitted = fitted.split(splits)

    is_touching = is_near | ~signs[simplices].all(axis=1)
    children = subdivide(simplices[is_touching], splits).simplices
    rows = _between_signs(children, signs, level(fitted.mesh.linear.nodes[children].mean(axis=1)))
    rows = rows[~np.isin(rows, flush).any(axis=1)]
    rows = rows[_is_continuous(level, fitted.mesh.linear.nodes[rows])]
    return replace(fitted, contours=(*fitted.contours, Contour(level, rows))).projected(np.unique(rows))


def _crossings(mesh: CurvedMesh, level: Level, simplices: np.ndarray, signs: np.ndarray) -> Splits:
    """Where the level changes sign along each curved edge, by bisection."""
    ends = edges(simplices)[0]
    ends = ends[signs[ends].prod(axis=1) < 0]
    nodes = _edge_nodes(mesh, ends)
    fractions = np.full(len(ends), 0.5)
    for halving in range(_BISECTIONS):
        points = np.einsum("en,enx->ex", simplex.basis(mesh.degree, fractions[:, None]), nodes - nodes[:, :1])
        is_before = (level(nodes[:, 0] + points) < 0) == (signs[ends[:, 0]] < 0)
        fractions += np.where(is_before, 0.25, -0.25) / 2**halving
    return Splits(ends, fractions, len(signs))


def _edge_nodes(mesh: CurvedMesh, ends: np.ndarray) -> np.ndarray:
    """[edges, nodes of an edge, dimension]"""
    cells = np.flatnonzero(np.isin(mesh.linear.cells, ends[:, 0]).any(axis=1))
    cell_edges = faces(mesh.linear.cells[cells], 2)
    cells = cells[row_positions(cell_edges.reshape(-1, 2), ends) // cell_edges.shape[1]]
    corners = mesh.linear.cells[cells, None] == ends[..., None]
    weights = simplex.lattice(1, mesh.degree) / mesh.degree @ corners
    return mesh.positions(cells, weights[..., 1:])


def _ends_within(crossings: Splits, fraction: float) -> np.ndarray:
    fractions = np.column_stack([crossings.fractions, 1 - crossings.fractions])
    return np.unique(crossings.edges[fractions < fraction])


def _longest_first(mesh: CurvedMesh, ends: np.ndarray, fractions: np.ndarray) -> Splits:
    """This order gives a cut cell its shorter diagonals."""
    nodes = mesh.linear.nodes
    lengths = np.linalg.norm(nodes[ends[:, 0]] - nodes[ends[:, 1]], axis=1)
    order = np.argsort(-lengths * np.minimum(fractions, 1 - fractions), kind="stable")
    return Splits(ends[order], fractions[order], len(nodes))


def _snapped(
    fitted: FittedMesh, level: Level, crossings: Splits, signs: np.ndarray
) -> tuple[FittedMesh, np.ndarray]:
    """Move vertices onto the level, each along the surfaces that it is on, and say which."""
    candidates = _ends_within(crossings, _SNAP)
    if not len(candidates):
        return fitted, candidates
    linear = fitted.mesh.linear
    constraints = Constraints(
        fitted.mesh, (*fitted.contours, Contour(level, candidates[:, None])), candidates
    )
    simplices = linear.cells[constraints.cells]
    node_of = np.zeros(len(signs), int)
    node_of[simplices] = constraints.patch.simplices
    nodes = node_of[candidates]
    targets = linear.nodes.copy()
    targets[candidates], misses = constraints.projected(nodes, linear.nodes[candidates])

    sizes = np.full(len(signs), np.inf)
    np.minimum.at(sizes, simplices, constraints.patch.diameters[:, None])
    distances = np.linalg.norm(targets - linear.nodes, axis=1) / sizes
    is_moved = np.zeros(len(signs), bool)
    is_moved[candidates] = (misses < 1e-6 * sizes[candidates]) & ~constraints.ends_a_name(nodes)
    is_moved &= distances < _SNAP

    qualities = _qualities(linear.nodes[simplices])
    while True:
        moved = np.where(is_moved[:, None], targets, linear.nodes)
        is_spoilt = _qualities(moved[simplices]) / qualities < _QUALITY_KEPT
        # A cell with all its vertices on the level would be flat once its facets are curved.
        is_spoilt |= (is_moved | (signs == 0))[simplices].all(axis=1) & is_moved[simplices].any(axis=1)
        if not is_spoilt.any():
            break
        spoilt = simplices[is_spoilt]
        furthest = np.where(is_moved, distances, -1)[spoilt].argmax(axis=1)
        is_moved[spoilt[np.arange(len(spoilt)), furthest]] = False
    vertices = np.flatnonzero(is_moved)
    with_vertices = replace(fitted, contours=(*fitted.contours, Contour(level, vertices[:, None])))
    return replace(fitted, mesh=with_vertices.projected(vertices).mesh), vertices


def _qualities(vertices: np.ndarray) -> np.ndarray:
    """The signed volume of each straight cell, over a power of its root mean square edge."""
    first, second = local_faces(vertices.shape[1], 2).T
    squares = np.sum((vertices[:, first] - vertices[:, second]) ** 2, axis=(1, 2))
    return volumes(vertices) / squares ** (vertices.shape[2] / 2)


def _is_continuous(level: Level, corners: np.ndarray) -> np.ndarray:
    """Whether the level passes through zero at each simplex. Nothing can be projected onto a jump."""
    # On the boundary of a plane shape, a simplex is one vertex.
    sizes = np.maximum(np.ptp(corners, axis=1).max(axis=1), _LEAST_SIZE * level.size)
    # A central difference across the jump itself would look like a steep slope.
    beside = corners.mean(axis=1) + _BESIDE * sizes[:, None] * np.sqrt(1 + np.arange(corners.shape[2]))
    return np.abs(level.linearised(beside)[0]) < sizes / 2


def _between_signs(simplices: np.ndarray, signs: np.ndarray, central_values: np.ndarray) -> np.ndarray:
    """The faces that simplices on opposite sides of the level share."""
    sums = signs[simplices].sum(axis=1)
    is_below = np.where(sums == 0, central_values, sums) < 0
    size = simplices.shape[1] - 1
    below, above = (faces(simplices[side], size).reshape(-1, size) for side in (is_below, ~is_below))
    below = below[~signs[below].any(axis=1)]
    return below[row_positions(above, below) >= 0]
