"""The columns that say which experiment a row belongs to, and which sensor took it."""

from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np
import pandas as pd

from pdeinfer.data.formats.cells import MISSING
from pdeinfer.data.formats.headers import is_usual, split_unit
from pdeinfer.data.reader import Reader
from pdeinfer.data.table import NO_SENSOR
from pdeinfer.errors import quoted
from pdeinfer.model import Problem, Source
from pdeinfer.model.experiments import COLUMN
from pdeinfer.model.sources import SENSOR
from pdeinfer.output import as_text

_MAX_LISTED = 12  # names of experiments, in an error


def experiments_of(problem: Problem, reader: Reader) -> np.ndarray | None:
    """For each row, the position of its experiment, or -1. None if the table has no such column."""
    if not problem.has_experiments:
        return None
    position = reader.position(COLUMN)
    if position is None:
        return None
    names = [experiment.name for experiment in problem.experiments]
    loose_names = [_loose(name) for name in names]

    def index_of(cell: object) -> int:
        text = " ".join(str(cell).split())
        for index, name in enumerate(names):
            # Our predictions have an apostrophe before a name that a spreadsheet would run.
            if text in (name, as_text(name)):
                return index
        loose_text = _loose(text)
        return loose_names.index(loose_text) if loose_names.count(loose_text) == 1 else -1

    codes, distinct_cells = pd.factorize(reader.sheet.columns[position])
    # An empty cell has the code -1, and so takes the last entry.
    index_by_code = np.array([*map(index_of, distinct_cells), -1])
    reader.used[COLUMN] = position
    return index_by_code[codes].reshape(reader.sheet.shape(position))


def check_named(problem: Problem, reader: Reader, is_stray: np.ndarray) -> None:
    """Refuse the first row that names none of the problem's experiments."""
    if not is_stray.any():
        return
    cells = reader.sheet.columns[reader.used[COLUMN]]
    cell = cells.iloc[int(np.argmax(is_stray))]
    shown = "an empty cell" if pd.isna(cell) else quoted(cell)
    names = [quoted(experiment.name) for experiment in problem.experiments]
    if len(names) > _MAX_LISTED:
        names = [*names[:_MAX_LISTED], "..."]
    message = f"{shown} names no experiment. Use {', '.join(names)}."
    raise reader.sheet.fault(cells.index, is_stray.ravel(), message)


def check_filled(reader: Reader, is_stray: np.ndarray) -> None:
    """Refuse a measurement whose experiment is blank, since it would be lost without notice.

    A row may name an experiment that is not being fitted.
    """
    sheet = reader.sheet
    if sheet.shapes or not is_stray.any():
        return
    cells = sheet.columns[reader.used[COLUMN]]
    is_blank = is_stray & (cells.astype("string").fillna("").str.strip() == "").to_numpy(bool)
    positions = [k for k in map(reader.position, reader.problem.quantities) if k is not None]
    has_measurement = np.any([sheet.columns[k].notna() for k in positions], axis=0)
    lost = is_blank & has_measurement
    if lost.any():
        raise sheet.fault(cells.index, lost, f"'{COLUMN}' is empty. Name the experiment in every row.")


class Sensors:
    """Numbers the sensors that the tables name. One name has one number in all of them."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = list(names)  # by number, as each was first written
        self._numbers = {_loose(name): number for number, name in enumerate(self.names)}

    def of(self, source: Source, reader: Reader, taken: Collection[int]) -> np.ndarray | None:
        """The number of each row's sensor, or None if the table names none.

        `taken` are the columns that hold measurements.
        """
        if source.sensor is not None:
            return np.array(self._number(source.sensor))
        position = _sensor_column(reader, taken)
        if position is None:
            return None
        codes, distinct_cells = pd.factorize(reader.sheet.columns[position])
        # An empty cell has the code -1, and so takes the last entry.
        number_by_code = np.array([*map(self._number, distinct_cells), NO_SENSOR])
        reader.used[SENSOR] = position
        return number_by_code[codes].reshape(reader.sheet.shape(position))

    def _number(self, cell: object) -> int:
        if isinstance(cell, bytes):
            cell = cell.decode(errors="replace")
        name = f"{cell:.15g}" if isinstance(cell, float) else " ".join(str(cell).split())
        if name.lower() in MISSING:
            return NO_SENSOR
        number = self._numbers.setdefault(_loose(name), len(self.names))
        if number == len(self.names):
            self.names.append(name)
        return number


def _sensor_column(reader: Reader, taken: Collection[int]) -> int | None:
    if SENSOR in reader.problem.scope:
        return None
    if SENSOR in reader.mapped:
        return reader.mapped[SENSOR]
    position = reader.position(SENSOR)
    if position is None or position in taken:
        return None
    # 'Sensor [mV]' holds a sensor's readings, and not its name.
    return None if is_usual(split_unit(reader.sheet.headers[position])[1]) else position


def _loose(text: str) -> str | float:
    """A key that ignores case, and the spelling of a number: a spreadsheet turns 01 into 1, or 1 into 1.0."""
    with suppress(ValueError):
        return float(text)
    return text.casefold()
