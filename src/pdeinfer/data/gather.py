"""Gather the measurements of a problem from all its tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.data.points import are_buried, check_points, inside, needs
from pdeinfer.data.reader import Reader
from pdeinfer.data.sharing import Cells, Selection, claimed, selections_of
from pdeinfer.data.table import Measurements, Origins, Readings
from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Problem, Source
from pdeinfer.model.experiments import COLUMN

MAX_OBSERVATIONS = 30_000_000
_OUTSIDE = "Check the units, widen [domain], or leave such rows out with where in [[data]]."

Read = dict[str, tuple[Readings, pd.Index]]  # each quantity's measurements, and the numbers of their rows


def gather(problem: Problem, given: Any = None) -> Measurements:
    """`given` replaces the path of the problem's one [[data]], or else all of them."""
    warnings, found, notes = [], defaultdict(list), []
    if given is not None and len(problem.sources) > 1 and not problem.has_experiments:
        warnings.append("The data given replaced all of the problem's [[data]], with their settings.")
    units: dict[str, tuple[str, str]] = {}
    places, numbers, total = list[str](), defaultdict(list), 0
    for selection, read in _read_all(problem, given):
        source, reader, k = selection.source, selection.reader, selection.experiment
        sheet = reader.sheet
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
        reader.check_units(units)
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


def _read_all(problem: Problem, given: Any) -> Iterator[tuple[Selection, Read]]:
    for selections in selections_of(problem, _sources(problem, given is not None), given):
        cells = Cells()
        for selection in selections:
            read = _read(problem, selection, claimed(selection, selections))
            if len(selections) > 1:
                read = {name: cells.unread(selection, name, *values) for name, values in read.items()}
            yield selection, {name: (readings, rows) for name, (readings, rows) in read.items() if len(rows)}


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


def _read(whole: Problem, selection: Selection, taken: set[int]) -> Read:
    """`taken` are the columns that other [[data]] map."""
    reader, source = selection.reader, selection.source
    problem, sheet = reader.problem, reader.sheet
    # A definition of coordinates alone is known already, so a column of that name measures nothing.
    measurable = [name for name, formula in whole.quantities.items() if formula.slots or formula.unknowns]
    names = [name for name in measurable if reader.has(name)]
    names = [name for name in names if name in source.columns or reader.position(name) not in taken]
    places = {name: needs(whole, name) for name in names or measurable}
    given = {
        key: reader.values(key) for key in problem.coordinates if any(key in own for own in places.values())
    }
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
    read = {}
    # A column of marks that the problem reads is the user's to interpret.
    kept = selection.rows & ~sheet.marked([*reader.used.values(), *filter(None, map(reader.position, names))])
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


def _note(reader: Reader, read: Read) -> str:
    sheet = reader.sheet
    counts = " and ".join(f"{len(rows):,} of {name}" for name, (_, rows) in read.items()) or "nothing"
    used = [
        name if sheet.headers[k] == name else f"{sheet.label(k)} as {name}" for name, k in reader.used.items()
    ]
    used += [f"{sheet.label(k)} with {name}" for name, k in reader.beside.items()]
    others = [
        sheet.label(k)
        for k, header in enumerate(sheet.headers)
        if header and k not in (*reader.used.values(), *reader.beside.values(), *sheet.marks)
    ]
    total = max(len(sheet.columns[k]) for k in reader.used.values())
    note = f"{sheet.name}{f' ({sheet.kind})' * bool(sheet.kind)}: {counts} from {total:,} rows"
    if marked := int(sheet.marked(reader.used.values()).sum()):
        note += f"; dropped {marked:,} vectors that are marked as bad or masked"
    note += f"; used columns {', '.join(used)}"
    if reader.converted:
        note += f"; converted {', '.join(f'{name} {how}' for name, how in reader.converted.items())}"
    if others:
        note += f"; ignored {', '.join(others[:8])}{', ...' * (len(others) > 8)}"
    return note + (f"; skipped {sheet.skipped} lines of text" if sheet.skipped else "")


def _joined(parts: list[Readings]) -> Readings:
    if len(parts) == 1:
        return parts[0]
    joined = Readings(*map(np.concatenate, zip(*((p.points, p.values, p.sd) for p in parts), strict=True)))
    if all(part.rule is None for part in parts):
        return joined
    return replace(
        joined, rule=np.concatenate([np.full(len(p.sd), -1) if p.rule is None else p.rule for p in parts])
    )
