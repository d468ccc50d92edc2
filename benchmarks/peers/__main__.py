"""pdeinfer beside its peers: python -m benchmarks.peers FOLDER [CASE...]

FOLDER keeps the peers' environments, and gets every run as a table and a picture. FEniCS needs micromamba.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.peers.environments import prepared
from benchmarks.peers.picture import draw
from benchmarks.peers.race import Race

_LEVELS = (1e-3, 1e-4, 1e-5)
_COMPILING = ("jinns", "fenics", "numpyro")
_BOTH = ["", "--method pinn"]
# Our options, the peers, and the seconds that each peer is given.
RACES = {
    "Burgers": (_BOTH, ["deepxde", "jinns"], 150),
    "2D vortex": (_BOTH, ["deepxde", "jinns"], 150),
    "Burgers on slices": ([""], ["fenics"], 150),
    "Table 1": (["--prior fixed", ""], ["numpyro"], 150),
    "pumping test": (["--method solver", ""], ["scipy"], 150),
    "pendulum": ([""], ["scipy"], 150),
    "long wave": (_BOTH, ["deepxde", "jinns"], 60),
    "light pulse": (_BOTH, ["deepxde", "jinns"], 60),
    "stirred dye": (_BOTH, ["deepxde", "jinns"], 60),
}


def runs(name, root, folder):
    """Each tool starts with an empty compilation cache, and then repeats with what it left there."""
    (options, peers, seconds), race = RACES[name], Race(name, folder)
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    for own in options:
        shutil.rmtree(folder / "cache", ignore_errors=True)
        for run in ("first", "repeat"):
            yield race.ours(own).assign(tool=f"pdeinfer {own}".strip(), run=run)
    for peer in peers:
        shutil.rmtree(folder / "cache", ignore_errors=True)
        variables = prepared(peer, root)
        first = race.theirs(peer, variables, _LEVELS[-1], seconds)
        yield first.assign(tool=peer, run="first")
        if peer in _COMPILING:
            reached = min((level for level in _LEVELS if first.error.min() <= level), default=np.inf)
            yield race.theirs(peer, variables, reached, seconds).assign(tool=peer, run="repeat")


def main(root, *names):
    Path(root).mkdir(exist_ok=True)
    traces = []
    print("Case | Tool | Run | Seconds | Field RMSE | Worst constant | Seconds to 1e-3, 1e-4 and 1e-5")
    for name in names or RACES:
        with tempfile.TemporaryDirectory() as folder:
            for trace in runs(name, root, Path(folder)):
                traces.append(trace.assign(case=name))
                last, times = trace.iloc[-1], (trace.seconds[trace.error <= level].min() for level in _LEVELS)
                cells = f"{last.seconds:.1f}", f"{last.error:.1e}", f"{last.constants:.1e}"
                print(name, last.tool, last.run, *cells, *(f"{t:.1f}" for t in times), sep=" | ", flush=True)
        pd.concat(traces).to_csv(Path(root) / "peers.csv", index=False)
    draw(pd.concat(traces), Path(root) / "peers.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
