"""The members of the family, part by part, with their prior probabilities."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.series import Series
from pdeinfer.data.table import Readings
from pdeinfer.model import Problem
from pdeinfer.model.sources import StatedErrors
from pdeinfer.observe.errors.correlation import Layout
from pdeinfer.observe.errors.counts import are_counts, dispersion_of
from pdeinfer.observe.errors.cumulative import increments
from pdeinfer.observe.family.options import FAMILY
from pdeinfer.outcomes.findings import rms

_MIN_SMOOTH_GAP = 1e-2  # of the usual gap. Closer rows would cost the smooth kernel its digits.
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
    """The triples (memory, its share of the variance, 1 if it is smooth)."""
    is_step = ~series.is_first & (series.gaps > 0)
    if stated == 0 or not is_step.any():
        return Grid.only(0, 0, 0)
    gap = np.median(series.gaps[is_step])
    span = np.bincount(np.cumsum(series.is_first)[is_step], series.gaps[is_step]).max()

    def times(shortest: float, longest: float, step: float) -> np.ndarray:
        count = 1 + math.ceil(math.log(longest / shortest, step))
        return np.array([stated]) if stated else np.geomspace(shortest, longest, count)

    fine, coarse = (times(FAMILY.shortest_memory * gap, span, step) for step in FAMILY.memory_steps)
    alone = Grid.uniform(fine, (1.0,), (0,))
    grid = alone.beside(Grid.uniform(coarse, FAMILY.memory_shares, (0,)), FAMILY.without_nugget)
    longest_smooth = np.min(np.multiply(FAMILY.longest_smooth, [gap, span, series.gaps[is_step].sum()]))
    if longest_smooth > max(gap, stated or 0) and series.gaps.min() > _MIN_SMOOTH_GAP * gap:
        smooth = Grid.uniform(times(gap, longest_smooth, FAMILY.smooth_step), FAMILY.smooth_shares, (1,))
        grid = smooth.beside(grid, FAMILY.smooth)
    return grid if stated else grid.or_absent(FAMILY.memory)


def as_noise(series: Series, memories: Grid) -> np.ndarray:
    """For each member, how plausible it is as noise rather than as the trace of a model error.

    A memory that is a good part of the record has seen too few ups and downs to be told from a trend.
    """
    gaps = series.gaps[~series.is_first]
    if not gaps.any():
        return np.ones(len(memories.priors))
    memory, share, _ = memories.values.T
    share_of_span = np.where(share > FAMILY.dominant_share, *FAMILY.long_shares_of_span)
    long = np.maximum(FAMILY.long_gaps * np.median(gaps), share_of_span * np.ptp(series.times))
    return np.maximum(1 / (1 + (memory / long) ** 4), FAMILY.long_as_noise)


def offsets(series: Series, probability: float) -> Grid:
    """An offset can be told from the noise only if sensors have several rows."""
    if not probability or len(series) < 2 * (series.sensors[-1] + 1):
        return Grid.only(0)
    return Grid.uniform(FAMILY.offsets).or_absent(probability)


def windows(layout: Layout, stated: float | None) -> Grid:
    """The pairs (window, its share of the variance)."""
    if stated == 0 or layout.spacings is None:
        return Grid.only(0, 0)
    if stated:
        return Grid.uniform((stated,), FAMILY.window_shares)
    return Grid.uniform(FAMILY.windows, FAMILY.window_shares).or_absent(FAMILY.window)


class Values(NamedTuple):
    """What all the values of a quantity, or all their increments, have in common."""

    are_positive: bool
    are_counts: bool

    @classmethod
    def of(cls, values: np.ndarray) -> "Values":
        return cls(bool(np.all(values > 0)), are_counts(values))


def possible_forms(
    problem: Problem, channels: Sequence[Readings], stated: StatedErrors
) -> dict[bool, Values]:
    """Whether the rows may be plain readings or a running total, and what their values are then like."""
    plain = Values.of(np.concatenate([rows.values for rows in channels]))
    if stated.cumulative is False or not (stated.cumulative or "t" in problem.coordinates):
        return {False: plain}
    changes = []
    may_be_total = True
    for rows in channels:
        series = Series.of(problem, rows)
        changes.append(increments(series, rows.values))
        steps = changes[-1][series.order][~series.is_first]
        never_falls = len(steps) >= _MIN_INCREMENTS and np.all(steps >= 0) and np.all(series.gaps > 0)
        may_be_total &= bool(never_falls) and not (_has_stated_size(rows) or rows.is_censored.any())
    total = Values.of(np.concatenate(changes))
    if stated.cumulative:
        return {True: total}
    return {False: plain, True: total} if may_be_total else {False: plain}


def marginals(
    layout: Layout, mean: np.ndarray, stated: StatedErrors, forms: Mapping[bool, Values], leverage: float
) -> dict[ErrorModel, float]:
    """The distributions of single rows that the statement and the values allow, with their probabilities."""
    members = {}
    for is_cumulative, form in forms.items():
        values, signal = layout.rows.values, mean
        if is_cumulative:
            values, signal = increments(layout.series, values), increments(layout.series, mean)
        base = ErrorModel(cumulative=is_cumulative)
        if _has_stated_size(layout.rows):
            weights = {replace(base, kind=stated.kind or "gaussian"): 1.0}
        else:
            weights = _kinds(base, values, signal, stated, form, leverage)
        probability = FAMILY.cumulative if is_cumulative else 1 - FAMILY.cumulative
        for member, weight in weights.items():
            rms_size = float(rms(member.size(signal))) or 1.0
            members[replace(member, rms_size=rms_size)] = probability * weight / sum(weights.values())
    return members


def _has_stated_size(rows: Readings) -> bool:
    return bool(np.any(~np.isnan(rows.sd) | rows.has_formula))


def _kinds(
    base: ErrorModel,
    values: np.ndarray,
    signal: np.ndarray,
    stated: StatedErrors,
    form: Values,
    leverage: float,
) -> dict[ErrorModel, float]:
    weights: dict[ErrorModel, float] = {}
    if stated.kind in (None, "gaussian"):
        weights[base] = FAMILY.constant
        # At a whole number of zero, a density could grow without limit. Counts have a probability there.
        has_zero_counts = form.are_counts and not form.are_positive and stated.kind is None
        if signal.any() and not has_zero_counts:
            weights |= _growing(base, signal, FAMILY.growing_if_gaussian if stated.kind else FAMILY.growing)
    # A stated offset is in the quantity's units, unless the errors are said to be log-normal.
    if stated.kind == "lognormal" or (stated.kind is None and not stated.offset and form.are_positive):
        weights[replace(base, kind="lognormal")] = FAMILY.lognormal
    if stated.kind == "counts" or (stated.kind is None and form.are_counts):
        for variation in (0.0, *FAMILY.variations):
            model = replace(base, kind="counts", variation=variation)
            model = replace(model, dispersion=dispersion_of(values, signal, model, leverage))
            weights[model] = FAMILY.counts / 2 / (len(FAMILY.variations) if variation else 1)
    return weights


def _growing(base: ErrorModel, signal: np.ndarray, weight: float) -> dict[ErrorModel, float]:
    """The data cannot tell floors apart that are below every signal, so the highest stands for them."""
    typical = float(rms(signal))
    lowest = float(np.abs(signal).min()) / 3
    count = sum(len(floors) for _, floors in FAMILY.floors)
    weights: dict[ErrorModel, float] = {}
    for power, floors in FAMILY.floors:
        for floor in floors:
            model = replace(base, power=power, floor=max(floor * typical, lowest))
            weights[model] = weights.get(model, 0) + weight / count
    return weights


def stated_only(errors: ErrorModel, stated: StatedErrors, series: Series, noise: float) -> ErrorModel:
    """The errors with the correlation that is stated, for rows that can tell nothing of it."""
    if stated.memory:
        has_repeats = bool(np.any(series.gaps == 0))
        errors = replace(errors, memory=stated.memory, memory_share=0.5 if has_repeats else 1.0)
    if stated.window:
        errors = replace(errors, window=stated.window, window_share=max(FAMILY.window_shares))
    if stated.offset and noise:
        errors = replace(
            errors, offset=stated.offset / noise * (errors.rms_size if errors.kind == "lognormal" else 1)
        )
    return errors
