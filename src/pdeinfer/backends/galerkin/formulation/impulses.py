"""Impulses that no seam takes: at a point of a plane or a volume, on a face, or in a condition.

They load the rows exactly as Galerkin's method asks, with each test function's value at the impulse.
"""

import copy
from collections.abc import Mapping
from dataclasses import dataclass

import sympy

from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Formula, Problem, Relation, Slot
from pdeinfer.model.symbolic.jump_conditions import impulses
from pdeinfer.model.symbolic.symbols import Dirac, Still, partial, symbol


class NotApplicable(InputError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"the solver does not apply: {reason}. Use --method pinn.")
        self.reason = reason


@dataclass(frozen=True)
class Point:
    """One `dirac`. The formulas take its values on the nodes, and their slopes by its position, by name."""

    axis: int
    position: Formula
    names: tuple[str, str]


def points_of(problem: Problem, time: int | None) -> dict[Dirac, Point]:
    atoms, names = {a for r in problem.relations for a in r.residual.atoms(Dirac)}, problem.coordinates
    return {
        atom: Point(axis, Formula(atom.args[1], names), (f"dirac {k}", f"dirac {k} slope"))
        for k, atom in enumerate(sorted(atoms, key=sympy.default_sort_key))
        if (axis := names.index(atom.args[0].name)) != time
    }


def on_nodes(expression: sympy.Expr, points: Mapping[Dirac, Point]) -> sympy.Expr:
    def nodal(atom: Dirac, point: Point) -> sympy.Expr:
        value, slope = map(symbol, point.names)
        return value + Still(atom.args[1]) * slope if point.position.unknowns else value

    return expression.xreplace({atom: nodal(atom, point) for atom, point in points.items()})


def flashes_inside(problem: Problem) -> Problem:
    """The same problem. An impulse of flux through a face becomes a source just inside it."""
    equations, conditions = list(problem.equations), list(problem.conditions)
    for index, condition in enumerate(conditions):
        atoms = [atom for atom in condition.residual.atoms(Dirac) if atom.args[0].name == "t"]
        if not atoms or not (face := condition.face):
            continue
        conditions[index] = condition.rewritten(
            condition.residual.xreplace(dict.fromkeys(atoms, sympy.S.Zero))
        )
        own = (s * sympy.Mul(*fs) for fs, s in impulses(condition.residual).items() if fs.intersection(atoms))
        slope, name = _flux(condition, problem), problem.coordinates[face.axis]
        flash = sympy.Add(*own) / partial(condition.formula.expression, slope.symbol) * (1 - 2 * face.side)
        flash *= Dirac(symbol(name), sympy.Float(problem.domain[name][face.side]))
        for k, equation in enumerate(equations):
            curvature = partial(equation.formula.expression, slope.derivative(face.axis).symbol)
            equations[k] = equation.rewritten(equation.residual + curvature * flash)
    if conditions == problem.conditions:
        return problem
    problem = copy.copy(problem)
    problem.equations, problem.conditions = equations, conditions
    return problem.at(problem.values)


def _flux(condition: Relation, problem: Problem) -> Slot:
    """The one slope across its face that a condition sets."""
    assert condition.face
    axis, slopes = condition.face.axis, [slot for slot in condition.formula.slots if any(slot.orders)]
    is_plain = len(slopes) == 1 and sum(slopes[0].orders) == slopes[0].orders[axis] == 1
    if not is_plain or max(e.formula.order(axis, slopes[0].field) for e in problem.equations) != 2:
        raise InputError(
            f"in {quoted(condition.text)}, an impulse in time can only be one of the flux through the face. "
            "Write it as a brief pulse with where."
        )
    return slopes[0]
