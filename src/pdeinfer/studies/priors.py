"""Tables 1 and 2 of Menicali, Richter and Castruccio: Burgers' equation as a prior."""

from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.examples.data import cole_hopf
from pdeinfer.model import Problem
from pdeinfer.runs.pool import Job
from pdeinfer.studies import prior_figures
from pdeinfer.studies.plan import DEFAULT, Study, problem_entries
from pdeinfer.studies.scores import curve, field_scores, fit_with

INFORMED = "physics-informed"
VAGUE = "vague"
# The count and noise of the data, the prior's sd, the viscosity, the times and any fixed positions of the
# data, and whether the initial condition is a cosine.
_USUAL: dict[str, Any] = {
    "n": 50,
    "noise": 0.1,
    "size": 0.0025,
    "nu": 0.05,
    "t": [0, 2],
    "x": None,
    "cosine": False,
}
# Each case's settings; and the paper's squared bias, variance and MSE, in hundredths, and its seconds.
_TABLE_2: dict[str, tuple[dict[str, Any], tuple[float, ...]]] = {
    "n = 2": ({"n": 2}, (3.05, 0.03, 3.18, 53)),
    "n = 250": ({"n": 250}, (0.12, 1.16, 1.28, 733)),
    "t in [0, 0.25]": ({"t": [0, 0.25]}, (0.22, 1.00, 1.22, 256)),
    "t in [0.6, 0.9]": ({"t": [0.6, 0.9]}, (0.17, 1.02, 1.20, 250)),
    "three sensors": ({"x": [0, 0.5, 1]}, (3.28, 2.01, 11.00, 204)),
    "five sensors": ({"x": [-1, -0.5, 0, 0.5, 1]}, (0.18, 0.99, 1.18, 238)),
    "noise 0.5": ({"noise": 0.5}, (1.06, 23.95, 26.49, 250)),
    "noise 0.001": ({"noise": 0.001}, (0.12, 0.11, 0.23, 250)),
    "prior sd 0.01": ({"size": 0.01}, (0.15, 1.34, 1.47, 251)),
    "prior sd 0.0001": ({"size": 0.0001}, (0.14, 1.06, 1.19, 249)),
    "cosine, periodic": ({"cosine": True}, (0.16, 1.10, 1.29, 234)),
    "nu = 0.01": ({"nu": 0.01}, (0.19, 1.15, 1.38, 230)),
}
_TABLE_1 = {INFORMED: (0.15, 1.08, 1.25, 174), VAGUE: (15.69, 16.73, 32.36, 178)}
_X = np.linspace(-1, 1, 100)
_T = np.linspace(0, 2, 1000)
_SLICE_TIMES = (0, 0.67, 1.33, 2)


def _truth(x: np.ndarray, t: np.ndarray, nu: float, cosine: bool) -> pd.DataFrame:
    shift = 0.5 if cosine else 0.0  # cos(pi x) = -sin(pi (x - 1/2))
    return pd.DataFrame({"x": x, "t": t, "u": cole_hopf(x - shift, t, nu)})


@cache
def _grid(nu: float, cosine: bool) -> pd.DataFrame:
    """Return the truth on the paper's grid, at every tenth time."""
    x, t = np.meshgrid(_X, _T[5::10])
    return _truth(x.ravel(), t.ravel(), nu, cosine)


def simulate(
    case: str, method: str, repeat: int, scenario: dict[str, Any], prior: dict[str, Any] | None
) -> dict[str, Any]:
    """Draw one data set, fit it with one prior, and score the fit."""
    nu = scenario["nu"]
    cosine = scenario["cosine"]
    entries = problem_entries("burgers")
    entries["constants"] = {"nu": nu}
    if cosine:
        entries |= {"conditions": ["u = cos(pi*x) at t = 0"], "periodic": ["x"]}
    data = _draw_data(scenario, np.random.default_rng(repeat))
    result = fit_with(Problem(**entries), data, prior, repeat)

    grid = _grid(nu, cosine)
    labels = {"case": case, "method": method}
    curves = []
    if repeat == 0:
        slices = _truth(np.tile(_X, len(_SLICE_TIMES)), np.repeat(_SLICE_TIMES, len(_X)), nu, cosine)
        curves.append(curve(labels, "slices", result.predict(slices).assign(truth=slices["u"])))
        curves.append(curve(labels, "data", data))
        if method == DEFAULT and case in _COMPARISON:
            curves.append(curve(labels, "field", grid))
    scores = field_scores(result, result.predict(grid), grid["u"])
    return {"scores": [{**labels, "repeat": repeat, **scores}], "curves": curves}


def _draw_data(scenario: dict[str, Any], rng: np.random.Generator) -> pd.DataFrame:
    count = scenario["n"]
    start, end = scenario["t"]
    x = rng.choice(scenario["x"] or _X, count)
    t = rng.choice(_T[(start <= _T) & (end >= _T)], count)
    data = _truth(x, t, scenario["nu"], scenario["cosine"])
    data["u"] += rng.normal(0, scenario["noise"], count)
    return data


def _jobs(
    cases: dict[str, dict[str, Any]], methods: list[str], size: str, repeats: int, data: Path | None
) -> list[Job]:
    jobs = []
    for repeat in range(repeats):
        for case, changes in cases.items():
            scenario = _USUAL | changes
            priors = {
                INFORMED: {"kind": "fixed", "size": scenario["size"]},
                VAGUE: {"kind": "vague"},
                DEFAULT: None,
            }
            settings = {"case": case, "repeat": repeat, "scenario": scenario}
            for method in methods:
                jobs.append(Job(simulate, {**settings, "method": method, "prior": priors[method]}))
    return jobs


def _paper_scores(row: tuple[float, ...]) -> dict[str, float]:
    squared_bias, variance, mse, seconds = row
    return {
        "squared_error": squared_bias / 100,
        "variance": variance / 100,
        "mse": mse / 100,
        "seconds": seconds,
    }


_COMPARISON: dict[str, dict[str, Any]] = {"n = 50": {}}
_SHOWN = ("squared_error", "variance", "mse", "coverage", "seconds")
COMPARISON = Study(
    jobs=partial(_jobs, _COMPARISON, [INFORMED, VAGUE, DEFAULT]),
    repeats=(10, 100, 100),
    figures=prior_figures.comparison,
    shown=_SHOWN,
    statistic="median",
    paper={("n = 50", method): _paper_scores(row) for method, row in _TABLE_1.items()},
    unranked=[INFORMED],
)
SENSITIVITY = Study(
    jobs=partial(_jobs, {case: changes for case, (changes, _) in _TABLE_2.items()}, [INFORMED, DEFAULT]),
    repeats=(1, 20, 20),
    figures=prior_figures.sensitivity,
    shown=_SHOWN,
    statistic="median",
    paper={(case, INFORMED): _paper_scores(row) for case, (_, row) in _TABLE_2.items()},
    unranked=[INFORMED],
)
