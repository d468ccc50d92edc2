"""Forward problems beside other tools: python -m benchmarks.shapes.peers CASES [FOLDER]

CASES holds a folder for each case, with problem.toml and reference.csv. With FOLDER, which keeps its
environment, DeepXDE runs too. Times are on one thread, after imports.
"""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import pdeinfer
from benchmarks.peers.environments import prepared
from benchmarks.shapes.by_hand import SCRIPTS

_SIZES = 0.2 * 0.85 ** np.arange(14)  # of the scripts' meshes
_MOST_SECONDS = 120  # for DeepXDE, which otherwise gets a hundred times ours


def _error(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth)


def _timed(function, *arguments):
    """In elapsed seconds, since the mesher runs in a process of its own."""
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def _by_hand(name, size, points):
    (mesh, fields), seconds = _timed(SCRIPTS[name], size)
    return fields(mesh(*points.to_numpy().T)), seconds


def _by_deepxde(name, folder, environments, seconds):
    script = Path(__file__).with_name("by_deepxde.py")
    variables = prepared("deepxde", environments) | {"OMP_NUM_THREADS": "1"}
    command = ["python", script, name, folder / "reference.csv", str(seconds)]
    lines = subprocess.run(
        command, env=variables, capture_output=True, text=True, check=True
    ).stdout.splitlines()
    return min(float(line.split()[2]) for line in lines if line.startswith("error"))


def main(cases, environments=None):
    disc = {"domain": {"x": [-2, 2], "y": [-2, 2]}, "holes": {"rim": "x**2 + y**2 > 1"}}
    pdeinfer.solve(
        pdeinfer.Problem(fields="u", equations="u_xx + u_yy = 1", conditions="u = 0 at rim", **disc)
    )
    print("Case | Seconds | Error | By hand: seconds | Error | Ratio | DeepXDE: seconds | Least error")
    for name in SCRIPTS:
        folder = Path(cases) / name
        reference = pd.read_csv(folder / "reference.csv")
        points = reference.filter(list("xyz"))
        # The references are no more accurate than the solutions, so a finer script takes their place.
        truth, _ = _by_hand(name, 0.04 if "z" in points else 0.025, points)
        result, seconds = _timed(pdeinfer.solve, folder / "problem.toml")
        error = _error(result.predict(points)[reference.columns.drop(points.columns)].to_numpy(), truth)
        for size in _SIZES:
            values, hand_seconds = _by_hand(name, size, points)
            if _error(values, truth) <= error:
                break
        cells = [f"{seconds:.2f}", f"{error:.1e}", f"{hand_seconds:.2f}", f"{_error(values, truth):.1e}"]
        cells.append(f"{seconds / hand_seconds:.1f}")
        if environments:
            given = min(100 * seconds, _MOST_SECONDS)
            cells += [f"{given:.0f}", f"{_by_deepxde(name, folder, environments, given):.1e}"]
        print(name, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
