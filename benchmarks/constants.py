"""Unknown constants against the papers' cases and real data: python -m benchmarks.constants PART

The parts are `commands [METHOD]`, `vortex-3d METHOD`, `draws [METHOD [COUNT]]` and `real`.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar

import pdeinfer
from benchmarks import trials, vortex
from benchmarks.timing import PROBLEMS, timed
from pdeinfer.examples.data import cole_hopf
from pdeinfer.examples.spectral import taylor_green

DATA = trials.TUNNEL_FIELD.parents[1]


def burgers(table, nu):
    return {"u": cole_hopf(table.x, table.t, nu)}


def vortex_2d(table, nu):
    decay = np.exp(-2 * nu * table.t)
    return {"u": np.sin(table.x) * np.cos(table.y) * decay, "v": -np.cos(table.x) * np.sin(table.y) * decay}


# The problem file, the exact solution, the true viscosity and the number of points.
FLOWS = {
    "Burgers": ("burgers-inverse.toml", burgers, 0.01 / np.pi, 2560),
    "2D vortex": ("taylor-green-2d.toml", vortex_2d, 0.1, 5000),
}


def draw(flow, noise, seed):
    (name, exact, nu, count), rng = FLOWS[flow], np.random.default_rng(seed)
    domain = pdeinfer.Problem.from_file(PROBLEMS / name).domain
    table = pd.DataFrame({key: rng.uniform(*ends, count) for key, ends in domain.items()})
    return table.assign(**{k: v + noise * rng.standard_normal(count) for k, v in exact(table, nu).items()})


def maximum_likelihood(flow, table):
    """On the exact solution; and the Cramér-Rao bound on ln(nu) for each unit of noise."""
    _, exact, nu, _ = FLOWS[flow]

    def residual(log):
        return np.concatenate([v - table[k] for k, v in exact(table, np.exp(log)).items()])

    best = minimize_scalar(
        lambda log: np.sum(residual(log) ** 2), bounds=np.log([nu / 8, nu * 8]), options={"xatol": 1e-8}
    )
    return np.exp(best.x), 2e-4 / np.linalg.norm(residual(np.log(nu) + 1e-4) - residual(np.log(nu) - 1e-4))


def command(problem, table, method):
    """The result of a whole command, its seconds and its gigabytes."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder) / "d.csv", index=False)
        seconds, memory, status = timed(
            ["fit", problem, "d.csv", "--method", method, "--out", "r.nc"], folder
        )
        return pdeinfer.load(Path(folder) / "r.nc"), f"{seconds:.1f} s, {memory:.1f} GB, exit {status}"


def commands(*methods):
    print("| Case | Method | Noise | Error in nu | From maximum likelihood, sd | Field RMSE | Cost |")
    for flow, noises in {"Burgers": (0, 0.05, 0.2, 0.5), "2D vortex": (0, 0.2, 1)}.items():
        name, exact, nu, _ = FLOWS[flow]
        for method in methods or ("solver", "pinn"):
            for seed, noise in enumerate(noises, 1000):
                table, elsewhere = draw(flow, noise, seed), draw(flow, 0, 0)
                result, cost = command(PROBLEMS / name, table, method)
                found, (best, bound) = result.unknowns.estimate.nu, maximum_likelihood(flow, table)
                distance = f"{abs(np.log(found / best)) / (bound * noise):.2f}" if noise else ""
                error = np.sqrt(np.mean((result.predict(elsewhere).u - exact(elsewhere, nu)["u"]) ** 2))
                print(
                    flow,
                    method,
                    noise,
                    f"{found / nu - 1:.1e}",
                    distance,
                    f"{error:.1e}",
                    cost,
                    sep=" | ",
                    flush=True,
                )


def vortex_3d(method):
    points, values = vortex.sampled(taylor_green, 0.01, 2.5, 300_000, 96, np.random.default_rng(0))
    points[:2] = (points[:2] + np.pi) % (2 * np.pi) - np.pi
    table = pd.DataFrame(np.vstack([points, values]).T, columns=list("xyztuvw"))
    result, cost = command(PROBLEMS / "taylor-green-3d.toml", table, method)
    print(result, f"\nError in nu: {result.unknowns.estimate.nu / 0.01 - 1:.1e}; {cost}")


def draws(method="auto", count=100, noise=0.2):
    print("| Case | Error over maximum likelihood's | Hold | Width over Cramér-Rao | False alarms |")
    for flow, (name, _, nu, _) in FLOWS.items():
        rows = []
        for seed in range(2000, 2000 + int(count)):
            table = draw(flow, noise, seed)
            result, (best, bound) = (
                pdeinfer.fit(PROBLEMS / name, table, method=method),
                maximum_likelihood(flow, table),
            )
            found, width = result.unknowns.loc["nu"], 2 * 1.96 * bound * noise
            logs = np.log([found.estimate / nu, best / nu, found.high / found.low])
            rows.append(
                [*logs[:2] ** 2, found.low <= nu <= found.high, logs[2] / width, result.physics_contradicted]
            )
        ours, exact, hold, width, alarms = np.mean(rows, axis=0)
        print(
            f"| {flow} | {np.sqrt(ours / exact):.3f} | {hold:.2f} | {width:.2f} | {alarms:.2f} |", flush=True
        )


def wall_profiles():
    """Each with its problem, its data and the known friction velocity."""
    problem = pdeinfer.Problem.from_file(trials.ROOT / "problems/friction-velocity.toml")
    field = pd.read_csv(trials.TUNNEL_FIELD)
    yield "tunnel, 30 points", problem, trials.TUNNEL_FIELD.with_name("sample30.csv"), 0.027
    yield "tunnel, mean profile", problem, field.groupby("y", as_index=False).u.mean(), 0.027
    yield "tunnel, 62,372 points", problem, field[["y", "u"]], 0.027
    for name, delta in [("TBLData.txt", 1271.535), ("Re2000.prof", 2003)]:
        y, u = np.loadtxt(DATA / "wall-profiles" / name, comments="%", usecols=(1, 2)).T
        kept = (y > 50) & (y < delta / 2)
        yield name, problem.with_constants({"delta": delta, "nu": 1}), {"y": y[kept], "u": u[kept]}, 1


def real():
    for name, problem, data, known in wall_profiles():
        result = pdeinfer.fit(problem, data)
        errors = result.unknowns.loc["u_tau", ["estimate", "low", "high"]] / known - 1
        print(
            f"| {name} | {' | '.join(f'{error:+.1%}' for error in errors)} | {result.seconds:.1f} s |",
            *result.warnings,
            flush=True,
        )
    print(pdeinfer.fit(DATA.parent / "problems/pumping-test.toml", method="solver"))


if __name__ == "__main__":
    parts = {"commands": commands, "vortex-3d": vortex_3d, "draws": draws, "real": real}
    parts[sys.argv[1]](*sys.argv[2:])
