"""What all pictures of a result share: which plane is seen, its axes and the data near it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pdeinfer.data.points import needs
from pdeinfer.data.series import Series
from pdeinfer.data.table import Readings
from pdeinfer.model import Quantity, Relation
from pdeinfer.result.figures.meshes.names import Names
from pdeinfer.result.figures.meshes.scene import MAX_ASPECT, Scene
from pdeinfer.result.figures.panel import label, set_to_scale
from pdeinfer.result.figures.sections import GridSection, MeshSection, Plane, Section
from pdeinfer.result.prediction import predictions
from pdeinfer.result.record import Record
from pdeinfer.result.residuals import Residuals
from pdeinfer.result.shape import mesh_of, placed

MAX_QUANTITIES = 8

_ANCHOR_FRACTION = 0.42  # off the middle, where symmetry often makes a field zero
_MAX_SENSOR_POSITIONS = 12  # Data with so few distinct values of a coordinate is on planes or lines.
_MAX_SCANNED_ROWS = 100_000
_MAX_MARKERS = 1500
# These distances are fractions of a coordinate's range.
_ON_CUT = 1e-9
_NEAR_PLANE = 0.05
_NEAR_LINE = 0.02
_ENOUGH_ON_CUT = 5  # With this many points on a cut, those that are only near it are not drawn.
_MAX_BOX_ASPECT = 2  # of a box that is drawn to scale


class View:
    """A record as its figures see it.

    A cut is a line or a plane parallel to the axes. It is given by the indices of the coordinates that vary
    on it, `varying`, and by a point that it passes `through`.
    """

    def __init__(self, record: Record) -> None:
        self.record = record
        self.problem = record.problem
        self.coordinates = record.problem.coordinates
        self.dimension = len(self.coordinates)
        # The indices of the coordinates, with time last.
        self.order = sorted(range(self.dimension), key=lambda axis: self.coordinates[axis] == "t")
        second = self.order[1] if self.dimension > 1 else self.order[0]
        self.plane: Plane = (self.order[0], second)
        self.axes = record.parts[0].axes
        self.spans = np.array([axis.span for axis in self.axes])

    @cached_property
    def residuals(self) -> list[Residuals]:
        return [Residuals.of(self.record, name) for name in self.record.data.quantities]

    @cached_property
    def series(self) -> dict[str, Series]:
        return {name: Series.of(self.problem, rows) for name, rows in self.record.data.quantities.items()}

    @cached_property
    def shown(self) -> list[str]:
        """The quantities to draw: unknown functions first, then measured quantities, then the rest.

        Those of time alone follow the fields, so that a logger's channels leave room for them.
        """
        measured = list(self.record.data.quantities)
        channels = [name for name in measured if self.dimension > 1 and needs(self.problem, name) == ["t"]]
        first = [name for name in measured if name not in channels]
        fields = self.problem.fields if channels else ()
        names = [*self.problem.functions, *first, *fields, *channels, *self.problem.quantities]
        return list(dict.fromkeys(names))[:MAX_QUANTITIES]

    @cached_property
    def scene(self) -> Scene | None:
        """The mesh of the first experiment, if it has one."""
        first = self.record.parts[0]
        mesh = mesh_of(first)
        return Scene(first.problem, mesh) if mesh else None

    @cached_property
    def names(self) -> Names | None:
        """The boundaries and regions of the first experiment, if it has a mesh."""
        first = self.record.parts[0]
        return Names.of(first.problem, first.data, first.findings.estimates)

    @cached_property
    def plane_predictions(self) -> tuple[Section, pd.DataFrame]:
        """A section on the plane, and the predictions there. The quantities share most of the work."""
        section = self.section(self.plane, self.anchor, 75 if self.dimension == 2 else 45)
        return section, predictions(self.record, section.points, self._mapped, section.is_inside)

    @cached_property
    def surface_predictions(self) -> pd.DataFrame:
        assert self.scene
        points = placed(self.anchor, self.problem, self.scene.surface.probes)
        return predictions(self.record, points, self._mapped, are_inside=True)

    @property
    def _mapped(self) -> list[str]:
        return [name for name in self.shown if len(self.axes_of(name)) > 1]

    @cached_property
    def anchor(self) -> np.ndarray:
        """The point that cuts pass through by default."""
        anchor = np.array([self.stations(axis, [_ANCHOR_FRACTION])[0] for axis in range(self.dimension)])
        if self.scene and self.scene.is_solid:
            anchor[self.scene.space] = self.scene.centre
        return anchor

    def axes_of(self, name: str) -> list[int]:
        """Return the indices of the coordinates that a quantity depends on."""
        return [self.coordinates.index(coordinate) for coordinate in needs(self.problem, name)]

    def evaluate(
        self, formulas: Sequence[Quantity], points: np.ndarray, are_inside: bool = False
    ) -> np.ndarray:
        """Evaluate formulas at the centre of the posterior, as [formulas, points], with NaN outside."""
        with np.errstate(all="ignore"):
            is_inside = are_inside or self.problem.extent.contains(points)
            return np.where(is_inside, self.record.posterior.centre(formulas, points), np.nan)

    def residuals_of(
        self, relations: Sequence[Relation], points: np.ndarray, are_inside: bool = False
    ) -> np.ndarray:
        """Evaluate equations as `evaluate` does quantities. They hold on the reference domain."""
        points = self.problem.to_reference(points)
        with np.errstate(all="ignore"):
            residuals = self.record.posterior.centre([relation.formula for relation in relations], points)
            return np.where(are_inside or self.problem.domain.contains(points), residuals, np.nan)

    def stations(self, axis: int, fractions: Sequence[float], name: str = "") -> np.ndarray:
        """Choose positions for cuts across one coordinate.

        They are quantiles of the measured positions if `name` was measured, or if all the data lies at a few
        positions. Otherwise they are fractions of the coordinate's range.
        """
        measured = self.record.data.quantities
        if measured:
            names = [name] if name in measured else list(measured)
            positions = np.concatenate([measured[key].points[:_MAX_SCANNED_ROWS, axis] for key in names])
            if name in measured or len(np.unique(positions)) <= _MAX_SENSOR_POSITIONS:
                return np.unique(np.quantile(positions, fractions, method="nearest"))
        return self.axes[axis].low + np.array(fractions) * self.spans[axis]

    def label(self, name: str) -> str:
        return label(self.problem, name)

    def cut_title(self, varying: Sequence[int], through: np.ndarray) -> str:
        """Return the end of a title, such as " at t = 0.5", with the coordinates that a cut holds fixed."""
        fixed = [
            f"{self.coordinates[axis]} = {through[axis]:.3g}" for axis in self.order if axis not in varying
        ]
        return f" at {', '.join(fixed)}" if fixed else ""

    def is_logarithmic(self, index: int) -> bool:
        """Return whether a coordinate has a boundary layer at its low end, and spans over two decades."""
        axis = self.axes[index]
        return bool(axis.layers[0]) and 0 < 100 * axis.low < axis.high

    def set_axis(self, axes: Axes, index: int, side: str = "x", is_logarithmic: bool = False) -> None:
        scale = "log" if is_logarithmic or self.is_logarithmic(index) else "linear"
        axes.set(**{f"{side}label": self.label(self.coordinates[index]), f"{side}scale": scale})
        if scale == "linear":
            # A cut through a solid may be narrow, and then has no room for a power of ten beside its label.
            is_cut = self.scene and self.scene.is_solid and index in self.scene.space
            axes.locator_params(axis=side, nbins=3 if is_cut else 4)  # type: ignore[arg-type]
            axes.ticklabel_format(axis=side, scilimits=(-4 if is_cut else -2, 5))  # type: ignore[arg-type]

    def line(self, index: int, through: np.ndarray, count: int) -> np.ndarray:
        """Return points along one coordinate that resolve thin layers, and lie on both sides of each jump."""
        points = np.tile(through, (count, 1))
        points[:, index] = self.axes[index].line(count)
        return points

    def section(self, plane: Plane, through: np.ndarray, side: int = 75) -> Section:
        """Return the mesh on a plane, or else the tensor product of two lines of `side` points."""
        if self.scene:
            space = self.scene.space
            columns = space.index(plane[0]), space.index(plane[1])
            cut = self.scene.cut(columns, through[space])
            return MeshSection(plane, placed(through, self.problem, cut.probes), cut, cut.nodes[:, columns])
        horizontal, vertical = plane
        grid = np.tile(self.line(horizontal, through, side), (side, 1, 1))
        grid[..., vertical] = self.line(vertical, through, side)[:, vertical, None]
        x, y = (np.log(grid[..., axis]) if self.is_logarithmic(axis) else grid[..., axis] for axis in plane)
        areas = np.gradient(x, axis=1) * np.gradient(y, axis=0)
        return GridSection(plane, grid, areas.ravel(), self.problem.extent)

    def is_near(self, points: np.ndarray, varying: Sequence[int], through: np.ndarray) -> np.ndarray:
        """Mark the points that lie on a cut if several do, and otherwise those that are close to it."""
        distances = np.zeros(len(points))
        for index in set(self.order) - set(varying):
            stretched = self.axes[index].stretched(np.append(points[:, index], through[index]))[0]
            distances = np.maximum(distances, np.abs(stretched[:-1] - stretched[-1]))
        is_on_cut = distances <= _ON_CUT
        if is_on_cut.sum() >= _ENOUGH_ON_CUT:
            return is_on_cut
        return distances <= (_NEAR_LINE if len(varying) == 1 else _NEAR_PLANE)

    def data_near(
        self, name: str, varying: Sequence[int], through: np.ndarray, limit: int = _MAX_MARKERS
    ) -> Readings:
        """Return the measurements near a cut, thinned at random to at most `limit`."""
        no_rows = Readings(np.empty((0, self.dimension)), np.empty(0), np.empty(0))
        rows = self.record.data.quantities.get(name, no_rows)
        near = np.flatnonzero(self.is_near(rows.points, varying, through))
        return rows.where(np.random.default_rng(0).permutation(near)[:limit])

    def outliers_near(
        self, name: str, varying: Sequence[int], through: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the points and the values of the outliers near a cut."""
        outliers = [outlier for outlier in self.record.findings.set_aside if outlier.quantity == name]
        points = np.reshape([outlier.point for outlier in outliers], (-1, self.dimension))
        values = np.array([outlier.value for outlier in outliers])
        near = np.flatnonzero(self.is_near(points, varying, through))[:_MAX_MARKERS]
        return points[near], values[near]

    def set_plane(self, axes: Axes, plane: Plane) -> None:
        """Label and limit both axes."""
        names = [self.coordinates[index] for index in plane]
        for index, name, side in zip(plane, names, "xy", strict=True):
            self.set_axis(axes, index, side)
            axes.set(**{f"{side}lim": self.problem.extent[name]})
        if self.is_to_scale(plane):
            set_to_scale(axes, self.aspect_ratio(plane))

    def aspect_ratio(self, plane: Plane) -> float:
        return self.spans[plane[0]] / self.spans[plane[1]]

    def is_to_scale(self, plane: Plane) -> bool:
        """A plane in space is drawn to scale if it is roughly square, or has a mesh and is no thin strip."""
        names = [self.coordinates[index] for index in plane]
        units = {self.problem.units.get(name) for name in names}
        is_space = "t" not in names and len(units - {None} if self.scene else units) <= 1
        is_linear = not any(map(self.is_logarithmic, plane))
        limit = MAX_ASPECT if self.scene else _MAX_BOX_ASPECT
        return is_space and is_linear and 1 / limit < self.aspect_ratio(plane) < limit
