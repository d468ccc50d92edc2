"""Gather the measurements of a problem from all its tables."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import sympy

from pdeinfer.errors import InputError, quoted
from pdeinfer.measurements.labels import check_named, experiments_of
from pdeinfer.measurements.points import are_buried, check_points, inside, needs
from pdeinfer.measurements.reader import Reader
from pdeinfer.measurements.sheet import Sheet, Wanted
from pdeinfer.measurements.sheets import sheets_of
from pdeinfer.measurements.table import Measurements, Origins, Readings
from pdeinfer.problem import Problem, Source
from pdeinfer.problem.experiments import COLUMN
from pdeinfer.problem.program import evaluate

MAX_OBSERVATIONS = 30_000_000
_OUTSIDE = "Check the units, widen [domain], or leave such rows out with where in [[data]]."


def gather(problem: Problem, given: Any = None) -> Measurements:
    """`given` replaces the path of the problem's one [[data]], or else all of them."""
    warnings, found, notes = [], defaultdict(list), []
    if given is not None and len(problem.sources) > 1 and not problem.has_experiments:
        warnings.append("The data given replaced all of the problem's [[data]], with their settings.")
    units: dict[str, tuple[str, str]] = {}
    places, numbers, total = list[str](), defaultdict(list), 0
    for source, sheet in _sheets(problem, given):
        k = [own.name for own in problem.experiments].index(source.experiment)
        reader = Reader(problem.experiments[k], sheet, source.columns)
        read = _read(
            reader, source, _rows_of(problem, reader, k, given is not None and source.where is sympy.true)
        )
        for name, (readings, rows) in read.items():
            if problem.has_experiments:
                readings = replace(readings, points=np.column_stack([readings.points, np.full(len(rows), k)]))
            found[name].append(readings)
            numbers[name].append((len(places), rows))
            total += len(rows)
        if total > MAX_OBSERVATIONS:
            raise InputError(
                f"the data is over the limit of {MAX_OBSERVATIONS:,} measured values. Average its frames, or "
                "keep fewer rows with where in [[data]]."
            )
        places.append(f"{sheet.name}, {'entry' if sheet.shapes else sheet.row_word}")
        notes.append(f"{source.experiment}, from " * bool(source.experiment) + _note(reader, read))
        _check_units(reader, units)
    quantities = {name: _joined(found[name]) for name in problem.quantities if found[name]}
    if not quantities:
        raise InputError(
            f"there is no measurement to fit ({'; '.join(notes[:3]) or 'no table'}). "
            "Check the cells, and any where in [[data]]."
        )
    origins, count = Origins(places, dict(numbers)), len(problem.experiments) * problem.has_experiments
    data = Measurements(quantities, tuple(notes), tuple(warnings), origins, count)
    for own in (own for own, rows in zip(problem.experiments, data.parts, strict=True) if not rows):
        raise InputError(
            f"the experiment {quoted(own.name)} has no measurement. Check its where and any column "
            f"'{COLUMN}', or remove its [[data]]."
        )
    return data


def _sheets(problem: Problem, given: Any) -> Iterator[tuple[Source, Sheet]]:
    """A table that several [[data]] in a row share is read once."""

    def asked(source: Source) -> tuple[str | None, Wanted]:
        wanted = {*problem.coordinates, *problem.quantities} - set(source.columns)
        wanted |= {c.header for c in source.columns.values() if isinstance(c.header, str) and c.value is None}
        wanted |= {COLUMN} if problem.has_experiments else set()
        return source.path, Wanted(wanted, source.sheet, source.axes)

    for (path, wanted), group in itertools.groupby(_sources(problem, given is not None), asked):
        sources = list(group)
        for sheet in (
            sheets_of(path, wanted, problem.directory) if given is None else sheets_of(given, wanted)
        ):
            yield from ((source, sheet) for source in sources)


def _sources(problem: Problem, is_given: bool) -> Sequence[Source]:
    if not is_given:
        if not problem.sources or not all(source.path for source in problem.sources):
            raise InputError("no data is given. Name a table, or give each [[data]] a path, or use solve.")
        return problem.sources
    if not problem.has_experiments:
        return problem.sources if len(problem.sources) == 1 else [Source()]
    firsts = [replace(own.sources[0], path=None) for own in problem.experiments]
    for own, first in zip(problem.experiments, firsts, strict=True):
        if any(replace(source, path=None) != first for source in own.sources):
            raise InputError(
                f"the experiment {quoted(own.name)} has several [[data]] with different settings, so one "
                "table cannot stand for them. Give each its own path, and name no table beside the problem."
            )
    return firsts


def _rows_of(problem: Problem, reader: Reader, experiment: int, is_for_all: bool) -> np.ndarray:
    """Those of one experiment, if the table names any. One that is given for all experiments must."""
    found = experiments_of(problem, reader)
    if is_for_all and len(problem.experiments) > 1:
        if found is None:
            raise InputError(
                f"{reader.sheet.name} stands for all the experiments, but has no column '{COLUMN}'. Add one, "
                "or give each [[data]] its own path."
            )
        check_named(problem, reader, found < 0)
    return np.array(True) if found is None or found.max(initial=-1) < 0 else found == experiment


def _read(reader: Reader, source: Source, kept: np.ndarray) -> dict[str, tuple[Readings, pd.Index]]:
    """Each quantity's measurements, and the numbers of their rows."""
    problem, sheet = reader.problem, reader.sheet
    # A definition of coordinates alone is known already, so a column of that name measures nothing.
    measurable = [name for name, formula in problem.quantities.items() if formula.slots or formula.unknowns]
    names = [name for name in measurable if reader.has(name)]
    places = {name: needs(problem, name) for name in names or measurable}
    given = {
        key: reader.values(key) for key in problem.coordinates if any(key in own for own in places.values())
    }
    if not names:
        raise InputError(
            f"{sheet.name} has no column for {' or '.join(measurable)}: {reader.listing()}. "
            f'Rename one, or map it in [[data]] with columns = {{ {measurable[0]} = "header" }}.'
        )
    kept, read = kept & _kept(reader, source), {}
    # A column of marks that the problem reads is the user's to interpret.
    kept = kept & ~sheet.marked([*reader.used.values(), *filter(None, map(reader.position, names))])
    for name in names:
        sd = reader.values(f"{name}_sd") if reader.has(f"{name}_sd") else np.array(np.nan)
        noise = source.noise.get(name, np.nan)
        sd = np.where(np.isnan(sd), noise if isinstance(noise, float) else np.nan, sd)
        coordinates = [given[k] if k in places[name] else np.mean(ends) for k, ends in problem.domain.items()]
        arrays = [reader.values(name), sd, kept, *coordinates]
        if not reader.used:
            raise InputError(f"columns reads nothing from {sheet.name}. Map at least one name to a header.")
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        shapes = {other: sheet.shape(position) for other, position in reader.used.items()}
        longest = max(shapes, key=lambda other: (shapes[other] == shape, other == name))
        if shapes.get(name, shapes[longest]) != shape:
            raise InputError(
                f"in {sheet.name}, {name} lacks a dimension that its coordinates have. Select along it."
            )
        values, sd, chosen, *lines = (np.broadcast_to(array, shape).reshape(-1) for array in arrays)
        chosen = chosen & ~np.isnan(values)
        own = slice(None) if chosen.all() else chosen
        rows, points = reader.rows(longest)[own], np.array([x[own] for x in lines]).T
        check_points(problem, sheet, rows, points, _OUTSIDE, places[name])
        if (buried := are_buried(problem, name, points)).any():
            hole = next(hole.name for hole in problem.holes if hole.buries(points[buried][:1])[0])
            raise sheet.fault(
                rows,
                buried,
                f"{name} is measured inside the hole {hole}, as in {buried.sum():,} rows in all. Check the "
                "hole and the units, or leave such rows out with where in [[data]].",
            )
        if (negative := sd[own] < 0).any():
            raise sheet.fault(
                rows, negative, f"{name}_sd is negative. Give a standard deviation, or leave it empty."
            )
        if chosen.any():
            rule = (
                None
                if isinstance(noise, float)
                else np.where(np.isnan(sd[own]), list(problem.noises).index(noise), -1)
            )
            read[name] = Readings(inside(problem, points), values[own], sd[own], rule), rows
    return read


def _kept(reader: Reader, source: Source) -> np.ndarray:
    """The rows that pass `where`."""
    problem, known = reader.problem, {}
    test = source.where.subs({
        symbol: formula.expression
        for symbol in source.where.free_symbols
        if (formula := problem.quantities.get(symbol.name)) and not (formula.slots or formula.unknowns)
    })  # fmt: skip
    for symbol in sorted(test.free_symbols, key=str):
        if not reader.has(symbol.name):
            raise InputError(
                f"where uses {quoted(symbol.name)}, which {reader.sheet.name} lacks: {reader.listing()}. "
                "Mend the test."
            )
        known[symbol] = reader.values(symbol.name)
    with np.errstate(all="ignore"):
        return np.asarray(evaluate(test, known), dtype=bool)


def _note(reader: Reader, read: dict[str, tuple[Readings, pd.Index]]) -> str:
    sheet = reader.sheet
    counts = " and ".join(f"{len(rows):,} of {name}" for name, (_, rows) in read.items()) or "nothing"
    used = [
        name if sheet.headers[k] == name else f"{sheet.label(k)} as {name}" for name, k in reader.used.items()
    ]
    others = [
        sheet.label(k)
        for k, header in enumerate(sheet.headers)
        if header and k not in (*reader.used.values(), *sheet.marks)
    ]
    total = max(len(sheet.columns[k]) for k in reader.used.values())
    note = f"{sheet.name}{f' ({sheet.kind})' * bool(sheet.kind)}: {counts} from {total:,} rows"
    if marked := int(sheet.marked(reader.used.values()).sum()):
        note += f"; dropped {marked:,} vectors that are marked as bad or masked"
    note += f"; used columns {', '.join(used)}"
    if others:
        note += f"; ignored {', '.join(others[:8])}{', ...' * (len(others) > 8)}"
    return note + (f"; skipped {sheet.skipped} lines of text" if sheet.skipped else "")


def _check_units(reader: Reader, seen: dict[str, tuple[str, str]]) -> None:
    for name, unit in reader.unconverted.items():
        first, table = seen.setdefault(name, (unit, reader.sheet.name))
        if unit != first:
            raise InputError(
                f"{name} is in {quoted(first)} in {table}, but in {quoted(unit)} in {reader.sheet.name}. "
                f"Give the problem's unit for {name} under [units]."
            )


def _joined(parts: list[Readings]) -> Readings:
    if len(parts) == 1:
        return parts[0]
    joined = Readings(*map(np.concatenate, zip(*((p.points, p.values, p.sd) for p in parts), strict=True)))
    if all(part.rule is None for part in parts):
        return joined
    return replace(
        joined, rule=np.concatenate([np.full(len(p.sd), -1) if p.rule is None else p.rule for p in parts])
    )
