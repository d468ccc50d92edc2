"""The column that says which experiment a row belongs to."""

from contextlib import suppress

import numpy as np
import pandas as pd

from pdeinfer.data.reader import Reader
from pdeinfer.errors import quoted
from pdeinfer.model import Problem
from pdeinfer.model.experiments import COLUMN
from pdeinfer.output import as_text


def experiments_of(problem: Problem, reader: Reader) -> np.ndarray | None:
    """For each row, the position of its experiment, or -1. None if the table has no such column."""
    if not problem.has_experiments or (position := reader.position(COLUMN)) is None:
        return None
    names, (codes, cells) = (
        [own.name for own in problem.experiments],
        pd.factorize(reader.sheet.columns[position]),
    )
    loose = list(map(_loose, names))

    def find(text: str) -> int:
        # Our own predictions have an apostrophe before a name that a spreadsheet would run.
        if exact := [k for k, name in enumerate(names) if text in (name, as_text(name))]:
            return exact[0]
        return loose.index(_loose(text)) if loose.count(_loose(text)) == 1 else -1

    found = np.array([*(find(" ".join(str(cell).split())) for cell in cells), -1])[codes]
    reader.used[COLUMN] = position
    return found.reshape(reader.sheet.shape(position))


def check_named(problem: Problem, reader: Reader, is_stray: np.ndarray) -> None:
    if is_stray.any():
        cells, names = (
            reader.sheet.columns[reader.used[COLUMN]],
            [quoted(own.name) for own in problem.experiments],
        )
        cell = cells.iloc[int(np.argmax(is_stray))]
        raise reader.sheet.fault(
            cells.index,
            is_stray.ravel(),
            f"{'an empty cell' if pd.isna(cell) else quoted(cell)} names no experiment. "
            f"Use {', '.join(names[:12])}{', ...' * (len(names) > 12)}.",
        )


def check_filled(reader: Reader, is_stray: np.ndarray) -> None:
    """A file may hold experiments that are not fitted, but a row that names none would be lost unseen."""
    sheet = reader.sheet
    if sheet.shapes or not is_stray.any():
        return
    cells = sheet.columns[reader.used[COLUMN]]
    is_blank = is_stray & (cells.astype("string").fillna("").str.strip() == "").to_numpy(bool)
    positions = [k for k in map(reader.position, reader.problem.quantities) if k is not None]
    if (lost := is_blank & np.any([sheet.columns[k].notna() for k in positions], axis=0)).any():
        raise sheet.fault(cells.index, lost, f"'{COLUMN}' is empty. Name the experiment in every row.")


def _loose(text: str) -> str | float:
    """A spreadsheet turns 01 into 1, and a reader 1 into 1.0."""
    with suppress(ValueError):
        return float(text)
    return text.casefold()
