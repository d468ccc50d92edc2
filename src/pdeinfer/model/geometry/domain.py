"""The domain: all that the rest of the package knows of a problem's shape."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
import sympy

from pdeinfer.model.geometry.holes import Hole
from pdeinfer.model.symbolic.symbols import Ranges

_PROBES = 512
_COVER_POINTS = 20_000
_MIN_OPEN_FRACTION = 1e-3  # with less of it in the domain, a region counts as covered


class Face(NamedTuple):
    """One end of one coordinate's range."""

    axis: int
    side: int  # 0 at the low end, 1 at the high end


Boundary = Face | Hole


def hull(boxes: Iterable[Ranges]) -> dict[str, tuple[float, float]]:
    """The least ranges that hold all of these."""
    ranges: dict[str, tuple[float, float]] = {}
    for box in boxes:
        for name, (low, high) in box.items():
            least, most = ranges.get(name, (low, high))
            ranges[name] = min(least, low), max(most, high)
    return ranges


class Domain(dict[str, tuple[float, float]], ABC):
    """A shape with any holes cut out of it. As a mapping, it gives the bounding range of each coordinate.

    Points are arrays of [points, coordinates]. Equality is that of the mapping, and ignores the shape.
    """

    def __init__(self, ranges: Ranges, periodic: Iterable[str] = (), holes: Iterable[Hole] = ()) -> None:
        super().__init__(ranges)
        self.periodic = tuple(periodic)
        self.holes = tuple(holes)

    @property
    @abstractmethod
    def is_box(self) -> bool:
        """Whether it fills its ranges, so that a tensor grid covers it."""

    @property
    @abstractmethod
    def boundaries(self) -> Mapping[str, Boundary]:
        """The parts of the boundary that may have a condition, by what follows "at" in one."""

    @abstractmethod
    def normal(self, boundary: Boundary, coordinate: str) -> sympy.Expr:
        """A component of the outward unit normal."""

    @abstractmethod
    def positions_on(self, boundary: Boundary, rng: np.random.Generator) -> tuple[list[int], np.ndarray]:
        """The axes that a boundary fixes, and positions all over it in random order, as [positions, axes]."""

    @abstractmethod
    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is in the domain or on its boundary."""

    @abstractmethod
    def excludes(self, points: np.ndarray) -> np.ndarray:
        """Whether each point of the bounding box is further outside than rounded coordinates explain."""

    @abstractmethod
    def level(self, points: np.ndarray) -> np.ndarray:
        """A level-set function on the bounding box, which is negative outside the domain."""

    @property
    def coordinates(self) -> tuple[str, ...]:
        return tuple(self)

    @property
    def ends(self) -> np.ndarray:
        """The ranges, as [coordinates, 2]. A `Face` is an index into them."""
        return np.array(list(self.values()))

    def with_holes(self, holes: Iterable[Hole]) -> Self:
        """The same shape, with these holes in place of its own."""
        domain = copy.copy(self)
        domain.holes = tuple(holes)
        return domain

    def with_ranges(self, ranges: Ranges) -> Self:
        """The same shape, within other ranges."""
        domain = copy.copy(self)
        domain.update(ranges)
        return domain

    def carried_to(self, other: "Domain", points: np.ndarray) -> np.ndarray:
        """The image of points under the affine map from these ranges to those of another domain."""
        if other == self:
            return points
        fractions = (points - self.ends[:, 0]) / np.ptp(self.ends, axis=1)
        return other.ends[:, 0] + fractions * np.ptp(other.ends, axis=1)

    def clip(self, points: np.ndarray) -> np.ndarray:
        """The nearest points of the bounding box. They are not copied if all lie in it."""
        ends = self.ends
        if all(low <= x.min() and x.max() <= high for x, (low, high) in zip(points.T, ends, strict=True)):
            return points
        return np.clip(points, *ends.T)

    def sample(
        self, count: int, boundary: Boundary | None = None, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """Random points in the domain or on a boundary: those of `count` uniform proposals that it contains.

        Without `rng`, they are the same at every call.
        """
        rng = rng or np.random.default_rng(0)
        points = self._in_bounding_box(count, rng)
        if boundary is not None:
            axes, positions = self.positions_on(boundary, rng)
            points[:, axes] = positions[np.arange(count) % len(positions)]
        return points[self.contains(points)]

    def probes(self) -> np.ndarray:
        """Fixed points at which to look at a field. A quarter are on faces, where extremes often are."""
        points = self._in_bounding_box(_PROBES, np.random.default_rng(0))
        ends = self.ends
        for index, (axis, side) in enumerate(np.ndindex(ends.shape)):
            points[index :: 4 * ends.size, axis] = ends[axis, side]
        return points[self.contains(points)]

    def is_covered(self, face: Face | None = None) -> bool:
        """Whether next to nothing of the bounding box, or of one of its faces, is in the domain."""
        if self.is_box:
            return False
        return len(self.sample(_COVER_POINTS, face)) < _MIN_OPEN_FRACTION * _COVER_POINTS

    def _in_bounding_box(self, count: int, rng: np.random.Generator) -> np.ndarray:
        low, high = self.ends.T
        return rng.uniform(low, high, (count, len(self)))
