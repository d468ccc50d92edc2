"""How to discretise a problem, read from the form of its equations; or why the solver does not apply.

Each equation is paired with a field, and tested with functions like that field's. Each condition on a face
takes the place of one of those functions, so any expression can be a condition and no weak form is needed.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from pdeinfer.backends.galerkin.formulation.coupling import Joining
from pdeinfer.backends.galerkin.formulation.impulses import NotApplicable
from pdeinfer.backends.galerkin.formulation.ramps import Ramp
from pdeinfer.errors import quoted
from pdeinfer.model import Face, Formula, Problem, Relation, Slot
from pdeinfer.model.analysis.completeness import is_complete, open_axes, total_order
from pdeinfer.model.analysis.structure import floating_fields, stored_on_faces
from pdeinfer.model.symbolic.symbols import partial


@dataclass(frozen=True)
class Testing:
    """How the test functions of one equation make room for the conditions along one axis."""

    # For each end, the derivatives that vanish there: Galerkin's choice, which keeps the energy.
    vanishing: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())
    # Or else they are derivatives of this order of the trial functions, wherever the conditions stand.
    lowered: int = 0


@dataclass(frozen=True)
class Plan:
    time: int | None  # the axis that is marched
    space: tuple[int, ...]
    equations: tuple[int, ...]  # for each field
    multipliers: tuple[int, ...]  # fields, such as a pressure, that enforce an equation which lacks them
    floating: tuple[int, ...]
    memory: tuple[Slot, ...]  # the derivatives in time that a step hands to the next
    starts: tuple[int, ...]  # the relations that set those
    stored: list[tuple[Face, Slot]]  # those of them that a face remembers apart from the interior
    owners: dict[int, int]  # for each relation on a face in space, the field whose test function it takes
    testing: dict[tuple[int, int], Testing]  # by field and axis
    formulas: tuple[Formula, ...]  # for each relation, what is to vanish
    ramps: tuple[tuple[Ramp, ...], ...]  # in each of those
    joining: Joining

    @classmethod
    def of(cls, problem: Problem) -> "Plan":
        if problem.holes:
            raise NotApplicable("the domain has a hole, and its meshes fill a box")
        if len(problem.equations) != len(problem.fields):
            raise NotApplicable(
                f"it needs one equation per field, not {len(problem.equations)} for {len(problem.fields)}"
            )
        if not is_complete(problem):
            along = " and ".join(problem.coordinates[axis] for axis in open_axes(problem))
            raise NotApplicable(
                f"conditions are missing along {along}" if along else "a field has no equation"
            )
        time = _marched_axis(problem)
        space = tuple(axis for axis in range(len(problem.coordinates)) if axis != time)
        equations = _pairing(problem, time)
        own = [problem.equations[index].formula for index in equations]
        multipliers = tuple(f for f, formula in enumerate(own) if all(s.field != f for s in formula.slots))
        owners, testing = dict[int, int](), dict[tuple[int, int], Testing]()
        for axis in space:
            seated, tests = _seating(problem, own, multipliers, axis, time)
            owners |= seated
            testing |= {(field, axis): test for field, test in enumerate(tests)}
        memory = _memory(problem, time)
        floating = floating_fields(problem) if space else ()
        joining = Joining(problem, time, multipliers)
        loaded = []
        for index, relation in enumerate(problem.relations):
            formula = relation.formula
            if index in owners:
                formula = _as_traction(relation, owners[index], own, multipliers)
            loaded.append(joining.loaded(formula, relation, f"relation {index}"))
        formulas, ramps = zip(*loaded, strict=True)
        return cls(
            time,
            space,
            equations,
            multipliers,
            floating,
            memory,
            _starts(problem, time, memory),
            [] if time is None else stored_on_faces(problem),
            owners,
            testing,
            formulas,
            ramps,
            joining,
        )


def _as_traction(
    condition: Relation, owner: int, own: list[Formula], multipliers: tuple[int, ...]
) -> Formula:
    """A given pressure, plus the viscosity times the divergence. That adds zero but involves the velocity."""
    assert condition.face
    formula, (pressure, *others) = condition.formula, condition.formula.slots
    if others or pressure.field not in multipliers or any(pressure.orders):
        return formula
    axis, constraint = condition.face.axis, own[pressure.field]
    slope = Slot(owner, pressure.orders).derivative(axis)
    viscous, pushing = (partial(own[owner].expression, s.derivative(axis).symbol) for s in (slope, pressure))
    divisor = pushing * partial(constraint.expression, slope.symbol)
    if divisor.is_zero:
        raise NotApplicable(f"{quoted(condition.text)} stands in for a velocity along the face")
    added = formula.partials[0] * viscous / divisor * constraint.expression
    return Formula(formula.expression + added, condition.coordinates)


def _marched_axis(problem: Problem) -> int | None:
    """Time, or a sole coordinate that acts like it. With a condition at its end, time is solved as space."""
    faces, names = [condition.face for condition in problem.conditions], problem.coordinates
    axis = names.index("t") if "t" in names else 0
    if names[axis] in problem.periodic or Face(axis, 1) in faces:
        return None
    return axis if "t" in names or (len(names) == 1 and len(faces) >= len(_memory(problem, 0))) else None


def _memory(problem: Problem, time: int | None) -> tuple[Slot, ...]:
    if time is None:
        return ()
    marched = [r.formula for r in problem.relations if not r.face or r.face.axis != time]
    return tuple(
        Slot(field, tuple(order * (axis == time) for axis in range(len(problem.coordinates))))
        for field in range(len(problem.fields))
        for order in range(max(formula.order(time, field) for formula in marched))
    )


def _starts(problem: Problem, time: int | None, memory: tuple[Slot, ...]) -> tuple[int, ...]:
    """A start for a field with no memory, such as a pressure, follows from the others and is passed over."""
    starts, remembered = [], {slot.field for slot in memory}
    for index, relation in enumerate(problem.relations):
        slots = relation.formula.slots
        if relation.face and relation.face.axis == time and any(slot.field in remembered for slot in slots):
            if not set(slots) <= set(memory):
                raise NotApplicable(f"{quoted(relation.text)} does not give the starting values outright")
            starts.append(index)
    if len(starts) != len(memory):
        raise NotApplicable(f"it needs {len(memory)} conditions at the start, and has {len(starts)}")
    return tuple(starts)


def _pairing(problem: Problem, time: int | None) -> tuple[int, ...]:
    """Each field takes the equation that has its rate, or else its highest derivative."""
    scores = np.zeros((len(problem.fields),) * 2)
    for index, equation in enumerate(problem.equations):
        for field, orders in equation.formula.slots:
            score = 0.1 + sum(orders) ** 2 + (0 if time is None else 100 * orders[time])
            scores[field, index] = max(scores[field, index], score)
    return tuple(linear_sum_assignment(scores, maximize=True)[1].tolist())


def _seating(
    problem: Problem, own: list[Formula], multipliers: tuple[int, ...], axis: int, time: int | None
) -> tuple[dict[int, int], list[Testing]]:
    """The field that each condition on an axis belongs to, and each field's test functions."""
    sides = {i: r.face.side for i, r in enumerate(problem.relations) if r.face and r.face.axis == axis}
    orders = [formula.order(axis, field) for field, formula in enumerate(own)]
    is_exact = sum(orders) == len(sides)
    # A seat is a field, and the side that it is for, or None for either.
    seats: list[tuple[int, int | None]] = []
    for field, order in enumerate(orders):
        each = 0 if field in multipliers else max((order + 1) // 2, 1)
        seats += [(field, None)] * order if is_exact else [(field, 0), (field, 1)] * each
    scores = np.full((len(sides), len(seats)), -np.inf)
    for row, (index, side) in zip(scores, sides.items(), strict=True):
        slots = problem.relations[index].formula.slots
        for column, (field, wanted) in enumerate(seats):
            if wanted in (None, side):
                row[column] = max((10 + s.orders[axis] for s in slots if s.field == field), default=0)
    rows, columns = linear_sum_assignment(np.maximum(scores, -1e6), maximize=True)
    if min(len(rows), total_order(problem, axis)) < len(sides) or np.isinf(scores[rows, columns]).any():
        raise NotApplicable(
            f"there are more conditions along {problem.coordinates[axis]} than the equations allow"
        )
    owners = {index: seats[column][0] for index, column in zip(sides, columns, strict=True)}

    tests, is_balanced = [], bool(multipliers) or bool(scores[rows, columns].all())
    for field, order in enumerate(orders):
        ends: tuple[list[int], list[int]] = ([], [])
        for index in (index for index, owner in owners.items() if owner == field):
            slots = problem.relations[index].formula.slots
            top = max((s.orders[axis] for s in slots if s.field == field), default=1)
            ends[sides[index]].append(next(k for k in (top, *range(5)) if k not in ends[sides[index]]))
        tests.append(Testing((tuple(ends[0]), tuple(ends[1]))))
        is_carried = order == 1 and time is not None and own[field].order(time, field) > 0
        is_balanced &= len(ends[0]) == len(ends[1]) or is_carried
    return owners, tests if is_balanced or not is_exact else [Testing(lowered=order) for order in orders]
