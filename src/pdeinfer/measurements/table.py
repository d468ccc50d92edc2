"""The one tidy form that all measurements take."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Readings:
    """The measurements of one quantity."""

    points: np.ndarray  # [rows, coordinates]
    values: np.ndarray
    sd: np.ndarray  # of each row's noise, or NaN where it is to be estimated


@dataclass(frozen=True)
class Measurements:
    quantities: Mapping[str, Readings] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # for each table, which columns and rows were used
    warnings: tuple[str, ...] = ()

    @property
    def values(self) -> dict[str, np.ndarray]:
        return {name: readings.values for name, readings in self.quantities.items()}

    def __len__(self) -> int:
        return sum(len(readings.values) for readings in self.quantities.values())
