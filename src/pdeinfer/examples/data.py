"""The examples' true fields, and noisy samples of them."""

from collections.abc import Callable

import numpy as np


def cole_hopf(x: np.ndarray, t: np.ndarray, nu: float) -> np.ndarray:
    """Burgers' equation from u = -sin(pi x), by Gauss-Hermite quadrature of the Cole-Hopf transform."""
    nodes, weights = np.polynomial.hermite.hermgauss(200)
    y = np.asarray(x)[:, None] - np.sqrt(4 * nu * np.asarray(t))[:, None] * nodes
    exponent = -np.cos(np.pi * y) / (2 * np.pi * nu) + np.log(weights)
    kernel = np.exp(exponent - exponent.max(axis=1, keepdims=True))
    return -(np.sin(np.pi * y) * kernel).sum(axis=1) / kernel.sum(axis=1)


def wall_and_wake(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The log law with Coles' wake, in a layer that thickens slowly downstream."""
    u_tau, kappa, thickness = 0.027, 0.41, 0.1 * (1 + 0.2 * x)
    return u_tau * ((np.log(y * u_tau / 1e-6) + 0.3 * np.sin(np.pi / 2 * y / thickness) ** 2) / kappa + 4.8)


def fin(x: np.ndarray) -> np.ndarray:
    """The fin's temperature, where the air takes heat 2.5 times as fast as its problem file says."""
    decay = np.sqrt(4 * 25 / (200 * 0.01))
    return 20 + 60 * np.cosh(decay * (0.3 - x)) / np.cosh(decay * 0.3)


def infected(t: np.ndarray) -> np.ndarray:
    from scipy.integrate import solve_ivp

    def rates(_: float, state: np.ndarray) -> list[float]:
        infections = 4e-7 * state[0] * state[1]
        return [-infections, infections - 0.1 * state[1]]

    return solve_ivp(rates, (0, 100), [1e6, 25], dense_output=True, rtol=1e-9).sol(t)[1]


def kovasznay(x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    """Water at 4 mm/s behind a grid of 10 mm, which is a Reynolds number of 40."""
    speed, rate, phase = 0.004, 20 - np.sqrt(400 + 4 * np.pi**2), 2 * np.pi * y / 0.01
    decay = np.exp(rate * x / 0.01)
    return {
        "u": speed * (1 - decay * np.cos(phase)),
        "v": speed * rate / (2 * np.pi) * decay * np.sin(phase),
        "p": -1000 * speed**2 * decay**2 / 2,
    }


def _table(columns: dict[str, np.ndarray], separator: str = ",") -> str:
    rows = [separator.join(f"{value:.5g}" for value in row) for row in zip(*columns.values(), strict=True)]
    return "\n".join([separator.join(columns), *rows, ""])


def _wall() -> str:
    y = np.geomspace(0.002, 0.06, 28).round(5)
    u = (wall_and_wake(0 * y, y) + np.random.default_rng(0).normal(0, 0.002, len(y))).round(4)
    u[11] += 0.3
    return "Traverse 3;\n\n" + _table({"Height [mm]": 1e3 * y, "Velocity [cm/s]": 100 * u}, ";").replace(
        ".", ","
    )


def _piv() -> str:
    rng = np.random.default_rng(0)
    x, y = (line.ravel() for line in np.meshgrid(np.linspace(0, 0.012, 21), np.linspace(0, 0.015, 26)))
    vectors = np.array([kovasznay(x, y)[name] for name in "uv"]) + rng.normal(0, 5e-5, (2, len(x)))
    vectors[:, rng.choice(len(x), 12, replace=False)] = rng.uniform(-0.008, 0.008, (2, 12))
    is_masked = np.hypot(x - 0.008, y - 0.004) < 0.0016  # a reflection
    columns = {
        '"X mm"': 1e3 * x,
        '"Y mm"': 1e3 * y,
        '"U m/s"': vectors[0] * ~is_masked,
        '"V m/s"': vectors[1] * ~is_masked,
    }
    header, rows = _table(columns | {'"CHC"': np.where(is_masked, -2, 1)}, ", ").split("\n", 1)
    return f'TITLE="piv.vec" VARIABLES={header} ZONE I=21, J=26, F=POINT\n{rows}'


def _viscosity() -> str:
    rng = np.random.default_rng(0)
    x, t = rng.uniform(-1, 1, 1000), rng.uniform(0, 1, 1000)
    return _table({"x": x, "t": t, "u": cole_hopf(x, t, 0.01 / np.pi) + rng.normal(0, 0.05, 1000)})


def _outbreak() -> str:
    t = np.arange(20.0, 45)
    return _table({"t": t, "I": infected(t) + np.random.default_rng(0).normal(0, 8e3, len(t))})


def _burgers() -> str:
    rng = np.random.default_rng(0)
    x, t = rng.uniform(-1, 1, 50), rng.uniform(0, 2, 50)
    return _table({"x": x, "t": t, "u": cole_hopf(x, t, 0.12) + rng.normal(0, 0.05, 50)})


def _boundary_layer() -> str:
    rng = np.random.default_rng(0)
    x, y = np.repeat([0.02, 0.06, 0.09, 0.13, 0.17], 6), rng.uniform(0.002, 0.08, 30)
    return _table(
        {"x [mm]": 1e3 * x, "y [mm]": 1e3 * y, "u [m/s]": wall_and_wake(x, y) + rng.normal(0, 0.002, 30)}
    )


def _fin() -> str:
    x = np.linspace(0.02, 0.16, 8)
    return _table({"x": x, "T": fin(x) + np.random.default_rng(0).normal(0, 0.5, 8)})


def dosed(t: np.ndarray, dose: float | np.ndarray, volume: float | np.ndarray) -> np.ndarray:
    since = np.asarray(t)[:, None] - [0, 12, 24, 36]
    return dose / volume * np.sum((since > 0) * np.exp(-0.12 * since), axis=1)


def dosing(seed: int = 0) -> str:
    subject, t = np.repeat(np.arange(12), 10), np.tile([1.0, 3, 7, 11, 14, 23, 27, 38, 46, 58], 12)
    levels = dosed(t, np.array([80, 100, 120, 150])[subject % 4], 20.0 + 3 * subject)
    noise = 0.1 * np.random.default_rng(seed).standard_normal(len(t))
    return _table({"experiment": subject + 1, "t": t, "C": levels * (1 + noise)})


def around_hole(
    rng: np.random.Generator, box: list[tuple[float, float]], radius: float, count: int
) -> np.ndarray:
    x, y = (rng.uniform(*ends, 2 * count) for ends in box)
    return np.array([x, y])[:, np.hypot(x, y) > 1.001 * radius][:, :count]


def cylinder(seed: int = 0) -> str:
    from pdeinfer.examples import elements

    x, y = around_hole(rng := np.random.default_rng(seed), [(-2, 4), (-2, 2)], 0.5, 200)
    truth = elements.cylinder()(x, y)
    return _table({"x": x, "y": y, **{name: truth[name] + rng.normal(0, 0.005, len(x)) for name in "uv"}})


def plate(seed: int = 0) -> str:
    from pdeinfer.examples import elements

    x, y = around_hole(rng := np.random.default_rng(seed), [(-0.05, 0.05), (-0.03, 0.03)], 0.01, 200)
    moved = {
        f"{name} [um]": 1e6 * own + rng.normal(0, 0.05, len(x))
        for name, own in elements.plate()(x, y).items()
    }
    columns = {"x [mm]": 1e3 * x, "y [mm]": 1e3 * y, **moved, "load [kN]": np.nan * x}
    return _table(columns).replace("nan", "") + f"40,,,,{rng.normal(6, 0.01):.4f}\n"


def conductivity(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Its logarithm is a random field with a correlation length of 0.2, and a standard deviation of 0.7."""
    rng = np.random.default_rng(1)
    rates, phases = rng.normal(0, 5, (2, 60)), rng.uniform(0, 2 * np.pi, 60)
    return np.exp(0.7 * np.cos(np.stack([x, y], axis=-1) @ rates + phases).sum(axis=-1) / np.sqrt(30))


def _aquifer() -> str:
    from pdeinfer.examples import elements

    x, y = (rng := np.random.default_rng(0)).random((2, 400))
    return _table({"x": x, "y": y, "h": elements.aquifer(conductivity)(x, y)["h"] + rng.normal(0, 4e-4, 400)})


def _plume() -> str:
    x, t = (rng := np.random.default_rng(0)).uniform([0, 0], [8, 6], (60, 2)).T
    c = np.exp(-((x - 2 - 0.5 * t) ** 2) / (0.2 + 0.08 * t)) / np.sqrt(1 + 0.4 * t)
    return _table({"x": x, "t": t, "c": c + rng.normal(0, 0.01, len(x))})


def _enzyme() -> str:
    from scipy.special import lambertw

    t = np.arange(1.0, 13)
    substrate = 2 * lambertw(2.5 * np.exp((5 - t) / 2)).real
    return _table({"t": t, "S": substrate + np.random.default_rng(0).normal(0, 0.15, len(t))})


def _vortex() -> str:
    x, y, t = (rng := np.random.default_rng(0)).uniform(0, [2 * np.pi, 2 * np.pi, 2.5], (200, 3)).T
    u, v = np.exp(-0.2 * t) * [np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)] + rng.normal(0, 0.05, (2, 200))
    return _table({"x": x, "y": y, "t": t, "u": u, "v": v})


MAKERS: dict[str, Callable[[], str]] = {
    "burgers": _burgers,
    "boundary-layer": _boundary_layer,
    "fin": _fin,
    "viscosity": _viscosity,
    "outbreak": _outbreak,
    "wall": _wall,
    "piv": _piv,
    "dosing": dosing,
    "plate": plate,
    "cylinder": cylinder,
    "aquifer": _aquifer,
    "plume": _plume,
    "enzyme": _enzyme,
    "vortex": _vortex,
}
