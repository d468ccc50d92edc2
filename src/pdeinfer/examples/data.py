"""The examples' true fields, and noisy samples of them."""

from collections.abc import Callable

import numpy as np

Columns = dict[str, np.ndarray]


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


def _viscosity() -> Columns:
    rng = np.random.default_rng(0)
    x, t = rng.uniform(-1, 1, 1000), rng.uniform(0, 1, 1000)
    return {"x": x, "t": t, "u": cole_hopf(x, t, 0.01 / np.pi) + rng.normal(0, 0.05, 1000)}


def _outbreak() -> Columns:
    t = np.arange(20.0, 45)
    return {"t": t, "I": infected(t) + np.random.default_rng(0).normal(0, 8e3, len(t))}


def _burgers() -> Columns:
    rng = np.random.default_rng(0)
    x, t = rng.uniform(-1, 1, 50), rng.uniform(0, 2, 50)
    return {"x": x, "t": t, "u": cole_hopf(x, t, 0.12) + rng.normal(0, 0.05, 50)}


def _boundary_layer() -> Columns:
    rng = np.random.default_rng(0)
    x, y = np.repeat([0.02, 0.06, 0.09, 0.13, 0.17], 6), rng.uniform(0.002, 0.08, 30)
    return {"x [mm]": 1e3 * x, "y [mm]": 1e3 * y, "u [m/s]": wall_and_wake(x, y) + rng.normal(0, 0.002, 30)}


def _fin() -> Columns:
    x = np.linspace(0.02, 0.16, 8)
    return {"x": x, "T": fin(x) + np.random.default_rng(0).normal(0, 0.5, 8)}


MAKERS: dict[str, Callable[[], Columns]] = {
    "burgers": _burgers,
    "boundary-layer": _boundary_layer,
    "fin": _fin,
    "viscosity": _viscosity,
    "outbreak": _outbreak,
}
