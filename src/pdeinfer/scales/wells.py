"""A point source in a plane or a volume, as a tiny hole (a well) through whose rim its strength flows.

Outside the rim, the field is that of the point source, with an error of the order of the radius squared.
"""

import math
from dataclasses import replace
from functools import lru_cache

import sympy

from pdeinfer.model import Formula, Problem, Relation, Slot
from pdeinfer.model.geometry.holes import Hole
from pdeinfer.model.symbolic.jump_conditions import impulses
from pdeinfer.model.symbolic.symbols import Dirac, symbol
from pdeinfer.scales.frame import Frame

_RADIUS = 2e-3  # as a fraction of the shortest range


def is_well(problem: Problem, factors: frozenset[Dirac]) -> bool:
    """Whether these Dirac deltas mark a known point inside space, where the equations are of second order."""
    positions = {factor.args[0].name: factor.args[1] for factor in factors}
    if len(positions) < 2 or "t" in positions:
        return False
    if not all(position.is_number for position in positions.values()):
        return False
    margin = 2 * _radius(problem, factors)
    for name, position in positions.items():
        axis = problem.coordinates.index(name)
        order = max(equation.formula.order(axis) for equation in problem.equations)
        low, high = problem.domain[name]
        if order != 2 or not low + margin < float(position) < high - margin:
            return False
    return True


def wells(problem: Problem) -> dict[frozenset[Dirac], Hole]:
    """Return the hole that stands for each point source, by the source's Dirac deltas."""
    sources = {event.impulse for equation in problem.equations for event in equation.events if event.impulse}
    return {
        factors: _hole(factors, _radius(problem, factors), tuple(problem.domain.items()))
        for factors in sorted(sources, key=lambda factors: sorted(map(str, factors)))
        if is_well(problem, factors)
    }


def with_domain(frame: Frame, problem: Problem) -> Frame:
    """Return the frame on the problem's domain, from which the wells are cut out."""
    holes = (*problem.domain.holes, *wells(problem).values())
    return replace(frame, domain=problem.domain.with_holes(holes))


def rim_conditions(problem: Problem) -> list[Relation]:
    """Return each equation integrated over each well: the flux through the rim balances the source."""
    conditions = []
    for factors, hole in wells(problem).items():
        radius = _radius(problem, factors)
        centre = dict(factor.args for factor in factors)
        rim_area = 2 * math.pi * radius
        if len(factors) > 2:
            rim_area *= 2 * radius
        for equation in problem.equations:
            flux = _outward_flux(problem, equation.formula, hole, centre, radius)
            if flux == 0:
                continue
            strength = sympy.S(impulses(equation.residual).get(factors, 0))
            residual = rim_area * flux + strength
            formula = Formula(residual, problem.coordinates, problem.values)
            conditions.append(Relation(equation.text, residual, problem.domain, hole, formula))
    return conditions


def _outward_flux(
    problem: Problem, formula: Formula, hole: Hole, centre: dict[sympy.Symbol, sympy.Expr], radius: float
) -> sympy.Expr:
    """Return the flux that the divergence theorem makes of the second derivatives along the hole's axes.

    A term a ∂ᵢ∂ⱼu gives a (nᵢ ∂ⱼu + nⱼ ∂ᵢu) / 2, where n is the outward normal.
    """
    flux = sympy.S.Zero
    for (field, orders), coefficient in zip(formula.slots, formula.partials, strict=True):
        if not sum(orders) == sum(orders[axis] for axis in hole.axes) == 2:
            continue
        for axis in hole.axes:
            if not orders[axis]:
                continue
            lowered = list(orders)
            lowered[axis] -= 1
            first_derivative = Slot(field, tuple(lowered)).symbol
            coordinate = symbol(problem.coordinates[axis])
            normal = (coordinate - centre[coordinate]) / radius
            flux += orders[axis] / 2 * coefficient * first_derivative * normal
    return flux


def _radius(problem: Problem, factors: frozenset[Dirac]) -> float:
    ranges = [problem.domain[factor.args[0].name] for factor in factors]
    return _RADIUS * min(high - low for low, high in ranges)


@lru_cache(64)
def _hole(
    factors: frozenset[Dirac], radius: float, ranges: tuple[tuple[str, tuple[float, float]], ...]
) -> Hole:
    """Return the same object each time, since places are told apart by identity."""
    squared_distance = sympy.Add(*((factor.args[0] - factor.args[1]) ** 2 for factor in factors))
    return Hole("", squared_distance < radius**2, dict(ranges))
