"""Definitions with integrals and calls: their parts, and the places where each integrand needs care."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import sympy

from pdeinfer.errors import not_built
from pdeinfer.model.events import Event
from pdeinfer.model.geometry.dimensions import Dimensions
from pdeinfer.model.geometry.domain import Domain
from pdeinfer.model.integration.over_parts import NormalComponent, OverBoundary, OverRegion
from pdeinfer.model.integration.quadrature import Quadrature
from pdeinfer.model.integration.sensors import At
from pdeinfer.model.schema import MAX_TABLE_ROWS
from pdeinfer.model.symbolic.calls import depends_on, varies_along
from pdeinfer.model.symbolic.composite import Beside, Composite, Edges, Local, Quantity, Rule, read
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.jump_conditions import impulses
from pdeinfer.model.symbolic.switches import NEGLIGIBLE_TURN, bends, features, merged, switches
from pdeinfer.model.symbolic.symbols import (
    MAX_ORDER,
    BoundaryIntegral,
    Diff,
    Dirac,
    FacetNormal,
    Integral,
    Nonlocal,
    RegionIntegral,
    Slot,
    ValueAt,
    expand,
    outermost,
    rounding_offset,
    slots_of,
    symbol,
)


@dataclass(frozen=True, eq=False)
class Along:
    """The rule for an integral over one coordinate, within the domain."""

    axis: int
    ends: tuple[float, float]
    domain: Domain
    breaks: np.ndarray  # where the integrand jumps or bends on every line
    levels: Sequence[Quantity]  # see `Quadrature`
    fixed: dict[int, float]  # a value for each axis along which the integral does not vary

    @property
    def unknowns(self) -> set[str]:
        return {name for level in self.levels for name in level.unknowns}

    def __call__(self, part: Quantity, points: np.ndarray, local: Local, edges: Edges) -> np.ndarray:
        points = points.copy()
        # Points that differ only along these axes share one integral.
        points[:, list(self.fixed)] = list(self.fixed.values())
        lines, line_of_point = np.unique(points, axis=0, return_inverse=True)
        levels = [level.at(part.values) for level in self.levels]
        column_shape: tuple[int, ...] = ()

        def sample(formulas: list[Quantity], line: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
            nonlocal column_shape
            nodes = lines[line]
            nodes[:, self.axis] = positions
            tables = read(formulas, nodes, local, edges)
            column_shape = tables[0].shape[1:]
            tables = [table.reshape(len(nodes), -1) for table in tables]
            if not self.domain.is_box and formulas[0] is part:
                tables[0] = np.where(self.domain.contains(nodes)[:, None], tables[0], 0)
            return tables

        first_edges = merged(np.concatenate([self.ends, edges(self.axis), self.breaks]), self.ends)
        quadrature = Quadrature(partial(sample, [part, *levels]), partial(sample, levels), first_edges)
        with np.errstate(all="ignore"):
            totals = quadrature.integrate(len(lines))
        return totals[line_of_point.ravel()].reshape(len(points), *column_shape)


@dataclass(frozen=True)
class Quantities:
    """Builds the formulas of one problem's definitions."""

    domain: Domain
    dimensions: Dimensions
    events: Sequence[Event]  # of the relations, at which the fields jump or bend

    def without_impulses(self, expression: sympy.Expr) -> sympy.Expr:
        """Carry out each integral across a `dirac` by the sifting property: ∫ f(x) δ(x - a) dx = f(a)."""

        def sift(integral: Integral) -> sympy.Expr:
            integrand, coordinate = integral.args
            regular = integrand.xreplace(dict.fromkeys(integrand.atoms(Dirac), sympy.S.Zero))
            terms = [Integral(regular, coordinate)] if regular != 0 else []
            for factors, strength in impulses(integrand).items():
                others = sympy.Mul(*(factor for factor in factors if factor.args[0] != coordinate))
                position = next((factor.args[1] for factor in factors if factor.args[0] == coordinate), None)
                if position is None:
                    terms.append(others * Integral(strength, coordinate))
                else:
                    terms.append(others * self._value_or_zero(strength, coordinate, position))
            return sympy.Add(*terms)

        return expression.replace(lambda node: isinstance(node, Integral) and node.has(Dirac), sift)

    def _value_or_zero(self, expression: sympy.Expr, x: sympy.Symbol, position: sympy.Expr) -> sympy.Expr:
        low, high = self.dimensions.ends[x.name]
        margin = 4 * rounding_offset(self.domain[x.name])
        is_inside = sympy.And(low - margin <= position, position <= high + margin)
        return sympy.Piecewise((ValueAt(expression, x, position), is_inside), (0, True))

    def of(self, expression: sympy.Expr) -> Quantity:
        """The quantity for an expression, as a function of the real coordinates."""
        if not (slots_of(expression) or expression.has(Nonlocal)):
            return Formula(expression, self.domain.coordinates)
        scales = self.dimensions.scales
        if not (scales or expression.has(Nonlocal)):
            return self._in_reference(expression)
        expression = expand(expression.replace(ValueAt, self._not_before_start), self.domain.coordinates)
        positions = {
            symbol(name): self.dimensions.reference_position(name, self._held(name, symbol(name)))
            for name in scales
            if depends_on(expression, name)
        }
        return self._in_reference(ValueAt.of(self.dimensions.in_reference(expression), positions))

    def _not_before_start(self, *arguments: sympy.Expr) -> sympy.Expr:
        call = ValueAt(*arguments)
        return ValueAt.of(call.args[0], {x: self._held(x.name, at) for x, at in call.positions.items()})

    def _held(self, name: str, position: sympy.Expr) -> sympy.Expr:
        """Before the start, a quantity keeps its initial value."""
        start = self.dimensions.ends[name][0]
        if name != "t" or name in self.domain.periodic or (position - start).is_number:
            return position
        return sympy.Piecewise((start, position < start), (position, True))

    def _in_reference(self, expression: sympy.Expr) -> Quantity:
        """A `Formula`, or a `Composite` if the expression has an integral or a call."""
        coordinates = self.domain.coordinates
        if expression.has(Nonlocal, FacetNormal):
            expression = expand(expression, coordinates)
        if not expression.has(Nonlocal, FacetNormal):
            return Formula(expression, coordinates)

        parts: dict[sympy.Expr, tuple[Quantity, Rule]] = {}
        for node in outermost(expression, (Nonlocal, FacetNormal)):
            part = sympy.S.Zero if isinstance(node, FacetNormal) else node.args[0]
            parts[node] = self._in_reference(part), self._rule(node)

        def outside_parts() -> sympy.Expr:
            return expression.xreplace(dict.fromkeys(parts, symbol(coordinates[0])))

        # The outer formula may use only coordinates, so functions, fields and unknowns become parts too.
        for variation in outermost(outside_parts(), Variation):
            parts[variation] = Formula(variation, coordinates), Beside()
        for variable in sorted(outside_parts().free_symbols - set(map(symbol, coordinates)), key=str):
            parts[variable] = Formula(variable, coordinates), Beside()

        placeholders = {node: Slot(index, (0,) * len(coordinates)).symbol for index, node in enumerate(parts)}
        outer = Formula(expression.xreplace(placeholders), coordinates)
        return Composite(expression, tuple(parts.values()), outer)

    def _rule(self, node: sympy.Expr) -> Rule:
        domain = self.domain
        match node:
            case FacetNormal():
                return NormalComponent(domain.space, domain.space_coordinates.index(node.args[0].name))
            case BoundaryIntegral():
                return OverBoundary(domain, node.key)
            case RegionIntegral():
                return OverRegion(domain, node.key, Formula(node.level, domain.coordinates))
            case ValueAt():
                return self._at(node)
        return self._along(node)

    def _at(self, call: ValueAt) -> At:
        coordinates = self.domain.coordinates
        part = call.args[0]
        positions = {coordinates.index(x.name): Formula(at, coordinates) for x, at in call.positions.items()}
        gradients = {}
        for axis, position in positions.items():
            if position.unknowns or (
                coordinates[axis] in self.dimensions.scales and not position.expression.is_number
            ):
                if any(sum(slot.orders) == MAX_ORDER for slot in slots_of(part)):
                    raise not_built(
                        "A fourth derivative at a position, or in a domain, that has an unknown",
                        "Write it with lower derivatives, by the equation.",
                    )
                gradients[axis] = self._in_reference(Diff(part, symbol(coordinates[axis])))
        varying = {axis for axis, name in enumerate(coordinates) if depends_on(part, name)}
        interfaces = [event for event in self.events if event.jumps]
        if not (slots_of(part) and any(event.unknowns for event in interfaces)):
            interfaces = []
        return At(self.domain.along(varying), positions, gradients, interfaces)

    def _along(self, integral: Integral) -> Along:
        integrand = integral.args[0]
        name = integral.args[1].name
        coordinates = self.domain.coordinates
        ends = self.domain[name]
        axis = coordinates.index(name)
        varying = {axis}
        fixed = {axis: ends[0]}
        for other_axis, other in enumerate(coordinates):
            if other_axis == axis or varies_along(integrand, other):
                varying.add(other_axis)
            else:
                fixed[other_axis] = sum(self.domain[other]) / 2
        # An inner integral has already left out the holes that it runs across.
        domain = self.domain.along(varying)

        jumps = switches(integrand, name, ends, {})
        kinks = bends(integrand, name, NEGLIGIBLE_TURN, MAX_TABLE_ROWS)
        moving = {event.level for event in self.events if event.unknowns and not slots_of(event.level)}
        levels = features(integrand) | moving | set(self.domain.levels)
        levels_and_derivatives: list[Quantity] = []
        for level in sorted(levels, key=sympy.default_sort_key):
            if _is_differentiable_along(level, name) and not level.has(FacetNormal):
                levels_and_derivatives += map(self._in_reference, [level, Diff(level, symbol(name))])
        breaks = np.concatenate([jumps, kinks])
        return Along(axis, ends, domain, breaks, levels_and_derivatives, fixed)


def _is_differentiable_along(level: sympy.Expr, coordinate: str) -> bool:
    """Whether it varies along the coordinate, and its derivative is of an order that fields have."""
    orders = [sum(slot.orders) for slot in slots_of(level)]
    return max(orders) < MAX_ORDER if orders else level.has(symbol(coordinate))
