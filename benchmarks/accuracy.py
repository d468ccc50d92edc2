"""Error and coverage beside a Gaussian process: python -m benchmarks.accuracy {tunnel,burgers} [--help]"""

import argparse
import warnings

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

import pdeinfer
from benchmarks import trials

# The largest squared error, and the range of coverage.
TARGETS = {
    "30 points": (7e-6, 0.88, 0.99),
    "5 points": (6e-5, 0.88, 1),
    "30 points, y > 0.02": (5e-5, 0.88, 0.99),
    "the same equation": (1e-4, 0.88, 1),
}
WRONG_EQUATION = (4e-3, 0.88, 1)


def ours(trial, seed):
    table = pdeinfer.fit(trial.problem, trial.data, seed=seed).predict(trial.truth)
    return table[["u", f"{trial.band}_low", f"{trial.band}_high"]].to_numpy().T


def gaussian_process(trial, seed):
    """Matérn 5/2 with a length for each coordinate, and noise, by maximum marginal likelihood."""
    points = trial.truth.drop(columns="u")
    seen, everywhere = (
        (table[points.columns] - points.min()) / np.ptp(points, axis=0) for table in (trial.data, points)
    )
    kernel = ConstantKernel() * Matern([0.3, 0.3], (1e-2, 1e3), nu=2.5) + WhiteKernel(1e-2, (1e-8, 10))
    model = GaussianProcessRegressor(kernel, normalize_y=True, n_restarts_optimizer=5, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        mean, sd = model.fit(seen, trial.data.u).predict(everywhere, return_std=True)
    if trial.band == "u":
        sd = np.sqrt(np.maximum(sd**2 - model.kernel_.k2.noise_level * trial.data.u.var(ddof=0), 0))
    return mean, mean - 1.96 * sd, mean + 1.96 * sd


def scores(method, trial, seed):
    (mean, low, high), truth = method(trial, seed), trial.truth.u.to_numpy()
    return np.mean((mean - truth) ** 2), np.mean((low <= truth) & (truth <= high))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["tunnel", "burgers"])
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--field", default=trials.TUNNEL_FIELD, help="the tunnel's field, as CSV")
    options = parser.parse_args()
    is_tunnel, seeds = (
        options.study == "tunnel",
        range(options.first_seed, options.first_seed + options.repeats),
    )

    print("| Case | Target | pdeinfer | Gaussian process | Met |\n|---|---|---|---|---|")
    for case in trials.LAYOUTS if is_tunnel else trials.TRUTHS:
        drawn = [
            (trials.tunnel(case, s, options.field) if is_tunnel else trials.burgers(case, s), s)
            for s in seeds
        ]
        found = [
            np.median([scores(method, *pair) for pair in drawn], axis=0)
            for method in (ours, gaussian_process)
        ]
        most, lowest, highest = TARGETS.get(case, WRONG_EQUATION)
        met = found[0][0] <= most and lowest <= found[0][1] <= highest
        cells = [case, f"{most:.0e} / {lowest} to {highest}", *(f"{e:.1e} / {c:.3f}" for e, c in found)]
        print(f"| {' | '.join(cells)} | {'yes' if met else 'no'} |", flush=True)


if __name__ == "__main__":
    main()
