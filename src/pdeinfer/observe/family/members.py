"""The members of the family, part by part, with their prior probabilities."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.series import Series
from pdeinfer.model.sources import StatedErrors
from pdeinfer.observe.errors.correlation import Layout
from pdeinfer.observe.errors.counts import are_counts, dispersion_of
from pdeinfer.observe.errors.cumulative import increments
from pdeinfer.observe.family.options import FAMILY
from pdeinfer.outcomes.findings import rms

_MIN_INCREMENTS = 6  # from which a running total is recognised


class Grid(NamedTuple):
    """The values that one part of the errors may have. A part that is absent has zeros."""

    values: np.ndarray  # [members, settings]
    priors: np.ndarray

    @classmethod
    def only(cls, *settings: float) -> "Grid":
        return cls(np.array([settings], float), np.ones(1))

    @classmethod
    def uniform(cls, *axes: np.ndarray | tuple[float, ...]) -> "Grid":
        values = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        return cls(values, np.full(len(values), 1 / len(values)))

    def beside(self, other: "Grid", probability: float) -> "Grid":
        """A mixture, in which this grid has that probability."""
        priors = np.append((1 - probability) * other.priors, probability * self.priors)
        return Grid(np.vstack([other.values, self.values]), priors)

    def or_absent(self, probability: float) -> "Grid":
        return self.beside(Grid.only(*np.zeros(self.values.shape[1])), probability)


def memories(series: Series, stated: float | None) -> Grid:
    """The pairs (memory, its share of the variance)."""
    is_step = ~series.is_first & (series.gaps > 0)
    if stated == 0 or not is_step.any():
        return Grid.only(0, 0)
    shares = 1 / (1 + np.array(FAMILY.nuggets))
    if stated:
        return Grid.uniform((stated,), (1.0,)).beside(Grid.uniform((stated,), shares), FAMILY.without_nugget)
    shortest = FAMILY.shortest_memory * np.median(series.gaps[is_step])
    longest = np.bincount(np.cumsum(series.is_first)[is_step], series.gaps[is_step]).max()
    fine, coarse = (
        np.geomspace(shortest, longest, 1 + math.ceil(math.log(longest / shortest, step)))
        for step in FAMILY.memory_steps
    )
    present = Grid.uniform(fine, (1.0,)).beside(Grid.uniform(coarse, shares), FAMILY.without_nugget)
    return present.or_absent(FAMILY.memory)


def offsets(series: Series, probability: float) -> Grid:
    """An offset can be told from the noise only if sensors have several rows."""
    if len(series) < 2 * (series.sensors[-1] + 1):
        return Grid.only(0)
    return Grid.uniform(FAMILY.offsets).or_absent(probability)


def windows(layout: Layout, stated: float | None) -> Grid:
    """The pairs (window, its share of the variance)."""
    if stated == 0 or layout.spacings is None:
        return Grid.only(0, 0)
    if stated:
        return Grid.uniform((stated,), FAMILY.window_shares)
    return Grid.uniform(FAMILY.windows, FAMILY.window_shares).or_absent(FAMILY.window)


def marginals(
    layout: Layout, mean: np.ndarray, stated: StatedErrors, limits: ErrorModel, leverage: float
) -> dict[ErrorModel, float]:
    """The distributions of single rows that the statement and the values allow, with their probabilities."""
    rows = layout.rows
    base = ErrorModel(below=limits.below, above=limits.above)
    has_stated_size = bool(np.any(~np.isnan(rows.sd) | rows.has_formula))
    if stated.cumulative is not None or has_stated_size or not _never_falls(layout):
        forms = {bool(stated.cumulative): 1.0}
    else:
        forms = {False: 1 - FAMILY.cumulative, True: FAMILY.cumulative}

    members = {}
    for is_cumulative, probability in forms.items():
        values, signal = rows.values, mean
        if is_cumulative:
            values, signal = increments(layout.series, values), increments(layout.series, mean)
        model = replace(base, cumulative=is_cumulative)
        if has_stated_size:
            weights = {replace(model, kind=stated.kind or "gaussian"): 1.0}
        else:
            weights = _kinds(model, values, signal, stated, leverage)
        total = sum(weights.values())
        for member, weight in weights.items():
            members[replace(member, rms_size=float(rms(member.size(signal))) or 1.0)] = (
                probability * weight / total
            )
    return members


def _never_falls(layout: Layout) -> bool:
    series, rows = layout.series, layout.rows
    is_step = ~series.is_first
    changes = increments(series, rows.values)[series.order][is_step]
    has_steps = len(changes) >= _MIN_INCREMENTS and bool(np.all(series.gaps > 0))
    return has_steps and bool(np.all(changes >= 0)) and not rows.is_censored.any()


def _kinds(
    base: ErrorModel, values: np.ndarray, signal: np.ndarray, stated: StatedErrors, leverage: float
) -> dict[ErrorModel, float]:
    weights: dict[ErrorModel, float] = {}
    is_whole = are_counts(values)
    if stated.kind in (None, "gaussian"):
        weights[base] = FAMILY.constant
        # At a whole number of zero, a density could grow without limit. Counts have a probability there.
        if signal.any() and not (is_whole and not values.all() and stated.kind is None):
            weights |= _growing(base, signal)
    # A stated offset is in the quantity's units, unless the errors are said to be log-normal.
    if stated.kind == "lognormal" or (stated.kind is None and not stated.offset and np.all(values > 0)):
        weights[replace(base, kind="lognormal")] = FAMILY.lognormal
    if stated.kind == "counts" or (stated.kind is None and is_whole):
        for variation in (0.0, *FAMILY.variations):
            model = replace(base, kind="counts", variation=variation)
            model = replace(model, dispersion=dispersion_of(values, signal, model, leverage))
            weights[model] = FAMILY.counts / 2 / (len(FAMILY.variations) if variation else 1)
    return weights


def _growing(base: ErrorModel, signal: np.ndarray) -> dict[ErrorModel, float]:
    """Floors that are far below every signal make one member."""
    typical = float(rms(signal))
    lowest = float(np.abs(signal).min()) / 3
    count = sum(len(floors) for _, floors in FAMILY.floors)
    weights: dict[ErrorModel, float] = {}
    for power, floors in FAMILY.floors:
        for floor in floors:
            model = replace(
                base, power=power, floor=typical * (floor if floor * typical > lowest else floors[-1])
            )
            weights[model] = weights.get(model, 0) + FAMILY.growing / count
    return weights
