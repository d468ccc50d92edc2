"""The one tidy form that all measurements take."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

_ROWS = 2**32  # the key of a row is its table's position times this, plus its number


@dataclass(frozen=True)
class Readings:
    """The measurements of one quantity."""

    points: np.ndarray  # [rows, coordinates], and then the position of the experiment if there are any
    values: np.ndarray
    sd: np.ndarray  # of each row's noise, or NaN where it is to be estimated
    rule: np.ndarray | None = None  # the position of each row's formula among the problem's `noises`, or -1

    @property
    def is_estimated(self) -> bool:
        """Whether any row has no stated noise."""
        return bool(np.isnan(self.sd).any())

    @property
    def noise_is(self) -> str:
        if self.rule is not None and self.rule.max() >= 0:
            return "by its formula"
        return "estimated" if self.is_estimated else "given"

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
    """The readings of every measured quantity, over all experiments."""

    quantities: Mapping[str, Readings] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # for each table, which columns and rows were used
    warnings: tuple[str, ...] = ()
    origins: Origins = Origins()  # valid until the fit has excluded outliers
    experiments: int = 0  # their number, or zero if the problem names none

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
            parts.append(Measurements(quantities))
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
        return any(rows.rule is not None and rows.rule.max() >= 0 for rows in self.quantities.values())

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
