"""Find the cells of regions and the facets of holes, in a mesh that conforms to them."""

from collections.abc import Mapping

import numpy as np

from pdeinfer.model.meshing.comparisons import Test
from pdeinfer.model.meshing.curved import CurvedMesh, no_cells_left
from pdeinfer.model.meshing.levels import Levels

# Distances over a facet's size. Its vertices are exact, and its centre is interpolated.
_VERTEX_ON_SURFACE = 1e-3
_CENTRE_ON_SURFACE = 3e-2


def with_regions(mesh: CurvedMesh, regions: Mapping[str, Test], levels: Levels) -> CurvedMesh:
    cells = {name: np.flatnonzero(levels.holds(test, mesh.centres)) for name, test in regions.items()}
    return mesh.with_names(cells, {})


def with_hole_surfaces(mesh: CurvedMesh, holes: Mapping[str, Test], levels: Levels) -> CurvedMesh:
    """Name the outer facets on the surfaces of holes that have no cells."""
    outer = mesh.linear.outer_facets
    corners = mesh.linear.nodes[mesh.linear.facet_nodes(outer)]
    points = np.concatenate([mesh.outer_centres[:, None], corners], axis=1)
    shares = np.array([_CENTRE_ON_SURFACE, *[_VERTEX_ON_SURFACE] * mesh.dimension])
    tolerances = shares * np.ptp(corners, axis=1).max(axis=1, keepdims=True)
    is_on = {name: np.abs(levels.distances(test, points)) < tolerances for name, test in holes.items()}
    return mesh.with_names({}, {name: outer[mask.all(axis=1)] for name, mask in is_on.items()})


def without_holes(mesh: CurvedMesh, holes: Mapping[str, Test], levels: Levels) -> CurvedMesh:
    """Remove the cells in holes, and name the facets that this lays bare."""
    if not holes:
        return mesh
    is_in = {name: levels.holds(test, mesh.centres) for name, test in holes.items()}
    kept = np.flatnonzero(~np.any(list(is_in.values()), axis=0))
    if not len(kept):
        raise no_cells_left()
    inner = np.flatnonzero(mesh.linear.twins >= 0)
    neighbours = mesh.linear.cells_and_sides(mesh.linear.twins[inner])[0]
    return mesh.with_names({}, {name: inner[mask[neighbours]] for name, mask in is_in.items()}).subset(kept)
