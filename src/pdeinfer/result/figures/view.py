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
from pdeinfer.data.table import Readings
from pdeinfer.model import Quantity
from pdeinfer.model.experiments import declared
from pdeinfer.model.holes import are_open
from pdeinfer.result.prediction import predictions
from pdeinfer.result.record import Record
from pdeinfer.result.residuals import Residuals

MOST_QUANTITIES = 8
WIDTH = 13.0  # inches
_FEW = 12  # distinct values of a coordinate, which then are planes or lines of sensors
_NEAR = 0.05  # of a coordinate's range

Plane = tuple[int, int]


@dataclass(frozen=True)
class Panel:
    caption: str
    size: tuple[float, float]
    draw: Callable[[FigureBase], None]


class View:
    def __init__(self, record: Record) -> None:
        self.record, self.problem = record, record.problem
        self.names = names = record.problem.coordinates
        self.order = sorted(range(len(names)), key=lambda axis: names[axis] == "t")  # time comes last
        self.plane: Plane = self.order[0], self.order[1 % len(names)]
        self.axes = record.posteriors[0].axes
        self.spans = np.array([axis.span for axis in self.axes])

    @cached_property
    def residuals(self) -> list[Residuals]:
        return [Residuals.of(self.record, name) for name in self.record.data.quantities]

    @cached_property
    def shown(self) -> list[str]:
        return list(
            dict.fromkeys([*self.problem.functions, *self.record.data.quantities, *self.problem.quantities])
        )[:MOST_QUANTITIES]

    @cached_property
    def mapped(self) -> tuple[np.ndarray, pd.DataFrame]:
        """A `grid` on the plane, and the predictions there. The quantities share most of the work."""
        points = self.grid(self.plane, self.through, 75 if len(self.names) == 2 else 45)
        names = [name for name in self.shown if len(self.axes_of(name)) > 1]
        return points, predictions(self.record, points.reshape(-1, len(self.names)), names)

    def axes_of(self, name: str) -> list[int]:
        """Those that a quantity varies along."""
        return [self.names.index(own) for own in needs(self.problem, name)]

    def centre(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """With no value in a hole."""
        points = points.reshape(-1, len(self.names))
        with np.errstate(all="ignore"):
            return np.where(
                are_open(self.problem.holes, points), self.record.posterior.centre(formulas, points), np.nan
            )

    @cached_property
    def through(self) -> np.ndarray:
        """The point that cuts pass through. It is off the middle, where symmetry often makes a field zero."""
        return np.array([self.stations(axis, [0.42])[0] for axis in range(len(self.names))])

    def stations(self, axis: int, shares: Sequence[float], name: str = "") -> np.ndarray:
        """Positions along a coordinate: where there are measurements, if there are any."""
        measured = self.record.data.quantities
        lines = [measured[own].points[:100_000, axis] for own in ([name] if name in measured else measured)]
        if lines and (name in measured or len(np.unique(np.concatenate(lines))) <= _FEW):
            return np.unique(np.quantile(np.concatenate(lines), shares, method="nearest"))
        return self.axes[axis].low + np.array(shares) * self.spans[axis]

    def label(self, name: str) -> str:
        unit = self.problem.units.get(declared(name), "")[:40]
        return plain(f"{name} [{unit}]" if unit else name)

    def held(self, shown: Sequence[int], through: np.ndarray) -> str:
        """For a title: where the other coordinates are."""
        others = ", ".join(f"{self.names[i]} = {through[i]:.3g}" for i in self.order if i not in shown)
        return f" at {others}" if others else ""

    def is_logarithmic(self, index: int) -> bool:
        axis = self.axes[index]
        return bool(axis.layers[0]) and 0 < 100 * axis.low < axis.high

    def set_axis(self, axes: Axes, index: int, side: str = "x") -> None:
        scale = "log" if self.is_logarithmic(index) else "linear"
        axes.set(**{f"{side}label": self.label(self.names[index]), f"{side}scale": scale})
        if scale == "linear":
            axes.locator_params(axis=side, nbins=4)  # type: ignore[arg-type]
            axes.ticklabel_format(axis=side, scilimits=(-2, 5))  # type: ignore[arg-type]

    def line(self, axis: int, through: np.ndarray, count: int) -> np.ndarray:
        """Points along one coordinate that resolve thin layers, and lie on both sides of each jump."""
        points, own = np.tile(through, (count, 1)), self.axes[axis]
        sides = np.add.outer(own.cuts[: count // 4], [0, 1e-9 * own.span]).ravel().clip(max=own.high)
        points[:, axis] = np.sort(np.append(own.position(np.linspace(0, 1, count - len(sides))), sides))
        return points

    def grid(self, plane: Plane, through: np.ndarray, side: int = 75) -> np.ndarray:
        """[side, side, coordinates]"""
        points = np.tile(self.line(plane[0], through, side), (side, 1, 1))
        points[..., plane[1]] = self.line(plane[1], through, side)[:, plane[1], None]
        return points

    def is_near(self, points: np.ndarray, shown: Sequence[int], through: np.ndarray) -> np.ndarray:
        """Where points lie on a cut, if several do, and else close to it."""
        gaps = np.zeros(len(points))
        for index in set(self.order) - set(shown):
            stretched = self.axes[index].stretched(np.append(points[:, index], through[index]))[0]
            gaps = np.maximum(gaps, np.abs(stretched[:-1] - stretched[-1]))
        return gaps <= (1e-9 if np.sum(gaps <= 1e-9) >= 5 else _NEAR / (2.5 if len(shown) == 1 else 1))

    def marks(self, name: str, shown: Sequence[int], through: np.ndarray, most: int = 1500) -> Readings:
        """The measurements near a cut, thinned to as many as can be told apart."""
        nothing = Readings(np.empty((0, len(self.names))), np.empty(0), np.empty(0))
        rows = self.record.data.quantities.get(name, nothing)
        near = np.flatnonzero(self.is_near(rows.points, shown, through))
        return rows.where(np.random.default_rng(0).permutation(near)[:most])

    def wild(self, name: str, shown: Sequence[int], through: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points and values near a cut that were set aside."""
        rows = [(*wild.point, wild.value) for wild in self.record.findings.set_aside if wild.quantity == name]
        table = np.reshape(rows, (-1, len(self.names) + 1))
        table = table[self.is_near(table[:, :-1], shown, through)][:1500]
        return table[:, :-1], table[:, -1]

    def set_plane(self, axes: Axes, plane: Plane) -> None:
        for index, side in zip(plane, "xy", strict=True):
            self.set_axis(axes, index, side)
            axes.set(**{f"{side}lim": self.problem.domain[self.names[index]]})
        units = {self.problem.units.get(self.names[index]) for index in plane}
        is_space = "t" not in (self.names[index] for index in plane) and len(units) == 1
        if (
            is_space
            and 0.5 < np.divide(*self.spans[list(plane)]) < 2
            and not any(map(self.is_logarithmic, plane))
        ):
            axes.set_aspect("equal")

    def _cover_holes(self, axes: Axes, plane: Plane, through: np.ndarray) -> None:
        fine = self.grid(plane, through, 300)
        levels = np.min(
            [hole.level(fine.reshape(-1, len(self.names)), {}) for hole in self.problem.holes], axis=0
        )
        if levels.min() < 0:
            x, y = fine[..., plane[0]], fine[..., plane[1]]
            axes.contourf(x, y, levels.reshape(x.shape), [-np.inf, 0], colors="0.85", zorder=1.5)

    def map(self, axes: Axes, plane: Plane, points: np.ndarray, values: np.ndarray, colours: str) -> QuadMesh:
        """`points` are a `grid`. Signed colours, "RdBu_r", have white at zero."""
        x, y, values = points[..., plane[0]], points[..., plane[1]], values.reshape(points.shape[:2])
        self.set_plane(axes, plane)
        seen = [np.log(own) if self.is_logarithmic(i) else own for own, i in zip((x, y), plane, strict=True)]
        low, high = _limits(values, *seen)
        low, high = (-max(-low, high), max(-low, high)) if colours == "RdBu_r" else (low, high)
        if self.problem.holes and np.isfinite(values).any():
            # The colours run on under the hole, so that its rim is sharp.
            values = values[tuple(distance_transform_edt(np.isnan(values), return_indices=True)[1])]
            self._cover_holes(axes, plane, points[0, 0])
        mesh = axes.pcolormesh(
            x, y, values, shading="gouraud", cmap=colours, vmin=low, vmax=high, rasterized=True
        )
        beyond = ("neither", "min", "max", "both")[int((values < low).any()) + 2 * int((values > high).any())]
        colour_bar(axes, mesh, beyond)
        return mesh


def plain(text: str) -> str:
    """A dollar sign would start Matplotlib's mathematics."""
    return text.replace("$", r"\$")


def colour_bar(axes: Axes, colours: ScalarMappable, beyond: str = "neither") -> None:
    """As high as the map, whatever its shape."""
    bar = axes.figure.colorbar(colours, cax=axes.inset_axes((1.03, 0, 0.04, 1)), extend=beyond)
    bar.ax.ticklabel_format(axis="y", scilimits=(-3, 4))


def _limits(shown: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Colours for all but a sliver of the area, lest a layer too thin to see take most of them."""
    areas, finite = np.gradient(x, axis=1) * np.gradient(y, axis=0), np.isfinite(shown)
    if not finite.any():
        return 0, 1
    low, high = np.quantile(shown[finite], [0.002, 0.998], weights=areas[finite], method="inverted_cdf")
    whole = shown[finite].min(), shown[finite].max()
    return (low, high) if high - low < 0.7 * (whole[1] - whole[0]) else whole
