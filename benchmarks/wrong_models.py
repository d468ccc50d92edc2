"""Do the intervals of `auto` hold when the equations are wrong? python -m benchmarks.wrong_models

Each truth has the unknown's term at a known value, and something else that the equation lacks.
"""

import argparse

import numpy as np
from numpy import cos, exp, pi, sin
from scipy.signal import lfilter

import pdeinfer
from benchmarks.references import burgers_with, integrated


def _ode(equations, start, end, truth, rate, fields="c"):
    names = fields.split()
    problem = pdeinfer.Problem(
        fields=names,
        equations=equations.split("; "),
        conditions=[f"{name} = {value} at t = 0" for name, value in zip(names, start, strict=True)],
        domain={"t": [0, end]},
        unknowns={name: {"guess": value, "min": 0} for name, value in truth.items()},
    )
    return problem, truth, lambda t: {names[-1]: integrated(rate, start, end)(t)[-1]}


def _flow(equation, truth, extra, nu):
    problem = pdeinfer.Problem(
        fields="u",
        equations=equation,
        conditions=["u = -sin(pi*x) at t = 0", "u = 0 at x = -1", "u = 0 at x = 1"],
        domain={"x": [-1, 1], "t": [0, 2]},
        unknowns={name: {"guess": value, "min": 0} for name, value in truth.items()},
    )
    return problem, truth, lambda x, t: {"u": burgers_with(extra, nu)(x, t)}


def models(rng):
    """Each is a problem, the true values, and the true data. Missing terms have random sizes."""
    a, phase, waves = (
        rng.choice([-1, 1]) * 10 ** rng.uniform(-1.7, -0.5),
        rng.uniform(0, 2 * pi),
        rng.uniform(0.3, 3),
    )
    decay = ("c_t = -k*c", [1], 4, {"k": 1})
    yield "decay: a second order", *_ode(*decay, lambda t, c: -c - 2 * a * c**2)
    yield "decay: a background", *_ode(*decay, lambda t, c: -c + a / 2)
    yield "decay: a cycle", *_ode(*decay, lambda t, c: -c + a * sin(2 * waves * t + phase))
    growth = ("c_t = r*c*(1 - c/K)", [0.05], 10, {"r": 1, "K": 1})
    yield "growth: seasons", *_ode(*growth, lambda t, c: c * (1 - c) + a * c * sin(waves * t + phase))
    yield "growth: ageing", *_ode(*growth, lambda t, c: c * (1 - c) + a * c * (t - 5) / 5)
    chain = ("a_t = -k1*a; b_t = k1*a - k2*b", [1, 0], 10, {"k1": 1, "k2": 0.3})
    yield "chain: a feed", *_ode(*chain, lambda t, y: [-y[0], y[0] - 0.3 * y[1] + a / 5], "a b")
    yield (
        "chain: a cycle",
        *_ode(*chain, lambda t, y: [-y[0], y[0] - 0.3 * y[1] + a / 2 * sin(waves * t + phase)], "a b"),
    )
    spring = ("v_t = -k*y - b*v; y_t = v", [0, 1], 12, {"k": 4, "b": 0.4})
    yield (
        "spring: a drag",
        *_ode(*spring, lambda t, y: [-4 * y[1] - 0.4 * y[0] - abs(a) * y[0] * abs(y[0]), y[0]], "v y"),
    )
    yield (
        "spring: stiffening",
        *_ode(*spring, lambda t, y: [-4 * y[1] - 0.4 * y[0] - 4 * a * y[1] ** 3, y[0]], "v y"),
    )
    flow = ("u_t + u*u_x = nu*u_xx", {"nu": 0.1})
    yield "flow: a drag", *_flow(*flow, lambda x, t, u, s: a * u, 0.1)
    yield "flow: a drift", *_flow(*flow, lambda x, t, u, s: a / 3 * s, 0.1)
    yield "flow: a source", *_flow(*flow, lambda x, t, u, s: a * sin(2 * waves * x + phase) * cos(t), 0.1)
    yield (
        "flow: a local source",
        *_flow(*flow, lambda x, t, u, s: 3 * a * exp(-20 * (x - 0.8 * cos(phase)) ** 2), 0.1),
    )


def further_models(rng):
    """More of the same, on which the inflation is not calibrated."""
    a, phase = rng.choice([-1, 1]) * 10 ** rng.uniform(-1.5, -0.5), rng.uniform(0, 2 * pi)
    cooling = ("c_t = -h*(c - 0.3)", [1], 5, {"h": 0.8})
    yield "cooling: radiation", *_ode(*cooling, lambda t, c: -0.8 * (c - 0.3) - 3 * abs(a) * (c**4 - 0.3**4))
    yield "cooling: a draught", *_ode(*cooling, lambda t, c: -(0.8 + 2 * a * (t > 1 + phase / 3)) * (c - 0.3))
    enzyme = ("c_t = -V*c/(M + c)", [2], 5, {"V": 1, "M": 0.7})
    yield "enzyme: inactivation", *_ode(*enzyme, lambda t, c: -exp(-abs(a) * t) * c / (0.7 + c))
    prey = ("p_t = g*p - p*q; q_t = p*q - d*q", [1, 0.4], 14, {"g": 1, "d": 0.8})
    yield (
        "prey: crowding",
        *_ode(*prey, lambda t, y: [y[0] * (1 - y[1] - abs(a) * y[0] / 3), y[1] * (y[0] - 0.8)], "p q"),
    )
    tank = ("c_t = q - k*sqrt(c)", [0.1], 8, {"q": 1, "k": 0.9})
    yield "tank: a pulsing feed", *_ode(*tank, lambda t, c: 1 + a * sin(2 * t + phase) - 0.9 * np.sqrt(c))
    flow = ("u_t + u*u_x = nu*u_xx", {"nu": 0.15})
    yield "flow: a cubic loss", *_flow(*flow, lambda x, t, u, s: -2 * abs(a) * u**3, 0.15)


def noisy_table(problem, exact, rows, noise, correlation, rng):
    """Rows at random places or, with a lag-one `correlation`, from sensors that are read at even times."""
    if not correlation:
        places = {key: rng.uniform(*ends, rows) for key, ends in problem.domain.items()}
        unit = rng.standard_normal(rows)
    else:
        sensors = 5 if "x" in problem.coordinates else 1
        times = np.linspace(*problem.domain["t"], rows // sensors + 1)[1:]
        places = {"x": np.repeat(rng.uniform(-1, 1, sensors), len(times))} if sensors > 1 else {}
        places["t"] = np.tile(times, sensors)
        innovations = rng.standard_normal((sensors, len(times)))
        innovations[:, 1:] *= np.sqrt(1 - correlation**2)
        unit = lfilter([1], [1, -correlation], innovations).ravel()
    ((field, values),) = exact(*places.values()).items()
    return places | {field: values + noise * np.ptp(values) * unit}


def band_coverage(result, exact, rng):
    """The share of the true field that lies in the 95% band."""
    places = {key: rng.uniform(*ends, 400) for key, ends in result.problem.domain.items()}
    ((field, truth),) = exact(*places.values()).items()
    table = result.predict(places)
    return np.mean((table[f"{field}_low"] <= truth) & (truth <= table[f"{field}_high"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=8)
    parser.add_argument("--rows", type=int, default=150)
    parser.add_argument("--noise", type=float, default=0.002, help="as a share of the range")
    parser.add_argument("--correlation", type=float, default=0.0, help="of the noise, from row to row")
    parser.add_argument("--further", action="store_true", help="six other models")
    options = parser.parse_args()
    scores = {}
    for seed in range(options.repeats):
        rng = np.random.default_rng(seed)
        for name, problem, truth, exact in (further_models if options.further else models)(rng):
            table = noisy_table(problem, exact, options.rows, options.noise, options.correlation, rng)
            plain, wide = (
                pdeinfer.fit(problem, table, method=method, keep_wild=True) for method in ("solver", "auto")
            )
            covered = band_coverage(wide, exact, np.random.default_rng(seed))
            for key, value in truth.items():
                holds = [fit.unknowns.low[key] <= value <= fit.unknowns.high[key] for fit in (plain, wide)]
                half_width = (wide.unknowns.high[key] - wide.unknowns.low[key]) / (2 * value)
                scores.setdefault(name, []).append([wide.physics_contradicted, *holds, covered, half_width])
    print("| What the truth has | Noticed | Hold, noise alone | Hold, widened | Band covers | Half-width |")
    for name, table in {**scores, "All": np.vstack(list(scores.values()))}.items():
        shares, width = np.mean(table, axis=0)[:4], np.median(table, axis=0)[4]
        print(f"| {name} | {' | '.join(f'{share:.2f}' for share in shares)} | {width:.1%} |")


if __name__ == "__main__":
    main()
