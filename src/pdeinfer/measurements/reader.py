"""One sheet, read in a problem's names and units."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.measurements import cells
from pdeinfer.measurements.headers import matching, split_unit
from pdeinfer.measurements.sheet import Sheet
from pdeinfer.measurements.stated import Stated, stated_in, with_unit
from pdeinfer.measurements.times import column as times
from pdeinfer.measurements.units import Conversion, UnitError, are_same, conversion, is_level
from pdeinfer.problem import Column, Problem

_LISTED = 12


class Reader:
    def __init__(
        self, problem: Problem, sheet: Sheet, columns: Mapping[str, Column], section: str = "[[data]]"
    ) -> None:
        self.problem, self.sheet, self._columns, self._section = problem, sheet, columns, section
        self._taken = {*problem.coordinates, *problem.quantities, *problem.tables}
        self.mapped = {name: self._locate(name, c.header) for name, c in columns.items() if c.value is None}
        self._values: dict[str, np.ndarray] = {}
        self._stated: dict[str, Stated] = {}
        self.used: dict[str, int] = {}  # the position of each column that was read
        self.beside: dict[str, int] = {}  # that of the date or the time that completes a timestamp
        self.converted: dict[str, str] = {}  # such as 'from mm to m'
        self.unconverted: dict[str, str] = {}  # units that headers state, for names that [units] lacks

    def position(self, name: str) -> int | None:
        if name in self._columns:
            return self.mapped.get(name)
        headers = [name]
        if (owner := self._owner(name)) in self.mapped:
            header = self.sheet.headers[self.mapped[owner]]
            headers += [f"{split_unit(header)[0]}_sd", f"{header}_sd"]
        elif owner != name and (position := self.position(owner)) is not None:
            headers.append(f"{self.sheet.headers[position]}_sd")
        taken = self._taken | {f"{other}_sd" for other in self._taken}
        found = [k for header in headers for k in matching(header, self.sheet.headers, taken)]
        found = found or [k for alias, k in self.sheet.aliases.items() if alias == name.lower()]
        if not found and (wanted := self.problem.units.get(owner)):
            found = [k for header in headers for k in with_unit(header, self.sheet.headers, wanted)]
            found = [k for k in found if self.sheet.headers[k] not in taken]
        return self._only(name, sorted(set(found) - set(self.mapped.values())))

    def has(self, name: str) -> bool:
        return name in self._columns or self.position(name) is not None

    def values(self, name: str) -> np.ndarray:
        """A column, shaped to broadcast against the others."""
        if name not in self._values:
            column, position = self._columns.get(name, Column(name)), self.position(name)
            if column.value is not None:
                return np.array(column.value)
            if position is None:
                raise self.lacks(name, name)
            self.used[name] = position
            self._values[name] = self._convert(name, position, column).reshape(self.sheet.shape(position))
        return self._values[name]

    def rows(self, name: str) -> pd.Index:
        return self.sheet.columns[self.used[name]].index

    def lacks(self, name: str, header: str) -> InputError:
        guess = did_you_mean(header, self.sheet.headers)
        return InputError(
            f"{self.sheet.name} has no column {quoted(header)}: {self.listing()}.{guess} "
            f'Rename one, or map it in {self._section} with columns = {{ {name} = "header" }} or a position.'
        )

    def listing(self) -> str:
        headers = self.sheet.headers
        if not any(headers):
            return f"it has {len(headers)} columns and no header"
        more = ", ..." if len(headers) > _LISTED else ""
        listing = f"its columns are {', '.join(quoted(header, 30) for header in headers[:_LISTED])}{more}"
        return f"{listing}. {self.sheet.unread}" if self.sheet.unread else listing

    def _locate(self, name: str, header: str | int) -> int:
        if isinstance(header, int):
            if header > len(self.sheet.headers):
                raise InputError(f"{self.sheet.name} has no column {header}: {self.listing()}. Mend columns.")
            return header - 1
        position = self._only(name, matching(header, self.sheet.headers, self._taken - {name}))
        if (position := self.sheet.aliases.get(header) if position is None else position) is None:
            raise self.lacks(name, header)
        return position

    def _only(self, name: str, positions: list[int]) -> int | None:
        if len(positions) > 1:
            raise InputError(
                f"{self.sheet.name}: columns {positions[0] + 1} and {positions[1] + 1} could both be {name}. "
                f"Rename one, or choose in {self._section} with columns = {{ {name} = {positions[0] + 1} }}."
            )
        return positions[0] if positions else None

    def _owner(self, name: str) -> str:
        """The quantity whose noise a column gives, or else the name itself."""
        return name[:-3] if name.endswith("_sd") and name[:-3] in self.problem.quantities else name

    def _convert(self, name: str, position: int, column: Column) -> np.ndarray:
        sheet, owner = self.sheet, self._owner(name)
        wanted = self.problem.units.get(owner, "")
        try:
            if owner != name and not column.conversion:
                return self._deviations(name, position)
            if times.holds_times(sheet, position, column.origin) and (wanted or name in self.problem.domain):
                return self._times(name, position, column)
            raw, cell_unit = cells.numbers_and_unit(sheet, position)
            if sheet.hides_percent and not (column.conversion or cell_unit):
                _check_percent(sheet.headers[position] + wanted, raw)
            if column.conversion:
                stated = Stated(
                    cell_unit or self._header_unit(name, position), Conversion(*column.conversion)
                )
            elif not wanted:
                stated = Stated(cell_unit or self._header_unit(name, position))
                self.unconverted |= {name: stated.unit} if stated.unit else {}
            else:
                stated = self._stated_in(name, position, cell_unit, wanted)
                self._record(name, stated, wanted)
        except UnitError as error:
            raise InputError(
                f"{sheet.header_place}: in {sheet.label(position)}, {error}. Mend the header or [units], or "
                f"give the factor in {self._section}: columns = {{ {name} = {{ scale = 1 }} }}."
            ) from None
        self._stated[name] = stated
        if owner != name:
            return raw * abs(stated.conversion.scale)
        values = stated.conversion.apply(raw)
        if (lost := np.isinf(values)).any():
            problem = f"{raw[lost][0]:g} {stated.unit} has no value in {wanted}. Empty the cell."
            raise sheet.fault(sheet.columns[position].index, lost, f"in {sheet.label(position)}, {problem}")
        return values

    def _header_unit(self, name: str, position: int) -> str:
        header = self.sheet.headers[position]
        return "" if header == name else split_unit(header)[1]

    def _stated_in(self, name: str, position: int, cell_unit: str, wanted: str) -> Stated:
        if cell_unit:
            return stated_in([f"{name} [{cell_unit}]"], 0, name, wanted)
        return stated_in(self.sheet.headers, position, name, wanted)

    def _record(self, name: str, stated: Stated, wanted: str) -> None:
        if not stated.conversion.is_identity or (stated.is_difference and not are_same(stated.unit, wanted)):
            unit = "a fraction" if stated.unit == "1" else stated.unit
            self.converted[name] = f"from {unit} to {wanted}" + " as a difference" * stated.is_difference

    def _deviations(self, name: str, position: int) -> np.ndarray:
        """A standard deviation has no offset. Where it states no unit, it has that of its quantity."""
        owner = self._owner(name)
        values, of_owner = self.values(owner), self._stated.get(owner, Stated())
        raw, cell_unit = cells.numbers_and_unit(self.sheet, position)
        wanted, is_scaled = (
            self.problem.units.get(owner, ""),
            self._columns.get(owner, Column(owner)).conversion,
        )
        # The column of the quantity may be in millivolts, with a scale that makes it a temperature.
        target = of_owner.unit if of_owner.unit and (is_scaled or not wanted) else wanted
        unit, scale = cell_unit or self._header_unit(name, position), 1.0
        if unit.lower() == "db" and is_level(of_owner.unit):
            change = of_owner.conversion
        elif unit.lower() == "db" and is_level(wanted):
            change = Conversion()
        elif target and (stated := self._stated_in(name, position, cell_unit, target)).unit:
            change = stated.conversion
            scale = (
                1.0 if target == wanted and not (is_scaled and of_owner.unit) else of_owner.conversion.scale
            )
            self._record(name, Stated(stated.unit, change._replace(offset=0.0)), target)
        else:
            change = of_owner.conversion
        slope = change.slope(values)
        return raw * abs(scale) * (slope if isinstance(slope, float) else self._beside(slope, position))

    def _beside(self, values: np.ndarray, position: int) -> np.ndarray:
        """One of the values for each cell of a column."""
        if values.shape != self.sheet.shape(position):
            raise UnitError("a standard deviation converts to or from decibels only where each value has one")
        return values.ravel()

    def _times(self, name: str, position: int, column: Column) -> np.ndarray:
        sheet, wanted = self.sheet, self.problem.units.get(name)
        if not (column.conversion or wanted):
            raise InputError(
                f'{sheet.name}: {sheet.label(position)} holds times. Give {name} a unit in [units], as "s".'
            )
        change = Conversion(*column.conversion) if column.conversion else conversion("s", wanted or "s")
        ends = (np.array(self.problem.domain.get(name, (0, 1e30))) - change.offset) / change.scale
        seconds, partner = times.seconds(sheet, position, column.origin, (ends.min(), ends.max()))
        if partner is not None:
            self.beside[name] = partner
        self.converted[name] = f"from times to {wanted or 'numbers'}"
        self.converted[name] += f" since {column.origin}" if column.origin else ""
        self._stated[name] = Stated("s", change)
        return change.apply(seconds)


def _check_percent(units: str, values: np.ndarray) -> None:
    if re.search(r"(?i)%|percent", units) and not (np.abs(values) > 1).any():
        raise UnitError("a cell of 0.4 may be 0.4% or 40%, and only .xlsx and .ods files show which")
