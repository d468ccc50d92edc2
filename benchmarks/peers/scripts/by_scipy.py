"""SciPy's `least_squares` around solvers that are written for the pumping test and for the pendulum."""

import numpy as np
import task
from scipy.integrate import solve_ivp
from scipy.linalg import eigh_tridiagonal
from scipy.optimize import least_squares


def pumped(points, k, storage):
    """Finite volumes in the logarithm of the radius, and exact in time."""
    edges = np.geomspace(*task.DOMAIN["r"], 201)
    radii, roots = np.sqrt(edges[1:] * edges[:-1]), np.sqrt(storage * np.diff(edges**2) / 2)
    conductance = k / np.log(edges[1] / edges[0])
    diagonal = conductance * np.r_[1, np.full(198, 2), 3] / roots**2
    rates, modes = eigh_tridiagonal(diagonal, -conductance / (roots[1:] * roots[:-1]), lapack_driver="stev")
    amplitudes = (
        np.expm1(-np.outer(points[:, 1], rates)) / rates * modes[0] * 788 / (2 * np.pi * 7 * roots[0])
    )
    heads = amplitudes @ modes.T / roots
    return np.array(
        [[np.interp(np.log(r), np.log(radii), h)] for r, h in zip(points[:, 0], heads, strict=True)]
    )


def swung(points, damping, pull):
    def rate(t, y):
        return y[1], -damping * y[1] - pull * np.sin(y[0])

    found = solve_ivp(rate, task.DOMAIN["t"], (2, 0), "DOP853", dense_output=True, rtol=1e-8, atol=1e-10)
    return found.sol(points[:, 0])[:1].T


solver = pumped if "r" in task.DOMAIN else swung
best = least_squares(
    lambda logs: (solver(task.DATA[:, : task.AXES], *np.exp(logs)) - task.DATA[:, task.AXES :]).ravel(),
    np.log(list(task.GUESSES.values())),
    diff_step=1e-5,
)
task.record(lambda points: solver(points, *np.exp(best.x)), np.exp(best.x))
