"""The first mesh of an exact shape, by Netgen."""

from typing import Any, NamedTuple

import numpy as np
from netgen import meshing, occ

from pdeinfer.errors import InputError
from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.meshing import curved
from pdeinfer.model.meshing.curved import CurvedMesh
from pdeinfer.model.meshing.occ import solids, step
from pdeinfer.model.meshing.occ.csg import Frame, Solid
from pdeinfer.model.meshing.occ.process import Failed
from pdeinfer.model.meshing.shapes import Cad, Cuboid, Polygon
from pdeinfer.model.meshing.topology import row_positions

_CUBES = {2: 64, 3: 150}  # how many squares or cubes of the largest cell's size would fill the shape
_MEASURE_TOLERANCE = 1e-2


class _Fineness(NamedTuple):
    size: float  # times the largest cell's usual size
    curvaturesafety: float  # cells per radius of curvature
    grading: float
    closeedgefac: float | None  # cells across the gap between two edges


# Each is tried if the one before gives no mesh, or one with an inverted cell.
_FINENESSES = (_Fineness(1, 1.5, 0.6, None), _Fineness(0.8, 2.2, 0.45, 0.5), _Fineness(0.6, 3.5, 0.3, 1.5))


def generate(
    shape: Cuboid | Polygon | Cad, millimetre: float, frame: Frame, holes: list[Solid], regions: list[Solid]
) -> CurvedMesh:
    """The mesh has only the names in a STEP file. `millimetre` is that of a `Cad`."""
    dimension = len(frame.origin)
    outside_holes = [solids.point_set(hole).complement() for hole in holes]
    body = solids.intersection([solids.PointSet(_body(shape, millimetre, frame)), *outside_holes]).shape
    if body is None:
        raise InputError("The holes cover the whole domain. Check the direction of each comparison.")
    body = _divided(body, regions, dimension)
    measure = sum(abs(part.mass) for part in _parts(body, dimension))
    for fineness in _FINENESSES:
        mesh = _mesh(body, dimension, measure, fineness)
        if mesh and _is_valid(mesh, measure):
            linear = mesh.linear
            nodes = frame.origin + frame.scale * linear.nodes
            unscaled = Mesh(nodes, linear.cells, linear.regions, linear.boundaries)
            return CurvedMesh(unscaled, mesh.curved, frame.scale * mesh.offsets)
    raise Failed("Netgen finds no valid mesh")


def _body(shape: Cuboid | Polygon | Cad, millimetre: float, frame: Frame) -> Any:
    match shape:
        case Cuboid(ranges):
            return solids.cuboid(*frame.scaled(np.array(ranges).T))
        case Polygon(corners):
            return solids.polygon(frame.scaled(np.array(corners)))
    shift = np.pad(-frame.origin / frame.scale, (0, 3 - len(frame.origin)))
    return step.load(shape.step).Scale(occ.Pnt(0, 0, 0), millimetre / frame.scale).Move(occ.Vec(*shift))


def _parts(shape: Any, dimension: int) -> list[Any]:
    return list(shape.faces if dimension == 2 else shape.solids)


def _divided(body: Any, regions: list[Solid], dimension: int) -> Any:
    """The body, in parts that each lie inside or outside each region."""
    pieces = []
    for region in regions:
        shape = solids.point_set(region).shape
        piece = solids.intersection([solids.PointSet(body), solids.PointSet(shape)]).shape
        pieces += _parts(piece, dimension) if piece is not None else []
    return occ.Glue([*_parts(body, dimension), *pieces]) if pieces else body


def _mesh(body: Any, dimension: int, measure: float, fineness: _Fineness) -> CurvedMesh | None:
    settings = fineness._asdict()
    size = settings.pop("size") * (measure / _CUBES[dimension]) ** (1 / dimension)
    try:
        mesh = occ.OCCGeometry(body, dim=dimension).GenerateMesh(maxh=size, minedgelen=None, **settings)
    except meshing.NgException:
        return None
    cells, facets = (
        (mesh.Elements2D(), mesh.Elements1D()) if dimension == 2 else (mesh.Elements3D(), mesh.Elements2D())
    )
    if not len(cells):
        return None
    curved.check_size(len(cells))
    degree = curved.DEGREES[dimension]
    mesh.Curve(degree)
    # Netgen's reference simplex has its last vertex at the origin.
    reference = np.ascontiguousarray(simplex.lattice(dimension, degree)[:, :-1] / degree)
    positions = np.zeros((len(cells), len(reference), dimension))
    mesh.CalcElementMapping(reference, positions)

    simplices, cell_labels = _table(cells, dimension + 1)
    facet_vertices, facet_labels = _table(facets, dimension)
    linear = Mesh(np.array(mesh.Coordinates()), simplices)
    outer = linear.outer_facets
    rows = row_positions(facet_vertices, linear.facet_nodes(outer))
    if np.any(rows < 0):
        return None  # a part has no cells, or they do not fit together
    regions = _named(np.arange(len(simplices)), cell_labels, mesh.GetRegionNames(dim=dimension))
    boundaries = _named(outer, facet_labels[rows], mesh.GetRegionNames(dim=dimension - 1))
    named = Mesh(linear.nodes, simplices, regions, boundaries)
    return CurvedMesh.of_positions(named, np.arange(len(simplices)), positions)


def _table(elements: Any, vertex_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The vertices of Netgen's elements, and the part that each is in. Both count from 0."""
    table = elements.NumPy()
    return table["nodes"][:, :vertex_count].astype(np.int64) - 1, table["index"] - 1


def _named(members: np.ndarray, labels: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
    usable = np.array([step.usable_name(name) or "" for name in names])
    return {str(name): members[(usable == name)[labels]] for name in np.unique(usable) if name}


def _is_valid(mesh: CurvedMesh, measure: float) -> bool:
    distortions = curved.distortions(mesh.positions(mesh.curved))
    error = abs(mesh.measure() - measure)
    return bool(np.all(distortions > 0)) and error < _MEASURE_TOLERANCE * measure
