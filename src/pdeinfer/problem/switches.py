"""Where along a coordinate a formula jumps or bends."""

from collections.abc import Mapping

import numpy as np
import sympy

from pdeinfer.errors import InputError
from pdeinfer.problem.program import Program, evaluate
from pdeinfer.problem.symbols import Dirac, hair, is_slot, partial, symbol
from pdeinfer.problem.tables import Lookup

MAX_SWITCHES = 5000
_GRID = 8192


def levels(expression: sympy.Basic) -> set[sympy.Expr]:
    """The functions at whose zeros it jumps, or has an impulse."""
    tests = {test.lhs - test.rhs for test in expression.atoms(sympy.core.relational.Relational)}
    signs = {node.args[0] for node in expression.atoms(sympy.sign, sympy.Heaviside)}
    return tests | signs | {node.args[0] - node.args[1] for node in expression.atoms(Dirac)}


def is_along(level: sympy.Expr, coordinate: str, coordinates: tuple[str, ...]) -> bool:
    """Whether it depends on that coordinate, and besides on nothing but unknowns."""
    return {s.name for s in level.free_symbols if s.name in coordinates or is_slot(s)} == {coordinate}


def switches(
    expression: sympy.Basic, coordinate: str, ends: tuple[float, float], values: Mapping[str, float]
) -> np.ndarray:
    """In the range and at its ends, with the unknowns at `values`."""
    name, known = symbol(coordinate), {symbol(key): np.float64(value) for key, value in values.items()}
    own = (level for level in levels(expression) if level.free_symbols - known.keys() == {name})
    found = [_roots(level, name, ends, known) for level in own]
    for node in expression.atoms(Lookup):
        if name in node.args and node.jumps(axis := node.args.index(name)):
            knots, sizes = node.table.turns(axis)
            found.append(knots[sizes > 1e-12])
    positions = merged(np.concatenate([[], *found]), ends)
    if len(positions) > MAX_SWITCHES:
        raise InputError(
            f"it switches {len(positions):,} times along {coordinate}, over the limit of {MAX_SWITCHES:,}. "
            "Shorten the domain, or use a table that is interpolated linearly."
        )
    return positions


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


def _roots(
    level: sympy.Expr, name: sympy.Symbol, ends: tuple[float, float], known: Mapping[sympy.Symbol, float]
) -> np.ndarray:
    def crossings(function: sympy.Expr, grid: np.ndarray) -> np.ndarray:
        program = Program([function], [name, *known])
        signs = np.broadcast_to(program([grid, *known.values()])[0] > 0, grid.shape)
        cells = np.flatnonzero(signs[1:] != signs[:-1])
        left, right = grid[cells], grid[cells + 1]
        for _ in range(45 * bool(len(cells))):
            middle = (left + right) / 2
            before = (program([middle, *known.values()])[0] > 0) == signs[cells]
            left, right = np.where(before, middle, left), np.where(before, right, middle)
        return right

    with np.errstate(all="ignore"):
        slope, grid = partial(level, name), np.linspace(*ends, _GRID)
        if not slope.has(name):
            return np.array([-evaluate(level / slope, {name: np.float64(0), **known})])
        # abs(t - 5) < 1e-6 holds between any two grid points, but where its level turns.
        return crossings(level, np.union1d(grid, crossings(slope, grid)))
