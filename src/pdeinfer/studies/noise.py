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

PINN, BOTH, FEM = "PINN", "PINN/FEM", "FEM/SLSQP"
_BOUNDS = {"guess": 5, "min": np.pi / 1000, "max": 5}  # for every method alike
_TESTED, _WATCHED = 20_000, 2000
_NUDGE = 0.01  # of ln(nu), for the Cramér-Rao bound

Setup = dict[str, Any]


def _changed(setup: Setup, pinn: Setup, fem: Setup | None = None, **changes: Any) -> Setup:
    return {**setup, **changes, "pinn": setup["pinn"] | pinn, "fem": setup["fem"] | (fem or {})}


# The paper's Tables 1 to 9. `rows` counts those for training and for validation.
_BURGERS: Setup = {
    "flow": "burgers-inverse", "end": 0.99, "grid": 0, "rows": 3072,
    "pinn": {"validation": 1 / 6},
    "fem": {"kind": "implicit", "elements": 255, "degree": 1, "step": 0.01},
}  # fmt: skip
_BALANCED = {
    "kind": "balanced", "hidden": [20] * 9, "adam": 200_000, "lbfgs": 50_000,
    "stop_after": 10_000, "scale": "softplus", "points": None,
}  # fmt: skip
_PLANE: Setup = {
    "flow": "taylor-green-2d", "end": 2.5, "grid": 0, "rows": 6000,
    "pinn": _BALANCED | {"stream": True, "validation": 1 / 6, "initial": 1600, "boundary": 800},
    "fem": {"kind": "projection", "elements": 64, "degree": 3, "step": 0.01},
}  # fmt: skip
_VOLUME: Setup = {
    "flow": "taylor-green-3d", "end": 2.5, "grid": 128, "rows": 400_000,
    "pinn": _BALANCED | {"validation": 1 / 4, "initial": 16_000, "boundary": 8000},
    "fem": {"kind": "projection", "elements": 32, "degree": 2, "step": 0.05},
}  # fmt: skip


def _short(adam: int, lbfgs: int, points: int) -> Setup:
    """With fewer steps, the viscosity needs longer ones to come down from its guess."""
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
# Noise levels for random points, and those for which whole slices of time are tried too.
_NOISES = {
    "burgers": ((0, 0.5, 1, 2, 3, 5, 7, 10, 25), (0, 1)),
    "plane": (_VORTEX_NOISES, ()),
    "volume": (_VORTEX_NOISES, ()),
}


def _drawn(setup: Setup, noise: float, slices: bool, repeat: int) -> tuple[pd.DataFrame, pd.DataFrame, float]:
    """The data, the truth elsewhere, and the least standard deviation that an unbiased ln(nu) can have."""
    (flow, nu), rng = FLOWS[setup["flow"]], np.random.default_rng([repeat, round(1000 * noise)])
    truth, other = (flow(own, setup["end"], setup["grid"]) for own in (nu, nu * np.exp(_NUDGE)))
    order, names = rng.permutation(len(truth)), [name for name in "uvw" if name in truth]
    if slices:
        times = rng.permutation(truth["t"].unique())
        order = np.argsort(pd.Index(times).get_indexer(truth["t"]), kind="stable")
    seen, unseen = order[: setup["rows"]], rng.permutation(order[setup["rows"] :])[:_TESTED]
    data = truth.iloc[seen].reset_index(drop=True)
    bound = noise * _NUDGE / np.linalg.norm(other.iloc[seen][names].to_numpy() - data[names].to_numpy())
    data[names] += noise * rng.standard_normal((len(data), len(names)))
    return data, truth.iloc[unseen], float(bound)


def simulate(case: str, method: str, repeat: int, noise: float, slices: bool, setup: Setup) -> dict[str, Any]:
    data, unseen, bound = _drawn(setup, noise, slices, repeat)
    entries, nu = problem_entries(setup["flow"]), FLOWS[setup["flow"]][1]
    entries["domain"]["t"], entries["unknowns"]["nu"] = [0, setup["end"]], _BOUNDS
    problem, fem = Problem(**entries), FemRecipe(**setup["fem"])
    options: dict[str, dict[str, Any]] = {
        PINN: {"pinn": PinnRecipe(**setup["pinn"], test=unseen[:_WATCHED])},
        FEM: {"fem": fem},
        DEFAULT: {},
    }
    # Processor time, so that other work on a cluster's machines does not count.
    started = time.thread_time()
    result = fit(problem, data, seed=repeat, **options[method])
    found, results, seconds = (
        result.unknowns.loc["nu"],
        {method: result},
        {method: time.thread_time() - started},
    )
    if method == PINN:
        results[BOTH] = fit(problem.with_constants({"nu": found["estimate"]}), data, fem=fem)
        seconds[BOTH] = time.thread_time() - started

    scores, names = [], [name for name in "uvw" if name in unseen]
    for label, own in results.items():
        table, truth = own.predict(unseen), unseen[names].to_numpy()
        error = float(np.mean((table[names].to_numpy() - truth) ** 2))
        row = {"noise": noise, "squared_error": error, "rmse": error**0.5, "nu": found["estimate"]}
        row |= {"nu_error": abs(np.log(found["estimate"] / nu)), "cramer_rao": bound}
        row |= {"seconds": seconds[label], "converged": float(result.converged)}
        if label == DEFAULT:
            low, high = (table[[f"{name}_{end}" for name in names]].to_numpy() for end in ("low", "high"))
            row |= {
                "holds": float(found["low"] <= nu <= found["high"]),
                "coverage": np.mean((low <= truth) & (truth <= high)),
            }
        scores.append({"case": case, "method": label, "repeat": repeat, **row})
    labels = {"case": case, "method": method, "true_nu": nu}
    return {
        "scores": scores,
        "curves": [curve(labels, "history", result.history)] * (repeat == 0 and method != DEFAULT),
    }


def _jobs(name: str, size: str, repeats: int, data: Path | None) -> list[Job]:
    cases = [(noise, bool(slices)) for slices, noises in enumerate(_NOISES[name]) for noise in noises]
    return [
        Job(simulate, {
            "case": f"noise {noise:g}{', whole slices' * slices}", "method": method, "repeat": repeat,
            "noise": noise, "slices": slices, "setup": _SETUPS[name][size],
        })
        for repeat in range(repeats)
        for noise, slices in cases
        for method in (PINN, FEM, DEFAULT)
    ]  # fmt: skip


def _study(name: str, repeats: tuple[int, int, int], watched: tuple[float, ...]) -> Study:
    shown = ("rmse", "nu", "nu_error", "cramer_rao", "holds", "seconds")
    return Study(partial(_jobs, name), repeats, partial(noise_figures.figures, watched), shown, "mean")


BURGERS = _study("burgers", (1, 5, 30), (0, 1, 7))
VORTEX_2D = _study("plane", (1, 1, 5), (0, 1))
VORTEX_3D = _study("volume", (1, 1, 5), (0, 1))
