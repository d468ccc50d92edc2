"""What all pictures of a result share: which plane is seen, its axes, its maps and the data near it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import QuadMesh
from matplotlib.figure import FigureBase
from scipy.ndimage import distance_transform_edt

from pdeinfer.data.points import needs
from pdeinfer.data.series import Series
from pdeinfer.data.table import Readings
from pdeinfer.model import Quantity, Relation
from pdeinfer.model.experiments import declared
from pdeinfer.result.prediction import predictions
from pdeinfer.result.record import Record
from pdeinfer.result.residuals import Residuals

MAX_QUANTITIES = 8
WIDTH = 13.0  # inches
SIGNED_COLOURS = "RdBu_r"  # This colour map is centred, so that zero is white.

_ANCHOR_FRACTION = 0.42  # off the middle, where symmetry often makes a field zero
_MAX_SENSOR_POSITIONS = 12  # Data with so few distinct values of a coordinate is on planes or lines.
_MAX_SCANNED_ROWS = 100_000
_MAX_MARKERS = 1500
# These distances are fractions of a coordinate's range.
_ON_CUT = 1e-9
_NEAR_PLANE = 0.05
_NEAR_LINE = 0.02
_ENOUGH_ON_CUT = 5  # With this many points on a cut, those that are only near it are not drawn.
_COLOUR_QUANTILES = (0.002, 0.998)  # by area
_CLIPPED_RANGE = 0.7  # The colours are clipped to those quantiles if they span less than this of the range.

Plane = tuple[int, int]  # the indices of the horizontal and the vertical coordinate


@dataclass(frozen=True)
class Panel:
    caption: str
    size: tuple[float, float]  # width and height, in inches
    draw: Callable[[FigureBase], None]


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
    def plane_predictions(self) -> tuple[np.ndarray, pd.DataFrame]:
        """A `grid` on the plane, and the predictions there. The quantities share most of the work."""
        points = self.grid(self.plane, self.anchor, 75 if self.dimension == 2 else 45)
        names = [name for name in self.shown if len(self.axes_of(name)) > 1]
        return points, predictions(self.record, points.reshape(-1, self.dimension), names)

    @cached_property
    def anchor(self) -> np.ndarray:
        """The point that cuts pass through by default."""
        return np.array([self.stations(axis, [_ANCHOR_FRACTION])[0] for axis in range(self.dimension)])

    def axes_of(self, name: str) -> list[int]:
        """Return the indices of the coordinates that a quantity depends on."""
        return [self.coordinates.index(coordinate) for coordinate in needs(self.problem, name)]

    def evaluate(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """Evaluate formulas at the centre of the posterior, as [formulas, points], with NaN outside."""
        points = points.reshape(-1, self.dimension)
        with np.errstate(all="ignore"):
            is_inside = self.problem.extent.contains(points)
            return np.where(is_inside, self.record.posterior.centre(formulas, points), np.nan)

    def residuals_of(self, relations: Sequence[Relation], points: np.ndarray) -> np.ndarray:
        """Evaluate equations as `evaluate` does quantities. They hold on the reference domain."""
        points = self.problem.to_reference(points.reshape(-1, self.dimension))
        with np.errstate(all="ignore"):
            residuals = self.record.posterior.centre([relation.formula for relation in relations], points)
            return np.where(self.problem.domain.contains(points), residuals, np.nan)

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
        unit = self.problem.units.get(declared(name), "")[:40]
        return escaped(f"{name} [{unit}]" if unit else name)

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
            axes.locator_params(axis=side, nbins=4)  # type: ignore[arg-type]
            axes.ticklabel_format(axis=side, scilimits=(-2, 5))  # type: ignore[arg-type]

    def line(self, index: int, through: np.ndarray, count: int) -> np.ndarray:
        """Return points along one coordinate that resolve thin layers, and lie on both sides of each jump."""
        points = np.tile(through, (count, 1))
        points[:, index] = self.axes[index].line(count)
        return points

    def grid(self, plane: Plane, through: np.ndarray, side: int = 75) -> np.ndarray:
        """Return the tensor product of two lines, as [side, side, coordinates]."""
        horizontal, vertical = plane
        points = np.tile(self.line(horizontal, through, side), (side, 1, 1))
        points[..., vertical] = self.line(vertical, through, side)[:, vertical, None]
        return points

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
        """Label and limit both axes. A plane in space that is roughly square is drawn to scale."""
        names = [self.coordinates[index] for index in plane]
        for index, name, side in zip(plane, names, "xy", strict=True):
            self.set_axis(axes, index, side)
            axes.set(**{f"{side}lim": self.problem.extent[name]})
        units = {self.problem.units.get(name) for name in names}
        is_space = "t" not in names and len(units) == 1
        is_linear = not any(map(self.is_logarithmic, plane))
        aspect_ratio = self.spans[plane[0]] / self.spans[plane[1]]
        if is_space and is_linear and 0.5 < aspect_ratio < 2:
            axes.set_aspect("equal")

    def _cover_outside(self, axes: Axes, plane: Plane, through: np.ndarray) -> None:
        """Paint grey what is not in the domain."""
        fine = self.grid(plane, through, 300)
        points = fine.reshape(-1, self.dimension)
        levels = self.problem.domain.level(points)
        if levels.min() < 0:
            x, y = fine[..., plane[0]], fine[..., plane[1]]
            axes.contourf(x, y, levels.reshape(x.shape), [-np.inf, 0], colors="0.85", zorder=1.5)

    def draw_map(
        self, axes: Axes, plane: Plane, points: np.ndarray, values: np.ndarray, colours: str
    ) -> QuadMesh:
        """Draw values on a `grid` of points, in the colour map `colours`, with a colour bar."""
        x, y = points[..., plane[0]], points[..., plane[1]]
        values = values.reshape(x.shape)
        self.set_plane(axes, plane)
        drawn_x = np.log(x) if self.is_logarithmic(plane[0]) else x
        drawn_y = np.log(y) if self.is_logarithmic(plane[1]) else y
        low, high = _colour_limits(values, drawn_x, drawn_y)
        if colours == SIGNED_COLOURS:
            high = max(-low, high)
            low = -high
        if not self.problem.domain.is_box and np.isfinite(values).any():
            # The nearest colours run on under the grey, so that the boundary is sharp.
            _, nearest = distance_transform_edt(np.isnan(values), return_indices=True)
            values = values[tuple(nearest)]
            self._cover_outside(axes, plane, points[0, 0])
        mesh = axes.pcolormesh(
            x, y, values, shading="gouraud", cmap=colours, vmin=low, vmax=high, rasterized=True
        )
        colour_bar(axes, mesh, _clipped_ends(values, low, high))
        return mesh


def escaped(text: str) -> str:
    """Escape dollar signs, which would start Matplotlib's mathematics."""
    return text.replace("$", r"\$")


def colour_bar(axes: Axes, colours: ScalarMappable, extend: str = "neither") -> None:
    """Add a colour bar as high as the map, whatever its shape."""
    bar = axes.figure.colorbar(colours, cax=axes.inset_axes((1.03, 0, 0.04, 1)), extend=extend)
    bar.ax.ticklabel_format(axis="y", scilimits=(-3, 4))


def _clipped_ends(values: np.ndarray, low: float, high: float) -> str:
    """Name the ends of the colour bar that some values exceed, as Matplotlib's `extend` does."""
    is_below = (values < low).any()
    is_above = (values > high).any()
    if is_below and is_above:
        return "both"
    if is_below:
        return "min"
    return "max" if is_above else "neither"


def _colour_limits(values: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Return the range of the colours. A layer too thin to see is clipped if it would take much of it."""
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return 0, 1
    areas = np.gradient(x, axis=1) * np.gradient(y, axis=0)
    finite = values[is_finite]
    low, high = np.quantile(finite, _COLOUR_QUANTILES, weights=areas[is_finite], method="inverted_cdf")
    if high - low < _CLIPPED_RANGE * np.ptp(finite):
        return low, high
    return finite.min(), finite.max()
