"""Substitute fields that an equation gives explicitly, such as fluxes and stresses, into the other relations.

In a plane or a volume, elements of one degree for both a field and its flux have spurious modes.
"""

from dataclasses import replace

import sympy

from pdeinfer.errors import InputError
from pdeinfer.model import Problem, Relation, Slot
from pdeinfer.model.symbolic.symbols import slots_of


def with_fluxes_eliminated(problem: Problem) -> Problem:
    """Return the same problem, where each such field appears only in the equation that gives it."""
    space_dimension = len([name for name in problem.coordinates if name != "t"])
    if space_dimension < 2:
        return problem
    relations = list(problem.relations)
    eliminated: set[int] = set()
    for index in range(len(problem.equations)):
        explicit = _explicit_field(relations[index], eliminated)
        if explicit is None:
            continue
        field, value = explicit
        try:
            relations = [
                relation if other == index else _substituted(relation, field, value)
                for other, relation in enumerate(relations)
            ]
        except InputError:  # the order of a derivative would pass the limit
            continue
        eliminated.add(field)
    if not all(relation.formula.slots for relation in relations):
        return problem
    return problem.with_relations(relations)


def _explicit_field(equation: Relation, eliminated: set[int]) -> tuple[int, sympy.Expr] | None:
    """Find a field that the equation gives by the others' first derivatives in space, and its value."""
    formula = equation.formula
    has_rates = "t" in equation.coordinates and any(
        slot.orders[equation.coordinates.index("t")] for slot in formula.slots
    )
    # Across a switch, the flux is continuous only as a field of its own.
    has_switch = any(equation.switches) or any(event.unknowns or event.impulse for event in equation.events)
    if has_rates or has_switch or max(sum(slot.orders) for slot in formula.slots) != 1:
        return None
    fields = [slot.field for slot in formula.slots]
    for slot, coefficient in zip(formula.slots, formula.partials, strict=True):
        is_value_only = fields.count(slot.field) == 1 and not any(slot.orders)
        if is_value_only and not slots_of(coefficient) and slot.field not in eliminated:
            other_terms = equation.residual.xreplace({slot.symbol: sympy.S.Zero})
            return slot.field, -other_terms / coefficient
    return None


def _substituted(relation: Relation, field: int, value: sympy.Expr) -> Relation:
    field_symbol = Slot(field, (0,) * len(relation.coordinates)).symbol
    if not relation.residual.has(field_symbol):
        return relation
    rewritten = relation.rewritten(relation.residual.xreplace({field_symbol: value}))
    return replace(rewritten, open_residual=relation.with_normals.xreplace({field_symbol: value}))
