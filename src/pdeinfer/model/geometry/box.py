"""The domain that `[domain]` and `[holes]` describe."""

from collections.abc import Mapping

import numpy as np
import sympy

from pdeinfer.model.geometry.domain import Boundary, Domain, Face
from pdeinfer.model.symbolic.symbols import rounding_offset


class Box(Domain):
    """The product of the ranges, less the holes. Its boundaries are its faces and the holes' rims."""

    @property
    def is_box(self) -> bool:
        return not self.holes

    @property
    def boundaries(self) -> Mapping[str, Boundary]:
        boundaries: dict[str, Boundary] = {}
        for axis, (name, ends) in enumerate(self.items()):
            if name not in self.periodic:
                boundaries |= {f"{name} = {end:.12g}": Face(axis, side) for side, end in enumerate(ends)}
        return boundaries | {hole.name: hole for hole in self.holes}

    def normal(self, boundary: Boundary, coordinate: str) -> sympy.Expr:
        if not isinstance(boundary, Face):
            return boundary.normal(coordinate)
        if self.coordinates[boundary.axis] != coordinate:
            return sympy.Float(0)
        return sympy.Float(1 if boundary.side else -1)

    def positions_on(self, boundary: Boundary, rng: np.random.Generator) -> tuple[list[int], np.ndarray]:
        if isinstance(boundary, Face):
            return [boundary.axis], np.array([[self.ends[boundary]]])
        return boundary.axes, rng.permutation(boundary.rim)[:, boundary.axes]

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
