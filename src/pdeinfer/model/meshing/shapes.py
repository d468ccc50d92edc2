"""The shapes that can be meshed. Each is hashable."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pdeinfer.errors import InputError
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.meshing.occ import process

MAX_STEP_BYTES = 100 * 2**20
_READING_SECONDS = 120
_MILLIMETRE = 1e-3  # OpenCascade converts every file to it
_SI_PREFIXES = {
    b"KILO": 1e3,
    b"$": 1.0,
    b"DECI": 0.1,
    b"CENTI": 1e-2,
    b"MILLI": 1e-3,
    b"MICRO": 1e-6,
    b"NANO": 1e-9,
}
_OTHER_UNITS = {b"INCH": 0.0254, b"FOOT": 0.3048}


@dataclass(frozen=True)
class Cuboid:
    ranges: tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Polygon:
    corners: tuple[tuple[float, float], ...]  # in either direction, without the first one again

    @property
    def ranges(self) -> tuple[tuple[float, float], ...]:
        return tuple((min(values), max(values)) for values in zip(*self.corners, strict=True))


class StepContents(NamedTuple):
    unit: float  # the file's unit of length, in metres
    ranges: tuple[tuple[float, float], ...]  # of a box around it, in that unit: two for faces in a plane
    regions: tuple[str, ...]
    boundaries: tuple[str, ...]


@dataclass(frozen=True)
class Cad:
    """The solids of a STEP file or, if it has none, its faces in a plane of constant z.

    `scale` multiplies the numbers in the file. For metres, it is `read_step(step).unit`.
    """

    step: bytes = field(repr=False)
    scale: float = 1.0

    @property
    def ranges(self) -> tuple[tuple[float, float], ...]:
        return tuple((low * self.scale, high * self.scale) for low, high in read_step(self.step).ranges)

    @property
    def millimetre(self) -> float:
        """The length of a millimetre of the file, in the problem's coordinates."""
        return self.scale * _MILLIMETRE / read_step(self.step).unit


Shape = Cuboid | Polygon | Cad | Mesh


@lru_cache(maxsize=4)
def read_step(step: bytes) -> StepContents:
    """What a STEP file holds, without meshing it. The dimension is the length of `ranges`."""
    if len(step) > MAX_STEP_BYTES:
        raise InputError(
            f"The STEP file is larger than {MAX_STEP_BYTES >> 20} MB. Export only the part you need."
        )
    if b"ISO-10303-21" not in step[:1000] or b"END-ISO-10303-21" not in step:
        raise InputError("The STEP file is empty, cut short, or of another format. Export it again.")
    try:
        millimetres, regions, boundaries = process.call("step", "describe", step, seconds=_READING_SECONDS)
    except process.Failed as failure:
        raise InputError(f"The STEP file cannot be read: {failure}. Export it again.") from None
    unit = _length_unit(step)
    ranges = np.array(millimetres) * (_MILLIMETRE / unit)
    return StepContents(unit, tuple(map(tuple, ranges.tolist())), regions, boundaries)


def _length_unit(step: bytes) -> float:
    """A file in inches also holds the SI unit that defines the inch, so that is looked for last."""
    if match := re.search(rb"CONVERSION_BASED_UNIT\s*\(\s*'(INCH|FOOT)", step, re.IGNORECASE):
        return _OTHER_UNITS[match[1].upper()]
    if match := re.search(rb"SI_UNIT\s*\(\s*\.?(\w+|\$)\.?\s*,\s*\.METRE\.", step):
        return _SI_PREFIXES.get(match[1], _MILLIMETRE)
    return _MILLIMETRE
