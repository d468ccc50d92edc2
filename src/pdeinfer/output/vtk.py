"""VTK's XML formats: an unstructured grid (.vtu), and ParaView's collection of them through time (.pvd)."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np

from pdeinfer.output.drafts import check_target, companion, replacing


class Piece(NamedTuple):
    """Cells of one type, with values at their points and on themselves."""

    points: np.ndarray  # [points, 3]
    cell_type: str  # as meshio names it
    cells: np.ndarray  # [cells, points of a cell]
    point_data: Mapping[str, np.ndarray]
    cell_data: Mapping[str, np.ndarray]


class Frame(NamedTuple):
    """One file of a collection. ParaView shows the parts at one time as the blocks of one data set."""

    time: float
    part: int
    name: str  # of the part
    piece: Piece


def write_vtu(pieces: Sequence[Piece], path: Path) -> None:
    """Write one grid of several pieces, which have the same arrays."""
    with replacing(path) as draft:
        _write(pieces, draft)


def write_pvd(frames: Iterable[Frame], path: Path) -> None:
    """Write NAME.pvd, and NAME_0000.vtu and so on beside it. None is replaced until all are complete."""
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    with replacing(path) as draft:
        targets = {}
        for index, frame in enumerate(frames):
            target = path.with_name(f"{path.stem}_{index:04}.vtu")
            check_target(target)
            targets[companion(draft, index)] = target
            _write([frame.piece], companion(draft, index))
            entry = {"timestep": f"{frame.time:.15g}", "part": str(frame.part), "file": target.name}
            if frame.name:
                entry["name"] = _printable(frame.name)
            ElementTree.SubElement(collection, "DataSet", entry)
        ElementTree.indent(root)
        ElementTree.ElementTree(root).write(draft, encoding="utf-8", xml_declaration=True)
        for finished, target in targets.items():
            finished.replace(target)


def _write(pieces: Sequence[Piece], path: Path) -> None:
    import meshio

    starts = np.cumsum([0, *(len(piece.points) for piece in pieces[:-1])])
    blocks = [(piece.cell_type, piece.cells + start) for piece, start in zip(pieces, starts, strict=True)]
    mesh = meshio.Mesh(np.vstack([piece.points for piece in pieces]), blocks)
    for name in pieces[0].point_data:
        mesh.point_data[_attribute(name)] = np.concatenate([piece.point_data[name] for piece in pieces])
    for name in pieces[0].cell_data:
        mesh.cell_data[_attribute(name)] = [piece.cell_data[name] for piece in pieces]
    meshio.vtu.write(path, mesh)


def _attribute(name: str) -> str:
    """meshio writes a name into the XML as it stands, and in the locale's encoding."""
    escaped = escape(_printable(name), {'"': "&quot;"})
    return escaped.encode("ascii", "xmlcharrefreplace").decode()


def _printable(name: str) -> str:
    """XML has no way to write most control characters."""
    return "".join(character if character.isprintable() else "?" for character in name)
