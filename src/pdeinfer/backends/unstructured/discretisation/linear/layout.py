"""Where the unknowns of a linear system are on its mesh."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Layout:
    """All the arrays but `points` have a row for each unknown."""

    points: np.ndarray  # the vertices
    supports: np.ndarray  # the vertices of its vertex, edge, face or cell, with repeats to fill the row
    fields: np.ndarray
    is_multiplier: np.ndarray

    @property
    def is_at_vertex(self) -> np.ndarray:
        return self.supports[:, 0] == self.supports[:, 1]

    def of(self, unknowns: np.ndarray) -> Self:
        return replace(
            self,
            supports=self.supports[unknowns],
            fields=self.fields[unknowns],
            is_multiplier=self.is_multiplier[unknowns],
        )
