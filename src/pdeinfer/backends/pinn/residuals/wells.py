"""A source at a point of a plane or a volume, as a minute hole through whose rim its strength flows.

Beyond the rim, that is the same field to the square of the radius.
"""

import math
from functools import lru_cache

import sympy

from pdeinfer.model import Formula, Problem, Relation, Slot
from pdeinfer.model.holes import Hole
from pdeinfer.model.symbolic.jump_conditions import impulses
from pdeinfer.model.symbolic.symbols import Dirac, symbol

_RADIUS = 2e-3  # as a share of the shortest range


def is_well(problem: Problem, factors: frozenset[Dirac]) -> bool:
    """Whether these diracs mark a known point inside space, in which the equations are of second order."""
    places = {factor.args[0].name: factor.args[1] for factor in factors}
    if len(places) < 2 or "t" in places or not all(at.is_number for at in places.values()):
        return False
    orders = {
        max(own.formula.order(problem.coordinates.index(name)) for own in problem.equations)
        for name in places
    }
    margin = 2 * _radius(problem, factors)
    ends = ((problem.domain[name], float(at)) for name, at in places.items())
    return orders == {2} and all(low + margin < at < high - margin for (low, high), at in ends)


def wells(problem: Problem) -> dict[frozenset[Dirac], Hole]:
    found = (factors for own in problem.equations for factors in impulses(own.residual))
    return {
        factors: _hole(factors, _radius(problem, factors), tuple(problem.domain.items()))
        for factors in sorted(found, key=lambda own: sorted(map(str, own)))
        if is_well(problem, factors)
    }


def all_holes(problem: Problem) -> tuple[Hole, ...]:
    return *problem.holes, *wells(problem).values()


def rims(problem: Problem) -> list[Relation]:
    """Each equation, integrated over each hole. Only its second derivatives and its source are left."""
    found, names = [], problem.coordinates
    for factors, hole in wells(problem).items():
        radius, centre = _radius(problem, factors), dict(factor.args for factor in factors)
        area = 2 * math.pi * radius * (1 if len(factors) == 2 else 2 * radius)
        for equation in problem.equations:
            flux = sympy.S.Zero
            for (field, orders), slope in zip(equation.formula.slots, equation.formula.partials, strict=True):
                if sum(orders) == sum(orders[axis] for axis in hole.axes) == 2:
                    for axis in (axis for axis in hole.axes if orders[axis]):
                        inner = Slot(field, tuple(n - (k == axis) for k, n in enumerate(orders))).symbol
                        outward = (symbol(names[axis]) - centre[symbol(names[axis])]) / radius
                        flux += orders[axis] / 2 * slope * inner * outward
            if flux != 0:
                residual = area * flux + sympy.S(impulses(equation.residual).get(factors, 0))
                formula = Formula(residual, names, problem.values)
                found.append(Relation(equation.text, residual, problem.domain, hole, formula))
    return found


def _radius(problem: Problem, factors: frozenset[Dirac]) -> float:
    return _RADIUS * min(high - low for low, high in (problem.domain[own.args[0].name] for own in factors))


@lru_cache(64)
def _hole(
    factors: frozenset[Dirac], radius: float, ranges: tuple[tuple[str, tuple[float, float]], ...]
) -> Hole:
    """The same object each time, since places are told apart by identity."""
    return Hole(
        "", sympy.Add(*((own.args[0] - own.args[1]) ** 2 for own in factors)) < radius**2, dict(ranges)
    )
