"""The figures of the studies of priors."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def canvas(rows: int, columns: int, height: float = 3.0, **shared: str | bool) -> tuple["Figure", np.ndarray]:
    """Return a figure and its [rows, columns] of axes. `height` is that of one row, in inches."""
    from matplotlib.figure import Figure

    figure = Figure((max(3.6 * columns, 7), height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)  # type: ignore[call-overload]


def _band(axes: "Axes", table: pd.DataFrame, title: str) -> None:
    axes.fill_between(
        table["x"], table["u_obs_low"], table["u_obs_high"], color="0.88", label="new measurement"
    )
    axes.fill_between(
        table["x"], table["u_low"], table["u_high"], color="C0", alpha=0.4, lw=0, label="95% band"
    )
    axes.plot(table["x"], table["u"], color="C0", label="mean")
    axes.plot(table["x"], table["truth"], "--", color="crimson", label="truth")
    axes.set(title=title, xlabel="x", ylim=(-1.5, 1.5))


def _map(
    axes: "Axes",
    table: pd.DataFrame,
    across: str,
    value: str,
    data: pd.DataFrame,
    limits: tuple[float, float],
) -> None:
    grid = table.pivot(index=across, columns="x", values=value)
    mesh = axes.pcolormesh(grid.columns, grid.index, grid, vmin=limits[0], vmax=limits[1], shading="nearest")
    axes.plot(data["x"], data[across], "k.", ms=4)
    axes.set(xlabel="x", ylabel=across)
    axes.figure.colorbar(mesh)


def _errors(summary: pd.DataFrame) -> "Figure":
    """Draw the median and quartiles of each case and method, beside the paper's value."""
    rows = summary.groupby(["case", "method"], sort=False).size().index
    figure, (panels,) = canvas(1, 3, 1.4 + 0.26 * len(rows), sharey=True)
    for axes, measure in zip(panels, ("squared_error", "variance", "mse"), strict=True):
        scores = summary[summary["measure"] == measure]
        y = np.arange(len(rows))
        axes.hlines(y, scores["q25"], scores["q75"])
        axes.plot(scores["median"], y, "o", label="this run")
        axes.plot(scores["paper"], y, "kx", label="paper")
        axes.set(xscale="log", xlabel=measure.replace("_", " "), ylim=(len(rows) - 0.5, -0.5))
        axes.tick_params(which="minor", labelbottom=False)
        axes.grid(axis="y", alpha=0.3)
    panels[0].set_yticks(range(len(rows)), [": ".join(row) for row in rows])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure


def _slices(groups: list[list[tuple[str, pd.DataFrame]]]) -> "Figure":
    """Draw a row of bands for each group of titled tables."""
    figure, rows = canvas(len(groups), len(groups[0]), 2.6, sharex=True, sharey=True)
    for row, group in zip(rows, groups, strict=True):
        for axes, (title, table) in zip(row, group, strict=True):
            _band(axes, table, title)
            axes.label_outer()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def _split(table: pd.DataFrame, column: str) -> dict[str, pd.DataFrame]:
    """Split a table by the values of a column, in the order of their first appearance."""
    return dict(iter(table.groupby(column, sort=False)))


def comparison(summary: pd.DataFrame, curves: pd.DataFrame) -> dict[str, "Figure"]:
    by_kind = _split(curves, "curve")
    truth, panels = canvas(1, 2)
    field_axes, slice_axes = panels[0]
    data = by_kind["data"].drop_duplicates(["x", "t"])
    _map(field_axes, by_kind["field"], "t", "u", data, (-1, 1))
    for t, table in by_kind["slices"].drop_duplicates(["x", "t"]).groupby("t"):
        slice_axes.plot(table["x"], table["truth"], label=f"t = {t:g}")
    slice_axes.set(xlabel="x", ylabel="u")
    slice_axes.legend(frameon=False)

    by_method = _split(by_kind["slices"], "method")
    groups = []
    for t in (0.67, 1.33):
        groups.append([(f"{method}, t = {t}", table[table["t"] == t]) for method, table in by_method.items()])
    return {"figure-1": truth, "figure-2": _slices(groups), "table-1": _errors(summary)}


def sensitivity(summary: pd.DataFrame, curves: pd.DataFrame) -> dict[str, "Figure"]:
    slices = curves[(curves["curve"] == "slices") & (curves["t"] == 0.67)]
    panels = [(": ".join(key), table) for key, table in slices.groupby(["case", "method"], sort=False)]
    rows_of_four = [panels[start : start + 4] for start in range(0, len(panels), 4)]
    return {"table-2": _errors(summary), "slices": _slices(rows_of_four)}


def boundary_layer(summary: pd.DataFrame, curves: pd.DataFrame) -> dict[str, "Figure"]:
    by_kind = _split(curves, "curve")
    return {
        "figure-4": _velocities(by_kind),
        "reynolds-stress": _stresses(by_kind["profile"]),
        "table-3": _errors(summary),
    }


def _velocities(by_kind: dict[str, pd.DataFrame]) -> "Figure":
    """Draw each method's velocity field above its mean profile, for the first case."""
    first_case, *_ = _split(by_kind["profile"], "case").values()
    by_method = _split(first_case, "method")
    fields = by_kind["field"]
    physics = by_kind["physics"]
    data = by_kind["data"].drop_duplicates(["x", "y"])
    low, high = fields["truth"].min(), fields["truth"].max()
    figure, (maps, profiles) = canvas(2, len(by_method))
    for map_axes, axes, (method, profile) in zip(maps, profiles, by_method.items(), strict=True):
        _map(map_axes, fields[fields["method"] == method], "y", "u", data, (low, high))
        map_axes.set_title(method)
        y = profile["y"]
        axes.fill_betweenx(
            y, profile["u_obs_low"], profile["u_obs_high"], color="0.88", label="new measurement"
        )
        axes.plot(profile["u"], y, label="mean")
        axes.plot(profile["truth"], y, "--", color="crimson", label="measured")
        axes.plot(physics["u"], physics["y"], "k:", label="the equation alone")
        axes.set(xlabel="u [m/s]", ylabel="y [m]", xlim=(low - 0.1, high + 0.1))
    profiles[0].legend(frameon=False, fontsize=8)
    return figure


def _stresses(profiles: pd.DataFrame) -> "Figure":
    """Draw each method's Reynolds stress beside the measured one, with a panel for each case."""
    figure, (panels,) = canvas(1, 2, 3.6, sharey=True)
    for axes, (case, table) in zip(panels, _split(profiles, "case").items(), strict=True):
        for method, profile in _split(table, "method").items():
            axes.plot(1e3 * profile["uv"], profile["y"], label=method)
        # Every method's profile has the same measured stress.
        axes.plot(1e3 * profile["stress"], profile["y"], "k--", label="measured")
        axes.set(title=case, xlabel="Reynolds stress [1e-3 m²/s²]")
    panels[0].set_ylabel("y [m]")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False)
    return figure
