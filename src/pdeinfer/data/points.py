"""Points of the domain: those of measurements, and those to predict."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.data.formats.headers import matching
from pdeinfer.data.formats.sheet import MAX_ROWS, Sheet, Wanted, check_size
from pdeinfer.data.formats.sheets import sheets_of
from pdeinfer.data.labels import check_named, experiments_of
from pdeinfer.data.reader import Reader
from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Column, Problem
from pdeinfer.model.experiments import COLUMN
from pdeinfer.model.integration.integrals import varies_along
from pdeinfer.model.symbolic.symbols import Integral


def check_points(
    problem: Problem, sheet: Sheet, rows: pd.Index, points: np.ndarray, cure: str, names: Collection[str]
) -> None:
    for (name, (low, high)), x in zip(problem.domain.items(), points.T, strict=True):
        if name not in names or not len(x) or low <= x.min() <= x.max() <= high:
            continue
        if (empty := np.isnan(x)).any():
            raise sheet.fault(rows, empty, f"{name} is empty. Give every coordinate, or delete the row.")
        outside = (x < low) | (x > high)
        outside[outside] = ~is_rounded(x[outside], np.clip(x[outside], low, high), high - low)
        if outside.any():
            raise sheet.fault(
                rows,
                outside,
                f"{name} = {x[outside][0]:.8g} is outside the domain [{low:.8g}, {high:.8g}]. The points run "
                f"from {x.min():.6g} to {x.max():.6g}, with {outside.sum():,} of {len(x):,} outside. {cure}",
            )


def is_rounded(x: np.ndarray, end: np.ndarray, span: float) -> np.ndarray:
    """Whether `x` is an end of the range in single precision, or written with fewer digits."""
    gap = np.abs(x - end)
    near = gap <= 1e-6 * span + 2e-7 * np.abs(end)
    unit = 10 ** np.floor(np.log10(np.abs(end) + 1e-100))
    for digits in range(2, 7):
        near |= np.isclose(x / unit, np.round(end / unit, digits), rtol=1e-7, atol=0)
    return near & (gap <= 1e-3 * span)


def inside(problem: Problem, points: np.ndarray) -> np.ndarray:
    """Without a copy, where none lies outside."""
    ends = np.array(list(problem.domain.values()))
    is_inside = all(low <= x.min() <= x.max() <= high for x, (low, high) in zip(points.T, ends, strict=True))
    return points if is_inside else np.clip(points, *ends.T)


def by_experiment(
    problem: Problem, points: np.ndarray
) -> Iterator[tuple[int, np.ndarray | slice, np.ndarray]]:
    """For each experiment that has any: its position, its rows, and their coordinates."""
    if not problem.has_experiments:
        yield 0, slice(None), points
        return
    for k in np.unique(points[:, -1]):
        rows = np.flatnonzero(points[:, -1] == k)
        yield int(k), rows, points[rows, :-1]


def needs(problem: Problem, quantity: str) -> list[str]:
    """The coordinates that say where a quantity is. An integral has none for what it runs over."""
    # Each experiment has its own constants, and so its own formula.
    formulas = {part.quantities[quantity].expression for part in problem.experiments}
    return [name for name in problem.coordinates if any(varies_along(f, name) for f in formulas)]


def are_buried(problem: Problem, quantity: str, points: np.ndarray) -> np.ndarray:
    """Where a quantity has no value, since its point is in a hole."""
    holes = problem.holes if not problem.quantities[quantity].expression.has(Integral) else ()
    return np.any([np.zeros(len(points), bool), *(hole.buries(points) for hole in holes)], axis=0)


def read_points(problem: Problem, given: Any) -> tuple[np.ndarray, list[str]]:
    """Points to predict in their order, and the coordinates that were given: all, unless for integrals.

    Coordinates go by name, or else as the measurements' did.
    """
    mapped = (column.header for name in problem.coordinates for column in _mappings(problem, name))
    wanted = [*problem.coordinates, *(header for header in mapped if isinstance(header, str)), COLUMN]
    parts, names = [], list(problem.coordinates)
    for sheet in sheets_of(given, Wanted(wanted)):
        reader = Reader(problem, sheet, {})
        has = [name for name in names if reader.has(name) or _columns(problem, sheet, name)]
        if has and any(set(needs(problem, quantity)) <= set(has) for quantity in problem.quantities):
            names = has
        labels = _experiments(problem, reader) if problem.has_experiments else np.array(0)
        values = [_coordinate(problem, sheet, name, labels, name in names) for name in problem.coordinates]
        values += [labels] * problem.has_experiments
        check_size(sheet.name, math.prod(np.broadcast_shapes(*(v.shape for v in values))), 0)
        points = np.column_stack([v.ravel() for v in np.broadcast_arrays(*values)])
        rows = pd.RangeIndex(1, len(points) + 1) if sheet.shapes else sheet.columns[0].index
        for k, its_rows, places in by_experiment(problem, points):
            cure = "Check the units. To forecast, widen [domain] and fit again."
            check_points(problem.experiments[k], sheet, rows[its_rows], places, cure, names)
        parts.append(points)
    if not sum(map(len, parts)):
        raise InputError("there are no points to predict. Give a table with a row for each.")
    return np.vstack(parts), names


def _coordinate(problem: Problem, sheet: Sheet, name: str, labels: np.ndarray, is_given: bool) -> np.ndarray:
    """Each experiment's rows are read as its own measurements were, with their scale or their origin."""
    values = np.array(np.nan)
    readings: dict[object, np.ndarray] = {}
    for k in np.unique(labels) if labels.size else [0]:
        experiment, is_its = problem.experiments[k], labels == k
        if not is_given:
            values = np.where(is_its, experiment.domain[name][0], values)
            continue
        versions = []
        columns = _columns(experiment, sheet, name) or _columns(problem, sheet, name)
        for mapping in [{name: column} for column in columns] or [{}]:
            if (key := (mapping.get(name), experiment.domain[name])) not in readings:
                readings[key] = Reader(experiment, sheet, mapping).values(name)
            versions.append(np.where(is_its, readings[key], values))
        if not all(np.array_equal(versions[0], other, equal_nan=True) for other in versions[1:]):
            raise InputError(
                f"{sheet.name}: the [[data]] read {name} in different ways, and so could these points. "
                f"Give them a column '{name}' of numbers in the problem's units."
            )
        values = versions[0]
    return values


def _experiments(problem: Problem, reader: Reader) -> np.ndarray:
    if (found := experiments_of(problem, reader)) is not None:
        check_named(problem, reader, found < 0)
        return found
    if len(problem.experiments) > 1:
        raise InputError(
            f"{reader.sheet.name} has no column '{COLUMN}': {reader.listing()}. Add one that names each "
            f"point's, such as {quoted(problem.experiments[0].name)}."
        )
    return np.array(0)


def _mappings(problem: Problem, name: str) -> list[Column]:
    columns = (source.columns.get(name) for source in problem.sources)
    return [column for column in dict.fromkeys(columns) if column and column.value is None]


def _columns(problem: Problem, sheet: Sheet, name: str) -> list[Column]:
    """The ways in which the [[data]] would read a coordinate from this sheet."""
    columns = _mappings(problem, name)
    if matching(name, sheet.headers, problem.quantities):
        return [Column(name, origin=origin) for origin in dict.fromkeys(c.origin for c in columns) if origin]
    return [c for c in columns if isinstance(c.header, str) and matching(c.header, sheet.headers)]


def grid_points(problem: Problem, counts: Mapping[str, int]) -> np.ndarray:
    """Even steps from end to end of each coordinate. The last one named varies fastest."""
    example = ",".join(f"{name}=50" for name in problem.coordinates)
    for name in [*counts, *problem.coordinates]:
        if name not in problem.domain:
            raise InputError(
                f"the grid names {quoted(name)}, which is not a coordinate. Write it as {example}."
            )
        if not isinstance(count := counts.get(name), int | np.integer) or count < 1:
            raise InputError(f"the grid needs a whole number of points for {name}. Write it as {example}.")
    if math.prod(map(int, counts.values())) * len(problem.experiments) > MAX_ROWS:
        raise InputError(f"the grid is over the limit of {MAX_ROWS:,} points. Ask for fewer.")
    parts = []
    for k, own in enumerate(problem.experiments):
        lines = np.meshgrid(*(np.linspace(*own.domain[name], n) for name, n in counts.items()), indexing="ij")
        columns = [lines[list(counts).index(name)].ravel() for name in problem.coordinates]
        parts.append(np.column_stack(columns + [np.full(lines[0].size, k)] * problem.has_experiments))
    return np.vstack(parts)
