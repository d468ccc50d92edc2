"""Make a conforming mesh of simplices from the elements of a file, or say why there is none."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.errors import InputError
from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.files.elements import Block, Elements, check_count, middles, simplices
from pdeinfer.model.mesh.mesh import Mesh, row_labels

_SAME_POINT = 1e-10  # relative to the size of the mesh
_FLAT = 1e-6  # the most that z may vary in a plane mesh, relative to its size
_MIN_VOLUME = 1e-12  # of a cell, relative to that of a cube of its diameter
_MAX_COORDINATE = 1e30


def assembled(elements: Elements) -> Mesh:
    dimension = max((block.kind.dimension for block in elements.blocks if len(block.nodes)), default=0)
    if dimension < 2:
        raise InputError(
            "it has no triangles, quadrilaterals or solid cells. Mesh the inside of the part, and export it "
            "again. Gmsh saves only what is in a physical group, if there is any."
        )
    check_count(sum(len(block.nodes) for block in elements.blocks if block.kind.dimension == dimension))
    elements = _welded(elements, dimension)
    vertices, parents = _split(elements.blocks, dimension)
    # A file may list an element once for each group that it is in.
    cell_of = row_labels(np.sort(vertices, axis=1))
    vertices = vertices[np.unique(cell_of, return_index=True)[1]]
    check_count(len(vertices))
    mesh = Mesh.of_cells(vertices, _positions(elements, vertices))
    _check_cells(mesh)

    regions, node_sets = {}, dict(elements.node_sets)
    for name, members in elements.element_sets.items():
        rows = np.flatnonzero(np.isin(parents, members))
        if not len(rows):
            continue
        # Abaqus writes each set twice: as its nodes, and as the elements that are in it or that touch it.
        is_in_set = np.isin(vertices[cell_of[rows]], node_sets.get(name, ()))
        if is_in_set.all():
            del node_sets[name]
        elif np.isin(parents[rows], parents[rows][is_in_set.any(axis=1)]).all():
            continue
        regions[f"region_{name}" if name.isdigit() else name] = np.unique(cell_of[rows])
    boundaries = _boundaries(elements._replace(node_sets=node_sets), mesh, vertices)
    return replace(mesh, regions=regions, boundaries=boundaries)


def _welded(elements: Elements, dimension: int) -> Elements:
    """Join the nodes that coincide, and leave out z if the mesh is plane."""
    from scipy.spatial import KDTree

    numbers = np.concatenate([block.nodes.ravel() for block in elements.blocks])
    if numbers.min() < 0 or numbers.max() >= len(elements.points):
        raise InputError("an element has a node that the file lacks. Export it again.")
    used = np.unique(numbers)
    points = np.asarray(elements.points, float)
    if not np.all(np.abs(points[used]) < _MAX_COORDINATE):
        raise InputError("a node has a coordinate that is not finite, or is over 1e30. Export it again.")
    in_cells = np.concatenate([b.nodes.ravel() for b in elements.blocks if b.kind.dimension == dimension])
    widths = np.ptp(points[in_cells], axis=0)
    if points.shape[1] < dimension or np.any(widths[dimension:] > _FLAT * widths.max()):
        raise InputError(
            "it is a surface in space, with no solid cells. Mesh the volume, or put a plane part at z = 0. "
            "Gmsh saves only what is in a physical group, if there is any."
        )
    points = points[:, :dimension]
    distinct, first, inverse = np.unique(points[used], axis=0, return_index=True, return_inverse=True)
    lowest = np.arange(len(distinct))
    pairs = KDTree(distinct).query_pairs(_SAME_POINT * widths.max(), output_type="ndarray")
    np.minimum.at(lowest, pairs[:, 1], pairs[:, 0])
    joined = np.arange(len(points))
    joined[used] = used[first[lowest[inverse.ravel()]]]
    blocks = [Block(kind, joined[nodes]) for kind, nodes in elements.blocks]
    node_sets = {name: joined[nodes] for name, nodes in elements.node_sets.items()}
    return Elements(points, blocks, elements.element_sets, node_sets)


def _numbered(blocks: Sequence[Block], dimension: int) -> list[tuple[int, Block]]:
    """The blocks of one dimension, each with the number of its first element."""
    starts = itertools.accumulate((len(block.nodes) for block in blocks), initial=0)
    pairs = zip(starts, blocks, strict=False)
    return [(start, block) for start, block in pairs if block.kind.dimension == dimension]


def _split(blocks: Sequence[Block], dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """The vertices of all simplices, and the number of the element that each is a part of."""
    parts = [(start, *simplices(block)) for start, block in _numbered(blocks, dimension)]
    vertices = np.concatenate([cells for _, cells, _ in parts])
    if not len(vertices):
        raise InputError("none of its cells has any size. Mesh the part again.")
    return vertices, np.concatenate([start + rows for start, _, rows in parts])


def _positions(elements: Elements, vertices: np.ndarray) -> np.ndarray:
    """The nodes of each simplex, as [cells, nodes, dimension]. They are of second order if any element is."""
    points = elements.points
    dimension = points.shape[1]
    quadratic = [block for _, block in _numbered(elements.blocks, dimension) if block.is_quadratic]
    if not quadratic:
        return points[vertices]
    ends = [np.flatnonzero(weights) for weights in simplex.lattice(dimension, 2)[dimension + 1 :]]
    edges = vertices[:, ends].reshape(-1, 2)
    pairs, positions = map(np.concatenate, zip(*(middles(block, points) for block in quadratic), strict=True))
    sources = _matches(edges, pairs)
    on_edges = np.where(sources[:, None] >= 0, positions[sources], points[edges].mean(axis=1))
    return np.hstack([points[vertices], on_edges.reshape(len(vertices), -1, dimension)])


def _matches(wanted: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each row of vertices, a known row that has the same ones, or -1."""
    labels = row_labels(np.sort(np.vstack([wanted, known]), axis=1))
    rows = np.full(labels.max() + 1, -1)
    rows[labels[len(wanted) :]] = np.arange(len(known))
    return rows[labels[: len(wanted)]]


def _check_cells(mesh: Mesh) -> None:
    reference, _ = simplex.gauss_rule(mesh.dimension, mesh.degree)
    volumes = np.linalg.det(mesh.jacobians(reference))
    least = np.maximum(volumes.min(axis=1), -volumes.max(axis=1))
    _refuse(mesh, least <= _MIN_VOLUME * mesh.diameters**mesh.dimension, "are flat or turned inside out")
    inner = np.flatnonzero(mesh.twins >= 0)
    crowded, _ = mesh.cells_and_sides(inner[mesh.twins[mesh.twins[inner]] != inner])
    _refuse(mesh, np.isin(np.arange(len(mesh.cells)), crowded), "overlap others")


def _refuse(mesh: Mesh, is_faulty: np.ndarray, fault: str) -> None:
    if is_faulty.any():
        place = ", ".join(f"{x:.6g}" for x in mesh.centres[is_faulty][0])
        raise InputError(f"cells {fault}: {is_faulty.sum():,}, the first at ({place}). Mesh the part again.")


def _boundaries(elements: Elements, mesh: Mesh, vertices: np.ndarray) -> dict[str, np.ndarray]:
    """The outer facets of each set of facets or of nodes. A set that lies inside the part has none."""
    dimension = mesh.dimension
    outer = mesh.outer_facets
    cells, sides = mesh.cells_and_sides(outer)
    of_sides = np.array([np.delete(np.arange(dimension + 1), side) for side in range(dimension + 1)])
    outer_vertices = vertices[cells[:, None], of_sides[sides]]

    # Any three vertices of a quadrilateral may be a facet.
    candidates, parents = [outer_vertices[:0]], [outer[:0]]
    for start, block in _numbered(elements.blocks, dimension - 1):
        for corners in itertools.combinations(range(block.kind.vertices), dimension):
            candidates.append(block.nodes[:, corners])
            parents.append(start + np.arange(len(block.nodes)))
    rows, parent_of = _matches(np.vstack(candidates), outer_vertices), np.concatenate(parents)

    boundaries = {}
    for name, nodes in elements.node_sets.items():
        facets = outer[np.isin(outer_vertices, nodes).all(axis=1)]
        if len(facets):
            boundaries[name] = facets
    for name, members in elements.element_sets.items():
        is_member = np.isin(parent_of, members)
        if is_member.any():
            key = f"boundary_{name}" if name.isdigit() else name
            boundaries[key] = outer[np.unique(rows[is_member & (rows >= 0)])]
    return boundaries
