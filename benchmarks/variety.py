"""`fit` on other problems, where the physics is wrong or incomplete: python -m benchmarks.variety [CASE...]

Each case changes a problem of equations.py, and draws noisy data from the solution of the unchanged one.
"""

import sys

import numpy as np

import pdeinfer
from benchmarks.equations import CASES

# The true problem, the changes, the measured fields, the rows, and the noise as a share of the range.
VARIETY = {
    "right physics, 2 points": ("burgers", {}, "u", 2, 0.05),
    "right physics, a shock": ("burgers-shock", {}, "u", 50, 0.05),
    "a shock that the truth lacks": ("burgers", {"0.05*": "0.01*"}, "u", 50, 0.05),
    "no noise, wrong viscosity": ("burgers", {"0.05*": "0.08*"}, "u", 200, 0),
    "no conditions, nonlinear": ("burgers", {" at ": None}, "u", 200, 0.01),
    "no conditions, elliptic": ("poisson", {" at ": None}, "u", 40, 0.01),
    "no start": ("cylinder", {"at t = 0": None}, "T", 40, 0.01),
    "wrong wave speed": ("vibrating-beam", {"+ w_xxxx": "+ 1.3*w_xxxx"}, "w", 60, 0.02),
    "wrong frequency": ("oscillator", {"2501": "2200"}, "y", 60, 0.02),
    "wrong rates, one species seen": ("predator-prey", {"1.5*a": "1.3*a"}, "a", 60, 0.02),
    "wrong growth from a seed": ("logistic", {"= n*": "= 0.7*n*"}, "n", 20, 0.02),
    "wrong infection rate": ("epidemic", {"4e-7": "3e-7"}, "S I", 30, 0.02),
    "wrong front speed": ("fisher", {"+ u*": "+ 0.6*u*"}, "u", 80, 0.02),
    "wrong coupling": ("reaction-diffusion", {"3*": "2.5*"}, "a b", 40, 0.02),
    "wrong diffusivity, a sudden start": ("quench", {"1e-6": "2e-6"}, "T", 60, 0.01),
    "wrong wall temperature": ("hot-edge", {"T = 1 at": "T = 0.7 at"}, "T", 40, 0.01),
    "wrong load": ("beam", {"= q": "= q*(0.5 + x)"}, "w", 8, 0.01),
    "wrong viscosity, pressure unseen": ("vortex", {"0.1*": "0.2*"}, "u v", 150, 0.02),
}


def changed(texts, changes):
    for old, new in changes.items():
        texts = [text.replace(old, new or "") for text in texts if new or old not in text]
    return texts


def judge(name, seed):
    """The result; and over the fields, the largest error as a share of the range, and the least coverage."""
    base, changes, measured, rows, noise = VARIETY[name]
    (entries, exact), rng = CASES[base], np.random.default_rng(seed)
    problem = pdeinfer.Problem(
        **entries | {key: changed(entries[key], changes) for key in ("equations", "conditions")}
    )
    low, high = np.transpose(list(problem.domain.values()))
    points = rng.uniform(low, high, (1000, len(low))).T
    places, truths = (
        dict(zip(problem.coordinates, points, strict=True)),
        dict(zip(problem.fields, exact(*points), strict=True)),
    )
    noisy = {f: truths[f] + noise * np.ptp(truths[f]) * rng.standard_normal(1000) for f in measured.split()}
    result = pdeinfer.fit(
        problem, {key: values[:rows] for key, values in (places | noisy).items()}, seed=seed
    )
    table = result.predict(places)
    errors = [np.sqrt(np.mean((table[f] - truth) ** 2)) / np.ptp(truth) for f, truth in truths.items()]
    covered = [
        np.mean((table[f"{f}_low"] <= truth) & (truth <= table[f"{f}_high"])) for f, truth in truths.items()
    ]
    return result, max(errors), min(covered)


def main(names, repeats=3):
    print(
        "| Case | Noise / range | RMSE / range | Coverage | Seconds | Converged |\n|---|---|---|---|---|---|"
    )
    for name in names:
        runs = [judge(name, seed) for seed in range(repeats)]
        error, covered, seconds = np.median([(e, c, result.seconds) for result, e, c in runs], axis=0)
        converged = sum(result.converged for result, _, _ in runs)
        print(
            f"| {name} | {VARIETY[name][-1]} | {error:.1e} | {covered:.2f} | {seconds:.1f} |",
            f"{converged} of {repeats} |",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:] or VARIETY)
