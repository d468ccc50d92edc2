"""A mesh with the triangles and the projections that all its pictures share."""

from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from pdeinfer.model import Problem
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.mesh.subdivision import Subdivision
from pdeinfer.result.figures.meshes import triangles
from pdeinfer.result.figures.meshes.projection import DIRECTIONS, Projection
from pdeinfer.result.figures.panel import escaped

GREY = (0.86, 0.86, 0.86)
MAX_ASPECT = 20  # of a shape that is drawn to scale
CUT_PLANES = ((0, 1), (0, 2), (1, 2))  # of a solid, by the mesh's axes


class Scene:
    """The mesh is in real coordinates, and has a column for each of the problem's axes in `space`."""

    def __init__(self, problem: Problem, mesh: Mesh) -> None:
        self.mesh = mesh
        self.space = list(problem.domain.space)
        self.is_solid = mesh.dimension == 3
        self._names = [escaped(name) for name in problem.domain.space_coordinates]
        self._cuts: dict[tuple[int, float], Subdivision] = {}

    @cached_property
    def surface(self) -> Subdivision:
        """All of a plane shape, or the outside of a solid."""
        return triangles.of_surface(self.mesh) if self.is_solid else triangles.of_plane(self.mesh)

    @cached_property
    def projections(self) -> dict[str, Projection]:
        return {title: Projection(self.surface, direction) for title, direction in DIRECTIONS.items()}

    @property
    def front(self) -> Projection:
        return next(iter(self.projections.values()))

    @cached_property
    def centre(self) -> np.ndarray:
        """A position in the material, near the centroid of the smallest region, or else of the whole."""
        mesh = self.mesh
        volumes = mesh.on_cells(np.arange(len(mesh.cells)), 1).weights[:, 0]
        regions = [np.arange(len(mesh.cells)), *filter(len, mesh.regions.values())]
        cells = min(regions, key=lambda cells: volumes[cells].sum())
        centroid = np.average(mesh.centres[cells], axis=0, weights=volumes[cells])
        return mesh.centres[cells[np.linalg.norm(mesh.centres[cells] - centroid, axis=1).argmin()]]

    def cut(self, plane: tuple[int, int], through: np.ndarray) -> Subdivision:
        """The mesh on the plane of two of its axes. For a solid, that passes through a position."""
        if not self.is_solid:
            return self.surface
        (across,) = {0, 1, 2} - set(plane)
        key = across, float(through[across])
        if key not in self._cuts:
            self._cuts[key] = triangles.of_cut(self.mesh, *key)
        return self._cuts[key]

    def draw_surface(self, axes: Axes, projection: Projection, colours: np.ndarray) -> None:
        projection.draw(axes, colours, self._names)


def draw_outline(axes: Axes, nodes: np.ndarray, simplices: np.ndarray) -> None:
    """Draw the boundary of some triangles in a plane, and the interfaces among them."""
    edges = nodes[triangles.outline(simplices)]
    lines = LineCollection(list(edges), colors="0.2", lw=0.7, capstyle="round", snap=False, clip_on=False)
    axes.add_collection(lines, autolim=False).set_in_layout(False)
    axes.spines[["top", "right"]].set_visible(False)
