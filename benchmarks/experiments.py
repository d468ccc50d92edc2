"""Dosing, a plate, a cylinder and a cavity: python -m benchmarks.experiments CASE [COUNT or METHOD]"""

import io
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

import pdeinfer
from benchmarks.trials import ROOT
from pdeinfer.examples import data, elements

GHIA = ROOT.parent / "shared/data/cavity/ghia_et_al_1982_lid_driven_cavity.dat"


def fitted(name, seed, method="auto"):
    problem = pdeinfer.Problem.from_file(ROOT / f"src/pdeinfer/examples/{name}.toml")
    return pdeinfer.fit(problem, pd.read_csv(io.StringIO(getattr(data, name)(seed))), method=method)


def errors(result, truth):
    return ", ".join(
        f"{name} {found.estimate / truth[name] - 1:+.2%} +- {found.sd / truth[name]:.2%}"
        for name, found in result.unknowns.iterrows()
    )


def dosing(count="100", method="auto"):
    truth = {"k": 0.12, "cv": 0.1} | {f"V[{k + 1}]": 20.0 + 3 * k for k in range(12)}
    truth, seeds = pd.Series(truth), range(int(count))
    print(f"One fit takes {fitted('dosing', 0, method).seconds:.1f} s.", flush=True)
    with ProcessPoolExecutor() as pool:
        tables, alarms = zip(*pool.map(partial(_dosed, method), seeds), strict=True)
    held = pd.DataFrame([truth.between(own.low[truth.index], own.high[truth.index]) for own in tables]).sum()
    print(f"Of {count} intervals, these held:", held.to_dict(), "False alarms:", sum(alarms))


def _dosed(method, seed):
    result = fitted("dosing", seed, method)
    return result.unknowns, result.physics_contradicted


def plate(count="3", method="auto"):
    for seed in range(int(count)):
        result = fitted("plate", seed, method)
        print(
            errors(result, {"E": 70e9, "nu": 0.33}),
            f"in {result.seconds:.0f} s",
            *result.warnings,
            flush=True,
        )


def cylinder(count="3", method="auto"):
    x, y = data.around_hole(np.random.default_rng(99), [(-2, 4), (-2, 2)], 0.5, 2000)
    truth = elements.cylinder(around=48)(x, y)["p"]
    for seed in range(int(count)):
        result = fitted("cylinder", seed, method)
        table = result.predict({"x": x, "y": y})
        error = table["p"] - truth
        inside = np.mean(np.abs(error - error.mean()) < 1.96 * table["p_sd"])
        print(
            errors(result, {"nu": 0.05}),
            f"in {result.seconds:.0f} s. Pressure: {error.std() / truth.std():.1%} off, {inside:.2f} inside",
            *result.warnings,
            flush=True,
        )


def lid_driven(**entries):
    return pdeinfer.Problem(
        fields=["u", "v", "p"],
        equations=[
            "u*u_x + v*u_y = -p_x + (u_xx + u_yy)/Re",
            "u*v_x + v*v_y = -p_y + (v_xx + v_yy)/Re",
            "u_x + v_y = 0",
        ],
        conditions=["u = 1 at y = 1", "v = 0 at y = 1"]
        + [f"{name} = 0 at {wall}" for name in "uv" for wall in ("x = 0", "x = 1", "y = 0")],
        domain={"x": [0, 1], "y": [0, 1]},
        **entries,
    )


def centrelines(reynolds):
    """Ghia, Ghia and Shin (1982), Tables I and II."""
    rows, column = np.genfromtxt(GHIA), {100: 1, 1000: 2}[reynolds]
    upright = pd.DataFrame({"x": 0.5, "y": rows[:, 0], "u": rows[:, column]})
    level = pd.DataFrame({"x": rows[:, 6], "y": 0.5, "v": rows[:, 6 + column]})
    return pd.concat([upright, level], ignore_index=True)


def cavity(method="solver", *numbers):
    for reynolds in map(int, numbers or (100, 1000)):
        table, started = centrelines(reynolds), time.perf_counter()
        result = pdeinfer.solve(lid_driven(constants={"Re": reynolds}), method=method)
        error = (result.predict(table)[["u", "v"]] - table[["u", "v"]]).abs().max().max()
        print(f"Re {reynolds}: off by {error:.4f} in {time.perf_counter() - started:.0f} s", *result.warnings)


def reynolds(method="auto", *numbers):
    for truth in map(int, numbers or (100, 1000)):
        result = pdeinfer.fit(lid_driven(unknowns={"Re": {"min": 0}}), centrelines(truth), method=method)
        print(f"Re {truth}:", errors(result, {"Re": truth}), f"in {result.seconds:.0f} s", *result.warnings)


if __name__ == "__main__":
    case, *arguments = sys.argv[1:]
    {own.__name__: own for own in (dosing, plate, cylinder, cavity, reynolds)}[case](*arguments)
