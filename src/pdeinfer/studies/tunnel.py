"""Table 3 and Figure 4 of Menicali et al., and their check of the Reynolds stress, in a water tunnel."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pdeinfer.api import solve
from pdeinfer.data.gather import gather
from pdeinfer.errors import InputError
from pdeinfer.model import Problem
from pdeinfer.runs.pool import Job, digest
from pdeinfer.studies import prior_figures
from pdeinfer.studies.plan import DEFAULT, Study, problem_entries
from pdeinfer.studies.scores import curve, field_scores, fit_with

# The two cases: the stress comes from the closure alone, or is measured too.
CLOSURE = "velocity"
MEASURED = "stress measured too"
_COLUMNS = 5  # values of x that are measured
_ROWS_PER_COLUMN = 6
_MAX_TEST_POINTS = 20_000
_NETWORK = {"hidden": [10, 10], "learning_rate": 0.01}
_PRIORS: dict[str, dict[str, Any] | None] = {
    "C = 0.03": {"kind": "relative", "size": 0.03, **_NETWORK},
    "C = 0.0001": {"kind": "relative", "size": 0.0001, **_NETWORK},
    # The paper's mean prior variance. By its own account, its C = 0.03 is this loose.
    "sd 0.005": {"kind": "fixed", "size": 0.005, **_NETWORK},
    "vague": {"kind": "vague-by-layer", **_NETWORK},
    DEFAULT: None,
}
_PAPER: dict[tuple[str, str], dict[str, float]] = {
    (CLOSURE, "C = 0.03"): {"squared_error": 0.77e-3, "variance": 43.38e-3, "mse": 44.15e-3, "seconds": 354},
    (CLOSURE, "C = 0.0001"): {
        "squared_error": 1.31e-3,
        "variance": 12.96e-3,
        "mse": 14.27e-3,
        "seconds": 358,
    },
    (CLOSURE, "vague"): {"squared_error": 4.20e-3, "variance": 77.66e-3, "mse": 81.86e-3, "seconds": 370},
    (MEASURED, "C = 0.03"): {"stress_error": 4.16e-7},
    (MEASURED, "vague"): {"stress_error": 1.53e-6},
}


def _entries(case: str) -> dict[str, Any]:
    """Return the problem. A measured stress is a second field, as in the authors' code."""
    entries = problem_entries("water-tunnel")
    if case == MEASURED:
        entries["fields"].append("uv")
        entries["equations"].append(f"uv = {entries['define'].pop('uv')}")
    return entries


def simulate(
    case: str, method: str, repeat: int, prior: dict[str, Any] | None, field: pd.DataFrame
) -> dict[str, Any]:
    """Sample the tunnel's field, fit the sample with one prior, and score the fit on the whole field."""
    rng = np.random.default_rng(repeat)
    columns = rng.choice(field["x"].unique(), _COLUMNS, replace=False)
    data = pd.concat(field[field["x"] == x].sample(_ROWS_PER_COLUMN, random_state=rng) for x in columns)
    problem = Problem(**_entries(case))
    fitted_data = data if case == MEASURED else data.drop(columns="uv")
    result = fit_with(problem, fitted_data, prior, repeat)

    # Test on whole columns, evenly spaced.
    stride = len(field) // _MAX_TEST_POINTS + 1
    field = field[field["x"].isin(np.unique(field["x"])[::stride])]
    table = result.predict(field)
    scores = field_scores(result, table, field["u"], "_obs")
    scores["stress_error"] = float(np.mean((table["uv"] - field["uv"].to_numpy()) ** 2))
    scores["stress_error_of_zero"] = float(np.mean(field["uv"] ** 2))

    labels = {"case": case, "method": method}
    curves = []
    if repeat == 0:
        table = table.assign(truth=field["u"].to_numpy(), stress=field["uv"].to_numpy())
        kept = ["u", "u_obs_low", "u_obs_high", "truth", "uv", "stress"]
        curves = [curve(labels, "profile", table.groupby("y", as_index=False)[kept].mean())]
        if case == CLOSURE:
            coarse = table[table["x"].isin(np.unique(table["x"])[::4])]
            curves += [curve(labels, "field", coarse[["x", "y", "u", "truth"]]), curve(labels, "data", data)]
        if case == CLOSURE and method == DEFAULT:
            physics = solve(problem).predict({"x": columns[0], "y": np.unique(field["y"])})
            curves.append(curve(labels, "physics", physics[["y", "u"]]))
    return {"scores": [{**labels, "repeat": repeat, **scores}], "curves": curves}


def _jobs(size: str, repeats: int, data: Path | None) -> list[Job]:
    assert data
    measurements = gather(Problem(**_entries(MEASURED)), data)
    if measurements.together() != [["u", "uv"]]:
        raise InputError(f"{data} must have u and uv in every row. Give the tunnel's field.")
    x, y = measurements.quantities["u"].points.T
    field = pd.DataFrame({"x": x, "y": y, **measurements.values})
    counts = field["x"].value_counts()
    if counts.min() < _ROWS_PER_COLUMN or len(counts) < _COLUMNS:
        raise InputError(
            f"{data} is no grid of {_COLUMNS} or more values of x, each with {_ROWS_PER_COLUMN} rows. "
            "Give the tunnel's field."
        )
    fingerprint = digest(data)
    jobs = []
    for repeat in range(repeats):
        for case in (CLOSURE, MEASURED):
            for method, prior in _PRIORS.items():
                settings = {"case": case, "method": method, "repeat": repeat, "prior": prior}
                jobs.append(Job(simulate, settings, inputs=lambda: {"field": field}, fingerprint=fingerprint))
    return jobs


STUDY = Study(
    jobs=_jobs,
    repeats=(2, 10, 20),
    figures=prior_figures.boundary_layer,
    shown=("squared_error", "variance", "mse", "coverage", "stress_error", "seconds"),
    statistic="median",
    paper=_PAPER,
    takes_data=True,
)
