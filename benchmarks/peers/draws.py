"""`--prior fixed` beside NumPyro, over draws of the data: python -m benchmarks.peers.draws FOLDER [COUNT]

FOLDER keeps NumPyro's environment. Both tools have filled their compilation caches before they are timed.
"""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.peers.environments import prepared
from benchmarks.peers.race import Race


def runs(variables, folder, seed):
    race = Race("Table 1", folder, seed)
    ours = race.ours("--prior fixed").assign(tool="pdeinfer")
    theirs = race.theirs("numpyro", variables, 0, 150).assign(tool="numpyro")
    return pd.concat([ours, theirs]).assign(seed=seed)


def main(root, count=20):
    Path(root).mkdir(exist_ok=True)
    variables = prepared("numpyro", root)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = str(Path(folder) / "cache")
        first, *repeats = (runs(variables, Path(folder), seed) for seed in range(1 + int(count)))
    print("The first run:", first[["tool", "seconds"]].to_string(index=False), sep="\n")
    table = pd.concat(repeats)
    print(table.groupby("tool")[["seconds", "error"]].agg(["median", "mean"]).to_string())
    errors = table.pivot(index="seed", columns="tool", values="error")
    print(f"pdeinfer's error is the smaller in {(errors.pdeinfer < errors.numpyro).sum()} of {count} draws.")


if __name__ == "__main__":
    main(*sys.argv[1:])
