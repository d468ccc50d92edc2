"""Equations and conditions: each is a residual that should vanish, in the domain or at a place in it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import sympy

from pdeinfer.errors import InputError, not_built
from pdeinfer.model.events import Event, events_of, positions
from pdeinfer.model.geometry.boundaries import Boundary, Face, Flat
from pdeinfer.model.geometry.dimensions import Dimensions
from pdeinfer.model.geometry.domain import MESH_DIMENSIONS, Domain
from pdeinfer.model.scope import Scope
from pdeinfer.model.symbolic.calls import has_call
from pdeinfer.model.symbolic.composite import Composite, Quantity
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.functions import Variation, with_each_coefficient
from pdeinfer.model.symbolic.jump_conditions import impulses
from pdeinfer.model.symbolic.mesh_functions import InRegion
from pdeinfer.model.symbolic.switches import inner, is_along, jumps_across, levels
from pdeinfer.model.symbolic.symbols import (
    Diff,
    Integral,
    Normal,
    expand,
    is_slot,
    slots_of,
    symbol,
    symbol_names,
)
from pdeinfer.model.symbolic.tables import Lookup

_EQUALS = re.compile(r"(?<![<>=!])=(?!=)")  # an = sign that is no part of a comparison
_AT = re.compile(r"\bat\b")


@dataclass(frozen=True)
class Interfaces:
    """All the places along one axis at which the fields are split."""

    axis: int


Place = Boundary | Interfaces | None


@dataclass(frozen=True, eq=False)
class Relation:
    """An equation, a condition on a boundary, or a jump condition at interfaces."""

    text: str
    residual: sympy.Expr  # left - right, with `diff` unexpanded
    domain: Domain
    place: Place  # None for an equation
    formula: Formula  # without the `dirac` terms
    jump: Composite | None = None  # at interfaces, all that must vanish. `formula` is then one side of it.
    # The residual in real coordinates, if `residual` is in those of a reference domain.
    real_residual: sympy.Expr | None = None
    open_residual: sympy.Expr | None = None  # `residual` before its normals were put in, if it has any

    @property
    def coordinates(self) -> tuple[str, ...]:
        return self.domain.coordinates

    @property
    def face(self) -> Face | None:
        return self.place if isinstance(self.place, Face) else None

    @property
    def as_written(self) -> sympy.Expr:
        """The residual in the user's coordinates."""
        return self.residual if self.real_residual is None else self.real_residual

    @property
    def with_normals(self) -> sympy.Expr:
        """The residual with its `Normal` nodes left in."""
        return self.residual if self.open_residual is None else self.open_residual

    @property
    def whole(self) -> Quantity:
        """What must vanish: the jump at interfaces, and elsewhere the formula."""
        return self.jump or self.formula

    @property
    def terms(self) -> tuple[Formula, ...]:
        """The summands of the residual."""
        return tuple(term.at(self.formula.values) for term in _terms(self.residual, self.coordinates))

    @property
    def normalised(self) -> Formula:
        """The residual, divided by the unknown factor of one term if every term has an unknown.

        Otherwise a fit could lower the residual by shrinking all the terms together.
        """
        terms = self.terms
        # A `dirac` term is zero wherever the residual is evaluated, so it cannot hold up the others.
        if not all(term.unknowns or term.expression == 0 for term in terms):
            return self.formula
        leading = next((term for term in terms if term.slots), terms[0])
        variables = leading.expression.free_symbols - set(map(symbol, leading.unknowns))
        factor, _ = sympy.factor_terms(leading.expression).as_independent(*variables, as_Add=False)
        return Formula(self.residual / factor, self.coordinates, self.formula.values)

    @property
    def unknowns(self) -> set[str]:
        names = {free.name for free in self.residual.free_symbols if not is_slot(free)}
        return with_each_coefficient(names - set(self.domain), self.residual)

    @property
    def events(self) -> tuple[Event, ...]:
        return events_of(self.residual, self.coordinates)

    @cached_property
    def switches(self) -> tuple[tuple[float, ...], ...]:
        """For each coordinate, the positions of the events that are strictly inside its range."""
        by_coordinate = []
        for name, ends in self.domain.items():
            in_range = positions(self.events, name, ends, self.formula.values)
            by_coordinate.append(tuple(inner(in_range, ends).tolist()))
        return tuple(by_coordinate)

    def at(self, values: Mapping[str, float]) -> "Relation":
        """The same relation, at other values of the unknowns."""
        jump = self.jump.at(values) if self.jump else None
        return replace(self, formula=self.formula.at(values), jump=jump)

    def rewritten(self, residual: sympy.Expr) -> "Relation":
        """The same relation, with another residual."""
        formula = Formula(residual, self.coordinates, self.formula.values)
        return replace(self, residual=residual, formula=formula, open_residual=None)


@lru_cache(256)
def _terms(residual: sympy.Expr, coordinates: tuple[str, ...]) -> tuple[Formula, ...]:
    ordered = sorted(sympy.Add.make_args(residual), key=sympy.default_sort_key)
    return tuple(Formula(term, coordinates) for term in ordered)


def sides(text: str) -> list[str]:
    """Split the text of a relation into its left and right sides, followed by those of any place."""
    return [side for part in _AT.split(text) for side in _EQUALS.split(part)]


def read_equation(text: str, scope: Scope, domain: Domain, dimensions: Dimensions) -> Relation:
    if _AT.search(text):
        raise InputError("it holds only 'at' a place. Move it to conditions.")
    return read_relation(text, text, scope, domain, dimensions, None)


def split_condition(text: str) -> tuple[str, list[str]]:
    """The equality of a condition, and the sides of its place: a name, or a coordinate and a value."""
    equality, *places = _AT.split(text)
    return equality, _EQUALS.split(places[0]) if len(places) == 1 else []


def read_relation(
    text: str, equality: str, scope: Scope, domain: Domain, dimensions: Dimensions, place: Boundary | None
) -> Relation:
    side_texts = sides(equality)
    if len(side_texts) != 2 or not all(side.strip() for side in side_texts):
        raise InputError('it needs exactly one = sign, with something on each side. Write "left = right".')
    left, right = map(scope.expression, side_texts)
    with_normals = left - right
    residual = with_normals.replace(Normal, lambda along: _normal(domain, place, along.name))
    if residual.has(Integral):
        raise not_built(
            "An integral in an equation or a condition", "Add a field whose derivative is the integrand."
        )
    if has_call(residual):
        raise not_built(
            "A value at another place or time in an equation or a condition",
            "Calls belong in [define], for what is measured or predicted. Here, write the name alone.",
        )
    if any(level.has(Variation) for level in levels(residual)):
        raise not_built(
            "An unknown function in a comparison or a dirac", "Write it as a steep step with tanh."
        )
    for factors in impulses(residual):
        directions = {dirac.args[0].name for dirac in factors}
        if isinstance(place, Face | Flat) and scope.coordinates[place.axis] in directions:
            raise InputError("its dirac is across its own face. Move that term to an equation.")
    if not all(is_in_space(level, domain) for level in oblique_jumps(residual, scope.coordinates)):
        raise not_built(
            "A jump inside diff that follows a field, or a line that is slanted or curved in time,",
            "Write it as a steep step with tanh.",
        )
    _refuse_moving_rows(residual, dimensions)
    real_residual = residual if dimensions.scales else None
    residual = dimensions.in_reference(residual)
    formula = Formula(residual, scope.coordinates)
    open_residual = dimensions.in_reference(with_normals) if with_normals.has(Normal) else None
    relation = Relation(text, residual, domain, place, formula, None, real_residual, open_residual)
    if not relation.formula.slots:
        raise InputError("no field is left in it. Write it in terms of the fields, or remove it.")
    return relation


def _normal(domain: Domain, place: Boundary | None, coordinate: str) -> sympy.Expr:
    if place is None:
        raise InputError(f"n_{coordinate} is the normal of a boundary. Use it only in conditions.")
    return domain.normal(place, coordinate)


def _refuse_moving_rows(residual: sympy.Expr, dimensions: Dimensions) -> None:
    """Elements and steps end on a table's steps, and on its rows in time. Those cannot move with unknowns."""
    for table in sorted({node.table for node in residual.atoms(Lookup)}, key=lambda table: table.name):
        for name in table.of:
            if name in dimensions.scales and (table.is_held or name == "t"):
                raise not_built(
                    f"The table {table.name} along {name}, whose range has an unknown,",
                    "Write it as a formula, or make that unknown a constant.",
                )


def is_in_space(level: sympy.Expr, domain: Domain) -> bool:
    """Whether a level's zero is a curve or a surface that stays in place, so that a mesh can follow it."""
    is_moving = slots_of(level) or "t" in symbol_names(level) & set(domain)
    return len(domain.space) in MESH_DIMENSIONS and not is_moving


@lru_cache(1024)
def oblique_jumps(residual: sympy.Expr, coordinates: tuple[str, ...]) -> frozenset[sympy.Expr]:
    """The levels of the jumps inside `diff` that do not lie at one value of the coordinate of that `diff`.

    The chain rule would drop their impulses. Only a weak form on a mesh that follows them keeps the flux
    continuous.
    """
    oblique = set()
    for node in residual.atoms(Diff):
        flux = expand(node.args[0], coordinates)
        direction = node.args[1].name
        held_tables = [lookup for lookup in flux.atoms(Lookup) if lookup.table.is_held]
        held_arguments = {argument for lookup in held_tables for argument in lookup.args}
        held_fields = {argument for argument in held_arguments if argument.name not in coordinates}
        for level in levels(flux) | held_fields:
            is_crossed = slots_of(level) or direction in symbol_names(level)
            is_oblique = is_crossed and not is_along(level, direction, coordinates)
            if is_oblique and (level in held_fields or level.has(InRegion) or jumps_across(flux, level)):
                oblique.add(level)
    return frozenset(oblique)
