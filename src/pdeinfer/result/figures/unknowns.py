"""Figures of each unknown's profile likelihood, and of their correlations."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import LogLocator, NullFormatter

from pdeinfer.model.experiments import declared
from pdeinfer.observe.likelihood import Z95
from pdeinfer.result.figures.panel import SIGNED_COLOURS, WIDTH, Panel, escaped
from pdeinfer.result.figures.view import View

_MAX_UNKNOWNS = 12
_COLUMNS = 3
_EXTRAPOLATION = 1.4  # A curve runs on to this multiple of its last point's distance from the estimate.


def panels(view: View) -> list[Panel]:
    names = [name for name, estimate in view.record.findings.unknowns.items() if not math.isnan(estimate.sd)]
    # Those that all experiments share come first.
    names = sorted(names, key=lambda name: name != declared(name))[:_MAX_UNKNOWNS]
    if not names:
        return []
    caption = (
        "How much worse the fit is when one unknown is held and the others are fitted again. "
        "The interval ends at the dashed line. Dots are fits that were made, and a curve without them is "
        "the Gaussian approximation."
    )
    width = WIDTH * min(len(names) + 0.5, _COLUMNS) / _COLUMNS
    height = 3.0 * math.ceil(len(names) / _COLUMNS)
    panels = [Panel(caption, (width, height), partial(_draw_profiles, view, names))]
    if len(names) > 1:
        caption = "Correlations. Near 1 or -1, the data fixes a combination of the two better than either."
        size = (2.6 + 0.6 * len(names), 1.6 + 0.6 * len(names))
        panels.append(Panel(caption, size, partial(_draw_correlations, view, names)))
    return panels


def _draw_profiles(view: View, names: list[str], figure: FigureBase) -> None:
    subplots = figure.subplots(math.ceil(len(names) / _COLUMNS), min(len(names), _COLUMNS), squeeze=False)
    for axes, name in zip(subplots.flat, names, strict=False):
        _draw_profile(view, name, axes)
    for axes in subplots.flat[len(names) :]:
        axes.remove()


def _draw_profile(view: View, name: str, axes: Axes) -> None:
    """Draw the deviance against one unknown: as it was profiled, or else through its interval's ends."""
    findings = view.record.findings
    estimate = findings.unknowns[name]
    bounds = (view.problem.unknowns | view.problem.noise_unknowns)[name]
    profile = findings.profiles.get(name, ())
    deviance_at = {estimate.estimate: 0.0}
    if profile:
        deviance_at.update(profile)
    else:
        for end in (estimate.low, estimate.high):
            if bounds.low < end < bounds.high and end != estimate.estimate:
                deviance_at[end] = Z95**2
    values, deviances = np.transpose(sorted(deviance_at.items()))

    axes.set(xlabel=view.label(name), ylabel="rise in -2 log likelihood", ylim=(0, 8))
    axes.axhline(Z95**2, color="k", ls="--", lw=0.8)
    axes.set_title(
        "not identified" if findings.converged and not estimate.identified else "", color="crimson"
    )
    if len(values) == 1:
        # The likelihood is flat.
        axes.axhline(0.05, lw=2)
        axes.set_xticks([])
        return

    is_logarithmic = bounds.low >= 0 and values[0] > 0
    x, y = _interpolate_profile(values, deviances, estimate.estimate, is_logarithmic)
    is_within_bounds = (bounds.low <= x) & (x <= bounds.high)
    axes.plot(x, np.where(is_within_bounds, y, np.nan))
    if profile:
        axes.plot(values, deviances, "o", color="C0", ms=4)
    axes.axvspan(max(estimate.low, x[0]), min(estimate.high, x[-1]), alpha=0.12, lw=0)
    if is_logarithmic and values[-1] > 10 * values[0]:
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(numticks=6), minor_formatter=NullFormatter())
    else:
        axes.locator_params(axis="x", nbins=4)
        axes.ticklabel_format(axis="x", scilimits=(-3, 4))


def _interpolate_profile(
    values: np.ndarray, deviances: np.ndarray, estimate: float, is_logarithmic: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return a curve through the profile, by linear interpolation of the signed root of the deviance.

    That root is nearly linear in the transformed parameter: the logarithm of a positive unknown.
    """
    transformed = np.log(values) if is_logarithmic else values
    signed_roots = np.sign(values - estimate) * np.sqrt(deviances)
    transformed = _extrapolated(transformed, centre=transformed[values == estimate][0])
    signed_roots = _extrapolated(signed_roots, centre=0.0)
    grid = np.linspace(transformed[0], transformed[-1], 200)
    x = np.exp(grid) if is_logarithmic else grid
    return x, np.interp(grid, transformed, signed_roots) ** 2


def _extrapolated(values: np.ndarray, centre: float) -> np.ndarray:
    """Add a value beyond each end."""
    before = centre + _EXTRAPOLATION * (values[0] - centre)
    after = centre + _EXTRAPOLATION * (values[-1] - centre)
    return np.concatenate([[before], values, [after]])


def _draw_correlations(view: View, names: list[str], figure: FigureBase) -> None:
    findings = view.record.findings
    all_names = list(findings.unknowns)
    indices = [all_names.index(name) for name in names]
    matrix = np.array(findings.correlations)[np.ix_(indices, indices)]
    axes = figure.subplots()
    axes.imshow(matrix, SIGNED_COLOURS, vmin=-1, vmax=1)
    for (row, column), value in np.ndenumerate(matrix):
        colour = "w" if abs(value) > 0.6 else "k"
        axes.text(column, row, f"{value:.2f}", ha="center", va="center", color=colour)
    labels = [escaped(name) for name in names]
    axes.set_xticks(range(len(names)), labels, rotation=30, ha="right")
    axes.set_yticks(range(len(names)), labels)
