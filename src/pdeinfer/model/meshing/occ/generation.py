"""The first mesh of an exact shape, by Netgen."""

from typing import Any

import numpy as np
from netgen import meshing, occ

from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.meshing import curved
from pdeinfer.model.meshing.curved import CurvedMesh
from pdeinfer.model.meshing.occ import solids, step
from pdeinfer.model.meshing.occ.csg import Fineness, FirstMesh, Frame, Model, Solid
from pdeinfer.model.meshing.shapes import Cad, Cuboid, Polygon
from pdeinfer.model.meshing.topology import row_positions

_CUBES = {2: 64, 3: 150}  # how many squares or cubes of the largest cell's size would fill the shape
_CELLS_PER_GIRTH = 1800  # around a bore, along a length equal to its circumference


def generate(shape: Cuboid | Polygon | Cad, model: Model, fineness: Fineness) -> FirstMesh | None:
    """None if Netgen fails. The mesh's only names are those in a STEP file."""
    frame = model.frame
    dimension = len(frame.origin)
    outside_holes = [solids.point_set(hole).complement() for hole in model.holes]
    body = solids.intersection([solids.PointSet(_body(shape, model.millimetre, frame)), *outside_holes]).shape
    if body is None:
        raise curved.no_cells_left()
    body = _divided(body, model.regions, dimension)
    measure = sum(abs(part.mass) for part in _parts(body, dimension))
    if dimension == 3:
        curved.check_size(sum(_cells_along_bore(face) for face in body.faces))

    settings = fineness._asdict()
    size = settings.pop("size") * (measure / _CUBES[dimension]) ** (1 / dimension)
    geometry = occ.OCCGeometry(body, dim=dimension)
    try:
        # Netgen's threads wait by spinning, which is ten times slower on a busy machine.
        mesh = geometry.GenerateMesh(maxh=size, minedgelen=None, parallel_meshing=False, **settings)
    except meshing.NgException:
        return None
    return _as_arrays(mesh, frame, measure)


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
    parts = _parts(body, dimension)
    for region in regions:
        shape = solids.point_set(region).shape
        piece = solids.intersection([solids.PointSet(body), solids.PointSet(shape)]).shape
        parts += _parts(piece, dimension) if piece is not None else []
    distinct = list(dict.fromkeys(parts))  # a part that lies wholly in a region comes back as itself
    return occ.Glue(distinct) if regions and len(distinct) > 1 else body


def _cells_along_bore(face: Any) -> int:
    """Roughly how many a face needs if it is a tube, and else 0. Netgen would take minutes to find out."""
    girths = [edge.mass for edge in face.edges if edge.mass > 0 and len(set(edge.vertices)) == 1]
    if not girths:
        return 0
    girth = max(girths)
    length = face.mass / girth
    low, high = (np.array([corner.x, corner.y, corner.z]) for corner in face.bounding_box)
    is_tube = length < np.linalg.norm(high - low)
    return int(_CELLS_PER_GIRTH * length / girth) if is_tube else 0


def _as_arrays(mesh: Any, frame: Frame, measure: float) -> FirstMesh | None:
    dimension = len(frame.origin)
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
    # Netgen doubles the vertices on an edge between two faces whose normals are opposed.
    points, numbers = np.unique(mesh.Coordinates(), axis=0, return_inverse=True)
    simplices, facet_vertices = numbers[simplices], numbers[facet_vertices]
    linear = Mesh(points, simplices)
    outer = linear.outer_facets
    rows = row_positions(facet_vertices, linear.facet_nodes(outer))
    if np.any(rows < 0):
        return None  # a part has no cells, or they do not fit together
    regions = _named(np.arange(len(simplices)), cell_labels, mesh.GetRegionNames(dim=dimension))
    boundaries = _named(outer, facet_labels[rows], mesh.GetRegionNames(dim=dimension - 1))
    scaled = CurvedMesh.of_positions(linear, np.arange(len(simplices)), positions)
    named = Mesh(frame.origin + frame.scale * linear.nodes, simplices, regions, boundaries)
    unscaled = CurvedMesh(named, scaled.curved, frame.scale * scaled.offsets)
    return FirstMesh(unscaled, facet_labels[rows], measure * frame.scale**dimension)


def _table(elements: Any, vertex_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The vertices of Netgen's elements, and the part that each is in. Both count from 0."""
    table = elements.NumPy()
    return table["nodes"][:, :vertex_count].astype(np.int64) - 1, table["index"] - 1


def _named(members: np.ndarray, labels: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
    usable = np.array([step.usable_name(name) or "" for name in names])
    return {str(name): members[(usable == name)[labels]] for name in np.unique(usable) if name}
