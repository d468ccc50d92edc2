"""The errors of new readings under the fitted error model, and what they share with the old ones."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import log_ndtr, ndtr

from pdeinfer.data.points import are_in_hole, by_experiment
from pdeinfer.data.series import Series
from pdeinfer.data.table import ABOVE, BELOW, Readings
from pdeinfer.observe.errors.new_measurements import new_sds
from pdeinfer.result.record import Record
from pdeinfer.result.suggestion.candidates import (
    GROUP,
    POINT,
    SENSOR,
    Groups,
    series_of,
    shares_errors,
)
from pdeinfer.result.suggestion.linearised import LinearisedPosterior
from pdeinfer.result.suggestion.options import DESIGN
from pdeinfer.uncertainty.design import Candidates
from pdeinfer.uncertainty.kriging import ErrorKernel, NewReadings

_MIN_NUGGET = 1e-9  # of a reading's variance, so that one which repeats another has some left
_FAR_TAIL = 30.0  # in sds from a limit of detection
_TINY = 1e-150  # its square is still positive


@dataclass(frozen=True)
class _Rows:
    """New readings of one quantity, followed by the old ones of the same sensors."""

    points: np.ndarray
    sensors: np.ndarray  # their numbers, whether they have names or not
    series: np.ndarray
    sd: np.ndarray  # as stated, or NaN
    represented: np.ndarray  # the number of readings that each stands for


def with_errors(posterior: LinearisedPosterior, groups: Groups, candidates: np.ndarray) -> Candidates:
    """Return the candidates' sensitivities over their noise, and the correlation of that noise."""
    rows = np.zeros((len(candidates), max(map(len, groups)), posterior.rank))
    members = [np.flatnonzero(candidates[:, GROUP] == group) for group in range(len(groups))]
    readings: list[list[NewReadings]] = [[] for _ in groups]
    for group, names in enumerate(groups):
        if not len(members[group]):
            continue
        points, sensors = candidates[members[group], POINT], candidates[members[group], SENSOR].astype(int)
        for column, (name, table) in enumerate(zip(names, posterior.quantities(names, points), strict=True)):
            new = _new_readings(posterior, name, points, sensors, table)
            information = _information(posterior.record, name, points, table[:, 0])
            rows[members[group], column] = new.rows * np.sqrt(information)[:, None]
            readings[group].append(new)

    def correlation(place: int) -> np.ndarray:
        group = int(candidates[place, GROUP])
        position = int(np.searchsorted(members[group], place))
        matrix = np.zeros(rows.shape[:2])
        for column, new in enumerate(readings[group]):
            matrix[members[group], column] = new.correlation(position)
        matrix[place] = 1
        return matrix

    return Candidates(rows, correlation)


def _new_readings(
    posterior: LinearisedPosterior, name: str, points: np.ndarray, sensors: np.ndarray, table: np.ndarray
) -> NewReadings:
    """`table` holds the value and the sensitivities at each point."""
    rows = _with_old_readings(posterior.record, name, points, sensors)
    (old_table,) = posterior.quantities([name], rows.points[len(points) :])
    table = np.vstack([table, old_table])
    return NewReadings(_kernel(posterior.record, name, rows, table), table[:, 1:], len(points))


def _with_old_readings(record: Record, name: str, points: np.ndarray, sensors: np.ndarray) -> _Rows:
    count = len(points)
    unstated = np.full(count, np.nan)
    if not shares_errors(record, [name]):
        return _Rows(points, np.arange(count), np.arange(count), unstated, np.ones(count))
    old = record.data.quantities[name]
    new = Readings(points, unstated, unstated, sensor=sensors)
    rows = Readings.joined([new, old.where(~old.is_censored)])
    series = series_of(record, name, rows)
    sensor_numbers, series_numbers = np.empty((2, len(series)), int)
    sensor_numbers[series.order] = series.sensors
    series_numbers[series.order] = np.cumsum(series.is_first)

    related = series.order[(series.order >= count) & np.isin(series.sensors, sensor_numbers[:count])]
    strides = _strides(sensor_numbers[related])
    # They are counted from the end of each series, whose last reading tells most of later errors.
    from_end = np.searchsorted(series_numbers[related], series_numbers[related], "right") - np.arange(
        len(related)
    )
    is_kept = (from_end - 1) % strides == 0
    chosen = np.append(np.arange(count), related[is_kept])
    represented = np.append(np.ones(count), strides[is_kept])
    return _Rows(
        rows.points[chosen], sensor_numbers[chosen], series_numbers[chosen], rows.sd[chosen], represented
    )


def _strides(sensors: np.ndarray) -> np.ndarray:
    """Return for each old reading the step that thins its sensor's to the number that is allowed."""
    _, positions, counts = np.unique(sensors, return_inverse=True, return_counts=True)
    allowed = np.clip(DESIGN.old_readings // max(len(counts), 1), 1, DESIGN.sensor_readings)
    return np.ceil(counts / allowed).astype(int)[positions]


def _kernel(record: Record, name: str, rows: _Rows, table: np.ndarray) -> ErrorKernel:
    """A log-normal error is linearised about the fit."""
    errors, axis = record.data.errors_of(name), record.problem.series_axis
    means, zeros = table[:, 0], np.zeros(len(table))
    times = zeros if axis is None else rows.points[:, axis]
    floors = np.empty(len(table))
    for _, chosen, _ in by_experiment(record.problem, rows.points):
        floors[chosen] = DESIGN.min_relative_noise * np.abs(table[chosen, 1:]).max() + _TINY
    if errors.cumulative:
        accumulated, bias = _running_total(record, name, rows, means, times)
        white, serial = zeros, zeros
    else:
        sds, bias = _sds_and_biases(record, name, rows.points, means)
        stated = rows.sd * np.abs(means) if errors.kind == "lognormal" else rows.sd
        sds = np.where(np.isnan(stated), sds, stated)
        share = errors.memory_share if errors.memory else 0.0
        white, serial, accumulated = (1 - share) * sds**2 / rows.represented, math.sqrt(share) * sds, zeros
    white = white + floors**2 + _MIN_NUGGET * (bias**2 + serial**2 + accumulated)
    return ErrorKernel(rows.sensors, rows.series, times, white, bias, serial, errors.memory, accumulated)


def _sds_and_biases(
    record: Record, name: str, points: np.ndarray, means: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sd of each reading or increment without its sensor's offset, and the sd of that offset."""
    errors = replace(record.data.errors_of(name), cumulative=False)
    findings = record.findings
    sds = np.empty((2, len(points)))
    for index, chosen, coordinates in by_experiment(record.problem, points):
        part = record.parts[index]
        rows = part.data.quantities.get(name, record.data.quantities[name])
        for column, model in zip(sds, (errors.independent, errors), strict=True):
            arguments = (
                findings.estimates,
                coordinates,
                means[chosen, None],
                findings.noise.get(name, np.nan),
            )
            column[chosen] = np.ravel(new_sds(part.problem, rows, model, *arguments))
    own, total = np.abs(sds)
    return own, np.sqrt(np.maximum(total**2 - own**2, 0))


def _running_total(
    record: Record, name: str, rows: _Rows, means: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the variance and the bias that have built up at each reading.

    The time since the reading before counts as so many equal increments of the data's usual duration.
    """
    problem, errors = record.problem, record.data.errors_of(name)
    assert problem.series_axis is not None
    start, end = problem.extent[problem.coordinates[problem.series_axis]]
    gaps = Series.of(problem, record.data.quantities[name]).gaps
    gaps = gaps[np.isfinite(gaps) & (gaps > 0)]
    step = float(np.median(gaps)) if len(gaps) else end - start

    order = np.lexsort([times, rows.series])
    is_first = np.diff(rows.series[order], prepend=-1) != 0
    steps = np.diff(times[order], prepend=0) / step
    steps[is_first] = np.maximum((times[order][is_first] - start) / step, 1)
    changes = np.where(is_first, means[order], np.diff(means[order], prepend=0))
    increments = np.divide(changes, steps, out=np.zeros(len(steps)), where=steps > 0)
    sds, biases = _sds_and_biases(record, name, rows.points[order], increments)

    # Increments with memory add up with their long-run variance.
    lag = math.exp(-step / errors.memory) if errors.memory else 0.0
    long_run = 1 + 2 * errors.memory_share * lag / (1 - lag)
    terms = pd.DataFrame({"variance": steps * long_run * sds**2, "bias": steps * biases})
    sums = np.empty((len(order), 2))
    sums[order] = terms.groupby(rows.series[order]).cumsum()
    return sums[:, 0], sums[:, 1]


def _information(record: Record, name: str, points: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Return the share of a reading's Fisher information that its limits of detection leave (Tobit).

    A point in a hole has none.
    """
    is_buried = np.zeros(len(points), bool)
    for index, chosen, coordinates in by_experiment(record.problem, points):
        is_buried[chosen] = are_in_hole(record.problem.experiments[index], name, coordinates)
    information = np.where(is_buried, 0.0, 1.0)
    for side, limit in _limits(record, name).items():
        margins = np.clip(side * _in_sds(record, name, points, means, limit), -_FAR_TAIL, _FAR_TAIL)
        density = np.exp(-(margins**2) / 2) / math.sqrt(2 * math.pi)
        hazard = np.exp(-(margins**2) / 2 - log_ndtr(-margins)) / math.sqrt(2 * math.pi)
        information -= ndtr(-margins) - density * (hazard - margins)
    return np.maximum(information, 0)


def _in_sds(record: Record, name: str, points: np.ndarray, means: np.ndarray, limit: float) -> np.ndarray:
    """Return how far a limit lies above the means, in sds of a reading or of its logarithm."""
    distances = limit - means
    if record.data.errors_of(name).kind == "lognormal":
        means = np.maximum(means, _TINY * limit)
        distances = means * np.log(limit / means)
    sds = np.hypot(*_sds_and_biases(record, name, points, means))
    return distances / np.maximum(sds, _TINY**2)


def _limits(record: Record, name: str) -> dict[int, float]:
    """Return the typical limit of detection on each side that has one."""
    rows = record.data.quantities[name]
    stated = [source.limits[name] for source in record.problem.sources if name in source.limits]
    limits = {}
    for side, key in ((BELOW, "below"), (ABOVE, "above")):
        values = [getattr(each, key) for each in stated if getattr(each, key) is not None]
        values = values or list(rows.values[rows.sides == side])
        if values:
            limits[side] = float(np.median(values))
    return limits
