"""Means and 95% bands at points."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd

from pdeinfer.data.points import are_in_hole, by_experiment, needs
from pdeinfer.model.experiments import COLUMN, within
from pdeinfer.numerics import one_thread
from pdeinfer.numerics.points import blocks
from pdeinfer.observe.errors.new_measurements import new_sds
from pdeinfer.observe.mixtures import interval
from pdeinfer.outcomes.findings import Estimate
from pdeinfer.outcomes.posterior import BLOCK, Components
from pdeinfer.priors.function_bases import banded
from pdeinfer.result.record import Record

_SUFFIXES = ("", "_sd", "_low", "_high")  # of each quantity's columns
_MEASURED_SUFFIXES = (*_SUFFIXES, "_obs_low", "_obs_high")  # with the band for a new measurement
_ANSCOMBE = 3 / 8  # added to a count, so that its square root has an even variance
_MAX_LOG_SD = 10.0
_TINY = 1e-300
_MAX_THREADS = 4  # more would wait for the interpreter


def predictions(
    record: Record, points: np.ndarray, names: Iterable[str] | None = None, are_inside: bool = False
) -> pd.DataFrame:
    """Tabulate the coordinates, and the mean, sd and bands of each quantity in `names` or in the problem.

    Points in a hole get NaN. Those of a mesh `are_inside`, even where its cells cut across a curved rim.
    """
    problem = record.problem
    tables = {}
    for name in names or problem.quantities:
        tables[name] = np.full((len(_suffixes(record, name)), len(points)), np.nan)

    jobs = []
    for index, rows, experiment_points in by_experiment(problem, points):
        for block in blocks(len(experiment_points), BLOCK):
            block_rows = block if isinstance(rows, slice) else rows[block]
            jobs.append((record.parts[index], block_rows, experiment_points[block]))

    def fill(part: Record, rows: np.ndarray | slice, block_points: np.ndarray) -> None:
        quantities = {
            name: part.problem.quantities[name] for name in tables if name in part.problem.quantities
        }
        block_points = part.problem.predictable.clip(block_points)
        # A definition may have no value in places, as 1/r on an axis. Its cells are then NaN.
        with np.errstate(all="ignore"):
            mixtures = part.posterior.components(quantities, block_points)
            for name, components in zip(quantities, mixtures, strict=True):
                is_measured = name in record.data.quantities
                table = _statistics(part, name, block_points, components, is_measured)
                if not are_inside:
                    table[:, are_in_hole(part.problem, name, block_points)] = np.nan
                tables[name][:, rows] = table

    with one_thread(), ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        list(pool.map(fill, *zip(*jobs, strict=True)))

    columns = dict(zip(problem.coordinates, points.T, strict=False))
    if problem.has_experiments:
        labels = np.array([experiment.name for experiment in problem.experiments], object)
        columns = {COLUMN: labels[points[:, -1].astype(int)], **columns}
    for name, table in tables.items():
        for suffix, values in zip(_suffixes(record, name), table, strict=True):
            columns[name + suffix] = values
    return pd.DataFrame(columns, copy=False)


def with_single_numbers(record: Record) -> Record:
    """List each definition that has no coordinate left, such as T(0.5, 1), among the derived numbers."""
    problem, findings = record.problem, record.findings
    names = [name for name in problem.quantities if not needs(problem, name)]
    if not (names and findings.converged):
        return record
    derived = dict(findings.derived)
    for part in record.parts:
        row = predictions(part, part.problem.extent.ends[None, :, 0], names).iloc[0]
        for name in names:
            mean, sd, low, high = (float(row[name + suffix]) for suffix in _SUFFIXES)
            if np.isfinite(mean):
                label = within(name, part.problem.name) if problem.has_experiments else name
                derived[label] = Estimate(mean, sd, low, high, identified=True)
    return replace(record, findings=replace(findings, derived=derived))


def _suffixes(record: Record, name: str) -> tuple[str, ...]:
    return _MEASURED_SUFFIXES if name in record.data.quantities else _SUFFIXES


def _statistics(
    record: Record, name: str, points: np.ndarray, components: Components, is_measured: bool
) -> np.ndarray:
    """Return one quantity's statistics in one experiment, as [suffixes, points]."""
    weights = record.posterior.weights
    if name in record.problem.functions:
        rows = list(banded(record.posterior, record.problem, name, points))
    else:
        rows = [*components.moments(weights), *interval(components.means, components.sds, weights)]
    if is_measured:
        rows += _new_measurement_band(record, name, points, components)
    table = np.array(rows, float)
    table[:, ~np.isfinite(table[0])] = np.nan
    return table


def _new_measurement_band(
    record: Record, name: str, points: np.ndarray, components: Components
) -> tuple[np.ndarray, np.ndarray]:
    """Skewed errors are nearly normal in the logarithm or, for counts, in the square root."""
    means, weights = components.means, record.posterior.weights
    sds = np.hypot(components.sds, new_noise(record, name, points, components))
    kind = record.data.errors_of(name).kind
    if kind == "gaussian":
        return interval(means, sds, weights)
    if kind == "lognormal":
        medians = np.maximum(means, _TINY)
        low, high = interval(np.log(medians), np.fmin(sds / medians, _MAX_LOG_SD), weights)
        return np.exp(low), np.exp(high)
    roots = np.sqrt(np.maximum(means, 0) + _ANSCOMBE)
    low, high = interval(roots, sds / (2 * roots), weights)
    return np.floor(np.maximum(np.maximum(low, 0) ** 2 - _ANSCOMBE + 0.5, 0)), np.floor(
        high**2 - _ANSCOMBE + 0.5
    )


def new_noise(record: Record, name: str, points: np.ndarray, components: Components) -> np.ndarray | float:
    """Return the noise sd of a new measurement, for each component of the mixture."""
    findings = record.findings
    noise = findings.noise.get(name, np.nan) if components.noise is None else components.noise
    rows = record.data.quantities.get(name)
    if rows is None:
        return noise
    errors = record.data.errors_of(name)
    return new_sds(record.problem, rows, errors, findings.estimates, points, components.means, noise)
