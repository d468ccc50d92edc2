"""Definitions with integrals: their parts, and the places where each integrand needs care."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import sympy

from pdeinfer.model.geometry.domain import Domain
from pdeinfer.model.integration.quadrature import Quadrature
from pdeinfer.model.schema import MAX_TABLE_ROWS
from pdeinfer.model.symbolic.composite import Beside, Composite, Edges, Local, Quantity, Rule, read
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.jump_conditions import impulses
from pdeinfer.model.symbolic.switches import NEGLIGIBLE_TURN, bends, features, merged, switches
from pdeinfer.model.symbolic.symbols import (
    MAX_ORDER,
    Diff,
    Differential,
    Dirac,
    Integral,
    Slot,
    ValueAt,
    expand,
    outermost,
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


@dataclass(frozen=True, eq=False)
class At:
    """The rule for the integral of a formula times an impulse: its value there, or 0 outside the range."""

    axis: int
    ends: tuple[float, float]
    position: Formula

    @property
    def unknowns(self) -> tuple[str, ...]:
        return self.position.unknowns

    def __call__(self, part: Quantity, points: np.ndarray, local: Local, edges: Edges) -> np.ndarray:
        position = self.position.at(part.values)(points[:1], {})
        points = points.copy()
        points[:, self.axis] = np.clip(position, *self.ends)
        weight = 1 if merged(position, self.ends).size else 0
        return weight * read([part], points, local, edges)[0]


def without_impulses(expression: sympy.Expr) -> sympy.Expr:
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
                continue
            if not position.is_number:
                # This adds nothing to the value, and gives it its derivative by the position.
                strength += Differential(position) * Diff(strength, coordinate)
            terms.append(others * ValueAt(strength, coordinate, position))
        return sympy.Add(*terms)

    return expression.replace(lambda node: isinstance(node, Integral) and node.has(Dirac), sift)


@dataclass(frozen=True)
class Quantities:
    """Builds the formulas of one problem's definitions."""

    domain: Domain
    moving: Collection[sympy.Expr]  # the levels at which the fields jump or bend, where unknowns move them

    def of(self, expression: sympy.Expr) -> Quantity:
        """A `Formula`, or a `Composite` if the expression has an integral."""
        coordinates = self.domain.coordinates
        if expression.has(Integral):
            expression = expand(expression, coordinates)
        if not expression.has(Integral):
            return Formula(expression, coordinates)

        parts: dict[sympy.Expr, tuple[Quantity, Rule]] = {}
        for integral in outermost(expression, Integral):
            parts[integral] = self.of(integral.args[0]), self._rule(integral)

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

    def _rule(self, integral: Integral) -> Rule:
        integrand = integral.args[0]
        name = integral.args[1].name
        coordinates = self.domain.coordinates
        ends = self.domain[name]
        axis = coordinates.index(name)
        if isinstance(integral, ValueAt):
            return At(axis, ends, Formula(integral.args[2], coordinates))

        varying = {axis}
        fixed = {axis: ends[0]}
        for other_axis, other in enumerate(coordinates):
            if other_axis == axis or varies_along(integrand, other):
                varying.add(other_axis)
            else:
                fixed[other_axis] = sum(self.domain[other]) / 2
        # An inner integral has already left out the holes that it runs across.
        holes = [hole for hole in self.domain.holes if varying.issuperset(hole.axes)]

        jumps = switches(integrand, name, ends, {})
        kinks = bends(integrand, name, NEGLIGIBLE_TURN, MAX_TABLE_ROWS)
        rims = {hole.level.expression for hole in self.domain.holes}
        levels = features(integrand) | set(self.moving) | rims
        levels_and_derivatives = []
        for level in sorted(levels, key=sympy.default_sort_key):
            if _is_differentiable_along(level, name):
                levels_and_derivatives += [self.of(level), self.of(Diff(level, symbol(name)))]
        breaks = np.concatenate([jumps, kinks])
        return Along(axis, ends, self.domain.with_holes(holes), breaks, levels_and_derivatives, fixed)


def _is_differentiable_along(level: sympy.Expr, coordinate: str) -> bool:
    """Whether it varies along the coordinate, and its derivative is of an order that fields have."""
    orders = [sum(slot.orders) for slot in slots_of(level)]
    return max(orders) < MAX_ORDER if orders else level.has(symbol(coordinate))


def varies_along(expression: sympy.Basic, coordinate: str) -> bool:
    """Whether a quantity has a coordinate as one of its dimensions.

    It has, unless the coordinate is gone by integration, or it is made of unknown functions of the others.
    """
    x = symbol(coordinate)
    integrals = {node: sympy.Dummy() for node in expression.atoms(Integral) if node.args[1] == x}
    rest = expression.xreplace(integrals)
    if slots_of(rest) or rest.has(x):
        return True
    return not integrals and not rest.has(Variation)
