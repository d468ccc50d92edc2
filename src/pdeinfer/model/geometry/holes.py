"""Regions that are cut out of the domain."""

from functools import cached_property

import numpy as np
import sympy

from pdeinfer.errors import InputError
from pdeinfer.model.geometry.rounding import rounding_errors
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.symbols import Nonlocal, Ranges, partial, symbol
from pdeinfer.numerics.roots import sign_change

_TRIAL_POINTS = 20_000
_INNER_POINTS = 300  # enough to show where a hole is, and how large
_MAX_ZOOMS = 6
_RAYS = 4096
_RAY_LENGTHS = (3, 0.5)  # relative to the size of the hole
_MIN_SIZE = 1e-6  # relative to the ranges
_RIM_DEPTH = 1e-4  # relative to the ranges: a point that is no deeper than this lies on the rim


class Hole:
    """The region in which the level-set function `level` is negative."""

    def __init__(self, name: str, test: sympy.Basic, ranges: Ranges) -> None:
        level = level_set(test)
        coordinates = tuple(ranges)
        if level.has(Nonlocal) or not level.free_symbols <= set(map(symbol, coordinates)):
            raise InputError("a hole may depend only on coordinates and constants. Remove the other names.")
        self.name = name
        self.test = test
        self.level = Formula(level, coordinates)
        self.axes = [axis for axis, coordinate in enumerate(coordinates) if level.has(symbol(coordinate))]
        self._ends = np.array(list(ranges.values()))
        self._spans = np.ptp(self._ends, axis=1)
        self._coordinates = coordinates
        self._inner = self._points_inside()

    @cached_property
    def _gradient(self) -> dict[str, sympy.Expr]:
        return {name: partial(self.level.expression, symbol(name)) for name in self._coordinates}

    def normal(self, coordinate: str) -> sympy.Expr:
        """A component of the unit vector in space that points out of the domain, and so into the hole."""
        length = sympy.sqrt(sum(component**2 for name, component in self._gradient.items() if name != "t"))
        return -self._gradient[coordinate] / length

    def contains(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is inside."""
        return self.level(points, {}) < 0

    def contains_strictly(self, points: np.ndarray) -> np.ndarray:
        """Whether each point is deeper inside than rounding could have moved it from the rim."""
        levels = self.level(points, {})
        is_inside = levels < 0
        inside = points[is_inside]
        if len(inside):
            slopes = [Formula(slope, self._coordinates)(inside, {}) for slope in self._gradient.values()]
            gradients = np.nan_to_num(np.column_stack(slopes))
            on_rim = _RIM_DEPTH * np.linalg.norm(gradients * self._spans, axis=1)
            rounding = np.sum(np.abs(gradients) * rounding_errors(inside, self._ends), axis=1)
            is_inside[is_inside] = -levels[is_inside] > np.maximum(on_rim, rounding)
        return is_inside

    def crossing(self, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
        """The point just outside the rim between each inner and outer point."""

        def on_ray(fractions: np.ndarray, rays: np.ndarray | slice) -> np.ndarray:
            return inner[rays] + fractions[:, None] * (outer[rays] - inner[rays])

        def depth(fractions: np.ndarray, rays: np.ndarray) -> np.ndarray:
            return -self.level(on_ray(fractions, rays), {})

        return on_ray(sign_change(depth, np.zeros(len(inner)), np.ones(len(inner))), slice(None))

    @cached_property
    def rim(self) -> np.ndarray:
        """Points all over the part of the rim that lies in the box, where random rays leave the hole."""
        rng = np.random.default_rng(0)
        inner = self._inner[rng.integers(len(self._inner), size=_RAYS)]
        size = np.ptp(self._inner, axis=0) + _MIN_SIZE * self._spans
        directions = rng.standard_normal(inner.shape) * size

        # Each ray ends at the last of these candidates that is outside.
        outer = _uniform_points(self._ends, _RAYS)
        for length in _RAY_LENGTHS:
            candidate = np.clip(inner + length * directions, *self._ends.T)
            outer = np.where(self.contains(candidate)[:, None], outer, candidate)
        leaves = ~self.contains(outer)
        return self.crossing(inner[leaves], outer[leaves])

    @cached_property
    def extent(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The centre and the half-widths along its axes, which may reach beyond the box.

        None if the hole has no end, or does not hold its centre.
        """
        centre = self._deepest_point()
        far_steps = np.diag(2 * self._spans)[self.axes]
        if self.contains(np.vstack([centre - far_steps, centre + far_steps])).any():
            return None
        starts = np.tile(centre, (len(far_steps), 1))
        low = self.crossing(starts, centre - far_steps)[:, self.axes].diagonal()
        high = self.crossing(starts, centre + far_steps)[:, self.axes].diagonal()
        centre[self.axes] = (low + high) / 2
        if not self.contains(centre[None])[0]:
            return None
        return centre[self.axes], (high - low) / 2

    def _deepest_point(self) -> np.ndarray:
        """The minimum of the level by Nelder-Mead, within one range of the mean of the inner points."""
        from scipy.optimize import minimize

        start = self._inner.mean(axis=0)

        def point(x: np.ndarray) -> np.ndarray:
            return start + np.tanh(x) * self._spans

        lowest = minimize(lambda x: self.level(point(x)[None], {})[0], 0 * start, method="Nelder-Mead")
        return point(lowest.x)

    def _points_inside(self) -> np.ndarray:
        """Random points in the hole. The search zooms in on the lowest levels, to find a small hole too."""
        ends = self._ends
        for _ in range(_MAX_ZOOMS):
            points = _uniform_points(ends, _TRIAL_POINTS)
            levels = np.nan_to_num(self.level(points, {}), nan=np.inf)
            inside = points[levels < 0]
            if len(inside) >= _INNER_POINTS:
                break
            lowest = points[np.argsort(levels)[:_INNER_POINTS]]
            margin = np.ptp(lowest, axis=0) / 4
            ends = np.clip([lowest.min(axis=0) - margin, lowest.max(axis=0) + margin], *self._ends.T).T
        if not len(inside):
            raise InputError("no point of the domain lies in it. Check its position and its units.")
        return inside


def _uniform_points(ends: np.ndarray, count: int) -> np.ndarray:
    return np.random.default_rng(1).uniform(ends[:, 0], ends[:, 1], (count, len(ends)))


def level_set(test: sympy.Basic) -> sympy.Expr:
    """A level-set function that is negative where the test holds."""
    if isinstance(test, sympy.And | sympy.Or):
        join = sympy.Max if isinstance(test, sympy.And) else sympy.Min
        return join(*map(level_set, test.args), evaluate=False)
    if isinstance(test, sympy.Not):
        return -level_set(test.args[0])
    if test in (sympy.true, sympy.false):
        return sympy.Float(-1 if test else 1)
    if isinstance(test, sympy.Eq | sympy.Ne):
        raise InputError("a hole or a region has a size. Write it with < or >, as in x**2 + y**2 < 0.25.")
    if not test.is_Relational:
        return level_set(test.to_nnf(simplify=False))
    return test.lts - test.gts
