"""The prior on a vortex, with twice the true viscosity: python -m benchmarks.vortex_prior 2|3 [SEED]"""

import sys
import warnings

import numpy as np
import pandas as pd
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

import pdeinfer
from benchmarks import constants, vortex
from benchmarks.timing import PROBLEMS
from pdeinfer.examples.spectral import taylor_green

NOISE, TESTED = 0.05, 4000
SETTINGS = {2: (0.1, 200), 3: (0.01, 2000)}  # the true viscosity, and the points


def truth(dimension, problem, count, rng):
    if dimension == 2:
        table = pd.DataFrame({key: rng.uniform(*ends, count) for key, ends in problem.domain.items()})
        return table.assign(**constants.vortex_2d(table, SETTINGS[2][0]))
    points, values = vortex.sampled(taylor_green, SETTINGS[3][0], 2.5, count, 64, rng)
    points[:2] = (points[:2] + np.pi) % (2 * np.pi) - np.pi
    return pd.DataFrame(np.vstack([points, values]).T, columns=list("xyztuvw")).sample(
        frac=1, random_state=rng
    )


def gaussian_process(data, tested, space, names):
    """Matérn 5/2 on the circle of each coordinate and on time. Its settings are fitted to 600 points."""
    seen, other = (np.hstack([np.cos(own[space]), np.sin(own[space]), own[["t"]]]) for own in (data, tested))
    kernel, means = ConstantKernel() * Matern(np.ones(seen.shape[1]), nu=2.5) + WhiteKernel(NOISE**2), []
    for name in names:
        with warnings.catch_warnings(action="ignore"):
            fitted = GaussianProcessRegressor(kernel).fit(seen[:600], data[name][:600]).kernel_
        means.append(GaussianProcessRegressor(fitted, optimizer=None).fit(seen, data[name]).predict(other))
    return np.transpose(means)


def main(dimension="3", seed="0"):
    (nu, count), rng = SETTINGS[size := int(dimension)], np.random.default_rng(int(seed))
    problem = pdeinfer.Problem.from_file(PROBLEMS / f"taylor-green-{size}d.toml").with_constants(
        {"nu": 2 * nu}
    )
    table, names = truth(size, problem, count + TESTED, rng), list("uvw"[:size])
    data, tested = table[:count].copy(), table[count:]
    data[names] += NOISE * rng.standard_normal((count, size))
    exact, result = tested[names].to_numpy(), pdeinfer.fit(problem, data, method="prior", progress=print)
    found = result.predict(tested)
    low, high = (found[[f"{name}_{end}" for name in names]].to_numpy() for end in ("low", "high"))
    print(result, f"\nCoverage: {np.mean((low <= exact) & (exact <= high)):.3f}")
    print(f"Squared error: {np.mean((found[names].to_numpy() - exact) ** 2):.2e}", flush=True)
    others = {
        "The physics alone": pdeinfer.solve(problem).predict(tested)[names].to_numpy(),
        "A Gaussian process": gaussian_process(data, tested, list("xyz"[:size]), names),
    }
    for label, mean in others.items():
        print(f"{label}: {np.mean((mean - exact) ** 2):.2e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
