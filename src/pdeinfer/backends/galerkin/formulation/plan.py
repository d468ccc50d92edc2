"""How to discretise a problem, read from the form of its equations; or why the solver does not apply.

Each equation is paired with a field, and tested with functions like that field's. Each condition on a face
takes the place of one of those functions, so any expression can be a condition and no weak form is needed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.galerkin.formulation.coupling import Coupling
from pdeinfer.backends.galerkin.formulation.ramps import Ramp
from pdeinfer.errors import quoted
from pdeinfer.model import Face, Formula, Problem, Relation, Slot
from pdeinfer.model.analysis.completeness import is_complete, open_axes, total_order
from pdeinfer.model.analysis.interfaces import oblique_interface
from pdeinfer.model.analysis.structure import fields_up_to_a_constant, stored_on_faces
from pdeinfer.model.symbolic.symbols import partial

# Scores for pairing a field with an equation,
_APPEARS_IN_EQUATION = 0.1
_PER_TIME_DERIVATIVE = 100
# and a condition with a field.
_APPEARS_IN_CONDITION = 10
_WRONG_SIDE = -1e6


@dataclass(frozen=True)
class Testing:
    """How the test functions of one equation make room for the conditions along one axis."""

    # For each end, the derivatives that vanish there: Galerkin's choice, which keeps the energy.
    vanishing: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())
    # Or else they are derivatives of this order of the trial functions, wherever the conditions stand.
    lowered: int = 0


@dataclass(frozen=True)
class Plan:
    """Axes, fields and relations are given by their indices in the problem."""

    time: int | None  # the axis that is marched
    space: tuple[int, ...]  # the other axes
    equations: tuple[int, ...]  # for each field
    multipliers: tuple[int, ...]  # fields, such as a pressure, that enforce an equation which lacks them
    up_to_a_constant: tuple[int, ...]  # fields that are defined only up to a constant
    state_slots: tuple[Slot, ...]  # the derivatives in time that a step hands to the next
    initial_conditions: tuple[int, ...]  # the relations that set those
    stored_on_faces: list[tuple[Face, Slot]]  # those of them that a face holds apart from the interior
    condition_fields: dict[int, int]  # for each boundary condition, the field whose test function it replaces
    testing: dict[tuple[int, int], Testing]  # by field and axis
    formulas: tuple[Formula, ...]  # for each relation, what is to vanish
    ramps: tuple[tuple[Ramp, ...], ...]  # in each of those
    coupling: Coupling

    @classmethod
    def of(cls, problem: Problem) -> "Plan":
        _check_applies(problem)
        time = _marched_axis(problem)
        space = tuple(axis for axis in range(len(problem.coordinates)) if axis != time)
        equations = _pair_equations(problem, time)
        field_equations = [problem.equations[index].formula for index in equations]
        multipliers = tuple(
            field for field, formula in enumerate(field_equations) if field not in _fields_in(formula)
        )

        condition_fields: dict[int, int] = {}
        testing = {}
        for axis in space:
            assigned = _assign_conditions(problem, field_equations, multipliers, axis)
            condition_fields |= assigned
            testings = _testings(problem, field_equations, multipliers, assigned, axis, time)
            for field, field_testing in enumerate(testings):
                testing[field, axis] = field_testing

        state_slots = _state_slots(problem, time)
        up_to_a_constant = fields_up_to_a_constant(problem) if space else ()
        coupling = Coupling(problem, time, multipliers)
        prepared = []
        for index, relation in enumerate(problem.relations):
            formula = relation.formula
            if index in condition_fields:
                formula = _as_traction(relation, condition_fields[index], field_equations, multipliers)
            prepared.append(coupling.prepared(formula, relation, f"relation {index}"))
        formulas, ramps = zip(*prepared, strict=True)
        return cls(
            time=time,
            space=space,
            equations=equations,
            multipliers=multipliers,
            up_to_a_constant=up_to_a_constant,
            state_slots=state_slots,
            initial_conditions=_initial_conditions(problem, time, state_slots),
            stored_on_faces=[] if time is None else stored_on_faces(problem),
            condition_fields=condition_fields,
            testing=testing,
            formulas=formulas,
            ramps=ramps,
            coupling=coupling,
        )

    def time_order(self, slot: Slot) -> int:
        """Return the order of a slot's derivative along the marched axis."""
        return 0 if self.time is None else slot.orders[self.time]


def _check_applies(problem: Problem) -> None:
    if not problem.domain.is_box:
        shape = "a hole" if problem.holes else "a geometry or named parts"
        raise NotApplicable(f"the domain has {shape}, and its meshes fill a box")
    if interface := oblique_interface(problem):
        raise NotApplicable(f"its grids cannot follow {interface}")
    if len(problem.equations) != len(problem.fields):
        raise NotApplicable(
            f"it needs one equation per field, not {len(problem.equations)} for {len(problem.fields)}"
        )
    if not is_complete(problem):
        axes = " and ".join(problem.coordinates[axis] for axis in open_axes(problem))
        raise NotApplicable(f"conditions are missing along {axes}" if axes else "a field has no equation")


def _fields_in(formula: Formula) -> set[int]:
    return {slot.field for slot in formula.slots}


def _as_traction(
    condition: Relation, velocity: int, field_equations: Sequence[Formula], multipliers: tuple[int, ...]
) -> Formula:
    """Add the viscosity times the divergence to a condition that gives the pressure alone.

    That adds zero, but it involves the velocity whose test function the condition replaces. Any other
    condition stays as it is.
    """
    assert condition.face
    formula = condition.formula
    pressure, *others = formula.slots
    if others or pressure.field not in multipliers or any(pressure.orders):
        return formula
    axis = condition.face.axis
    momentum = field_equations[velocity].expression
    continuity = field_equations[pressure.field].expression
    velocity_gradient = Slot(velocity, pressure.orders).derivative(axis)
    viscous_coefficient = partial(momentum, velocity_gradient.derivative(axis).symbol)
    pressure_coefficient = partial(momentum, pressure.derivative(axis).symbol)
    divisor = pressure_coefficient * partial(continuity, velocity_gradient.symbol)
    if divisor.is_zero:
        raise NotApplicable(f"{quoted(condition.text)} stands in for a velocity along the face")
    added = formula.partials[0] * viscous_coefficient / divisor * continuity
    return Formula(formula.expression + added, condition.coordinates)


def _marched_axis(problem: Problem) -> int | None:
    """Return the axis of time, or of a sole coordinate that has all its conditions at the start.

    With a condition at its end, time is solved as space.
    """
    names = problem.coordinates
    faces = [condition.face for condition in problem.conditions]
    axis = names.index("t") if "t" in names else 0
    if names[axis] in problem.periodic or Face(axis, 1) in faces:
        return None
    if "t" in names:
        return axis
    is_initial_value_problem = len(names) == 1 and len(faces) >= len(_state_slots(problem, axis))
    return axis if is_initial_value_problem else None


def _state_slots(problem: Problem, time: int | None) -> tuple[Slot, ...]:
    """Return each field's time derivatives below the highest that the relations have."""
    if time is None:
        return ()
    marched = [r.formula for r in problem.relations if not r.face or r.face.axis != time]
    slots = []
    for field in range(len(problem.fields)):
        for order in range(max(formula.order(time, field) for formula in marched)):
            orders = [0] * len(problem.coordinates)
            orders[time] = order
            slots.append(Slot(field, tuple(orders)))
    return tuple(slots)


def _initial_conditions(problem: Problem, time: int | None, state_slots: tuple[Slot, ...]) -> tuple[int, ...]:
    """Return the relations that set the initial state.

    One for an algebraic field, such as a pressure, follows from the others and is passed over.
    """
    differential_fields = {slot.field for slot in state_slots}
    indices = []
    for index, relation in enumerate(problem.relations):
        is_at_start = relation.face and relation.face.axis == time
        if is_at_start and differential_fields & _fields_in(relation.formula):
            if not set(relation.formula.slots) <= set(state_slots):
                raise NotApplicable(f"{quoted(relation.text)} does not give the starting values outright")
            indices.append(index)
    if len(indices) != len(state_slots):
        raise NotApplicable(f"it needs {len(state_slots)} conditions at the start, and has {len(indices)}")
    return tuple(indices)


def _pair_equations(problem: Problem, time: int | None) -> tuple[int, ...]:
    """Give each field the equation with its rate, or else its highest derivative, by linear assignment."""
    scores = np.zeros((len(problem.fields), len(problem.equations)))
    for index, equation in enumerate(problem.equations):
        for field, orders in equation.formula.slots:
            score = _APPEARS_IN_EQUATION + sum(orders) ** 2
            if time is not None:
                score += _PER_TIME_DERIVATIVE * orders[time]
            scores[field, index] = max(scores[field, index], score)
    _, equations = linear_sum_assignment(scores, maximize=True)
    return tuple(equations.tolist())


def _assign_conditions(
    problem: Problem, field_equations: Sequence[Formula], multipliers: tuple[int, ...], axis: int
) -> dict[int, int]:
    """Give each condition on an axis to a field, by linear assignment that favours high derivatives."""
    sides = {
        index: relation.face.side
        for index, relation in enumerate(problem.relations)
        if relation.face and relation.face.axis == axis
    }
    vacancies = _vacancies(_orders(field_equations, axis), multipliers, len(sides))
    scores = np.zeros((len(sides), len(vacancies)))
    for row, (index, side) in enumerate(sides.items()):
        formula = problem.relations[index].formula
        for column, (field, vacant_side) in enumerate(vacancies):
            if vacant_side not in (None, side):
                scores[row, column] = _WRONG_SIDE
            elif field in _fields_in(formula):
                scores[row, column] = _APPEARS_IN_CONDITION + formula.order(axis, field)
    rows, columns = linear_sum_assignment(scores, maximize=True)
    has_room = min(len(rows), total_order(problem, axis)) >= len(sides)
    if not has_room or np.any(scores[rows, columns] == _WRONG_SIDE):
        raise NotApplicable(
            f"there are more conditions along {problem.coordinates[axis]} than the equations allow"
        )
    return {index: vacancies[column][0] for index, column in zip(sides, columns, strict=True)}


def _orders(field_equations: Sequence[Formula], axis: int) -> list[int]:
    """Return the order along an axis of each field in the equation that it is paired with."""
    return [formula.order(axis, field) for field, formula in enumerate(field_equations)]


def _vacancies(
    orders: list[int], multipliers: tuple[int, ...], condition_count: int
) -> list[tuple[int, int | None]]:
    """List the test functions that a condition may replace, as a field and a side (None for either)."""
    vacancies: list[tuple[int, int | None]] = []
    for field, order in enumerate(orders):
        if sum(orders) == condition_count:
            vacancies += [(field, None)] * order
        elif field not in multipliers:
            per_side = max((order + 1) // 2, 1)
            vacancies += [(field, 0), (field, 1)] * per_side
    return vacancies


def _testings(
    problem: Problem,
    field_equations: Sequence[Formula],
    multipliers: tuple[int, ...],
    condition_fields: dict[int, int],
    axis: int,
    time: int | None,
) -> list[Testing]:
    """Choose each field's test functions along an axis: Galerkin's if they suit, and else lowered ones.

    They suit if each condition involves its field, and each field has as many conditions at one end as at
    the other or is advected. Lowered ones need exactly as many conditions as the orders add up to.
    """
    orders = _orders(field_equations, axis)
    suits_galerkin = bool(multipliers) or all(
        field in _fields_in(problem.relations[index].formula) for index, field in condition_fields.items()
    )
    galerkin = []
    for field, order in enumerate(orders):
        conditions = [problem.relations[index] for index, other in condition_fields.items() if other == field]
        lower, upper = _vanishing_orders(conditions, field, axis)
        galerkin.append(Testing((lower, upper)))
        is_advected = order == 1 and time is not None and field_equations[field].order(time, field) > 0
        if len(lower) != len(upper) and not is_advected:
            suits_galerkin = False
    if suits_galerkin or sum(orders) != len(condition_fields):
        return galerkin
    return [Testing(lowered=order) for order in orders]


def _vanishing_orders(
    conditions: Sequence[Relation], field: int, axis: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return, for each end, the order of each of a field's conditions. A repeat takes a free order."""
    by_side: tuple[list[int], list[int]] = ([], [])
    for condition in conditions:
        assert condition.face
        taken = by_side[condition.face.side]
        order = max((slot.orders[axis] for slot in condition.formula.slots if slot.field == field), default=1)
        if order in taken:
            order = min(set(range(len(taken) + 1)) - set(taken))
        taken.append(order)
    return tuple(by_side[0]), tuple(by_side[1])
