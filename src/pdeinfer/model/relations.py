"""Equations and conditions: each is a residual that should vanish, in the domain or at a place in it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import sympy

from pdeinfer.errors import InputError, did_you_mean, not_built, quoted
from pdeinfer.model.holes import Hole, open_share
from pdeinfer.model.scope import Scope
from pdeinfer.model.symbolic.composite import Composite, Quantity
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.functions import Variation, spelled_out
from pdeinfer.model.symbolic.jump_conditions import fluxes, impulses
from pdeinfer.model.symbolic.switches import inner, is_along, jumps_across, levels, switches
from pdeinfer.model.symbolic.symbols import Diff, Domain, Integral, Normal, expand, is_slot, symbol
from pdeinfer.model.symbolic.tables import Lookup

_EQUALS = re.compile(r"(?<![<>=!])=(?!=)")


class Face(NamedTuple):
    axis: int
    side: int  # 0 at the low end, 1 at the high end


@dataclass(frozen=True)
class Interfaces:
    """All the places along one axis at which the fields are split."""

    axis: int


Place = Face | Interfaces | Hole | None


@dataclass(frozen=True, eq=False)
class Relation:
    text: str
    residual: sympy.Expr  # left - right, with `diff` unexpanded
    domain: Domain
    place: Place
    formula: Formula  # without the `dirac` terms
    jump: Composite | None = None  # on seams, all that must vanish. The formula is then one side of it.

    @property
    def coordinates(self) -> tuple[str, ...]:
        return tuple(self.domain)

    @property
    def face(self) -> Face | None:
        return self.place if isinstance(self.place, Face) else None

    @property
    def whole(self) -> Quantity:
        return self.jump or self.formula

    @property
    def terms(self) -> tuple[Formula, ...]:
        """The summands of the residual."""
        return tuple(term.at(self.formula.values) for term in _terms(self.residual, self.coordinates))

    @property
    def normalised(self) -> Formula:
        """If every term has an unknown, all could shrink together. Dividing by one term's prevents that."""
        terms = self.terms
        if not all(term.unknowns for term in terms):
            return self.formula
        leading = max(terms, key=lambda term: len(term.slots) > 0)
        others = leading.expression.free_symbols - set(map(symbol, leading.unknowns))
        factor = sympy.factor_terms(leading.expression).as_independent(*others, as_Add=False)[0]
        return Formula(self.residual / factor, self.coordinates, self.formula.values)

    @property
    def unknowns(self) -> set[str]:
        names = {s.name for s in self.residual.free_symbols if not is_slot(s)} - set(self.domain)
        return spelled_out(names, self.residual)

    @property
    def moving(self) -> set[sympy.Expr]:
        """The levels of the switches and impulses that move with an unknown."""
        return _moving(self.residual, frozenset(self.unknowns))

    @cached_property
    def switches(self) -> tuple[tuple[float, ...], ...]:
        """Strictly inside the range of each coordinate."""
        names = sorted({s.name for level in self.moving for s in level.free_symbols} & self.unknowns)
        values = tuple((name, self.formula.values[name]) for name in names)
        return _switches(self.residual, tuple(self.domain.items()), values)

    def at(self, values: Mapping[str, float]) -> "Relation":
        return replace(self, formula=self.formula.at(values), jump=self.jump and self.jump.at(values))

    def rewritten(self, residual: sympy.Expr) -> "Relation":
        return replace(
            self, residual=residual, formula=Formula(residual, self.coordinates, self.formula.values)
        )


@lru_cache(256)
def _terms(residual: sympy.Expr, coordinates: tuple[str, ...]) -> tuple[Formula, ...]:
    ordered = sorted(sympy.Add.make_args(residual), key=sympy.default_sort_key)
    return tuple(Formula(term, coordinates) for term in ordered)


@lru_cache(1024)
def _moving(residual: sympy.Expr, unknowns: frozenset[str]) -> set[sympy.Expr]:
    return {level for level in levels(residual) if unknowns & {s.name for s in level.free_symbols}}


@lru_cache(1024)
def _switches(
    residual: sympy.Expr,
    ranges: tuple[tuple[str, tuple[float, float]], ...],
    values: tuple[tuple[str, float], ...],
) -> tuple[tuple[float, ...], ...]:
    found, names = [], tuple(dict(ranges))
    for name, ends in ranges:
        parts = [
            switches(own, name, ends, dict(values)) for own in (residual, *fluxes(residual, name, names))
        ]
        found.append(tuple(inner(np.concatenate(parts), ends).tolist()))
    return tuple(found)


def sides(text: str) -> list[str]:
    """Left and right of a relation that has been read; and of its place, if it has one."""
    return [side for part in re.split(r"\bat\b", text) for side in _EQUALS.split(part)]


def read_equation(text: str, scope: Scope, domain: Domain) -> Relation:
    if re.search(r"\bat\b", text):
        raise InputError("it holds only 'at' a place. Move it to conditions.")
    return _relation(text, text, scope, domain, None)


def read_condition(
    text: str, scope: Scope, domain: Domain, periodic: tuple[str, ...], holes: Sequence[Hole]
) -> Relation:
    equality, *places = re.split(r"\bat\b", text)
    place = _EQUALS.split(places[0]) if len(places) == 1 else []
    name, by_name = "".join(place[:1]).strip(), {hole.name: hole for hole in holes}
    if len(place) == 1 and name in by_name:
        return _relation(text, equality, scope, domain, by_name[name])
    if len(place) != 2:
        raise InputError(
            f"it does not name one face or hole.{did_you_mean(name, by_name)} "
            'Write "left = right at COORDINATE = VALUE", or end it with "at" and a name from [holes].'
        )
    if name not in domain:
        raise InputError(f"{quoted(name)} is not a coordinate. Use one of {', '.join(domain)}.")
    if name in periodic:
        raise InputError(f"{name} is periodic, so it has no faces. Remove the condition, or the periodicity.")
    value, (low, high) = scope.number(place[1]), domain[name]
    face = Face(list(domain).index(name), int(abs(value - high) < abs(value - low)))
    if abs(value - domain[name][face.side]) > 1e-9 * (high - low):
        raise InputError(
            f"{name} = {value:.12g} is not on the boundary. Use {name} = {low:.12g} or {name} = {high:.12g}, "
            "or give the value as a measurement."
        )
    if open_share(holes, domain, face) < 1e-3:
        raise InputError("its face lies inside a hole. Write the condition at that hole.")
    return _relation(text, equality, scope, domain, face)


def _relation(text: str, equality: str, scope: Scope, domain: Domain, place: Place) -> Relation:
    both = sides(equality)
    if len(both) != 2 or not all(side.strip() for side in both):
        raise InputError('it needs exactly one = sign, with something on each side. Write "left = right".')
    left, right = map(scope.expression, both)
    residual = (left - right).replace(Normal, lambda own: _normal(place, own.name, scope.coordinates))
    if residual.has(Integral):
        raise not_built(
            "An integral in an equation or a condition", "Add a field whose derivative is the integrand."
        )
    if any(level.has(Variation) for level in levels(residual)):
        raise not_built(
            "An unknown function in a comparison or a dirac", "Write it as a steep step with tanh."
        )
    for factors in impulses(residual):
        if isinstance(place, Face) and symbol(scope.coordinates[place.axis]) in (f.args[0] for f in factors):
            raise InputError("its dirac is across its own face. Move that term to an equation.")
    _refuse_oblique_jumps(residual, scope.coordinates)
    relation = Relation(text, residual, domain, place, Formula(residual, scope.coordinates))
    if not relation.formula.slots:
        raise InputError("no field is left in it. Write it in terms of the fields, or remove it.")
    return relation


def _normal(place: Place, coordinate: str, coordinates: tuple[str, ...]) -> sympy.Expr:
    if isinstance(place, Hole):
        return place.normal(coordinate)
    if not isinstance(place, Face):
        raise InputError(f"n_{coordinate} is the normal of a boundary. Use it only in conditions.")
    return sympy.Float((2 * place.side - 1) * (coordinates[place.axis] == coordinate))


def _refuse_oblique_jumps(residual: sympy.Expr, coordinates: tuple[str, ...]) -> None:
    """Only a seam keeps a flux continuous, and seams lie across one coordinate. The chain rule would not."""
    for node in residual.atoms(Diff):
        flux, name = expand(node.args[0], coordinates), node.args[1].name
        held = {a for n in flux.atoms(Lookup) if n.table.is_held for a in n.args if a.name not in coordinates}
        for level in levels(flux) | held:
            crosses = any(is_slot(s) or s.name == name for s in level.free_symbols)
            is_oblique = crosses and not is_along(level, name, coordinates)
            if is_oblique and (level in held or jumps_across(flux, level)):
                raise not_built(
                    "A jump inside diff that follows a field, or a slanted or curved line,",
                    "Write it as a steep step with tanh.",
                )
