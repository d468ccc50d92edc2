"""Equations with known solutions. Each case is the problem's keywords and a function of its coordinates."""

import numpy as np
from numpy import cos, exp, pi, sin
from scipy import special

from benchmarks.references import integrated, wall_profile
from pdeinfer.examples.data import cole_hopf

CASES = {}


def case(name, exact, fields, equations, conditions, domain, **more):
    entries = {"fields": fields.split(), "equations": equations, "conditions": conditions.split("; ")}
    CASES[name] = {**entries, "domain": domain, **more}, exact


def ode(rate, start, end):
    return lambda t: integrated(rate, start, end)(t)


_BURGERS = "u = -sin(pi*x) at t = 0; u = 0 at x = -1; u = 0 at x = 1"
case(
    "burgers",
    lambda x, t: [cole_hopf(x, t, 0.05)],
    "u",
    ["u_t + u*u_x = 0.05*u_xx"],
    _BURGERS,
    {"x": [-1, 1], "t": [0, 2]},
)
case(
    "burgers-shock",
    lambda x, t: [cole_hopf(x, t, 0.01 / pi)],
    "u",
    ["u_t + u*u_x = 0.01/pi*u_xx"],
    _BURGERS,
    {"x": [-1, 1], "t": [0, 0.99]},
)
case(
    "wall-layer",
    lambda x, y: wall_profile()(y),
    "u",
    ["0.027^2/0.1 + 1e-6*u_yy + diff(0.41*y*u*u_y, y) = 0"],
    "u = 0 at y = 0; u = 0.67 at y = 0.1",
    {"x": [0, 0.186], "y": [0, 0.1]},
)
case(
    "wave",
    lambda x, t: [sin(pi * x) * cos(2 * pi * t) + 0.5 * sin(3 * pi * x) * cos(6 * pi * t)],
    "u",
    ["u_tt = 4*u_xx"],
    "u = sin(pi*x) + 0.5*sin(3*pi*x) at t = 0; u_t = 0 at t = 0; u = 0 at x = 0; u = 0 at x = 1",
    {"x": [0, 1], "t": [0, 1]},
)
case(
    "reaction-diffusion",
    lambda x, t: [exp(-0.1 * pi**2 * t) * cos(pi * x) * f(3 * t) for f in (cos, sin)],
    "a b",
    ["a_t = 0.1*a_xx - 3*b", "b_t = 0.1*b_xx + 3*a"],
    "a = cos(pi*x) at t = 0; b = 0 at t = 0; a_x = 0 at x = 0; a_x = 0 at x = 1; "
    "b_x = 0 at x = 0; b_x = 0 at x = 1",
    {"x": [0, 1], "t": [0, 2]},
)
case(
    "fisher",
    lambda x, t: [(1 + exp(x / 6**0.5 - 5 * t / 6)) ** -2],
    "u",
    ["u_t = u_xx + u*(1 - u)"],
    "u = front at t = 0; u = front at x = -20; u = front at x = 40",
    {"x": [-20, 40], "t": [0, 10]},
    define={"front": "(1 + exp(x/sqrt(6) - 5*t/6))^-2"},
)
case(
    "poisson",
    lambda x, y: [sin(2 * pi * x) * sin(3 * pi * y)],
    "u",
    ["u_xx + u_yy = -13*pi^2*sin(2*pi*x)*sin(3*pi*y)"],
    "u = 0 at x = 0; u = 0 at x = 1; u = 0 at y = 0; u = 0 at y = 1",
    {"x": [0, 1], "y": [0, 1]},
)
case(
    "beam",
    lambda x: [5e3 * x**2 * (24 - 8 * x + x**2) / (24 * 2.1e11 * 8e-6)],
    "w",
    ["E*I*w_xxxx = q"],
    "w = 0 at x = 0; w_x = 0 at x = 0; w_xx = 0 at x = 2; w_xxx = 0 at x = 2",
    {"x": [0, 2]},
    constants={"E": 2.1e11, "I": 8e-6, "q": 5e3},
)
case(
    "vibrating-beam",
    lambda x, t: [1e-3 * sin(pi * x) * cos(pi**2 * t)],
    "w",
    ["w_tt + w_xxxx = 0"],
    "w = 1e-3*sin(pi*x) at t = 0; w_t = 0 at t = 0; w = 0 at x = 0; w = 0 at x = 1; "
    "w_xx = 0 at x = 0; w_xx = 0 at x = 1",
    {"x": [0, 1], "t": [0, 1]},
)
case(
    "stiff",
    lambda t: [cos(t) - exp(-1e4 * t)],
    "y",
    ["y_t = -1e4*(y - cos(t)) - sin(t)"],
    "y = 0 at t = 0",
    {"t": [0, 10]},
)
case(
    "robertson",
    ode(
        lambda t, y: [
            -0.04 * y[0] + 1e4 * y[1] * y[2],
            0.04 * y[0] - 1e4 * y[1] * y[2] - 3e7 * y[1] ** 2,
            3e7 * y[1] ** 2,
        ],
        [1, 0, 0],
        1e3,
    ),
    "a b c",
    ["a_t = -0.04*a + 1e4*b*c", "b_t = 0.04*a - 1e4*b*c - 3e7*b^2", "c_t = 3e7*b^2"],
    "a = 1 at t = 0; b = 0 at t = 0; c = 0 at t = 0",
    {"t": [0, 1e3]},
)
case(
    "oscillator",
    lambda t: [exp(-t) * (cos(50 * t) + sin(50 * t) / 50)],
    "y",
    ["y_tt + 2*y_t + 2501*y = 0"],
    "y = 1 at t = 0; y_t = 0 at t = 0",
    {"t": [0, 1.5]},
)
case(
    "predator-prey",
    ode(lambda t, y: [1.5 * y[0] - y[0] * y[1], y[0] * y[1] - 3 * y[1]], [1, 1], 15),
    "a b",
    ["a_t = 1.5*a - a*b", "b_t = a*b - 3*b"],
    "a = 1 at t = 0; b = 1 at t = 0",
    {"t": [0, 15]},
)
case(
    "epidemic",
    ode(lambda t, y: [-4e-7 * y[0] * y[1], 4e-7 * y[0] * y[1] - 0.1 * y[1]], [1e6, 10], 150),
    "S I",
    ["S_t = -4e-7*S*I", "I_t = 4e-7*S*I - 0.1*I"],
    "S = 1e6 at t = 0; I = 10 at t = 0",
    {"t": [0, 150]},
)
case(
    "van-der-pol",
    lambda t: ode(lambda t, y: [y[1], 5 * (1 - y[0] ** 2) * y[1] - y[0]], [2, 0], 20)(t)[:1],
    "y",
    ["y_tt = 5*(1 - y^2)*y_t - y"],
    "y = 2 at t = 0; y_t = 0 at t = 0",
    {"t": [0, 20]},
)
case(
    "logistic",
    lambda t: [1 / (1 + 999 * exp(-t))],
    "n",
    ["n_t = n*(1 - n)"],
    "n = 1e-3 at t = 0",
    {"t": [0, 20]},
)
case(
    "outflow-layer",
    lambda x: [x - exp((x - 1) / 1e-5)],
    "u",
    ["u_x - 1e-5*u_xx = 1"],
    "u = 0 at x = 0; u = 0 at x = 1",
    {"x": [0, 1]},
)
case(
    "two-layers",
    lambda x: [1 - exp(-1e3 * x) - exp(1e3 * (x - 1))],
    "u",
    ["u - 1e-6*u_xx = 1"],
    "u = 0 at x = 0; u = 0 at x = 1",
    {"x": [0, 1]},
)
case(
    "quench",
    lambda x, t: [300 + 50 * special.erfc(x / np.sqrt(4e-6 * t + 1e-300))],
    "T",
    ["T_t = 1e-6*T_xx"],
    "T = 300 at t = 0; T = 350 at x = 0; T = 300 at x = 0.1",
    {"x": [0, 0.1], "t": [0, 200]},
)
case(
    "well",
    lambda r, t: [-788 / (4 * pi * 462) * special.exp1(r**2 * 2.5e-5 / (4 * 66 * t + 1e-300))],
    "h",
    ["2.5e-5*h_t = 66*(h_rr + h_r/r)"],
    "h = 0 at t = 0; 2*pi*r*462*h_r = 788 at r = 0.2; h = 0 at r = 2e4",
    {"r": [0.2, 2e4], "t": [0, 0.6]},
)
_ODD = np.arange(1, 2000, 2)[:, None] * pi
case(
    "hot-edge",
    lambda x, y: [
        (4 / _ODD * sin(_ODD * x) * (exp(_ODD * (y - 1)) - exp(-_ODD * (y + 1))) / (1 - exp(-2 * _ODD))).sum(
            axis=0
        )
    ],
    "T",
    ["T_xx + T_yy = 0"],
    "T = 0 at x = 0; T = 0 at x = 1; T = 0 at y = 0; T = 1 at y = 1",
    {"x": [0, 1], "y": [0, 1]},
)
case(
    "cooling-slab",
    lambda x, t: [(4 / _ODD * sin(_ODD * x) * exp(-(_ODD**2) * t)).sum(axis=0)],
    "T",
    ["T_t = T_xx"],
    "T = 1 at t = 0; T = 0 at x = 0; T = 0 at x = 1",
    {"x": [0, 1], "t": [0, 0.3]},
)
case(
    "top-hat",
    lambda x, t: [(special.erf((1 - x) / np.sqrt(4 * t)) + special.erf((1 + x) / np.sqrt(4 * t))) / 2],
    "c",
    ["c_t = c_xx"],
    "c = where(abs(x) < 1, 1, 0) at t = 0; c = 0 at x = -6; c = 0 at x = 6",
    {"x": [-6, 6], "t": [0, 0.5]},
)
case(
    "channel",
    lambda x, y: [4 * y * (1 - y), 0 * x, 0.4 * (3 - x)],
    "u v p",
    [
        "u*u_x + v*u_y = -p_x + 0.05*(u_xx + u_yy)",
        "u*v_x + v*v_y = -p_y + 0.05*(v_xx + v_yy)",
        "u_x + v_y = 0",
    ],
    "u = 4*y*(1 - y) at x = 0; v = 0 at x = 0; u = 0 at y = 0; v = 0 at y = 0; u = 0 at y = 1; "
    "v = 0 at y = 1; p = 0 at x = 3; v = 0 at x = 3",
    {"x": [0, 3], "y": [0, 1]},
)
case(
    "cylinder",
    lambda r, t: [special.j0(2.404825557695773 * r) * exp(-0.2 * 2.404825557695773**2 * t)],
    "T",
    ["T_t = 0.2*(T_rr + T_r/r)"],
    "T = 1 - z + z^2/4 - z^3/36 + z^4/576 - z^5/14400 + z^6/518400 - z^7/25401600 at t = 0; T = 0 at r = 1",
    {"r": [0, 1], "t": [0, 1]},
    define={"z": "(2.404825557695773*r)^2/4"},
)
case(
    "advection",
    lambda x, t: [exp(sin(x - 10 * t))],
    "u",
    ["u_t + 10*u_x = 0"],
    "u = exp(sin(x)) at t = 0",
    {"x": [0, "2*pi"], "t": [0, 1]},
    periodic=["x"],
)
case(
    "soliton",
    lambda x, t: [2 / np.cosh(x - 4 * t + 4) ** 2],
    "u",
    ["u_t + 6*u*u_x + u_xxx = 0"],
    "u = 2*sech(x + 4)^2 at t = 0",
    {"x": [-12, 12], "t": [0, 2]},
    periodic=["x"],
)
case(
    "plate",
    lambda x, y, t: [293 + 0.01 * sin(pi * x / 30) * sin(pi * y / 20) * exp(-13 * pi**2 * t / 3600)],
    "T",
    ["T_t = T_xx + T_yy"],
    "T = 293 + 0.01*sin(pi*x/30)*sin(pi*y/20) at t = 0; T = 293 at x = 0; T = 293 at x = 30; "
    "T = 293 at y = 0; T = 293 at y = 20",
    {"x": [0, 30], "y": [0, 20], "t": [0, 60]},
)
case(
    "vortex",
    lambda x, y, t: [
        sin(x) * cos(y) * exp(-0.2 * t),
        -cos(x) * sin(y) * exp(-0.2 * t),
        (cos(2 * x) + cos(2 * y)) / 4 * exp(-0.4 * t),
    ],
    "u v p",
    [
        "u_t + u*u_x + v*u_y = -p_x + 0.1*(u_xx + u_yy)",
        "v_t + u*v_x + v*v_y = -p_y + 0.1*(v_xx + v_yy)",
        "u_x + v_y = 0",
    ],
    "u = sin(x)*cos(y) at t = 0; v = -cos(x)*sin(y) at t = 0",
    {"x": [0, "2*pi"], "y": [0, "2*pi"], "t": [0, 2.5]},
    periodic=["x", "y"],
)
case(
    "switched-source",
    lambda t: [np.where(t < 5, 1 - exp(-t), (1 - exp(-5)) * exp(5 - t))],
    "c",
    ["c_t = where(t < 5, 1, 0) - c"],
    "c = 0 at t = 0",
    {"t": [0, 12]},
)
case(
    "draining", lambda t: [(2 - 0.05 * t) ** 2], "h", ["h_t = -0.1*sqrt(h)"], "h = 4 at t = 0", {"t": [0, 35]}
)

# These ask more of the solver than of a network, so only the solver's benchmark has them.
NETWORK_CASES = list(CASES)
_WAVE = 20 - np.sqrt(400 + 4 * pi**2)
case(
    "kovasznay",
    lambda x, y: [
        1 - exp(_WAVE * x) * cos(2 * pi * y),
        _WAVE / (2 * pi) * exp(_WAVE * x) * sin(2 * pi * y),
        (np.sinh(_WAVE * 1.5) * exp(_WAVE * 0.5) / (1.5 * _WAVE) - exp(2 * _WAVE * x)) / 2,
    ],
    "u v p",
    ["u*u_x + v*u_y = -p_x + (u_xx + u_yy)/40", "u*v_x + v*v_y = -p_y + (v_xx + v_yy)/40", "u_x + v_y = 0"],
    "; ".join(
        f"{f} = {f.upper()} at {at}" for f in "uv" for at in ("x = -0.5", "x = 1", "y = -0.5", "y = 1.5")
    ),
    {"x": [-0.5, 1], "y": [-0.5, 1.5]},
    constants={"k": _WAVE},
    define={"U": "1 - exp(k*x)*cos(2*pi*y)", "V": "k/(2*pi)*exp(k*x)*sin(2*pi*y)"},
)
case(
    "starting-channel",
    lambda x, y, t: [sin(pi * y) * exp(-0.1 * pi**2 * t), 0 * x, 0 * x],
    "u v p",
    [
        "u_t + u*u_x + v*u_y = -p_x + 0.1*(u_xx + u_yy)",
        "v_t + u*v_x + v*v_y = -p_y + 0.1*(v_xx + v_yy)",
        "u_x + v_y = 0",
    ],
    "u = sin(pi*y) at t = 0; v = 0 at t = 0; u = 0 at y = 0; v = 0 at y = 0; u = 0 at y = 1; v = 0 at y = 1",
    {"x": [0, 2], "y": [0, 1], "t": [0, 1]},
    periodic=["x"],
)
case(
    "cube",
    lambda x, y, z, t: [sin(pi * x) * cos(pi * y) * sin(2 * pi * z) * exp(-0.6 * pi**2 * t)],
    "T",
    ["T_t = 0.1*(T_xx + T_yy + T_zz)"],
    "T = sin(pi*x)*cos(pi*y)*sin(2*pi*z) at t = 0; T = 0 at x = 0; T = 0 at x = 1; T_y = 0 at y = 0; "
    "T_y = 0 at y = 1; T = 0 at z = 0; T = 0 at z = 1",
    {"x": [0, 1], "y": [0, 1], "z": [0, 1], "t": [0, 0.5]},
)
case(
    "bent-plate",
    lambda x, y: [sin(pi * x) * sin(pi * y)],
    "w",
    ["w_xxxx + 2*w_xxyy + w_yyyy = 4*pi^4*sin(pi*x)*sin(pi*y)"],
    "; ".join(f"{w} = 0 at {c} = {end}" for c in "xy" for w in ("w", f"w_{c}{c}") for end in (0, 1)),
    {"x": [0, 1], "y": [0, 1]},
)
case(
    "clamped-in-two-fields",
    lambda x: [x**2 * (1 - x) ** 2, 2 - 12 * x + 12 * x**2],
    "w M",
    ["M_xx = 24", "w_xx = M"],
    "w = 0 at x = 0; w_x = 0 at x = 0; w = 0 at x = 1; w_x = 0 at x = 1",
    {"x": [0, 1]},
)
case(
    "acoustics",
    lambda x, t: [cos(pi * x) * cos(pi * t), sin(pi * x) * sin(pi * t)],
    "p u",
    ["p_t + u_x = 0", "u_t + p_x = 0"],
    "p = cos(pi*x) at t = 0; u = 0 at t = 0; u = 0 at x = 0; u = 0 at x = 1",
    {"x": [0, 1], "t": [0, 4]},
)
case(
    "heat-and-flux",
    lambda x, t: [cos(x) * exp(-t), sin(x) * exp(-t)],
    "T q",
    ["T_t = -q_x", "q = -T_x"],
    "T = cos(x) at t = 0; q = 0 at x = 0; T = cos(1)*exp(-t) at x = 1",
    {"x": [0, 1], "t": [0, 1]},
)
case(
    "darcy",
    lambda x, y: [exp(x) * sin(y), -exp(x) * sin(y), -exp(x) * cos(y)],
    "h u v",
    ["u = -h_x", "v = -h_y", "u_x + v_y = 0"],
    "h = sin(y) at x = 0; h = exp(1)*sin(y) at x = 1; h = 0 at y = 0; v = -exp(x)*cos(1) at y = 1",
    {"x": [0, 1], "y": [0, 1]},
)
case(
    "inflow",
    lambda x, t: [sin(5 * (t - x)) * exp(-x)],
    "c",
    ["c_t + c_x = -c"],
    "c = -sin(5*x)*exp(-x) at t = 0; c = sin(5*t) at x = 0",
    {"x": [0, 2], "t": [0, 3]},
)
case(
    "daily-wave",
    lambda z, t: [exp(-z) * cos(2 * t - z)],
    "T",
    ["T_t = T_zz"],
    "T = cos(2*t) at z = 0; T = 0 at z = 20",
    {"z": [0, 20], "t": [0, "pi"]},
    periodic=["t"],
)
case(
    "sphere",
    lambda r: [np.sinh(5 * r) / (r * np.sinh(5))],
    "c",
    ["diff(r^2*c_r, r)/r^2 = 25*c"],
    "c = 1 at r = 1",
    {"r": [0, 1]},
)
case(
    "stirred-end",
    lambda x, t: [exp(t + x)],
    "c",
    ["c_t = c_xx"],
    "c = exp(x) at t = 0; c_t = c_x at x = 0; c_x + c^2 = exp(t + 1) + exp(2*t + 2) at x = 1",
    {"x": [0, 1], "t": [0, 1]},
)
case(
    "half-heated",
    lambda x: [np.where(x < 0.5, 3 * x / 8 - x**2 / 2, (1 - x) / 8)],
    "T",
    ["T_xx = -where(x < 0.5, 1, 0)"],
    "T = 0 at x = 0; T = 0 at x = 1",
    {"x": [0, 1]},
)
case(
    "brief-dose",
    lambda t: [np.sqrt(pi) / 200 * exp(6.3 - t + 1 / 40000) * special.erfc(100 * (6.3 - t) + 1 / 200)],
    "c",
    ["c_t = exp(-((t - 6.3)/0.01)^2) - c"],
    "c = 0 at t = 0",
    {"t": [0, 10]},
)
case(
    "square-root",
    lambda x: [np.sqrt(x * (1 - x) + 0.01)],
    "h",
    ["diff(h*h_x, x) = -1"],
    "h = 0.1 at x = 0; h = 0.1 at x = 1",
    {"x": [0, 1]},
)
case(
    "spreading-mound",
    lambda x, t: [np.maximum(t ** (-1 / 3) * (1 - x**2 / (6 * t ** (2 / 3))), 0)],
    "h",
    ["h_t = diff(h*h_x, x)"],
    "h = max(1 - x^2/6, 0) at t = 1; h = 0 at x = -6; h = 0 at x = 6",
    {"x": [-6, 6], "t": [1, 4]},
)
case(
    "box-flow",
    lambda x, y, t: [
        sin(x) * cos(y) * exp(-0.2 * t),
        -cos(x) * sin(y) * exp(-0.2 * t),
        (cos(2 * x) + cos(2 * y)) / 4 * exp(-0.4 * t),
    ],
    "u v p",
    CASES["vortex"][0]["equations"],
    "u = sin(x)*cos(y) at t = 0; v = -cos(x)*sin(y) at t = 0; u = 0 at x = 0; u = 0 at x = pi; "
    "v = 0 at y = 0; "
    "v = 0 at y = pi; v_x = 0 at x = 0; v_x = 0 at x = pi; u_y = 0 at y = 0; u_y = 0 at y = pi",
    {"x": [0, "pi"], "y": [0, "pi"], "t": [0, 2]},
)
case(
    "stressed-block",
    lambda x, y: [x * y, x**2, 3 * y + 0 * x, y + 0 * x, 3 * x],
    "u v sxx syy sxy",
    ["sxx = 3*u_x + v_y", "syy = u_x + 3*v_y", "sxy = u_y + v_x", "sxx_x + sxy_y = 0", "sxy_x + syy_y = 4"],
    "u = 0 at x = 0; v = 0 at x = 0; sxx = 3*y at x = 2; sxy = 6 at x = 2; sxy = 3*x at y = 0; "
    "syy = 0 at y = 0; sxy = 3*x at y = 1; syy = 1 at y = 1",
    {"x": [0, 2], "y": [0, 1]},
)
