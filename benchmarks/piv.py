"""Real PIV frames, with a fifth of the vectors held out: python -m benchmarks.piv [SPLITS]"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.interpolate import RBFInterpolator
from scipy.optimize import minimize
from scipy.spatial import KDTree

import pdeinfer
from benchmarks.constants import DATA
from benchmarks.timing import timed

# Each file, with its viscosity. Where a file states no scale, that is only a small stand-in.
FRAMES = {
    "PIVchallengeCaseAvelField.txt": 1.0,
    "davis.txt": 1e-3,
    "exp1_001_b.txt": 1.0,
    "openpiv-series/pass115.txt": 1e-6,
    "tsi/Run000001.T000.D000.P000.H001.L.vec": 1e-3,
}
PROBLEM = """
fields = ["u", "v", "p"]
equations = [
  "u*u_x + v*u_y = -p_x + nu*(u_xx + u_yy)",
  "u*v_x + v*v_y = -p_y + nu*(v_xx + v_yy)",
  "u_x + v_y = 0",
]
constants = {{ nu = {nu} }}
domain = {{ x = {x}, y = {y} }}
"""
CORE = 576, 528  # of the first frame's vortex. It has no particles, so its vectors are no test.
PLACE, VELOCITY = ["x", "y"], ["u", "v"]
SMOOTHINGS = [0, *10.0 ** np.arange(-2, 2.1, 0.5)]  # with lengths in grid spacings


def passes_median_test(table):
    """The normalised median test of Westerweel and Scarano (2005). Its floor is the frame's own noise."""
    _, nearest = KDTree(table[PLACE]).query(table[PLACE], 9)
    velocities = table[VELOCITY].to_numpy()
    neighbours = velocities[nearest[:, 1:]]
    medians = np.median(neighbours, axis=1)
    spreads = np.median(np.abs(neighbours - medians[:, None]), axis=1)
    return (np.abs(velocities - medians) < 3 * (spreads + np.median(spreads))).all(axis=1)


def tuned_spline(seen, unseen, rng):
    """A thin-plate spline through the vectors that pass the test. Cross-validation sets its smoothing."""
    seen = seen[passes_median_test(seen)]
    spacing = np.median(KDTree(seen[PLACE]).query(seen[PLACE], 2)[0][:, 1])

    def predict(known, wanted, smoothing):
        spline = RBFInterpolator(known[PLACE] / spacing, known[VELOCITY], smoothing=smoothing)
        return spline(wanted[PLACE] / spacing)

    is_held = rng.permutation(len(seen)) < len(seen) // 5
    errors = [rmse(predict(seen[~is_held], seen[is_held], each), seen[is_held]) for each in SMOOTHINGS]
    return predict(seen, unseen, SMOOTHINGS[np.argmin(errors)])


def floor(seen, unseen):
    """The least error of kriging, with hyperparameters that are tuned on the held-out vectors themselves.

    The kernel is Matérn 3/2, plus the overlap of interrogation windows, plus white noise.
    """
    seen = seen[passes_median_test(seen)]
    distances, nearest = KDTree(seen[PLACE]).query(unseen[PLACE], 24)
    places = np.hstack([unseen[PLACE].to_numpy()[:, None], seen[PLACE].to_numpy()[nearest]])
    gaps = np.abs(places[:, :, None] - places[:, None]) / np.median(distances[:, 0])

    def mean_square(logs, name):
        *lengths, window, shared, white = np.exp(logs)
        scaled = np.linalg.norm(gaps / lengths, axis=-1)
        kernel = (
            100 + (1 + scaled) * np.exp(-scaled) + shared * np.maximum(1 - gaps / window, 0).prod(axis=-1)
        )
        covariances = kernel[:, 1:, 1:] + (white + 1e-9) * np.eye(nearest.shape[1])
        weights = np.linalg.solve(covariances, kernel[:, 1:, :1])[..., 0]
        predicted = np.sum(weights * seen[name].to_numpy()[nearest], axis=1)
        return np.log(np.mean((predicted - unseen[name]) ** 2))

    start = np.log([4, 4, 2.5, 0.01, 0.01])
    least = [minimize(mean_square, start, name, "L-BFGS-B", tol=1e-4).fun for name in VELOCITY]
    return np.sqrt(np.mean(np.exp(least)))


def rmse(predicted, table):
    return np.sqrt(np.mean((predicted - table[VELOCITY].to_numpy()) ** 2))


def measured(name, nu, seed):
    table = pdeinfer.average([DATA / "piv" / name]).iloc[:, :4].set_axis(PLACE + VELOCITY, axis=1)
    rng = np.random.default_rng(seed)
    is_held = rng.permutation(len(table)) < len(table) // 5
    seen, unseen = table[~is_held], table[is_held & passes_median_test(table)]
    if name.startswith("PIVchallenge"):
        unseen = unseen[np.hypot(*(unseen[PLACE].to_numpy() - CORE).T) > 200]
    ends = {key: [float(table[key].min()), float(table[key].max())] for key in PLACE}
    with tempfile.TemporaryDirectory() as folder:
        seen.to_csv(Path(folder) / "d.csv", index=False)
        (Path(folder) / "p.toml").write_text(PROBLEM.format(nu=nu, **ends))
        seconds, _, status = timed(["fit", "p.toml", "d.csv", "--out", "r.nc"], folder)
        found = pdeinfer.load(Path(folder) / "r.nc").predict(unseen[PLACE])
    low, high = (found[[f"u_obs_{end}", f"v_obs_{end}"]].to_numpy() for end in ("low", "high"))
    truth = unseen[VELOCITY].to_numpy()
    return {
        "vectors": len(table),
        "rmse": rmse(found[VELOCITY].to_numpy(), unseen),
        "spline": rmse(tuned_spline(seen, unseen, rng), unseen),
        "floor": floor(seen, unseen),
        "coverage": np.mean((low <= truth) & (truth <= high)),
        "seconds": seconds,
        "exit": status,
    }


def main(splits=3):
    for name, nu in FRAMES.items():
        means = pd.DataFrame([measured(name, nu, seed) for seed in range(splits)]).mean()
        print(name, *(f"{key} {value:.4g}" for key, value in means.items()), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
