"""Find the cells of regions and the facets of holes, in a mesh that conforms to them."""

from collections.abc import Mapping

import numpy as np

from pdeinfer.model.meshing.comparisons import Test
from pdeinfer.model.meshing.curved import CurvedMesh, no_cells_left
from pdeinfer.model.meshing.levels import Levels

_ON_SURFACE = 2e-3  # of a facet's size


def with_regions(mesh: CurvedMesh, regions: Mapping[str, Test], levels: Levels) -> CurvedMesh:
    cells = {name: np.flatnonzero(levels.holds(test, mesh.centres)) for name, test in regions.items()}
    return mesh.with_names(cells, {})


def with_hole_surfaces(
    mesh: CurvedMesh, faces: np.ndarray, holes: Mapping[str, Test], levels: Levels
) -> CurvedMesh:
    """Name the surfaces of holes that have no cells. The outer facets of each face decide by majority."""
    outer = mesh.linear.outer_facets
    tolerances = _ON_SURFACE * np.ptp(mesh.linear.nodes[mesh.linear.facet_nodes(outer)], axis=1).max(axis=1)
    surfaces = {}
    for name, test in holes.items():
        is_on = np.abs(levels.distances(test, mesh.outer_centres)) < tolerances
        votes = np.bincount(faces, np.where(is_on, 1, -1))
        surfaces[name] = outer[votes[faces] > 0]
    return mesh.with_names({}, surfaces)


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
