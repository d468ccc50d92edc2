"""The one tidy form that all measurements take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pdeinfer.data.error_model import INDEPENDENT, ErrorModel

NO_FORMULA = -1
NO_SENSOR = -1
BELOW, UNCENSORED, ABOVE = -1, 0, 1
_ROWS = 2**32  # the key of a row is its table's position times this, plus its number


@dataclass(frozen=True, eq=False)
class Readings:
    """The measurements of one quantity. Each field is a column, with an entry for each row.

    A column that few tables have defaults to None, and says what is `missing` in the rows of other tables.
    """

    points: np.ndarray  # [rows, coordinates], and then the position of the experiment if there are any
    values: np.ndarray
    sd: np.ndarray  # of each row's noise, or NaN where it is not stated
    # The position of each row's formula among the problem's `noises`.
    noise_formula: np.ndarray | None = field(default=None, metadata={"missing": NO_FORMULA})
    # BELOW or ABOVE where the value is a limit of detection, and the measurement is known only to be past it.
    censoring: np.ndarray | None = field(default=None, metadata={"missing": UNCENSORED})
    # The number of each row's sensor, if the table names it. One name has one number in all tables.
    sensor: np.ndarray | None = field(default=None, metadata={"missing": NO_SENSOR})
    # The fitted value at which the size of the row's error is taken, if that size depends on it.
    signal: np.ndarray | None = field(default=None, metadata={"missing": np.nan})

    @classmethod
    def joined(cls, parts: Sequence["Readings"]) -> "Readings":
        """The rows of several tables, end to end."""
        if len(parts) == 1:
            return parts[0]
        names = {name for part in parts for name in part.columns}
        return cls(**{name: np.concatenate([part._column(name) for part in parts]) for name in names})

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The columns that it has. `Readings(**columns)` is a copy."""
        return {name: column for name, column in vars(self).items() if column is not None}

    def where(self, chosen: np.ndarray | slice) -> "Readings":
        return Readings(**{name: column[chosen] for name, column in self.columns.items()})

    def trimmed(self) -> "Readings":
        """Without a column of limits or of sensors that no row uses."""
        censoring = self.censoring if self.is_censored.any() else None
        sensor = self.sensor if (self._column("sensor") != NO_SENSOR).any() else None
        return replace(self, censoring=censoring, sensor=sensor)

    def follows(self, formula: int) -> np.ndarray:
        """A mask of the rows whose noise has this formula."""
        return self._column("noise_formula") == formula

    @property
    def has_formula(self) -> np.ndarray:
        """A mask of the rows whose noise has any formula."""
        if self.noise_formula is None:
            return np.zeros(len(self.values), bool)
        return self.noise_formula != NO_FORMULA

    @property
    def sides(self) -> np.ndarray:
        """The `censoring` of each row, also where no row has any."""
        return self._column("censoring")

    @property
    def is_censored(self) -> np.ndarray:
        """A mask of the rows that give only a limit."""
        return self.sides != UNCENSORED

    @property
    def is_estimated(self) -> bool:
        """Whether any row has no stated noise."""
        return bool(np.isnan(self.sd).any())

    @property
    def noise_is(self) -> str:
        if self.has_formula.any():
            return "by its formula"
        return "estimated" if self.is_estimated else "given"

    def _column(self, name: str) -> np.ndarray:
        column = getattr(self, name)
        if column is None:
            return np.full(len(self.values), self.__dataclass_fields__[name].metadata["missing"])
        return column


@dataclass(frozen=True)
class Origins:
    """Where each value stands in the user's tables. Values of one row share a key."""

    tables: Sequence[str] = ()  # such as "run.csv, line"
    # For each quantity: the position of each table that has it, and the numbers of its rows there.
    rows: Mapping[str, Sequence[tuple[int, Any]]] = field(default_factory=dict)

    def keys(self, name: str) -> np.ndarray:
        return np.concatenate([table * _ROWS + np.asarray(rows) for table, rows in self.rows[name]])

    def label(self, key: int) -> str:
        return f"{self.tables[key // _ROWS]} {key % _ROWS}"


@dataclass(frozen=True)
class Measurements:
    """The readings of every measured quantity, over all experiments."""

    quantities: Mapping[str, Readings] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # for each table, which columns and rows were used
    warnings: tuple[str, ...] = ()
    origins: Origins = Origins()  # valid until the fit has excluded outliers
    experiments: int = 0  # their number, or zero if the problem names none
    sensors: tuple[str, ...] = ()  # the names that the tables give, by the number in `Readings.sensor`
    errors: Mapping[str, ErrorModel] = field(default_factory=dict)  # as stated, or as a fit has found them

    def errors_of(self, name: str) -> ErrorModel:
        return self.errors.get(name, INDEPENDENT)

    @cached_property
    def parts(self) -> Sequence["Measurements"]:
        """The measurements of each experiment, without the column of points that numbers it."""
        if not self.experiments:
            return [self]
        parts = []
        for experiment in range(self.experiments):
            quantities = {}
            for name, readings in self.quantities.items():
                chosen = readings.where(self.rows(name, experiment))
                if len(chosen.values):
                    quantities[name] = replace(chosen, points=chosen.points[:, :-1])
            parts.append(Measurements(quantities, sensors=self.sensors, errors=self.errors))
        return parts

    def rows(self, name: str, experiment: int) -> np.ndarray | slice:
        return self._rows[name][experiment] if self.experiments else slice(None)

    @cached_property
    def _rows(self) -> dict[str, list[np.ndarray]]:
        return {
            name: [np.flatnonzero(rows.points[:, -1] == k) for k in range(self.experiments)]
            for name, rows in self.quantities.items()
        }

    def joined(self, parts: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """Merge an array for each experiment into one, in the order of all the rows."""
        merged = {name: np.empty(len(rows.values)) for name, rows in self.quantities.items()}
        for experiment, part in enumerate(parts):
            for name, values in part.items():
                merged[name][self.rows(name, experiment)] = values
        return merged

    @property
    def has_formulas(self) -> bool:
        return any(rows.has_formula.any() for rows in self.quantities.values())

    @property
    def values(self) -> dict[str, np.ndarray]:
        return {name: readings.values for name, readings in self.quantities.items()}

    def together(self) -> list[list[str]]:
        """The quantities, grouped by the points at which they were measured."""
        groups: list[list[str]] = []
        for name, rows in self.quantities.items():
            for group in groups:
                if np.array_equal(self.quantities[group[0]].points, rows.points):
                    group.append(name)
                    break
            else:
                groups.append([name])
        return groups

    def __len__(self) -> int:
        return sum(len(readings.values) for readings in self.quantities.values())
