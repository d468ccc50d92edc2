"""Jump conditions: what holds across an interface, where the equations switch or have an impulse.

An interface lies at one value of one coordinate. The derivative of an expression that jumps there has an
impulse of the jump's size. Within a `diff` there may be no impulse, which keeps the field continuous. In the
equation as a whole, the impulses of the fluxes balance its `dirac` terms.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import sympy

from pdeinfer.errors import InputError, quoted
from pdeinfer.model.symbolic.switches import is_along, levels
from pdeinfer.model.symbolic.symbols import (
    Diff,
    Differential,
    Dirac,
    Slot,
    expand,
    outermost,
    partial,
    rounding_offset,
    slots_of,
    symbol,
)
from pdeinfer.model.symbolic.tables import Lookup

_INDICATOR_WIDTH = 6  # in offsets: wide enough to hold the points at which both sides are evaluated

# A linear combination of jumps: each expression that may jump, with the factor on its jump.
Jumps = dict[sympy.Expr, sympy.Expr]


class JumpCondition(NamedTuple):
    """The condition after + before + source = 0.

    `after` is evaluated just past the interface, and the other two just short of it.
    """

    text: str  # of its equation
    after: sympy.Expr
    before: sympy.Expr
    source: sympy.Expr  # it may have a `dirac` of another coordinate


class _Balance(NamedTuple):
    """The statement that the jumps and the source add up to zero."""

    text: str  # of its equation
    jumps: Jumps
    source: sympy.Expr


@lru_cache(1024)
def impulses(residual: sympy.Expr) -> dict[frozenset[Dirac], sympy.Expr]:
    """Each product of `dirac` factors in the residual, with its strength."""
    if any(node.has(Dirac) for node in residual.atoms(Diff)):
        raise InputError("a dirac stands inside diff. Move it out, as a term of its own.")
    strengths = {frozenset[Dirac](): residual}
    for dirac in sorted(residual.atoms(Dirac), key=sympy.default_sort_key):
        for factors, term in list(strengths.items()):
            if not term.has(dirac):
                continue
            strength = _derivative_by(term, dirac)
            if strength.has(dirac) or any(other.args[0] == dirac.args[0] for other in factors):
                raise InputError("a dirac may only multiply a term, once for each coordinate.")
            strengths[factors] = term.xreplace({dirac: sympy.S.Zero})
            strengths[factors | {dirac}] = strength
    return {factors: strength for factors, strength in strengths.items() if factors and not strength.is_zero}


@lru_cache(1024)
def fluxes(residual: sympy.Expr, coordinate: str, coordinates: tuple[str, ...]) -> list[sympy.Expr]:
    """The expressions that the residual differentiates along a coordinate, written out."""
    derivatives = [node for node in residual.atoms(Diff) if node.args[1].name == coordinate]
    return [expand(node.args[0], coordinates) for node in derivatives]


@lru_cache(256)
def jump_conditions(
    equations: tuple[tuple[str, sympy.Expr, sympy.Expr], ...],
    coordinate: str,
    coordinates: tuple[str, ...],
    ends: tuple[float, float],
) -> tuple[JumpCondition, ...]:
    """The conditions that hold at every interface along a coordinate.

    Each equation is given as its text, its residual and its `dirac` terms.
    """
    x = symbol(coordinate)
    within_derivatives: list[_Balance] = []

    def impulse_of(expression: sympy.Expr, text: str) -> Jumps:
        """The impulse of an expression. That of each flux in it must vanish, and is noted on the way."""
        total: Jumps = {}
        for node in outermost(expression, Diff):
            flux, direction = node.args
            factor = _derivative_by(expression, node)
            flux_impulse = impulse_of(flux, text)
            if direction == x:
                within_derivatives.append(_Balance(text, flux_impulse, sympy.S.Zero))
                jumps = {flux: sympy.S.One}
            else:
                # A tangential derivative keeps an impulse. The jump itself vanishes, in all ordinary cases.
                jumps = {Diff(jumping, direction): weight for jumping, weight in flux_impulse.items()}
            for jumping, weight in jumps.items():
                total[jumping] = total.get(jumping, 0) + factor * weight
        return total

    of_equations = [
        _Balance(text, impulse_of(residual, text), source) for text, residual, source in equations
    ]
    continuity = _Continuity(coordinate, coordinates)
    balances = _reduced(within_derivatives + of_equations, continuity)
    return tuple(_jump_condition(balance, continuity, rounding_offset(ends)) for balance in balances)


class _Continuity:
    """The expressions that are known to be continuous across the interfaces along one coordinate."""

    def __init__(self, coordinate: str, coordinates: tuple[str, ...]) -> None:
        self.coordinate = coordinate
        self.coordinates = coordinates
        self.known: set[sympy.Expr] = set()

    def has_switch(self, expression: sympy.Expr) -> bool:
        """Whether the formula itself, or a table in it, jumps along the coordinate."""
        for node in expression.atoms(Lookup):
            for axis, argument in enumerate(node.args):
                if node.jumps(axis) and argument == symbol(self.coordinate):
                    return True
        return any(is_along(level, self.coordinate, self.coordinates) for level in levels(expression))

    def holds_for(self, expression: sympy.Expr) -> bool:
        if expression in self.known:
            return True
        return not self.has_switch(expression) and all(map(self._holds_for_slot, slots_of(expression)))

    def _holds_for_slot(self, slot: Slot) -> bool:
        """The tangential derivatives of something continuous are continuous too."""
        normal_axis = self.coordinates.index(self.coordinate)
        normal_orders = tuple(order if axis == normal_axis else 0 for axis, order in enumerate(slot.orders))
        return slot.symbol in self.known or Slot(slot.field, normal_orders).symbol in self.known

    def simplified(self, balance: _Balance) -> _Balance:
        """The balance without the jumps that are known to vanish."""
        jumps = {flux: factor for flux, factor in balance.jumps.items() if not self.holds_for(flux)}
        return balance._replace(jumps=jumps)


def _reduced(balances: Sequence[_Balance], continuity: _Continuity) -> list[_Balance]:
    """The balances without repeats, or jumps that others show to vanish. Those are added to `continuity`."""
    pending = []
    for text, jumps, source in balances:
        expanded = {expand(flux, continuity.coordinates): factor for flux, factor in jumps.items()}
        pending.append(_Balance(text, expanded, source))

    # A balance of one jump and no source says that an expression is continuous, which simplifies the others.
    reduced = []
    while True:
        pending = [continuity.simplified(balance) for balance in pending]
        single_jumps = [balance for balance in pending if len(balance.jumps) == 1 and balance.source == 0]
        if not single_jumps:
            break
        balance = single_jumps[0]
        (flux,) = balance.jumps
        may_jump = [slot.symbol for slot in slots_of(flux) if not continuity.holds_for(slot.symbol)]
        if len(may_jump) == 1 and not continuity.has_switch(flux):
            flux = may_jump[0]
        continuity.known.add(flux)
        reduced.append(balance._replace(jumps={flux: sympy.S.One}))

    seen = []
    for balance in pending:
        is_trivial = not balance.jumps and balance.source == 0
        if not is_trivial and (balance.jumps, balance.source) not in seen:
            seen.append((balance.jumps, balance.source))
            reduced.append(balance)

    for balance in reduced:
        if not any(map(slots_of, balance.jumps)):
            raise InputError(
                f"in {quoted(balance.text)}, no derivative by {continuity.coordinate} can balance the "
                "impulse or the jump. "
                "Give it a width with where, or put it in the equation that has the derivative."
            )
    return reduced


def _jump_condition(balance: _Balance, continuity: _Continuity, offset: float) -> JumpCondition:
    """Write a balance in terms of the values at `offset` to either side of the interface."""
    text, jumps, source = balance
    x = symbol(continuity.coordinate)
    factors = {flux: expand(factor, continuity.coordinates) for flux, factor in jumps.items()}
    fields_in_factors = {slot.symbol for factor in factors.values() for slot in slots_of(factor)}
    if source != 0 and not fields_in_factors <= continuity.known:
        raise InputError(
            f"in {quoted(text)}, a derivative's factor itself jumps at the dirac, so the jump has no one "
            f"size. Put the factor inside the derivative, as diff(..., {continuity.coordinate})."
        )

    # A factor outside the derivative must be the same on both sides, so it is read after the interface.
    to_far_side = {x: x + 2 * offset}
    indicators = {
        dirac: indicator(x - dirac.args[1], x, offset) for dirac in source.atoms(Dirac) if dirac.args[0] == x
    }
    after = sympy.Add(*(factor * flux for flux, factor in factors.items()))
    before = -sympy.Add(*(factor.xreplace(to_far_side) * flux for flux, factor in factors.items()))
    return JumpCondition(text, after, before, source.xreplace(indicators | to_far_side))


def displacement(moving: Collection[sympy.Expr], coordinate: str, ends: tuple[float, float]) -> sympy.Expr:
    """The displacement of the interface at which it is evaluated, to first order in the unknowns.

    The zero of a level g moves by -dg / (∂g/∂x). The value is zero, and only its derivatives matter.
    Levels that share a zero, as x - a and x/a - 1 do, make one interface, which moves by their mean.
    """
    x = symbol(coordinate)
    is_near = {level: indicator(level, x, rounding_offset(ends)) for level in moving}
    total = -sympy.Add(*(is_near[level] * Differential(level) / partial(level, x) for level in moving))
    if len(moving) < 2:
        return total
    return total / sympy.Max(1, sympy.Add(*is_near.values()), evaluate=False)


def shifted_side(
    side: sympy.Expr, shift: sympy.Expr, coordinate: str, coordinates: tuple[str, ...]
) -> sympy.Expr:
    """One side of a jump condition whose interface moves by `shift`, to first order."""
    if shift == 0:
        return side
    return side + shift * expand(Diff(side, symbol(coordinate)), coordinates)


def indicator(level: sympy.Expr, x: sympy.Symbol, offset: float) -> sympy.Expr:
    """An expression that is 1 within a few offsets of the level's zero, and 0 elsewhere."""
    is_near = level**2 <= (_INDICATOR_WIDTH * offset * partial(level, x)) ** 2
    return sympy.Piecewise((1.0, is_near), (0.0, True), evaluate=False)


def _derivative_by(expression: sympy.Expr, node: sympy.Expr) -> sympy.Expr:
    """The derivative by one `diff` or `dirac` in the expression, with the others held fixed."""
    dummies = {part: sympy.Dummy(real=True) for part in outermost(expression, (Diff, Dirac))}
    derivative = partial(expression.xreplace(dummies), dummies[node])
    return derivative.xreplace({dummy: part for part, dummy in dummies.items()})
