"""Where along a coordinate a formula jumps."""

from collections.abc import Iterable

import numpy as np
import sympy

from pdeinfer.errors import not_built
from pdeinfer.problem.program import evaluate
from pdeinfer.problem.symbols import symbol

MAX_SWITCHES = 40
_BRIEFEST = 0.01


def switches(expression: sympy.Basic, coordinate: str, low: float, high: float) -> tuple[float, ...]:
    """The positions strictly inside the range at which a `where` or a `sign` of that coordinate turns."""
    name = symbol(coordinate)

    def crossings(levels: Iterable[sympy.Expr], grid: np.ndarray) -> np.ndarray:
        return np.concatenate([[], *(_roots(f, name, grid) for f in levels if f.free_symbols == {name})])

    grid = np.linspace(low, high, 8192)
    # abs(t - 5) < 1e-6 holds between any two grid points, but at the corner of its abs.
    grid = np.union1d(grid, crossings((node.args[0] for node in expression.atoms(sympy.Abs)), grid))
    levels = [test.lhs - test.rhs for test in expression.atoms(sympy.core.relational.Relational)]
    found = np.sort(crossings([*levels, *(node.args[0] for node in expression.atoms(sympy.sign))], grid))
    rounding = 1e-12 * (high - low)
    found = found[(np.diff(found, prepend=low) > rounding) & (found < high - rounding)]
    if len(found) > MAX_SWITCHES or np.diff([low, *found, high]).min() < _BRIEFEST * (high - low):
        raise not_built(
            f"A where that holds for under {_BRIEFEST:.0%} of the range of {coordinate}, "
            f"or that switches more than {MAX_SWITCHES} times,",
            "Shorten the domain, or give the pulse's effect as a condition.",
        )
    return tuple(found.tolist())


def _roots(level: sympy.Expr, name: sympy.Symbol, grid: np.ndarray) -> np.ndarray:
    def positive(x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return evaluate(level, {name: x}) > 0

    signs = positive(grid)
    cells = np.flatnonzero(signs[1:] != signs[:-1])
    left, right = grid[cells], grid[cells + 1]
    for _ in range(45):
        middle = (left + right) / 2
        before = positive(middle) == signs[cells]
        left, right = np.where(before, middle, left), np.where(before, right, middle)
    return right
