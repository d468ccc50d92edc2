"""Each case of real_cases.py by one method: python -m benchmarks.real [METHOD] [WORDS IN NAMES...]"""

import sys

import numpy as np

import pdeinfer
from benchmarks.real_cases import CASES


def scores(case, result):
    """The worst relative error of an unknown, how many intervals hold, and the field's error and coverage."""
    found, truth = result.unknowns.loc[list(case.truth)], np.array(list(case.truth.values()))
    exact, name = case.exact(300, np.random.default_rng(99)), next(iter(case.measured))
    table, values = result.predict(exact), exact[name].to_numpy()
    return (
        np.abs(found["estimate"] / truth - 1).max(),
        int(((found["low"] <= truth) & (truth <= found["high"])).sum()),
        np.sqrt(np.mean((table[name] - values) ** 2) / np.mean(values**2)),
        np.mean((table[f"{name}_low"] <= values) & (values <= table[f"{name}_high"])),
    )


if __name__ == "__main__":
    method, *words = sys.argv[1:] or ["auto"]
    print(
        "| Case | Method | Error in the unknowns | Intervals that hold | Field error | Coverage | Seconds |"
    )
    for name, case in CASES.items():
        applies = (
            case.has_network
            if method in ("pinn", "prior")
            else method == "auto" or "holes" not in case.entries
        )
        if applies and any(word in name for word in words or [""]):
            result = pdeinfer.fit(case.problem, case.data(), method=method)
            error, held, field, coverage = scores(case, result)
            print(
                f"| {name} | {result.method} | {error:.2%} | {held} of {len(case.truth)} | {field:.0e} "
                f"| {coverage:.2f} | {result.seconds:.1f} |{' Contradicted.' * result.physics_contradicted}",
                *result.warnings,
                flush=True,
            )
