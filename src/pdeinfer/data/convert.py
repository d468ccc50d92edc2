"""The cells of one column, as numbers in the problem's unit."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pdeinfer.data.formats.cells import numbers_and_unit
from pdeinfer.data.formats.headers import is_usual, split_unit
from pdeinfer.data.formats.limits import split_limits
from pdeinfer.data.formats.sheet import Sheet
from pdeinfer.data.formats.stated import Stated, stated_in
from pdeinfer.data.times import column as times
from pdeinfer.data.times.stamps import Span, is_inside
from pdeinfer.errors import InputError
from pdeinfer.model import Column
from pdeinfer.units import Conversion, UnitError, are_same, conversion, is_level


@dataclass(frozen=True)
class Request:
    """A column of a sheet, and what the problem says of it."""

    sheet: Sheet
    position: int
    name: str
    column: Column
    unit: str  # in [units], or ''
    domain: tuple[float, float] | None  # of a coordinate

    @property
    def cells(self) -> pd.Series:
        return self.sheet.columns[self.position]

    @property
    def header(self) -> str:
        return self.sheet.headers[self.position]

    @property
    def header_unit(self) -> str:
        return "" if self.header == self.name else split_unit(self.header)[1]

    def stated(self, cell_unit: str, wanted: str) -> Stated:
        if cell_unit:
            return stated_in([f"{self.name} [{cell_unit}]"], 0, self.name, wanted)
        return stated_in(self.sheet.headers, self.position, self.name, wanted)


@dataclass(frozen=True)
class Converted:
    request: Request
    values: np.ndarray
    stated: Stated
    note: str = ""  # such as 'from mm to m'
    partner: int | None = None  # the position of the date or the time that completes each timestamp
    # BELOW or ABOVE for each cell that is a limit of detection. Its value is NaN if it gives no number.
    censoring: np.ndarray | None = None


def convert_measured(request: Request) -> Converted:
    """A measured column, whose cells may be limits of detection."""
    cells, sides = split_limits(request.cells)
    converted = convert(request, cells)
    if sides is None:
        return converted
    is_reversed = converted.stated.conversion.scale < 0
    return replace(converted, censoring=-sides if is_reversed else sides)


def convert(request: Request, cells: pd.Series) -> Converted:
    sheet, position, column = request.sheet, request.position, request.column
    if (request.unit or request.domain) and times.holds_times(sheet, position, column.origin):
        return _times(request)
    raw, cell_unit = numbers_and_unit(sheet, position, cells)
    if column.conversion:
        stated = Stated(cell_unit or request.header_unit, Conversion(*column.conversion))
        return Converted(request, stated.conversion.apply(raw), stated)
    if sheet.hides_percent and not cell_unit:
        _check_percent(request.header + request.unit, raw)
    if not request.unit:
        note = "from percent to a fraction" if cell_unit == "1" else ""
        return Converted(request, raw, Stated(cell_unit or request.header_unit), note)
    stated = request.stated(cell_unit, request.unit)
    values = stated.conversion.apply(raw)
    if (lost := np.isinf(values)).any():
        problem = f"{raw[lost][0]:g} {stated.unit} has no value in {request.unit}. Empty the cell."
        raise sheet.fault(sheet.columns[position].index, lost, f"in {sheet.label(position)}, {problem}")
    return _serial_dates(request, raw, values) or Converted(
        request, values, stated, _note(stated, request.unit)
    )


def convert_deviations(request: Request, quantity: Converted | None) -> Converted:
    """Standard deviations have no offset. Where they state no unit, they have that of their quantity."""
    raw, cell_unit = numbers_and_unit(request.sheet, request.position, request.cells)
    if request.column.conversion:
        return Converted(request, raw * abs(request.column.conversion[0]), Stated())
    inherited = quantity.stated if quantity else Stated()
    # The quantity may be in millivolts, with a scale that makes it a temperature.
    is_via_quantity = quantity and inherited.unit and (quantity.request.column.conversion or not request.unit)
    target = inherited.unit if is_via_quantity else request.unit
    is_in_decibels = (cell_unit or request.header_unit).lower() == "db"
    if (quantity and request.header == f"{quantity.request.header}_sd") or not target:
        stated = Stated()
    elif is_in_decibels and (is_level(inherited.unit) or is_level(request.unit)):
        stated = Stated() if is_level(inherited.unit) else Stated("dB")
    else:
        stated = request.stated(cell_unit, target)
    steps = [stated.conversion] if stated.unit else []
    if is_via_quantity or not stated.unit:
        steps.append(inherited.conversion)
    values = raw
    for step in steps:
        values = values * (abs(step.scale) if step.is_linear else _slopes(step, request, quantity))
    return Converted(
        request, values, stated, _note(Stated(stated.unit, stated.conversion._replace(offset=0)), target)
    )


def convert_log_deviations(request: Request) -> Converted:
    """Standard deviations of a logarithm, which are the same in every unit."""
    raw, cell_unit = numbers_and_unit(request.sheet, request.position, request.cells)
    if request.column.conversion:
        return Converted(request, raw * abs(request.column.conversion[0]), Stated())
    unit = cell_unit or request.header_unit
    if unit != "1" and is_usual(unit):
        raise UnitError("the sd of log-normal errors is that of the logarithm, which has no unit")
    return Converted(request, raw, Stated())


def _slopes(step: Conversion, request: Request, quantity: Converted | None) -> np.ndarray:
    sheet = request.sheet
    if not quantity or sheet.shape(quantity.request.position) != sheet.shape(request.position):
        raise UnitError("a standard deviation converts to or from decibels only where each value has one")
    return step.slope(quantity.values)


def _note(stated: Stated, wanted: str) -> str:
    has_dropped_offset = stated.is_difference and not are_same(stated.unit, wanted)
    if stated.conversion.is_identity and not has_dropped_offset:
        return ""
    unit = "a fraction" if stated.unit == "1" else stated.unit
    return f"from {unit} to {wanted}" + " as a difference" * has_dropped_offset


def _check_percent(units: str, values: np.ndarray) -> None:
    if re.search(r"(?i)%|percent", units) and not (np.abs(values) > 1).any():
        raise UnitError("a cell of 0.4 may be 0.4% or 40%, and only .xlsx and .ods files show which")


def _times(request: Request) -> Converted:
    sheet, column = request.sheet, request.column
    if not (column.conversion or request.unit):
        raise InputError(
            f"{sheet.name}: {sheet.label(request.position)} holds times. "
            f'Give {request.name} a unit in [units], as "s".'
        )
    change = Conversion(*column.conversion) if column.conversion else conversion("s", request.unit)
    seconds, partner = times.seconds(sheet, request.position, column.origin, _span(request, change))
    note = f"from times to {request.unit or 'numbers'}" + (f" since {column.origin}" if column.origin else "")
    return Converted(request, change.apply(seconds), Stated("s", change), note, partner)


def _span(request: Request, from_seconds: Conversion) -> Span:
    ends = (np.array(request.domain or (0, 1e30)) - from_seconds.offset) / from_seconds.scale
    return ends.min(), ends.max()


def _serial_dates(request: Request, raw: np.ndarray, plain: np.ndarray) -> Converted | None:
    """Numbers beside an origin may be dates. Points to predict have the same origin, and are plain times."""
    if not (request.column.origin and request.domain):
        return None
    change = conversion("s", request.unit)
    for kind, seconds in times.as_serial_dates(raw, request.column.origin).items():
        inside, plain_inside = is_inside(seconds, _span(request, change)), is_inside(plain, request.domain)
        if inside.any() and not plain_inside.any():
            note = f"from {kind} to {request.unit} since {request.column.origin}"
            return Converted(request, change.apply(seconds), Stated("s", change), note)
        if inside.all() and plain_inside.all() and not np.allclose(change.apply(seconds), plain):
            raise UnitError(f"the numbers may be {kind}, or times in {request.unit}")
    return None
