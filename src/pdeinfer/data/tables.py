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
    unread = [name for name, entry in problem.description.tables.items() if entry.data is None]
    if unread:
        entries = problem.to_dict()
        for name in unread:
            entries["tables"][name]["data"] = _rows(problem, name)
        problem = problem.with_entries(entries)
    for table in problem.tables.values():
        for name, knots in zip(table.of, table.knots, strict=True):
            if name in problem.domain:
                _check_span(table.name, name, knots[[0, -1]], np.array(problem.domain[name]))
    return problem


def _check_span(table: str, coordinate: str, span: np.ndarray, domain: np.ndarray) -> None:
    """Refuse a table that stops short of an end of the domain, by more than rounding."""
    is_short = np.array([span[0] > domain[0], span[1] < domain[1]])
    if np.any(is_short & ~is_rounded(span, domain, np.ptp(domain))):
        raise InputError(
            f"the table {table} runs from {coordinate} = {span[0]:.8g} to {span[1]:.8g}, and does not "
            f"span the domain [{domain[0]:.8g}, {domain[1]:.8g}]. It is never extrapolated: add rows up "
            "to both ends, check the units, or shorten [domain]."
        )


def _rows(problem: Problem, name: str) -> dict[str, list[float]]:
    """The columns of a table, from all its files: its arguments, and then its values."""
    source = problem.table_sources[name]
    argument_names = problem.tables[name].of
    mapped = [column.header for column in source.columns.values() if isinstance(column.header, str)]
    wanted = Wanted({*argument_names, name, *mapped}, source.sheet, source.axes)
    units: dict[str, tuple[str, str]] = {}
    parts = []
    for sheet in sheets_of(source.path, wanted, problem.directory):
        reader = Reader(problem, sheet, source.columns, "[tables]")
        arguments = [reader.values(key) for key in argument_names]
        taken = {*reader.used.values(), *reader.beside.values()}
        others = [k for k in range(len(sheet.headers)) if k not in taken]
        if not reader.has(name) and len(others) == 1:
            # The only column that is left holds the values, whatever its header.
            reader = Reader(problem, sheet, {**source.columns, name: Column(others[0] + 1)}, "[tables]")
        *arguments, values = (array.ravel() for array in np.broadcast_arrays(*arguments, reader.values(name)))
        reader.check_units(units)
        has_value = ~np.isnan(values)
        for key, argument in zip(argument_names, arguments, strict=True):
            empty = np.isnan(argument) & has_value
            if empty.any():
                raise sheet.fault(reader.rows(name), empty, f"{key} is empty. Fill it in, or delete the row.")
        parts.append(np.column_stack([*arguments, values])[has_value])
    rows = np.vstack(parts)
    if len(rows) > MAX_TABLE_ROWS:
        raise InputError(f"the table {name} is over the limit of {MAX_TABLE_ROWS:,} rows. Thin it.")
    return dict(zip([*argument_names, name], rows.T.tolist(), strict=True))
