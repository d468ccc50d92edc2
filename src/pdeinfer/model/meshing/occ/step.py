"""Read a STEP file into one conforming shape, in millimetres."""

import re
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from netgen import occ

from pdeinfer.errors import InputError
from pdeinfer.model.meshing.occ.process import Failed

MAX_FACES = 10_000
_FLAT = 1e-6  # of the size
# What programs call the things that their users have not named.
_PLACEHOLDER = re.compile(r"none|default|solid|compound|shell|open_cascade_step.*", re.IGNORECASE)


@lru_cache(maxsize=1)
def load(step: bytes) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "shape.step")
        path.write_bytes(step)
        shape = occ.OCCGeometry(str(path)).shape
    if not len(shape.faces):
        raise Failed("it holds no solid and no face")
    if len(shape.faces) > MAX_FACES:
        raise InputError(
            f"The STEP file has more than {MAX_FACES:,} faces. Remove small details from the part."
        )
    parts = list(shape.solids) or _in_the_plane(shape)
    return occ.Glue(parts) if len(parts) > 1 else parts[0]


def describe(step: bytes) -> tuple[list[list[float]], tuple[str, ...], tuple[str, ...]]:
    """The range of each coordinate, and the names of the regions and of the boundaries."""
    shape = load(step)
    if len(shape.solids):
        return _ranges(shape).tolist(), _names(shape.solids), _names(shape.faces)
    return _ranges(shape)[:2].tolist(), _names(shape.faces), _names(shape.edges)


def usable_name(name: str | None) -> str | None:
    """The name as an expression can hold it, such as Heat_sink for 'Heat sink'."""
    word = re.sub(r"\W+", "_", name or "").strip("_")
    return word if word.isidentifier() and not _PLACEHOLDER.fullmatch(word) else None


def _names(parts: Any) -> tuple[str, ...]:
    return tuple(sorted({name for part in parts if (name := usable_name(part.name))}))


def _ranges(shape: Any) -> np.ndarray:
    return np.array([(corner.x, corner.y, corner.z) for corner in shape.bounding_box]).T


def _in_the_plane(shape: Any) -> list[Any]:
    """The faces, moved to z = 0."""
    ranges = _ranges(shape)
    widths = np.ptp(ranges, axis=1)
    if widths[2] > _FLAT * (1 + widths.max()):
        raise InputError(
            "The STEP file holds surfaces but no solid. Export a solid, or faces in a plane of constant z."
        )
    return list(shape.Move(occ.Vec(0, 0, -ranges[2].mean())).faces)
