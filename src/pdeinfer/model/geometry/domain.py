"""The domain: all that the rest of the package knows of a problem's shape."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from functools import cache, lru_cache
from typing import Self

import numpy as np
import sympy

from pdeinfer.errors import not_built
from pdeinfer.model.geometry.boundaries import Boundary, Elsewhere, Face, Flat, Named, Patch
from pdeinfer.model.geometry.holes import Hole
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.mesh.surface import Surface
from pdeinfer.model.meshing import Shape, Triangulation, triangulate
from pdeinfer.model.symbolic.mesh_functions import MeshFunction
from pdeinfer.model.symbolic.program import evaluate
from pdeinfer.model.symbolic.symbols import Ranges, symbol

MESH_DIMENSIONS = (2, 3)
MESH_DEGREE = 3  # of the meshes that stand for the shape itself
ON_PLANE = 1e-6  # how far a flat part of the boundary may be from its plane, as a fraction of the range
PROBES = 512
_POSITIONS_ON_PATCH = 4096
_COVER_POINTS = 20_000
_MIN_OPEN_FRACTION = 1e-3  # with less of it in the domain, a region counts as covered


def hull(boxes: Iterable[Ranges]) -> dict[str, tuple[float, float]]:
    """The least ranges that hold all of these."""
    ranges: dict[str, tuple[float, float]] = {}
    for box in boxes:
        for name, (low, high) in box.items():
            least, most = ranges.get(name, (low, high))
            ranges[name] = min(least, low), max(most, high)
    return ranges


def is_fixed(test: sympy.Basic, space: Collection[str]) -> bool:
    """Whether a test has nothing but coordinates of space and numbers, as the mesher needs."""
    return test.free_symbols <= set(map(symbol, space)) and not test.has(MeshFunction)


@lru_cache(64)
def _surface(mesh: Mesh, facets: bytes) -> Surface:
    return Surface(mesh, np.frombuffer(facets, int))


class Domain(dict[str, tuple[float, float]], ABC):
    """A shape with any holes cut out of it. As a mapping, it gives the bounding range of each coordinate.

    Points are arrays of [points, coordinates]. Equality is that of the mapping, and ignores the shape.
    """

    def __init__(
        self,
        ranges: Ranges,
        periodic: Iterable[str] = (),
        holes: Iterable[Hole] = (),
        boundary_tests: Mapping[str, sympy.Basic] = {},
        region_tests: Mapping[str, sympy.Basic] = {},
    ) -> None:
        super().__init__(ranges)
        self.periodic = tuple(periodic)
        self.holes = tuple(holes)
        self.boundary_tests = boundary_tests
        self.region_tests = region_tests  # these may have unknowns, and t

    @property
    @abstractmethod
    def is_box(self) -> bool:
        """Whether it fills its ranges and has no named parts, so that a tensor grid suits it."""

    @property
    @abstractmethod
    def shape(self) -> Shape:
        """What the holes are cut out of."""

    @property
    def faces(self) -> list[Face]:
        """The ends of the ranges that bound it."""
        axes = [axis for axis, name in enumerate(self) if name not in self.periodic]
        return [Face(axis, side) for axis in axes for side in (0, 1)]

    @property
    def periodic_faces(self) -> list[Face]:
        return [
            Face(axis, side)
            for axis in self.space
            for side in (0, 1)
            if self.coordinates[axis] in self.periodic
        ]

    def bounds_space(self, boundary: Boundary) -> bool:
        return not isinstance(boundary, Face) or boundary.axis in self.space

    def ends_where(self, test: sympy.Basic) -> list[Face]:
        """The ends of a line at which a test holds."""
        faces = [face for face in self.faces if face.axis in self.space]
        return [
            face for face in faces if evaluate(test, {symbol(self.coordinates[face.axis]): self.ends[face]})
        ]

    @property
    def boundaries(self) -> Mapping[str, Boundary]:
        """The parts of the boundary that may have a condition, by what follows "at" in one."""
        faces = {f"{self.coordinates[face.axis]} = {self.ends[face]:.12g}": face for face in self.faces}
        return faces | self.named_boundaries

    @property
    def named_boundaries(self) -> dict[str, Boundary]:
        patches = {name: Named(name, key=name) for name in self.boundary_tests}
        return {**{hole.name: hole for hole in self.holes}, **patches}

    @property
    def space(self) -> tuple[int, ...]:
        """The axes other than t, in the order of a mesh's columns."""
        return tuple(axis for axis, name in enumerate(self) if name != "t")

    @property
    def space_coordinates(self) -> tuple[str, ...]:
        return tuple(self.coordinates[axis] for axis in self.space)

    @property
    def span_in_words(self) -> str:
        return ", ".join(f"{x} from {self[x][0]:.6g} to {self[x][1]:.6g}" for x in self.space_coordinates)

    def triangulate(
        self, interfaces: Mapping[str, sympy.Basic] = {}, patches: Mapping[str, sympy.Basic] = {}
    ) -> Triangulation:
        """Mesh its space, with its holes, named boundaries and fixed regions.

        `interfaces` are further regions, and `patches` further boundaries.
        """
        coordinates = self.space_coordinates
        holes = {hole.name: hole.test for hole in self.holes if hole.name}
        for name, test in holes.items():
            if not is_fixed(test, coordinates):
                raise not_built(
                    f"The hole {name}, which moves, beside a geometry or a named part,", "Remove t from it."
                )
        fixed = {name: test for name, test in self.region_tests.items() if is_fixed(test, coordinates)}
        return triangulate(
            self.shape, coordinates, holes, {**fixed, **interfaces}, {**self.boundary_tests, **patches}
        )

    @property
    def mesh(self) -> Mesh:
        """A coarse mesh of its space, with all its names."""
        return self.triangulate().mesh(MESH_DEGREE)

    def facets(self, boundary: Boundary, mesh: Mesh) -> np.ndarray:
        """The sorted outer facets of one of its meshes that are on a boundary in space."""
        outer = mesh.outer_facets
        match boundary:
            case Face(axis, _):
                return self._on_plane(mesh, axis, self.ends[boundary])
            case Flat(axis=axis, position=position):
                return self._on_plane(mesh, axis, position)
            case Elsewhere(others=others):
                taken = [self.facets(other, mesh) for other in others]
                return np.setdiff1d(outer, np.concatenate([outer[:0], *taken]))
            case Named(key=key) | Hole(name=key):
                return np.intersect1d(outer, mesh.boundaries.get(key, outer[:0]))
        raise TypeError(boundary)

    def _on_plane(self, mesh: Mesh, axis: int, position: float) -> np.ndarray:
        outer = mesh.outer_facets
        nodes = mesh.nodes[mesh.facet_nodes(outer)]
        distances = np.abs(nodes[..., self.space.index(axis)] - position).max(axis=1)
        # A tiny facet of a graded mesh may be that close to the plane, and yet stand across it.
        sizes = np.ptp(nodes, axis=1).max(axis=1)
        return outer[distances <= np.minimum(ON_PLANE * np.ptp(self.ends[axis]), sizes / 10)]

    def surface(self, boundary: Boundary) -> Surface:
        """A boundary in space, on the domain's own mesh."""
        mesh = self.mesh
        return _surface(mesh, self.facets(boundary, mesh).tobytes())

    def normal(self, boundary: Boundary, coordinate: str) -> sympy.Expr:
        """A component of the outward unit normal."""
        if isinstance(boundary, Hole):
            return boundary.normal(coordinate)
        if isinstance(boundary, Face):
            is_across = self.coordinates[boundary.axis] == coordinate
            return sympy.Float(is_across * (1 if boundary.side else -1))
        column = self.space_coordinates.index(coordinate)
        surface = cache(lambda: self.surface(boundary))
        component = MeshFunction.define(
            f"n_{coordinate}", lambda points: surface().normals(points)[:, column]
        )
        return component(*map(symbol, self.space_coordinates))

    def positions_on(self, boundary: Boundary, rng: np.random.Generator) -> tuple[list[int], np.ndarray]:
        """The axes that a boundary fixes, and positions all over it in random order, as [positions, axes]."""
        if isinstance(boundary, Face):
            return [boundary.axis], np.array([[self.ends[boundary]]])
        if isinstance(boundary, Hole):
            return boundary.axes, rng.permutation(boundary.rim)[:, boundary.axes]
        return list(self.space), self.surface(boundary).sample(_POSITIONS_ON_PATCH, rng)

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

    def along(self, axes: Collection[int]) -> "Domain":
        """The domain of what varies along these axes alone. Bounds that involve other axes are left out."""
        return self.with_holes(hole for hole in self.holes if set(hole.axes) <= set(axes))

    @property
    def levels(self) -> list[sympy.Expr]:
        """Functions whose zeros hold all of the boundary but the faces."""
        return [hole.level.expression for hole in self.holes]

    def overhang(self, axis: int) -> float:
        """How far past its range a point may lie, and still count as one of a curved boundary."""
        return 0.0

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
        return points if isinstance(boundary, Patch) else points[self.contains(points)]

    def probes(self) -> np.ndarray:
        """Fixed points at which to look at a field. A quarter are on faces, where extremes often are."""
        points = self._in_bounding_box(PROBES, np.random.default_rng(0))
        ends = self.ends
        for index, (axis, side) in enumerate(np.ndindex(ends.shape)):
            points[index :: 4 * ends.size, axis] = ends[axis, side]
        return points[self.contains(points)]

    def is_covered(self, face: Face | None = None) -> bool:
        """Whether next to nothing of the bounding box, or of one of its faces, is in the domain."""
        if not self.holes:
            return False
        return self.is_next_to_nothing(self.cover_points(face))

    def cover_points(self, face: Face | None = None) -> np.ndarray:
        return self.sample(_COVER_POINTS, face)

    @staticmethod
    def is_next_to_nothing(cover_points: np.ndarray) -> bool:
        """Whether so few of `cover_points` are left that the rest count as all."""
        return len(cover_points) < _MIN_OPEN_FRACTION * _COVER_POINTS

    def _in_bounding_box(self, count: int, rng: np.random.Generator) -> np.ndarray:
        low, high = self.ends.T
        return rng.uniform(low, high, (count, len(self)))
