"""Experiments with tables, impulses, layers, integrals and holes, each with an exact solution."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy import cos, exp, pi, sin
from scipy.optimize import brentq

import pdeinfer


@dataclass(frozen=True)
class Case:
    entries: dict[str, Any]
    truth: dict[str, float]
    measured: dict[str, Callable[..., np.ndarray]]  # of the coordinates, by name
    sampled: dict[str, tuple[float, float]] = field(default_factory=dict)  # if not over the whole domain
    has_network: bool = True

    @property
    def problem(self):
        unknowns = {name: {"min": 0} for name in self.truth} | self.entries.get("unknowns", {})
        return pdeinfer.Problem(**self.entries | {"unknowns": unknowns})

    def exact(self, count, rng):
        problem = self.problem
        table = pd.DataFrame(
            {k: rng.uniform(*ends, 4 * count) for k, ends in (problem.domain | self.sampled).items()}
        )
        for inside in problem.to_dict().get("holes", {}).values():
            table = table[~table.eval(inside)]
        table = table[:count]
        return table.assign(**{name: own(*table.to_numpy().T) for name, own in self.measured.items()})

    def data(self, seed=0):
        """60 points, with noise of 0.1% of the root mean square."""
        rng = np.random.default_rng(seed)
        table = self.exact(60, rng)
        for name in self.measured:
            table[name] += 1e-3 * np.sqrt(np.mean(table[name] ** 2)) * rng.standard_normal(len(table))
        return table


def case(fields, equations, conditions, domain, truth, measured, sampled=None, has_network=True, **entries):
    entries |= {"fields": fields.split(), "equations": equations, "conditions": conditions, "domain": domain}
    return Case(entries, truth, measured, sampled or {}, has_network)


def _driven(t, knots, values, rate, is_held):
    """The solution of u_t = -rate*u + the table, from 0, as a sum of steps or of ramps."""
    since = np.maximum(t[:, None] - knots[:-1], 0)
    steps = -np.expm1(-rate * since) / rate
    if is_held:
        return steps @ np.diff(values[:-1], prepend=0)
    return values[0] * steps[:, 0] + (since - steps) / rate @ np.diff(
        np.diff(values) / np.diff(knots), prepend=0
    )


def _logged(count, noise, between):
    knots = np.linspace(0, 600, count)
    power = 5 + 3 * sin(knots / 40) + noise * np.random.default_rng(1).standard_normal(count)
    return case(
        "T", ["C*T_t = P - (T - 20)/R"], ["T = 20 at t = 0"], {"t": [0, 600]}, {"C": 30, "R": 2.5},
        {"T": lambda t: 20 + _driven(t, knots, power / 30, 1 / 75, between == "hold")},
        tables={"P": {"of": ["t"], "between": between, "data": {"t": knots, "P": power}}},
    )  # fmt: skip


def _curve(x):
    """Kirchhoff's transform: the integral of the conductivity over the temperature is a parabola in x."""
    fine = np.linspace(0, 100, 20_001)
    own = np.interp(fine, [0, 20, 50, 100], [1, 1.5, 3, 3.2])
    potential = np.append(0, np.cumsum((own[1:] + own[:-1]) / 2 * np.diff(fine)))
    return np.interp(900 * x * (1 - x) / 2 + x * np.interp(10, fine, potential), potential, fine)


def _layers(x, t, a=0.4, k1=2.0, k2=0.002):
    """The slowest mode of a wall with cold faces."""

    def gap(w):
        w1, w2 = w / k1**0.5, w / k2**0.5
        return k1 * w1 * cos(w1 * a) * sin(w2 * (1 - a)) + k2 * w2 * sin(w1 * a) * cos(w2 * (1 - a))

    w = brentq(gap, 0.6 * pi * k2**0.5 / (1 - a), pi * k2**0.5 / (1 - a))
    left = sin(w / k1**0.5 * x) * sin(w / k2**0.5 * (1 - a)) / sin(w / k1**0.5 * a)
    return np.where(x < a, left, sin(w / k2**0.5 * (1 - x))) * exp(-(w**2) * t)


def _wall(x, a=0.4, k1=50.0, k2=0.05, flux=2.0):
    return 20 + flux * np.where(x < a, (a - x) / k1 + (1 - a) / k2, (1 - x) / k2)


def _pulse(t, rate, start=0.3, length=0.001):
    """The solution of u_t = -rate*u + 1 while the pulse lasts."""
    on = np.clip(t - start, 0, length)
    return -np.expm1(-rate * on) / rate * exp(-rate * np.maximum(t - start - length, 0))


def _slab(x, t, response):
    """An insulated slab that is heated at x = 0, from the response of each cosine."""
    n = np.arange(400)[:, None]
    return np.sum(np.where(n, 2, 1) * cos(n * pi * x) * response(t, 0.3 * (n * pi) ** 2 + 1e-9), axis=0)


def _well(x, y, a=0.37, b=0.58):
    """Green's function of a square, as a series in x."""
    w, low, high = pi * np.arange(1, 3000)[:, None], np.minimum(y, b), np.maximum(y, b)
    across = (
        exp(-w * (high - low)) * np.expm1(-2 * w * low) * np.expm1(-2 * w * (1 - high)) / -np.expm1(-2 * w)
    )
    return np.sum(sin(w * x) * sin(w * a) * across / w, axis=0)


def _plume(x, t, x0=3.0, v=0.8, D=0.05):
    return 2 * exp(-((x - x0 - v * t) ** 2) / (4 * D * t)) / np.sqrt(4 * pi * D * t)


def _uptake(x, t):
    n = 2 * np.arange(200)[:, None] + 1
    return 1.5 * (1 - np.sum(8 / (n * pi) ** 2 * exp(-0.2 * (n * pi / 2) ** 2 * t), axis=0))


def _since(t, times):
    return np.where(t[:, None] > times, t[:, None] - np.array(times), np.inf)


_SQUARE = {"x": [0, 1], "y": [0, 1]}
_SLAB = {"x": [0, 1], "t": [0, 1]}
_GRID = np.reshape(np.meshgrid(np.linspace(0, 1, 9), np.linspace(0, 1, 7)), (2, -1))
_DAYS = np.linspace(0, 2, 400)
_COLD = [f"u = 0 at {name} = {end}" for name in "xy" for end in (0, 1)]

CASES = {
    "a logged power": _logged(200, 0.05, "linear"),
    "a held schedule": _logged(13, 1, "hold"),
    "a logged boundary": case(
        "T", ["T_t = D*T_xx"], ["T = surface at x = 0", "T = 0 at x = 2", "T = exp(-8*x)*sin(-8*x) at t = 0"],
        {"x": [0, 2], "t": [0, 2]}, {"D": pi / 64}, {"T": lambda x, t: exp(-8 * x) * sin(2 * pi * t - 8 * x)},
        {"x": (0, 0.4)},
        tables={"surface": {"of": ["t"], "data": {"t": _DAYS, "surface": sin(2 * pi * _DAYS)}}},
    ),
    "a map": case(
        "u", ["diff(k*u_x, x) + diff(k*u_y, y) = s*(1 + 4*x + y)"],
        ["u = x**2 at y = 0", "u = x**2 at y = 1", "u = 0 at x = 0", "u = 1 at x = 1"], _SQUARE, {"s": 2},
        {"u": lambda x, y: x**2},
        tables={"k": {"of": ["x", "y"],
            "data": {"x": _GRID[0], "y": _GRID[1], "k": 1 + 2 * _GRID[0] + _GRID[1]}}},
    ),
    "a material curve": case(
        "T", ["diff(k*T_x, x) + q = 0"], ["T = 0 at x = 0", "T = 10 at x = 1"], {"x": [0, 1]}, {"q": 900},
        {"T": _curve}, tables={"k": {"of": ["T"], "data": {"T": [0, 20, 50, 100], "k": [1, 1.5, 3, 3.2]}}},
    ),
    "doses": case(
        "C", ["C_t = -k*C + 100/V*(dirac(t) + dirac(t - 12) + dirac(t - 21))"], ["C = 0 at t = 0"],
        {"t": [0, 48]}, {"k": 0.12, "V": 35},
        {"C": lambda t: 100 / 35 * exp(-0.12 * _since(t, [0, 12, 21])).sum(axis=1)},
    ),
    "a kick at an unknown time": case(
        "u", ["u_tt + 4*u = J*dirac(t - t0)"], ["u = 0 at t = 0", "u_t = 0 at t = 0"], {"t": [0, 8]},
        {"J": 3, "t0": 2.3}, {"u": lambda t: 1.5 * sin(2 * np.maximum(t - 2.3, 0))},
        unknowns={"t0": {"min": 0, "max": 8}},
    ),
    "a source at an unknown place": case(
        "c", ["c_xx - 4*c + Q*dirac(x - a) = 0"], ["c = 0 at x = 0", "c = 0 at x = 1"], {"x": [0, 1]},
        {"Q": 5, "a": 0.31},
        {"c": lambda x: 2.5 * np.sinh(2 * np.minimum(x, 0.31)) * np.sinh(2 - 2 * np.maximum(x,
            0.31)) / np.sinh(2)},
        unknowns={"a": {"min": 0, "max": 1}},
    ),
    "a load on a beam": case(
        "w", ["EI*w_xxxx = 1000*dirac(x - 1.2)"],
        ["w = 0 at x = 0", "w_x = 0 at x = 0", "w_xx = 0 at x = 2", "w_xxx = 0 at x = 2"], {"x": [0, 2]},
        {"EI": 4e5},
        {"w": lambda x: np.minimum(x, 1.2) ** 2 * (3 * np.maximum(x, 1.2) - np.minimum(x, 1.2)) / 2400},
    ),
    "a well at an unknown place": case(
        "u", ["u_xx + u_yy + Q*dirac(x - a)*dirac(y - b) = 0"], _COLD, _SQUARE,
        {"Q": 1, "a": 0.37, "b": 0.58},
        {"u": _well}, has_network=False,
        unknowns={"Q": {"guess": 3, "min": 0}, "a": {"min": 0, "max": 1}, "b": {"min": 0, "max": 1}},
    ),
    "a well": case(
        "u", ["diff(k*u_x, x) + diff(k*u_y, y) + 3*dirac(x - 0.37)*dirac(y - 0.58) = 0"], _COLD, _SQUARE,
        {"k": 3}, {"u": _well},
    ),
    "a spill": case(
        "c", ["c_t + 0.8*c_x = D*c_xx"],
        ["c = M*dirac(x - x0) at t = 0", "c = 0 at x = 0", "c = 0 at x = 10"],
        {"x": [0, 10], "t": [0, 4]}, {"D": 0.05, "M": 2, "x0": 3}, {"c": _plume},
        {"x": (3, 7), "t": (0.5, 4)},
        False, unknowns={"x0": {"guess": 2.5, "min": 1, "max": 6}, "D": {"guess": 0.2, "min": 0}},
    ),
    "a flash": case(
        "T", ["T_t = D*T_xx"], ["T = 0 at t = 0", "-D*T_x = E*dirac(t - 0.1) at x = 0", "T_x = 0 at x = 1"],
        _SLAB,
        {"D": 0.3, "E": 2}, {"T": lambda x, t: 2 * _slab(x, t, lambda t, rate: exp(-rate * (t - 0.1)))},
        {"t": (0.13, 1)}, False,
    ),
    "two layers": case(
        "T", ["diff(where(x < 0.4, 50, k2)*T_x, x) = 0"], ["-50*T_x = 2 at x = 0", "T = 20 at x = 1"],
        {"x": [0, 1]}, {"k2": 0.05}, {"T": _wall},
    ),
    "a layer of unknown depth": case(
        "T", ["diff(k*T_x, x) = 0"], ["-k*T_x = 2 at x = 0", "T = 20 at x = 1"], {"x": [0, 1]},
        {"k2": 0.05, "a": 0.4}, {"T": _wall}, define={"k": "where(x < a, 50, k2)"},
        unknowns={"a": {"guess": 0.6, "min": 0, "max": 1}},
    ),
    "two layers cooling": case(
        "T", ["T_t = diff(where(x < 0.4, 2, k2)*T_x, x)"],
        ["T = start at t = 0", "T = 0 at x = 0", "T = 0 at x = 1"],
        {"x": [0, 1], "t": [0, 30]}, {"k2": 0.002}, {"T": _layers},
        tables={"start": {"of": ["x"], "data": {"x": _DAYS / 2 + 0, "start": _layers(_DAYS / 2, 0)}}},
    ),
    "a brief source": case(
        "u", ["u_t = D*u_xx + where(0.3 < t < 0.301, Q, 0)*sin(pi*x)"],
        ["u = 0 at t = 0", "u = 0 at x = 0", "u = 0 at x = 1"], _SLAB, {"D": 0.2, "Q": 3000},
        {"u": lambda x, t: 3000 * sin(pi * x) * _pulse(t, 0.2 * pi**2)},
    ),
    "a brief flux": case(
        "T", ["T_t = D*T_xx"],
        ["T = 0 at t = 0", "-D*T_x = where(0.3 < t < 0.301, Q, 0) at x = 0", "T_x = 0 at x = 1"],
        _SLAB, {"D": 0.3, "Q": 2000}, {"T": lambda x, t: 2000 * _slab(x, t, _pulse)},
    ),
    "a heater of unknown start": case(
        "T", ["T_t = 0.3*T_xx"],
        ["T = 0 at t = 0", "-0.3*T_x = where(t > t0, Q, 0) at x = 0", "T_x = 0 at x = 1"],
        _SLAB, {"t0": 0.3, "Q": 2},
        {"T": lambda x, t: 2 * _slab(x, t, lambda t, rate: _pulse(t, rate, 0.3, 9))},
        has_network=False, unknowns={"t0": {"min": 0, "max": 1}},
    ),
    "an uptake": case(
        "c", ["c_t = D*c_xx"], ["c = 0 at t = 0", "c = c0 at x = 0", "c_x = 0 at x = 1"],
        {"x": [0, 1], "t": [0, 4]},
        {"D": 0.2, "c0": 1.5}, {"uptake": _uptake}, define={"uptake": "integral(c, x)"},
    ),
    "a hole": case(
        "T", ["T_xx + T_yy = 0"],
        ["T_x*n_x + T_y*n_y = h*(5 - T) at pipe",
            *(f"T = 3 - log(25*(x**2 + y**2))/2 at {k} = {e}" for k in "xy" for e in (-1, 1))],
        {"x": [-1, 1], "y": [-1, 1]}, {"h": 2.5}, {"T": lambda x, y: 3 - np.log(25 * (x**2 + y**2)) / 2},
        holes={"pipe": "x**2 + y**2 < 0.04"},
    ),
}  # fmt: skip
