"""Kinds of equation, each as -div(flux) + source = 0 in scaled variables.

A family takes the fields `w`, the constants `k` and a function `d` that differentiates. It gives the flux
and the source of each equation. An equation with no flux has no conditions.
"""

from collections.abc import Callable
from typing import NamedTuple

import sympy


class Family(NamedTuple):
    terms: Callable
    constants: dict  # the range of each
    fields: str = "u"  # or "vector", or "flow"
    time_order: int = 0


def _gradient(u, d):
    return [d(u, axis) for axis in d.space]


def _scaled(factor, vector):
    return [factor * component for component in vector]


def _dot(first, second):
    return sum(a * b for a, b in zip(first, second, strict=True))


def graded(w, k, d):
    return [(_scaled(1 + k["a"] * d.s[0] ** 2, _gradient(w[0], d)), k["b"] * w[0])]


def anisotropic(w, k, d):
    gradient = _gradient(w[0], d)
    return [([k["a"] * gradient[0] + gradient[1] / 3, gradient[0] / 3 + gradient[1], *gradient[2:]], 0)]


def nonlinear_diffusion(w, k, d):
    return [(_scaled(sympy.exp(k["a"] * w[0]), _gradient(w[0], d)), 0)]


def reaction(w, k, d):
    return [(_gradient(w[0], d), k["a"] * w[0] ** 3 + k["b"] * w[0])]


def minimal_surface(w, k, d):
    gradient = _gradient(w[0], d)
    return [(_scaled(1 / sympy.sqrt(1 + k["a"] * _dot(gradient, gradient)), gradient), w[0])]


def advection(w, k, d):
    gradient = _gradient(w[0], d)
    return [(_scaled(k["a"], gradient), k["b"] * gradient[0] + (d.s[0] - 0.5) * gradient[1] + w[0])]


def helmholtz(w, k, d):
    return [(_gradient(w[0], d), -(k["a"] ** 2) * w[0])]


def heat(w, k, d):
    return [(_scaled(k["a"], _gradient(w[0], d)), d(w[0], "t") + k["b"] * w[0])]


def fisher(w, k, d):
    return [(_scaled(k["a"], _gradient(w[0], d)), d(w[0], "t") - k["b"] * w[0] * (1 - w[0]))]


def wave(w, k, d):
    return [(_scaled(k["a"] ** 2, _gradient(w[0], d)), d(d(w[0], "t"), "t") + k["b"] * d(w[0], "t"))]


def exchange(w, k, d):
    u, v = w
    rate = k["b"] * (u - v) + u * v / 4
    return [(_gradient(u, d), rate + u), (_scaled(k["a"], _gradient(v, d)), v - rate)]


def _stresses(velocity, viscosity, pressure, d):
    gradients = [_gradient(component, d) for component in velocity]
    axes = range(len(velocity))
    return [
        [viscosity * (gradients[i][j] + gradients[j][i]) - pressure * int(i == j) for j in axes] for i in axes
    ]


def _divergence(vector, d):
    return sum(d(component, axis) for component, axis in zip(vector, d.space, strict=True))


def elasticity(w, k, d):
    return [(row, 0) for row in _stresses(w, k["a"], -k["b"] * _divergence(w, d), d)]


def stokes(w, k, d):
    *velocity, pressure = w
    rows = zip(_stresses(velocity, k["a"], pressure, d), velocity, strict=True)
    return [*((row, k["b"] * u) for row, u in rows), (None, _divergence(velocity, d))]


def navier_stokes(w, k, d):
    *velocity, pressure = w
    rows = zip(_stresses(velocity, k["a"], pressure, d), velocity, strict=True)
    return [*((row, _dot(velocity, _gradient(u, d))) for row, u in rows), (None, _divergence(velocity, d))]


FAMILIES = {
    "graded diffusion": Family(graded, {"a": (0.5, 30), "b": (1, 100)}),
    "anisotropic": Family(anisotropic, {"a": (0.3, 30)}),
    "nonlinear diffusion": Family(nonlinear_diffusion, {"a": (0.3, 2)}),
    "elasticity": Family(elasticity, {"a": (0.3, 3), "b": (0.3, 100)}, "vector"),
    "reaction": Family(reaction, {"a": (3, 300), "b": (1, 30)}),
    "minimal surface": Family(minimal_surface, {"a": (0.01, 0.2)}),
    "advection": Family(advection, {"a": (1e-3, 0.1), "b": (0.5, 2)}),
    "Stokes": Family(stokes, {"a": (0.1, 10), "b": (1, 100)}, "flow"),
    "Helmholtz": Family(helmholtz, {"a": (1, 6)}),
    "heat": Family(heat, {"a": (0.01, 1), "b": (0.3, 3)}, time_order=1),
    "Fisher": Family(fisher, {"a": (0.03, 1), "b": (0.3, 3)}, time_order=1),
    "Navier-Stokes": Family(navier_stokes, {"a": (0.03, 1)}, "flow"),
    "wave": Family(wave, {"a": (0.3, 2), "b": (0.3, 3)}, time_order=2),
    "exchange": Family(exchange, {"a": (0.1, 10), "b": (1, 100)}, "uv"),
    "layers": Family(graded, {"a": (0.01, 0.1), "b": (1, 10)}),
    "elasticity again": Family(elasticity, {"a": (0.3, 3), "b": (0.3, 3)}, "vector"),
}
