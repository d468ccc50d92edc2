"""The points of a plane at which a map is evaluated, and how their values are painted."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.tri import Triangulation
from scipy.ndimage import distance_transform_edt

from pdeinfer.model import Domain
from pdeinfer.model.mesh.subdivision import Subdivision
from pdeinfer.result.figures.meshes.scene import draw_outline
from pdeinfer.result.figures.meshes.triangles import node_areas

Plane = tuple[int, int]  # the indices of the horizontal and the vertical coordinate

_COVER_POINTS = 300  # along each side


@dataclass(frozen=True)
class GridSection:
    is_inside: ClassVar[bool] = False  # whether all its points are known to lie in the domain

    plane: Plane
    grid: np.ndarray  # [rows, columns, coordinates]
    areas: np.ndarray  # of each point, as it is drawn
    domain: Domain

    @property
    def points(self) -> np.ndarray:
        return self.grid.reshape(-1, self.grid.shape[2])

    @property
    def interior(self) -> Self:
        areas = self.areas.reshape(self.grid.shape[:2])[1:-1, 1:-1]
        return replace(self, grid=self.grid[1:-1, 1:-1], areas=areas.ravel())

    def steepest_axis(self, values: np.ndarray) -> int:
        """The coordinate along which the values change most from one point to the next."""
        values = values.reshape(self.grid.shape[:2])
        changes = [np.nan_to_num(np.abs(np.diff(values, axis=axis))).max() for axis in (1, 0)]
        return self.plane[int(np.argmax(changes))]

    def paint(self, axes: Axes, values: np.ndarray, scale: ScalarMappable) -> None:
        x, y = (self.grid[..., axis] for axis in self.plane)
        values = values.reshape(x.shape)
        if self.domain.holes and np.isfinite(values).any():
            # The nearest colours run on under the grey, so that the boundary is sharp.
            _, nearest = distance_transform_edt(np.isnan(values), return_indices=True)
            values = values[tuple(nearest)]
            self.draw_outline(axes)
        axes.pcolormesh(x, y, values, **_style(scale))

    def draw_outline(self, axes: Axes) -> None:
        """Paint the holes grey."""
        if not self.domain.holes:
            return
        ranges = self.domain.ends[list(self.plane)]
        x, y = np.meshgrid(*(np.linspace(low, high, _COVER_POINTS) for low, high in ranges))
        points = np.tile(self.points[0], (x.size, 1))
        points[:, self.plane] = np.column_stack([x.ravel(), y.ravel()])
        levels = self.domain.level(points)
        if levels.min() < 0:
            axes.contourf(x, y, levels.reshape(x.shape), [-np.inf, 0], colors="0.85", zorder=1.5)


@dataclass(frozen=True)
class MeshSection:
    is_inside: ClassVar[bool] = True

    plane: Plane
    points: np.ndarray  # for each node of the triangles
    triangles: Subdivision
    nodes: np.ndarray  # in the plane

    @property
    def areas(self) -> np.ndarray:
        return node_areas(self.triangles)

    @property
    def interior(self) -> Self:
        return self

    def steepest_axis(self, values: np.ndarray) -> int:
        """The coordinate along which a plane fitted to the values changes most."""
        weights = np.sqrt(self.areas) * np.isfinite(values)
        design = np.column_stack([self.nodes / np.ptp(self.nodes, axis=0), np.ones(len(values))])
        slopes = np.linalg.lstsq(weights[:, None] * design, weights * np.nan_to_num(values))[0][:2]
        return self.plane[int(np.argmax(np.abs(slopes)))]

    def paint(self, axes: Axes, values: np.ndarray, scale: ScalarMappable) -> None:
        simplices = self.triangles.simplices
        has_values = np.isfinite(values)[simplices].all(axis=1)
        if has_values.any():
            grid = Triangulation(self.nodes[:, 0], self.nodes[:, 1], simplices[has_values])
            axes.tripcolor(grid, values, **_style(scale))
        self.draw_outline(axes)

    def draw_outline(self, axes: Axes) -> None:
        draw_outline(axes, self.nodes, self.triangles.simplices)


Section = GridSection | MeshSection


def _style(scale: ScalarMappable) -> dict[str, Any]:
    return {"shading": "gouraud", "cmap": scale.cmap, "norm": scale.norm, "rasterized": True}
