"""The default's standard deviations beside those of NUTS: python -m benchmarks.sampling [NAMES...]"""

import sys

import numpy as np

import pdeinfer
from benchmarks import functions, inverse_problems, trials


def _function():
    case = functions.CASES["a smooth conductivity"]
    return case.problem, case.data(0)


def _prior():
    trial = trials.burgers("a source", 0)
    return trial.problem, trial.data


PROBLEMS = {"function": _function, "prior": _prior}


def compared(problem, data):
    """The ratios of the standard deviations: of each unknown, and of each quantity over the domain."""
    fast, drawn = (pdeinfer.fit(problem, data, posterior=kind) for kind in ("fast", "nuts"))
    ratios = (fast.unknowns.sd / drawn.unknowns.sd).to_dict()
    ours, theirs = (own.predict(grid=dict.fromkeys(fast.problem.coordinates, 20)) for own in (fast, drawn))
    for name in (*fast.problem.fields, *fast.problem.functions):
        ratios[name] = np.sqrt(np.mean(ours[f"{name}_sd"] ** 2) / np.mean(theirs[f"{name}_sd"] ** 2))
    return ratios, fast, drawn


if __name__ == "__main__":
    print("| Case | Ratios | Seconds | By NUTS | R-hat | Effective draws |")
    for name in sys.argv[1:] or ["reaction-chain", "function", "prior"]:
        ratios, fast, drawn = compared(
            *(PROBLEMS[name]() if name in PROBLEMS else inverse_problems.draw(name))
        )
        listed, found = ", ".join(f"{key} {ratio:.2f}" for key, ratio in ratios.items()), drawn.sampling
        cells = f"{fast.seconds:.1f} | {drawn.seconds:.0f} | {found.r_hat.max():.3f}"
        print(f"| {name} | {listed} | {cells} | {found.effective.min():.0f} |", *drawn.warnings, flush=True)
