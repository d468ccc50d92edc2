"""Figures 1 to 6 of Jekic et al.: an unknown viscosity against noise, by a PINN and by finite elements."""

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.api import fit
from pdeinfer.model import Problem
from pdeinfer.recipes import FemRecipe, PinnRecipe
from pdeinfer.runs.pool import Job
from pdeinfer.studies import noise_figures
from pdeinfer.studies.flows import FLOWS
from pdeinfer.studies.plan import DEFAULT, Study, problem_entries
from pdeinfer.studies.scores import curve

PINN = "PINN"
PINN_THEN_FEM = "PINN/FEM"  # finite elements at the PINN's estimate
FEM = "FEM/SLSQP"
_BOUNDS = {"guess": 5, "min": np.pi / 1000, "max": 5}  # for every method alike
_TEST_POINTS = 20_000
_MONITORED_POINTS = 2000  # of those, for the test loss during training
_LOG_NU_STEP = 0.01  # of the finite difference for the Cramér-Rao bound

Setup = dict[str, Any]


def _changed(setup: Setup, pinn: Setup, fem: Setup | None = None, **changes: Any) -> Setup:
    """Return a setup with some of its settings, and of those of its two recipes, replaced."""
    return {**setup, **changes, "pinn": setup["pinn"] | pinn, "fem": setup["fem"] | (fem or {})}


# The paper's Tables 1 to 9. `rows` counts those for training and for validation.
_BURGERS: Setup = {
    "flow": "burgers-inverse",
    "end": 0.99,
    "grid": 0,
    "rows": 3072,
    "pinn": {"validation": 1 / 6},
    "fem": {"kind": "implicit", "elements": 255, "degree": 1, "step": 0.01},
}
_BALANCED = {
    "kind": "balanced",
    "hidden": [20] * 9,
    "adam": 200_000,
    "lbfgs": 50_000,
    "stop_after": 10_000,
    "scale": "softplus",
    "points": None,
}
_PLANE: Setup = {
    "flow": "taylor-green-2d",
    "end": 2.5,
    "grid": 0,
    "rows": 6000,
    "pinn": _BALANCED | {"stream": True, "validation": 1 / 6, "initial": 1600, "boundary": 800},
    "fem": {"kind": "projection", "elements": 64, "degree": 3, "step": 0.01},
}
_VOLUME: Setup = {
    "flow": "taylor-green-3d",
    "end": 2.5,
    "grid": 128,
    "rows": 400_000,
    "pinn": _BALANCED | {"validation": 1 / 4, "initial": 16_000, "boundary": 8000},
    "fem": {"kind": "projection", "elements": 32, "degree": 2, "step": 0.05},
}


def _short(adam: int, lbfgs: int, points: int) -> Setup:
    """Return a short training. Its higher learning rate lets the viscosity come down from its guess."""
    smaller = {"hidden": [20] * 4, "learning_rate": 0.01, "initial": 320, "boundary": 160}
    return smaller | {"adam": adam, "lbfgs": lbfgs, "stop_after": adam // 2, "points": points}


_SETUPS = {
    "burgers": {
        "quick": _changed(_BURGERS, {"adam": 1400, "lbfgs": 900, "learning_rate": 0.005}),
        "standard": _BURGERS,
        "full": _BURGERS,
    },
    "plane": {
        "quick": _changed(_PLANE, _short(2000, 700, 640), {"elements": 16}, rows=1500),
        "standard": _changed(_PLANE, _short(8000, 3000, 1280)),
        "full": _PLANE,
    },
    "volume": {
        "quick": _changed(_VOLUME, _short(2000, 700, 640), {"elements": 12}, rows=3000, end=0.5, grid=48),
        "standard": _changed(_VOLUME, _short(4000, 2000, 1920), rows=20_000, grid=96),
        "full": _VOLUME,
    },
}
_VORTEX_NOISES = (0, 0.001, 0.01, 0.05, 0.1, 0.25, 0.5, 1)
# For each study: the noise levels for data at random points, and those for data in whole slices of time.
_NOISES = {
    "burgers": ((0, 0.5, 1, 2, 3, 5, 7, 10, 25), (0, 1)),
    "plane": (_VORTEX_NOISES, ()),
    "volume": (_VORTEX_NOISES, ()),
}


def _components(table: pd.DataFrame) -> list[str]:
    return [name for name in "uvw" if name in table]


def _drawn(setup: Setup, noise: float, slices: bool, repeat: int) -> tuple[pd.DataFrame, pd.DataFrame, float]:
    """Draw noisy data and exact test points, and return them with the Cramér-Rao bound on the sd of ln(nu).

    The bound is noise / |du / d ln(nu)|, where u holds the true values at the data's points.
    """
    flow, nu = FLOWS[setup["flow"]]
    rng = np.random.default_rng([repeat, round(1000 * noise)])
    truth = flow(nu, setup["end"], setup["grid"])
    perturbed = flow(nu * np.exp(_LOG_NU_STEP), setup["end"], setup["grid"])
    names = _components(truth)

    order = rng.permutation(len(truth))
    if slices:
        times = rng.permutation(truth["t"].unique())
        order = np.argsort(pd.Index(times).get_indexer(truth["t"]), kind="stable")
    data_rows = order[: setup["rows"]]
    test_rows = rng.permutation(order[setup["rows"] :])[:_TEST_POINTS]

    data = truth.iloc[data_rows].reset_index(drop=True)
    change = perturbed.iloc[data_rows][names].to_numpy() - data[names].to_numpy()
    bound = noise * _LOG_NU_STEP / np.linalg.norm(change)
    data[names] += noise * rng.standard_normal((len(data), len(names)))
    return data, truth.iloc[test_rows], float(bound)


def simulate(case: str, method: str, repeat: int, noise: float, slices: bool, setup: Setup) -> dict[str, Any]:
    """Fit one data set by one method. The PINN's job also scores finite elements at its estimate."""
    data, test, bound = _drawn(setup, noise, slices, repeat)
    _, true_nu = FLOWS[setup["flow"]]
    entries = problem_entries(setup["flow"])
    entries["domain"]["t"] = [0, setup["end"]]
    entries["unknowns"]["nu"] = _BOUNDS
    problem = Problem(**entries)
    fem = FemRecipe(**setup["fem"])
    options: dict[str, dict[str, Any]] = {
        PINN: {"pinn": PinnRecipe(**setup["pinn"], test=test[:_MONITORED_POINTS])},
        FEM: {"fem": fem},
        DEFAULT: {},
    }
    # Processor time, so that other work on a cluster's machines does not count.
    started = time.thread_time()
    result = fit(problem, data, seed=repeat, **options[method])
    nu = result.unknowns.loc["nu"]
    fits = [(method, result, time.thread_time() - started)]
    if method == PINN:
        solved = fit(problem.with_constants({"nu": nu["estimate"]}), data, fem=fem)
        fits.append((PINN_THEN_FEM, solved, time.thread_time() - started))

    names = _components(test)
    scores = []
    for label, fitted, seconds in fits:
        table = fitted.predict(test)
        squared_error = float(np.mean((table[names].to_numpy() - test[names].to_numpy()) ** 2))
        row = {
            "case": case,
            "method": label,
            "repeat": repeat,
            "noise": noise,
            "squared_error": squared_error,
            "rmse": squared_error**0.5,
            "nu": nu["estimate"],
            "nu_error": abs(np.log(nu["estimate"] / true_nu)),
            "cramer_rao": bound,
            "seconds": seconds,
            "converged": float(result.converged),
        }
        if label == DEFAULT:
            row["holds"] = float(nu["low"] <= true_nu <= nu["high"])
            row["coverage"] = _coverage(table, test)
        scores.append(row)

    curves = []
    if repeat == 0 and method != DEFAULT:
        labels = {"case": case, "method": method, "true_nu": true_nu}
        curves.append(curve(labels, "history", result.history))
    return {"scores": scores, "curves": curves}


def _coverage(table: pd.DataFrame, test: pd.DataFrame) -> float:
    """Return the fraction of the true velocity components that lie within their 95% bands."""
    names = _components(test)
    truth = test[names].to_numpy()
    low = table[[f"{name}_low" for name in names]].to_numpy()
    high = table[[f"{name}_high" for name in names]].to_numpy()
    return float(np.mean((low <= truth) & (truth <= high)))


def _jobs(name: str, size: str, repeats: int, data: Path | None) -> list[Job]:
    at_random, in_slices = _NOISES[name]
    cases = [(f"noise {noise:g}", noise, False) for noise in at_random]
    cases += [(f"noise {noise:g}, whole slices", noise, True) for noise in in_slices]
    jobs = []
    for repeat in range(repeats):
        for case, noise, slices in cases:
            for method in (PINN, FEM, DEFAULT):
                settings = {
                    "case": case,
                    "method": method,
                    "repeat": repeat,
                    "noise": noise,
                    "slices": slices,
                    "setup": _SETUPS[name][size],
                }
                jobs.append(Job(simulate, settings))
    return jobs


def _study(name: str, repeats: tuple[int, int, int], history_noises: tuple[float, ...]) -> Study:
    return Study(
        jobs=partial(_jobs, name),
        repeats=repeats,
        figures=partial(noise_figures.figures, history_noises),
        shown=("rmse", "nu", "nu_error", "cramer_rao", "holds", "seconds"),
        statistic="mean",
    )


BURGERS = _study("burgers", repeats=(1, 5, 30), history_noises=(0, 1, 7))
VORTEX_2D = _study("plane", repeats=(1, 1, 5), history_noises=(0, 1))
VORTEX_3D = _study("volume", repeats=(1, 1, 5), history_noises=(0, 1))
