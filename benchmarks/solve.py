"""`solve` against exact solutions, with no setting changed: python -m benchmarks.solve METHOD [CASE...]"""

import sys

import numpy as np

import pdeinfer
from benchmarks.equations import CASES, NETWORK_CASES


def judge(name, method, seed=0):
    """The result, and the worst field's error as a share of its range, and share inside the band."""
    entries, exact = CASES[name]
    problem = pdeinfer.Problem(**entries)
    result = pdeinfer.solve(problem, method=method, seed=seed)
    low, high = np.transpose(list(problem.domain.values()))
    points = np.random.default_rng(0).uniform(low, high, (2000, len(low))).T
    table, truths = result.predict(dict(zip(problem.coordinates, points, strict=True))), exact(*points)
    errors, covered = [], []
    for field, truth in zip(problem.fields, truths, strict=True):
        errors.append(np.sqrt(np.mean((table[field] - truth) ** 2)) / (np.ptp(truth) or np.ptp(truths[0])))
        covered.append(np.mean((table[f"{field}_low"] <= truth) & (truth <= table[f"{field}_high"])))
    return result, max(errors), min(covered)


def main(method, *names):
    print("| Case | RMSE / range | Inside the band | Seconds | Converged |\n|---|---|---|---|---|")
    for name in names or (CASES if method == "solver" else NETWORK_CASES):
        result, error, covered = judge(name, method)
        print(f"| {name} | {error:.0e} | {covered:.2f} | {result.seconds:.1f} | {result.converged} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
