"""The formulas that the solver needs beside the relations: on seams, at impulses, and for moving switches."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import sympy
from scipy.optimize import linear_sum_assignment

from pdeinfer.backends.galerkin.formulation.impulses import NotApplicable, on_nodes, points_of
from pdeinfer.backends.galerkin.formulation.ramps import Ramp, with_ramps
from pdeinfer.model import Formula, Problem, Relation, Slot
from pdeinfer.model.analysis.interfaces import breaks, event_parameters, jump_conditions_of, shift
from pdeinfer.model.symbolic import symbols
from pdeinfer.model.symbolic.jump_conditions import carried, impulses
from pdeinfer.model.symbolic.switches import inner
from pdeinfer.model.symbolic.symbols import Dirac, Still, symbol


@dataclass(frozen=True)
class Sides:
    """A joint, whose two formulas sum to zero."""

    before: Formula
    after: Formula
    owner: int = 0  # the field whose functions test it along the seam


def speed(name: str) -> str:
    """What the formulas call the slope, by an unknown, of the time of the last switch."""
    return f"{name} speed"


class Joining:
    def __init__(self, problem: Problem, time: int | None, multipliers: tuple[int, ...]) -> None:
        self._problem, self._time, self._multipliers = problem, time, multipliers
        self.points, names = points_of(problem, time), problem.coordinates
        # After a switch that moves, slopes are taken at a fixed time since then, where they do not jump.
        self.delay = Formula(sympy.S.Zero if time is None else shift(problem, time, problem.relations), names)
        self.sides = {
            axis: self._sides(axis)
            for axis in range(len(names))
            if len(self.breaks(problem, axis)) or shift(problem, axis, problem.equations) != 0
        }
        self.event_parameters = event_parameters(problem)

    def breaks(self, problem: Problem, axis: int) -> np.ndarray:
        """With the unknowns as they are in `problem`. In time, an impulse may be at the very start."""
        found, ends = breaks(problem, axis, partial(self._takes, axis)), list(problem.domain.values())[axis]
        return found[found < ends[1]] if axis == self._time else inner(found, ends)

    def order(self, field: int, axis: int) -> int:
        """How many joints a field needs on each seam."""
        orders = (equation.formula.order(axis, field) for equation in self._problem.equations)
        return 0 if field in self._multipliers else max(orders)

    def loaded(self, formula: Formula, relation: Relation, label: str) -> tuple[Formula, tuple[Ramp, ...]]:
        """With the impulses that no seam takes, and a ramp for each switch that follows a field."""
        axes = range(len(relation.coordinates) * (relation.place is None))
        loads = (
            strength * sympy.Mul(*factors)
            for factors, strength in impulses(relation.residual).items()
            if not any(self._takes(axis, factors) for axis in axes)
        )
        expression, ramps = formula.expression, tuple[Ramp, ...]()
        if not relation.face or relation.face.axis != self._time:
            expression, ramps = with_ramps(expression, relation.coordinates, label)
        return self._formula(expression + sympy.Add(*loads)), ramps

    def _takes(self, axis: int, factors: frozenset[Dirac]) -> bool:
        name, (first, *others) = self._problem.coordinates[axis], factors
        if axis == self._time:
            return any(factor.args[0].name == name for factor in factors)
        ends, (coordinate, position) = self._problem.domain[name], first.args
        is_inside = not position.is_number or len(inner(np.array([float(position)]), ends))
        return bool(
            not others and coordinate.name == name and is_inside and name not in self._problem.periodic
        )

    def _formula(self, expression: sympy.Expr) -> Formula:
        names = self._problem.coordinates
        expression = symbols.expand(on_nodes(expression, self.points), names)
        if self._time is not None and self.delay.unknowns:
            later = sympy.Add(*(Still(symbol(name)) * symbol(speed(name)) for name in self.delay.unknowns))
            expression += later * symbols.partial(expression, symbol(names[self._time]))
        return Formula(expression, names)

    def _sides(self, axis: int) -> tuple[Sides, ...]:
        problem, name = self._problem, self._problem.coordinates[axis]
        if name in problem.periodic:
            if len(self.breaks(problem, axis)):
                raise NotApplicable(f"its waves along {name} cannot hold a jump")
            return ()
        moved = sympy.S.Zero if axis == self._time else shift(problem, axis, problem.equations)
        found = jump_conditions_of(problem, axis, partial(self._takes, axis))
        pairs = [
            [
                self._formula(carried(side, moved, name, problem.coordinates))
                for side in (j.before + j.source, j.after)
            ]
            for j in found
        ]
        slots = [symbols.slots_of(joint.after) for joint in found]
        if axis == self._time:
            jumping = set[Slot]().union(*slots)
            if len(jumping) != len(found) or any(sum(slot.orders) != slot.orders[axis] for slot in jumping):
                raise NotApplicable("the equations do not give the values after an impulse outright")
            return tuple(Sides(*pair) for pair in pairs)  # type: ignore[arg-type]
        seats = [field for field in range(len(problem.fields)) for _ in range(self.order(field, axis))]
        if len(seats) != len(found):
            raise NotApplicable(
                f"it needs {len(seats)} relations across a jump in {name}, and has {len(found)}"
            )
        scores = [
            [max((1 + s.orders[axis] for s in own if s.field == f), default=0) for f in seats]
            for own in slots
        ]
        owners = linear_sum_assignment(scores, maximize=True)[1] if seats else ()
        return tuple(Sides(before, after, seats[k]) for (before, after), k in zip(pairs, owners, strict=True))
