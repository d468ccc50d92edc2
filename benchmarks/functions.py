"""Unknown functions: python -m benchmarks.functions [METHOD] [DRAWS] [WORDS IN NAMES...]"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy import cos, exp, pi, sin
from scipy.integrate import cumulative_trapezoid, solve_ivp

import pdeinfer
from pdeinfer.examples import data, elements


@dataclass(frozen=True)
class Case:
    problem: pdeinfer.Problem
    exact: Callable[..., tuple[np.ndarray, np.ndarray]]  # of the coordinates: the field, and the function
    rows: int = 200
    noise: float = 1e-3  # as a share of the field's root mean square

    def drawn(self, count, rng):
        table = pd.DataFrame({key: rng.uniform(*ends, count) for key, ends in self.problem.domain.items()})
        return table, *self.exact(*table.to_numpy().T)

    def data(self, seed):
        table, u, _ = self.drawn(self.rows, rng := np.random.default_rng(seed))
        return table.assign(u=u + self.noise * np.sqrt(np.mean(u**2)) * rng.standard_normal(len(u)))

    def scores(self, result):
        """The relative root mean square error of the function, and the share of it inside the band."""
        points, _, truth = self.drawn(500, np.random.default_rng(99))
        table = result.predict(points)
        error = np.sqrt(np.mean((table["f"] - truth) ** 2) / np.mean(truth**2))
        return error, np.mean((table["f_low"] <= truth) & (truth <= table["f_high"]))


def case(equation, conditions, domain, unknown, exact, others=None, **settings):
    unknowns = {"f": unknown, **(others or {})}
    entries = {"equations": equation, "conditions": conditions, "domain": domain, "unknowns": unknowns}
    return Case(pdeinfer.Problem(fields="u", **entries), exact, **settings)


_FINE = np.linspace(0, 1, 4001)


def _conducting(shape):
    """A unit flux through a rod."""
    return lambda x: (np.interp(x, _FINE, cumulative_trapezoid(1 / shape(_FINE), _FINE, initial=0)), shape(x))


def _diffusing(x, t):
    """Finite volumes on 400 cells."""
    faces = np.linspace(0, 1, 401)
    middles, shape = (faces[1:] + faces[:-1]) / 2, lambda x: 0.1 + 0.08 * x + 0.1 * exp(-30 * (x - 0.4) ** 2)

    def rate(_, u):
        return np.diff(shape(faces) * np.diff(np.r_[-u[0], u, -u[-1]])) * 400**2

    start = sin(pi * middles) + sin(2 * pi * middles) / 2
    solution = solve_ivp(
        rate, (0, 1), start, "LSODA", rtol=1e-9, atol=1e-11, dense_output=True, lband=1, uband=1
    ).sol
    return np.array(
        [np.interp(a, [0, *middles, 1], [0, *solution(b), 0]) for a, b in zip(x, t, strict=True)]
    ), shape(x)


def _warming(x):
    """Kirchhoff's transform of the conductivity 1 + 2*u**2 is linear in x."""
    u = np.interp(x, (_FINE + 2 * _FINE**3 / 3) * 0.6, _FINE)
    return u, 1 + 2 * u**2


def _logistic(t):
    rate = 0.5 + 0.3 * sin(t)
    return 1 / (1 + 19 * exp(-0.5 * t - 0.3 * (1 - cos(t)))), rate


def _darcy(x, y):
    return elements.aquifer(data.conductivity)(x, y)["h"], data.conductivity(x, y)


_LINE, _SLAB, _POSITIVE = {"x": [0, 1]}, {"x": [0, 1], "t": [0, 1]}, {"of": "x", "min": 0}
_ROD, _COLD = ["u = 0 at x = 0", "f*u_x = 1 at x = 1"], ["u = 0 at x = 0", "u = 0 at x = 1"]
CASES = {
    "a smooth conductivity": case(
        "diff(f*u_x, x) = 0", _ROD, _LINE, _POSITIVE, _conducting(lambda x: 2 + sin(7 * x))
    ),
    "a narrow defect": case(
        "diff(f*u_x, x) = 0",
        _ROD,
        _LINE,
        _POSITIVE,
        _conducting(lambda x: 300 - 200 * exp(-500 * (x - 0.6) ** 2)),
    ),
    "two layers": case(
        "diff(f*u_x, x) = 0", _ROD, _LINE, _POSITIVE, _conducting(lambda x: np.where(x < 0.4, 1, 2))
    ),
    "a small conductivity with no bounds": case(
        "diff(f*u_x, x) = 0", _ROD, _LINE, {"of": "x"}, _conducting(lambda x: 1e-3 * (2 + 1.7 * sin(7 * x)))
    ),
    "a diffusivity": case(
        "u_t = diff(f*u_x, x)",
        ["u = sin(pi*x) + sin(2*pi*x)/2 at t = 0", *_COLD],
        _SLAB,
        _POSITIVE,
        _diffusing,
    ),
    "a source": case(
        "u_xx + f = 0",
        _COLD,
        _LINE,
        {"of": "x"},
        lambda x: (1e4 * (sin(2 * pi * x) + x - x**3), 1e4 * (4 * pi**2 * sin(2 * pi * x) + 6 * x)),
    ),
    "a boundary value and a constant": case(
        "u_t = D*u_xx",
        ["u = exp(-4*x)*cos(4*x) at t = 0", "u = f at x = 0", "u = exp(-4)*cos(8*t - 4) at x = 1"],
        _SLAB,
        {"of": "t"},
        lambda x, t: (exp(-4 * x) * cos(8 * t - 4 * x), cos(8 * t)),
        {"D": {"min": 0}},
    ),
    "a start": case(
        "u_t = 0.01*u_xx",
        ["u = f at t = 0", *_COLD],
        _SLAB,
        {"of": "x"},
        lambda x, t: tuple(
            sin(pi * x) * exp(-0.01 * pi**2 * s) + sin(5 * pi * x) * exp(-0.25 * pi**2 * s) for s in (t, 0)
        ),
    ),
    "a material curve": case(
        "diff(f*u_x, x) = 0",
        ["u = 0 at x = 0", "f*u_x = 5/3 at x = 1"],
        _LINE,
        {"of": "u", "min": 0},
        _warming,
    ),
    "a rate between bounds": case(
        "u_t = f*u*(1 - u)", ["u = 0.05 at t = 0"], {"t": [0, 10]}, {"of": "t", "min": 0, "max": 1}, _logistic
    ),
    "a rate with no start": case("u_t = f*u*(1 - u)", [], {"t": [0, 10]}, {"of": "t", "min": 0}, _logistic),
    "an aquifer": case(
        "diff(f*u_x, x) + diff(f*u_y, y) + 1 = 0",
        [f"u = 0 at {key} = {end}" for key in "xy" for end in (0, 1)],
        {"x": [0, 1], "y": [0, 1]},
        {"of": ["x", "y"], "min": 0},
        _darcy,
        rows=400,
        noise=0.01,
    ),
}
CASES["the diffusivity from 40 points with 10% noise"] = replace(CASES["a diffusivity"], rows=40, noise=0.1)

if __name__ == "__main__":
    method, draws, *words = sys.argv[1:] or ["auto", "5"]
    print("| Case | Method | Error | Coverage | Seconds |")
    for name, own in CASES.items():
        if any(word in name for word in words or [""]) and (own.problem.conditions or method != "solver"):
            results = [pdeinfer.fit(own.problem, own.data(seed), method=method) for seed in range(int(draws))]
            error, coverage, seconds = np.mean([(*own.scores(r), r.seconds) for r in results], axis=0)
            notes = {
                note for r in results for note in [*r.warnings, *["Contradicted."] * r.physics_contradicted]
            }
            print(
                f"| {name} | {results[0].method} | {error:.1%} | {coverage:.2f} | {seconds:.1f} |",
                *notes,
                flush=True,
            )
