"""Ten suggested points against ten random ones: python -m benchmarks.suggest [TRIALS]"""

import sys
import time

import numpy as np
import pandas as pd

import pdeinfer
from benchmarks import inverse_problems
from benchmarks.timing import PROBLEMS
from pdeinfer.examples.data import cole_hopf

# The problem, the unknown, and the points that are there already.
CASES = [
    ("burgers", "nu", 200),
    ("tracer", "D", 80),
    ("steel-quench", "h", 80),
    ("steel-quench", "h", 30),
    ("string", "b", 150),
    ("string", "b", 30),
    ("reaction-chain", "k2", 25),
]


def setting(name):
    """The problem, and its measured quantities as a function of the coordinates."""
    if name == "burgers":
        problem = pdeinfer.Problem.from_file(PROBLEMS / "burgers-inverse.toml")
        return problem, lambda x, t: {"u": cole_hopf(x, t, 0.01 / np.pi)}
    return inverse_problems.draw(name)[0], inverse_problems.CASES[name].exact


def trial(name, target, rows, seed):
    """After new fits: the variance with suggested points, over that with random ones and the forecast."""
    (problem, exact), rng = setting(name), np.random.default_rng(seed)

    def anywhere(count):
        return pd.DataFrame({key: rng.uniform(*ends, count) for key, ends in problem.domain.items()})

    spans = {key: np.ptp(own) for key, own in exact(*anywhere(500).to_numpy().T).items()}

    def measured(points):
        values = exact(*points.to_numpy().T).items()
        return points.assign(**{key: rng.normal(own, 0.01 * spans[key]) for key, own in values})

    def variance(result):
        return (result.unknowns.sd[target] / result.unknowns.estimate[target]) ** 2

    first = pdeinfer.fit(problem, data := measured(anywhere(rows)))
    started = time.perf_counter()
    points = first.suggest(10, target=target)
    seconds, more = time.perf_counter() - started, (points[list(problem.domain)], anywhere(10))
    ours, random = (variance(pdeinfer.fit(problem, pd.concat([data, measured(own)]))) for own in more)
    return ours / random, ours / variance(first) / points.attrs["variance_left"], seconds


if __name__ == "__main__":
    print("| Case | Points | Variance, over random points' | Over the forecast | Seconds |")
    for name, target, rows in CASES:
        found = [trial(name, target, rows, seed) for seed in range(int([*sys.argv, 20][1]))]
        print(
            f"| {name}, `{target}` | {rows} |",
            *(f"{own:.2f} |" for own in np.median(found, axis=0)),
            flush=True,
        )
