"""The PIV tutorial on a real vortex, with a fifth held out: python -m benchmarks.piv [SPLITS]"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.interpolate import RBFInterpolator

import pdeinfer
from benchmarks.constants import DATA
from benchmarks.timing import timed
from benchmarks.trials import ROOT

CORE = 576, 528


def main(splits=5):
    table = np.loadtxt(DATA / "piv/PIVchallengeCaseAvelField.txt")
    print("| Seed | RMSE (target 0.14) | Thin plate | In band | Contradicts | Aside | fit, s | report, s |")
    for seed in range(splits):
        is_held = np.random.default_rng(seed).permutation(len(table)) < len(table) // 5
        seen, unseen = table[~is_held], table[is_held & (np.hypot(*(table[:, :2] - CORE).T) > 200)]
        with tempfile.TemporaryDirectory() as folder:
            np.savetxt(Path(folder) / "d.txt", seen, "%.4e", "\t", header="x\ty\tu\tv\tflags\tmask")
            fitting = timed(["fit", ROOT / "problems/piv-challenge.toml", "d.txt", "--out", "r.nc"], folder)[
                0
            ]
            reporting = timed(["report", "r.nc", "--out", "r.html"], folder)[0]
            says = "The data contradicts the equations" in (Path(folder) / "r.html").read_text(
                encoding="utf-8"
            )
            result = pdeinfer.load(Path(folder) / "r.nc")
        found, truth = result.predict({"x": unseen[:, 0], "y": unseen[:, 1]}), unseen[:, 2:4]
        plate = RBFInterpolator(seen[:, :2], seen[:, 2:4])(unseen[:, :2])
        errors = [
            f"{np.sqrt(np.mean((own - truth) ** 2)):.3f}" for own in (found[["u", "v"]].to_numpy(), plate)
        ]
        low, high = (found[[f"u_obs_{end}", f"v_obs_{end}"]].to_numpy() for end in ("low", "high"))
        cells = [
            seed,
            *errors,
            f"{np.mean((low <= truth) & (truth <= high)):.3f}",
            says,
            result.set_aside.row.nunique(),
        ]
        print("|", " | ".join(map(str, [*cells, f"{fitting:.0f}", f"{reporting:.1f}"])), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
