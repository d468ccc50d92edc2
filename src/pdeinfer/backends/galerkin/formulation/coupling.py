"""The formulas that the solver needs beside the relations: at interfaces, impulses and moving switches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import sympy
from scipy.optimize import linear_sum_assignment

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.galerkin.formulation.impulses import jump_on_face, on_nodes, points_of
from pdeinfer.backends.galerkin.formulation.ramps import Ramp, with_ramps
from pdeinfer.model import Event, Face, Formula, Problem, Relation, Slot
from pdeinfer.model.analysis.interfaces import breaks, event_parameters, jump_conditions_of, shift
from pdeinfer.model.events import positions
from pdeinfer.model.symbolic import symbols
from pdeinfer.model.symbolic.jump_conditions import impulses, shifted_side
from pdeinfer.model.symbolic.switches import inner, merged
from pdeinfer.model.symbolic.symbols import Differential, Dirac, symbol


@dataclass(frozen=True)
class Sides:
    """A jump condition: `before`, just short of an interface, plus `after`, just past it, is zero."""

    before: Formula
    after: Formula
    field: int = 0  # whose functions test it along the interface


def shift_derivative_name(unknown: str) -> str:
    """Return what the formulas call the derivative of the last switch's time by an unknown."""
    return f"{unknown} speed"


class Coupling:
    """The jump conditions that join the solution across interfaces in space and impulses in time."""

    def __init__(self, problem: Problem, time: int | None, multipliers: tuple[int, ...]) -> None:
        self._problem = problem
        self._time = time
        self._multipliers = multipliers
        self.points = points_of(problem, time)
        # After a switch that moves, sensitivities are taken at a fixed time since then, where they do not
        # jump. This is how far the switch moves.
        time_shift = sympy.S.Zero if time is None else shift(problem, time, problem.relations)
        self.time_shift = Formula(time_shift, problem.coordinates)
        # The jump conditions along each axis that has an interface, or may come to have one.
        self.sides = {
            axis: self._jump_conditions(axis)
            for axis in range(len(problem.coordinates))
            if len(self.breaks(problem, axis)) or shift(problem, axis, problem.equations) != 0
        }
        self.event_parameters = event_parameters(problem)
        # The jumps of what faces store, and the impulses that cause them.
        self.face_jumps: dict[tuple[Face, Slot], Formula] = {}
        self._face_impulses: list[Event] = []
        for condition in problem.conditions:
            if condition.face and (jump := jump_on_face(condition)):
                if time is None:
                    raise NotApplicable(
                        "an impulse on a face with storage needs conditions at the start alone"
                    )
                slot, size = jump
                self.face_jumps[condition.face, slot] = self._formula(size)
                self._face_impulses += [event for event in condition.events if event.impulse]

    def jump_times(self, problem: Problem) -> np.ndarray:
        """Return the times at which the state jumps, with the unknowns as they are in `problem`."""
        assert self._time is not None
        name, ends = list(problem.domain.items())[self._time]
        times = positions(self._face_impulses, name, ends, problem.values)
        if self._time in self.sides:
            times = merged(np.append(times, self.breaks(problem, self._time)), ends)
        return times[times < ends[1]]

    def breaks(self, problem: Problem, axis: int) -> np.ndarray:
        """Return the interfaces along an axis, with the unknowns as they are in `problem`.

        In time, an impulse may be at the very start.
        """
        interfaces = breaks(problem, axis, partial(self._is_interface, axis))
        ends = list(problem.domain.values())[axis]
        if axis == self._time:
            return interfaces[interfaces < ends[1]]
        return inner(interfaces, ends)

    def order(self, field: int, axis: int) -> int:
        """Return how many jump conditions a field needs at each interface."""
        if field in self._multipliers:
            return 0
        return max(equation.formula.order(axis, field) for equation in self._problem.equations)

    def prepared(self, formula: Formula, relation: Relation, label: str) -> tuple[Formula, tuple[Ramp, ...]]:
        """Add a relation's point sources to its formula, and regularise switches that follow a field."""
        # Only an equation has interfaces. In a condition, every impulse is a point source.
        axes = range(len(relation.coordinates)) if relation.place is None else ()
        sources = [
            strength * sympy.Mul(*factors)
            for factors, strength in impulses(relation.residual).items()
            if not any(self._is_interface(axis, factors) for axis in axes)
        ]
        expression = formula.expression
        ramps: tuple[Ramp, ...] = ()
        is_initial_condition = relation.face and relation.face.axis == self._time
        if not is_initial_condition:
            expression, ramps = with_ramps(expression, relation.coordinates, label)
        return self._formula(expression + sympy.Add(*sources)), ramps

    def _is_interface(self, axis: int, factors: frozenset[Dirac]) -> bool:
        """Return whether a product of `dirac` factors becomes a jump condition along this axis."""
        name = self._problem.coordinates[axis]
        if axis == self._time:
            return any(factor.args[0].name == name for factor in factors)
        if len(factors) > 1 or name in self._problem.periodic:
            return False
        (factor,) = factors
        coordinate, position = factor.args
        if coordinate.name != name:
            return False
        if not position.is_number:
            return True
        return len(inner(np.array([float(position)]), self._problem.domain[name])) > 0

    def _formula(self, expression: sympy.Expr) -> Formula:
        """Put each `dirac` on the nodes, and let time shift with the last switch."""
        coordinates = self._problem.coordinates
        expression = symbols.expand(on_nodes(expression, self.points), coordinates)
        if self._time is not None and self.time_shift.unknowns:
            shifts = [
                Differential(symbol(name)) * symbol(shift_derivative_name(name))
                for name in self.time_shift.unknowns
            ]
            expression += sympy.Add(*shifts) * symbols.partial(expression, symbol(coordinates[self._time]))
        return Formula(expression, coordinates)

    def _jump_conditions(self, axis: int) -> tuple[Sides, ...]:
        problem = self._problem
        name = problem.coordinates[axis]
        if name in problem.periodic:
            if len(self.breaks(problem, axis)):
                raise NotApplicable(f"its Fourier series along {name} cannot hold a jump")
            return ()
        displacement = sympy.S.Zero if axis == self._time else shift(problem, axis, problem.equations)

        def on_interface(side: sympy.Expr) -> Formula:
            return self._formula(shifted_side(side, displacement, name, problem.coordinates))

        conditions = jump_conditions_of(problem, axis, partial(self._is_interface, axis))
        befores = [on_interface(condition.before + condition.source) for condition in conditions]
        afters = [on_interface(condition.after) for condition in conditions]
        slots = [symbols.slots_of(condition.after) for condition in conditions]
        if axis == self._time:
            _check_solvable_pointwise(slots, axis)
            return tuple(map(Sides, befores, afters))
        return tuple(map(Sides, befores, afters, self._assign_fields(slots, axis)))

    def _assign_fields(self, slots_by_condition: Sequence[Sequence[Slot]], axis: int) -> list[int]:
        """Match each jump condition with a field that needs one, preferring its highest derivative."""
        problem = self._problem
        vacancies = [field for field in range(len(problem.fields)) for _ in range(self.order(field, axis))]
        if len(vacancies) != len(slots_by_condition):
            raise NotApplicable(
                f"it needs {len(vacancies)} relations across a jump in {problem.coordinates[axis]}, "
                f"and has {len(slots_by_condition)}"
            )
        if not vacancies:
            return []
        scores = np.zeros((len(vacancies), len(vacancies)))
        for row, slots in enumerate(slots_by_condition):
            for column, field in enumerate(vacancies):
                orders = [slot.orders[axis] for slot in slots if slot.field == field]
                if orders:
                    scores[row, column] = 1 + max(orders)
        _, columns = linear_sum_assignment(scores, maximize=True)
        return [vacancies[column] for column in columns]


def _check_solvable_pointwise(slots_by_condition: Sequence[Sequence[Slot]], time: int) -> None:
    """Require one jump condition for each value that jumps in time, and no derivative in space of those."""
    jumping = {slot for slots in slots_by_condition for slot in slots}
    has_space_derivative = any(sum(slot.orders) != slot.orders[time] for slot in jumping)
    if len(jumping) != len(slots_by_condition) or has_space_derivative:
        raise NotApplicable("the equations do not give the values after an impulse outright")
