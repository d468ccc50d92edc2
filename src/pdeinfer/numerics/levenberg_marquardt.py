"""Levenberg-Marquardt with geodesic acceleration (Transtrum and Sethna, arXiv:1201.5885).

A step costs one Jacobian, its symmetric product (rows x weights² operations) and, for each damping tried,
one Cholesky factor and two residuals.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import blas

from pdeinfer import deadline
from pdeinfer.numerics.normal_equations import normal_equations

_PROBE = 0.1  # share of the step at which the residual's curvature is measured
_MAX_BEND = 1.5  # largest accepted ratio of acceleration to velocity
_MAX_TRIALS = 16


class LeastSquares(Protocol):
    def residual(self, weights: np.ndarray) -> np.ndarray: ...

    def linearise(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residual and its Jacobian."""


class State(NamedTuple):
    weights: np.ndarray
    damping: float = 1.0
    norm: float = np.inf  # of the residual
    steps: int = 0


def step(objective: LeastSquares, state: State) -> State:
    """One step downhill. If there is none, the weights and the count of steps stay as they are."""
    residual, jacobian = objective.linearise(state.weights)
    norm = float(np.linalg.norm(residual))
    normal, gradient = normal_equations(jacobian), blas.dgemv(1.0, jacobian.T, residual)
    damping = max(state.damping, 1e-17 * normal.largest, 1e-30)
    for _ in range(_MAX_TRIALS):
        deadline.check()
        if solve := normal.inverse(damping):
            velocity = -solve(gradient)
            slope = (objective.residual(state.weights + _PROBE * velocity) - residual) / _PROBE
            bend = 2 / _PROBE * (slope - blas.dgemv(1.0, jacobian.T, velocity, trans=True))
            acceleration = -solve(blas.dgemv(1.0, jacobian.T, bend))
            # A jump in the residual spoils the acceleration at any damping, so fall back on the plain step.
            trusted = np.linalg.norm(acceleration) <= _MAX_BEND * np.linalg.norm(velocity)
            weights = state.weights + velocity + (acceleration / 2 if trusted else 0)
            if (new_norm := float(np.linalg.norm(objective.residual(weights)))) < norm:
                return State(weights, damping / 3, new_norm, state.steps + 1)
        damping *= 3
    return state._replace(norm=norm)


def descend(objective: LeastSquares, state: State, steps: int, enough: float = 0.0) -> State:
    """Take up to `steps` steps. Stop when the residual's norm is below `enough`, or cannot fall."""
    for _ in range(steps):
        before, state = state.steps, step(objective, state)
        if state.steps == before or state.norm <= enough:
            break
    return state
