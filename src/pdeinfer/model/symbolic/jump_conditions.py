"""What holds across a seam: a place along one coordinate where the equations switch, or have an impulse.

A derivative of something that jumps has an impulse of the jump's size. Within a `diff` there may be none,
which keeps the field continuous. In the equation as a whole, those of the fluxes balance its `dirac` terms.
"""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import sympy

from pdeinfer.errors import InputError, quoted
from pdeinfer.model.symbolic.switches import is_along, levels
from pdeinfer.model.symbolic.symbols import (
    Diff,
    Dirac,
    Still,
    expand,
    hair,
    outermost,
    partial,
    slots_of,
    symbol,
)
from pdeinfer.model.symbolic.tables import Lookup

Jumps = dict[sympy.Expr, sympy.Expr]  # an impulse, as the factor on the jump of each expression


class JumpCondition(NamedTuple):
    """`after`, a hair past the seam, plus `before` and `source`, a hair short of it, is zero."""

    text: str  # of its equation
    after: sympy.Expr
    before: sympy.Expr
    source: sympy.Expr  # it may have a `dirac` of another coordinate


@lru_cache(1024)
def impulses(residual: sympy.Expr) -> dict[frozenset[Dirac], sympy.Expr]:
    """Each product of `dirac` terms, with its strength."""
    found, atoms = {frozenset[Dirac](): residual}, sorted(residual.atoms(Dirac), key=sympy.default_sort_key)
    if any(node.has(Dirac) for node in residual.atoms(Diff)):
        raise InputError("a dirac stands inside diff. Move it out, as a term of its own.")
    for atom in atoms:
        for factors, term in list(found.items()):
            if term.has(atom):
                strength = _slope(term, atom)
                if strength.has(atom) or any(other.args[0] == atom.args[0] for other in factors):
                    raise InputError("a dirac may only multiply a term, once for each coordinate.")
                found[factors], found[factors | {atom}] = term.xreplace({atom: sympy.S.Zero}), strength
    return {factors: strength for factors, strength in found.items() if factors and not strength.is_zero}


@lru_cache(1024)
def fluxes(residual: sympy.Expr, coordinate: str, coordinates: tuple[str, ...]) -> list[sympy.Expr]:
    """Whatever is differentiated along a coordinate, written out."""
    own = (node for node in residual.atoms(Diff) if node.args[1].name == coordinate)
    return [expand(node.args[0], coordinates) for node in own]


@lru_cache(256)
def jump_conditions(
    equations: tuple[tuple[str, sympy.Expr, sympy.Expr], ...],
    coordinate: str,
    coordinates: tuple[str, ...],
    ends: tuple[float, float],
) -> tuple[JumpCondition, ...]:
    """The same at every seam along a coordinate. Each equation has its text, residual and `dirac` terms."""
    x, step, inner = symbol(coordinate), hair(ends), list[tuple[str, Jumps, sympy.Expr]]()

    def impulse(text: str, expression: sympy.Expr) -> Jumps:
        total: Jumps = {}
        for node in outermost(expression, Diff):
            (flux, by), factor = node.args, _slope(expression, node)
            within = impulse(text, flux)
            if by == x:
                inner.append((text, within, sympy.S.Zero))
            # A derivative along the seam keeps an impulse. The jump itself vanishes, in all ordinary cases.
            own = {flux: sympy.S.One} if by == x else {Diff(f, by): c for f, c in within.items()}
            for jumping, part in own.items():
                total[jumping] = total.get(jumping, 0) + factor * part
        return total

    outer = [(text, impulse(text, residual), source) for text, residual, source in equations]
    found, steady = _reduced(inner + outer, coordinate, coordinates)

    def joint(text: str, jumps: Jumps, source: sympy.Expr) -> JumpCondition:
        factors = {flux: expand(factor, coordinates) for flux, factor in jumps.items()}
        if source != 0 and any({s.symbol for s in slots_of(f)} - steady for f in factors.values()):
            raise InputError(
                f"in {quoted(text)}, a derivative's factor itself jumps at the dirac, so the jump has no one "
                f"size. Put the factor inside the derivative, as diff(..., {coordinate})."
            )
        # A factor outside the derivative must be the same on both sides, so it is read after the seam.
        ahead = {x: x + 2 * step}
        struck = {
            atom: _at_seam(x - atom.args[1], x, step) for atom in source.atoms(Dirac) if atom.args[0] == x
        }
        return JumpCondition(
            text,
            sympy.Add(*(factor * flux for flux, factor in factors.items())),
            -sympy.Add(*(factor.xreplace(ahead) * flux for flux, factor in factors.items())),
            source.xreplace(struck | ahead),
        )

    return tuple(joint(*entry) for entry in found)


def _reduced(
    balances: Sequence[tuple[str, Jumps, sympy.Expr]], coordinate: str, coordinates: tuple[str, ...]
) -> tuple[list[tuple[str, Jumps, sympy.Expr]], set[sympy.Expr]]:
    """Without repeats, or jumps that others show to vanish. Also all that is continuous."""
    steady, found, axis = set[sympy.Expr](), [], coordinates.index(coordinate)
    pending = [(text, {expand(f, coordinates): c for f, c in own.items()}, s) for text, own, s in balances]

    def is_smooth(flux: sympy.Expr) -> bool:
        lookups = (
            n
            for n in flux.atoms(Lookup)
            for k, a in enumerate(n.args)
            if n.jumps(k) and a == symbol(coordinate)
        )
        return not any(lookups) and not any(is_along(own, coordinate, coordinates) for own in levels(flux))

    def is_steady(flux: sympy.Expr) -> bool:
        across = (
            s._replace(orders=tuple(n * (k == axis) for k, n in enumerate(s.orders))) for s in slots_of(flux)
        )
        pairs = zip(slots_of(flux), across, strict=True)
        return flux in steady or (is_smooth(flux) and all({a.symbol, b.symbol} & steady for a, b in pairs))

    while True:
        pending = [(t, {f: c for f, c in own.items() if not is_steady(f)}, s) for t, own, s in pending]
        plain = next((entry for entry in pending if len(entry[1]) == 1 and entry[2] == 0), None)
        if plain is None:
            break
        (flux,) = plain[1]
        loose = [slot.symbol for slot in slots_of(flux) if not is_steady(slot.symbol)]
        flux = loose[0] if len(loose) == 1 and is_smooth(flux) else flux
        steady.add(flux)
        found.append((plain[0], {flux: sympy.S.One}, plain[2]))
    found += [
        e for k, e in enumerate(pending) if (e[1] or e[2] != 0) and e[1:] not in [p[1:] for p in pending[:k]]
    ]
    for text, jumps, _ in found:
        if not any(map(slots_of, jumps)):
            raise InputError(
                f"in {quoted(text)}, no derivative by {coordinate} can balance the impulse or the jump. "
                "Give it a width with where, or put it in the equation that has the derivative."
            )
    return found, steady


def drift(moving: Collection[sympy.Expr], coordinate: str, ends: tuple[float, float]) -> sympy.Expr:
    """Zero, with the slopes by the unknowns that the position of the seam at hand has."""
    x, ordered = symbol(coordinate), sorted(moving, key=sympy.default_sort_key)
    return -sympy.Add(
        *(_at_seam(level, x, hair(ends)) * Still(level) / partial(level, x) for level in ordered)
    )


def carried(side: sympy.Expr, shift: sympy.Expr, coordinate: str, coordinates: tuple[str, ...]) -> sympy.Expr:
    """A side of a joint whose seam moves by `shift`, to first order."""
    return side if shift == 0 else side + shift * expand(Diff(side, symbol(coordinate)), coordinates)


def _at_seam(level: sympy.Expr, x: sympy.Symbol, step: float) -> sympy.Expr:
    return sympy.Piecewise(
        (1.0, level**2 <= (6 * step * partial(level, x)) ** 2), (0.0, True), evaluate=False
    )


def _slope(expression: sympy.Expr, node: sympy.Expr) -> sympy.Expr:
    """By a part of it, with the other derivatives and impulses held."""
    dummies = {own: sympy.Dummy(real=True) for own in outermost(expression, (Diff, Dirac))}
    slope = partial(expression.xreplace(dummies), dummies[node])
    return slope.xreplace({dummy: own for own, dummy in dummies.items()})
