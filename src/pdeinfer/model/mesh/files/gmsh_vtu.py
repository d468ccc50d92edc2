"""Read the files of Gmsh and VTK, by meshio."""

import contextlib
import io
import itertools
import re
import struct
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pdeinfer.errors import InputError
from pdeinfer.model.mesh.files import elements
from pdeinfer.model.mesh.files.elements import Block, Elements, damaged

_KINDS = {
    "vertex": elements.VERTEX,
    **dict.fromkeys(["line", "line3"], elements.LINE),
    **dict.fromkeys(["triangle", "triangle6"], elements.TRIANGLE),
    **dict.fromkeys(["quad", "quad8", "quad9"], elements.QUADRILATERAL),
    **dict.fromkeys(["tetra", "tetra10"], elements.TETRAHEDRON),
    **dict.fromkeys(["pyramid", "pyramid14"], elements.PYRAMID),
    **dict.fromkeys(["wedge", "wedge18"], elements.WEDGE),
    **dict.fromkeys(["hexahedron", "hexahedron20", "hexahedron27"], elements.HEXAHEDRON),
}
# The kinds that meshio leaves in the order of Gmsh, and their nodes in that of VTK.
_VTK_ORDERS = {
    "pyramid14": [0, 1, 2, 3, 4, 5, 8, 10, 6, 7, 9, 11, 12, 13],
    "wedge18": [0, 1, 2, 3, 4, 5, 6, 9, 7, 12, 14, 13, 8, 10, 11, 15, 17, 16],
}
_HEADER_41 = re.compile(rb"\$MeshFormat\s+4\.1\s+([01])\s")
_ENTITIES = re.compile(rb"\$Entities[ \t\r]*\n(.*?)\$EndEntities", re.DOTALL)
_PHYSICAL = "gmsh:physical"
_MAX_LABELS = 200  # with more values, cell data numbers the cells and does not group them
_EXPORT = "Export triangles, quadrilaterals, tetrahedra or hexahedra, of first or second order."


def read_gmsh(path: Path) -> Elements:
    mesh, tags = _guarded(_with_physical_tags, path, "Gmsh 2.2 or 4.1")
    for block in mesh.cells:
        block.data = block.data[:, _VTK_ORDERS.get(block.type, slice(None))]
    return Elements(mesh.points, _blocks(mesh), _physical_groups(mesh, tags))


def _with_physical_tags(path: str) -> tuple[Any, Sequence[np.ndarray]]:
    """A Gmsh mesh, and the physical tags of each block's elements, as [elements, tags].

    In the format 4.1 an entity may have several tags, or none. meshio needs one, so it is shown no entities.
    """
    import meshio

    content = Path(path).read_bytes()
    header, section = _HEADER_41.search(content), _ENTITIES.search(content)
    if not (header and section):
        mesh = meshio.gmsh.read(path)
        return mesh, mesh.cell_data.get(_PHYSICAL, ())
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "copy.msh")
        copy.write_bytes(content[: section.start()] + content[section.end() :])
        mesh = meshio.gmsh.read(copy)
    of_entities = _entity_tags(section[1], is_binary=header[1] == b"1")
    pairs = zip(mesh.cells, mesh.cell_data["gmsh:geometrical"], strict=True)
    return mesh, [np.tile(of_entities.get((block.dim, ids[0]), [0]), (len(block), 1)) for block, ids in pairs]


def _entity_tags(section: bytes, is_binary: bool) -> dict[tuple[int, int], list[int]]:
    """The physical tags of each entity that has any, by its dimension and its own tag."""
    stream, words = io.BytesIO(section), iter(section.split())

    def take(code: str, count: int = 1) -> list[int]:
        if is_binary:
            return list(struct.unpack(f"={count}{code}", stream.read(count * struct.calcsize(f"={code}"))))
        return [0 if code == "d" else int(word) for word in itertools.islice(words, count)]

    tags = {}
    for dimension, count in enumerate(take("Q", 4)):
        for _ in range(count):
            (entity,) = take("i")
            take("d", 6 if dimension else 3)  # its bounding box
            if physical := take("i", *take("Q")):
                tags[dimension, entity] = physical
            if dimension:
                take("i", *take("Q"))  # the entities that bound it
    return tags


def read_vtu(path: Path) -> Elements:
    """Each value of an integer array of cell data is a set, such as material_2."""
    import meshio

    mesh = _guarded(meshio.vtu.read, path, "VTU")
    sets = _physical_groups(mesh, mesh.cell_data.get(_PHYSICAL, ()))
    for name, arrays in mesh.cell_data.items():
        labels = np.concatenate(arrays)
        values = np.unique(labels)
        is_label = labels.dtype.kind in "iu" and labels.size == len(labels) and len(values) <= _MAX_LABELS
        if is_label and not name.startswith(("gmsh:", "vtk")):
            sets |= {f"{name}_{value}": np.flatnonzero(labels == value) for value in values[values >= 0]}
    return Elements(mesh.points, _blocks(mesh), sets)


def _guarded(read: Callable[[str], Any], path: Path, format_name: str) -> Any:
    """meshio reports damage by errors of many kinds, by exiting, or only by printing a warning."""
    printed = io.StringIO()
    try:
        with contextlib.redirect_stderr(printed), warnings.catch_warnings(action="ignore"):
            mesh = read(str(path))
    except (Exception, SystemExit) as error:
        if isinstance(error, KeyError) and str(error).strip("'").startswith(("wedge", "pyramid")):
            raise InputError(f"it has cells of the kind {error}. {_EXPORT}") from None
        raise damaged(format_name) from None
    if "cannot handle" in printed.getvalue():
        raise InputError(f"it has cells of a kind that cannot be read. {_EXPORT}")
    if "not closed" in printed.getvalue():
        raise damaged(format_name)
    return mesh


def _blocks(mesh: Any) -> list[Block]:
    for block in mesh.cells:
        if block.type not in _KINDS:
            raise InputError(f"it has cells of the kind '{block.type}'. {_EXPORT}")
    return [Block(_KINDS[block.type], block.data.astype(np.int64)) for block in mesh.cells]


def _physical_groups(mesh: Any, tags_of_blocks: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Gmsh numbers the groups of each dimension apart, and may give them names."""
    names = {tuple(np.ravel(tag_and_dimension)): name for name, tag_and_dimension in mesh.field_data.items()}
    groups = defaultdict(list)
    start = 0
    for block, tags in zip(mesh.cells, tags_of_blocks, strict=False):
        for tag in np.unique(tags[tags != 0]):
            name = names.get((abs(tag), block.dim), str(abs(tag)))
            groups[name].append(start + np.nonzero(tags == tag)[0])
        start += len(block)
    return {name: np.concatenate(groups[name]) for name in sorted(groups)}
