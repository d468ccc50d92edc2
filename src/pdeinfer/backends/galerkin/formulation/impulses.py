"""Point sources: impulses at a point of a plane or a volume, on a face, or in a condition.

They load the rows exactly as Galerkin's method asks, with each test function's value at the impulse.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import sympy

from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Formula, Problem, Relation, Slot
from pdeinfer.model.symbolic.jump_conditions import impulses, indicator
from pdeinfer.model.symbolic.symbols import Differential, Dirac, partial, rounding_offset, slots_of, symbol


@dataclass(frozen=True)
class Point:
    """One `dirac` in space."""

    axis: int
    position: Formula
    # Two inputs of the formulas: its nodal values, and their derivatives by position.
    names: tuple[str, str]


def points_of(problem: Problem, time: int | None) -> dict[Dirac, Point]:
    """Find every `dirac` of a coordinate in space."""
    diracs = {dirac for relation in problem.relations for dirac in relation.residual.atoms(Dirac)}
    points = {}
    for number, dirac in enumerate(sorted(diracs, key=sympy.default_sort_key)):
        coordinate, position = dirac.args
        axis = problem.coordinates.index(coordinate.name)
        if axis != time:
            names = f"dirac {number}", f"dirac {number} slope"
            points[dirac] = Point(axis, Formula(position, problem.coordinates), names)
    return points


def on_nodes(expression: sympy.Expr, points: Mapping[Dirac, Point]) -> sympy.Expr:
    """Replace each `dirac` by its nodal values, to first order in its position if that is unknown."""
    replacements = {}
    for dirac, point in points.items():
        value, derivative = map(symbol, point.names)
        replacements[dirac] = (
            value + Differential(dirac.args[1]) * derivative if point.position.unknowns else value
        )
    return expression.xreplace(replacements)


def jump_on_face(condition: Relation) -> tuple[Slot, sympy.Expr] | None:
    """Return what a face with storage holds, and its jump at impulses in time; or None if there are none.

    Integrating C u_t + s dirac(t - a) + ... = 0 across the impulse gives the jump -s / C in u.
    """
    strengths = impulses(condition.residual)
    diracs = condition.residual.atoms(Dirac)
    if not (condition.face and diracs) or any(dirac.args[0].name != "t" for dirac in diracs):
        return None
    time = condition.coordinates.index("t")
    rates = [slot for slot in condition.formula.slots if sum(slot.orders) == slot.orders[time] > 0]
    if len({slot.field for slot in rates}) != 1:
        return None
    highest = max(rates)
    capacity = partial(condition.formula.expression, highest.symbol)
    if slots_of(capacity):
        return None
    offset = rounding_offset(condition.domain["t"])
    amounts = [
        strength * indicator(symbol("t") - dirac.args[1], symbol("t"), offset)
        for (dirac,), strength in strengths.items()
    ]
    orders = list(highest.orders)
    orders[time] -= 1
    return Slot(highest.field, tuple(orders)), -sympy.Add(*amounts) / capacity


def with_flux_impulses_as_sources(problem: Problem) -> Problem:
    """Return the same problem, where an impulse of flux through a face is a source just inside it."""
    equations = list(problem.equations)
    conditions = list(problem.conditions)
    for index, condition in enumerate(conditions):
        in_time = [dirac for dirac in condition.residual.atoms(Dirac) if dirac.args[0].name == "t"]
        if not in_time or not condition.face or jump_on_face(condition):
            continue
        without_impulses = condition.residual.xreplace(dict.fromkeys(in_time, sympy.S.Zero))
        conditions[index] = condition.rewritten(without_impulses)

        normal_derivative = _normal_derivative(condition, problem)
        source = _source_on_face(problem, condition, in_time, normal_derivative)
        second_derivative = normal_derivative.derivative(condition.face.axis)
        for position, equation in enumerate(equations):
            coefficient = partial(equation.formula.expression, second_derivative.symbol)
            equations[position] = equation.rewritten(equation.residual + coefficient * source)
    return problem.with_relations(equations + conditions)


def _source_on_face(
    problem: Problem, condition: Relation, in_time: list[Dirac], normal_derivative: Slot
) -> sympy.Expr:
    """Return what the condition's impulses in time add to the field's second derivative across the face."""
    face = condition.face
    assert face
    terms = [
        strength * sympy.Mul(*factors)
        for factors, strength in impulses(condition.residual).items()
        if factors.intersection(in_time)
    ]
    coefficient = partial(condition.formula.expression, normal_derivative.symbol)
    inward = 1 if face.side == 0 else -1
    name = problem.coordinates[face.axis]
    on_face = Dirac(symbol(name), sympy.Float(problem.domain[name][face.side]))
    return sympy.Add(*terms) / coefficient * inward * on_face


def _normal_derivative(condition: Relation, problem: Problem) -> Slot:
    """Return the one derivative in a flux condition, or refuse a condition of another kind."""
    assert condition.face
    axis = condition.face.axis
    derivatives = [slot for slot in condition.formula.slots if any(slot.orders)]
    if len(derivatives) == 1:
        (slot,) = derivatives
        is_first_across_face = sum(slot.orders) == slot.orders[axis] == 1
        equation_order = max(equation.formula.order(axis, slot.field) for equation in problem.equations)
        if is_first_across_face and equation_order == 2:
            return slot
    raise InputError(
        f"in {quoted(condition.text)}, an impulse in time can only be one of the flux through the face. "
        "Write it as a brief pulse with where."
    )
