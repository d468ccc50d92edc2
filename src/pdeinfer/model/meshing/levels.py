"""The numerical values of comparisons and tests."""

from collections.abc import Callable
from functools import reduce

import numpy as np
import sympy

from pdeinfer.model.meshing.comparisons import AllOf, Comparison, Test
from pdeinfer.model.symbolic.program import Program

_STEP = 1e-7  # of the shape's size, for central differences
_FAR = 1e100  # the level where it has no value: no comparison holds there


class Level:
    """A function of position whose zero level is a surface. Points lie along the last axis."""

    def __init__(self, expression: sympy.Expr, symbols: tuple[sympy.Symbol, ...], size: float) -> None:
        self._program = Program([expression], symbols)
        self.size = size

    def __call__(self, points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            values = self._program(np.moveaxis(points, -1, 0))[0] + np.zeros(points.shape[:-1])
        return np.clip(np.where(np.isnan(values), _FAR, values), -_FAR, _FAR)

    def linearised(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The signed distances from the surface, to first order, and the unit normals or else zero."""
        # A step that is a power of two is added without rounding, far from the origin too.
        step = 2 ** np.ceil(np.log2(_STEP * self.size))
        steps = step * np.eye(points.shape[-1])
        ahead, behind = self(points[..., None, :] + steps), self(points[..., None, :] - steps)
        has_values = np.maximum(ahead, behind).max(axis=-1, keepdims=True) < _FAR
        gradients = np.where(has_values, ahead - behind, 0) / (2 * step)
        slopes = np.maximum(np.linalg.norm(gradients, axis=-1), 1 / _FAR)
        return self(points) / slopes, gradients / slopes[..., None]


class Levels(dict[Comparison, Level]):
    """The level of each comparison, compiled on first use."""

    def __init__(self, symbols: tuple[sympy.Symbol, ...], size: float) -> None:
        self.symbols = symbols
        self.size = size

    def __missing__(self, comparison: Comparison) -> Level:
        self[comparison] = Level(comparison.level, self.symbols, self.size)
        return self[comparison]

    def holds(self, test: Test, points: np.ndarray) -> np.ndarray:
        return combined(test, lambda comparison: self[comparison](points), points.shape[:-1]) < 0

    def distances(self, test: Test, points: np.ndarray) -> np.ndarray:
        """Roughly the signed distances from the set where the test holds."""
        return combined(test, lambda comparison: self[comparison].linearised(points)[0], points.shape[:-1])


def combined(test: Test, values: Callable[[Comparison], np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Values that are negative where a test holds, given such values for its comparisons."""
    if isinstance(test, Comparison):
        return values(test)
    join, start = (np.maximum, -np.inf) if isinstance(test, AllOf) else (np.minimum, np.inf)
    return reduce(join, (combined(part, values, shape) for part in test.parts), np.full(shape, start))
