"""The measurements as they were read: by table, with the range of each column in the problem's unit."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdeinfer.data.points import needs
from pdeinfer.data.series import Series
from pdeinfer.data.table import Measurements, Readings
from pdeinfer.errors import quoted
from pdeinfer.model import Problem
from pdeinfer.model.sources import SENSOR


@dataclass(frozen=True)
class Range:
    low: float
    high: float
    unit: str
    domain: tuple[float, float] | None = None  # of a coordinate


@dataclass(frozen=True)
class Table:
    description: str  # its rows, and the columns that were used and ignored
    observations: dict[str, int]  # by quantity
    ranges: dict[str, Range]  # by the problem's name


@dataclass(frozen=True)
class Measured:
    """One quantity, over all the tables."""

    observations: int
    censored: int
    sensors: int  # those that are named, and the places of the other rows
    stated: dict[str, Any]  # the keys of `noise` that belong to the quantity

    @classmethod
    def of(cls, problem: Problem, name: str, rows: Readings) -> "Measured":
        stated = {key: value for key, value in vars(problem.stated_errors(name)).items() if value is not None}
        sensors = int(Series.of(problem, rows).sensors[-1]) + 1
        return cls(len(rows.values), int(rows.is_censored.sum()), sensors, stated)


def tables_of(problem: Problem, data: Measurements) -> list[Table]:
    parts: dict[int, dict[str, Readings]] = defaultdict(dict)
    for name, readings in data.quantities.items():
        start = 0
        for table, rows in data.origins.rows[name]:
            parts[table][name] = readings.where(slice(start, start + len(rows)))
            start += len(rows)
    coordinates = {name: needs(problem, name) for name in data.quantities}
    return [_table(problem, note, parts[table], coordinates) for table, note in enumerate(data.notes)]


def _table(
    problem: Problem, note: str, quantities: dict[str, Readings], coordinates: dict[str, list[str]]
) -> Table:
    ranges = {}
    for axis, name in enumerate(problem.coordinates):
        points = [rows.points for quantity, rows in quantities.items() if name in coordinates[quantity]]
        if points:
            experiment = problem.experiments[int(points[0][0, -1]) if problem.has_experiments else 0]
            low = min(float(each[:, axis].min()) for each in points)
            high = max(float(each[:, axis].max()) for each in points)
            known_ends = None if name in experiment.dimensions.scales else experiment.domain[name]
            ranges[name] = Range(low, high, problem.units.get(name, ""), known_ends)
    for name, rows in quantities.items():
        unit = problem.units.get(name, "")
        ranges[name] = Range(float(rows.values.min()), float(rows.values.max()), unit)
        if not np.isnan(rows.sd).all():
            ranges[f"{name}_sd"] = Range(float(np.nanmin(rows.sd)), float(np.nanmax(rows.sd)), unit)
    return Table(note, {name: len(rows.values) for name, rows in quantities.items()}, ranges)


def likely_mistakes(problem: Problem, data: Measurements) -> Iterator[str]:
    """Warnings about entries of [[data]] that have no effect, or that read one column twice."""
    sensors = [pair for source in problem.sources for pair in source.measured_as.items()]
    measured = [*data.quantities, *(name for name, sensor in sensors if sensor in data.quantities)]
    read = {*measured, *(f"{name}_sd" for name in measured)}
    read |= {coordinate for name in measured for coordinate in needs(problem, name)}
    if SENSOR not in problem.scope:
        read.add(SENSOR)
    for source in problem.sources:
        tested = {symbol.name for symbol in source.where.free_symbols}
        for name in source.columns:
            if name not in read and name not in tested:
                yield f"columns maps {name}, but no value of it is used. {_why_unused(problem, name)}"
        names_by_header = defaultdict(list)
        for name, column in source.columns.items():
            if column.value is None and (name != SENSOR or SENSOR in problem.scope):
                names_by_header[column.header].append(name)
        for header, names in names_by_header.items():
            if len(names) > 1:
                yield f"columns reads {' and '.join(names)} from the same column, {quoted(header)}."
        for name in source.errors:
            if name not in measured:
                yield f"noise is given for {name}, but no table has a value of it. Check the headers."


def _why_unused(problem: Problem, name: str) -> str:
    if name in problem.coordinates:
        return "Nothing that was measured varies along it."
    if name not in problem.quantities:
        return f"Map {name.removesuffix('_sd')} too."
    formula = problem.quantities[name]
    if not (formula.slots or formula.unknowns):
        return "Its definition gives it already."
    return "Check its cells, and any where."
