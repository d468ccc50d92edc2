"""The `[[data]]` entries: where measurements are, and how their columns map to the problem's names."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import sympy

from pdeinfer.errors import InputError, did_you_mean
from pdeinfer.model.schema import ColumnEntry, DataEntry, TableEntry
from pdeinfer.model.scope import Scope, reading
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.parser import parse, parse_test
from pdeinfer.model.symbolic.symbols import (
    Diff,
    Dirac,
    Integral,
    Normal,
    Slot,
    slots_of,
    symbol,
    symbol_names,
)


@dataclass(frozen=True)
class Column:
    """A column by header or position from 1, or one `value` for every row."""

    header: str | int
    value: float | None = None
    # (scale, offset), in place of any unit conversion.
    conversion: tuple[float, float] | None = None
    origin: str | None = None


@dataclass(frozen=True)
class StatedErrors:
    """What a problem says of one quantity's errors, beside their size. What is None is left to the data."""

    kind: Literal["gaussian", "lognormal", "counts"] | None = None
    memory: float | None = None
    offset: float | None = None
    cumulative: bool | None = None


@dataclass(frozen=True)
class Source:
    """One file or table of measurements, and how to read it."""

    path: str | None = None
    columns: Mapping[str, Column] = field(default_factory=dict)
    # A standard deviation, or a formula for it in which the fitted value stands as the first field.
    noise: Mapping[str, float | sympy.Expr] = field(default_factory=dict)
    # Its symbols name columns: the problem's, or else the file's headers.
    where: sympy.Basic = sympy.true
    sheet: str | None = None
    axes: tuple[str, ...] = ()
    experiment: str = ""
    errors: Mapping[str, StatedErrors] = field(default_factory=dict)


def read_source(entry: DataEntry, scope: Scope, quantities: Collection[str]) -> Source:
    names = [*scope.coordinates, *quantities, *(f"{name}_sd" for name in quantities)]
    columns = {}
    for name, column in entry.columns.items():
        with reading("columns, at", name):
            _require(name, names, "coordinate, field or definition")
            columns[name] = _column(name, column, scope)
    noise = {}
    for name, sd in entry.noise.items():
        with reading("noise, at", name):
            _require(name, quantities, "field or definition")
            noise[name] = _noise(name, sd, scope)

    def constant_or_column(name: str) -> sympy.Expr:
        is_constant = name in scope and scope.lookup(name).is_number
        return scope.lookup(name) if is_constant else symbol(name)

    where = sympy.true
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


def noise_names(sources: Iterable[Source]) -> set[str]:
    """The names of all the symbols in the sources' formulas for noise."""
    names: set[str] = set()
    for source in sources:
        for sd in source.noise.values():
            if isinstance(sd, sympy.Expr):
                names |= symbol_names(sd)
    return names


def _noise(name: str, sd: float | str, scope: Scope) -> float | sympy.Expr:
    if isinstance(sd, str) and not scope.expression(sd).is_number:
        return _noise_formula(name, sd, scope)
    value = scope.number(sd)
    if value < 0:
        raise InputError("it is negative. Give the noise as a standard deviation.")
    return value


def _noise_formula(name: str, text: str, scope: Scope) -> sympy.Expr:
    """The standard deviation of a quantity, in which its fitted value stands as the first field."""
    fitted = sympy.Dummy(real=True)
    quantity = scope.lookup(name)
    sd = parse(text, lambda word: scope.lookup(word).subs(quantity, fitted), scope.coordinates)
    if slots_of(sd) or sd.has(Diff, Dirac, Integral, Normal, Variation):
        raise InputError(
            f"a formula for noise may use {name} itself, coordinates, tables, constants and unknowns. "
            "Remove the other fields, the unknown functions and the derivatives."
        )
    return sd.xreplace({fitted: Slot(0, (0,) * len(scope.coordinates)).symbol})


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
        scale = scope.number(1 if entry.scale is None else entry.scale)
        offset = scope.number(entry.offset or 0)
        if scale == 0:
            raise InputError("a scale of 0 would erase the column. Give another.")
        conversion = scale, offset
    return Column(entry.header or name, conversion=conversion, origin=entry.origin)
