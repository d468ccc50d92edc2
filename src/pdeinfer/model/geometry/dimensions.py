"""Unknown ends of the domain, by a change of variables to a fixed reference domain.

A coordinate x that runs from a to b, where unknowns move a or b, becomes ξ in [a₀, b₀]:

    x = a + s (ξ - a₀),    s = (b - a) / (b₀ - a₀)

a₀ and b₀ are the ends at the start of the search. The equations and conditions are rewritten in ξ, so to a
back end the unknowns are coefficients like any other. Data and predictions stay in x.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import sympy
from sympy.core.relational import Relational

from pdeinfer.errors import not_built
from pdeinfer.model.symbolic.program import evaluate
from pdeinfer.model.symbolic.switches import level_of, merged, roots
from pdeinfer.model.symbolic.symbols import (
    BoundaryIntegral,
    Diff,
    Dirac,
    Integral,
    Normal,
    Ranges,
    RegionIntegral,
    ValueAt,
    is_slot,
    slots_of,
    symbol,
    symbol_names,
)
from pdeinfer.model.unknowns import Unknown

Ends = tuple[sympy.Expr, sympy.Expr]

# How far fields are extrapolated past an end or a position that is only estimated, as a share of the range.
OVERHANG = 0.05
_SAME_PLACE = 1e-9  # as a share of the range
_TRIAL_CHANGES = (0.01, 0.05)  # of the unknowns, relative to their size, to see whether a place moves


@dataclass(frozen=True, eq=False)
class Dimensions:
    """The ends of the coordinates in the user's terms. With no unknown in them, nothing is rewritten."""

    ends: Mapping[str, Ends]
    reference: Ranges
    start: Mapping[str, float]  # of the unknowns in the ends

    @cached_property
    def scales(self) -> dict[str, sympy.Expr]:
        """The factor s of each coordinate whose ends differ from those of the reference domain."""
        scales = {}
        for name, (low, high) in self.ends.items():
            if not (low.is_number and high.is_number and (float(low), float(high)) == self.reference[name]):
                scales[name] = (high - low) / sympy.Float(self._width(name))
        return scales

    def at(self, values: Mapping[str, float]) -> dict[str, tuple[float, float]]:
        """The real ranges at these values of the unknowns."""
        return {name: (_value(low, values), _value(high, values)) for name, (low, high) in self.ends.items()}

    def widest(self, unknowns: Mapping[str, Unknown]) -> dict[str, tuple[float, float]]:
        """The ranges that hold the domain at all values that the bounds and the priors allow."""
        ranges = {}
        for name, (low, high) in self.ends.items():
            ranges[name] = min(_at_corners(low, unknowns)), max(_at_corners(high, unknowns))
        return ranges

    def reference_position(self, name: str, position: sympy.Expr) -> sympy.Expr:
        """The ξ of a real position. It is a number if the position moves with the domain, as L/2 does."""
        if name not in self.scales:
            return position
        mapped = self.reference[name][0] + (position - self.ends[name][0]) / self.scales[name]
        if not symbol_names(mapped) <= self.start.keys():
            return mapped
        at_start, at_trial = _value(mapped, self.start), _value(mapped, self._trial)
        return sympy.Float(at_start) if self._are_same(name, at_start, at_trial) else mapped

    def in_reference(self, node: sympy.Basic) -> sympy.Basic:
        """Rewrite an expression of the real coordinates, and of derivatives by them, in terms of ξ."""
        if not self.scales:
            return node
        if node.is_Symbol:
            return self._symbol(node)
        if not node.args or isinstance(node, Normal):
            return node
        if isinstance(node, Diff):
            return self._derivative(node)
        if isinstance(node, Dirac):
            x, position = node.args
            return Dirac(x, self.reference_position(x.name, position)) / self._scale(x.name)
        if isinstance(node, BoundaryIntegral | RegionIntegral):
            if any(x.name in self.scales for x in node.along):
                raise not_built(
                    "An integral over a named part of a domain with an unknown end",
                    "Integrate along coordinates.",
                )
        elif isinstance(node, Integral):
            integrand, x = node.args
            return self._scale(x.name) * Integral(self.in_reference(integrand), x)
        if isinstance(node, ValueAt):
            positions = {
                x: self.reference_position(x.name, self.in_reference(position))
                for x, position in node.positions.items()
            }
            return ValueAt.of(self.in_reference(node.args[0]), positions)
        arguments = [self.in_reference(argument) for argument in node.args]
        if tuple(arguments) == node.args:
            return node
        if isinstance(node, sympy.Min | sympy.Max):
            return node.func(*arguments, evaluate=False)
        rewritten = node.func(*arguments)
        if isinstance(rewritten, Relational | sympy.sign) and self._stays_in_place(level_of(rewritten)):
            return rewritten.xreplace({symbol(name): sympy.Float(x) for name, x in self.start.items()})
        return rewritten

    def _symbol(self, variable: sympy.Symbol) -> sympy.Expr:
        name = variable.name
        if is_slot(variable):
            (slot,) = slots_of(variable)
            factors = [self._scale(key) ** order for key, order in zip(self.ends, slot.orders, strict=True)]
            return variable / sympy.Mul(*factors)
        if name in self.scales:
            return self.ends[name][0] + self.scales[name] * (variable - self.reference[name][0])
        return variable

    def _derivative(self, node: sympy.Expr) -> sympy.Expr:
        """The factors 1/s go outside a whole chain of derivatives, so that u_xx keeps its form."""
        along = []
        while isinstance(node, Diff):
            node, x = node.args
            along.append(x)
        derivative = self.in_reference(node)
        for x in reversed(along):
            derivative = Diff(derivative, x)
        return derivative / sympy.Mul(*(self._scale(x.name) for x in along))

    def _stays_in_place(self, level: sympy.Expr) -> bool:
        """Whether a switch has the same ξ whatever the unknowns are, as that of x < L/2 has."""
        variables = symbol_names(level) - self.start.keys()
        if len(variables) != 1 or not variables <= self.scales.keys() or level.has(Integral, ValueAt, Diff):
            return False
        (name,) = variables
        ends = self.reference[name]
        at_start, at_trial = (
            merged(roots(level, symbol(name), ends, _by_symbol(values)), ends)
            for values in (self.start, self._trial)
        )
        return 0 < len(at_start) == len(at_trial) and self._are_same(name, at_start, at_trial)

    @cached_property
    def _trial(self) -> dict[str, float]:
        """Other values of the unknowns, each changed by a different share."""
        changes = np.random.default_rng(0).uniform(*_TRIAL_CHANGES, len(self.start))
        least_width = min(map(self._width, self.scales))
        pairs = zip(self.start.items(), changes, strict=True)
        return {name: value + change * (value or least_width) for (name, value), change in pairs}

    def _are_same(self, name: str, first: np.ndarray | float, second: np.ndarray | float) -> bool:
        return bool(np.all(np.abs(first - second) <= _SAME_PLACE * self._width(name)))

    def _scale(self, name: str) -> sympy.Expr:
        return self.scales.get(name, sympy.S.One)

    def _width(self, name: str) -> float:
        low, high = self.reference[name]
        return high - low


def _by_symbol(values: Mapping[str, float]) -> dict[sympy.Symbol, np.float64]:
    return {symbol(name): np.float64(value) for name, value in values.items()}


def _value(expression: sympy.Expr, values: Mapping[str, float]) -> float:
    used = {name: values[name] for name in symbol_names(expression)}
    with np.errstate(all="ignore"):
        return float(evaluate(expression, _by_symbol(used)))


def _at_corners(end: sympy.Expr, unknowns: Mapping[str, Unknown]) -> list[float]:
    """An end at the extremes of its unknowns. Where it has no value there, it has no limit."""
    names = sorted(symbol_names(end))
    corners = itertools.product(*(unknowns[name].extremes for name in names))
    values = [_value(end, dict(zip(names, corner, strict=True))) for corner in corners]
    return [-math.inf, math.inf] if np.isnan(values).any() else values
