"""A solution on a fixed grid, as a posterior that has no bands."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdeinfer.model import Problem
from pdeinfer.outcomes.posterior import Components
from pdeinfer.papers.fixed_grid.grid import Piecewise
from pdeinfer.scales.axis import Axis


@dataclass(frozen=True)
class FixedSolution:
    solution: Piecewise
    axes: tuple[Axis, ...]
    values: Mapping[str, float]

    @classmethod
    def of(cls, problem: Problem, solution: Piecewise, values: Mapping[str, float]) -> "FixedSolution":
        return cls(solution, tuple(Axis(*ends) for ends in problem.domain.values()), values)

    @property
    def weights(self) -> np.ndarray:
        return np.ones(1)

    def centre(self, formulas: Sequence[Any], points: np.ndarray) -> np.ndarray:
        return self.solution.evaluate([formula.at(self.values) for formula in formulas], points)

    def components(self, quantities: Mapping[str, Any], points: np.ndarray) -> Iterator[Components]:
        for means in self.centre(list(quantities.values()), points)[..., None]:
            yield Components(means, np.full(means.shape, np.nan), np.full(means.shape, np.nan))
