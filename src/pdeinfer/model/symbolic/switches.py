"""Where along a coordinate a formula jumps or bends.

A switch is a place at which a formula jumps. It lies at a zero of a level-set function, called a level here:
that of `x < 1` is x - 1.
"""

import itertools
from collections.abc import Mapping

import numpy as np
import sympy
from sympy.core.relational import Relational

from pdeinfer.errors import InputError
from pdeinfer.model.schema import limit
from pdeinfer.model.symbolic.program import Program, evaluate
from pdeinfer.model.symbolic.real_functions import Power
from pdeinfer.model.symbolic.symbols import (
    Dirac,
    Nonlocal,
    Ranges,
    is_slot,
    partial,
    rounding_offset,
    slots_of,
    symbol,
)
from pdeinfer.model.symbolic.tables import Lookup
from pdeinfer.numerics.roots import sign_change

MAX_SWITCHES = 5000
NEGLIGIBLE_TURN = 1e-12  # a step or a bend of a table, relative to the range of its values
_GENERIC_POSITION = 0.382  # as a fraction of a range: unlikely to lie on a line of symmetry

# The search for roots.
_GRID_POINTS = 8192
_MAX_REFINEMENTS = 10
_CROWDED_CELLS = 4  # extrema that are fewer cells apart than this call for a finer grid
_POINTS_PER_REFINED_CELL = 3
_MAX_EXTREMA = 8 * MAX_SWITCHES

# The test for a jump.
_STATES = 32
_PROBE_OFFSETS = np.array([-1e-3, -1e-12, 1e-12, 1e-3])  # from the root, relative to its size
_MIN_JUMP_TO_CHANGE = 0.01  # relative to the smooth change between the probes on either side
_MIN_JUMP_TO_VALUE = 1e-10

_LOCALISED = (
    Power,
    sympy.Pow,
    sympy.Abs,
    sympy.exp,
    sympy.log,
    sympy.cosh,
    sympy.tanh,
    sympy.erf,
    sympy.erfc,
    sympy.atan,
    sympy.atan2,
)


class TooManySwitches(InputError):
    """A formula switches too often. That is the user's fault, unless a search chose the unknowns' values."""


def triggers(expression: sympy.Basic) -> set[sympy.Basic]:
    """The comparisons, signs and impulses in an expression."""
    return expression.atoms(Relational, sympy.sign, sympy.Heaviside, Dirac)


def level_of(trigger: sympy.Basic) -> sympy.Expr:
    if isinstance(trigger, Relational | Dirac):
        return trigger.args[0] - trigger.args[1]
    return trigger.args[0]


def levels(expression: sympy.Basic) -> set[sympy.Expr]:
    """The functions at whose zeros the expression jumps, or has an impulse."""
    return set(map(level_of, triggers(expression)))


def features(expression: sympy.Basic) -> set[sympy.Expr]:
    """The functions at whose zeros or extrema the expression may jump, bend or change fast."""
    functions = levels(expression)
    for node in sympy.preorder_traversal(expression):
        if isinstance(node, sympy.Min | sympy.Max):
            functions |= {a - b for a, b in itertools.combinations(node.args, 2)}
        elif is_localised(node):
            functions |= {argument for argument in node.args if not argument.is_number}
        elif isinstance(node, Lookup):
            functions |= {node.args[axis] - node.nearest_knot(axis) for axis in node.axes_with_field_jumps}
    return functions


def is_localised(node: sympy.Basic) -> bool:
    """Whether it is a function that does most of its changing near a zero of its argument."""
    is_polynomial = node.is_Pow and node.exp.is_Integer and node.exp > 0
    return isinstance(node, _LOCALISED) and not is_polynomial


def field_jumps(expression: sympy.Basic) -> list[sympy.Expr]:
    """The levels that depend on a field, and across which the expression jumps."""
    ordered = sorted(levels(expression), key=sympy.default_sort_key)
    return [level for level in ordered if slots_of(level) and jumps_across(expression, level)]


def jumps_across(expression: sympy.Basic, level: sympy.Expr) -> bool:
    """Whether the expression is discontinuous at the level's zero, in any of a few random states.

    One symbol of the level, a field if possible, is varied to find the zero. If there is none, the answer is
    yes.
    """
    state = _random_states(expression, level)
    varied = min(level.free_symbols, key=lambda variable: (not is_slot(variable), variable.name))

    def level_at(x: np.ndarray, states: np.ndarray | slice = slice(None)) -> np.ndarray:
        return evaluate(level, {name: values[states] for name, values in state.items()} | {varied: x})

    with np.errstate(all="ignore"):
        magnitudes = np.geomspace(1e-30, 1e30, 241)
        grid = np.concatenate([-magnitudes[::-1], magnitudes])
        signs = np.sign(level_at(grid[:, None] + np.zeros(_STATES)))
        changes_sign = signs[1:] * signs[:-1] <= 0
        if not changes_sign.any():
            return True
        cells = changes_sign.argmax(axis=0)
        root = sign_change(level_at, grid[cells], grid[cells + 1])

        scale = np.where(np.abs(root) > magnitudes[0], np.abs(root), 1)
        probes = root + scale * _PROBE_OFFSETS[:, None]
        values = np.broadcast_to(evaluate(expression, state | {varied: probes}), probes.shape)
        far_left, left, right, far_right = values
        smooth_change = np.abs(left - far_left) + np.abs(far_right - right)
        threshold = _MIN_JUMP_TO_CHANGE * smooth_change + _MIN_JUMP_TO_VALUE * np.abs(left)
        has_root = changes_sign.any(axis=0)
        return bool(np.any((np.abs(right - left) > threshold) & has_root))


def _random_states(expression: sympy.Basic, level: sympy.Expr) -> dict[sympy.Basic, np.ndarray]:
    """Random values for the symbols, and outcomes for the other comparisons, lest one hide the jump."""
    rng = np.random.default_rng(0)
    state: dict[sympy.Basic, np.ndarray] = {}
    for variable in sorted(expression.free_symbols, key=str):
        state[variable] = rng.uniform(0.3, 0.7, _STATES)
    for test in sorted(expression.atoms(Relational), key=sympy.default_sort_key):
        if test.lhs - test.rhs not in (level, -level):
            state[test] = rng.random(_STATES) < 0.5
    return state


def is_along(level: sympy.Expr, coordinate: str, coordinates: tuple[str, ...]) -> bool:
    """Whether the level depends on that coordinate, and besides on nothing but unknowns."""
    variables = {free.name for free in level.free_symbols if free.name in coordinates or is_slot(free)}
    return variables == {coordinate}


def switches(
    expression: sympy.Basic, coordinate: str, ends: tuple[float, float], values: Mapping[str, float]
) -> np.ndarray:
    """The positions of the switches along a coordinate, ends included, with the unknowns at `values`."""
    x = symbol(coordinate)
    known = {symbol(name): np.float64(value) for name, value in values.items()}
    candidates = [np.empty(0)]
    for level in levels(expression):
        if level.free_symbols - known.keys() == {x}:
            candidates.append(roots(level, x, ends, known))
    for node in expression.atoms(Lookup):
        if x in node.args and node.jumps(node.args.index(x)):
            knots, sizes = node.table.turns(node.args.index(x))
            candidates.append(knots[sizes > NEGLIGIBLE_TURN])

    positions = merged(np.concatenate(candidates), ends)
    if len(positions) > limit(MAX_SWITCHES):
        raise TooManySwitches(
            f"the problem switches more often along {coordinate} than the limit of {MAX_SWITCHES:,} times. "
            "Shorten the domain, or use a table that is interpolated linearly."
        )
    return positions


def check_limit(expression: sympy.Basic, ranges: Ranges, values: Mapping[str, float]) -> None:
    """Refuse too many switches along any coordinate. Slanted ones count on one line through the domain."""
    point = {name: low + _GENERIC_POSITION * (high - low) for name, (low, high) in ranges.items()}
    for coordinate, ends in ranges.items():
        others = {name: position for name, position in point.items() if name != coordinate}
        switches(expression, coordinate, ends, {**values, **others})


def bends(
    expression: sympy.Basic,
    coordinate: str,
    min_size: float,
    max_count: int,
    values: Mapping[str, float] = {},
) -> np.ndarray:
    """Where the expression's tables bend most. `min_size` is relative to a table's range.

    An argument counts if it is linear in the coordinate, with any unknowns in it at `values`.
    """
    x = symbol(coordinate)
    known = {symbol(name): np.float64(value) for name, value in values.items()}
    turns = [np.empty((2, 0))]
    for node in expression.atoms(Lookup):
        for axis, argument in enumerate(node.args):
            if argument.free_symbols - known.keys() != {x} or argument.has(Nonlocal):
                continue
            slope = partial(argument, x)
            if not slope.has(x):
                rows, row_sizes = node.table.turns(axis)
                intercept = evaluate(argument, {x: np.float64(0), **known})
                turns.append(np.array([(rows - intercept) / evaluate(slope, known), row_sizes]))
    knots, sizes = np.hstack(turns)
    largest = np.lexsort([knots, -sizes])[:max_count]
    return np.unique(knots[largest][sizes[largest] > min_size])


def merged(positions: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """The positions in the range, sorted. Any that differ from an end or each other by rounding merge."""
    low, high = ends
    tolerance = 4 * rounding_offset(ends)
    positions = np.sort(positions[(low - tolerance < positions) & (positions < high + tolerance)])
    is_at_low = positions < low + tolerance
    is_at_high = positions > high - tolerance
    positions = np.where(is_at_high, high, positions)
    positions = np.where(is_at_low, low, positions)
    return positions[np.diff(positions, prepend=-np.inf) > tolerance]


def inner(positions: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """The merged positions that lie strictly inside the range."""
    positions = merged(positions, ends)
    return positions[(ends[0] < positions) & (positions < ends[1])]


def roots(
    level: sympy.Expr, x: sympy.Symbol, ends: tuple[float, float], known: Mapping[sympy.Symbol, float]
) -> np.ndarray:
    """The zeros of a function of x, bracketed by the points of an adaptive grid.

    A linear function is solved directly, and its zero may lie outside the range.
    """

    def sign_changes(function: sympy.Expr, grid: np.ndarray) -> np.ndarray:
        program = Program([function], [x, *known])

        def values(positions: np.ndarray) -> np.ndarray:
            return np.broadcast_to(program([positions, *known.values()])[0], positions.shape)

        cells = np.flatnonzero(np.diff(values(grid) > 0))
        return sign_change(lambda positions, _: values(positions), grid[cells], grid[cells + 1])

    with np.errstate(all="ignore"):
        derivative = partial(level, x)
        if not derivative.has(x):
            return np.array([-evaluate(level / derivative, {x: np.float64(0), **known})])

        # An even grid could step over a whole number of periods. A random one sees a fast oscillation as
        # noise, so it is refined wherever two extrema of the level are within a few cells.
        rng = np.random.default_rng(0)
        grid = _subdivided(np.array(ends), np.zeros(1, int), _GRID_POINTS, rng)
        for _ in range(_MAX_REFINEMENTS):
            extrema = sign_changes(derivative, grid)
            cells = np.searchsorted(grid, extrema)
            crowded = cells[1:][np.diff(cells) < _CROWDED_CELLS]
            if not len(crowded) or len(extrema) > _MAX_EXTREMA:
                break
            nearby = np.add.outer(crowded, np.arange(-_CROWDED_CELLS, _CROWDED_CELLS))
            nearby = np.unique(np.clip(nearby, 0, len(grid) - 2))
            grid = _subdivided(grid, nearby, _POINTS_PER_REFINED_CELL, rng)
        # A window such as abs(t - 5) < 1e-6 fits between grid points, but it holds an extremum of its level.
        return sign_changes(level, np.union1d(grid, extrema))


def _subdivided(grid: np.ndarray, cells: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The grid with `count` more points in each of these cells, by stratified sampling."""
    fractions = (np.arange(count) + rng.random((len(cells), count))) / count
    return np.union1d(grid, grid[cells, None] + np.diff(grid)[cells, None] * fractions)
