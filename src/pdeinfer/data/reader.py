"""One sheet, read in a problem's names and units."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pdeinfer.data.convert import (
    Converted,
    Request,
    convert,
    convert_deviations,
    convert_log_deviations,
    convert_measured,
)
from pdeinfer.data.formats.headers import matching, mentions, split_unit
from pdeinfer.data.formats.sheet import Sheet
from pdeinfer.data.formats.stated import with_unit
from pdeinfer.errors import InputError, did_you_mean, quoted
from pdeinfer.model import Column, Problem
from pdeinfer.units import UnitError, are_alike, are_same

_LISTED = 12
_DATA = "[[data]]"


class Reader:
    """Finds the column for each name of a problem, converts it, and remembers which columns were read."""

    def __init__(
        self, problem: Problem, sheet: Sheet, columns: Mapping[str, Column], section: str = _DATA
    ) -> None:
        self.problem = problem
        self.sheet = sheet
        self._columns = columns
        self._section = section
        self._problem_names = {*problem.coordinates, *problem.quantities, *problem.tables}
        self.mapped = {name: self._locate(name, c.header) for name, c in columns.items() if c.value is None}
        self._read: dict[str, Converted] = {}
        self.used: dict[str, int] = {}  # the position of each column that was read

    @property
    def converted(self) -> dict[str, str]:
        """How each name was converted, such as 'from mm to m'."""
        return {name: column.note for name, column in self._read.items() if column.note}

    @property
    def beside(self) -> dict[str, int]:
        """The position of the date or the time that completed a name's timestamps."""
        return {name: column.partner for name, column in self._read.items() if column.partner is not None}

    def position(self, name: str) -> int | None:
        """The column for a name: as mapped, or else by its header, by an alias, or by header and unit."""
        if name in self._columns:
            return self.mapped.get(name)
        headers = self._headers_for(name)
        reserved = self._problem_names | {f"{other}_sd" for other in self._problem_names}
        matches = [k for header in headers for k in matching(header, self.sheet.headers, reserved)]
        if not matches:
            matches = [k for alias, k in self.sheet.aliases.items() if alias == name.lower()]
        unit = self.problem.units.get(self._owner(name))
        if not matches and unit:
            by_unit = [k for header in headers for k in with_unit(header, self.sheet.headers, unit)]
            matches = [k for k in by_unit if not self._is_for_another(k, reserved - {name}, unit)]
        return self._only(name, sorted(set(matches) - set(self.mapped.values())))

    def _headers_for(self, name: str) -> list[str]:
        """The headers that a name may have. A column of sds may be named after its quantity's column."""
        owner = self._owner(name)
        if owner in self.mapped:
            header = self.sheet.headers[self.mapped[owner]]
            return [name, f"{split_unit(header)[0]}_sd", f"{header}_sd"]
        owner_position = None if owner == name else self.position(owner)
        if owner_position is None:
            return [name]
        return [name, f"{self.sheet.headers[owner_position]}_sd"]

    def has(self, name: str) -> bool:
        return name in self._columns or self.position(name) is not None

    def values(self, name: str) -> np.ndarray:
        """A column, shaped to broadcast against the others."""
        if name not in self._read:
            column = self._columns.get(name, Column(name))
            position = self.position(name)
            if column.value is not None:
                return np.array(column.value)
            if position is None:
                raise self.lacks(name, name)
            self.used[name] = position
            self._read[name] = self._convert(name, position, column)
        return self._read[name].values.reshape(self.sheet.shape(self.used[name]))

    def censoring(self, name: str) -> np.ndarray | None:
        """The side of each cell that is a limit of detection, in a column that was read and has any."""
        sides = self._read[name].censoring if name in self._read else None
        return None if sides is None else sides.reshape(self.sheet.shape(self.used[name]))

    def rows(self, name: str) -> pd.Index:
        return self.sheet.columns[self.used[name]].index

    def check_units(self, seen: dict[str, tuple[str, str]]) -> None:
        """Refuse a unit that is not converted, and differs from that of an earlier table.

        `seen` holds each name's first unit with its table, and is updated.
        """
        for name, column in self._read.items():
            unit, request = column.stated.unit, column.request
            if not unit or request.unit or request.column.conversion or self._owner(name) != name:
                continue
            first, table = seen.setdefault(name, (unit, self.sheet.name))
            if not are_same(unit, first):
                raise InputError(
                    f"{name} is in {quoted(first)} in {table}, but in {quoted(unit)} in {self.sheet.name}. "
                    f"Give the problem's unit for {name} under [units]."
                )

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
        """The position of a mapped column, which is given by its header or by its number from 1."""
        if isinstance(header, int):
            if header > len(self.sheet.headers):
                raise InputError(f"{self.sheet.name} has no column {header}: {self.listing()}. Mend columns.")
            return header - 1
        position = self._only(name, matching(header, self.sheet.headers, self._problem_names - {name}))
        if position is None:
            position = self.sheet.aliases.get(header)
        if position is None:
            raise self.lacks(name, header)
        return position

    def _only(self, name: str, positions: list[int]) -> int | None:
        if len(positions) > 1:
            raise InputError(
                f"{self.sheet.name}: columns {positions[0] + 1} and {positions[1] + 1} could both be {name}. "
                f"Rename one, or choose in {self._section} with columns = {{ {name} = {positions[0] + 1} }}."
            )
        return positions[0] if positions else None

    def _is_for_another(self, position: int, others: set[str], wanted: str) -> bool:
        """Whether a column has exactly another name of the problem, and its unit does not rule that out."""
        header = self.sheet.headers[position]
        units = self.problem.units
        names = {header, *(mention.name for mention in mentions(header))}
        return any(are_alike(units.get(name, wanted), wanted) or name == header for name in names & others)

    def _owner(self, name: str) -> str:
        """The quantity whose noise a column gives, or else the name itself."""
        return name[:-3] if name.endswith("_sd") and name[:-3] in self.problem.quantities else name

    def _convert(self, name: str, position: int, column: Column) -> Converted:
        sheet = self.sheet
        owner = self._owner(name)
        unit = self.problem.units.get(owner, "")
        request = Request(sheet, position, name, column, unit, self.problem.domain.get(name))
        if owner != name and not column.conversion:
            # A column of sds may follow the conversion of its quantity, so that is read first.
            self.values(owner)
        try:
            if owner != name and self.problem.stated_errors(owner).kind == "lognormal":
                return convert_log_deviations(request)
            if owner != name:
                return convert_deviations(request, self._read.get(owner))
            if name in self.problem.quantities and self._section == _DATA:
                return convert_measured(request)
            return convert(request, request.cells)
        except UnitError as error:
            raise InputError(
                f"{sheet.header_place}: in {sheet.label(position)}, {error}. Mend the header or [units], or "
                f"give the factor in {self._section}: columns = {{ {name} = {{ scale = 1 }} }}."
            ) from None
