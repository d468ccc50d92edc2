"""The interfaces at which a problem's fields must be split, and the jump conditions that hold there."""

from collections.abc import Callable, Iterable

import numpy as np
import sympy

from pdeinfer.errors import not_built, quoted
from pdeinfer.model.problem import Problem
from pdeinfer.model.relations import Relation
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.jump_conditions import (
    JumpCondition,
    displacement,
    fluxes,
    impulses,
    jump_conditions,
)
from pdeinfer.model.symbolic.real_functions import Sign
from pdeinfer.model.symbolic.switches import is_along, merged, switches
from pdeinfer.model.symbolic.symbols import Dirac, slots_of, symbol_names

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
    low, high = ends = problem.domain[coordinate]
    positions = [np.empty(0)]
    for equation in problem.equations:
        for dirac in _impulse_terms(equation, coordinate, is_jump).atoms(Dirac):
            if dirac.args[0].name == coordinate:
                positions.append(switches(dirac, coordinate, ends, problem.values))

        regular = equation.residual.replace(Dirac, lambda *_: sympy.S.Zero)
        switching = list(fluxes(regular, coordinate, problem.coordinates))
        if equation.moving:
            switching += [Sign(level) for level in equation.rewritten(regular).moving]
        for expression in switching:
            # Unlike an impulse, a switch at an end of the range changes nothing.
            switch_positions = switches(expression, coordinate, ends, problem.values)
            positions.append(switch_positions[(low < switch_positions) & (switch_positions < high)])
    return merged(np.concatenate(positions), ends)


def shift(problem: Problem, axis: int, relations: Iterable[Relation]) -> sympy.Expr:
    """The `displacement` of the interfaces along an axis that the switches of these relations make."""
    coordinate = problem.coordinates[axis]
    moving = {level for relation in relations for level in relation.moving}
    along_axis = {level for level in moving if is_along(level, coordinate, problem.coordinates)}
    return displacement(along_axis, coordinate, problem.domain[coordinate])


def event_parameters(problem: Problem) -> list[str]:
    """The unknowns that set the position of a switch or an impulse."""
    names: set[str] = set()
    for relation in problem.relations:
        for level in relation.moving:
            names |= symbol_names(level)
    return [name for name in problem.unknowns if name in names]


def check_moving(problem: Problem) -> None:
    """Refuse a moving switch whose movement the sensitivities would miss.

    A switch may follow a field, or move along one coordinate. In a condition, that must be time.
    """
    coordinates = problem.coordinates
    for relation in problem.relations:
        allowed = [name for name in coordinates if relation.place is None or name == "t"]
        impulse_levels = {dirac.args[0] - dirac.args[1] for dirac in relation.residual.atoms(Dirac)}
        for level in moving_alone(problem, relation) - impulse_levels:
            if slots_of(level) or any(is_along(level, name, coordinates) for name in allowed):
                continue
            unknown = next(name for name in problem.unknowns if name in symbol_names(level))
            raise not_built(
                f"A switch that moves with {unknown} as in {quoted(relation.text)}",
                "Write it as a smooth step with tanh, or with min and max.",
            )


def moving_alone(problem: Problem, relation: Relation) -> set[sympy.Expr]:
    """The levels of a relation's moving switches, except those that a condition inherits from a material.

    Those are the material interfaces that meet its face, and those that lie parallel to it.
    """
    if not relation.face:
        return relation.moving
    across = problem.coordinates[relation.face.axis]
    levels = relation.moving
    if across != "t":
        levels = levels - {level for equation in problem.equations for level in equation.moving}
    return {level for level in levels if not is_along(level, across, problem.coordinates)}


def is_plain(problem: Problem) -> bool:
    """Whether the fields are smooth on one box, and the data are point values with no formula for noise."""
    has_integrals = not all(isinstance(quantity, Formula) for quantity in problem.quantities.values())
    axes = range(len(problem.coordinates))
    has_interfaces = any(len(breaks(problem, axis, lambda _: True)) for axis in axes)
    has_impulses = any(relation.residual.has(Dirac) for relation in problem.relations)
    return not (
        has_integrals
        or has_interfaces
        or has_impulses
        or problem.functions
        or event_parameters(problem)
        or not problem.domain.is_box
        or problem.noises
        or problem.has_experiments
    )
