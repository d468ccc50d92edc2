"""Changes to a problem that a recipe asks for."""

import sympy

from pdeinfer.errors import InputError
from pdeinfer.model import Formula, Problem


def with_floor(problem: Problem, floor: float | None) -> Problem:
    """Raise to `floor` the lower bound of every unknown that cannot be negative."""
    entries = problem.to_dict()
    for name, unknown in problem.unknowns.items():
        if floor is not None and 0 <= unknown.low < floor:
            entries["unknowns"][name] |= {"min": floor, "guess": max(unknown.start, floor)}
    return Problem(**entries)


def with_stream_function(problem: Problem) -> Problem:
    """Replace the equation u_x + v_y = 0 by the definitions u = psi_y and v = -psi_x."""
    continuity = next((equation for equation in problem.equations if _is_continuity(equation.formula)), None)
    if continuity is None:
        raise InputError("a stream function needs an equation u_x + v_y = 0. Set stream=false.")
    u, v = [problem.fields[slot.field] for slot in continuity.formula.slots]
    x, y = [problem.coordinates[slot.orders.index(1)] for slot in continuity.formula.slots]

    entries = problem.to_dict()
    psi = "psi"
    while psi in repr(entries):
        psi += "0"
    entries["fields"] = [psi, *(field for field in problem.fields if field not in (u, v))]
    entries["define"] = {u: f"diff({psi}, {y})", v: f"-diff({psi}, {x})", **entries.get("define", {})}
    entries["equations"].remove(continuity.text)
    return Problem(**entries)


def _is_continuity(formula: Formula) -> bool:
    """Return whether the formula is a multiple of u_x + v_y, for any two fields and two coordinates."""
    if len(formula.slots) != 2:
        return False
    first, second = formula.slots
    are_distinct = first.field != second.field and first.orders != second.orders
    if not are_distinct or sum(first.orders) != 1 or sum(second.orders) != 1:
        return False
    return bool(sympy.simplify(formula.expression / (first.symbol + second.symbol)).is_number)
