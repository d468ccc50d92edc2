"""One sheet, read in a problem's names and units."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.measurements import cells
from pdeinfer.measurements.headers import matching, split_unit
from pdeinfer.measurements.sheet import Sheet
from pdeinfer.measurements.units import conversion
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
        self._scales: dict[str, float] = {}
        self.used: dict[str, int] = {}  # the position of each column that was read
        self.unconverted: dict[str, str] = {}  # units that headers state, for names that [units] lacks

    def position(self, name: str) -> int | None:
        if name in self._columns:
            return self.mapped.get(name)
        headers = [name]
        if (owner := self._owner(name)) in self.mapped:
            headers.append(split_unit(self.sheet.headers[self.mapped[owner]])[0] + "_sd")
        taken = self._taken | {f"{other}_sd" for other in self._taken}
        found = [k for header in headers for k in matching(header, self.sheet.headers, taken)]
        found = found or [k for alias, k in self.sheet.aliases.items() if alias == name.lower()]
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
        return f"its columns are {', '.join(quoted(header, 30) for header in headers[:_LISTED])}{more}"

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
        stated, wanted = split_unit(sheet.headers[position])[1], self.problem.units.get(owner)
        if is_time := cells.holds_times(sheet.columns[position]) and name in self.problem.coordinates:
            raw, stated = cells.seconds(sheet, position, column.origin), "s"
        else:
            raw = cells.numbers(sheet, position)
        if column.conversion:
            scale, offset = column.conversion
        elif is_time and not wanted:
            raise InputError(
                f'{sheet.name}: {sheet.label(position)} holds times. Give {name} a unit in [units], as "s".'
            )
        elif owner != name and not (stated and wanted):
            # A standard deviation is in the unit of the column that it belongs to.
            self.values(owner)
            scale, offset = self._scales.get(owner, 1.0), 0.0
            if stated and stated != (own := split_unit(sheet.headers[self.used[owner]])[1] or stated):
                scale *= self._conversion(name, position, stated, own)[0]
        elif stated and wanted:
            scale, offset = self._conversion(name, position, stated, wanted)
        else:
            scale, offset = 1.0, 0.0
            self.unconverted |= {name: stated} if stated else {}
        self._scales[name] = scale
        if (scale, offset) == (1, 0):
            return raw
        return raw * abs(scale) if owner != name else raw * scale + offset

    def _conversion(self, name: str, position: int, stated: str, wanted: str) -> tuple[float, float]:
        try:
            return conversion(stated, wanted)
        except InputError as error:
            raise InputError(
                f"{self.sheet.header_place}: in {self.sheet.label(position)}, {error}. "
                f"Mend the header or [units], or give the factor in {self._section}: "
                f"columns = {{ {name} = {{ scale = 1 }} }}."
            ) from None
