"""The first mesh of a shape with those holes and regions that OpenCascade can build exactly."""

from collections.abc import Mapping

import numpy as np

from pdeinfer.model.mesh import simplex
from pdeinfer.model.meshing.comparisons import Test, as_solid, comparisons
from pdeinfer.model.meshing.constraints import Contour, is_flat, surface_facets
from pdeinfer.model.meshing.curved import CurvedMesh
from pdeinfer.model.meshing.jacobians import least_jacobians, volumes
from pdeinfer.model.meshing.levels import Levels
from pdeinfer.model.meshing.names import with_hole_surfaces, with_regions
from pdeinfer.model.meshing.occ import process
from pdeinfer.model.meshing.occ.csg import Fineness, Frame, Model, Solid
from pdeinfer.model.meshing.projection import FittedMesh, unfolded
from pdeinfer.model.meshing.shapes import Cad, Cuboid, Polygon

_SECONDS = 120  # for one attempt
_MEASURE_TOLERANCE = 1e-2
_ON_LEVEL = 1e-3  # of a facet's size
# Each is tried if the one before gives no mesh, or one with a folded cell.
_FINENESSES = (Fineness(1.0, 1.5, 0.6, None), Fineness(0.8, 2.0, 0.5, 0.5), Fineness(0.6, 3.0, 0.3, 1.5))


def exact_mesh(
    shape: Cuboid | Polygon | Cad, holes: Mapping[str, Test], regions: Mapping[str, Test], levels: Levels
) -> FittedMesh:
    """The mesh names the holes and regions that it has, and lacks the others. Raises `process.Failed`."""
    frame = Frame.around(shape.ranges)
    hole_solids, region_solids = (_solids(tests, levels, frame) for tests in (holes, regions))
    millimetre = shape.millimetre if isinstance(shape, Cad) else 1.0
    model = Model(frame, millimetre, list(hole_solids.values()), list(region_solids.values()))
    holes = {name: holes[name] for name in hole_solids}
    regions = {name: regions[name] for name in region_solids}
    for fineness in _FINENESSES:
        first = process.call("generation", "generate", shape, model, fineness, seconds=_SECONDS)
        if first is None:
            continue
        mesh = unfolded(with_regions(first.mesh, regions, levels))
        if _is_valid(mesh, first.measure):
            mesh = with_hole_surfaces(mesh, first.faces, holes, levels)
            return FittedMesh(mesh, _contours(mesh, [*holes.values(), *regions.values()], levels))
    raise process.Failed("Netgen finds no valid mesh")


def _solids(tests: Mapping[str, Test], levels: Levels, frame: Frame) -> dict[str, Solid]:
    solids = {name: as_solid(test, levels.symbols, frame) for name, test in tests.items()}
    return {name: solid for name, solid in solids.items() if solid is not None}


def _contours(mesh: CurvedMesh, tests: list[Test], levels: Levels) -> tuple[Contour, ...]:
    """The curved facets on each level. In the plane there is no need: the cells' high degree is enough."""
    if mesh.dimension == 2 or not tests:
        return ()
    facets = surface_facets(mesh.linear)
    positions = mesh.on_facets(facets, simplex.nodes(2, 2))
    is_curved = ~is_flat(positions)
    simplices, positions = mesh.linear.facet_nodes(facets[is_curved]), positions[is_curved]
    tolerances = _ON_LEVEL * np.ptp(positions, axis=1).max(axis=1)
    contours = []
    for comparison in dict.fromkeys(comparison for test in tests for comparison in comparisons(test)):
        gaps = np.abs(levels[comparison].linearised(positions)[0]).max(axis=1)
        contours.append(Contour(levels[comparison], np.unique(np.sort(simplices[gaps < tolerances]), axis=0)))
    return tuple(contour for contour in contours if len(contour.simplices))


def _is_valid(mesh: CurvedMesh, measure: float) -> bool:
    """Whether no cell folds, and the cells fill the shape."""
    positions = mesh.positions(mesh.curved)
    if np.any(least_jacobians(positions, volumes(positions)) <= 0):
        return False
    weights = mesh.with_degree(2).on_cells(np.arange(len(mesh.linear.cells)), 2).weights
    return abs(weights.sum() / measure - 1) < _MEASURE_TOLERANCE
