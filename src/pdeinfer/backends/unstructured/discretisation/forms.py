"""The residual of a weak form on one space, and its derivatives by the fields and by the unknowns."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import ngsolve
import numpy as np
import sympy
from scipy import sparse

from pdeinfer.backends.unstructured.discretisation.coefficients import Coefficients, Forcings, State
from pdeinfer.backends.unstructured.discretisation.point_sources import PointSources
from pdeinfer.backends.unstructured.discretisation.space import Space, assembled, numbers
from pdeinfer.backends.unstructured.formulation.impulses import PointSource
from pdeinfer.backends.unstructured.formulation.integrands import Integrands
from pdeinfer.backends.unstructured.formulation.segments import Segment
from pdeinfer.backends.unstructured.formulation.variables import Axes, Test
from pdeinfer.model import Slot
from pdeinfer.model.symbolic.formula import SeriesDerivative
from pdeinfer.model.symbolic.functions import Variation

_SHAPE_STEP = 1e-5  # of the central difference by the shape, as a share of the cells that move


class Forms:
    """All use one quadrature rule, so that the derivatives are those of the discrete residual."""

    def __init__(
        self,
        integrands: Integrands,
        sources: Sequence[PointSource],
        space: Space,
        segments: Sequence[Segment],
        regions: Sequence[str],
        forcings: Forcings,
    ) -> None:
        self.integrands = integrands
        self.space = space
        self._axes: Axes = integrands.axes
        self._coefficients = Coefficients(space, self._axes, regions, forcings)
        self._sources = PointSources(sources, space, self._axes)
        self._measures = _measures(space, segments)
        self._residual = self._linear_form(integrands.terms)
        self._loads = self._linear_form(integrands.loads if integrands.is_linear else {})
        self._jacobians = [self._bilinear_form(by_slot) for by_slot in integrands.by_slot]
        self._residual_vector = self._vector(integrands)
        self._by_constant = {name: self._vector(terms) for name, terms in integrands.by_constant.items()}
        # The trial functions of a field of full degree stand in for the interpolant of each series.
        self._full_field = space.fields.index(space.scalar)
        stand_in = self._axes.slot(self._full_field)
        self._by_series = {
            node: self._bilinear_form({stand_in: terms}) for node, terms in integrands.by_series.items()
        }

    def residual(self, state: State) -> np.ndarray:
        self._coefficients.set(state)
        return self._residual_vector(state) + self._sources.residual(state)

    def loads(self, state: State) -> np.ndarray:
        """The residual of a linear form, less its products with the Jacobians. It is quicker to assemble."""
        self._coefficients.set(state)
        return numbers(self._loads.Assemble()) + self._sources.residual(state)

    def jacobians(self, state: State) -> list[sparse.csr_array]:
        """The derivatives by the fields' coefficients, and by those of each of their rates."""
        self._coefficients.set(state)
        return [assembled(form) for form in self._jacobians]

    def by_unknowns(
        self, state: State, names: Sequence[str], velocities: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """The derivatives, as [names, rows]. An unknown that moves the nodes does so at its `velocities`."""
        rows = {name: row for row, name in enumerate(names)}
        derivatives = self._sources.by_unknowns(state, names, velocities)
        for name, velocity in velocities.items():
            derivatives[rows[name]] += self._by_shape(state, velocity)
        self._coefficients.set(state)
        for name, vector in self._by_constant.items():
            derivatives[rows[name]] += vector(state)
        for node in self._by_series:
            by_nodes = self._by_nodes(node)
            for coefficients, functions in self._coefficients.bases(node, state):
                derivatives[[rows[name] for name in coefficients]] += (by_nodes @ functions).T
        return derivatives

    def by_series(self, state: State) -> Iterator[SeriesDerivative]:
        """The derivative by the nodal values of each series of an unknown function."""
        self._coefficients.set(state)
        for node in self._by_series:
            if isinstance(node, Variation):
                yield SeriesDerivative(node, self._by_nodes(node), self._coefficients.arguments(node, state))

    def _by_nodes(self, node: sympy.Expr) -> sparse.csr_array:
        by_interpolant = assembled(self._by_series[node])[:, self.space.spans[self._full_field]]
        return by_interpolant @ self.space.scalar.from_nodes

    def _integrals(self, state: State) -> np.ndarray:
        self._coefficients.set(state)
        return numbers(self._residual.Assemble()).copy()

    def _by_shape(self, state: State, velocity: np.ndarray) -> np.ndarray:
        mesh = self.space.mesh
        strain_rate = np.max(np.abs(velocity)[mesh.cells].max(axis=(1, 2)) / mesh.diameters)
        step = _SHAPE_STEP / (strain_rate or 1.0)
        with self.space.moved(step * velocity):
            ahead = self._integrals(state)
        with self.space.moved(-step * velocity):
            behind = self._integrals(state)
        return (ahead - behind) / (2 * step)

    def _vector(self, integrands: Integrands) -> Callable[[State], np.ndarray]:
        """What evaluates some terms, once the coefficients are set."""
        if self._axes.time is None or not integrands.is_time_invariant:
            form = self._linear_form(integrands.terms)
            return lambda state: numbers(form.Assemble())
        matrices = [self._bilinear_form(by_slot) for by_slot in integrands.by_slot]
        return _Affine(matrices, self._linear_form(integrands.loads), integrands.has_steady_loads)

    def _linear_form(self, terms: Mapping[tuple[Segment | None, Test], sympy.Expr]) -> Any:
        products = defaultdict(list)
        for (segment, test), term in terms.items():
            products[segment, test.field].append(self._coefficients(term) * self._tested(test))
        return self._filled(ngsolve.LinearForm, products)

    def _bilinear_form(self, by_slot: Mapping[Slot, Mapping[tuple[Segment | None, Test], sympy.Expr]]) -> Any:
        """Each pair of fields has its own integrator, since NGSolve evaluates one whole for each entry.

        So have second derivatives, which it does not vectorise.
        """
        trials = self.space.product.TrialFunction()
        products = defaultdict(list)
        for slot, terms in by_slot.items():
            trial = self._coefficients.differentiated(trials, slot)
            for (segment, test), term in terms.items():
                product = self._coefficients(term) * trial * self._tested(test)
                products[segment, test.field, slot.field, self._axes.space_order(slot) == 2].append(product)
        return self._filled(ngsolve.BilinearForm, products)

    def _tested(self, test: Test) -> Any:
        axes = () if test.axis is None else (test.axis,)
        slot = self._axes.slot(test.field, *axes)
        return self._coefficients.differentiated(self.space.product.TestFunction(), slot)

    def _filled(self, kind: Callable[..., Any], products: Mapping[Any, list[Any]]) -> Any:
        form = kind(self.space.product, **({"check_unused": False} if kind is ngsolve.BilinearForm else {}))
        for (segment, *_), summands in products.items():
            if segment in self._measures:
                form += sum(summands[1:], summands[0]).Compile() * self._measures[segment]
        return form


class _Affine:
    """Matrices times the fields and their rates, plus loads. Through time, that saves most assemblies."""

    def __init__(self, bilinear_forms: Sequence[Any], linear_form: Any, has_steady_loads: bool) -> None:
        self._bilinear_forms = bilinear_forms
        self._linear_form = linear_form
        self._has_steady_loads = has_steady_loads
        self._values: Mapping[str, float] | None = None  # at which the matrices were assembled
        self._matrices: list[sparse.csr_array] = []

    def __call__(self, state: State) -> np.ndarray:
        is_new = state.values is not self._values
        if is_new:
            self._values, self._matrices = state.values, list(map(assembled, self._bilinear_forms))
        if is_new or not self._has_steady_loads:
            self._linear_form.Assemble()
        products = [
            matrix @ fields for matrix, fields in zip(self._matrices, state.derivatives, strict=False)
        ]
        return np.sum([numbers(self._linear_form), *products], axis=0)


def _measures(space: Space, segments: Sequence[Segment]) -> dict[Segment | None, Any]:
    """Integrals on the skeleton see the gradient in the cell, and not just along the facet."""
    kinds = (ngsolve.SEGM, ngsolve.TRIG, ngsolve.TET)
    rules = {kind: ngsolve.IntegrationRule(kind, 2 * space.mesh.degree) for kind in kinds}
    measures: dict[Segment | None, Any] = {None: ngsolve.dx(intrules=rules)}
    for index, segment in enumerate(segments):
        part = space.ngsolve_mesh.Boundaries(str(index))
        measures[segment] = ngsolve.ds(part, skeleton=True, intrules=rules)
    return measures
