"""Inverse problems from many fields: python -m benchmarks.inverse_problems METHOD [DECADES [SEEDS]]

No truth here is computed by pdeinfer.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import cos, exp, pi, sin
from scipy import special

import pdeinfer
from benchmarks.references import integrated


class Case(NamedTuple):
    entries: dict
    truth: dict  # of the unknowns that can be identified, and of derived numbers
    exact: Callable  # from the coordinates to the measured quantities, by name
    rows: int
    noise: float  # as a share of each quantity's range
    window: dict  # where the measurements lie, if not anywhere


CASES = {}


def case(
    name,
    truth,
    exact,
    fields,
    equations,
    conditions,
    domain,
    guesses,
    rows=80,
    noise=0.01,
    window=None,
    **more,
):
    unknowns = {k: v if isinstance(v, dict) else {"guess": v, "min": 0} for k, v in guesses.items()}
    entries = {
        "fields": fields.split(),
        "equations": equations.split("; "),
        "conditions": conditions.split("; ") if conditions else [],
        "domain": domain,
        "unknowns": unknowns,
    }
    CASES[name] = Case(entries | more, truth, exact, rows, noise, window or {})


def draw(name, seed=0, noise=None, decades=0):
    """The problem and its data. With `decades`, each guess is moved by up to that many from the truth."""
    own, rng = CASES[name], np.random.default_rng(seed)
    entries = dict(own.entries)
    if decades:
        entries["unknowns"] = {
            key: entry
            | {"guess": own.truth.get(key, entry.get("guess", 1)) * 10 ** rng.uniform(-decades, decades)}
            if "max" not in entry
            else entry
            for key, entry in entries["unknowns"].items()
        }
    problem = pdeinfer.Problem(**entries)
    places = {key: rng.uniform(*own.window.get(key, ends), own.rows) for key, ends in problem.domain.items()}
    share = own.noise if noise is None else noise
    values = own.exact(*places.values())
    return problem, places | {
        k: v + share * np.ptp(v) * rng.standard_normal(own.rows) for k, v in values.items()
    }


case(
    "steel-quench",
    {"k": 45, "h": 800},
    lambda x, t: {
        "T": 900
        - 600
        * (
            special.erfc(z := x / np.sqrt(4 * 45 / 3.8e6 * t))
            - exp(-(z**2)) * special.erfcx(z + 800 / 45 * np.sqrt(45 / 3.8e6 * t))
        )
    },
    "T",
    "3.8e6*T_t = k*T_xx",
    "T = 900 at t = 0; k*T_x = h*(T - 300) at x = 0; T_x = 0 at x = 0.3",
    {"x": [0, 0.3], "t": [0, 120]},
    {"k": 1, "h": 10},
    window={"x": (0, 0.06)},
)
case(
    "string",
    {"c": 143, "b": 30},
    lambda x, t: {
        "w": 2e-3
        * sin(pi * x / 0.65)
        * exp(-15 * t)
        * (cos((o := np.sqrt((143 * pi / 0.65) ** 2 - 225)) * t) + 15 / o * sin(o * t))
    },
    "w",
    "w_tt + b*w_t = c^2*w_xx",
    "w = 2e-3*sin(pi*x/0.65) at t = 0; w_t = 0 at t = 0; w = 0 at x = 0; w = 0 at x = 0.65",
    {"x": [0, 0.65], "t": [0, 0.025]},
    {"c": 50, "b": 1},
    rows=150,
)
case(
    "reaction-chain",
    {"k1": 3e-3, "k2": 8e-4, "ratio": 3.75},
    lambda t: {"B": 2 * 3 / (0.8 - 3) * (exp(-3e-3 * t) - exp(-8e-4 * t))},
    "A B",
    "A_t = -k1*A; B_t = k1*A - k2*B",
    "A = 2 at t = 0; B = 0 at t = 0",
    {"t": [0, 3600]},
    {"k1": 1, "k2": 1},
    rows=25,
    define={"ratio": "k1/k2"},
)
_ROBERTSON = integrated(
    lambda t, y: [
        -0.04 * y[0] + 1e4 * y[1] * y[2],
        0.04 * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] ** 2,
        3e7 * y[1] ** 2,
    ],
    [1, 0, 0],
    100,
)
case(
    "stiff-kinetics",
    {"k1": 0.04, "k2": 3e7, "k3": 1e4},
    lambda t: dict(zip("ab", _ROBERTSON(t), strict=False)),
    "a b c",
    "a_t = -k1*a + k3*b*c; b_t = k1*a - k3*b*c - k2*b^2; c_t = k2*b^2",
    "a = 1 at t = 0; b = 0 at t = 0; c = 0 at t = 0",
    {"t": [0, 100]},
    {"k1": 1, "k2": 1e6, "k3": 1e3},
    rows=40,
)
case(
    "cantilever",
    {"E": 2.1e11, "turn": 2e-3},
    lambda x: {"w": 5e3 * x**2 * (24 - 8 * x + x**2) / (24 * 2.1e11 * 8e-6) + 2e-3 * x},
    "w",
    "E*8e-6*w_xxxx = 5e3",
    "w = 0 at x = 0; w_x = turn at x = 0; w_xx = 0 at x = 2; w_xxx = 0 at x = 2",
    {"x": [0, 2]},
    {"E": 1e9, "turn": {}},
    rows=30,
    noise=0.003,
)
case(
    "tracer",
    {"v": 2e-5, "D": 4e-7},
    lambda x, t: {
        "c": special.erfc((x - 2e-5 * t) / (s := np.sqrt(16e-7 * t))) / 2
        + exp(-((x - 2e-5 * t) ** 2) / s**2) * special.erfcx((x + 2e-5 * t) / s) / 2
    },
    "c",
    "c_t + v*c_x = D*c_xx",
    "c = 0 at t = 0; c = 1 at x = 0; c_x = 0 at x = 2",
    {"x": [0, 2], "t": [0, 4e4]},
    {"v": 1e-3, "D": 1e-9},
    window={"x": (0, 1)},
)
case(
    "only-together",
    {"alpha": 1.2e-5},
    lambda x, t: {"T": 20 + 50 * sin(pi * x / 0.1) * exp(-1.2e-5 * (pi / 0.1) ** 2 * t)},
    "T",
    "C*T_t = k*T_xx",
    "T = 20 + 50*sin(pi*x/0.1) at t = 0; T = 20 at x = 0; T = 20 at x = 0.1",
    {"x": [0, 0.1], "t": [0, 200]},
    {"k": 10, "C": 1e5},
    define={"alpha": "k/C"},
)
case(
    "tiny-beside-large",
    {"v": 300, "D": 2e-2},
    lambda x, t: {"u": exp(-2e-2 * 4 * pi**2 * t) * sin(2 * pi * (x - 300 * t))},
    "u",
    "u_t + v*u_x = D*u_xx",
    "u = sin(2*pi*x) at t = 0",
    {"x": [0, 1], "t": [0, 0.004]},
    {"v": 200, "D": 1},
    rows=300,
    noise=1e-4,
    periodic=["x"],
)
case(
    "no-conditions",
    {"D": 0.07},
    lambda x, t: {"u": 1 + x / 2 + exp(-0.63 * t) * sin(3 * x + 0.4) + 0.5 * exp(-3.43 * t) * cos(7 * x)},
    "u",
    "u_t = D*u_xx",
    "",
    {"x": [0, 1.5], "t": [0, 1]},
    {"D": 1},
    rows=200,
    noise=0.005,
)
case(
    "no-start",
    {"omega": 6, "damping": 0.7},
    lambda t: {"y": 0.02 * exp(-0.35 * t) * cos(np.sqrt(36 - 0.35**2) * t + 1)},
    "y",
    "y_tt + damping*y_t + omega^2*y = 0",
    "",
    {"t": [0, 4]},
    {"omega": 1, "damping": 0.1},
    rows=60,
)
_OUTBREAK = integrated(lambda t, y: [-4e-7 * y[0] * y[1], 4e-7 * y[0] * y[1] - 0.1 * y[1]], [1e6, 25], 150)
case(
    "epidemic",
    {"beta": 0.4, "gamma": 0.1, "I0": 25, "R0": 4},
    lambda t: {"I": _OUTBREAK(t)[1]},
    "S I",
    "S_t = -beta*S*I/1e6; I_t = beta*S*I/1e6 - gamma*I",
    "S = 1e6 at t = 0; I = I0 at t = 0",
    {"t": [0, 150]},
    {"beta": 1, "gamma": 0.5, "I0": 1},
    rows=50,
    define={"R0": "beta/gamma"},
)
_CYCLES = integrated(lambda t, y: [1.5 * y[0] - y[0] * y[1], 0.8 * y[0] * y[1] - 3 * y[1]], [1, 1], 15)
case(
    "predator-prey",
    {"a": 1.5, "b": 1, "c": 0.8, "d": 3},
    lambda t: dict(zip("HL", _CYCLES(t), strict=True)),
    "H L",
    "H_t = a*H - b*H*L; L_t = c*H*L - d*L",
    "H = 1 at t = 0; L = 1 at t = 0",
    {"t": [0, 15]},
    {"a": 0.5, "b": 0.5, "c": 0.5, "d": 0.5},
    rows=100,
    noise=0.03,
)
case(
    "heated-plate",
    {"k": 15, "Q": 2e5},
    lambda x, y: {
        "T": 300 + 2e5 / 15 / (125 * pi**2) * sin(10 * pi * x) * sin(5 * pi * y),
        "flux": -2e5 / (12.5 * pi) * cos(10 * pi * x) * sin(5 * pi * y),
    },
    "T",
    "k*(T_xx + T_yy) + Q*sin(10*pi*x)*sin(5*pi*y) = 0",
    "T = 300 at x = 0; T = 300 at x = 0.1; T = 300 at y = 0; T = 300 at y = 0.2",
    {"x": [0, 0.1], "y": [0, 0.2]},
    {"k": 1, "Q": {"guess": 1}},
    rows=40,
    define={"flux": "-k*T_x"},
)
_WAVE = 20 - np.sqrt(400 + 4 * pi**2)
_WAKE = (
    lambda x, y: {
        "u": 1 - exp(_WAVE * x) * cos(2 * pi * y),
        "v": _WAVE / (2 * pi) * exp(_WAVE * x) * sin(2 * pi * y),
    },
    "u v p",
    "u*u_x + v*u_y = -p_x + nu*(u_xx + u_yy); u*v_x + v*v_y = -p_y + nu*(v_xx + v_yy); u_x + v_y = 0",
)
# Kovasznay's flow, in which advection does not cancel against the pressure.
case(
    "wake",
    {"nu": 0.025},
    *_WAKE,
    "; ".join(
        f"{f} = {f.upper()} at {at}" for f in "uv" for at in ("x = -0.5", "x = 1", "y = -0.5", "y = 0.5")
    ),
    {"x": [-0.5, 1], "y": [-0.5, 0.5]},
    {"nu": 1},
    rows=300,
    noise=0.003,
    constants={"m": _WAVE},
    define={"U": "1 - exp(m*x)*cos(2*pi*y)", "V": "m/(2*pi)*exp(m*x)*sin(2*pi*y)"},
)
case(
    "open-wake",
    {"nu": 0.025},
    *_WAKE,
    "",
    {"x": [-0.5, 1], "y": [-0.5, 0.5]},
    {"nu": 1},
    rows=300,
    noise=0.003,
)


def main(method, decades=0, seeds=3):
    print("| Case | Found | Largest error, sd | Median seconds |")
    for name, own in CASES.items():
        if method == "solver" and not own.entries["conditions"]:
            continue
        errors, seconds = [], []
        for seed in range(1000, 1000 + int(seeds)):
            result = pdeinfer.fit(*draw(name, seed, decades=int(decades)), method=method)
            found = result.findings.unknowns | result.findings.derived
            is_clean = result.converged and all(found[key].identified for key in own.truth)
            worst = max(abs(found[key].estimate - value) / found[key].sd for key, value in own.truth.items())
            errors.append(worst if is_clean else np.inf)
            seconds.append(result.seconds)
        count = f"{np.sum(np.less(errors, 4))} of {seeds}"
        print(f"| {name} | {count} | {max(errors):.1f} | {np.median(seconds):.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
