"""The points at which one experiment is exported, and the cells that join them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from pdeinfer.model import Domain
from pdeinfer.model.mesh import subdivision
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.result.record import Record
from pdeinfer.result.shape import placed, region_masks

_MAX_PARTS = 12  # into which an edge of a mesh is divided
_MAX_LINE = 1001  # points along one axis of a grid
# VTK's cell of a grid with 0 to 3 axes: its name in meshio, and its corners in order.
_SQUARE = [(0, 0), (1, 0), (1, 1), (0, 1)]
_GRID_CELLS: list[tuple[str, Sequence[tuple[int, ...]]]] = [
    ("vertex", [()]),
    ("line", [(0,), (1,)]),
    ("quad", _SQUARE),
    ("hexahedron", [(*corner, height) for height in (0, 1) for corner in _SQUARE]),
]


@dataclass(frozen=True)
class Layout:
    points: np.ndarray  # [points, coordinates]
    cell_type: str
    cells: np.ndarray  # [cells, points of a cell]
    probes: np.ndarray  # the points, or others just beside them, at which to evaluate the fields
    is_mesh: bool = False  # If so, all the points lie in the domain.
    regions: Mapping[str, np.ndarray] = field(default_factory=dict)  # a mask of the cells, by a mesh's key

    @classmethod
    def of_points(cls, points: np.ndarray) -> Self:
        return cls(points, "vertex", np.arange(len(points))[:, None], points)

    @classmethod
    def of_grid(cls, record: Record, lines: Mapping[int, np.ndarray]) -> Self:
        """The tensor product of `lines`, which are by coordinate, in the order of VTK's axes."""
        shape = tuple(map(len, lines.values()))
        points = np.tile(record.problem.extent.ends[:, 0], (math.prod(shape), 1))
        for axis, x in zip(lines, np.meshgrid(*lines.values(), indexing="ij"), strict=True):
            points[:, axis] = x.ravel()
        numbers = np.arange(len(points)).reshape(shape).squeeze()
        cell_type, corners = _GRID_CELLS[numbers.ndim]
        sides = slice(None, -1), slice(1, None)
        cells = np.column_stack([np.ravel(numbers[tuple(sides[k] for k in corner)]) for corner in corners])
        return cls(points, cell_type, cells, points)

    @classmethod
    def of_box(cls, record: Record, axes: Sequence[int], size: int) -> Self:
        """A grid of about `size` points along some axes, which resolves thin layers and jumps."""
        count = min(round(size ** (1 / max(len(axes), 1))), _MAX_LINE)
        return cls.of_grid(record, {axis: record.axes[axis].line(count) for axis in axes})

    @classmethod
    def of_mesh(cls, record: Record, mesh: Mesh, axes: Sequence[int], size: int) -> Self:
        """A subdivision with about `size` points, and with no fewer than the mesh has nodes."""
        vertex_count = len(np.unique(mesh.simplices))
        parts = np.clip(int((size / vertex_count) ** (1 / mesh.dimension)), mesh.degree, _MAX_PARTS)
        fine = subdivision.of_cells(mesh, int(parts))
        start = record.problem.extent.ends[:, 0]
        points = placed(start, record.problem, fine.nodes)
        cells = _right_handed(fine.simplices, points[:, axes])
        cell_type = "triangle" if mesh.dimension == 2 else "tetra"
        probes = placed(start, record.problem, fine.probes)
        return cls(points, cell_type, cells, probes, is_mesh=True, regions=region_masks(mesh, fine.parents))

    @property
    def centres(self) -> np.ndarray:
        return self.points[self.cells].mean(axis=1)

    def within(self, domain: Domain) -> Self:
        """The same, without a grid's cells that reach into a hole. Their points stay, and have no values."""
        if self.is_mesh or self.cell_type == "vertex":
            return self
        is_whole = ~domain.excludes(self.points)[self.cells].any(axis=1)
        return replace(self, cells=self.cells[is_whole]) if is_whole.any() else self.of_points(self.points)

    def at(self, axis: int, value: float) -> Self:
        """The same, with one coordinate set to a value."""
        points, probes = self.points.copy(), self.probes.copy()
        points[:, axis] = probes[:, axis] = value
        return replace(self, points=points, probes=probes)


def _right_handed(simplices: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """VTK gives a left-handed tetrahedron a negative volume."""
    edges = positions[simplices[:, 1:]] - positions[simplices[:, :1]]
    mirrored = simplices[:, [1, 0, *range(2, simplices.shape[1])]]
    return np.where(np.linalg.det(edges)[:, None] < 0, mirrored, simplices)
