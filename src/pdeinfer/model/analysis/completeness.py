"""Whether the conditions suffice, by counting. A missing condition is unknown, never zero flux."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from pdeinfer.model.analysis.singularities import axes_of_symmetry, on_face, smoothness_conditions
from pdeinfer.model.geometry.boundaries import Face, Patch
from pdeinfer.model.problem import Problem
from pdeinfer.model.symbolic.symbols import Slot, slots_of

_ABSENT = -1000  # the order of a field in an equation that lacks it
_MIN_COMPONENT = 1e-3  # of a normal, for a boundary to bound a coordinate


def is_complete(problem: Problem) -> bool:
    """Whether every field has an equation, and no condition is missing."""
    return total_order(problem, 0) >= 0 and not open_axes(problem) and not open_boundaries(problem)


def open_boundaries(problem: Problem) -> dict[str, set[int]]:
    """The boundaries that lack conditions and that `open_axes` leaves out, with the fields that have one.

    Each point of a boundary needs half as many conditions as the total order.
    """
    if _is_counted_by_facets(problem):
        return _open_patches(problem)
    lacking = {}
    orders = [total_order(problem, axis) for axis in range(len(problem.coordinates))]
    for hole in problem.holes:
        given = [condition for condition in problem.conditions if condition.place is hole]
        if len(given) < max(orders[axis] for axis in hole.axes) / 2:
            lacking[hole.name] = {slot.field for condition in given for slot in condition.formula.slots}
    return lacking


def _is_counted_by_facets(problem: Problem) -> bool:
    """Whether the boundary in space is divided otherwise than into whole faces and holes."""
    has_patches = any(isinstance(condition.place, Patch) for condition in problem.conditions)
    return has_patches or problem.description.geometry is not None


def _open_patches(problem: Problem) -> dict[str, set[int]]:
    """Count the conditions on each facet of a mesh, and name the parts that have too few."""
    domain = problem.domain
    mesh = domain.mesh
    equations = [equation.formula for equation in problem.equations]
    facets = mesh.outer_facets
    for face in (*domain.periodic_faces, *axes_of_symmetry(equations, domain)):
        facets = np.setdiff1d(facets, domain.facets(face, mesh))
    conditions = [c for c in problem.conditions if not c.face or c.face.axis in domain.space]
    places = {name: place for name, place in domain.boundaries.items() if domain.bounds_space(place)}
    places |= {c.place.name: c.place for c in conditions if isinstance(c.place, Patch)}
    masks = {place: np.isin(facets, domain.facets(place, mesh)) for place in places.values()}

    counts = np.zeros(len(facets), int)
    has_field = np.zeros((len(facets), len(problem.fields)), bool)
    for place, is_there in masks.items():
        for condition in (condition for condition in conditions if condition.place == place):
            counts += is_there
            for slot in condition.formula.slots:
                has_field[is_there, slot.field] = True
    centres, _, normals = mesh.on_facets(facets, 1)
    assert normals is not None
    is_open = _lack_conditions(problem, counts, normals[:, 0])

    lacking = {}
    is_unnamed = is_open.copy()
    for name, place in places.items():
        if is_open[masks[place]].all() and is_unnamed[masks[place]].any():
            lacking[name] = masks[place]
            is_unnamed &= ~masks[place]
    if is_unnamed.any():
        point = ", ".join(f"{x:.4g}" for x in np.round(centres[is_unnamed][0, 0], 12) + 0.0)
        lacking[f"the rest of the boundary, as at ({point})"] = is_unnamed
    return {name: set(np.flatnonzero(has_field[mask].all(axis=0)).tolist()) for name, mask in lacking.items()}


def _lack_conditions(problem: Problem, counts: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Whether each facet has too few conditions. With an odd order, the last is needed only on some facet."""
    by_axis = [total_order(problem, axis) for axis in problem.domain.space]
    orders = np.max((np.abs(normals) > _MIN_COMPONENT) * by_axis, axis=1)
    has_too_few = counts < orders // 2
    is_odd = orders % 2 == 1
    has_the_last = np.any(is_odd & (counts > orders // 2))
    return has_too_few if has_too_few.any() or has_the_last else is_odd


def open_axes(problem: Problem) -> list[int]:
    """The coordinates along which conditions are missing."""
    counted_apart = problem.domain.space if _is_counted_by_facets(problem) else ()
    return [
        axis
        for axis, name in enumerate(problem.coordinates)
        if name not in problem.periodic and axis not in counted_apart and _lacks_conditions(problem, axis)
    ]


def _lacks_conditions(problem: Problem, axis: int) -> bool:
    faces = [Face(axis, 0), Face(axis, 1)]
    condition_faces = [condition.face for condition in problem.conditions]
    inflows = inflow_ends(problem, axis)
    if inflows is not None:
        inflow_faces = [face for face in faces if inflows[face.side]]
        return any(face not in condition_faces for face in inflow_faces)

    if problem.coordinates[axis] == "t":
        # A constraint lowers the total order, but each velocity still needs its initial value.
        needed = 0
        for field in range(len(problem.fields)):
            needed += max(equation.formula.order(axis, field) for equation in problem.equations)
    else:
        needed = total_order(problem, axis)
    given = sum(condition_faces.count(face) or implied_conditions(problem, face) for face in faces)
    return given < needed


def total_order(problem: Problem, axis: int) -> int:
    """Jacobi's bound on the number of constants of integration. Negative if a field has no equation.

    It is the largest sum of derivative orders over all ways to assign an equation to each field.
    """
    field_count = len(problem.fields)
    orders = np.full((max(len(problem.equations), field_count), field_count), _ABSENT)
    for row, equation in enumerate(problem.equations):
        for slot in equation.formula.slots:
            orders[row, slot.field] = max(orders[row, slot.field], slot.orders[axis])
    assignment = linear_sum_assignment(orders, maximize=True)
    return int(orders[assignment].sum())


def implied_conditions(problem: Problem, face: Face) -> int:
    """How many conditions smoothness stands in for, on a face where equations are singular, as at r = 0."""
    if problem.domain.is_covered(face):
        return total_order(problem, face.axis) // 2
    return smoothness_conditions([equation.formula for equation in problem.equations], problem.domain, face)


def inflow_ends(problem: Problem, axis: int) -> list[bool] | None:
    """Whether the flow enters at the low and at the high end of an axis.

    None unless the problem is one first-order equation, a u_t + b u_x + ... = 0, with a known speed b/a.
    """
    if len(problem.equations) > 1 or "t" not in problem.coordinates:
        return None
    formula = problem.equations[0].formula
    time = problem.coordinates.index("t")
    u = Slot(0, (0,) * len(problem.coordinates))
    u_t, u_x = u.derivative(time), u.derivative(axis)
    coefficients = dict(zip(formula.slots, formula.partials, strict=True))
    is_first_order = all(sum(slot.orders) <= 1 for slot in formula.slots)
    if axis == time or not is_first_order or u_t not in coefficients or u_x not in coefficients:
        return None
    if slots_of(coefficients[u_t] * coefficients[u_x]):
        return None

    _, at_low = on_face(formula, problem.domain, Face(axis, 0))
    _, at_high = on_face(formula, problem.domain, Face(axis, 1))
    enters_at_low = np.any(at_low[u_x] * at_low[u_t] > 0)
    enters_at_high = np.any(at_high[u_x] * at_high[u_t] < 0)
    return [bool(enters_at_low), bool(enters_at_high)]
