"""Fit a flow by the command, and compare the result with its truth."""

import functools
import tempfile
from pathlib import Path

import numpy as np
import tomli_w

import pdeinfer
from benchmarks.flows import cases
from benchmarks.timing import timed

wake_samples = functools.cache(cases.wake_samples)
CASES = {
    "plane": cases.tracks,
    "volume": functools.partial(
        cases.tracks, dimension=3, nu=0.03, peak=2.0, side=2.0, frames=11, particles=1000
    ),
    "wake": lambda seed: cases.in_wake(seed, wake_samples()),
    "4-long": functools.partial(cases.tracks, nu=0.005, duration=4.0, frames=81),
    "16-long": functools.partial(cases.tracks, nu=0.005, duration=16.0, frames=321),
}


def measured(case):
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "problem.toml").write_text(tomli_w.dumps(case.problem))
        case.data.to_csv(Path(folder) / "data.csv", index=False)
        seconds, memory, status = timed(["fit", "problem.toml", "data.csv", "--out", "r.nc"], folder)
        result = pdeinfer.load(Path(folder) / "r.nc")
    truth, fields = case.truth, case.problem["fields"]
    found = result.predict(truth[list(case.problem["domain"])])
    errors = found[fields] - truth[fields]
    is_covered = [truth[name].between(found[f"{name}_low"], found[f"{name}_high"]).mean() for name in fields]
    nu = result.unknowns.loc["nu"]
    return {
        "velocity": np.linalg.norm(errors[fields[:-1]]) / np.linalg.norm(truth[fields[:-1]]),
        "pressure": np.linalg.norm(errors.p) / np.linalg.norm(truth.p),
        "coverage": min(is_covered),
        "viscosity": abs(nu.estimate / case.nu - 1),
        "covers": nu.low < case.nu < nu.high,
        "seconds": seconds,
        "GB": memory,
        "exit": status,
    }
