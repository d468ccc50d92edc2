"""Definitions with integrals: their parts, and the places where each integrand needs care."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import sympy

from pdeinfer.model.holes import Hole, are_open
from pdeinfer.model.integration.quadrature import Quadrature
from pdeinfer.model.schema import MAX_TABLE_ROWS
from pdeinfer.model.symbolic.composite import Beside, Composite, Edges, Local, Quantity, Rule, read
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.jump_conditions import impulses
from pdeinfer.model.symbolic.switches import bends, features, merged, switches
from pdeinfer.model.symbolic.symbols import (
    MAX_ORDER,
    Diff,
    Dirac,
    Domain,
    Integral,
    Slot,
    Still,
    ValueAt,
    expand,
    outermost,
    slots_of,
    symbol,
)


@dataclass(frozen=True, eq=False)
class Along:
    """The integral over one coordinate, outside the holes."""

    axis: int
    ends: tuple[float, float]
    holes: Sequence[Hole]
    breaks: np.ndarray  # where the integrand jumps or bends on every line
    levels: Sequence[Quantity]  # see `Quadrature`
    middles: dict[int, float]  # of the coordinates along which the integral does not vary

    @property
    def unknowns(self) -> set[str]:
        return {name for level in self.levels for name in level.unknowns}

    def __call__(self, part: Quantity, points: np.ndarray, local: Local, edges: Edges) -> np.ndarray:
        points = points.copy()
        points[:, list(self.middles)] = list(self.middles.values())
        lines, line_of_point = np.unique(points, axis=0, return_inverse=True)
        levels = [level.at(part.values) for level in self.levels]
        column_shape: tuple[int, ...] = ()

        def sample(formulas: list[Quantity], which: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
            nonlocal column_shape
            nodes = lines[which]
            nodes[:, self.axis] = positions
            tables = read(formulas, nodes, local, edges)
            column_shape = tables[0].shape[1:]
            tables = [table.reshape(len(nodes), -1) for table in tables]
            if self.holes and formulas[0] is part:
                tables[0] = np.where(are_open(self.holes, nodes)[:, None], tables[0], 0)
            return tables

        first_edges = merged(np.concatenate([self.ends, edges(self.axis), self.breaks]), self.ends)
        quadrature = Quadrature(partial(sample, [part, *levels]), partial(sample, levels), first_edges)
        with np.errstate(all="ignore"):
            totals = quadrature.integrate(len(lines))
        return totals[line_of_point.ravel()].reshape(len(points), *column_shape)


@dataclass(frozen=True, eq=False)
class At:
    """The integral of a formula times an impulse: its value there, or zero if that is outside the range."""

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
        return read([part], points, local, edges)[0] * len(merged(position, self.ends))


def without_impulses(expression: sympy.Expr) -> sympy.Expr:
    """With each `dirac` that an integral runs across replaced by the value that it picks out."""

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
                strength += Still(position) * Diff(strength, coordinate)
            terms.append(others * ValueAt(strength, coordinate, position))
        return sympy.Add(*terms)

    return expression.replace(lambda node: isinstance(node, Integral) and node.has(Dirac), sift)


@dataclass(frozen=True)
class Quantities:
    """Builds the formulas of one problem's definitions."""

    domain: Domain
    holes: Sequence[Hole]
    moving: Collection[sympy.Expr]  # the levels at which the fields jump or bend, where unknowns move them

    def of(self, expression: sympy.Expr) -> Quantity:
        coordinates = tuple(self.domain)
        if expression.has(Integral):
            expression = expand(expression, coordinates)
        if not expression.has(Integral):
            return Formula(expression, coordinates)
        parts: dict[sympy.Expr, tuple[Quantity, Rule]] = {
            node: (self.of(node.args[0]), self._rule(node)) for node in outermost(expression, Integral)
        }
        placeholder = symbol(coordinates[0])
        rest = expression.xreplace(dict.fromkeys(parts, placeholder))
        parts |= {node: (Formula(node, coordinates), Beside()) for node in outermost(rest, Variation)}
        rest = expression.xreplace(dict.fromkeys(parts, placeholder))
        names = sorted(rest.free_symbols - set(map(symbol, coordinates)), key=str)
        parts |= {name: (Formula(name, coordinates), Beside()) for name in names}
        fields = {node: Slot(k, (0,) * len(coordinates)).symbol for k, node in enumerate(parts)}
        return Composite(expression, tuple(parts.values()), Formula(expression.xreplace(fields), coordinates))

    def _rule(self, integral: Integral) -> Rule:
        integrand, name = integral.args[0], integral.args[1].name
        coordinates, ends = tuple(self.domain), self.domain[name]
        axis = coordinates.index(name)
        if isinstance(integral, ValueAt):
            return At(axis, ends, Formula(integral.args[2], coordinates))

        # An inner integral has already left out the holes that it runs across.
        varying = {k for k, other in enumerate(coordinates) if varies_along(integrand, other)} | {axis}
        holes = [hole for hole in self.holes if varying.issuperset(hole.axes)]
        middles = {k: sum(self.domain[other]) / 2 for k, other in enumerate(coordinates) if k not in varying}
        middles[axis] = ends[0]
        breaks = [switches(integrand, name, ends, {}), bends(integrand, name, 1e-12, MAX_TABLE_ROWS)]
        levels = features(integrand) | set(self.moving) | {hole.level.expression for hole in self.holes}
        pairs = [
            (self.of(level), self.of(Diff(level, symbol(name))))
            for level in sorted(levels, key=sympy.default_sort_key)
            if _is_differentiable_along(level, name)
        ]
        return Along(axis, ends, holes, np.concatenate(breaks), list(itertools.chain(*pairs)), middles)


def _is_differentiable_along(level: sympy.Expr, coordinate: str) -> bool:
    """Whether it varies along the coordinate, and its derivative is of an order that fields have."""
    orders = [sum(slot.orders) for slot in slots_of(level)]
    return max(orders) < MAX_ORDER if orders else level.has(symbol(coordinate))


def varies_along(expression: sympy.Basic, coordinate: str) -> bool:
    """False where it is integrated over that coordinate, or is made of functions of the others."""
    name = symbol(coordinate)
    over = {node: sympy.Dummy() for node in expression.atoms(Integral) if node.args[1] == name}
    rest = expression.xreplace(over)
    return bool(not (over or rest.has(Variation)) or slots_of(rest) or rest.has(name))
