"""The measurements that a design chooses from.

A candidate is a row that holds the coordinates, the index of the experiment if there are several, the number
of its sensor if that has a name, and last the index of a group. A group is a set of quantities that are
measured together, such as u and v.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.data.labels import Sensors
from pdeinfer.data.points import are_in_hole, by_experiment, needs, read_points
from pdeinfer.data.series import Series
from pdeinfer.data.table import NO_SENSOR, Readings
from pdeinfer.errors import InputError
from pdeinfer.numerics.points import kronecker
from pdeinfer.result.record import Record
from pdeinfer.result.suggestion.options import DESIGN

MAX_ALLOWED = 100_000
POINT, SENSOR, GROUP = slice(-2), -2, -1  # the columns of a candidate

Groups = Sequence[Sequence[str]]


def shares_errors(record: Record, names: Sequence[str]) -> bool:
    """Return whether one sensor's readings of any of these quantities have errors in common."""
    models = map(record.data.errors_of, names)
    return any(errors.memory or errors.offset or errors.cumulative for errors in models)


def _without_unused_coordinates(record: Record, name: str, points: np.ndarray) -> np.ndarray:
    """Return the points with 0 for each coordinate that a quantity does not depend on."""
    needed = needs(record.problem, name)
    points = points.copy()
    for axis, coordinate in enumerate(record.problem.coordinates):
        if coordinate not in needed:
            points[:, axis] = 0
    return points


def series_of(record: Record, name: str, rows: Readings) -> Series:
    """Sort readings by sensor, whatever they hold for a coordinate that their quantity lacks."""
    return Series.of(
        record.problem, replace(rows, points=_without_unused_coordinates(record, name, rows.points))
    )


def space_filling(
    record: Record, groups: Groups, counts: Sequence[int], rng: np.random.Generator
) -> np.ndarray:
    """Return candidates all over the domain, with one of `counts` for each group in each experiment."""
    parts = []
    for group, (names, count) in enumerate(zip(groups, counts, strict=True)):
        points = _kronecker_points(record, count, rng)
        if shares_errors(record, names) and record.problem.series_axis is not None:
            _move_some_to_sensors(record, names[0], points, rng)
        candidates = _read_by_sensors(record, names, _with_column(points, NO_SENSOR))
        if len(candidates) > len(points):
            candidates = rng.permutation(candidates)[: len(points)]
        parts.append(_with_column(candidates, group))
    return np.vstack(parts)


def from_table(record: Record, groups: Groups, allowed: Any, sensors: Sensors) -> np.ndarray:
    """Return the user's positions for each group, but for a group that needs a coordinate which they lack."""
    points, given_coordinates = read_points(record.problem, allowed, sensors)
    if len(points) > MAX_ALLOWED:
        raise InputError(f"the allowed positions are over the limit of {MAX_ALLOWED:,}. Thin them.")
    parts = []
    for group, names in enumerate(groups):
        is_located = set(needs(record.problem, names[0])) <= set(given_coordinates)
        candidates = _read_by_sensors(record, names, points if is_located else points[:0])
        parts.append(_with_column(candidates, group))
    return np.vstack(parts)


def perturbed(
    record: Record, groups: Groups, centres: np.ndarray, radius: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw candidates around each centre, from a Gaussian of sd `radius` in the stretched unit box.

    Where a sensor's readings share errors, half of them keep the sensor and its place.
    """
    copies = DESIGN.round_candidates // (len(centres) + 1) + DESIGN.point_candidates
    candidates = np.repeat(centres, copies, axis=0)
    shares = np.array([shares_errors(record, names) for names in groups])
    stays = shares[candidates[:, GROUP].astype(int)] & (np.arange(len(candidates)) % 2 == 0)
    moved = candidates.copy()
    for index, rows, points in by_experiment(record.problem, candidates[:, POINT]):
        for column, axis in enumerate(record.parts[index].axes):
            fractions = axis.stretched(points[:, column])[0] + radius * rng.standard_normal(len(points))
            moved[rows, column] = axis.position(np.clip(fractions, 0, 1))
    for column in range(len(record.problem.coordinates)):
        if column != record.problem.series_axis:
            moved[stays, column] = candidates[stays, column]
    has_left = (_places(record, groups, moved) != _places(record, groups, candidates)).any(axis=1)
    moved[has_left, SENSOR] = NO_SENSOR
    return _after_start(record, moved)


def distinct(record: Record, groups: Groups, candidates: np.ndarray) -> np.ndarray:
    """Drop the candidates outside the domain, and those that repeat all that their group needs."""
    problem = record.problem
    is_open = np.ones(len(candidates), bool)
    for group, names in enumerate(groups):
        members = np.flatnonzero(candidates[:, GROUP] == group)
        for index, rows, points in by_experiment(problem, candidates[members, POINT]):
            is_open[members[rows]] = ~are_in_hole(problem.experiments[index], names[0], points)
    candidates = candidates[is_open]
    _, first_occurrences = np.unique(_keys(record, groups, candidates), axis=0, return_index=True)
    return candidates[np.sort(first_occurrences)]


def new_sensors(record: Record, groups: Groups, chosen: np.ndarray) -> int:
    """Count the sensors that the data lacks, where it matters which sensor reads a point."""
    count = 0
    for group, names in enumerate(groups):
        members = chosen[chosen[:, GROUP] == group]
        if len(members) and shares_errors(record, names):
            old = record.data.quantities[names[0]]
            empty = np.zeros(len(members))
            new = Readings(members[:, POINT], empty, empty, sensor=members[:, SENSOR].astype(int))
            before, after = (series_of(record, names[0], rows) for rows in (old, Readings.joined([old, new])))
            count += int(after.sensors[-1] - before.sensors[-1])
    return count


def _keys(record: Record, groups: Groups, candidates: np.ndarray) -> np.ndarray:
    """Return the candidates without the coordinates that their groups do not need."""
    keys = candidates.copy()
    for group, names in enumerate(groups):
        is_member = candidates[:, GROUP] == group
        keys[is_member] = _without_unused_coordinates(record, names[0], candidates[is_member])
    return keys


def _places(record: Record, groups: Groups, candidates: np.ndarray) -> np.ndarray:
    return _without_time(record, _keys(record, groups, candidates)[:, POINT])


def _without_time(record: Record, points: np.ndarray) -> np.ndarray:
    points = points.copy()
    if record.problem.series_axis is not None:
        points[:, record.problem.series_axis] = 0
    return points


def _read_by_sensors(record: Record, names: Sequence[str], points: np.ndarray) -> np.ndarray:
    """Give a point that names no sensor to each named one that has read at its place.

    The last column of `points` is the number of their sensor.
    """
    rows = record.data.quantities[names[0]]
    if rows.sensor is None or not shares_errors(record, names):
        return points

    def places(some_points: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(_without_time(record, _without_unused_coordinates(record, names[0], some_points)))

    is_named = points[:, -1] != NO_SENSOR
    unnamed = points[~is_named, :-1]
    existing = places(rows.points).assign(sensor=rows.sensor).drop_duplicates()
    pairs = places(unnamed).assign(point=np.arange(len(unnamed))).merge(existing, how="left")
    assigned = np.column_stack([unnamed[pairs["point"]], pairs["sensor"].fillna(NO_SENSOR)])
    return np.vstack([points[is_named], assigned])


def _move_some_to_sensors(record: Record, name: str, points: np.ndarray, rng: np.random.Generator) -> None:
    """Give some points the place and the experiment of a reading. They keep their times."""
    chosen = rng.permutation(len(points))[: int(DESIGN.at_sensors * len(points))]
    readings = rng.choice(record.data.quantities[name].points, len(chosen))
    axis = record.problem.series_axis
    readings[:, axis] = points[chosen, axis]
    for index, rows, coordinates in by_experiment(record.problem, readings):
        readings[rows, : coordinates.shape[1]] = record.problem.experiments[index].predictable.clip(
            coordinates
        )
    points[chosen] = readings


def _with_column(points: np.ndarray, value: int) -> np.ndarray:
    return np.column_stack([points, np.full(len(points), value)])


def _kronecker_points(record: Record, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return `count` points of a Kronecker sequence in each experiment, with some on the domain's faces."""
    parts = []
    for index, part in enumerate(record.parts):
        unit_points = kronecker(count, len(part.axes), rng)
        unit_points = np.clip(unit_points * (1 + 2 * DESIGN.overhang) - DESIGN.overhang, 0, 1)
        columns = [axis.position(column) for axis, column in zip(part.axes, unit_points.T, strict=True)]
        points = np.column_stack(columns)
        parts.append(_with_column(points, index) if record.problem.has_experiments else points)
    return _after_start(record, np.vstack(parts))


def _after_start(record: Record, points: np.ndarray) -> np.ndarray:
    """Move points out of the first instant, where a sudden start tells most but nobody can measure."""
    if "t" in record.problem.domain:
        start, end = record.problem.extent["t"]
        axis = record.problem.coordinates.index("t")
        points[:, axis] = np.maximum(points[:, axis], start + DESIGN.first_instant * (end - start))
    return points
