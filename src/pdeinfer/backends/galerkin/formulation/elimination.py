"""Put fields that an equation gives outright, such as fluxes and stresses, into the other relations.

In a plane or a volume, elements of one degree for both a field and its flux have spurious modes.
"""

import copy

import sympy

from pdeinfer.errors import InputError
from pdeinfer.model import Problem, Relation, Slot
from pdeinfer.model.symbolic.symbols import Dirac, slots_of


def eliminated(problem: Problem) -> Problem:
    """The same problem. Each such field keeps its own equation, and appears nowhere else."""
    if sum(name != "t" for name in problem.coordinates) < 2:
        return problem
    relations, count, done = list(problem.relations), len(problem.equations), set[int]()
    for index in range(count):
        if (given := _given(relations[index], done)) is None:
            continue
        try:
            relations = [r if i == index else _with(r, *given) for i, r in enumerate(relations)]
        except InputError:  # the order of a derivative would pass the limit
            continue
        done.add(given[0])
    if not all(relation.formula.slots for relation in relations):
        return problem
    problem = copy.copy(problem)
    problem.equations, problem.conditions = relations[:count], relations[count:]
    return problem.at(problem.values)


def _given(equation: Relation, done: set[int]) -> tuple[int, sympy.Expr] | None:
    """A field that stands in the equation once, and its value as derivatives in space of the others."""
    formula, time = equation.formula, [name == "t" for name in equation.coordinates]
    in_time = any(
        order and is_time for s in formula.slots for order, is_time in zip(s.orders, time, strict=True)
    )
    # Across a switch, the flux is continuous only as a field of its own.
    is_switched = any(equation.switches) or equation.moving or equation.residual.has(Dirac)
    if in_time or is_switched or max(sum(slot.orders) for slot in formula.slots) != 1:
        return None
    for slot, slope in zip(formula.slots, formula.partials, strict=True):
        is_alone = [s for s in formula.slots if s.field == slot.field] == [slot]
        if is_alone and not any(slot.orders) and not slots_of(slope) and slot.field not in done:
            return slot.field, -equation.residual.xreplace({slot.symbol: sympy.S.Zero}) / slope
    return None


def _with(relation: Relation, field: int, value: sympy.Expr) -> Relation:
    name = Slot(field, (0,) * len(relation.coordinates)).symbol
    return (
        relation.rewritten(relation.residual.xreplace({name: value}))
        if relation.residual.has(name)
        else relation
    )
