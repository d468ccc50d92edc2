"""The same problem, as a recipe wants it."""

import sympy

from pdeinfer.errors import InputError
from pdeinfer.model import Problem


def with_floor(problem: Problem, floor: float | None) -> Problem:
    entries = problem.to_dict()
    for name, unknown in problem.unknowns.items():
        if floor is not None and 0 <= unknown.low < floor:
            entries["unknowns"][name] |= {"min": floor, "guess": max(unknown.start, floor)}
    return Problem(**entries)


def with_stream_function(problem: Problem) -> Problem:
    """u = psi_y and v = -psi_x take the place of u_x + v_y = 0."""
    for equation in problem.equations:
        slots = equation.formula.slots
        if len({s.field for s in slots}) == len({s.orders for s in slots}) == len(slots) == 2:
            plain = sympy.simplify(equation.formula.expression / (slots[0].symbol + slots[1].symbol))
            if plain.is_number and all(sum(slot.orders) == 1 for slot in slots):
                break
    else:
        raise InputError("a stream function needs an equation u_x + v_y = 0. Set stream=false.")
    entries, name = problem.to_dict(), "psi"
    while name in repr(entries):
        name += "0"
    (u, x), (v, y) = ((problem.fields[s.field], problem.coordinates[s.orders.index(1)]) for s in slots)
    entries["fields"] = [name, *(field for field in problem.fields if field not in (u, v))]
    entries["define"] = {u: f"diff({name}, {y})", v: f"-diff({name}, {x})", **entries.get("define", {})}
    entries["equations"].remove(equation.text)
    return Problem(**entries)
