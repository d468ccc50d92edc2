"""The likelihood along each unknown, and their correlations."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase
from matplotlib.ticker import LogLocator, NullFormatter

from pdeinfer.model.experiments import declared
from pdeinfer.observe.likelihood import Z95
from pdeinfer.result.figures.view import WIDTH, Panel, View, plain

MOST_UNKNOWNS = 12
_ACROSS = 3


def panels(view: View) -> list[Panel]:
    names = [name for name, found in view.record.findings.unknowns.items() if not math.isnan(found.sd)]
    # Those that all experiments share come first.
    names = sorted(names, key=lambda name: name != declared(name))[:MOST_UNKNOWNS]
    caption = (
        "How much worse the fit is when one unknown is held and the others are fitted again. "
        "The interval ends at the dashed line. Dots are fits that were made, and a curve without them is "
        "the Gaussian approximation."
    )
    size = WIDTH * min(len(names) + 0.5, _ACROSS) / _ACROSS, 3.0 * math.ceil(len(names) / _ACROSS)
    found = [Panel(caption, size, partial(_profiles, view, names))] if names else []
    if len(names) > 1:
        caption = "Correlations. Near 1 or -1, the data fixes a combination of the two better than either."
        found.append(
            Panel(caption, (2.6 + 0.6 * len(names), 1.6 + 0.6 * len(names)), partial(_matrix, view, names))
        )
    return found


def _profiles(view: View, names: list[str], figure: FigureBase) -> None:
    places = figure.subplots(math.ceil(len(names) / _ACROSS), min(len(names), _ACROSS), squeeze=False)
    for axes, name in zip(places.flat, names, strict=False):
        _profile(view, name, axes)
    for axes in places.flat[len(names) :]:
        axes.remove()


def _profile(view: View, name: str, axes: Axes) -> None:
    findings, bounds = view.record.findings, (view.problem.unknowns | view.problem.noise_unknowns)[name]
    found, traced = findings.unknowns[name], findings.profiles.get(name, ())
    ends = [
        end for end in (found.low, found.high) if bounds.low < end < bounds.high and end != found.estimate
    ]
    x, deviance = np.transpose(
        sorted({found.estimate: 0, **dict(traced or [(end, Z95**2) for end in ends])}.items())
    )
    axes.set(xlabel=view.label(name), ylabel="rise in -2 log likelihood", ylim=(0, 8))
    axes.axhline(Z95**2, color="k", ls="--", lw=0.8)
    axes.set_title("" if found.identified or not findings.converged else "not identified", color="crimson")
    if len(x) == 1:
        axes.axhline(0.05, lw=2)
        axes.set_xticks([])
        return
    # The signed root is nearly straight in the coordinate that was fitted.
    is_logarithmic = bounds.low >= 0 and x[0] > 0
    z, roots = np.log(x) if is_logarithmic else x, np.sign(x - found.estimate) * np.sqrt(deviance)
    # The curve runs on a little beyond its last points.
    centre = z[x == found.estimate]
    z, roots = (
        np.r_[mid + 1.4 * (own[:1] - mid), own, mid + 1.4 * (own[-1:] - mid)]
        for own, mid in ((z, centre), (roots, 0))
    )
    line = np.linspace(z[0], z[-1], 200)
    curve = np.exp(line) if is_logarithmic else line
    axes.plot(
        curve,
        np.where((bounds.low <= curve) & (curve <= bounds.high), np.interp(line, z, roots) ** 2, np.nan),
    )
    axes.plot(x[: len(x) * bool(traced)], deviance[: len(x) * bool(traced)], "o", color="C0", ms=4)
    axes.axvspan(max(found.low, curve[0]), min(found.high, curve[-1]), alpha=0.12, lw=0)
    if is_logarithmic and x[-1] > 10 * x[0]:
        axes.set_xscale("log")
        axes.xaxis.set(major_locator=LogLocator(numticks=6), minor_formatter=NullFormatter())
    else:
        axes.locator_params(axis="x", nbins=4)
        axes.ticklabel_format(axis="x", scilimits=(-3, 4))


def _matrix(view: View, names: list[str], figure: FigureBase) -> None:
    own = list(map(list(view.record.findings.unknowns).index, names))
    axes, matrix = figure.subplots(), np.array(view.record.findings.correlations)[np.ix_(own, own)]
    axes.imshow(matrix, "RdBu_r", vmin=-1, vmax=1)
    for (row, column), value in np.ndenumerate(matrix):
        axes.text(
            column, row, f"{value:.2f}", ha="center", va="center", color="w" if abs(value) > 0.6 else "k"
        )
    axes.set_xticks(range(len(names)), map(plain, names), rotation=30, ha="right")
    axes.set_yticks(range(len(names)), map(plain, names))
