"""Where the fields of a problem must be split, and the relations that then hold them together."""

from collections.abc import Callable, Iterable

import numpy as np
import sympy

from pdeinfer.errors import not_built, quoted
from pdeinfer.model.problem import Problem
from pdeinfer.model.relations import Relation
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.jump_conditions import JumpCondition, drift, fluxes, impulses, jump_conditions
from pdeinfer.model.symbolic.real_functions import Sign
from pdeinfer.model.symbolic.switches import is_along, merged, switches
from pdeinfer.model.symbolic.symbols import Dirac, slots_of

# Whether a product of `dirac` terms counts as a jump across the seams at hand.
Takes = Callable[[frozenset[Dirac]], bool]


def sources(equation: Relation, coordinate: str, takes: Takes) -> sympy.Expr:
    return sympy.Add(*(
        strength * sympy.Mul(*factors)
        for factors, strength in impulses(equation.residual).items()
        if any(factor.args[0].name == coordinate for factor in factors) and takes(factors)
    ))  # fmt: skip


def jump_conditions_of(problem: Problem, axis: int, takes: Takes) -> tuple[JumpCondition, ...]:
    name = problem.coordinates[axis]
    equations = tuple((e.text, e.residual, sources(e, name, takes)) for e in problem.equations)
    return jump_conditions(equations, name, problem.coordinates, problem.domain[name])


def breaks(problem: Problem, axis: int, takes: Takes) -> np.ndarray:
    """Where a field or one of its lower derivatives jumps, or its slope by an unknown does."""
    name, ends = problem.coordinates[axis], problem.domain[problem.coordinates[axis]]
    struck, switched = [np.empty(0)], [np.empty(0)]
    for equation in problem.equations:
        own = [atom for atom in sources(equation, name, takes).atoms(Dirac) if atom.args[0].name == name]
        struck += [switches(atom, name, ends, problem.values) for atom in own]
        regular = equation.residual.replace(Dirac, lambda *_: sympy.S.Zero)
        moving = (Sign(level) for level in equation.rewritten(regular).moving) if equation.moving else ()
        parts = (*fluxes(regular, name, problem.coordinates), *moving)
        switched += [switches(part, name, ends, problem.values) for part in parts]
    others = np.concatenate(switched)
    return merged(np.concatenate([*struck, others[(ends[0] < others) & (others < ends[1])]]), ends)


def shift(problem: Problem, axis: int, relations: Iterable[Relation]) -> sympy.Expr:
    """See `drift`, for the switches of these relations."""
    name = problem.coordinates[axis]
    moving = {own for r in relations for own in r.moving if is_along(own, name, problem.coordinates)}
    return drift(moving, name, problem.domain[name])


def event_parameters(problem: Problem) -> list[str]:
    """The unknowns that set the position of a switch or an impulse."""
    names = {s.name for relation in problem.relations for own in relation.moving for s in own.free_symbols}
    return [name for name in problem.unknowns if name in names]


def _refuse_moving(problem: Problem, relation: Relation, level: sympy.Expr) -> None:
    """The slope by an unknown would miss the movement."""
    name = next(name for name in problem.unknowns if name in (s.name for s in level.free_symbols))
    raise not_built(
        f"A switch that moves with {name} as in {quoted(relation.text)}",
        "Write it as a smooth step with tanh, or with min and max.",
    )


def check_moving(problem: Problem) -> None:
    """A switch may follow a field, or move along one coordinate: in a condition, that must be time."""
    for relation in problem.relations:
        allowed = [name for name in problem.coordinates if relation.place is None or name == "t"]
        struck = {atom.args[0] - atom.args[1] for atom in relation.residual.atoms(Dirac)}
        for level in moving_alone(problem, relation) - struck:
            if not slots_of(level) and not any(
                is_along(level, name, problem.coordinates) for name in allowed
            ):
                _refuse_moving(problem, relation, level)


def moving_alone(problem: Problem, relation: Relation) -> set[sympy.Expr]:
    """Its moving switches, but for those of a material that meets its face or lies behind it."""
    if not relation.face:
        return relation.moving
    across, names = problem.coordinates[relation.face.axis], problem.coordinates
    shared = {own for equation in problem.equations for own in equation.moving if across != "t"}
    return {own for own in relation.moving - shared if not is_along(own, across, names)}


def is_plain(problem: Problem) -> bool:
    """Whether smooth fields on one box can meet it, and its data are values with a noise of their own."""
    is_local = all(isinstance(own, Formula) for own in problem.quantities.values())
    is_split = any(len(breaks(problem, axis, bool)) for axis in range(len(problem.coordinates)))
    is_struck = any(own.residual.has(Dirac) for own in problem.relations)
    return (
        is_local
        and not problem.functions
        and not (
            is_split
            or is_struck
            or event_parameters(problem)
            or problem.holes
            or problem.noises
            or problem.has_experiments
        )
    )
