"""The `dirac` terms: a point source in space, or a short pulse in time."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import sympy

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.unstructured.formulation.probes import Probes, derivative
from pdeinfer.backends.unstructured.formulation.regions import Regions
from pdeinfer.backends.unstructured.formulation.variables import Axes, Integrand, normal
from pdeinfer.errors import quoted
from pdeinfer.model import Formula, Relation
from pdeinfer.model.geometry.boundaries import Face, Flat
from pdeinfer.model.mesh.location import Location
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.symbolic.jump_conditions import impulses
from pdeinfer.model.symbolic.symbols import Dirac, symbol

_OVERHANG = 0.02  # as a share of a cell
_PULSE = 1e-6  # the length of an impulse, as a share of the range of time


class PointSource(NamedTuple):
    """The term strength * v(position) in the weak form of a field's equation."""

    field: int
    strength: Formula
    position: tuple[Formula, ...]  # along each axis of space


def is_outside(mesh: Mesh, location: Location) -> bool:
    """Whether a source is further from the mesh than the facets of a curved surface explain."""
    return bool(np.any(location.distances > _OVERHANG * mesh.diameters[location.cells]))


def with_pulses(text: str, residual: sympy.Expr, duration: float) -> sympy.Expr:
    """Spread each impulse in time over one short step."""
    time = symbol("t")
    length = _PULSE * duration
    pulses = {}
    for dirac in residual.atoms(Dirac):
        coordinate, start = dirac.args
        if coordinate == time:
            if not start.is_number:
                raise NotApplicable(f"on a mesh, the time of the impulse in {quoted(text)} must be known")
            is_on = sympy.And(time > start, time < start + length)
            pulses[dirac] = sympy.Piecewise((1 / length, is_on), (0, True))
    return residual.xreplace(pulses)


class Impulses:
    """Products of `dirac` in space. Each stands in the relations as a symbol, until the weak form is made."""

    def __init__(self, axes: Axes, regions: Regions) -> None:
        self._regions = regions
        self._axes = axes
        self._points: dict[sympy.Symbol, tuple[str, dict[sympy.Symbol, sympy.Expr]]] = {}

    def as_symbols(self, relation: Relation, residual: sympy.Expr) -> sympy.Expr:
        """Raises `NotApplicable` for an impulse that is not at a point."""
        total = residual.xreplace(dict.fromkeys(residual.atoms(Dirac), sympy.S.Zero))
        for factors, strength in impulses(residual).items():
            position = dict(dirac.args for dirac in factors) | _plane_of(relation)
            is_placed = relation.place is None or _plane_of(relation)
            if position.keys() != set(self._axes.space_symbols) or not is_placed:
                raise _not_a_point_source(relation.text)
            variable = symbol(f"impulse {len(self._points)}")
            self._points[variable] = relation.text, position
            total += strength * variable
        return total

    def removed(self, expression: sympy.Expr) -> sympy.Expr:
        return expression.xreplace(dict.fromkeys(self._points, sympy.S.Zero))

    def sources(
        self, integrands: Iterable[tuple[Integrand, Probes]], unknowns: Collection[str], mesh: Mesh
    ) -> Iterator[PointSource]:
        """Each impulse as the first integrand that has it. Raises `NotApplicable`."""
        pending = dict(self._points)
        for integrand, probes in integrands:
            for variable in [
                variable for variable in pending if sympy.Tuple(*integrand.values()).has(variable)
            ]:
                text, position = pending.pop(variable)
                _check_inside(text, list(map(position.get, self._axes.space_symbols)), mesh)
                for test, term in integrand.items():
                    if test.axis is None and term.has(variable):
                        strength = self._regions.with_comparisons(derivative(term, variable))
                        strength = strength.xreplace(position | self._flat_normal(probes))
                        yield self._source(text, test.field, strength, position, unknowns)

    def _flat_normal(self, probes: Probes) -> dict[sympy.Symbol, sympy.Expr]:
        components = [normal(x.name) for x in self._axes.space_symbols]
        return {n: sympy.Float(probes.known[n][0]) for n in components if n in probes.known}

    def _source(
        self,
        text: str,
        field: int,
        strength: sympy.Expr,
        position: Mapping[sympy.Symbol, sympy.Expr],
        unknowns: Collection[str],
    ) -> PointSource:
        names = self._axes.names
        formula = Formula(strength, names)
        if formula.slots or not set(formula.unknowns) <= set(unknowns):
            raise _not_a_point_source(text)
        return PointSource(
            field, formula, tuple(Formula(position[x], names) for x in self._axes.space_symbols)
        )


def _plane_of(relation: Relation) -> dict[sympy.Symbol, sympy.Expr]:
    """The coordinate that a relation's place fixes, with its value, if the place is flat."""
    place = relation.place
    if not isinstance(place, Face | Flat):
        return {}
    position = relation.domain.ends[place] if isinstance(place, Face) else place.position
    return {symbol(relation.coordinates[place.axis]): sympy.Float(position)}


def _check_inside(text: str, position: list, mesh: Mesh) -> None:
    is_fixed = all(component.is_number for component in position)
    if is_fixed and is_outside(mesh, mesh.locate(np.array([position], float))):
        raise NotApplicable(f"the point source in {quoted(text)} lies outside the domain")


def _not_a_point_source(text: str) -> NotApplicable:
    return NotApplicable(
        f"on a mesh, the dirac in {quoted(text)} must be a point source in an equation, or in a flux on a "
        "boundary such as y = 0, with no field in its strength. Spread it with where"
    )
