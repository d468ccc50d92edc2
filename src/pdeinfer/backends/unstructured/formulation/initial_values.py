"""The initial conditions, as L2 projections."""

from collections.abc import Mapping

import sympy

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.unstructured.formulation.probes import derivative
from pdeinfer.backends.unstructured.formulation.regions import is_on_boundary
from pdeinfer.backends.unstructured.formulation.roles import Roles
from pdeinfer.backends.unstructured.formulation.variables import Axes, Integrand, Test, indicator
from pdeinfer.errors import quoted
from pdeinfer.model import Face, Problem
from pdeinfer.model.mesh.mesh import Mesh


def projections(
    problem: Problem, residuals: Mapping[int, sympy.Expr], roles: Roles, axes: Axes
) -> list[Integrand]:
    """The integrands that give the fields at the start, and then their rates if those are needed.

    `residuals` are those of the conditions in time, by their indices among the relations.
    """
    fields = range(len(problem.fields))
    values = [axes.slot(field).symbol for field in fields]
    by_order = [{Test(field): values[field] for field in fields} for _ in range(max(roles.time_orders))]
    given = set()
    for index, residual in residuals.items():
        relation = problem.relations[index]
        slot, *others = relation.formula.slots
        order = axes.time_order(slot)
        is_plain = not others and not axes.space_order(slot) and relation.formula.is_linear
        if relation.face != Face(axes.names.index("t"), 0) or not is_plain or (slot.field, order) in given:
            raise NotApplicable(
                f"on a mesh, {quoted(relation.text)} must give one field, or its rate, at the start"
            )
        given.add((slot.field, order))
        if order < roles.time_orders[slot.field]:
            in_value = residual.xreplace({slot.symbol: values[slot.field]})
            by_order[order][Test(slot.field)] = in_value / derivative(in_value, values[slot.field])
    for field in fields:
        if any((field, order) not in given for order in range(roles.time_orders[field])):
            raise NotApplicable(f"an initial condition for {problem.fields[field]} is missing")
    return by_order


def check_storage(problem: Problem, residuals: Mapping[int, sympy.Expr], mesh: Mesh, axes: Axes) -> None:
    """Refuse a start value that a boundary with storage has alone, since a projection would lose it."""
    slots = [
        slot for relation in filter(is_on_boundary, problem.relations) for slot in relation.formula.slots
    ]
    if not any(map(axes.time_order, slots)):
        return
    empty = [indicator(name) for name, cells in mesh.regions.items() if not len(cells)]
    for index, residual in residuals.items():
        if residual.has(*empty):
            raise NotApplicable(
                f"on a mesh, {quoted(problem.relations[index].text)} may not start a boundary alone. "
                "Add a term with dirac(t) to the boundary's condition"
            )
