"""The triangles that stand for a mesh in a picture. They are as fine as the eye needs, and not much finer."""

import math

import numpy as np
from scipy.spatial import KDTree

from pdeinfer.model.mesh import subdivision
from pdeinfer.model.mesh.mesh import Mesh, row_labels
from pdeinfer.model.mesh.subdivision import Subdivision

_EDGES_ACROSS = 60  # of the longest triangles, across the mesh
_MAX_PARTS = 16
_MAX_SIMPLICES = 60_000  # that a subdivision makes
_CLUSTERS_ACROSS = 160
_BESIDE = 1e-9  # of the mesh's height
_REACH = 0.55  # of a cell's height. A curved cell reaches a little past its nodes.
# Marching tetrahedra. With the vertices below the plane first, these edges hold the corners of the cut's
# triangles, for each number of such vertices.
_CROSSINGS = {
    1: [[(0, 1), (0, 2), (0, 3)]],
    2: [[(0, 2), (0, 3), (1, 3)], [(0, 2), (1, 3), (1, 2)]],
    3: [[(0, 3), (1, 3), (2, 3)]],
}


def of_plane(mesh: Mesh) -> Subdivision:
    return _clustered(subdivision.of_cells(mesh, _parts(mesh, np.arange(len(mesh.cells)), 2)))


def of_surface(mesh: Mesh) -> Subdivision:
    """The triangles are in the order of the outer facets, with equally many in each."""
    cells, _ = mesh.cells_and_sides(mesh.outer_facets)
    return subdivision.of_facets(mesh, _parts(mesh, cells, 2), mesh.outer_facets)


def of_cut(mesh: Mesh, axis: int, position: float) -> Subdivision:
    """The intersection of a solid with a plane across one of its axes."""
    heights = mesh.nodes[mesh.cells, axis]
    # Rounding would put a flat face that lies in the plane on both of its sides.
    position += _BESIDE * np.ptp(heights)
    lows, highs = heights.min(axis=1), heights.max(axis=1)
    cells = np.flatnonzero(np.abs(position - (lows + highs) / 2) <= _REACH * (highs - lows))
    if not len(cells):
        return Subdivision(np.zeros((0, 3)), np.zeros((0, 3)), np.zeros((0, 3), int), cells)
    fine = subdivision.of_cells(mesh, _parts(mesh, cells, 3), cells)
    is_above = fine.nodes[fine.simplices, axis] > position
    vertices = np.take_along_axis(fine.simplices, np.argsort(is_above, axis=1), axis=1)
    ends, parents = [], []
    for count, corners in _CROSSINGS.items():
        is_crossed = (~is_above).sum(axis=1) == count
        ends.append(vertices[is_crossed][:, corners].reshape(-1, 2))
        parents.append(np.repeat(fine.parents[is_crossed], len(corners)))

    edges, triangles = np.unique(np.vstack(ends), axis=0, return_inverse=True)
    below, above = fine.nodes[edges, axis].T
    fractions = (position - below) / (above - below)
    weights = np.column_stack([1 - fractions, fractions])[..., None]
    nodes, probes = ((weights * points[edges]).sum(axis=1) for points in (fine.nodes, fine.probes))
    return Subdivision(nodes, probes, triangles.reshape(-1, 3), np.concatenate(parents))


def contour(surface: Subdivision, axis: int, position: float) -> tuple[np.ndarray, np.ndarray]:
    """The segments in which a plane across an axis meets a surface, and the triangle that holds each."""
    corners = surface.nodes[surface.simplices]
    following = np.roll(corners, 1, axis=1)
    is_crossed = (corners[..., axis] > position) != (following[..., axis] > position)
    starts, stops = corners[is_crossed], following[is_crossed]
    fractions = (position - starts[:, axis]) / (stops - starts)[:, axis]
    ends = starts + fractions[:, None] * (stops - starts)
    return ends.reshape(-1, 2, 3), np.flatnonzero(is_crossed.any(axis=1))


def deepest_point(nodes: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The centre of that triangle in a plane which is furthest from their outline."""
    centres = nodes[triangles].mean(axis=1)
    depths, _ = KDTree(nodes[outline(triangles)].mean(axis=1)).query(centres)
    return centres[depths.argmax()]


def outline(triangles: np.ndarray) -> np.ndarray:
    """The edges that belong to only one triangle, as [edges, 2]."""
    edges = np.sort(triangles[:, [(0, 1), (1, 2), (2, 0)]].reshape(-1, 2), axis=1)
    if not len(edges):
        return edges
    labels = row_labels(edges)
    return edges[np.bincount(labels)[labels] == 1]


def areas(triangles: Subdivision) -> np.ndarray:
    corners = triangles.nodes[triangles.simplices]
    edges = corners[:, 1:] - corners[:, :1]
    return np.sqrt(np.abs(np.linalg.det(edges @ edges.transpose(0, 2, 1)))) / 2


def node_areas(triangles: Subdivision) -> np.ndarray:
    """A third of the area of the triangles at each node."""
    return np.bincount(triangles.simplices.ravel(), np.repeat(areas(triangles) / 3, 3), len(triangles.nodes))


def _parts(mesh: Mesh, cells: np.ndarray, dimension: int) -> int:
    """Into how many parts to divide the edges of some cells' simplices of a dimension."""
    size = np.ptp(mesh.nodes, axis=0).max()
    wanted = max(math.ceil(_EDGES_ACROSS * mesh.diameters[cells].max() / size), mesh.degree)
    affordable = int((_MAX_SIMPLICES / len(cells)) ** (1 / dimension))
    return max(min(wanted, affordable, _MAX_PARTS), 1)


def _clustered(fine: Subdivision) -> Subdivision:
    """Merge the inner nodes that are too close to tell apart, by Rossignac and Borrel's vertex clustering."""
    boxes = (fine.nodes - fine.nodes.min(axis=0)) / np.ptp(fine.nodes, axis=0) * _CLUSTERS_ACROSS
    clusters = row_labels(boxes.astype(int))
    is_on_outline = np.isin(clusters, clusters[outline(fine.simplices)])
    clusters[is_on_outline] = clusters.max() + 1 + np.arange(is_on_outline.sum())
    _, kept, numbers = np.unique(clusters, return_index=True, return_inverse=True)
    triangles = numbers[fine.simplices]
    is_proper = (triangles != np.roll(triangles, 1, axis=1)).all(axis=1)
    return Subdivision(fine.nodes[kept], fine.probes[kept], triangles[is_proper], fine.parents[is_proper])
