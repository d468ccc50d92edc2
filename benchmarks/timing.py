"""Whole commands, from start to end, with their peak memory: python -m benchmarks.timing"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import trials
from benchmarks.trials import PROBLEMS
from pdeinfer.examples.data import cole_hopf

REPEATS = 3


def process(words, folder, cap=resource.RLIM_INFINITY):
    """Python's seconds, gigabytes and exit status. The memory is never less than this process's own."""
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    limit = partial(resource.setrlimit, resource.RLIMIT_AS, (cap, cap))
    child = subprocess.Popen(
        [sys.executable, *map(str, words)], cwd=folder, stdout=quiet, stderr=quiet, preexec_fn=limit
    )
    _, status, usage = os.wait4(child.pid, 0)
    return time.perf_counter() - started, usage.ru_maxrss / 1e6, os.waitstatus_to_exitcode(status)


def timed(words, folder):
    return process(["-m", "pdeinfer", *words], folder)


def commands(folder):
    """Each with its name and its target in seconds."""
    prior = PROBLEMS / "burgers.toml"
    for name, truth, count in [
        ("same", "the same equation", 50),
        ("wrong", "a source", 50),
        ("many", "a source", 20_000),
    ]:
        trials.burgers(truth, 0, count).data.to_csv(folder / f"{name}.csv", index=False)
    (folder / "shock.toml").write_text(
        prior.read_text().replace("0.05", '"0.01/pi"').replace("[0, 2]", "[0, 0.99]")
    )
    (folder / "slip.csv").write_text("x,t,u\n500,1,0\n")

    yield "`--help`", 0.5, ["--help"]
    yield "`fit`, a point outside the domain", 2, ["fit", prior, "slip.csv"]
    yield "`fit`, Burgers, 50 points", 15, ["fit", prior, "same.csv", "--out", "r.nc"]
    yield "the same, where the truth has a source", 15, ["fit", prior, "wrong.csv", "--out", "r.nc"]
    yield "the same, with 20,000 points", "", ["fit", prior, "many.csv", "--out", "r.nc"]
    yield (
        "`fit --prior fixed,published=true`, 50 points",
        "",
        ["fit", prior, "same.csv", "--prior", "fixed,published=true"],
    )
    yield (
        "`solve --method pinn`, Burgers, viscosity 0.01/pi",
        15,
        ["solve", "shock.toml", "--method", "pinn", "--out", "shock.nc"],
    )
    yield (
        "`predict` it on 256 x 100 points",
        "",
        ["predict", "shock.nc", "--grid", "x=256,t=100", "--out", "shock.csv"],
    )
    if trials.TUNNEL_FIELD.exists():
        sample = trials.TUNNEL_FIELD.with_name("sample30.csv")
        yield (
            "`fit`, water tunnel, 30 points",
            15,
            ["fit", PROBLEMS / "water-tunnel.toml", sample, "--out", "r.nc"],
        )
        yield "`predict` it on 62,372 points", 5, ["predict", "r.nc", trials.TUNNEL_FIELD, "--out", "p.csv"]


def main():
    print("| Command | Target, s | Seconds | GB | Exit |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, target, words in commands(Path(folder)):
            seconds, memory, status = np.transpose([timed(words, folder) for _ in range(REPEATS)])
            print(
                f"| {name} | {target} | {np.median(seconds):.2f} | {memory.max():.2f} | {status.max():.0f} |",
                flush=True,
            )
        shock = pd.read_csv(Path(folder) / "shock.csv")
    error = np.sqrt(np.mean((shock.u - cole_hopf(shock.x, shock.t, 0.01 / np.pi)) ** 2))
    print(f"\nRMSE of that solution against Cole-Hopf: {error:.1e} (target 1e-4)")


if __name__ == "__main__":
    main()
