"""Read `[geometry]` into the description, which then needs no other file."""

import importlib.util
import json
import re
from pathlib import Path

import numpy as np

from pdeinfer.errors import InputError, quoted, reading
from pdeinfer.model.geometry.domain import MESH_DEGREE, ON_PLANE
from pdeinfer.model.geometry.part import Part
from pdeinfer.model.geometry.polygon import simple_polygon
from pdeinfer.model.mesh.files import READERS, read_mesh
from pdeinfer.model.mesh.files.elements import MAX_FILE_BYTES
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.meshing import Cad, read_step, triangulate
from pdeinfer.model.schema import Description, GeometryEntry
from pdeinfer.model.scope import Scope
from pdeinfer.model.symbolic.parser import NAME
from pdeinfer.units import UnitError, conversion

_STEP_SUFFIXES = (".step", ".stp")
_CARTESIAN = ("x", "y", "z")
_AXISYMMETRIC = ("r", "z")


def with_geometry(description: Description, directory: Path) -> Description:
    """Fill in the geometry's part and coordinates. A part that these same entries gave is kept."""
    entry = description.geometry
    if entry is None:
        return description
    if (entry.path is None) == (entry.polygon is None):
        raise InputError(
            '[geometry] needs either a path or a polygon. Write path = "part.msh", '
            "or polygon = [[0, 0], [2, 0], [0, 1]]."
        )
    with reading("[geometry]", entry.path or "polygon"):
        part = _part(description, entry, directory)
        coordinates = _coordinates(description, entry, len(part.ends))
    filled = entry.model_copy(update={"data": part, "coordinates": list(coordinates)})
    return description.model_copy(update={"geometry": filled})


def _part(description: Description, entry: GeometryEntry, directory: Path) -> Part:
    scale = None if entry.scale is None else _number(entry.scale, description)
    if scale is not None and not 1e-30 < scale < 1e30:
        raise InputError(f"the scale is {scale:g}. Give a positive number, such as 0.001 from mm to m.")
    corners = [[_number(x, description) for x in corner] for corner in entry.polygon or ()]
    is_step = entry.path is not None and entry.path.lower().endswith(_STEP_SUFFIXES)
    unit = _length_unit(description, entry) if is_step and scale is None else None
    origin = json.dumps([entry.path, corners, scale, unit])
    if not (entry.data is None or isinstance(entry.data, Part)):
        raise InputError("'data' is not a key. Remove it.")
    if entry.data and entry.data.origin == origin:
        return entry.data

    if importlib.util.find_spec("ngsolve") is None:
        raise InputError(
            "a geometry needs NGSolve, which is not installed. It has no wheel for Linux on Arm. "
            "Use another machine, or describe the part by [domain] and [holes]."
        )
    if entry.path is None:
        polygon = simple_polygon(np.reshape(corners, (-1, 2)) * (scale or 1))
        mesh = triangulate(polygon, _CARTESIAN[:2], {}, {}, {}).mesh(1)
        return Part(polygon, mesh, np.array(polygon.ranges), origin)
    path = directory / Path(entry.path).expanduser()
    try:
        _check_file(path)
        if is_step:
            return _of_step(path.read_bytes(), scale, unit, origin)
        mesh = read_mesh(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    mesh = Mesh(mesh.nodes * (scale or 1), mesh.cells, mesh.regions, mesh.boundaries)
    return Part(mesh, mesh, _ends(mesh), origin)


def _check_file(path: Path) -> None:
    suffixes = [*READERS, *_STEP_SUFFIXES]
    if path.suffix.lower() not in suffixes:
        raise InputError(f"its suffix names no format that can be read. Export it as {', '.join(suffixes)}.")
    size = path.stat().st_size
    if not (size and path.is_file()):
        raise InputError("it is empty, or is no file. Export it again.")
    if size > MAX_FILE_BYTES:
        raise InputError(f"it is over the limit of {MAX_FILE_BYTES // 10**6} MB. Export a coarser mesh.")


def _of_step(step: bytes, scale: float | None, unit: str | None, origin: str) -> Part:
    if unit:
        try:
            scale = read_step(step).unit * conversion("m", unit).scale
        except UnitError as error:
            raise InputError(f"{error}. Give the coordinates a unit of length in [units].") from None
    cad = Cad(step, scale or 1.0)
    mesh = triangulate(cad, _CARTESIAN[: len(cad.ranges)], {}, {}, {}).mesh(MESH_DEGREE)
    return Part(cad, mesh, _with_exact_zeros(np.array(cad.ranges)), origin)


def _ends(mesh: Mesh) -> np.ndarray:
    """A curved facet may reach further than its nodes."""
    points = mesh.nodes
    if mesh.degree > 1:
        points = np.vstack([points, *mesh.on_facets(mesh.outer_facets, 6).points])
    return _with_exact_zeros(np.column_stack([points.min(axis=0), points.max(axis=0)]))


def _with_exact_zeros(ends: np.ndarray) -> np.ndarray:
    """An axis of symmetry must lie at 0 exactly, to be known by the equations' singularity there."""
    return np.where(np.abs(ends) < ON_PLANE * np.ptp(ends, axis=1, keepdims=True), 0.0, ends)


def _number(text: float | str, description: Description) -> float:
    """A number, or a formula of the constants that all experiments share."""
    varying = {name for entry in description.data for name in entry.constants}
    constants = {name: value for name, value in description.constants.items() if name not in varying}
    for name in re.findall(rf"\b{NAME}", str(text)):
        if name in varying or name in description.unknowns:
            raise InputError(
                f"{name} is unknown, or differs between experiments. A geometry has one known shape: "
                "use names from [constants]."
            )
    return Scope(Description.model_construct(fields=[], equations=[], constants=constants), {}, {}).number(
        text
    )


def _length_unit(description: Description, entry: GeometryEntry) -> str | None:
    names = entry.coordinates or (_AXISYMMETRIC if _is_axisymmetric(description) else _CARTESIAN)
    units = {description.units[name] for name in names if name in description.units}
    if len(units) > 1:
        raise InputError(f"{', '.join(names)} have different units. Give them all the same one in [units].")
    return next(iter(units), None)


def _coordinates(description: Description, entry: GeometryEntry, dimension: int) -> tuple[str, ...]:
    is_axisymmetric = dimension == 2 and _is_axisymmetric(description)
    names = tuple(entry.coordinates) or (_AXISYMMETRIC if is_axisymmetric else _CARTESIAN[:dimension])
    if len(set(names) - {"t"}) != dimension or len(names) != dimension:
        raise InputError(f"it has {dimension} dimensions. Give as many coordinates, each once, and not t.")
    for name in description.domain.keys() - {*names, "t"}:
        raise InputError(
            f"its coordinates are {', '.join(names)}, but [domain] has {quoted(name)}. Remove that, "
            'or name them in [geometry], as in coordinates = ["x", "z"].'
        )
    for name in set(names).intersection(description.periodic):
        raise InputError(f"{name} cannot be periodic on a geometry. Give conditions on its boundary.")
    return names


def _is_axisymmetric(description: Description) -> bool:
    """Whether the problem uses r without declaring it, and not x or y."""
    declared = {
        *description.fields,
        *description.constants,
        *description.unknowns,
        *description.define,
        *description.tables,
    }
    texts = " ".join([*description.equations, *map(str, description.define.values()), *description.domain])
    used = set()
    for word in set(re.findall(NAME, texts)) - declared:
        owner, _, along = word.rpartition("_")
        used |= set(along) if owner in {*declared, "n"} else {word}
    return "r" in used and used.isdisjoint("xy")
