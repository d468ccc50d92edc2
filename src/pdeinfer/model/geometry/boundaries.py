"""The parts of a domain's boundary at which a condition may hold."""

from dataclasses import dataclass
from typing import NamedTuple

from pdeinfer.model.geometry.holes import Hole

ELSEWHERE = "elsewhere"


class Face(NamedTuple):
    """One end of one coordinate's range."""

    axis: int
    side: int  # 0 at the low end, 1 at the high end


@dataclass(frozen=True)
class Patch:
    """A part of the boundary in space that is known by its facets in a mesh."""

    name: str  # what follows "at" in a condition


@dataclass(frozen=True)
class Named(Patch):
    """A patch from [boundaries], or one that the file of a geometry names."""

    key: str  # in `Mesh.boundaries`


@dataclass(frozen=True)
class Flat(Patch):
    """All of a geometry's boundary on which one coordinate has one value."""

    axis: int
    position: float


@dataclass(frozen=True)
class Elsewhere(Patch):
    """All of the boundary that belongs to none of the others."""

    others: tuple["Boundary", ...]


Boundary = Face | Hole | Patch
