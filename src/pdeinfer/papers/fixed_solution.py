"""A solution on a fixed grid, as a posterior that has no bands."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pdeinfer.model import Problem
from pdeinfer.outcomes.posterior import Codec, Components
from pdeinfer.output.groups import Group
from pdeinfer.papers.fixed_grid.grid import Piecewise
from pdeinfer.scales.axis import Axis


@dataclass(frozen=True)
class FixedSolution:
    kind: ClassVar[str] = "fixed-grid"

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


def _save(posterior: FixedSolution, problem: Problem) -> Group:
    solution = posterior.solution
    coordinates = [problem.coordinates[axis] for axis in solution.order]
    group = Group.of(
        description="Finite elements on a fixed grid. Each field is a tensor-product spline.",
        axes=coordinates,
        unknowns=dict(posterior.values),
    )
    for name, knots, coefficients in zip(problem.fields, solution.knots, solution.coefficients, strict=True):
        field = group.groups[f"field-{name}"] = Group()
        field.add_spline(coordinates, knots, coefficients)
    return group


def _load(group: Group, problem: Problem) -> FixedSolution:
    coordinates = group.json("axes")
    splines = [group.groups[f"field-{name}"].spline(coordinates) for name in problem.fields]
    knots, coefficients = zip(*splines, strict=True)
    order = tuple(problem.coordinates.index(name) for name in coordinates)
    return FixedSolution.of(problem, Piecewise(order, knots, coefficients), group.json("unknowns"))


FIXED_SOLUTION = Codec(FixedSolution.kind, 1, _save, _load)
