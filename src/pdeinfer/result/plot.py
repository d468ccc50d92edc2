"""Pictures of the fields, their bands and the data."""

from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pdeinfer.errors import InputError
from pdeinfer.output import replacing
from pdeinfer.result.prediction import predictions
from pdeinfer.result.record import Record

FORMATS = (".png", ".pdf", ".svg")
_CUTS = 3
_MOST_MARKS = 2000
_MOST_ROWS = 8


def draw(record: Record) -> Figure:
    """A row for each field and each measured definition. Further coordinates are held at their middle."""
    problem = record.problem
    names = list(dict.fromkeys([*record.data.quantities, *problem.fields]))[:_MOST_ROWS]
    is_line = len(problem.coordinates) == 1
    size = (7.5 if is_line else 15, 3.9 * len(names))
    figure, rows = pyplot.subplots(
        len(names), 1 if is_line else 3, figsize=size, squeeze=False, layout="constrained"
    )
    for name, axes in zip(names, rows, strict=True):
        (_line if is_line else _plane)(record, name, *axes)
        for panel in (panel for panel in axes if panel.get_xscale() == "linear"):
            panel.locator_params(axis="x", nbins=5)
    notes = [] if record.findings.converged else ["NOT CONVERGED"]
    notes += [f"{problem.coordinates[axis]} = {_middle(record)[axis]:.4g}" for axis in _order(record)[2:]]
    if notes:
        figure.suptitle(", ".join(notes))
    return figure


def save(figure: Figure, path: str | PathLike[str]) -> None:
    if (suffix := Path(path).suffix.lower()) not in FORMATS:
        raise InputError(f"{path} does not name a picture. End it with one of {', '.join(FORMATS)}.")
    with replacing(path) as draft:
        figure.savefig(draft, format=suffix[1:], dpi=120)


def _order(record: Record) -> list[int]:
    """The coordinates, with time last."""
    return sorted(range(len(record.problem.coordinates)), key=lambda i: record.problem.coordinates[i] == "t")


def _middle(record: Record) -> np.ndarray:
    return np.mean(list(record.problem.domain.values()), axis=1)


def _label(record: Record, name: str) -> str:
    # A dollar sign would start Matplotlib's mathematics.
    unit = record.problem.units.get(name, "").replace("$", r"\$")
    return f"{name} [{unit}]" if unit else name


def _is_logarithmic(record: Record, index: int) -> bool:
    axis = record.posterior.axes[index]
    return bool(axis.layers[0]) and 0 < 100 * axis.low < axis.high


def _scale(record: Record, index: int, side: str) -> dict[str, str]:
    """The settings of a panel's x or y axis, for a coordinate."""
    scale = "log" if _is_logarithmic(record, index) else "linear"
    return {f"{side}label": _label(record, record.problem.coordinates[index]), f"{side}scale": scale}


def _ticks(record: Record, axis: int, count: int) -> np.ndarray:
    """Positions that resolve thin layers."""
    return record.posterior.axes[axis].position(np.linspace(0, 1, count))


def _marks(record: Record, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The measurements in or near the plane that is drawn, thinned to as many as can be told apart."""
    if name not in record.data.quantities:
        return np.empty((0, len(record.problem.coordinates))), np.empty(0)
    rows, spans = record.data.quantities[name], np.ptp(list(record.problem.domain.values()), axis=1)
    near = np.flatnonzero(
        (np.abs(rows.points - _middle(record)) <= 0.05 * spans)[:, _order(record)[2:]].all(axis=1)
    )
    near = np.random.default_rng(0).permutation(near)[:_MOST_MARKS]
    return rows.points[near], rows.values[near]


def _cut(record: Record, name: str, axis: int, through: np.ndarray, count: int) -> pd.DataFrame:
    points = np.tile(through, (count, 1))
    points[:, axis] = _ticks(record, axis, count)
    return predictions(record, points, [name])


def _line(record: Record, name: str, axes: Axes) -> None:
    along, table = record.problem.coordinates[0], _cut(record, name, 0, _middle(record), 600)
    x, (points, values) = table[along], _marks(record, name)
    axes.plot(x, table[name], color="C0", label="mean")
    axes.fill_between(
        x, table[f"{name}_low"], table[f"{name}_high"], color="C0", alpha=0.3, lw=0, label="95% band"
    )
    if len(values):
        bounds = table[f"{name}_obs_low"], table[f"{name}_obs_high"]
        axes.fill_between(x, *bounds, color="C0", alpha=0.12, lw=0, label="95% of new measurements")
        axes.plot(points[:, 0], values, "k.", label="data")
    axes.set(ylabel=_label(record, name), **_scale(record, 0, "x"))
    axes.legend(frameon=False)


def _plane(record: Record, name: str, field: Axes, doubt: Axes, cuts: Axes) -> None:
    first, second = _order(record)[:2]
    places, values = _marks(record, name)
    lines = np.meshgrid(_ticks(record, first, 101), _ticks(record, second, 81))
    points = np.tile(_middle(record), (lines[0].size, 1))
    points[:, first], points[:, second] = lines[0].ravel(), lines[1].ravel()
    table = predictions(record, points, [name])
    mean = table[name].to_numpy().reshape(lines[0].shape)
    width = (table[f"{name}_high"] - table[f"{name}_low"]).to_numpy().reshape(mean.shape) / 2

    size = float(np.clip(2000 / max(len(values), 1), 3, 30))
    panels = (field, mean, "viridis", "mean"), (doubt, width, "magma_r", "half-width of the 95% band")
    for axes, shown, colours, title in panels:
        axes.set(title=f"{name}: {title}", **_scale(record, first, "x"), **_scale(record, second, "y"))
        mesh = axes.pcolormesh(*lines, shown, shading="gouraud", cmap=colours, rasterized=True)
        seen = [
            np.log(x) if _is_logarithmic(record, i) else x
            for x, i in zip(lines, (first, second), strict=True)
        ]
        low, high = _limits(shown, *seen)
        mesh.set_clim(low, high)
        beyond = ("neither", "min", "max", "both")[int((shown < low).any()) + 2 * int((shown > high).any())]
        axes.figure.colorbar(mesh, label=_label(record, name), extend=beyond)
        fill = mesh.cmap(mesh.norm(values)) if axes is field and len(values) else "white"
        axes.scatter(
            places[:, first], places[:, second], size, fill, edgecolors="k", lw=size / 40, clip_on=False
        )

    # Profiles run along lines of sensors; or else in space, and the way in which the field changes most.
    few = [0 < len(set(places[:, axis])) <= min(8, len(places) / 3) for axis in (second, first)]
    change = [np.nan_to_num(np.abs(np.diff(mean, axis=k))).sum(axis=k).mean() for k in (1, 0)]
    is_first = (
        few[0] if few[0] != few[1] else record.problem.coordinates[second] == "t" or change[0] >= change[1]
    )
    _profiles(record, name, cuts, *((first, second) if is_first else (second, first)))


def _profiles(record: Record, name: str, axes: Axes, along: int, across: int) -> None:
    (places, values), names = _marks(record, name), record.problem.coordinates
    axis, shares = record.posterior.axes[across], np.linspace(0.1, 0.9, _CUTS)
    stations = (
        np.quantile(places[:, across], shares, method="nearest")
        if len(values)
        else axis.low + shares * axis.span
    )
    for index, at in enumerate(np.unique(stations)):
        through, colour = _middle(record), f"C{index}"
        through[across] = at
        cut = _cut(record, name, along, through, 300)
        near = np.abs(axis.stretched(places[:, across])[0] - axis.stretched(np.array([at]))[0]) <= 0.02
        x = cut[names[along]]
        axes.plot(x, cut[name], color=colour, label=f"{names[across]} = {at:.3g}")
        axes.fill_between(x, cut[f"{name}_low"], cut[f"{name}_high"], color=colour, alpha=0.25, lw=0)
        axes.plot(places[near, along], values[near], ".", color=colour)
    title = f"{name}: 95% bands{', with nearby data' * bool(len(values))}"
    axes.set(title=title, ylabel=_label(record, name), **_scale(record, along, "x"))
    axes.legend(frameon=False)


def _limits(shown: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Colours for all but a sliver of the area, lest a layer too thin to see take most of them."""
    areas, finite = np.gradient(x, axis=1) * np.gradient(y, axis=0), np.isfinite(shown)
    if not finite.any():
        return 0, 1
    low, high = np.quantile(shown[finite], [0.005, 0.995], weights=areas[finite], method="inverted_cdf")
    whole = shown[finite].min(), shown[finite].max()
    return (low, high) if high - low < 0.8 * (whole[1] - whole[0]) else whole
