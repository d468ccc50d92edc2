"""Random shapes in the unit square or cube. `s` holds the scaled coordinates, as SymPy expressions."""

from typing import NamedTuple

import numpy as np
import sympy
from matplotlib.path import Path


class Outline(NamedTuple):
    holes: dict  # a SymPy test for each
    polygon: np.ndarray | None = None  # in scaled coordinates. None stands for the whole square or cube.
    has_outer_faces: bool = True

    def contains(self, scaled, points, symbols):
        is_inside = Path(self.polygon).contains_points(scaled) if self.polygon is not None else True
        for test in self.holes.values():
            is_inside &= ~sympy.lambdify(symbols, test)(*points.T)
        return is_inside


def _number(rng, low, high):
    return round(rng.uniform(low, high), 3)


def _squared_distance(s, centre):
    return sum((x - at) ** 2 for x, at in zip(s, centre, strict=True))


def perforated(s, rng):
    """Up to four round holes, which may overlap each other and the edge."""
    holes = {}
    for index in range(rng.integers(1, 5 if len(s) == 2 else 3)):
        centre = [_number(rng, 0.15, 0.85) for _ in s]
        holes[f"hole{index}"] = _squared_distance(s, centre) < _number(rng, 0.04, 0.2) ** 2
    return Outline(holes)


def notched(s, rng):
    return Outline({"notch": sympy.And(*(x > _number(rng, 0.3, 0.7) for x in s[:2]))})


def elliptic(s, rng):
    """A tilted ellipse, or a bore of that section."""
    x, y = s[0] - 0.5, s[1] - 0.5
    tilt = _number(rng, -1, 1)
    return Outline({"slot": (x + tilt * y) ** 2 + _number(rng, 2, 12) * (y - tilt * x) ** 2 < 0.1})


def shell(s, rng):
    inner = _squared_distance(s, [_number(rng, 0.42, 0.58) for _ in s]) < _number(rng, 0.08, 0.22) ** 2
    return Outline({"rim": _squared_distance(s, [0.5] * len(s)) > 0.47**2, "bore": inner}, None, False)


def wavy(s, rng):
    """Its edge is no conic, so it is meshed from its level set."""
    wave = _number(rng, 0.03, 0.12) * sympy.sin(_number(rng, 4, 14) * s[0] + _number(rng, 0, 6))
    return Outline({"bank": s[1] > 0.75 + wave})


def polygon(s, rng):
    count = rng.integers(5, 12)
    angles = 2 * np.pi * (np.arange(count) + rng.uniform(0, 0.7, count)) / count
    radii = rng.uniform(0.22, 0.5, count)
    corners = 0.5 + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    holes = {"bore": _squared_distance(s, [0.5, 0.5]) < 0.08**2} if rng.random() < 0.5 else {}
    return Outline(holes, corners.round(3))


PLANE = (perforated, notched, elliptic, shell, wavy, polygon, polygon)
SOLID = (perforated, notched, elliptic, shell)
