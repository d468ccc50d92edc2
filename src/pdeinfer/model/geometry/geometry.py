"""The domain that `[geometry]` and `[holes]` describe."""

from collections.abc import Collection, Mapping

import numpy as np
import sympy

from pdeinfer.model.geometry.boundaries import Boundary, Face, Flat, Named
from pdeinfer.model.geometry.box import Box
from pdeinfer.model.geometry.domain import PROBES, Domain
from pdeinfer.model.geometry.names import identifier
from pdeinfer.model.geometry.part import Part
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.meshing import Shape
from pdeinfer.model.symbolic.symbols import Ranges

_ROUNDING = 0.005  # the most that rounded coordinates reach past the ranges, relative to the part's size


class Geometry(Domain):
    """A part, less the holes, through any range of time. Its only faces are the ends of that range."""

    def __init__(
        self,
        part: Part,
        ranges: Ranges,
        periodic: Collection[str],
        boundary_tests: Mapping[str, sympy.Basic],
        region_tests: Mapping[str, sympy.Basic],
    ) -> None:
        super().__init__(ranges, periodic, (), boundary_tests, region_tests)
        self.part = part

    @property
    def is_box(self) -> bool:
        return False

    @property
    def shape(self) -> Shape:
        return self.part.shape

    @property
    def faces(self) -> list[Face]:
        return [face for face in super().faces if face.axis not in self.space]

    @property
    def named_boundaries(self) -> dict[str, Boundary]:
        of_file = {identifier(key): Named(identifier(key), key) for key in self.part.mesh.boundaries}
        return of_file | super().named_boundaries

    @property
    def mesh(self) -> Mesh:
        if not (self.holes or self.boundary_tests or self.region_tests):
            return self.part.mesh
        return self.triangulate().mesh(max(self.part.mesh.degree, 2))

    @property
    def levels(self) -> list[sympy.Expr]:
        return [*super().levels, self.part.depth(self.space_coordinates)]

    def flat(self, axis: int, position: float) -> Flat:
        return Flat(f"{self.coordinates[axis]} = {position:.12g}", axis, position)

    def along(self, axes: Collection[int]) -> Domain:
        return super().along(axes) if set(self.space) <= set(axes) else self._box.along(axes)

    def overhang(self, axis: int) -> float:
        return self.part.allowances.max() + _ROUNDING * self.part.size if axis in self.space else 0.0

    def contains(self, points: np.ndarray) -> np.ndarray:
        is_inside = self._box.contains(points)
        is_inside[is_inside] = self.part.contains(points[is_inside][:, self.space])
        return is_inside

    def excludes(self, points: np.ndarray) -> np.ndarray:
        return self._box.excludes(points) | self.part.excludes(points[:, self.space])

    def level(self, points: np.ndarray) -> np.ndarray:
        return np.minimum(self._box.level(points), self.part.depths(points[:, self.space]))

    def sample(
        self, count: int, boundary: Boundary | None = None, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """The proposals come from the cells, since a part may fill little of its bounding box."""
        if not (boundary is None or boundary in self.faces):
            return super().sample(count, boundary, rng)
        rng = rng or np.random.default_rng(0)
        mesh = self.part.mesh
        volumes = mesh.on_cells(np.arange(len(mesh.cells)), 1).weights[:, 0]
        cells = rng.choice(len(volumes), count, p=volumes / volumes.sum())
        reference = rng.dirichlet(np.ones(mesh.dimension + 1), (count, 1))[..., 1:]
        points = self._in_bounding_box(count, rng)
        points[:, self.space] = mesh.positions(reference, cells)[:, 0]
        if isinstance(boundary, Face):
            points[:, boundary.axis] = self.ends[boundary]
        return points[self._box.contains(points)]

    def probes(self) -> np.ndarray:
        """A quarter are on the surface, and some at each end of time."""
        points = self.sample(PROBES)
        on_surface = points[::4]
        on_surface[:, self.space] = self.part.surface.sample(len(on_surface), np.random.default_rng(0))
        for face in self.faces:
            points[1 + face.side :: 16, face.axis] = self.ends[face]
        return points[self._box.contains(points)]

    @property
    def _box(self) -> Box:
        return Box(self, self.periodic, self.holes)
