"""Particle tracks, beside peers that get ten times as long: python -m benchmarks.flows.peers FOLDER CASE...

A case is a folder with problem.toml, data.csv and the true fields in reference.csv. Its viscosity is 0.01.
"""

import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

import pdeinfer
from benchmarks.flows.cases import Case
from benchmarks.flows.fits import measured
from benchmarks.peers.environments import prepared
from benchmarks.peers.race import run_peer


def by_peer(peer, root, case, seconds):
    """Its least error in the pressure, at the best level for each time, and its last in the viscosity."""
    problem, truth = pdeinfer.Problem(**case.problem), case.truth
    columns = [*problem.coordinates, *problem.fields[:-1]]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for stem, table in {"data": case.data, "truth": truth, "conditions": truth[:0]}.items():
            np.save(folder / f"{stem}.npy", table[columns].to_numpy())
        trace = run_peer(peer, prepared(peer, root), folder, "tracks", problem, 0, seconds)
        with (folder / "fields.npy").open("rb") as file:
            errors = [np.load(file)[:, -1] - truth.p for _ in range(len(trace))]
    norms = [np.linalg.norm(error - error.groupby(truth.t).transform("mean")) for error in errors]
    return np.nanmin(norms) / np.linalg.norm(truth.p), abs(trace.nu.iloc[-1] / case.nu - 1)


def read(folder):
    problem = tomllib.loads((folder / "problem.toml").read_text())
    return Case(problem, pd.read_csv(folder / "data.csv"), pd.read_csv(folder / "reference.csv"), 0.01)


def main(root, *folders):
    print("Case | Tool | Seconds | Pressure | Viscosity")
    for folder in map(Path, folders):
        name, case = folder.name, read(folder)
        ours = measured(case)
        print(f"{name} | pdeinfer | {ours['seconds']:.0f} | {ours['pressure']:.3f} | {ours['viscosity']:.3f}")
        seconds = 10 * ours["seconds"]
        for peer in ("jinns", "deepxde"):
            pressure, viscosity = by_peer(peer, root, case, seconds)
            print(f"{name} | {peer} | {seconds:.0f} | {pressure:.3f} | {viscosity:.3f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
