"""Gather the measurements of a problem from all its tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.data.censoring import check_limits_known, with_limits
from pdeinfer.data.consistency import check_stated_errors
from pdeinfer.data.formats.sheet import Sheet
from pdeinfer.data.labels import Sensors
from pdeinfer.data.points import check_points, needs
from pdeinfer.data.reader import Reader
from pdeinfer.data.sharing import Cells, Selection, claimed, selections_of
from pdeinfer.data.table import (
    ABOVE,
    BELOW,
    NO_FORMULA,
    NO_SENSOR,
    UNCENSORED,
    Measurements,
    Origins,
    Readings,
)
from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Problem, Source
from pdeinfer.model.experiments import COLUMN
from pdeinfer.model.integration.sensors import are_outside
from pdeinfer.model.sources import Limits

MAX_OBSERVATIONS = 30_000_000
_MAX_LISTED = 8  # ignored columns, in a note
_OUTSIDE = "Check the units, widen [domain], or leave such rows out with where in [[data]]."

Read = dict[str, tuple[Readings, pd.Index]]  # each quantity's measurements, and the numbers of their rows


def gather(problem: Problem, given: Any = None) -> Measurements:
    """Read all the measurements. `given` replaces the path of a single [[data]], or else all the [[data]]."""
    warnings = []
    if given is not None and len(problem.sources) > 1 and not problem.has_experiments:
        warnings.append("The data given replaced all of the problem's [[data]], with their settings.")
    parts = defaultdict(list)  # each quantity's readings from each table
    row_numbers = defaultdict(list)  # and the position of that table, with the numbers of those rows
    table_labels: list[str] = []
    notes = []
    units: dict[str, tuple[str, str]] = {}
    total = 0
    sensors = Sensors()
    for selection, read in _read_all(problem, given, sensors):
        for name, (readings, rows) in read.items():
            if problem.has_experiments:
                experiment_column = np.full(len(rows), selection.experiment)
                readings = replace(readings, points=np.column_stack([readings.points, experiment_column]))
            parts[name].append(readings)
            row_numbers[name].append((len(table_labels), rows))
            total += len(rows)
        if total > MAX_OBSERVATIONS:
            raise InputError(
                f"the data is over the limit of {MAX_OBSERVATIONS:,} measured values. Average its frames, or "
                "keep fewer rows with where in [[data]]."
            )
        sheet = selection.reader.sheet
        table_labels.append(f"{sheet.name}, {'entry' if sheet.shapes else sheet.row_word}")
        notes.append(_note(selection, read))
        selection.reader.check_units(units)
    quantities = {name: Readings.joined(parts[name]).trimmed() for name in problem.quantities if parts[name]}
    if not quantities:
        raise InputError(
            f"there is no measurement to fit ({'; '.join(notes[:3]) or 'no table'}). "
            "Check the cells, and any where in [[data]]."
        )
    origins = Origins(table_labels, dict(row_numbers))
    experiment_count = len(problem.experiments) if problem.has_experiments else 0
    data = Measurements(
        quantities, tuple(notes), tuple(warnings), origins, experiment_count, tuple(sensors.names)
    )
    for experiment, measurements in zip(problem.experiments, data.parts, strict=True):
        if not measurements:
            raise InputError(
                f"the experiment {quoted(experiment.name)} has no measurement. Check its where and any "
                f"column '{COLUMN}', or remove its [[data]]."
            )
    check_stated_errors(problem, data)
    return data


def _read_all(problem: Problem, given: Any, sensors: Sensors) -> Iterator[tuple[Selection, Read]]:
    """Each [[data]] on each of its tables, with the measurements that it takes from there."""
    for selections in selections_of(problem, _sources(problem, given is not None), given):
        cells = Cells()
        for selection in selections:
            read = _read(problem, selection, claimed(selection, selections), sensors)
            if len(selections) > 1:
                read = {name: cells.unread(selection, name, *values) for name, values in read.items()}
            read = {selection.source.measured_as.get(name, name): values for name, values in read.items()}
            yield selection, {name: (readings, rows) for name, (readings, rows) in read.items() if len(rows)}


def _sources(problem: Problem, is_given: bool) -> Sequence[Source]:
    """The [[data]] to read with. A table that is given beside the problem is read once per experiment."""
    if not is_given:
        if not problem.sources or not all(source.path for source in problem.sources):
            raise InputError("no data is given. Name a table, or give each [[data]] a path, or use solve.")
        return problem.sources
    if not problem.has_experiments:
        return problem.sources if len(problem.sources) == 1 else [Source()]
    sources = []
    for experiment in problem.experiments:
        first, *others = (replace(source, path=None, errors={}) for source in experiment.sources)
        if any(other != first for other in others):
            raise InputError(
                f"the experiment {quoted(experiment.name)} has several [[data]] with different settings, so "
                "one table cannot stand for them. Give each its own path, and name no table beside the "
                "problem."
            )
        sources.append(first)
    return sources


def _read(problem: Problem, selection: Selection, taken: set[int], sensors: Sensors) -> Read:
    """The measurements of one [[data]] on one table. `taken` are the columns that other [[data]] map."""
    reader = selection.reader
    sheet = reader.sheet
    # A definition of coordinates alone is known already, so a column of that name measures nothing.
    measurable = [name for name, formula in problem.quantities.items() if formula.slots or formula.unknowns]
    names = [name for name in measurable if reader.has(name)]
    names = [name for name in names if name in selection.source.columns or reader.position(name) not in taken]
    needed = {name: _needed(problem, selection.source, name, name in names) for name in names or measurable}
    all_needed = set().union(*needed.values())
    coordinates = {key: reader.values(key) for key in reader.problem.coordinates if key in all_needed}
    if not names and taken:
        raise InputError(
            f"other [[data]] map all the measured columns of {sheet.name}, and one has none left. "
            f'Give it columns = {{ {measurable[0]} = "header" }}, or remove it.'
        )
    if not names:
        raise InputError(
            f"{sheet.name} has no column for {' or '.join(measurable)}: {reader.listing()}. "
            f'Rename one, or map it in [[data]] with columns = {{ {measurable[0]} = "header" }}.'
        )
    # A column of marks that the problem reads is the user's to interpret.
    measured = [position for position in map(reader.position, names) if position is not None]
    is_marked = sheet.marked([*reader.used.values(), *measured])
    is_kept = selection.rows & ~is_marked
    coordinate_columns = [reader.used[key] for key in coordinates if key in reader.used]
    sensor = sensors.of(selection.source, reader, {*taken, *measured, *coordinate_columns})
    read = {}
    for name in names:
        its_coordinates = {key: coordinates[key] for key in needed[name]}
        readings, rows = _read_quantity(selection, name, its_coordinates, is_kept, sensor)
        if len(rows):
            read[name] = replace(readings, points=reader.problem.measurable.clip(readings.points)), rows
    return read


def _needed(problem: Problem, source: Source, name: str, is_measured: bool) -> list[str]:
    """The coordinates that a table must give for a quantity."""
    coordinates = needs(problem, source.measured_as.get(name, name))
    if name in source.measured_as:
        return coordinates
    for coordinate, position in source.positions.items():
        if is_measured and coordinate in coordinates:
            raise InputError(
                f"{name} is measured at {coordinate} = {position}, which has an unknown. "
                f'Name it in [[data]] too, with columns = {{ {name} = "header" }}.'
            )
    return [coordinate for coordinate in coordinates if coordinate not in source.positions]


def _read_quantity(
    selection: Selection,
    name: str,
    coordinates: Mapping[str, np.ndarray],
    is_kept: np.ndarray,
    sensor: np.ndarray | None,
) -> tuple[Readings, pd.Index]:
    """The kept rows in which a quantity has a value, and their numbers in the table.

    `coordinates` holds those that the quantity depends on. Any other is put at the middle of its range.
    """
    reader = selection.reader
    problem, sheet = reader.problem, reader.sheet
    noise = selection.source.noise.get(name, np.nan)  # a number, or a formula
    has_sds = problem.stated_errors(name).kind != "counts" and reader.has(f"{name}_sd")
    sds = reader.values(f"{name}_sd") if has_sds else np.array(np.nan)
    if isinstance(noise, float):
        sds = np.where(np.isnan(sds), noise, sds)
    lines = [coordinates.get(key, np.array(np.mean(ends))) for key, ends in problem.domain.items()]
    arrays = [reader.values(name), sds, is_kept, *lines]
    if not reader.used:
        raise InputError(f"columns reads nothing from {sheet.name}. Map at least one name to a header.")
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    rows = _row_numbers(reader, name, shape)

    values, sds, is_kept, *lines = (np.broadcast_to(array, shape).reshape(-1) for array in arrays)
    sides, sensor = _per_row(reader.censoring(name), shape), _per_row(sensor, shape)
    has_cell = ~np.isnan(values) if sides is None else ~np.isnan(values) | (sides != UNCENSORED)
    is_chosen = is_kept & has_cell
    chosen = slice(None) if is_chosen.all() else is_chosen  # a slice makes no copy
    rows, values, sds = rows[chosen], values[chosen], sds[chosen]
    points = np.array([line[chosen] for line in lines]).T
    # A geometry's surface bounds its points, and the ranges are a last check on those with few coordinates.
    ranges = problem.predictable if problem.description.geometry else problem.measurable
    check_points(ranges, sheet, rows, points, _OUTSIDE, coordinates)
    _check_inside(problem, sheet, selection.source.measured_as.get(name, name), rows, points)
    if problem.description.geometry:
        check_points(problem.measurable, sheet, rows, points, "Check the units.", coordinates)
    is_negative = sds < 0
    if is_negative.any():
        raise sheet.fault(
            rows, is_negative, f"{name}_sd is negative. Give a standard deviation, or leave it empty."
        )
    formulas = None
    if not isinstance(noise, float):
        formulas = np.where(np.isnan(sds), list(problem.noises).index(noise), NO_FORMULA)
    sides, sensor = (None if column is None else column[chosen] for column in (sides, sensor))
    readings = Readings(points, values, sds, formulas, sides, sensor)
    readings = with_limits(readings, selection.source.limits.get(name, Limits()))
    check_limits_known(sheet, name, readings, rows)
    return readings, rows


def _per_row(column: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray | None:
    """A column with an entry for each row. None if it runs along a dimension that the rows lack."""
    if column is None or np.broadcast_shapes(column.shape, shape) != shape:
        return None
    return np.broadcast_to(column, shape).reshape(-1)


def _row_numbers(reader: Reader, name: str, shape: tuple[int, ...]) -> pd.Index:
    """The numbers of the rows, from a column of the full `shape`: that of the quantity, if it has one."""
    shapes = {other: reader.sheet.shape(position) for other, position in reader.used.items()}
    fullest = max(shapes, key=lambda other: (shapes[other] == shape, other == name))
    if shapes.get(name, shapes[fullest]) != shape:
        raise InputError(
            f"in {reader.sheet.name}, {name} lacks a dimension that its coordinates have. Select along it."
        )
    return reader.rows(fullest)


def _check_inside(problem: Problem, sheet: Sheet, name: str, rows: pd.Index, points: np.ndarray) -> None:
    """Refuse rows in a hole, and those for which a sensor's known position is outside the domain."""
    outside = are_outside(problem.quantities[name], points, problem.domain, overhang=np.inf)
    if not outside.any():
        return
    holes = [hole.name for hole in problem.holes if hole.contains_strictly(points[outside][:1])[0]]
    is_at_points = set(needs(problem, name)) == set(problem.coordinates)
    if holes and is_at_points:
        fault, suspect = f"is measured inside the hole {holes[0]}", "hole"
    elif problem.description.geometry and is_at_points:
        place = ", ".join(f"{x:.6g}" for x in points[outside][0, problem.domain.space])
        fault = f"is measured at ({place}), outside the geometry, which has {problem.domain.span_in_words}"
        suspect = "position"
    else:
        fault, suspect = "reads the fields outside the domain", "position"
    raise sheet.fault(
        rows,
        outside,
        f"{name} {fault}, as in {outside.sum():,} rows in all. Check the {suspect} and the units, "
        "or leave such rows out with where in [[data]].",
    )


def _note(selection: Selection, read: Read) -> str:
    """One line for the user on what was read from a table, converted and left out."""
    reader = selection.reader
    sheet = reader.sheet
    title = f"{sheet.name} ({sheet.kind})" if sheet.kind else sheet.name
    if selection.source.experiment:
        title = f"{selection.source.experiment}, from {title}"
    counts = " and ".join(f"{len(rows):,} of {name}" for name, (_, rows) in read.items()) or "nothing"
    total = max(len(sheet.columns[k]) for k in reader.used.values())
    clauses = [f"{title}: {counts} from {total:,} rows"]

    marked = int(sheet.marked(reader.used.values()).sum())
    if marked:
        clauses.append(f"dropped {marked:,} vectors that are marked as bad or masked")
    used = [
        name if sheet.headers[k] == name else f"{sheet.label(k)} as {name}" for name, k in reader.used.items()
    ]
    used += [f"{sheet.label(k)} with {name}" for name, k in reader.beside.items()]
    clauses.append(f"used columns {', '.join(used)}")
    if reader.converted:
        conversions = [f"{name} {how}" for name, how in reader.converted.items()]
        clauses.append(f"converted {', '.join(conversions)}")
    accounted_for = {*reader.used.values(), *reader.beside.values(), *sheet.marks}
    ignored = [sheet.label(k) for k, header in enumerate(sheet.headers) if header and k not in accounted_for]
    if len(ignored) > _MAX_LISTED:
        ignored = [*ignored[:_MAX_LISTED], "..."]
    if ignored:
        clauses.append(f"ignored {', '.join(ignored)}")
    if sheet.skipped:
        clauses.append(f"skipped {sheet.skipped} lines of text")
    return "; ".join([*clauses, *_error_clauses(selection, read)])


def _error_clauses(selection: Selection, read: Read) -> Iterator[str]:
    """How many sensors a table names, how many of its rows are censored, and what is stated of its errors."""
    columns = [readings.sensor for readings, _ in read.values() if readings.sensor is not None]
    sensors = {number for column in columns for number in pd.unique(column)} - {NO_SENSOR}
    if sensors:
        yield f"{len(sensors):,} named sensor{'s' * (len(sensors) > 1)}"
    for name, (readings, _) in read.items():
        for side, word in ((BELOW, "below"), (ABOVE, "above")):
            count = np.count_nonzero(readings.censoring == side)
            if count:
                yield f"{count:,} of {name} censored {word} a limit of detection"
        stated = vars(selection.reader.problem.stated_errors(name))
        limits = vars(selection.source.limits.get(name, Limits()))
        entries = [_entry(key, value) for key, value in (stated | limits).items() if value is not None]
        if entries:
            yield f"the errors of {name} are stated as {', '.join(entries)}"


def _entry(key: str, value: str | float | bool) -> str:
    """A key of `noise` with its value, as a problem file has them."""
    return f"{key} = {value:.6g}" if isinstance(value, float) else f"{key} = {str(value).lower()}"
