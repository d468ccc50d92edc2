"""Regions that are cut out of the domain."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import sympy

from pdeinfer.errors import InputError
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.symbols import Domain, Integral, partial, symbol

_TRIALS = 20_000
_RAYS = 4096
_ROUNDING = 1e-4  # of the ranges: a point that is no deeper than this lies on the rim


class Hole:
    """Where `level` is negative."""

    def __init__(self, name: str, test: sympy.Basic, domain: Domain) -> None:
        level, names = _level(test), tuple(domain)
        if level.has(Integral) or not level.free_symbols <= set(map(symbol, names)):
            raise InputError("a hole may depend only on coordinates and constants. Remove the other names.")
        self.name, self.level = name, Formula(level, names)
        self.axes = [axis for axis, own in enumerate(names) if level.has(symbol(own))]
        self._ends = np.array(list(domain.values()))
        self._gradient = {own: partial(self.level.expression, symbol(own)) for own in names}
        self._slopes = [Formula(slope, names) for slope in self._gradient.values()]
        self._inner = self._points_inside()

    def normal(self, coordinate: str) -> sympy.Expr:
        """A component of the unit vector in space that points out of the domain, and so into the hole."""
        length = sympy.sqrt(sum(slope**2 for name, slope in self._gradient.items() if name != "t"))
        return -self._gradient[coordinate] / length

    def holds(self, points: np.ndarray) -> np.ndarray:
        return self.level(points, {}) < 0

    def buries(self, points: np.ndarray) -> np.ndarray:
        """`holds`, but for points that rounding has moved in from the rim."""
        slopes = np.column_stack([slope(points, {}) for slope in self._slopes]) * np.ptp(self._ends, axis=1)
        return self.level(points, {}) < -_ROUNDING * np.linalg.norm(np.nan_to_num(slopes), axis=1)

    def crossing(self, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
        """The rim between each pair of points, from just outside."""
        for _ in range(46):
            middle = (inner + outer) / 2
            is_in = self.holds(middle)[:, None]
            inner, outer = np.where(is_in, middle, inner), np.where(is_in, outer, middle)
        return outer

    @cached_property
    def rim(self) -> np.ndarray:
        """Points all over the part of it that lies in the box."""
        rng, (low, high) = np.random.default_rng(0), self._ends.T
        inner, outer = self._inner[rng.integers(len(self._inner), size=_RAYS)], _anywhere(self._ends, _RAYS)
        size = np.ptp(self._inner, axis=0) + 1e-6 * (high - low)
        steps = rng.standard_normal(inner.shape) * size
        for reach in (3, 0.5):
            near = np.clip(inner + reach * steps, low, high)
            outer = np.where(self.holds(near)[:, None], outer, near)
        return self.crossing(inner, outer)[~self.holds(outer)]

    @cached_property
    def extent(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Its middle and half-widths along its axes, also beyond the box. None if it has no end."""
        from scipy.optimize import minimize

        spans, centre = np.ptp(self._ends, axis=1), self._inner.mean(axis=0)
        deepest = minimize(
            lambda x: self.level((centre + np.tanh(x) * spans)[None], {})[0], 0 * centre, method="Nelder-Mead"
        )
        centre, moves = centre + np.tanh(deepest.x) * spans, np.diag(2 * spans)[self.axes]
        if self.holds(np.vstack([centre - moves, centre + moves])).any():
            return None
        starts = np.tile(centre, (len(moves), 1))
        low, high = (self.crossing(starts, centre + way * moves)[:, self.axes].diagonal() for way in (-1, 1))
        centre[self.axes] = (low + high) / 2
        return (centre[self.axes], (high - low) / 2) if self.holds(centre[None])[0] else None

    def _points_inside(self) -> np.ndarray:
        """The search closes in on the lowest level, so that a small hole is found too."""
        ends = self._ends
        for _ in range(6):
            points = _anywhere(ends, _TRIALS)
            levels = np.nan_to_num(self.level(points, {}), nan=np.inf)
            if np.sum(levels < 0) >= 300:
                return points[levels < 0]
            lowest = points[np.argsort(levels)[:300]]
            margin = np.ptp(lowest, axis=0) / 4
            ends = np.clip([lowest.min(axis=0) - margin, lowest.max(axis=0) + margin], *self._ends.T).T
        if not np.any(levels < 0):
            raise InputError("no point of the domain lies in it. Check its position and its units.")
        return points[levels < 0]


def _anywhere(ends: np.ndarray, count: int) -> np.ndarray:
    return np.random.default_rng(1).uniform(ends[:, 0], ends[:, 1], (count, len(ends)))


def _level(test: sympy.Basic) -> sympy.Expr:
    if isinstance(test, sympy.And | sympy.Or):
        join = sympy.Max if isinstance(test, sympy.And) else sympy.Min
        return join(*map(_level, test.args), evaluate=False)
    if isinstance(test, sympy.Not):
        return -_level(test.args[0])
    if test in (sympy.true, sympy.false):
        return sympy.Float(-1 if test else 1)
    if isinstance(test, sympy.Eq | sympy.Ne):
        raise InputError("a hole is a region. Write it with < or >, as in x**2 + y**2 < 0.25.")
    return test.lts - test.gts


def are_open(holes: Sequence[Hole], points: np.ndarray) -> np.ndarray:
    """Where points lie in no hole."""
    return ~np.any([np.zeros(len(points), bool), *(hole.holds(points) for hole in holes)], axis=0)


def open_share(holes: Sequence[Hole], domain: Domain, face: tuple[int, int] | None = None) -> float:
    """Of the box, or of one of its faces."""
    if not holes:
        return 1.0
    ends = np.array(list(domain.values()))
    points = _anywhere(ends, _TRIALS)
    if face:
        points[:, face[0]] = ends[face]
    return float(are_open(holes, points).mean())
