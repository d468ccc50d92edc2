"""Time and memory at a usual size and at ten times that: python -m benchmarks.scale [WORDS OF A JOB'S NAME]

Each job runs as a command and as a Python program. The last ones run under a cap on memory.
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from benchmarks.timing import process

_HEAT = {
    "fields": ["u"],
    "equations": ["u_t = D*u_xx"],
    "conditions": ["u = sin(pi*x) at t = 0", "u = 0 at x = 0", "u = 0 at x = 1"],
    "domain": {"x": [0, 1], "t": [0, 1]},
}


def _fit(problem, options, keywords):
    return (
        f"fit {problem}.toml {{n}}.csv --out {problem}{{n}}.nc{options}",
        f"fit('{problem}.toml', '{{n}}.csv'{keywords})",
    )


# The usual size, the command and the call.
JOBS = {
    "fit, solver: rows": (300_000, *_fit("unknown", "", "")),
    "fit, pinn: rows": (300_000, *_fit("unknown", " --method pinn --out pinn.nc", ", method='pinn'")),
    "fit, prior: rows": (30_000, *_fit("wrong", "", "")),
    "fit: unknowns": (5, "fit modes{n}.toml 3000.csv", "fit('modes{n}.toml', '3000.csv')"),
    "solve: unknowns": (5, "solve modes{n}.toml", "solve('modes{n}.toml')"),
    "predict, solver: points": (
        200,
        "predict unknown300000.nc --grid x=1000,t={n} --out p.csv",
        "load('unknown300000.nc').predict(grid=dict(x=1000, t={n}))",
    ),
    "predict, prior: points": (
        50,
        "predict wrong300000.nc --grid x=1000,t={n} --out p.csv",
        "load('wrong300000.nc').predict(grid=dict(x=1000, t={n}))",
    ),
    "report: rows": (30_000, "report wrong{n}.nc --out r.html", "load('wrong{n}.nc').report('r.html')"),
    "plot: rows": (300_000, "plot unknown{n}.nc --out r.png", "load('unknown{n}.nc').plot('r.png')"),
    "suggest: allowed points": (
        3000, "suggest wrong300000.nc {n}.csv", "suggest('wrong300000.nc', allowed='{n}.csv')",
    ),
    "suggest: count": (10, "suggest wrong300000.nc --count {n}", "suggest('wrong300000.nc', {n})"),
    "average: frames": (200, "average frames{n}/*.csv --out m.csv", "average('frames{n}/*.csv')"),
    "batch: files": (
        4, "batch unknown.toml runs{n}/*.csv --out a{n}", "batch('unknown.toml', 'runs{n}/*.csv', 'b{n}')",
    ),
}  # fmt: skip
# GiB of address space, and the command. All but the first must be refused.
CAPPED = {
    "3 million rows, by the prior": (8, "fit wrong.toml 3000000.csv --out r.nc"),
    "a table of 11 million rows": (3, "fit unknown.toml long.csv"),
    "a table of 2 GiB": (3, "fit unknown.toml huge.csv"),
    "a grid of a billion points": (3, "predict unknown300000.nc --grid x=100000,t=10000"),
    "600 unknowns": (3, "fit modes600.toml 3000.csv"),
    "a million points to suggest": (3, "suggest unknown300000.nc --count 1000000"),
}


def write_inputs(folder):
    rng = np.random.default_rng(0)
    for rows in (200, 3000, 30_000, 300_000, 3_000_000):
        x, t = rng.random((2, rows))
        table = pd.DataFrame(
            {"x": x, "t": t, "u": np.sin(np.pi * x) * np.exp(-t) + rng.normal(0, 0.02, rows)}
        )
        table.to_csv(folder / f"{rows}.csv", index=False, float_format="%.7f")
    problems = {
        "unknown": {"unknowns": {"D": {"guess": 1, "min": 0}}},
        "wrong": {"constants": {"D": 0.13}},
    }
    for count in (5, 50, 600):
        waves = [f"a{k}*cos({k // 7}*pi*x)*cos({k % 7}*pi*t)" for k in range(min(count, 50) - 1)]
        unknowns = {f"a{k}": {"guess": 0.01} for k in range(count - 1)} | problems["unknown"]["unknowns"]
        problems[f"modes{count}"] = {
            "equations": [f"u_t = D*u_xx + {' + '.join(waves)}"],
            "unknowns": unknowns,
        }
    for name, entries in problems.items():
        (folder / f"{name}.toml").write_text(tomli_w.dumps(_HEAT | entries))
    x, y = np.indices((100, 100)).reshape(2, -1)
    frame = (
        pd.DataFrame({"x": x, "y": y, "u": rng.random(len(x)), "v": rng.random(len(x))})
        .round(4)
        .to_csv(index=False)
    )
    for stem, text, usual in (("frames", frame, 200), ("runs", (folder / "200.csv").read_text(), 4)):
        for count in (usual, 10 * usual):
            (folder / f"{stem}{count}").mkdir()
            for index in range(count):
                (folder / f"{stem}{count}/{index}.csv").write_text(text)
    (folder / "long.csv").write_text("x,t,u\n" + "0,1,0\n" * 11_000_000)
    with (folder / "huge.csv").open("wb") as file:
        file.truncate(2**31)


def main(*wanted):
    with tempfile.TemporaryDirectory() as folder:
        # A process's peak memory counts its parent's, so that must stay small.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_inputs, Path(folder)).result()
        print("Job | Size | Command: seconds, GB and status, and at ten times | The same in Python")
        for name, (usual, command, call) in JOBS.items():
            if not wanted or any(word in name for word in wanted):
                runs = [["-m", "pdeinfer", *command.format(n=n).split()] for n in (usual, 10 * usual)]
                guard = "import pdeinfer\nif __name__ == '__main__': pdeinfer."
                runs += [["-c", guard + call.format(n=n)] for n in (usual, 10 * usual)]
                cells = ("{:.1f} / {:.2f} / {}".format(*process(words, folder)) for words in runs)
                print(name, usual, *cells, sep=" | ", flush=True)
        for name, (cap, command) in CAPPED.items():
            cost = process(["-m", "pdeinfer", *command.split()], folder, cap * 2**30)
            print(name, "{:.1f} s, {:.2f} GB, status {}".format(*cost), sep=" | ")


if __name__ == "__main__":
    main(*sys.argv[1:])
