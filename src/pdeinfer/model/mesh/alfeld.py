"""Split cells at their centres (Alfeld), so that every cell has a vertex inside the domain."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.mesh import Mesh


@lru_cache(4)
def with_inner_vertices(mesh: Mesh) -> tuple[Mesh, np.ndarray]:
    """The mesh, and the parent of each of its cells. Child k has the centre in the place of vertex k."""
    count = mesh.dimension + 1
    is_outer = np.isin(mesh.simplices, mesh.facet_nodes(mesh.outer_facets))
    is_split = is_outer.sum(axis=1) == count
    child_counts = np.where(is_split, count, 1)
    parents = np.repeat(np.arange(len(mesh.cells)), child_counts)
    first_children = np.cumsum(child_counts) - child_counts

    simplices = mesh.simplices[parents]
    positions = mesh.nodes[mesh.cells[parents]]
    split = np.flatnonzero(is_split)
    for vertex in range(count):
        corners = np.eye(count)
        corners[vertex] = 1 / count
        in_parent = simplex.lattice(mesh.dimension, mesh.degree) / mesh.degree @ corners
        children = first_children[split] + vertex
        simplices[children, vertex] = len(mesh.nodes) + split
        positions[children] = mesh.positions(in_parent[:, 1:], split)

    def of_children(facets: np.ndarray) -> np.ndarray:
        cells, sides = mesh.cells_and_sides(facets)
        return count * (first_children[cells] + sides * is_split[cells]) + sides

    regions = {name: np.flatnonzero(np.isin(parents, cells)) for name, cells in mesh.regions.items()}
    boundaries = {name: of_children(facets) for name, facets in mesh.boundaries.items()}
    return replace(Mesh.of_cells(simplices, positions), regions=regions, boundaries=boundaries), parents
