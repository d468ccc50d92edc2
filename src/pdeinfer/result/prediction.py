"""Means and 95% bands at points."""

import os
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from pdeinfer.backends.pinn.representation.rows import blocks
from pdeinfer.data.points import are_buried, by_experiment, inside
from pdeinfer.model import Slot
from pdeinfer.model.experiments import COLUMN
from pdeinfer.numerics import one_thread
from pdeinfer.outcomes.posterior import BLOCK, Components
from pdeinfer.priors.function_bases import banded
from pdeinfer.result.bands import interval
from pdeinfer.result.record import Record

_COLUMNS = ("", "_sd", "_low", "_high", "_obs_low", "_obs_high")
_MOST_THREADS = 4  # more would wait for the interpreter


def predictions(record: Record, points: np.ndarray, names: Iterable[str] | None = None) -> pd.DataFrame:
    """The coordinates, and the columns of each quantity in `names` or in the problem."""
    problem = record.problem
    tables = {
        name: np.full((6 if name in record.data.quantities else 4, len(points)), np.nan)
        for name in names or problem.quantities
    }
    jobs = [
        (
            record.parts[k],
            np.arange(len(points))[rows][block] if problem.has_experiments else block,
            places[block],
        )
        for k, rows, places in by_experiment(problem, points)
        for block in blocks(len(places), BLOCK)
    ]

    def fill(own: Record, rows: np.ndarray | slice, places: np.ndarray) -> None:
        quantities = {name: own.problem.quantities[name] for name in tables if name in own.problem.quantities}
        weights, within = own.posterior.weights, inside(own.problem, places)
        # A definition may have no value in places, as 1/r on an axis. Its cells are then NaN.
        with np.errstate(all="ignore"):
            for name, part in zip(quantities, own.posterior.components(quantities, within), strict=True):
                table = np.full((len(tables[name]), len(places)), np.nan)
                table[:4] = *part.moments(weights), *interval(part.means, part.sds, weights)
                if name in own.problem.functions:
                    table[:4] = banded(own.posterior, own.problem, name, within)
                if name in record.data.quantities:
                    table[4:] = interval(
                        part.means, np.hypot(part.sds, new_noise(own, name, within, part)), weights
                    )
                table[:, ~np.isfinite(table[0]) | are_buried(own.problem, name, within)] = np.nan
                tables[name][:, rows] = table

    with one_thread(), ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        list(pool.map(fill, *zip(*jobs, strict=True)))
    columns = dict(zip(problem.coordinates, points.T, strict=False))
    if problem.has_experiments:
        labels = np.array([own.name for own in problem.experiments], object)
        columns = {COLUMN: labels[points[:, -1].astype(int)], **columns}
    for name, table in tables.items():
        columns |= {name + suffix: row for suffix, row in zip(_COLUMNS, table, strict=False)}
    return pd.DataFrame(columns, copy=False)


def new_noise(record: Record, name: str, points: np.ndarray, part: Components) -> np.ndarray | float:
    """Of a new measurement, for each component. Of several formulas, it is their root mean square."""
    rows, problem = record.data.quantities.get(name), record.problem
    if rows is None or rows.rule is None or rows.rule.max() < 0:
        return record.findings.noise.get(name, np.nan) if part.noise is None else part.noise
    jets = {Slot(0, (0,) * points.shape[1]): part.means.T}
    formulas = (list(problem.noises.values())[k].at(record.findings.estimates) for k in set(rows.rule) - {-1})
    return np.sqrt(
        np.mean([np.broadcast_to(f(points, jets), part.means.T.shape) ** 2 for f in formulas], axis=0)
    ).T
