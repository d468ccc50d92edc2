"""The picture of a shape with its named boundaries, its regions and its sensors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import FigureBase
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.tri import Triangulation

from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.model.geometry.boundaries import ELSEWHERE
from pdeinfer.model.mesh import subdivision
from pdeinfer.result.figures.meshes import triangles
from pdeinfer.result.figures.meshes.projection import Projection
from pdeinfer.result.figures.meshes.scene import CUT_PLANES, GREY, MAX_ASPECT, Scene, draw_outline
from pdeinfer.result.figures.panel import WIDTH, Panel, escaped, label, set_to_scale
from pdeinfer.result.shape import (
    in_real_coordinates,
    named_facets,
    named_mesh,
    placed,
    region_masks,
    regions_at,
    sensor_positions,
)

MAX_LABELS = 24  # of boundaries, and of regions
_MAX_NAME = 30  # characters
_MAX_SENSORS = 1500
# The dark colours of tab20 and then the light ones, without its greys.
_BOUNDARY_COLOURS = colormaps["tab20"]([0, 2, 4, 6, 8, 10, 12, 16, 18, 1, 3, 5, 7, 9, 11, 13, 17, 19])[:, :3]
_REGION_COLOURS = colormaps["Pastel2"](range(7))[:, :3]
_ELSEWHERE_COLOUR = (0.62, 0.68, 0.74)
_HIDDEN: dict[str, Any] = {"facecolors": "none", "edgecolors": "0.3", "lw": 0.7}  # a sensor out of sight
_MEASURES = {1: ("length", ""), 2: ("area", "²"), 3: ("volume", "³")}
_LINE_PARTS = 8  # of a curved edge
_LABEL_OFFSET = 5  # points
_MIN_LABELLED_RADIUS = 4  # pixels


@dataclass(frozen=True)
class Names:
    """A problem's names, on a mesh that conforms to them all."""

    problem: Problem
    scene: Scene
    boundaries: Mapping[str, np.ndarray]  # the facets of each
    sensors: np.ndarray  # [sensors, space]

    @classmethod
    def of(cls, problem: Problem, data: Measurements, estimates: Mapping[str, float]) -> Self | None:
        """For one experiment. None if its domain has no mesh."""
        mesh = named_mesh(problem, estimates)
        if mesh is None:
            return None
        boundaries = named_facets(problem, mesh)
        sensors = np.random.default_rng(0).permutation(sensor_positions(problem, data))[:_MAX_SENSORS]
        mesh = in_real_coordinates(problem, mesh)
        centres = placed(problem.extent.ends[:, 0], problem, mesh.centres)
        masks = regions_at(problem, estimates, centres, region_masks(mesh, np.arange(len(centres))))
        mesh = replace(mesh, regions={name: np.flatnonzero(mask) for name, mask in masks.items()})
        return cls(problem, Scene(problem, mesh), boundaries, sensors)

    @property
    def regions(self) -> Mapping[str, np.ndarray]:
        return self.scene.mesh.regions

    @property
    def sizes(self) -> list[tuple[str, str, str]]:
        """Each name with its kind, and its length, area or volume in words."""
        mesh = self.scene.mesh
        rules = [(name, "boundary", mesh.on_facets(facets, 3)) for name, facets in self.boundaries.items()]
        rules += [(name, "region", mesh.on_cells(cells, 3)) for name, cells in self.regions.items()]
        unit = self.problem.units.get(self.problem.domain.space_coordinates[0])
        rows = []
        for name, kind, rule in rules:
            measure, power = _MEASURES[mesh.dimension - (kind == "boundary")]
            rows.append((name, kind, f"{measure} {rule.weights.sum():.3g}" + f" {unit}{power}" * bool(unit)))
        return rows

    @property
    def panel(self) -> Panel:
        caption = "The shape, with its boundaries" + ", its regions" * bool(self.regions)
        caption += " and the places that were measured." if len(self.sensors) else "."
        if self.scene.is_solid:
            return Panel(caption, (WIDTH, 8.2), self._draw_solid)
        width, height = np.ptp(self.scene.mesh.nodes, axis=0)
        return Panel(caption, (WIDTH, float(np.clip(1 + 10 * height / width, 3, 6))), self._draw_plane)

    @cached_property
    def _colours(self) -> dict[str, np.ndarray]:
        colours = dict(
            zip(self.boundaries, np.resize(_BOUNDARY_COLOURS, (len(self.boundaries), 3)), strict=True)
        )
        return colours | ({ELSEWHERE: np.array(_ELSEWHERE_COLOUR)} if ELSEWHERE in colours else {})

    @cached_property
    def _fills(self) -> np.ndarray:
        """The colour of each region, and then that of the rest."""
        return np.vstack([np.resize(_REGION_COLOURS, (len(self.regions), 3)), np.full(3, 0.95)])

    @cached_property
    def _facet_owners(self) -> np.ndarray:
        return _owners(self.boundaries, self.scene.mesh.simplices.size)

    @cached_property
    def _cell_owners(self) -> np.ndarray:
        return _owners(self.regions, len(self.scene.mesh.cells))

    def _draw_plane(self, figure: FigureBase) -> None:
        axes = figure.subplots()
        mesh = self.scene.mesh
        self._draw_cut(axes, (0, 1))
        facets = mesh.outer_facets[self._facet_owners[mesh.outer_facets] >= 0]
        if len(facets):
            fine = subdivision.of_facets(mesh, 1 if mesh.degree == 1 else _LINE_PARTS, facets)
            owners = np.repeat(self._facet_owners[facets], len(fine.simplices) // len(facets))
            self._draw_lines(axes, fine.nodes[fine.simplices], owners)
        for name in list(self.boundaries)[:MAX_LABELS]:
            self._label_edge(axes, name)
        axes.scatter(self.sensors[:, 0], self.sensors[:, 1], **self._sensor_style)
        width, height = np.ptp(mesh.nodes, axis=0)
        axes.margins(*np.clip([0.14 * height / width, 0.04 * width / height], 0.1, 1))
        self._draw_legend(figure)

    def _label_edge(self, axes: Axes, name: str) -> None:
        """Write a name outside its boundary, where that is furthest from the boundary's ends."""
        if not len(self.boundaries[name]):
            return
        rule = self.scene.mesh.on_facets(self.boundaries[name], 2)
        assert rule.normals is not None
        points, normals = rule.points.reshape(-1, 2), rule.normals.reshape(-1, 2)
        centroid = np.average(points, axis=0, weights=rule.weights.ravel())
        middle = np.linalg.norm(points - centroid, axis=1).argmin()
        x, y = np.round(1.5 * normals[middle]).clip(-1, 1).astype(int)
        style = _label_style(0.7 * self._colours[name])
        style.update(ha=("center", "left", "right")[x], va=("center", "bottom", "top")[y])
        offset = tuple(_LABEL_OFFSET * normals[middle])
        axes.annotate(_short(name), tuple(points[middle]), offset, textcoords="offset points", **style)

    def _draw_solid(self, figure: FigureBase) -> None:
        subplots = figure.subplot_mosaic("aaabbb;ccddee", height_ratios=[1.6, 1])
        for key, (title, projection) in zip("ab", self.scene.projections.items(), strict=True):
            self._draw_surface(subplots[key], projection)
            subplots[key].set_title(title)
        for key, plane in zip("cde", CUT_PLANES, strict=True):
            (across,) = {0, 1, 2} - set(plane)
            position = self.scene.centre[across]
            self._draw_cut(subplots[key], plane)
            segments, crossed = triangles.contour(self.scene.surface, across, position)
            self._draw_lines(subplots[key], segments[..., plane], self._surface_owners[crossed])
            subplots[key].set_title(
                escaped(f"{self.problem.domain.space_coordinates[across]} = {position:.3g}")
            )
        self._draw_legend(figure)

    @cached_property
    def _surface_owners(self) -> np.ndarray:
        facets = self.scene.mesh.outer_facets
        return np.repeat(self._facet_owners[facets], len(self.scene.surface.simplices) // len(facets))

    def _draw_surface(self, axes: Axes, projection: Projection) -> None:
        colours = np.array([*self._colours.values(), GREY])
        # A boundary's colour is lightened, so that the shading shows.
        self.scene.draw_surface(axes, projection, 0.3 + 0.7 * colours[projection.pick(self._surface_owners)])
        for index, name in enumerate(list(self.boundaries)[:MAX_LABELS]):
            radius, middle = projection.middle(self._surface_owners == index)
            if radius >= _MIN_LABELLED_RADIUS:
                axes.text(*middle, _short(name), **_label_style(0.6 * colours[index]))
        x, y, _ = projection.project(self.sensors).T
        is_seen = projection.sees(self.sensors)
        axes.scatter(x[is_seen], y[is_seen], **self._sensor_style)
        axes.scatter(x[~is_seen], y[~is_seen], **self._sensor_style | _HIDDEN)

    def _draw_cut(self, axes: Axes, plane: tuple[int, int]) -> None:
        """Fill the regions on a plane, and name each at the point that is deepest in it."""
        cut = self.scene.cut(plane, self.scene.centre)
        nodes, owners = cut.nodes[:, plane], self._cell_owners[cut.parents]
        grid = Triangulation(nodes[:, 0], nodes[:, 1], cut.simplices)
        fills = ListedColormap(np.roll(self._fills, 1, axis=0))
        axes.tripcolor(grid, facecolors=owners, cmap=fills, vmin=-1.5, vmax=fills.N - 1.5, rasterized=True)
        draw_outline(axes, nodes, cut.simplices)
        for index, name in enumerate(list(self.regions)[:MAX_LABELS]):
            if index in owners:
                x, y = triangles.deepest_point(nodes, cut.simplices[owners == index])
                axes.text(x, y, _short(name), style="italic", **_label_style(np.zeros(3)))
        x_label, y_label = (
            label(self.problem, self.problem.domain.space_coordinates[axis]) for axis in plane
        )
        axes.set(xlabel=x_label, ylabel=y_label)
        width, height = np.ptp(self.scene.mesh.nodes[:, plane], axis=0)
        if 1 / MAX_ASPECT < width / height < MAX_ASPECT:
            set_to_scale(axes, width / height)
        axes.update_datalim(self.scene.mesh.nodes[:, plane])
        axes.use_sticky_edges = False
        axes.locator_params(nbins=3 if self.scene.is_solid else 5)

    def _draw_lines(self, axes: Axes, segments: np.ndarray, owners: np.ndarray) -> None:
        colours = np.reshape(list(self._colours.values()), (-1, 3))[owners[owners >= 0]]
        lines = LineCollection(
            list(segments[owners >= 0]), colors=colours, lw=2.5, capstyle="round", snap=False
        )
        axes.add_collection(lines)

    @property
    def _sensor_style(self) -> dict[str, Any]:
        size = float(np.clip(2500 / max(len(self.sensors), 1), 4, 28))
        return {"s": size, "facecolors": "k", "edgecolors": "white", "lw": size / 50, "zorder": 2.5}

    def _draw_legend(self, figure: FigureBase) -> None:
        entries: list[tuple[Any, str]] = []
        for name, colour in list(self._colours.items())[:MAX_LABELS]:
            entries.append((Line2D([], [], color=tuple(colour), lw=3), _short(name)))
        for name, colour in list(zip(self.regions, self._fills, strict=False))[:MAX_LABELS]:
            entries.append((Patch(facecolor=tuple(colour), edgecolor="0.2", lw=0.5), _short(name)))
        if len(self.sensors):
            entries.append((Line2D([], [], color="k", marker="o", ls="", ms=5), "measured"))
        if len(self.sensors) and self.scene.is_solid:
            entries.append((Line2D([], [], color="0.3", marker="o", mfc="none", ls="", ms=5), "out of sight"))
        if entries:
            handles, texts = zip(*entries, strict=True)
            figure.legend(handles, texts, loc="outside lower center", ncols=8, frameon=False)


def _owners(groups: Mapping[str, np.ndarray], count: int) -> np.ndarray:
    """For each of `count` items, the position of the smallest group that has it, or -1."""
    owners = np.full(count, -1)
    for index, members in sorted(enumerate(groups.values()), key=lambda pair: -len(pair[1])):
        owners[members] = index
    return owners


def _short(name: str) -> str:
    return escaped(name if len(name) <= _MAX_NAME else f"{name[:_MAX_NAME]}...")


def _label_style(colour: np.ndarray) -> dict[str, Any]:
    box = {"facecolor": "white", "alpha": 0.75, "lw": 0, "boxstyle": "round,pad=0.15"}
    return {"color": tuple(colour), "ha": "center", "va": "center", "bbox": box, "zorder": 3}
