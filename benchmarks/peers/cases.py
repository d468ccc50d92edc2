"""The problems that pdeinfer and its peers are given, with their exact solutions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import solve_ivp

import pdeinfer
from benchmarks import constants
from benchmarks.timing import PROBLEMS
from benchmarks.trials import ROOT


class Case(NamedTuple):
    entries: dict
    exact: Callable | None  # from a table of points, to the fields that are measured
    unknowns: dict[str, float]
    rows: int
    noise: float = 0.0


def _entries(name, folder=PROBLEMS):
    return pdeinfer.Problem.from_file(folder / name).to_dict()


def _paper(flow):
    name, exact, nu, rows = constants.FLOWS[flow]
    return Case(_entries(name), lambda table: exact(table, nu), {"nu": nu}, rows)


def _closed_form(equations, solution, domain, unknowns):
    """With the solution given at the start and on every side, and guesses that are five times too large."""
    faces = [(axis, end) for axis, ends in domain.items() for end in ends[: 1 if axis == "t" else 2]]
    entries = {
        "fields": list(solution),
        "equations": equations,
        "conditions": [
            f"{f} = {text} at {axis} = {end}" for f, text in solution.items() for axis, end in faces
        ],
        "domain": domain,
        "unknowns": {name: {"guess": 5 * value, "min": 0} for name, value in unknowns.items()},
    }
    return Case(entries, lambda table: {f: table.eval(text) for f, text in solution.items()}, unknowns, 2000)


def _pendulum(table):
    def rate(t, y):
        return y[1], -0.25 * y[1] - 9 * np.sin(y[0])

    return {"y": solve_ivp(rate, (0, 10), (2, 0), dense_output=True, rtol=1e-11, atol=1e-12).sol(table.t)[0]}


PUMPING_TEST = ROOT.parent / "shared/problems/pumping-test.toml"
_TURNED = "((x - 0.5*cos(2*t))**2 + (y - 0.5*sin(2*t))**2)"
CASES = {
    "Burgers": _paper("Burgers"),
    "2D vortex": _paper("2D vortex"),
    "long wave": _closed_form(
        ["u_t + u_x + a*u*u_x = b*u_xxt"],
        {"u": "1/cosh(0.5*(x - 4*t/3))**2"},
        {"x": [-8, 14], "t": [0, 4]},
        {"a": 1.0, "b": 0.25},
    ),
    "light pulse": _closed_form(
        ["u_t + a*v_xx + b*(u^2 + v^2)*v = 0", "v_t - a*u_xx - b*(u^2 + v^2)*u = 0"],
        {"u": "cos(0.5*x + 0.375*t)/cosh(x - 0.5*t)", "v": "sin(0.5*x + 0.375*t)/cosh(x - 0.5*t)"},
        {"x": [-5, 6], "t": [0, 2]},
        {"a": 0.5, "b": 1.0},
    ),
    "stirred dye": _closed_form(
        ["u_t + a*(x*u_y - y*u_x) = b*(u_xx + u_yy)"],
        {"u": f"exp(-{_TURNED}/(0.15 + 0.08*t))*0.15/(0.15 + 0.08*t)"},
        {"x": [-1, 1], "y": [-1, 1], "t": [0, 1]},
        {"a": 2.0, "b": 0.02},
    ),
    "Table 1": Case(_entries("burgers.toml"), lambda table: constants.burgers(table, 0.05), {}, 50, 0.1),
    # The constants are those of the published fit.
    "pumping test": Case(
        _entries("pumping-test.toml", ROOT / "problems") | {"data": []},
        None,
        {"k": 66.09, "Ss": 2.541e-5},
        69,
    ),
    "pendulum": Case(
        {
            "fields": ["y"],
            "equations": ["y_tt + a*y_t + b*sin(y) = 0"],
            "conditions": ["y = 2 at t = 0", "y_t = 0 at t = 0"],
            "domain": {"t": [0, 10]},
            "unknowns": {"a": {"guess": 0.3, "min": 0}, "b": {"guess": 8, "min": 0}},
        },
        _pendulum,
        {"a": 0.25, "b": 9.0},
        200,
        0.02,
    ),
}
