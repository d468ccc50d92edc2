"""Points of the domain: those of measurements, and those to predict."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import sympy

from pdeinfer.data.formats.headers import matching
from pdeinfer.data.formats.sheet import MAX_ROWS, Sheet, Wanted, check_size
from pdeinfer.data.formats.sheets import sheets_of
from pdeinfer.data.labels import Sensors, check_named, experiments_of
from pdeinfer.data.reader import Reader
from pdeinfer.data.table import NO_SENSOR
from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Column, Domain, Problem, Source
from pdeinfer.model.experiments import COLUMN
from pdeinfer.model.integration.sensors import are_outside
from pdeinfer.model.symbolic.calls import depends_on, varies_along
from pdeinfer.model.symbolic.symbols import Integral


def check_points(
    domain: Domain, sheet: Sheet, rows: pd.Index, points: np.ndarray, cure: str, names: Collection[str]
) -> None:
    """Refuse a point at which one of the coordinates `names` is empty, or outside the domain."""
    for (name, (low, high)), x in zip(domain.items(), points.T, strict=True):
        if name not in names or not len(x) or low <= x.min() <= x.max() <= high:
            continue
        empty = np.isnan(x)
        if empty.any():
            raise sheet.fault(rows, empty, f"{name} is empty. Give every coordinate, or delete the row.")
        outside = (x < low) | (x > high)
        span = high - low if math.isfinite(high - low) else np.ptp(x)
        outside[outside] = ~is_rounded(x[outside], np.clip(x[outside], low, high), span)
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
    magnitude = 10 ** np.floor(np.log10(np.abs(end) + 1e-100))
    for digits in range(2, 7):
        near |= np.isclose(x / magnitude, np.round(end / magnitude, digits), rtol=1e-7, atol=0)
    return near & (gap <= 1e-3 * span)


def by_experiment(
    problem: Problem, points: np.ndarray
) -> Iterator[tuple[int, np.ndarray | slice, np.ndarray]]:
    """For each experiment that has points: its position, its rows, and their coordinates."""
    if not problem.has_experiments:
        yield 0, slice(None), points
        return
    for k in np.unique(points[:, -1]):
        rows = np.flatnonzero(points[:, -1] == k)
        yield int(k), rows, points[rows, :-1]


def needs(problem: Problem, quantity: str) -> list[str]:
    """The coordinates that a quantity depends on. An integral or a sensor lacks those that it takes away."""
    # The constants, and so the formula, may differ between experiments.
    formulas = {experiment.quantities[quantity].expression for experiment in problem.experiments}
    return [name for name in problem.coordinates if any(_has_axis(f, name) for f in formulas)]


def _has_axis(expression: sympy.Expr, coordinate: str) -> bool:
    return (varies_along if expression.has(Integral) else depends_on)(expression, coordinate)


def _suffice(problem: Problem, coordinates: Collection[str]) -> bool:
    """Whether these coordinates are enough for some quantity that is not known beforehand."""
    inferred = [name for name, quantity in problem.quantities.items() if quantity.slots or quantity.unknowns]
    return bool(coordinates) and any(set(needs(problem, name)) <= set(coordinates) for name in inferred)


def are_in_hole(problem: Problem, quantity: str, points: np.ndarray) -> np.ndarray:
    """A mask of the points at which a quantity has no value, because they lie outside the domain."""
    return are_outside(problem.quantities[quantity], points, problem.domain)


def read_points(problem: Problem, given: Any, sensors: Sensors | None = None) -> tuple[np.ndarray, list[str]]:
    """The points to predict, in their order, and the names of the coordinates that were given.

    All coordinates must be given, unless a quantity needs fewer. A coordinate's column is the one
    with its name, or else the one that the measurements were read from. With `sensors`, the points end in
    the number of the sensor that the table names for them.
    """
    mapped = [column.header for name in problem.coordinates for column in _mappings(problem, name)]
    wanted = [*problem.coordinates, *(header for header in mapped if isinstance(header, str)), COLUMN]
    names = list(problem.coordinates)
    parts = []
    for sheet in sheets_of(given, Wanted(wanted)):
        reader = Reader(problem, sheet, {})
        present = [name for name in names if reader.has(name) or _columns(problem, sheet, name)]
        if _suffice(problem, present):
            names = present
        parts.append(_points_of(problem, reader, names, sensors))
    if not sum(map(len, parts)):
        raise InputError("there are no points to predict. Give a table with a row for each.")
    return np.vstack(parts), names


def _points_of(
    problem: Problem, reader: Reader, names: Collection[str], sensors: Sensors | None
) -> np.ndarray:
    """The points of one table, which gives the coordinates `names`."""
    sheet = reader.sheet
    labels = _experiments(problem, reader) if problem.has_experiments else np.array(0)
    columns = [_coordinate(problem, sheet, name, labels, name in names) for name in problem.coordinates]
    if problem.has_experiments:
        columns.append(labels)
    dimension = len(columns)
    if sensors is not None:
        numbers = sensors.of(Source(), reader, ())
        columns.append(np.array(NO_SENSOR) if numbers is None else numbers)
    shape = np.broadcast_shapes(*(column.shape for column in columns))
    check_size(sheet.name, math.prod(shape), 0)
    points = np.column_stack([column.ravel() for column in np.broadcast_arrays(*columns)])
    rows = pd.RangeIndex(1, len(points) + 1) if sheet.shapes else sheet.columns[0].index
    cure = "Check the units. To forecast, widen [domain] and fit again."
    for index, its_rows, its_points in by_experiment(problem, points[:, :dimension]):
        check_points(problem.experiments[index].predictable, sheet, rows[its_rows], its_points, cure, names)
    return points


def _coordinate(problem: Problem, sheet: Sheet, name: str, labels: np.ndarray, is_given: bool) -> np.ndarray:
    """One coordinate of all the points. If it is not given, it is the start of its range.

    Each experiment's rows are read as its measurements were, with the same scale or origin.
    """
    values = np.array(np.nan)
    cache: dict[object, np.ndarray] = {}
    for index in np.unique(labels) if labels.size else [0]:
        experiment = problem.experiments[index]
        in_experiment = labels == index
        if not is_given:
            values = np.where(in_experiment, experiment.extent[name][0], values)
            continue
        columns = _columns(experiment, sheet, name) or _columns(problem, sheet, name)
        mappings = [{name: column} for column in columns] or [{}]
        versions = []
        for mapping in mappings:
            key = (mapping.get(name), experiment.domain[name])
            if key not in cache:
                cache[key] = Reader(experiment, sheet, mapping).values(name)
            versions.append(np.where(in_experiment, cache[key], values))
        if not all(np.array_equal(versions[0], other, equal_nan=True) for other in versions[1:]):
            raise InputError(
                f"{sheet.name}: the [[data]] read {name} in different ways, and so could these points. "
                f"Give them a column '{name}' of numbers in the problem's units."
            )
        values = versions[0]
    return values


def _experiments(problem: Problem, reader: Reader) -> np.ndarray:
    """The position of each point's experiment. The column is optional if there is only one experiment."""
    labels = experiments_of(problem, reader)
    if labels is not None:
        check_named(problem, reader, labels < 0)
        return labels
    if len(problem.experiments) > 1:
        raise InputError(
            f"{reader.sheet.name} has no column '{COLUMN}': {reader.listing()}. Add one that names each "
            f"point's, such as {quoted(problem.experiments[0].name)}."
        )
    return np.array(0)


def _mappings(problem: Problem, name: str) -> list[Column]:
    """The distinct columns that the [[data]] map to a coordinate."""
    columns = (source.columns.get(name) for source in problem.sources)
    return [column for column in dict.fromkeys(columns) if column and column.value is None]


def _columns(problem: Problem, sheet: Sheet, name: str) -> list[Column]:
    """The ways in which the [[data]] would read a coordinate from this sheet."""
    columns = _mappings(problem, name)
    if matching(name, sheet.headers, problem.quantities):
        origins = dict.fromkeys(column.origin for column in columns)
        return [Column(name, origin=origin) for origin in origins if origin]
    return [c for c in columns if isinstance(c.header, str) and matching(c.header, sheet.headers)]


def check_grid(problem: Problem, counts: Mapping[str, int]) -> None:
    """As with a table of points, a coordinate may be left out if some quantity does not need it."""
    example = ",".join(f"{name}=50" for name in problem.coordinates)
    for name in counts if _suffice(problem, counts) else [*counts, *problem.coordinates]:
        if name not in problem.domain:
            raise InputError(
                f"the grid names {quoted(name)}, which is not a coordinate. Write it as {example}."
            )
        count = counts.get(name)
        if not isinstance(count, int | np.integer) or count < 1:
            raise InputError(f"the grid needs a whole number of points for {name}. Write it as {example}.")
    if math.prod(map(int, counts.values())) * len(problem.experiments) > MAX_ROWS:
        raise InputError(f"the grid is over the limit of {MAX_ROWS:,} points. Ask for fewer.")


def grid_points(problem: Problem, counts: Mapping[str, int]) -> np.ndarray:
    """A grid of even steps from end to end of each coordinate. The last one named varies fastest."""
    check_grid(problem, counts)
    parts = []
    for index, experiment in enumerate(problem.experiments):
        lines = [np.linspace(*experiment.extent[name], count) for name, count in counts.items()]
        meshes = dict(zip(counts, np.meshgrid(*lines, indexing="ij"), strict=True))
        size = math.prod(counts.values())
        columns = [
            meshes[name].ravel() if name in counts else np.full(size, low)
            for name, (low, _) in experiment.extent.items()
        ]
        if problem.has_experiments:
            columns.append(np.full(size, index))
        parts.append(np.column_stack(columns))
    return np.vstack(parts)
