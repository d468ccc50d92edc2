"""Where along a coordinate a formula jumps or bends."""

import itertools
from collections.abc import Callable, Mapping

import numpy as np
import sympy
from sympy.core.relational import Relational

from pdeinfer.errors import InputError
from pdeinfer.model.symbolic.program import Program, evaluate
from pdeinfer.model.symbolic.real_functions import Power
from pdeinfer.model.symbolic.symbols import Dirac, Domain, hair, is_slot, partial, slots_of, symbol
from pdeinfer.model.symbolic.tables import Lookup

MAX_SWITCHES = 5000
_GRID, _MOST_REFINEMENTS, _CROWDED = 8192, 10, 4
_STATES = 32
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
    """It is the user's to mend, unless a search has chosen the values of the unknowns."""


def levels(expression: sympy.Basic) -> set[sympy.Expr]:
    """The functions at whose zeros it jumps, or has an impulse."""
    tests = {test.lhs - test.rhs for test in expression.atoms(Relational)}
    signs = {node.args[0] for node in expression.atoms(sympy.sign, sympy.Heaviside)}
    return tests | signs | {node.args[0] - node.args[1] for node in expression.atoms(Dirac)}


def features(expression: sympy.Basic) -> set[sympy.Expr]:
    """The functions at whose zeros or extremes it may jump, bend or change fast."""
    functions = levels(expression)
    for node in sympy.preorder_traversal(expression):
        if isinstance(node, sympy.Min | sympy.Max):
            functions |= {a - b for a, b in itertools.combinations(node.args, 2)}
        elif is_localised(node):
            functions |= {part for part in node.args if not part.is_number}
        elif isinstance(node, Lookup):
            functions |= {node.args[k] - node.nearest_knot(k) for k in node.axes_with_field_jumps}
    return functions


def is_localised(node: sympy.Basic) -> bool:
    """Whether it is a function that does most of its changing near a zero of its argument."""
    is_polynomial = node.is_Pow and node.exp.is_Integer and node.exp > 0
    return isinstance(node, _LOCALISED) and not is_polynomial


def field_jumps(expression: sympy.Basic) -> list[sympy.Expr]:
    """The levels that follow a field, and across which it jumps."""
    ordered = sorted(levels(expression), key=sympy.default_sort_key)
    return [level for level in ordered if slots_of(level) and jumps_across(expression, level)]


def jumps_across(expression: sympy.Basic, level: sympy.Expr) -> bool:
    """Whether it differs across the level's zero, in any of a few random states.

    Its other comparisons come out at random too, lest one of them hide the jump.
    """
    rng, names = np.random.default_rng(0), sorted(expression.free_symbols, key=str)
    tests = sorted(expression.atoms(Relational), key=sympy.default_sort_key)
    state = {name: rng.uniform(0.3, 0.7, _STATES) for name in names}
    state |= {test: rng.random(_STATES) < 0.5 for test in tests if test.lhs - test.rhs not in (level, -level)}
    varied = min(level.free_symbols, key=lambda name: (not is_slot(name), name.name))
    with np.errstate(all="ignore"):
        sizes = np.geomspace(1e-30, 1e30, 241)
        grid = np.concatenate([-sizes[::-1], sizes])
        signs = np.sign(evaluate(level, state | {varied: grid[:, None] + np.zeros(_STATES)}))
        changes = signs[1:] * signs[:-1] <= 0
        if not changes.any():
            return True
        cells = changes.argmax(axis=0)
        root = _bisected(lambda x: evaluate(level, state | {varied: x}), grid[cells], grid[cells + 1])
        offsets = np.where(np.abs(root) > sizes[0], np.abs(root), 1) * np.c_[[-1e-3, -1e-12, 1e-12, 1e-3]]
        values = np.broadcast_to(evaluate(expression, state | {varied: root + offsets}), offsets.shape)
        jump = np.abs(values[2] - values[1])
        expected = 0.01 * np.abs(np.diff(values, axis=0)[::2]).sum(axis=0) + 1e-10 * np.abs(values[1])
        return bool(np.any((jump > expected) & changes.any(axis=0)))


def _bisected(
    function: Callable[[np.ndarray], np.ndarray], left: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """The first point past the change of sign in each bracket."""
    is_positive = function(left) > 0
    for _ in range(50 * bool(len(left))):
        middle = (left + right) / 2
        is_before = (function(middle) > 0) == is_positive
        left, right = np.where(is_before, middle, left), np.where(is_before, right, middle)
    return right


def is_along(level: sympy.Expr, coordinate: str, coordinates: tuple[str, ...]) -> bool:
    """Whether it depends on that coordinate, and besides on nothing but unknowns."""
    return {s.name for s in level.free_symbols if s.name in coordinates or is_slot(s)} == {coordinate}


def switches(
    expression: sympy.Basic, coordinate: str, ends: tuple[float, float], values: Mapping[str, float]
) -> np.ndarray:
    """In the range and at its ends, with the unknowns at `values`."""
    name, known = symbol(coordinate), {symbol(key): np.float64(value) for key, value in values.items()}
    own = (level for level in levels(expression) if level.free_symbols - known.keys() == {name})
    found = [roots(level, name, ends, known) for level in own]
    for node in expression.atoms(Lookup):
        if name in node.args and node.jumps(axis := node.args.index(name)):
            knots, sizes = node.table.turns(axis)
            found.append(knots[sizes > 1e-12])
    positions = merged(np.concatenate([[], *found]), ends)
    if len(positions) > MAX_SWITCHES:
        raise TooManySwitches(
            f"the problem switches more often along {coordinate} than the limit of {MAX_SWITCHES:,} times. "
            "Shorten the domain, or use a table that is interpolated linearly."
        )
    return positions


def check_limit(expression: sympy.Basic, domain: Domain, values: Mapping[str, float]) -> None:
    """Count its switches along each coordinate. Slanted ones count on one line through the domain."""
    somewhere = {name: low + 0.382 * (high - low) for name, (low, high) in domain.items()}
    for coordinate, ends in domain.items():
        others = {name: position for name, position in somewhere.items() if name != coordinate}
        switches(expression, coordinate, ends, {**values, **others})


def bends(expression: sympy.Basic, coordinate: str, least: float, most: int) -> np.ndarray:
    """The rows at which its tables bend most, by at least a share of their range."""
    name = symbol(coordinate)
    turns = [n.table.turns(n.args.index(name)) for n in expression.atoms(Lookup) if name in n.args]
    knots, sizes = np.hstack([np.empty((2, 0)), *turns])
    order = np.lexsort([knots, -sizes])[:most]
    return np.unique(knots[order[sizes[order] > least]])


def merged(positions: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    """Those in the range, in order. Any that differ from an end or each other by rounding count as one."""
    (low, high), gap = ends, 4 * hair(ends)
    positions = np.sort(positions[(low - gap < positions) & (positions < high + gap)])
    positions = np.where(positions < low + gap, low, np.where(positions > high - gap, high, positions))
    return positions[np.diff(positions, prepend=-np.inf) > gap]


def inner(positions: np.ndarray, ends: tuple[float, float]) -> np.ndarray:
    positions = merged(positions, ends)
    return positions[(ends[0] < positions) & (positions < ends[1])]


def roots(
    level: sympy.Expr, name: sympy.Symbol, ends: tuple[float, float], known: Mapping[sympy.Symbol, float]
) -> np.ndarray:
    """Of a function of one coordinate. Those of a linear one may lie outside the range."""

    def crossings(function: sympy.Expr, grid: np.ndarray) -> np.ndarray:
        program = Program([function], [name, *known])

        def values(x: np.ndarray) -> np.ndarray:
            return np.broadcast_to(program([x, *known.values()])[0], x.shape)

        cells = np.flatnonzero(np.diff(values(grid) > 0))
        return _bisected(values, grid[cells], grid[cells + 1])

    with np.errstate(all="ignore"):
        slope = partial(level, name)
        if not slope.has(name):
            return np.array([-evaluate(level / slope, {name: np.float64(0), **known})])
        # An even grid could step over a whole number of periods. A random one sees a fast wave as noise,
        # so it is refined wherever the level turns within a few cells of its last turn.
        rng = np.random.default_rng(0)
        grid = _subdivided(np.array(ends), np.zeros(1, int), _GRID, rng)
        for _ in range(_MOST_REFINEMENTS):
            turns = crossings(slope, grid)
            cells = np.searchsorted(grid, turns)
            crowded = cells[1:][np.diff(cells) < _CROWDED]
            if not len(crowded) or len(turns) > 8 * MAX_SWITCHES:
                break
            around = np.clip(np.add.outer(crowded, np.arange(-_CROWDED, _CROWDED)), 0, len(grid) - 2)
            grid = _subdivided(grid, np.unique(around), 3, rng)
        # abs(t - 5) < 1e-6 holds between any two grid points, but where its level turns.
        return crossings(level, np.union1d(grid, turns))


def _subdivided(grid: np.ndarray, cells: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """With `count` more points in each of these cells, by stratified sampling."""
    shares = (np.arange(count) + rng.random((len(cells), count))) / count
    return np.union1d(grid, grid[cells, None] + np.diff(grid)[cells, None] * shares)
