"""Burgers' shock to an accuracy that is asked for: python -m benchmarks.digits [ACCURACY...]"""

import sys

import numpy as np

import pdeinfer
from benchmarks.equations import CASES


def main(*accuracies):
    entries, exact = CASES["burgers-shock"]
    x, t = np.random.default_rng(0).uniform([[-1], [0]], [[1], [0.99]], (2, 20_000))
    (truth,) = exact(x, t)
    print("Method | Asked for | Relative L2 error | Seconds | Converged")
    for accuracy in map(float, accuracies or [1e-6]):
        for method in ("solver", "pinn"):
            result = pdeinfer.solve(pdeinfer.Problem(**entries), method=method, accuracy=accuracy)
            error = np.linalg.norm(result.predict({"x": x, "t": t}).u - truth) / np.linalg.norm(truth)
            print(
                method,
                accuracy,
                f"{error:.1e}",
                f"{result.seconds:.1f}",
                result.converged,
                sep=" | ",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
