"""The weak form of one experiment: integrands in the cells and on each segment of the boundary."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import numpy as np
import sympy

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.unstructured.formulation import advection
from pdeinfer.backends.unstructured.formulation.boundary_terms import BoundaryTerms
from pdeinfer.backends.unstructured.formulation.divergence_form import DivergenceForm
from pdeinfer.backends.unstructured.formulation.impulses import Impulses, with_pulses
from pdeinfer.backends.unstructured.formulation.initial_values import check_storage, projections
from pdeinfer.backends.unstructured.formulation.integrands import Integrands
from pdeinfer.backends.unstructured.formulation.null_space import affine_modes
from pdeinfer.backends.unstructured.formulation.probes import ROUNDING, Probes, derivative
from pdeinfer.backends.unstructured.formulation.regions import Regions, check_jumps
from pdeinfer.backends.unstructured.formulation.roles import Roles
from pdeinfer.backends.unstructured.formulation.segments import Segment, place_in_words, probes_of, segments
from pdeinfer.backends.unstructured.formulation.variables import (
    CELL_SIZE,
    Axes,
    Integrand,
    Test,
    forcing,
    indicator,
    normal,
    penalty,
)
from pdeinfer.errors import quoted
from pdeinfer.model import Problem
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.symbolic.symbols import Normal, expand, slots_of

_SMALL_MASS = 1e-4


class WeakForm:
    """Raises `NotApplicable`, with the reason, for a problem that has none.

    `mesh` is any mesh of the domain. The relations that are `forced` get a model discrepancy.
    """

    def __init__(self, problem: Problem, regions: Regions, mesh: Mesh, forced: Collection[int] = ()) -> None:
        self.problem = problem
        self.regions = regions
        self.axes = Axes(problem.coordinates)
        self.roles = Roles.of(problem, self.axes)
        self.centre = problem.domain.ends[list(self.axes.space)].mean(axis=1)
        self._impulses = Impulses(self.axes, regions)
        self.residuals = [self._residual(index, index in forced) for index in range(len(problem.relations))]
        self.probes: dict[Segment | None, Probes] = {None: probes_of(problem, mesh, regions.names)}
        self.equations = [self._divergence_form(field) for field in range(len(problem.fields))]
        self.flows = {
            field: flow
            for field, form in enumerate(self.equations)
            if (flow := advection.velocity(field, form, self.probes[None]))
        }
        in_time = {index: self.expanded(index) for index in self.initial_conditions}
        check_storage(problem, in_time, mesh, self.axes)
        self._projections = projections(problem, in_time, self.roles, self.axes)

        by_place: dict[Segment | None, Integrand] = {None: self._in_cells()}
        self.given_values: dict[Segment | None, Integrand] = {}
        for segment, facets in segments(problem, regions, mesh).items():
            self.probes[segment] = probes_of(problem, mesh, regions.names, facets)
            terms = self._on_segment(segment, place_in_words(problem, mesh, facets))
            by_place[segment], self.given_values[segment] = terms.integrand(), terms.given_values()
        self.integrands = self._integrands(by_place)
        with_probes = [(integrand, self.probes[place]) for place, integrand in by_place.items()]
        self.point_sources = list(self._impulses.sources(with_probes, problem.unknowns, mesh))

    @cached_property
    def initial(self) -> list[Integrands]:
        """The projections that give the fields at the start, and then any rates.

        The fields meet the values on the boundary from the start, so that the first step holds no jump.
        """
        in_units_of_mass = {penalty(field): CELL_SIZE**2 for field in range(len(self.equations))}
        on_boundary = {
            segment: {test: term.xreplace(in_units_of_mass) for test, term in integrand.items()}
            for segment, integrand in self.given_values.items()
        }
        by_order: list[dict[Segment | None, Integrand]] = [
            {None: integrand} for integrand in self._projections
        ]
        return [
            self._integrands(by_place | ({} if order else on_boundary))
            for order, by_place in enumerate(by_order)
        ]

    @cached_property
    def laplace(self) -> Integrands:
        """Laplace's equation for each field, with its given values. A small mass makes it regular."""
        size = np.ptp(self.problem.domain.ends[list(self.axes.space)], axis=1).max()
        in_cells = {}
        for field in range(len(self.equations)):
            in_cells[Test(field)] = _SMALL_MASS / size**2 * penalty(field) * self.axes.slot(field).symbol
            for axis in self.axes.space:
                in_cells[Test(field, axis)] = penalty(field) * self.axes.slot(field, axis).symbol
        return self._integrands({None: in_cells, **self.given_values})

    def expanded(self, index: int) -> sympy.Expr:
        """A relation's residual, with its derivatives written out."""
        return expand(self.residuals[index], self.axes.names)

    @property
    def initial_conditions(self) -> list[int]:
        faces = [relation.face for relation in self.problem.relations]
        return [index for index, face in enumerate(faces) if face and face.axis == self.axes.time]

    def conditions_on(self, segment: Segment) -> list[sympy.Expr]:
        """The distinct residuals of a segment's conditions, with their comparisons decided."""
        signs = {
            indicator(name): sympy.Integer(1 if name in segment.patches else -1)
            for name in self.regions.patches
        }
        return list(dict.fromkeys(self.residuals[index].xreplace(signs) for index in segment.conditions))

    def boundary_conditions(self) -> Iterator[tuple[sympy.Expr, Probes]]:
        """Each condition on each segment, with its derivatives written out, and with probes there."""
        for segment, probes in self.probes.items():
            for condition in self.conditions_on(segment) if segment else ():
                yield expand(condition, self.axes.names), probes

    @cached_property
    def modes(self) -> np.ndarray:
        """See `affine_modes`."""
        relations = [(self.expanded(index), self.probes[None]) for index in self.roles.equations]
        relations += self.boundary_conditions()
        return affine_modes(relations, len(self.problem.fields), self.axes, self.centre)

    def balanced_relations(self) -> set[int]:
        """The relations that can have no discrepancy, as nearly any would leave them with no solution.

        A field that is defined up to a constant has an equation that must balance the conditions.
        """
        indices = {self.roles.equations[field] for field in np.flatnonzero(self.modes.any(axis=(0, 2)))}
        fields = {slot.field for index in indices for slot in slots_of(self.residuals[index])}
        for index in range(len(self.problem.equations), len(self.residuals)):
            has_field = any(slot.field in fields for slot in slots_of(self.residuals[index]))
            if has_field and index not in self.initial_conditions:
                indices.add(index)
        return indices

    def _integrands(self, by_place: Mapping[Segment | None, Integrand]) -> Integrands:
        terms: dict[tuple[Segment | None, Test], sympy.Expr] = {}
        for place, integrand in by_place.items():
            terms |= {(place, test): self._impulses.removed(term) for test, term in integrand.items()}
        return Integrands(terms, self.axes, self.problem.unknowns)

    def _residual(self, index: int, is_forced: bool) -> sympy.Expr:
        relation = self.problem.relations[index]
        residual = relation.with_normals.replace(Normal, lambda along: normal(along.name))
        if "t" in self.problem.domain:
            residual = with_pulses(relation.text, residual, float(np.ptp(self.problem.domain["t"])))
        residual = self.regions.with_indicators(self._impulses.as_symbols(relation, residual))
        check_jumps(relation.text, residual, set(self.problem.unknowns), self.axes)
        return residual - forcing(index) if is_forced else residual

    @cached_property
    def _weight(self) -> sympy.Expr:
        """The distance from an axis of symmetry: a coordinate x with a term such as u_x/x.

        With it, the terms are integrable and the flux through the axis vanishes.
        """
        equations = [self.expanded(index) for index in self.roles.equations]
        for axis, x in zip(self.axes.space, self.axes.space_symbols, strict=True):
            low, high = self.problem.domain[x.name]
            slopes = [self.axes.slot(field, axis).symbol for field in range(len(equations))]
            powers = sympy.Tuple(*map(derivative, equations, slopes)).atoms(sympy.Pow)
            if low > -ROUNDING * high and any(power.base == x and power.exp.is_negative for power in powers):
                return x
        return sympy.S.One

    def _divergence_form(self, field: int) -> DivergenceForm:
        """A field's equation, with the sign that makes its diffusion, or else its own term, positive."""
        index = self.roles.equations[field]
        text, probes = self.problem.relations[index].text, self.probes[None]
        multipliers = self.roles.multipliers if field in self.roles.diffusive else ()
        form = DivergenceForm.of(text, self.residuals[index], self._weight, multipliers, self.axes)
        if field in self.roles.diffusive:
            coefficients = form.diffusivities(field)
        else:
            present = [slot for slot in slots_of(form.source) if slot.field == field]
            values = [slot for slot in present if not self.axes.space_order(slot)]
            coefficients = [derivative(form.source, slot.symbol) for slot in values[-1:]]
        signs = [np.nansum(np.sign(probes(coefficient))) for coefficient in coefficients]
        if min(signs, default=0) < 0 < max(signs, default=0):
            raise NotApplicable(f"on a mesh, a wave travels in t, and {quoted(text)} is hyperbolic in space")
        return form.negated() if sum(signs) < 0 else form

    def _in_cells(self) -> Integrand:
        terms: Integrand = {}
        for field, form in enumerate(self.equations):
            terms[Test(field)] = self.probes[None].without_cancelled_terms(form.source)
            terms |= {Test(field, axis): -flux for axis, flux in form.fluxes.items()}
            if field in self.flows:
                residual = self.expanded(self.roles.equations[field])
                for test, term in advection.upwind_terms(field, form, self.flows[field], residual).items():
                    terms[test] += term
        return {test: term for test, term in terms.items() if term != 0}

    def _on_segment(self, segment: Segment, place: str) -> BoundaryTerms:
        conditions = [expand(condition, self.axes.names) for condition in self.conditions_on(segment)]
        probes = self.probes[segment]
        if self.axes.highest_space_order(sympy.Tuple(*conditions)) > 1:
            raise NotApplicable(f"on a mesh, the conditions {place} may have no second derivative in space")
        given = {slot.field for slot in slots_of(sympy.Tuple(*conditions))}
        for field in self.flows.keys() - given - set(self.roles.diffusive):
            if advection.enters(self.flows[field], self.axes, probes):
                raise NotApplicable(f"a condition is missing {place}, where the flow enters")
        return BoundaryTerms(place, conditions, self.equations, self.roles, self.axes, probes)
