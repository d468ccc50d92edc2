"""Read where a problem is posed and where its sensors are, and keep their unknowns to what is possible."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import sympy

from pdeinfer.errors import InputError, reading
from pdeinfer.model.geometry.dimensions import Dimensions, Ends
from pdeinfer.model.integration.sensors import ON_FACE, are_outside
from pdeinfer.model.schema import Description
from pdeinfer.model.scope import Scope
from pdeinfer.model.statement import Statement
from pdeinfer.model.symbolic.functions import Variation
from pdeinfer.model.symbolic.program import evaluate
from pdeinfer.model.symbolic.symbols import Nonlocal, Ranges, ValueAt, partial, symbol, symbol_names
from pdeinfer.model.unknowns import Unknown

_MIN_WIDTH = 1e-30
_MAX_WIDTH = 1e30
_MIN_RELATIVE_WIDTH = 1e-12  # so that rounding leaves room for points between the ends
_ROUNDED_RANGE = 0.01  # as a fraction of the range

Unknowns = dict[str, Unknown]


def read_dimensions(
    description: Description, scope: Scope, unknowns: Unknowns, reference: Ranges | None
) -> tuple[Dimensions, Unknowns]:
    """The ends under [domain], and the unknowns with the bounds that keep each width positive.

    Without a `reference` domain, that at the start of the unknowns is taken.
    """
    ends = {}
    for name, texts in description.ranges.items():
        with reading("the domain of", name):
            low, high = ends[name] = _read_ends(texts, scope, unknowns)
            unknowns = _confined(unknowns, high - low, 0, math.inf, "the high end below the low end")
    for name in description.geometry.coordinates if description.geometry else ():
        if name in description.domain:
            with reading("the domain of", name):
                _check_holds_geometry(description.domain[name], ends[name], scope)
    names = sorted(symbol_names(sympy.Tuple(*ends.values())))
    start = {name: unknowns[name].start for name in names}
    ranges = Dimensions(ends, {}, start).at(start)
    for name, (low, high) in ranges.items():
        with reading("the domain of", name):
            _check_range(low, high, symbol_names(sympy.Tuple(*ends[name])))
    return Dimensions(ends, reference or ranges, start), unknowns


def _read_ends(texts: tuple[float | str, float | str], scope: Scope, unknowns: Unknowns) -> Ends:
    low, high = (
        scope.expression(end) if isinstance(end, str) else sympy.Float(scope.number(end)) for end in texts
    )
    for end in (low, high):
        if not symbol_names(end) <= unknowns.keys() or end.has(Nonlocal, Variation):
            raise InputError(
                "a number is needed here. Use only numbers, and names from [constants] or unknown constants."
            )
    return low, high


def _check_holds_geometry(texts: tuple[float | str, float | str], ends: Ends, scope: Scope) -> None:
    """A range that is given beside a geometry changes nothing, so it must not seem to cut the part."""
    low, high = map(float, ends)
    margin = _ROUNDED_RANGE * (high - low)
    if scope.number(texts[0]) > low + margin or scope.number(texts[1]) < high - margin:
        raise InputError(
            f"the geometry runs from {low:.6g} to {high:.6g}, beyond this range. Remove the range, "
            "give [geometry] a scale if the units differ, or cut the part with [holes]."
        )


def _check_range(low: float, high: float, unknowns: Collection[str]) -> None:
    min_width = max(_MIN_RELATIVE_WIDTH * max(abs(low), abs(high)), _MIN_WIDTH)
    if min_width < high - low < _MAX_WIDTH:
        return
    guesses = f" Give {' and '.join(sorted(unknowns))} a guess that makes it so." if unknowns else ""
    raise InputError(
        f"[{low:g}, {high:g}] is not a usable range. Write [low, high], with the low end first "
        f"and a width between 1e-30 and 1e30.{guesses}"
    )


def with_sensors_inside(physics: Statement, name: str, expression: sympy.Expr) -> Unknowns:
    """Refuse a definition that is read outside the domain, and bound the unknowns that place its sensors.

    An unknown that the equations have too is left free, since a definition must not bias it.
    """
    unknowns = physics.unknowns
    in_physics = set().union(*(relation.unknowns for relation in physics.relations))
    for call in sorted(expression.atoms(ValueAt), key=sympy.default_sort_key):
        for x, position in call.positions.items():
            low, high = physics.dimensions.widest(unknowns)[x.name]
            if x.name in physics.periodic:
                continue
            if position.is_number:
                overhang = physics.domain.overhang(physics.coordinates.index(x.name))
                _check_position(x.name, float(position), low, high, overhang)
            elif symbol_names(position) <= unknowns.keys() - in_physics:
                outside = f"{name} outside the domain, where {x.name} runs from {low:.8g} to {high:.8g}"
                unknowns = _confined(unknowns, position, low, high, outside)
                unknowns = _started_inside(unknowns, position, physics.domain[x.name])
    return unknowns


def _check_position(coordinate: str, position: float, low: float, high: float, overhang: float) -> None:
    margin = overhang + ON_FACE * max(abs(end) for end in (low, high, position) if math.isfinite(end))
    if not low - margin <= position <= high + margin:
        raise InputError(
            f"{coordinate} = {position:.8g} is outside the domain [{low:.8g}, {high:.8g}]. "
            "Check the units, and that the arguments are in the order of [domain]."
        )


def check_sensors(statement: Statement) -> None:
    """Refuse a definition that has a value nowhere, with the unknowns at their start."""
    points = statement.domain.probes()
    for name, quantity in statement.quantities.items():
        placed_by = _position_unknowns(quantity.expression) & statement.unknowns.keys()
        if not quantity.expression.has(ValueAt):
            continue
        with reading("definition", name), np.errstate(all="ignore"):
            # Past a face, the search for a position finds its way back. In a hole it has nothing to go by.
            if are_outside(quantity, points, statement.domain, overhang=math.inf).all():
                where = "in a hole, or outside the domain" if statement.holes else "outside the domain"
                cure = f"Give {min(placed_by)} another guess." if placed_by else "Check its position."
                raise InputError(f"it is read {where}. {cure}")


def _position_unknowns(expression: sympy.Expr) -> set[str]:
    positions = [position for call in expression.atoms(ValueAt) for position in call.positions.values()]
    return symbol_names(sympy.Tuple(*positions))


def with_common_bounds(groups: Collection[Mapping[str, Unknown]]) -> Unknowns:
    """Join the unknowns of several experiments. One that they share keeps to the bounds of each."""
    joined: Unknowns = {}
    for unknowns in groups:
        for name, unknown in unknowns.items():
            with reading("unknown", name):
                joined[name] = _bounded(joined.get(name, unknown), unknown.low, unknown.high)
    return joined


def _confined(unknowns: Unknowns, expression: sympy.Expr, low: float, high: float, fault: str) -> Unknowns:
    """Keep an expression between two values by the bounds of its unknown, if it is linear in just one."""
    line = _line(expression)
    if line is None:
        return unknowns
    name, intercept, slope = line
    least, most = sorted([(low - intercept) / slope + 0.0, (high - intercept) / slope + 0.0])
    unknown = unknowns[name]
    if unknown.guess is not None and not least <= unknown.guess <= most:
        raise InputError(f"the guess {name} = {unknown.guess:g} puts {fault}. Change the guess.")
    if unknown.high <= least or most <= unknown.low:
        raise InputError(f"the bounds of {name} put {fault}. Change them.")
    return unknowns | {name: _bounded(unknown, least, most)}


def _bounded(unknown: Unknown, low: float, high: float) -> Unknown:
    low, high = max(unknown.low, low), min(unknown.high, high)
    if low >= high:
        raise InputError(
            'no value puts it inside the domain of every experiment. Give it per = "experiment".'
        )
    is_guess_inside = unknown.guess is None or low <= unknown.guess <= high
    return replace(unknown, low=low, high=high, guess=unknown.guess if is_guess_inside else None)


def _started_inside(unknowns: Unknowns, position: sympy.Expr, ends: tuple[float, float]) -> Unknowns:
    """With no guess, a position that has no bound on one side starts in the middle of the range."""
    line = _line(position)
    if line is None:
        return unknowns
    name, intercept, slope = line
    unknown = unknowns[name]
    middle = (sum(ends) / 2 - intercept) / slope
    is_open = math.isinf(unknown.high - unknown.low) and unknown.low < middle < unknown.high
    if unknown.guess is None and not unknown.prior and is_open:
        return unknowns | {name: replace(unknown, guess=middle)}
    return unknowns


def _line(expression: sympy.Expr) -> tuple[str, float, float] | None:
    """The symbol, the intercept and the slope of an expression that is linear in its only symbol."""
    names = symbol_names(expression)
    if len(names) != 1:
        return None
    (name,) = names
    slope = partial(expression, symbol(name))
    if not slope.is_number or slope == 0:
        return None
    return name, float(evaluate(expression, {symbol(name): np.float64(0)})), float(slope)
