"""The interfaces at which a problem's fields must be split, and the jump conditions that hold there."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
import sympy

from pdeinfer.errors import not_built, quoted
from pdeinfer.model.events import Event, positions
from pdeinfer.model.problem import Problem
from pdeinfer.model.relations import Relation, is_in_space, oblique_jumps
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.jump_conditions import (
    JumpCondition,
    displacement,
    impulses,
    jump_conditions,
)
from pdeinfer.model.symbolic.switches import inner, merged
from pdeinfer.model.symbolic.symbols import Dirac, slots_of

# Whether a product of `dirac` factors is to be treated as a jump across an interface.
IsJump = Callable[[frozenset[Dirac]], bool]


def _impulse_terms(equation: Relation, coordinate: str, is_jump: IsJump) -> sympy.Expr:
    """The sum of the equation's `dirac` terms that act as jumps along a coordinate."""
    terms = []
    for factors, strength in impulses(equation.residual).items():
        if any(factor.args[0].name == coordinate for factor in factors) and is_jump(factors):
            terms.append(strength * sympy.Mul(*factors))
    return sympy.Add(*terms)


def jump_conditions_of(problem: Problem, axis: int, is_jump: IsJump) -> tuple[JumpCondition, ...]:
    """The conditions that hold at every interface along an axis."""
    coordinate = problem.coordinates[axis]
    equations = tuple(
        (equation.text, equation.residual, _impulse_terms(equation, coordinate, is_jump))
        for equation in problem.equations
    )
    return jump_conditions(equations, coordinate, problem.coordinates, problem.domain[coordinate])


def breaks(problem: Problem, axis: int, is_jump: IsJump) -> np.ndarray:
    """The positions along an axis at which a field, a lower derivative of it or a sensitivity jumps."""
    coordinate = problem.coordinates[axis]
    ends = problem.domain[coordinate]
    events = [event for equation in problem.equations for event in equation.events if event.jumps]
    of_impulses = [event for event in events if event.impulse and is_jump(event.impulse)]
    of_switches = [event for event in events if not event.impulse]
    at_impulses = positions(of_impulses, coordinate, ends, problem.values)
    # Unlike an impulse, a switch at an end of the range changes nothing.
    at_switches = inner(positions(of_switches, coordinate, ends, problem.values), ends)
    return merged(np.append(at_impulses, at_switches), ends)


def shift(problem: Problem, axis: int, relations: Iterable[Relation]) -> sympy.Expr:
    """The `displacement` of the interfaces along an axis that the events of these relations make."""
    coordinate = problem.coordinates[axis]
    levels = {event.level for event in _moving(relations) if event.coordinate == coordinate}
    return displacement(levels, coordinate, problem.domain[coordinate])


def _moving(relations: Iterable[Relation]) -> list[Event]:
    return [event for relation in relations for event in relation.events if event.unknowns]


def event_parameters(problem: Problem) -> list[str]:
    """The unknowns that move an event."""
    names = {name for event in _moving(problem.relations) for name in event.unknowns}
    return [name for name in problem.unknowns if name in names]


def check_moving(problem: Problem) -> None:
    """Refuse a moving switch whose movement the sensitivities of every method would miss."""
    in_equations = {event.level for event in _moving(problem.equations)}
    for relation, event in _moving_obliquely(problem):
        if not (is_in_space(event.level, problem.domain) and event.level in in_equations):
            unknown = next(name for name in problem.unknowns if name in event.unknowns)
            raise not_built(
                f"A switch that moves with {unknown} as in {quoted(relation.text)}",
                "Write it as a smooth step with tanh, or with min and max.",
            )


def oblique_interface(problem: Problem) -> str | None:
    """A slanted or curved interface that only a mesh can follow, in words, if the problem has one."""
    for relation in problem.relations:
        if oblique_jumps(relation.residual, problem.coordinates):
            return f"the slanted or curved jump inside diff in {quoted(relation.text)}"
    in_equations = {event.level for event in _moving(problem.equations)}
    for relation, event in _moving_obliquely(problem):
        if is_in_space(event.level, problem.domain) and event.level in in_equations:
            return f"the slanted or curved switch that moves in {quoted(relation.text)}"
    return None


def _moving_obliquely(problem: Problem) -> Iterator[tuple[Relation, Event]]:
    """The moving switches that neither follow a field nor move along one coordinate: in a condition, time."""
    for relation in problem.relations:
        allowed = problem.coordinates if relation.place is None else ("t",)
        impulse_levels = {event.level for event in relation.events if event.impulse}
        for event in moving_alone(problem, relation):
            if not (event.coordinate in allowed or slots_of(event.level) or event.level in impulse_levels):
                yield relation, event


def moving_alone(problem: Problem, relation: Relation) -> list[Event]:
    """A relation's moving events, except those that a condition inherits from a material.

    Those are the material interfaces that meet its face, and those that lie parallel to it.
    """
    events = _moving([relation])
    if not relation.face:
        return events
    across = problem.coordinates[relation.face.axis]
    inherited = {event.level for event in _moving(problem.equations)} if across != "t" else set()
    return [event for event in events if event.coordinate != across and event.level not in inherited]


def is_plain(problem: Problem) -> bool:
    """Whether the fields are smooth on one box, and the data are point values with no formula for noise."""
    has_nonlocal_parts = not all(isinstance(quantity, Formula) for quantity in problem.quantities.values())
    axes = range(len(problem.coordinates))
    has_interfaces = any(len(breaks(problem, axis, lambda _: True)) for axis in axes)
    has_impulses = any(event.impulse for relation in problem.relations for event in relation.events)
    return not (
        has_nonlocal_parts
        or has_interfaces
        or has_impulses
        or problem.functions
        or event_parameters(problem)
        or not problem.domain.is_box
        or oblique_interface(problem)
        or problem.noises
        or problem.has_experiments
    )
