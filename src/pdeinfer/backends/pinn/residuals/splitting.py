"""Where the network is split, and the relations that join its pieces."""

from dataclasses import replace

import numpy as np
import sympy

from pdeinfer.backends.pinn.representation.axis import Axis
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.residuals.wells import is_well, rims
from pdeinfer.errors import InputError, quoted
from pdeinfer.model import Formula, Interfaces, Problem, Relation
from pdeinfer.model.analysis.interfaces import breaks, jump_conditions_of, moving_alone, shift
from pdeinfer.model.symbolic.composite import Beside, Composite
from pdeinfer.model.symbolic.jump_conditions import carried, impulses
from pdeinfer.model.symbolic.switches import bends, inner, merged
from pdeinfer.model.symbolic.symbols import Dirac, hair, is_slot
from pdeinfer.model.symbolic.tables import Lookup

# By the number of coordinates. Beyond them, a switch that leaves the slopes continuous gets no cut.
_MOST_CUTS = (60, 16, 6, 2)
_MOST_BENDS = (15, 6, 2, 0)
_BENT = 3e-3  # as a share of a table's range
_ROUNDING = 0.015  # the same, for the half-width of the chord that stands for the slope of a curve
_MOST_STEPS = 4  # with so few cuts, each has an input of its own


def _is_lone(factors: frozenset[Dirac]) -> bool:
    return len(factors) == 1


def _needed(problem: Problem, index: int) -> np.ndarray:
    found, name = breaks(problem, index, _is_lone), problem.coordinates[index]
    return found[found < problem.domain[name][1]] if name == "t" else found


def cuts(problem: Problem, index: int) -> tuple[float, ...]:
    name, size = problem.coordinates[index], len(problem.coordinates) - 1
    if name in problem.periodic:
        return ()
    ends, residuals = problem.domain[name], sympy.Tuple(*(e.residual for e in problem.equations))
    found = _needed(problem, index)[: _MOST_CUTS[size]]
    switches = np.array([at for equation in problem.equations for at in equation.switches[index]])
    bent = inner(bends(residuals, name, _BENT, _MOST_BENDS[size] + 1), ends)
    for more in (switches, bent if len(bent) <= _MOST_BENDS[size] else ()):
        joined = merged(np.append(found, more), ends)
        found = joined if len(joined) <= _MOST_CUTS[size] else found
    return tuple(np.minimum(found, ends[1] - hair(ends) / 2).tolist())


def cut(axis: Axis, at: tuple[float, ...]) -> Axis:
    return replace(axis, cuts=at, kinks=tuple((x, 0) for x in at) if len(at) <= _MOST_STEPS else ())


def recut(network: Network, problem: Problem) -> Network | None:
    """With its pieces stretched to where the unknowns put the switches. None if their number has changed."""
    frame = network.frame
    for index, axis in enumerate(frame.axes):
        if len(at := cuts(problem, index)) != len(axis.cuts):
            return None
        frame = frame.with_axis(index, cut(axis, at)) if at else frame
    return replace(network, frame=frame)


def constraints(problem: Problem) -> list[Relation]:
    """The problem's relations, and then those around its wells and across its seams."""
    found, names = [*map(_rounded, problem.relations), *rims(problem)], problem.coordinates
    for index, name in enumerate(names):
        step, moved = hair(problem.domain[name]), shift(problem, index, problem.equations)
        for joint in jump_conditions_of(problem, index, _is_lone) if cuts(problem, index) else ():
            sides = ((joint.after, step), (joint.before + joint.source, -step))
            parts = [
                (Formula(carried(side, moved, name, names), names), Beside(index, gap)) for side, gap in sides
            ]
            own = joint.after + joint.source
            relation = Relation(
                joint.text,
                own,
                problem.domain,
                Interfaces(index),
                Formula(own, names),
                Composite.sum(parts, names),
            )
            found.append(relation.at(problem.values))
    return found


def _rounded(relation: Relation) -> Relation:
    """A curve's slope jumps at each row. A residual that jumped with it would stall the descent."""
    formula, chords = relation.formula, {}
    for node in formula.expression.atoms(Lookup):
        if sum(node.orders) == 1 and is_slot(field := node.args[axis := node.orders.index(1)]):
            low, high = node.table.knots[axis][[0, -1]]
            step, value = _ROUNDING * (high - low), node.table.function((0,) * len(node.orders))(*node.args)
            middle = sympy.Max(sympy.Min(field, high - step, evaluate=False), low + step, evaluate=False)
            ahead, behind = (value.xreplace({field: middle + gap}) for gap in (step, -step))
            chords[node] = (ahead - behind) / (2 * step)
    if not chords:
        return relation
    return replace(
        relation, formula=Formula(formula.expression.xreplace(chords), relation.coordinates, formula.values)
    )


def check(problem: Problem) -> None:
    """Refuse what a network could only smear."""
    for relation in problem.relations:
        peaks = (
            own
            for own in impulses(relation.residual)
            if relation.place or not (_is_lone(own) or is_well(problem, own))
        )
        if any(peaks):
            raise InputError(f"a network cannot hold the infinite peak in {quoted(relation.text)}.")
        if relation.place and moving_alone(problem, relation):
            raise InputError(f"a network cannot follow the switch that moves in {quoted(relation.text)}.")
    for index, name in enumerate(problem.coordinates):
        most = _MOST_CUTS[len(problem.coordinates) - 1] * (name not in problem.periodic)
        if (count := len(_needed(problem, index))) > most:
            raise InputError(
                f"a network can be split {most} times along {name}, which has {count} jumps or impulses."
            )
