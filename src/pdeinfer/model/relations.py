"""Equations and conditions: each is a residual that should vanish, in the domain or at a place in it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import sympy

from pdeinfer.errors import InputError, did_you_mean, not_built, quoted
from pdeinfer.model.events import Event, events_of, positions
from pdeinfer.model.geometry.boundaries import Boundary, Face
from pdeinfer.model.geometry.dimensions import Dimensions
from pdeinfer.model.geometry.domain import Domain
from pdeinfer.model.scope import Scope
from pdeinfer.model.symbolic.calls import has_call
from pdeinfer.model.symbolic.composite import Composite, Quantity
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.functions import Variation, with_each_coefficient
from pdeinfer.model.symbolic.jump_conditions import impulses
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
_ON_BOUNDARY = 1e-9  # how far a condition may be from its face, as a fraction of the range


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
    return _relation(text, text, scope, domain, dimensions, None)


def read_condition(text: str, scope: Scope, domain: Domain, dimensions: Dimensions) -> Relation:
    """Read "left = right at COORDINATE = VALUE", or "left = right at NAME"."""
    equality, *places = _AT.split(text)
    place_sides = _EQUALS.split(places[0]) if len(places) == 1 else []
    name = place_sides[0].strip() if place_sides else ""
    if len(place_sides) == 1 and name in domain.boundaries:
        return _relation(text, equality, scope, domain, dimensions, domain.boundaries[name])
    if len(place_sides) != 2:
        raise InputError(
            f"it does not name one face or hole.{did_you_mean(name, domain.boundaries)} "
            'Write "left = right at COORDINATE = VALUE", or end it with "at" and a name from [holes].'
        )
    if name not in domain:
        raise InputError(f"{quoted(name)} is not a coordinate. Use one of {', '.join(domain)}.")
    if name in domain.periodic:
        raise InputError(f"{name} is periodic, so it has no faces. Remove the condition, or the periodicity.")
    if name in dimensions.scales:
        face = _moving_face(name, place_sides[1], scope, domain, dimensions)
    else:
        face = _face_at(name, scope.number(place_sides[1]), domain)
    if domain.is_covered(face):
        raise InputError("its face lies inside a hole. Write the condition at that hole.")
    return _relation(text, equality, scope, domain, dimensions, face)


def _face_at(name: str, value: float, domain: Domain) -> Face:
    """The face on which the coordinate `name` has this value."""
    low, high = domain[name]
    side = 1 if abs(value - high) < abs(value - low) else 0
    if abs(value - domain[name][side]) > _ON_BOUNDARY * (high - low):
        raise InputError(
            f"{name} = {value:.12g} is not on the boundary. Use {name} = {low:.12g} or {name} = {high:.12g}, "
            "or give the value as a measurement."
        )
    return Face(list(domain).index(name), side)


def _moving_face(name: str, text: str, scope: Scope, domain: Domain, dimensions: Dimensions) -> Face:
    """The face at a position along a coordinate whose ends have unknowns."""
    in_reference = dimensions.reference_position(name, scope.expression(text))
    if in_reference.is_number:
        with suppress(InputError):
            return _face_at(name, float(in_reference), domain)
    low, high = (end if isinstance(end, str) else f"{end:.12g}" for end in scope.description.domain[name])
    raise InputError(
        "its place is not on the boundary for all values of the unknowns. "
        f"Use {name} = {low} or {name} = {high}."
    )


def _relation(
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
        if isinstance(place, Face) and scope.coordinates[place.axis] in directions:
            raise InputError("its dirac is across its own face. Move that term to an equation.")
    _refuse_oblique_jumps(residual, scope.coordinates)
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


def _refuse_oblique_jumps(residual: sympy.Expr, coordinates: tuple[str, ...]) -> None:
    """Refuse a jump inside `diff` that does not lie at one value of the coordinate of that `diff`.

    The chain rule would drop its impulse. Only a jump condition keeps the flux continuous, and those hold at
    interfaces across one coordinate.
    """
    for node in residual.atoms(Diff):
        flux = expand(node.args[0], coordinates)
        direction = node.args[1].name
        held_tables = [lookup for lookup in flux.atoms(Lookup) if lookup.table.is_held]
        held_arguments = {argument for lookup in held_tables for argument in lookup.args}
        held_fields = {argument for argument in held_arguments if argument.name not in coordinates}
        for level in levels(flux) | held_fields:
            is_crossed = slots_of(level) or direction in symbol_names(level)
            is_oblique = is_crossed and not is_along(level, direction, coordinates)
            if is_oblique and (level in held_fields or jumps_across(flux, level)):
                raise not_built(
                    "A jump inside diff that follows a field, or a slanted or curved line,",
                    "Write it as a steep step with tanh.",
                )
