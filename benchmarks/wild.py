"""How far wild values move the answer: python -m benchmarks.wild [REPEATS]"""

import sys

import numpy as np
import pandas as pd

import pdeinfer
from benchmarks.constants import DATA, draw
from benchmarks.timing import PROBLEMS
from benchmarks.trials import ROOT

KINDS = {
    "uniform in -1 to 1": lambda rng, u: rng.uniform(-1, 1, len(u)),
    "uniform in -5 to 5": lambda rng, u: rng.uniform(-5, 5, len(u)),
    "the sign lost": lambda rng, u: -u,
    "ten times": lambda rng, u: 10 * u,
    "-9999": lambda rng, u: np.full(len(u), -9999.0),
}


def spoiled(table, name, kind, seed, share=0.03):
    rng, values = np.random.default_rng(seed), table[name].to_numpy(copy=True)
    rows = rng.choice(len(values), round(share * len(values)), replace=False)
    values[rows] = KINDS[kind](rng, values[rows])
    return table.assign(**{name: values})


def rows_aside(result):
    return result.set_aside.row.nunique()


def constants(title, problem, tables, name):
    cleans = [pdeinfer.fit(problem, table) for table in tables]
    seconds = np.median([clean.seconds for clean in cleans])
    print(f"| {title} | none | | | {max(map(rows_aside, cleans))} | {seconds:.1f} |", flush=True)
    for kind in KINDS:
        rows = []
        for seed, (table, clean) in enumerate(zip(tables, cleans, strict=True)):
            result = pdeinfer.fit(problem, spoiled(table, name, kind, seed))
            moved = (result.unknowns.estimate - clean.unknowns.estimate).abs()
            shares = moved / clean.unknowns.estimate
            rows.append([(moved / clean.unknowns.sd).max(), shares.max(), rows_aside(result), result.seconds])
        (sds, share, *_), (*_, aside, seconds) = np.max(rows, axis=0), np.median(rows, axis=0)
        print(f"| {title} | {kind} | {sds:.2f} | {share:.1%} | {aside:.0f} | {seconds:.1f} |", flush=True)


def pumping_test():
    parts = []
    for r in (30, 90):
        t, h = np.loadtxt(DATA / f"pumping-test/piezometer_h{r}.txt").T
        parts.append(pd.DataFrame({"r": r, "t": t / 1440, "h": h}))
    entries = pdeinfer.Problem.from_file(ROOT / "problems/pumping-test.toml").to_dict()
    return pdeinfer.Problem(**{**entries, "data": []}), pd.concat(parts)


def main(repeats=5):
    print("| Case | Wild values | Moved at most, sd | The same, relative | Rows aside | Seconds |")
    for noise in (0.02, 0.1):
        tables = [draw("Burgers", noise, seed) for seed in range(3000, 3000 + repeats)]
        constants(f"Burgers, noise {noise}", PROBLEMS / "burgers-inverse.toml", tables, "u")
    problem, table = pumping_test()
    constants("Pumping test", problem, [table] * repeats, "h")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
