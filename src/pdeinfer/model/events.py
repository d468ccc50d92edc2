"""Events: the times and places at which a relation switches, or has an impulse."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy

from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.jump_conditions import fluxes, impulses
from pdeinfer.model.symbolic.switches import is_along, level_of, switches, triggers
from pdeinfer.model.symbolic.symbols import Dirac, is_slot, symbol
from pdeinfer.model.symbolic.tables import Lookup


@dataclass(frozen=True)
class Event:
    """One switch or impulse. It may happen many times, as `sin(t) > 0` does."""

    trigger: sympy.Basic  # a comparison, a sign, a `dirac`, or a table with steps
    coordinate: str | None  # along which it lies. None if it follows a field, or is slanted or curved.
    unknowns: frozenset[str]  # those that move it
    # Whether a field, a lower derivative of it or a sensitivity jumps there, so the fields must be split.
    jumps: bool
    impulse: frozenset[Dirac] = frozenset()  # the product of which the trigger is a factor

    @property
    def level(self) -> sympy.Expr:
        """The function at whose zeros it happens. A table has none, and never moves."""
        return level_of(self.trigger)


@lru_cache(1024)
def events_of(residual: sympy.Expr, coordinates: tuple[str, ...]) -> tuple[Event, ...]:
    """The events of a residual, in a fixed order."""
    events = []
    for factors in impulses(residual):
        for dirac in factors:
            unknowns = _unknowns(dirac, coordinates)
            events.append(Event(dirac, dirac.args[0].name, unknowns, jumps=True, impulse=factors))

    # A switch in a flux makes a derivative jump. One that moves makes the sensitivities jump.
    regular = residual.xreplace(dict.fromkeys(residual.atoms(Dirac), sympy.S.Zero))
    in_fluxes = set()
    for name in coordinates:
        for flux in fluxes(regular, name, coordinates):
            in_fluxes |= {
                (trigger, along) for trigger, along in _switches(flux, coordinates) if along == name
            }
    outside_impulses = triggers(regular)
    for trigger, coordinate in in_fluxes.union(_switches(residual, coordinates)):
        unknowns = _unknowns(trigger, coordinates)
        moves_along = bool(coordinate and unknowns) and trigger in outside_impulses
        events.append(Event(trigger, coordinate, unknowns, moves_along or (trigger, coordinate) in in_fluxes))
    return tuple(sorted(events, key=_sort_key))


def _switches(
    expression: sympy.Expr, coordinates: tuple[str, ...]
) -> Iterator[tuple[sympy.Basic, str | None]]:
    """The trigger and the coordinate of each switch that the expression has."""
    for trigger in triggers(expression):
        if not isinstance(trigger, Dirac) and not trigger.has(Variation):
            along = [name for name in coordinates if is_along(level_of(trigger), name, coordinates)]
            yield trigger, along[0] if along else None
    for table in expression.atoms(Lookup):
        for name in coordinates:
            if symbol(name) in table.args and table.jumps(table.args.index(symbol(name))):
                yield table, name


def _unknowns(trigger: sympy.Basic, coordinates: tuple[str, ...]) -> frozenset[str]:
    return frozenset(free.name for free in trigger.free_symbols if not is_slot(free)) - set(coordinates)


def _sort_key(event: Event) -> tuple:
    return sympy.default_sort_key((event.trigger, event.impulse)), event.coordinate or ""


def positions(
    events: Iterable[Event], coordinate: str, ends: tuple[float, float], values: Mapping[str, float]
) -> np.ndarray:
    """Where those of the events that lie along a coordinate happen, in order and with the ends included."""
    along = [event for event in events if event.coordinate == coordinate]
    names = sorted({name for event in along for name in event.unknowns})
    known = tuple((name, values[name]) for name in names)
    return np.array(_positions(tuple(event.trigger for event in along), coordinate, ends, known))


@lru_cache(1024)
def _positions(
    nodes: tuple[sympy.Basic, ...],
    coordinate: str,
    ends: tuple[float, float],
    known: tuple[tuple[str, float], ...],
) -> np.ndarray:
    return switches(sympy.Tuple(*nodes), coordinate, ends, dict(known))
