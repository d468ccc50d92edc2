"""A solver's posterior: solutions at a few values of the unknowns, each linearised in them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from pdeinfer.backends.common.fields import LinearisedFields
from pdeinfer.model import Formula, Problem, Quantity, Slot
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.outcomes.detail import Details, Jets
from pdeinfer.outcomes.posterior import Components, pooled_factor
from pdeinfer.scales.axis import Axis

SolverFields = TypeVar("SolverFields", bound=LinearisedFields)


@dataclass(frozen=True)
class SolutionMixture(ABC, Generic[SolverFields]):
    """A mixture of Gaussians over the unknowns, with a solution at the mean of each component.

    The solutions may also have sensitivities to `latent` variables, such as the principal components of a
    model discrepancy. Those are zero at each solution, and follow the unknowns in the columns of `factors`.
    """

    kind: ClassVar[str]

    problem: Problem
    solutions: Sequence[SolverFields]
    values: np.ndarray  # [components, unknowns]
    weights: np.ndarray
    # [components, rank, unknowns and latent variables]. A covariance is factor.T @ factor.
    factors: np.ndarray
    errors: Mapping[str, float]  # each quantity's numerical error
    noise: Mapping[str, float]
    latent: tuple[str, ...] = ()
    details: Details = field(default_factory=Details)

    @property
    def best_values(self) -> dict[str, float]:
        """The unknowns in the component of greatest weight."""
        return dict(zip(self.problem.unknowns, self.values[np.argmax(self.weights)], strict=True))

    @property
    def best_solution(self) -> SolverFields:
        return self.solutions[int(np.argmax(self.weights))]

    @property
    @abstractmethod
    def axes(self) -> tuple[Axis, ...]: ...

    def centre(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        values = self.best_values
        with np.errstate(all="ignore"):
            return self.best_solution.evaluate([formula.at(values) for formula in formulas], points)

    @property
    def unknowns(self) -> tuple[Mapping[str, float], np.ndarray]:
        return self.best_values, self._pooled_factor[:, : len(self.problem.unknowns)]

    @property
    def _pooled_factor(self) -> np.ndarray:
        means = np.pad(self.values, ((0, 0), (0, len(self.latent))))
        return pooled_factor(self.weights, means, self.factors)

    def linear(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        values = self.best_values
        factor = self._pooled_factor
        numbered = {str(index): formula.at(values) for index, formula in enumerate(formulas)}
        expanded = self.best_solution.expand(numbered, points, [*values, *self.latent])
        return np.array([np.column_stack([mean, jacobian @ factor.T]) for mean, jacobian in expanded])

    def components(self, quantities: Mapping[str, Quantity], points: np.ndarray) -> Iterator[Components]:
        """Each quantity's mean and sd in each component, by the delta method, with the numerical error."""

        def fields(formula: Formula, nodes: np.ndarray) -> Mapping[Slot, np.ndarray]:
            jets = self.best_solution.jets(set(formula.slots), nodes, 1)
            return {slot: jet[0] for slot, jet in jets.items()}

        names = list(self.problem.unknowns)
        by_component = []
        for solution, component_values, factor in zip(self.solutions, self.values, self.factors, strict=True):
            values = dict(zip(names, component_values, strict=True))
            formulas = {name: formula.at(values) for name, formula in quantities.items()}
            expanded = solution.expand(formulas, points, [*names, *self.latent], self.details)
            by_component.append(
                [(mean, np.linalg.norm(jacobian @ factor.T, axis=1)) for mean, jacobian in expanded]
            )
        by_quantity = zip(*by_component, strict=True)
        for (name, formula), moments in zip(quantities.items(), by_quantity, strict=True):
            means, sds = np.transpose(moments, (1, 2, 0))
            noise = np.full_like(means, self.noise[name]) if name in self.noise else None
            best = formula.at(self.best_values)
            variances = self.details.variance(best, points, fields) + _remaining_variance(
                best, points, fields
            )
            errors = np.hypot(self.errors[name], np.sqrt(variances))
            yield Components(means, np.hypot(sds, errors[:, None]), noise)

    def with_levels_of(self, fitted: Self) -> Self:
        """A field that the equations define only up to a constant keeps the level that the data gave it."""
        solutions = [solution.with_levels_of(fitted.best_solution) for solution in self.solutions]
        return replace(self, solutions=solutions)

    def with_details(self, details: Details, noise: Mapping[str, float]) -> Self:
        return replace(self, details=details, noise={**self.noise, **noise})


def _remaining_variance(quantity: Quantity, points: np.ndarray, fields: Jets) -> np.ndarray:
    """What a formula gains from unknown functions outside their bases. In an integral, it averages out."""
    variance = np.zeros(len(points))
    if isinstance(quantity, Formula) and quantity.expression.has(Variation):
        for node, derivative, arguments in quantity.by_series(points, fields(quantity, points)):
            if not any(node.orders):
                variance += derivative**2 * node.function.remaining_variance(arguments)
    return variance
