"""Which rows and columns of a table each `[[data]]` takes. No cell counts as two measurements."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sympy

from pdeinfer.data.formats.sheet import Sheet, Wanted
from pdeinfer.data.formats.sheets import MAX_FILES, sheet_of, tables_of
from pdeinfer.data.labels import check_filled, check_named, experiments_of
from pdeinfer.data.reader import Reader
from pdeinfer.data.table import Readings
from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Problem, Source
from pdeinfer.model.experiments import COLUMN
from pdeinfer.model.symbolic.program import evaluate


@dataclass(frozen=True, eq=False)
class Selection:
    """One [[data]] on one table."""

    source: Source
    reader: Reader
    experiment: int
    rows: np.ndarray  # a mask of the rows that belong to its experiment and pass its `where`

    @property
    def place(self) -> dict[str, float]:
        """The coordinates that it fixes at one value, such as the position of a sensor."""
        columns, coordinates = self.source.columns, self.reader.problem.coordinates
        return {name: c.value for name, c in columns.items() if name in coordinates and c.value is not None}


def selections_of(problem: Problem, sources: Sequence[Source], given: Any) -> Iterator[list[Selection]]:
    """For each sheet of each table, the selections of all the [[data]] that read it."""
    directory = problem.directory if given is None else Path()
    by_table: dict[object, tuple[Any, list[Source]]] = {}
    for source in sources:
        tables = tables_of(source.path if given is None else given, directory, MAX_FILES)
        for index, table in enumerate(tables):
            key = table.resolve() if isinstance(table, Path) else index
            _, its_sources = by_table.setdefault(key, (table, []))
            its_sources.append(source)
    names = [experiment.name for experiment in problem.experiments]
    for table, its_sources in by_table.values():
        by_sheet: dict[str, list[Selection]] = {}
        for source, sheet in zip(its_sources, _sheets(problem, table, its_sources, directory), strict=True):
            experiment = names.index(source.experiment)
            reader = Reader(problem.experiments[experiment], sheet, source.columns)
            is_for_all = given is not None and source.where is sympy.true
            rows = _rows_of(problem, reader, experiment, is_for_all) & _kept(reader, source)
            by_sheet.setdefault(sheet.name, []).append(Selection(source, reader, experiment, rows))
        yield from by_sheet.values()


def _sheets(problem: Problem, table: Any, sources: Sequence[Source], directory: Path) -> Iterator[Sheet]:
    """The sheet that each source finds in one table. Sources that find the same sheet share it."""
    by_request: dict[Wanted, Sheet] = {}
    by_layout: dict[object, Sheet] = {}
    for source in sources:
        headers = {*problem.coordinates, *problem.quantities} - set(source.columns)
        for column in source.columns.values():
            if isinstance(column.header, str) and column.value is None:
                headers.add(column.header)
        if problem.has_experiments:
            headers.add(COLUMN)
        wanted = Wanted(frozenset(headers), source.sheet, source.axes)
        if wanted not in by_request:
            sheet = sheet_of(table, wanted, directory)
            shapes = tuple(sheet.shapes or ())
            layout = (sheet.name, sheet.header_row, tuple(sheet.headers), shapes, source.axes)
            by_request[wanted] = by_layout.setdefault(layout, sheet)
        yield by_request[wanted]


def _rows_of(problem: Problem, reader: Reader, experiment: int, is_for_all: bool) -> np.ndarray:
    """A mask of one experiment's rows. It takes all rows if the table names no experiment.

    A table that is given for all the experiments must name one in every row.
    """
    labels = experiments_of(problem, reader)
    if is_for_all and len(problem.experiments) > 1:
        if labels is None:
            raise InputError(
                f"{reader.sheet.name} stands for all the experiments, but has no column '{COLUMN}'. Add one, "
                "or give each [[data]] its own path."
            )
        check_named(problem, reader, labels < 0)
    if labels is None or labels.max(initial=-1) < 0:
        return np.array(True)
    check_filled(reader, labels < 0)
    return labels == experiment


def _kept(reader: Reader, source: Source) -> np.ndarray:
    """A mask of the rows that pass `where`."""
    # A definition of coordinates alone is computed, and needs no column.
    definitions = {}
    for symbol in source.where.free_symbols:
        formula = reader.problem.quantities.get(symbol.name)
        if formula and not (formula.slots or formula.unknowns):
            definitions[symbol] = formula.expression
    test = source.where.subs(definitions)
    columns = {}
    for symbol in sorted(test.free_symbols, key=str):
        if not reader.has(symbol.name):
            raise InputError(
                f"where uses {quoted(symbol.name)}, which {reader.sheet.name} lacks: {reader.listing()}. "
                "Mend the test."
            )
        columns[symbol] = reader.values(symbol.name)
    with np.errstate(all="ignore"):
        return np.asarray(evaluate(test, columns), dtype=bool)


def claimed(selection: Selection, selections: Sequence[Selection]) -> set[int]:
    """The columns that other [[data]] map, and that this one therefore does not match by name.

    A [[data]] that reads other rows at the same place, as for another experiment, has no claim.
    """
    positions: set[int] = set()
    for other in selections:
        if other is selection or other.reader.sheet is not selection.reader.sheet:
            continue
        if other.place != selection.place or np.any(other.rows & selection.rows):
            positions.update(other.reader.mapped.values())
    return positions


class Cells:
    """The cells of one table that have been read as measurements."""

    def __init__(self) -> None:
        self._read: dict[tuple[str, object], list[tuple[Selection, Readings, pd.Index]]] = {}

    def unread(
        self, selection: Selection, name: str, readings: Readings, rows: pd.Index
    ) -> tuple[Readings, pd.Index]:
        """The readings without the cells that another [[data]] has read in the same way.

        A cell that was read as a different measurement, or for another experiment, is refused.
        """
        sheet = selection.reader.sheet
        position = selection.reader.position(name)
        if position is None:
            return readings, rows
        earlier = self._read.setdefault((name, (position, sheet.header_row)), [])
        for other, other_readings, other_rows in earlier:
            in_other = other_rows.get_indexer(rows)  # or -1
            is_repeated = in_other >= 0
            differs = (readings.points != other_readings.points[in_other]).any(axis=1)
            differs |= readings.values != other_readings.values[in_other]
            if other.experiment != selection.experiment and is_repeated.any():
                first, second = sorted(quoted(s.source.experiment) for s in (other, selection))
                raise sheet.fault(
                    rows,
                    is_repeated,
                    f"{sheet.label(position)} would count for both the experiments {first} and {second}. Add "
                    f"a column '{COLUMN}' that names each row's, or divide the table with where or columns.",
                )
            wrong = is_repeated & differs
            if wrong.any():
                raise sheet.fault(
                    rows,
                    wrong,
                    f"two [[data]] read {sheet.label(position)} as different measurements. Map it in the "
                    f'one that it belongs to, with columns = {{ {name} = "header" }}, or divide the rows '
                    "with where.",
                )
            readings, rows = readings.where(~is_repeated), rows[~is_repeated]
        if len(rows):
            earlier.append((selection, readings, rows))
        return readings, rows
