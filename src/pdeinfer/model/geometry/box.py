"""The domain that `[domain]` and `[holes]` describe."""

import numpy as np

from pdeinfer.model.geometry.domain import MESH_DIMENSIONS, Domain
from pdeinfer.model.meshing import Cuboid, Shape
from pdeinfer.model.symbolic.symbols import rounding_offset


class Box(Domain):
    """The product of the ranges, less the holes. Its boundaries are its faces and the holes' rims."""

    @property
    def is_box(self) -> bool:
        # On a line, a named part is no more than a comparison or an end.
        has_named_parts = (self.boundary_tests or self.region_tests) and len(self.space) in MESH_DIMENSIONS
        return not (self.holes or has_named_parts)

    @property
    def shape(self) -> Shape:
        return Cuboid(tuple(self[name] for name in self.space_coordinates))

    def contains(self, points: np.ndarray) -> np.ndarray:
        is_inside = np.ones(len(points), bool)
        for x, (low, high) in zip(points.T, self.values(), strict=True):
            margin = rounding_offset((low, high))
            is_inside &= (low - margin <= x) & (x <= high + margin)
        for hole in self.holes:
            is_inside &= ~hole.contains(points)
        return is_inside

    def excludes(self, points: np.ndarray) -> np.ndarray:
        is_excluded = np.zeros(len(points), bool)
        for hole in self.holes:
            is_excluded |= hole.contains_strictly(points)
        return is_excluded

    def level(self, points: np.ndarray) -> np.ndarray:
        level = np.full(len(points), np.inf)
        for hole in self.holes:
            level = np.minimum(level, hole.level(points, {}))
        return level
