"""Read the files of Gmsh and VTK, by meshio."""

import contextlib
import io
import warnings
from collections import defaultdict
from collections.abc import Callable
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
    "pyramid": elements.PYRAMID,
    "wedge": elements.WEDGE,
    **dict.fromkeys(["hexahedron", "hexahedron20", "hexahedron27"], elements.HEXAHEDRON),
}
_PHYSICAL = "gmsh:physical"
_MAX_LABELS = 200  # with more values, cell data numbers the cells and does not group them
_EXPORT = "Export triangles, quadrilaterals, tetrahedra or hexahedra, of first or second order."


def read_gmsh(path: Path) -> Elements:
    import meshio

    mesh = _guarded(meshio.gmsh.read, path, "Gmsh 2.2 or 4.1")
    return Elements(mesh.points, _blocks(mesh), _physical_groups(mesh))


def read_vtu(path: Path) -> Elements:
    """Each value of an integer array of cell data is a set, such as material_2."""
    import meshio

    mesh = _guarded(meshio.vtu.read, path, "VTU")
    sets = _physical_groups(mesh)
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
        if _PHYSICAL in str(error):
            raise InputError(
                "only some of its elements are in physical groups. "
                "Save it without Mesh.SaveAll, or in the format 2.2."
            ) from None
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


def _physical_groups(mesh: Any) -> dict[str, np.ndarray]:
    """Gmsh numbers the groups of each dimension apart, and may give them names."""
    names = {tuple(np.ravel(tag_and_dimension)): name for name, tag_and_dimension in mesh.field_data.items()}
    groups = defaultdict(list)
    start = 0
    for index, (block, tags) in enumerate(zip(mesh.cells, mesh.cell_data.get(_PHYSICAL, ()), strict=False)):
        for tag in np.unique(tags[tags != 0]):
            name = names.get((abs(tag), block.dim), str(abs(tag)))
            groups[name].append(start + np.flatnonzero(tags == tag))
        # In the format 4.1, the tags give only the first group that an element is in.
        for name in mesh.field_data.keys() & mesh.cell_sets.keys():
            groups[name].append(start + mesh.cell_sets[name][index].astype(np.int64))
        start += len(block)
    return {name: np.concatenate(groups[name]) for name in sorted(groups)}
