"""Point sources in the discrete equations: a strength times the test functions at a position."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.unstructured.discretisation.coefficients import State
from pdeinfer.backends.unstructured.discretisation.space import Space
from pdeinfer.backends.unstructured.formulation.impulses import PointSource, is_outside
from pdeinfer.backends.unstructured.formulation.variables import Axes
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.model import Formula
from pdeinfer.model.mesh.interpolation import PointBasis
from pdeinfer.model.symbolic.formula import Expansion


@dataclass(frozen=True)
class PointSources:
    sources: Sequence[PointSource]
    space: Space
    axes: Axes

    def residual(self, state: State) -> np.ndarray:
        """Raises `SolveFailed` if the unknowns put a source outside the domain."""
        residual = np.zeros(self.space.size)
        for field, strength, _, basis in self._placed(state):
            residual += strength.value * self._tests(field, basis)
        return residual

    def by_unknowns(
        self, state: State, names: Sequence[str], velocities: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """The derivatives, as [names, rows]. The test functions move with the mesh."""
        derivatives = np.zeros((len(names), self.space.size))
        for field, strength, position, basis in self._placed(state):
            by_strength = [strength.by_unknown.get(name, 0.0) for name in names]
            derivatives += np.outer(by_strength, self._tests(field, basis))
            nodes = self.space.mesh.cells[basis.cells[0]]
            for axis, component in enumerate(position):
                speeds = np.array([component.by_unknown.get(name, 0.0) for name in names])
                for name, velocity in velocities.items():
                    speeds[names.index(name)] -= basis()[0] @ velocity[nodes, axis]
                derivatives += strength.value * np.outer(speeds, self._tests(field, basis, axis))
        return derivatives

    def _placed(self, state: State) -> Iterator[tuple[int, Expansion, list[Expansion], PointBasis]]:
        def expanded(formula: Formula) -> Expansion:
            return formula.at(state.values).on_grid([np.float64(state.time)] * len(self.axes.names), {})

        mesh = self.space.mesh
        for field, strength, position in self.sources:
            components = list(map(expanded, position))
            location = mesh.locate(np.array([[component.value for component in components]]))
            if is_outside(mesh, location):
                raise SolveFailed(Failure.NO_SOLUTION)
            yield field, expanded(strength), components, PointBasis(mesh, location.cells, location.reference)

    def _tests(self, field: int, basis: PointBasis, *axes: int) -> np.ndarray:
        """A derivative of every test function at the point."""
        nodes = self.space.mesh.cells[basis.cells[0]]
        values = np.zeros(self.space.size)
        values[self.space.spans[field]] = basis(axes)[0] @ self.space.fields[field].to_nodes[nodes]
        return values
