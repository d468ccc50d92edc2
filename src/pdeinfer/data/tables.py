"""Read the files of `[tables]` into the problem."""

import numpy as np

from pdeinfer.data.formats.sheet import Wanted
from pdeinfer.data.formats.sheets import sheets_of
from pdeinfer.data.points import is_rounded
from pdeinfer.data.reader import Reader
from pdeinfer.errors import InputError
from pdeinfer.model import Column, Problem
from pdeinfer.model.schema import MAX_TABLE_ROWS


def with_tables(problem: Problem) -> Problem:
    """The same problem with the rows of each table in it, and known to span the domain."""
    if unread := [name for name, entry in problem.description.tables.items() if entry.data is None]:
        entries = problem.to_dict()
        for name in unread:
            entries["tables"][name]["data"] = _rows(problem, name)
        problem = problem.with_entries(entries)
    for table in problem.tables.values():
        for name, knots in (
            pair for pair in zip(table.of, table.knots, strict=True) if pair[0] in problem.domain
        ):
            ends, own = np.array(problem.domain[name]), knots[[0, -1]]
            if np.any(((own - ends) * [1, -1] > 0) & ~is_rounded(own, ends, np.ptp(ends))):
                raise InputError(
                    f"the table {table.name} runs from {name} = {own[0]:.8g} to {own[1]:.8g}, and does not "
                    f"span the domain [{ends[0]:.8g}, {ends[1]:.8g}]. It is never extrapolated: add rows up "
                    "to both ends, check the units, or shorten [domain]."
                )
    return problem


def _rows(problem: Problem, name: str) -> dict[str, list[float]]:
    source, of, parts = problem.table_sources[name], problem.tables[name].of, []
    headers = {*of, name, *(c.header for c in source.columns.values() if isinstance(c.header, str))}
    units: dict[str, tuple[str, str]] = {}
    for sheet in sheets_of(source.path, Wanted(headers, source.sheet, source.axes), problem.directory):
        reader = Reader(problem, sheet, source.columns, "[tables]")
        arguments = [reader.values(key) for key in of]
        taken = {*reader.used.values(), *reader.beside.values()}
        others = [k for k in range(len(sheet.headers)) if k not in taken]
        if not reader.has(name) and len(others) == 1:
            reader = Reader(problem, sheet, {**source.columns, name: Column(others[0] + 1)}, "[tables]")
        *places, values = (own.ravel() for own in np.broadcast_arrays(*arguments, reader.values(name)))
        reader.check_units(units)
        for key, x in zip(of, places, strict=True):
            if (empty := np.isnan(x) & ~np.isnan(values)).any():
                raise sheet.fault(reader.rows(name), empty, f"{key} is empty. Fill it in, or delete the row.")
        parts.append(np.column_stack([*places, values])[~np.isnan(values)])
    if len(rows := np.vstack(parts)) > MAX_TABLE_ROWS:
        raise InputError(f"the table {name} is over the limit of {MAX_TABLE_ROWS:,} rows. Thin it.")
    return dict(zip([*of, name], rows.T.tolist(), strict=True))
