"""Curved cells divided into small straight ones, on which linear interpolation is accurate."""

import itertools
from functools import cache
from typing import NamedTuple

import numpy as np

from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.mesh import Mesh, node_numbers, row_labels

_INSET = 1e-3  # of the way to a cell's centre. It is more than a curved cell misses the true interface by.


class Subdivision(NamedTuple):
    """Straight simplices. Each side of an interface between regions has separate nodes, for sharp jumps."""

    nodes: np.ndarray  # [nodes, dimension]
    probes: np.ndarray  # where to evaluate fields for each node: itself, or just on its side of an interface
    simplices: np.ndarray  # [simplices, vertices]
    parents: np.ndarray  # the cell of the mesh that holds each simplex


def of_cells(mesh: Mesh, parts: int, cells: np.ndarray | None = None) -> Subdivision:
    """Divide each edge of some cells, or of all, into `parts`."""
    cells = np.arange(len(mesh.cells)) if cells is None else cells
    return _divided(mesh, cells, mesh.cells[cells], mesh.dimension, parts)


def of_facets(mesh: Mesh, parts: int, facets: np.ndarray) -> Subdivision:
    """Divide each edge of some facets into `parts`."""
    cells, _ = mesh.cells_and_sides(facets)
    return _divided(mesh, cells, mesh.facet_nodes(facets), mesh.dimension - 1, parts)


def materials(mesh: Mesh) -> np.ndarray:
    """Number the cells alike if they lie in the same regions."""
    is_member = np.zeros((len(mesh.cells), 1 + len(mesh.regions)), int)
    for column, cells in enumerate(mesh.regions.values()):
        is_member[cells, column] = 1
    return row_labels(is_member)


def _divided(mesh: Mesh, cells: np.ndarray, nodes: np.ndarray, dimension: int, parts: int) -> Subdivision:
    """`nodes` are those of curved simplices of some `dimension`, each of which belongs to one of `cells`."""
    positions = simplex.basis(mesh.degree, simplex.nodes(dimension, parts)) @ mesh.nodes[nodes]
    shared = node_numbers(nodes[:, : dimension + 1], parts)
    material = np.broadcast_to(materials(mesh)[cells, None], shared.shape)
    numbers = row_labels(np.column_stack([shared.ravel(), material.ravel()]))

    _, first = np.unique(numbers, return_index=True)
    points = positions.reshape(-1, mesh.dimension)[first]
    originals = shared.ravel()[first]
    is_on_interface = np.bincount(originals)[originals] > 1
    centres = mesh.centres[cells[first // shared.shape[1]]]
    probes = points + _INSET * is_on_interface[:, None] * (centres - points)

    pattern = _freudenthal(dimension, parts)
    simplices = numbers.reshape(shared.shape)[:, pattern].reshape(-1, dimension + 1)
    return Subdivision(points, probes, simplices, np.repeat(cells, len(pattern)))


@cache
def _freudenthal(dimension: int, parts: int) -> np.ndarray:
    """Freudenthal's triangulation of the reference simplex, as indices into its lattice of degree `parts`.

    In cumulative barycentric coordinates the lattice is cubic. A simplex is a path across one of its cubes.
    """
    cumulative = np.cumsum(simplex.lattice(dimension, parts), axis=1)[:, :-1]
    index = {tuple(point): number for number, point in enumerate(cumulative)}
    simplices = []
    for corner, steps in itertools.product(cumulative, itertools.permutations(np.eye(dimension, dtype=int))):
        path = [tuple(point) for point in np.cumsum([corner, *steps], axis=0)]
        if all(point in index for point in path):
            simplices.append([index[point] for point in path])
    return np.array(simplices)
