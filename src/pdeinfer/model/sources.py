"""The `[[data]]` entries: where measurements are, and how their columns map to the problem's names."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import sympy

from pdeinfer.errors import InputError, did_you_mean
from pdeinfer.model.schema import ColumnEntry, DataEntry, TableEntry
from pdeinfer.model.scope import Scope, reading
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.parser import parse, parse_test
from pdeinfer.model.symbolic.symbols import Diff, Dirac, Integral, Normal, Slot, slots_of, symbol


@dataclass(frozen=True)
class Column:
    """A column by header or position from 1, or one `value` for every row."""

    header: str | int
    value: float | None = None
    # (scale, offset), in place of any unit conversion.
    conversion: tuple[float, float] | None = None
    origin: str | None = None


@dataclass(frozen=True)
class Source:
    path: str | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)
    # A standard deviation, or a formula for it in which the fitted value stands as the first field.
    noise: Mapping[str, float | sympy.Expr] = field(default_factory=dict)
    # Its symbols name columns: the problem's, or else the file's own.
    where: sympy.Basic = sympy.true
    sheet: str | None = None
    axes: tuple[str, ...] = ()
    experiment: str = ""


def read_source(entry: DataEntry, scope: Scope, quantities: Collection[str]) -> Source:
    names = [*scope.coordinates, *quantities, *(f"{name}_sd" for name in quantities)]
    columns, noise, where = {}, {}, sympy.true
    for name, column in entry.columns.items():
        with reading("columns, at", name):
            _require(name, names, "coordinate, field or definition")
            columns[name] = _column(name, column, scope)
    for name, size in entry.noise.items():
        with reading("noise, at", name):
            _require(name, quantities, "field or definition")
            if isinstance(size, str) and not scope.expression(size).is_number:
                noise[name] = _noise(name, size, scope)
                continue
            noise[name] = scope.number(size)
            if noise[name] < 0:
                raise InputError("it is negative. Give the noise as a standard deviation.")

    def constant_or_column(name: str) -> sympy.Expr:
        is_constant = name in scope and scope.lookup(name).is_number
        return scope.lookup(name) if is_constant else symbol(name)

    if entry.where is not None:
        with reading("where =", entry.where):
            where = parse_test(entry.where, constant_or_column)
    return Source(entry.path, columns, noise, where, entry.sheet, tuple(entry.axes), entry.experiment or "")


def table_source(name: str, entry: TableEntry, scope: Scope) -> Source:
    with reading("table", name):
        for key in entry.columns:
            _require(key, [*entry.of, name], "table or argument")
        columns = {key: _column(key, column, scope) for key, column in entry.columns.items()}
    return Source(entry.path, columns, sheet=entry.sheet, axes=tuple(entry.axes))


def _noise(name: str, text: str, scope: Scope) -> sympy.Expr:
    fitted, own = sympy.Dummy(real=True), scope.lookup(name)
    size = parse(text, lambda word: scope.lookup(word).subs(own, fitted), scope.coordinates)
    if slots_of(size) or size.has(Diff, Dirac, Integral, Normal, Variation):
        raise InputError(
            f"a formula for noise may use {name} itself, coordinates, tables, constants and unknowns. "
            "Remove the other fields, the unknown functions and the derivatives."
        )
    return size.xreplace({fitted: Slot(0, (0,) * len(scope.coordinates)).symbol})


def _require(name: str, names: Collection[str], kind: str) -> None:
    if name not in names:
        raise InputError(
            f"the problem has no {kind} of that name.{did_you_mean(name, names)} "
            "The problem's name goes on the left of the = sign."
        )


def _column(name: str, entry: ColumnEntry, scope: Scope) -> Column:
    if entry.value is not None:
        if entry.model_fields_set != {"value"}:
            raise InputError("value stands for the whole column. Remove the other keys beside it.")
        return Column(name, value=scope.number(entry.value))
    if isinstance(entry.header, int) and entry.header < 1:
        raise InputError("positions count from 1. Give a positive one.")
    conversion = None
    if entry.scale is not None or entry.offset is not None:
        conversion = scope.number(1 if entry.scale is None else entry.scale), scope.number(entry.offset or 0)
        if conversion[0] == 0:
            raise InputError("a scale of 0 would erase the column. Give another.")
    return Column(entry.header or name, conversion=conversion, origin=entry.origin)
