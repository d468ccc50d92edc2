"""The solver's posterior: solutions at a few values of the unknowns, each linearised in them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from pdeinfer.backends.galerkin.discretisation.piecewise import PiecewiseFields, StoredFields
from pdeinfer.backends.galerkin.options import MESHES
from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.model import Formula, Problem, Quantity, Slot
from pdeinfer.outcomes.detail import Details
from pdeinfer.outcomes.posterior import Components, pooled_factor
from pdeinfer.scales.axis import Axis

_MAX_CUTS = 30  # the most discontinuities that a figure resolves


@dataclass(frozen=True)
class SolutionMixture:
    """A mixture of Gaussians over the unknowns, with a solution at the mean of each component.

    The solutions may also have sensitivities to `latent` variables, such as the principal components of a
    model discrepancy. Those are zero at each solution, and follow the unknowns in the columns of `factors`.
    """

    kind: ClassVar[str] = "galerkin"

    problem: Problem
    solutions: Sequence[Solution | StoredFields]
    values: np.ndarray  # [components, unknowns]
    weights: np.ndarray
    factors: (
        np.ndarray
    )  # [components, rank, unknowns and latent variables]; a covariance is factor.T @ factor
    errors: Mapping[str, float]  # each quantity's numerical error
    noise: Mapping[str, float]
    latent: tuple[str, ...] = ()
    details: Details = field(default_factory=Details)

    @property
    def _best_values(self) -> dict[str, float]:
        """The unknowns in the component of greatest weight."""
        return dict(zip(self.problem.unknowns, self.values[np.argmax(self.weights)], strict=True))

    @property
    def _best_solution(self) -> PiecewiseFields:
        return self.solutions[int(np.argmax(self.weights))]

    @property
    def axes(self) -> tuple[Axis, ...]:
        solution = self._best_solution
        problem = self.problem.at(self._best_values)
        meshed = solution.basis.space or (0,)
        axes = []
        for index, (name, (low, high)) in enumerate(problem.domain.items()):
            is_periodic = name in problem.periodic
            has_mesh = index in meshed and not is_periodic
            layers = _boundary_layers(solution.panels(index), high - low) if has_mesh else (0.0, 0.0)
            switches = sorted({at for relation in problem.relations for at in relation.switches[index]})
            cuts = tuple(switches) if len(switches) <= _MAX_CUTS and not is_periodic else ()
            axes.append(Axis(low, high, is_periodic, layers, cuts=cuts))
        return tuple(axes)

    def centre(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        values = self._best_values
        with np.errstate(all="ignore"):
            return self._best_solution.evaluate([formula.at(values) for formula in formulas], points)

    @property
    def unknowns(self) -> tuple[Mapping[str, float], np.ndarray]:
        return self._best_values, self._pooled_factor[:, : len(self.problem.unknowns)]

    @property
    def _pooled_factor(self) -> np.ndarray:
        means = np.pad(self.values, ((0, 0), (0, len(self.latent))))
        return pooled_factor(self.weights, means, self.factors)

    def linear(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        values = self._best_values
        factor = self._pooled_factor
        numbered = {str(index): formula.at(values) for index, formula in enumerate(formulas)}
        expanded = self._best_solution.expand(numbered, points, [*values, *self.latent])
        return np.array([np.column_stack([mean, jacobian @ factor.T]) for mean, jacobian in expanded])

    def components(self, quantities: Mapping[str, Quantity], points: np.ndarray) -> Iterator[Components]:
        """Each quantity's mean and sd in each component, by the delta method, with the numerical error."""

        def fields(formula: Formula, nodes: np.ndarray) -> Mapping[Slot, np.ndarray]:
            jets = self._best_solution.jets(set(formula.slots), nodes, 1)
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
            detail_sds = np.sqrt(self.details.variance(formula.at(self._best_values), points, fields))
            errors = np.hypot(self.errors[name], detail_sds)
            yield Components(means, np.hypot(sds, errors[:, None]), noise)

    def with_details(self, details: Details, noise: Mapping[str, float]) -> Self:
        return replace(self, details=details, noise={**self.noise, **noise})


def _boundary_layers(mesh: np.ndarray, length: float) -> tuple[float, float]:
    """The widths of the first and the last element as shares of the length, or zero where one is not thin."""
    widths = np.diff(mesh)[[0, -1]] / length
    first, last = np.where(widths < MESHES.thin_layer, widths, 0.0).tolist()
    return first, last
