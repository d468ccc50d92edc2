"""The `[[data]]` entries: where measurements are, and how their columns map to the problem's names."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, cast, get_args

import sympy

from pdeinfer.errors import InputError, did_you_mean, quoted, reading
from pdeinfer.model.placed_columns import sensor_names, unknown_positions
from pdeinfer.model.schema import ColumnEntry, DataEntry, NoiseEntry, TableEntry
from pdeinfer.model.scope import Scope
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.parser import parse, parse_test
from pdeinfer.model.symbolic.symbols import (
    Diff,
    Dirac,
    Nonlocal,
    Normal,
    Slot,
    slots_of,
    symbol,
    symbol_names,
)

SENSOR = "sensor"  # the column that names each row's sensor, unless the problem declares that name

Kind = Literal["gaussian", "lognormal", "counts"]
_OTHER_NAMES_OF_KINDS = {"normal": "gaussian", "poisson": "counts"}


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

    kind: Kind | None = None
    memory: float | None = None
    offset: float | None = None
    cumulative: bool | None = None
    window: float | None = None


@dataclass(frozen=True)
class Limits:
    """The limits of detection of one quantity. A value at or past one says only that."""

    below: float | None = None
    above: float | None = None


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
    limits: Mapping[str, Limits] = field(default_factory=dict)  # of the quantities that have any
    # Where a coordinate's one value has an unknown: that value, and the definition that each column measures.
    positions: Mapping[str, str] = field(default_factory=dict)
    measured_as: Mapping[str, str] = field(default_factory=dict)
    sensor: str | None = None  # the name of the sensor of all its rows


def read_source(entry: DataEntry, scope: Scope, quantities: Collection[str]) -> Source:
    names = [*scope.coordinates, *quantities, *(f"{name}_sd" for name in quantities)]
    if SENSOR not in scope:
        names.append(SENSOR)
    positions = unknown_positions(entry, scope.description)
    columns, sensor = {}, None
    for name, column in entry.columns.items():
        with reading("columns, at", name):
            _require(name, names, "coordinate, field or definition")
            if name == SENSOR and SENSOR not in scope:
                sensor = _sensor_name(column)
                if sensor is not None:
                    continue
            if name not in positions:
                columns[name] = _column(name, column, scope)
    noise, errors, limits = {}, {}, {}
    for name, stated in entry.noise_entries.items():
        with reading("noise, at", name):
            if name in NoiseEntry.model_fields and name not in quantities:
                example = f"noise = {{ {next(iter(quantities))} = {{ {name} = ... }} }}"
                raise InputError(f"name the quantity first, as in {example}.")
            _require(name, quantities, "field or definition")
            if stated.sd is not None:
                noise[name] = _noise(name, stated.sd, scope, positions)
            errors[name] = _errors(stated, scope)
            if stated.below is not None or stated.above is not None:
                limits[name] = _limits(stated, scope)

    def constant_or_column(name: str) -> sympy.Expr:
        is_constant = name in scope and scope.lookup(name).is_number
        return scope.lookup(name) if is_constant else symbol(name)

    where = sympy.true
    if entry.where is not None:
        with reading("where =", entry.where):
            where = parse_test(entry.where, constant_or_column, scope.parts)
    return Source(
        path=entry.path,
        columns=columns,
        noise=noise,
        where=where,
        sheet=entry.sheet,
        axes=tuple(entry.axes),
        positions=positions,
        measured_as=sensor_names(entry, scope.description),
        experiment=entry.experiment or "",
        errors=errors,
        limits=limits,
        sensor=sensor,
    )


def shared_errors(sources: Collection[Source]) -> dict[str, StatedErrors]:
    """All that the sources say of each quantity's errors. Refuses statements that contradict each other."""
    shared = {}
    for name in dict.fromkeys(name for source in sources for name in source.errors):
        with reading("noise, at", name):
            shared[name] = _merged(source.errors[name] for source in sources if name in source.errors)
            for source in sources:
                _check_against(shared[name], source, name)
    for source in sources:
        shared |= {sensor: shared[name] for name, sensor in source.measured_as.items() if name in shared}
    return shared


def _merged(statements: Iterable[StatedErrors]) -> StatedErrors:
    merged: dict[str, Any] = {}
    for statement in statements:
        for key, value in vars(statement).items():
            if value is not None and merged.setdefault(key, value) != value:
                raise InputError(
                    f"two [[data]] give {key} different values, {str(merged[key]).lower()} and "
                    f"{str(value).lower()}. It belongs to the quantity, so state it once."
                )
    return StatedErrors(**merged)


def _check_against(errors: StatedErrors, source: Source, name: str) -> None:
    """Refuse a size or a limit that errors of this kind cannot have."""
    if errors.kind == "counts" and (name in source.noise or f"{name}_sd" in source.columns):
        raise InputError("the scatter of counts follows from their size. Remove the sd, or the kind.")
    if name not in source.limits:
        return
    if errors.cumulative:
        raise InputError("a running total cannot have limits of detection. Remove below and above.")
    lowest = min(limit for limit in vars(source.limits[name]).values() if limit is not None)
    if errors.kind == "lognormal" and lowest <= 0:
        raise InputError("log-normal values are positive, and so must their limits be. Give a positive one.")
    if errors.kind == "counts" and lowest < 0:
        raise InputError("counts are never negative, and nor are their limits. Give another.")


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


def _errors(entry: NoiseEntry, scope: Scope) -> StatedErrors:
    memory, offset = _size("memory", entry.memory, scope), _size("offset", entry.offset, scope)
    if (memory or entry.cumulative) and scope.series_axis is None:
        raise InputError(
            f"{'memory' if memory else 'cumulative'} needs an order of the readings, and [domain] has "
            "several coordinates and no t. Remove it."
        )
    return StatedErrors(
        _kind(entry.kind), memory, offset, entry.cumulative, _size("window", entry.window, scope)
    )


def _kind(text: str | None) -> Kind | None:
    kinds = get_args(Kind)
    if text is None or text in kinds:
        return cast(Kind | None, text)
    cure = did_you_mean(_OTHER_NAMES_OF_KINDS.get(text.lower(), text), kinds) or f" Use {', '.join(kinds)}."
    raise InputError(f"{quoted(text)} is not a kind.{cure}")


def _number(key: str, text: float | str | None, scope: Scope) -> float | None:
    if text is None:
        return None
    try:
        return scope.number(text)
    except InputError as error:
        raise InputError(f"for {key}, {error}") from None


def _size(key: str, text: float | str | None, scope: Scope) -> float | None:
    size = _number(key, text, scope)
    if size is not None and size < 0:
        raise InputError(f"{key} is negative. Give its size, or 0 for none.")
    return size


def _limits(entry: NoiseEntry, scope: Scope) -> Limits:
    below, above = _number("below", entry.below, scope), _number("above", entry.above, scope)
    if below is not None and above is not None and below >= above:
        raise InputError(
            f"below = {below:g} is not less than above = {above:g}, so no value could be measured. "
            "Give the lower limit of detection as below, and the upper as above."
        )
    return Limits(below, above)


def _noise(name: str, sd: float | str, scope: Scope, positions: Mapping[str, str]) -> float | sympy.Expr:
    if isinstance(sd, str) and not scope.expression(sd).is_number:
        place = {symbol(coordinate): scope.expression(text) for coordinate, text in positions.items()}
        return _noise_formula(name, sd, scope).xreplace(place)
    value = scope.number(sd)
    if value < 0:
        raise InputError("it is negative. Give the noise as a standard deviation.")
    return value


def _noise_formula(name: str, text: str, scope: Scope) -> sympy.Expr:
    """The standard deviation of a quantity, in which its fitted value stands as the first field."""
    fitted = sympy.Dummy(real=True)
    quantity = scope.lookup(name)
    sd = parse(
        text, lambda word: scope.lookup(word).subs(quantity, fitted), scope.coordinates, parts=scope.parts
    )
    if slots_of(sd) or sd.has(Diff, Dirac, Nonlocal, Normal, Variation):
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


def _sensor_name(entry: ColumnEntry) -> str | None:
    """The name that `value` gives to the sensor of every row."""
    if entry.model_fields_set not in ({"value"}, {"header"}):
        raise InputError('give the header of the column that names the sensors, or { value = "name" }.')
    if isinstance(entry.value, float):
        return f"{entry.value:.15g}"
    return entry.value
