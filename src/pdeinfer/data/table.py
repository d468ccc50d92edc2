"""The one tidy form that all measurements take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

_ROWS = 2**32


@dataclass(frozen=True)
class Readings:
    """The measurements of one quantity."""

    points: np.ndarray  # [rows, coordinates], and then the position of the experiment if there are any
    values: np.ndarray
    sd: np.ndarray  # of each row's noise, or NaN where it is to be estimated
    rule: np.ndarray | None = None  # the position of each row's formula among the problem's `noises`, or -1

    @property
    def is_estimated(self) -> bool:
        """Whether the noise of any row is."""
        return bool(np.isnan(self.sd).any())

    @property
    def noise_is(self) -> str:
        is_ruled = self.rule is not None and self.rule.max() >= 0
        return "by its formula" if is_ruled else "estimated" if self.is_estimated else "given"

    def where(self, chosen: np.ndarray | slice) -> "Readings":
        rule = None if self.rule is None else self.rule[chosen]
        return Readings(self.points[chosen], self.values[chosen], self.sd[chosen], rule)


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
    quantities: Mapping[str, Readings] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # for each table, which columns and rows were used
    warnings: tuple[str, ...] = ()
    origins: Origins = Origins()  # until the fit has set any wild rows aside
    experiments: int = 0

    @cached_property
    def parts(self) -> Sequence["Measurements"]:
        """Each experiment's, with points that have coordinates alone."""
        found = []
        for k in range(self.experiments):
            own = {name: rows.where(self.rows(name, k)) for name, rows in self.quantities.items()}
            kept = {
                name: replace(rows, points=rows.points[:, :-1])
                for name, rows in own.items()
                if len(rows.values)
            }
            found.append(Measurements(kept))
        return found or [self]

    def rows(self, name: str, experiment: int) -> np.ndarray | slice:
        return self._rows[name][experiment] if self.experiments else slice(None)

    @cached_property
    def _rows(self) -> dict[str, list[np.ndarray]]:
        return {
            name: [np.flatnonzero(rows.points[:, -1] == k) for k in range(self.experiments)]
            for name, rows in self.quantities.items()
        }

    def joined(self, parts: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
        """A number for each row, from those for the rows of each experiment."""
        found = {name: np.empty(len(rows.values)) for name, rows in self.quantities.items()}
        for k, part in enumerate(parts):
            for name, values in part.items():
                found[name][self.rows(name, k)] = values
        return found

    @property
    def has_formulas(self) -> bool:
        return any(rows.rule is not None and rows.rule.max() >= 0 for rows in self.quantities.values())

    @property
    def values(self) -> dict[str, np.ndarray]:
        return {name: readings.values for name, readings in self.quantities.items()}

    def together(self) -> list[list[str]]:
        """The quantities, grouped by the points at which they were measured."""
        groups: list[list[str]] = []
        for name, rows in self.quantities.items():
            same = [
                names for names in groups if np.array_equal(self.quantities[names[0]].points, rows.points)
            ]
            if same:
                same[0].append(name)
            else:
                groups.append([name])
        return groups

    def __len__(self) -> int:
        return sum(len(readings.values) for readings in self.quantities.values())
