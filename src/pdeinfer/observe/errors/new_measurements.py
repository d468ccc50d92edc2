"""The error of a measurement that has not been made yet, by a new sensor."""

from collections.abc import Mapping

import numpy as np

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.series import Series
from pdeinfer.data.table import Readings
from pdeinfer.model import Problem
from pdeinfer.observe.errors.build import observation_model
from pdeinfer.observe.formulas import NoiseFormulas


def new_sds(
    problem: Problem,
    rows: Readings,
    errors: ErrorModel,
    values: Mapping[str, float],
    points: np.ndarray,
    means: np.ndarray,
    noise: np.ndarray | float,
) -> np.ndarray:
    """The sd of a new measurement at each point, if its mean is one of `means` [points, cases].

    `noise` is the quantity's in each of those cases. A log-normal sd is the median times that of the
    logarithm. If the rows follow several formulas, their root mean square counts.
    """
    if errors.cumulative:
        return _of_running_total(problem, rows, errors, values, points, noise) * np.ones_like(means)
    has_formula = rows.has_formula.any()
    if has_formula:
        sds = NoiseFormulas(problem, values).typical_sds(rows, points, means)
        sds = sds * errors.size(means)
    else:
        sds = noise * errors.size(means) / errors.rms_size
    return np.hypot(sds, errors.offset * (sds if has_formula or errors.kind == "lognormal" else noise))


def _of_running_total(
    problem: Problem,
    rows: Readings,
    errors: ErrorModel,
    values: Mapping[str, float],
    points: np.ndarray,
    noise: np.ndarray | float,
) -> np.ndarray:
    """The variances of the increments add up. Each point takes the sums of the series that lies nearest."""
    axis = problem.series_axis
    assert axis is not None
    signal = rows.values if rows.signal is None else rows.signal
    model = observation_model(problem, rows, errors, signal, values=values, sd=float(np.mean(noise)))
    series = Series.of(problem, rows)
    variances = np.zeros(len(points))
    nearest = np.full(len(points), np.inf)
    spans = np.array([high - low for low, high in problem.extent.values()])
    for members in series.split():
        distances = np.abs(points - rows.points[members[0], : len(spans)]) / spans
        distances = np.delete(distances, axis, axis=1).sum(axis=1)
        sums = np.cumsum(model.sds[members] ** 2)
        is_nearer = distances < nearest
        times, wanted = rows.points[members, axis], points[is_nearer, axis]
        # Past the last row, the variance goes on growing at its mean rate.
        rate = (sums[-1] - sums[0]) / (np.ptp(times) or np.inf)
        variances[is_nearer] = np.interp(wanted, times, sums) + rate * np.maximum(wanted - times[-1], 0)
        nearest = np.minimum(nearest, distances)
    return np.sqrt(variances)[:, None]
