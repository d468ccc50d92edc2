"""Solutions computed without pdeinfer, for tests and benchmarks to compare with."""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.interpolate import RectBivariateSpline
from scipy.optimize import brentq


def burgers_with(extra, nu=0.05, amplitude=1.0, end=2.0):
    """u_t + u u_x = nu u_xx + extra(x, t, u, u_x) on [-1, 1], by Chebyshev collocation."""
    n = 160
    x = -np.cos(np.pi * np.arange(n + 1) / n)
    signs = np.r_[2, np.ones(n - 1), 2] * (-1.0) ** np.arange(n + 1)
    derivative = np.outer(signs, 1 / signs) / (x[:, None] - x + np.eye(n + 1))
    derivative -= np.diag(derivative.sum(axis=1))

    def rate(t, inner):
        u = np.r_[0, inner, 0]
        slope = derivative @ u
        return (nu * derivative @ slope - u * slope + extra(x, t, u, slope))[1:-1]

    times = np.linspace(0, end, 201)
    start = -amplitude * np.sin(np.pi * x[1:-1])
    inner = solve_ivp(rate, (0, end), start, "BDF", times, rtol=1e-8, atol=1e-10).y
    return RectBivariateSpline(x, times, np.pad(inner, ((1, 1), (0, 0)))).ev


def integrated(rate, start, end):
    """An initial value problem from t = 0, as a function of t."""
    return solve_ivp(rate, (0, end), start, "Radau", dense_output=True, rtol=1e-10, atol=1e-14).sol


def wall_profile(delta=0.1, u_tau=0.027, outer=0.67, nu=1e-6, slope=0.41):
    """The water tunnel's equation, integrated once by hand and then shot from the wall."""

    def shoot(stress):
        return integrated(lambda y, u: (stress - u_tau**2 * y / delta) / (nu + slope * y * u), [0.0], delta)

    return shoot(brentq(lambda stress: shoot(stress)(delta)[0] - outer, 5e-3, 2e-2, xtol=1e-12))
