"""Levenberg-Marquardt with geodesic acceleration (Transtrum and Sethna, arXiv:1201.5885).

A step costs one Jacobian, its symmetric product (rows x weights² operations) and, for each damping tried,
one Cholesky factor and two residuals.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import blas

from pdeinfer import deadline
from pdeinfer.numerics.normal_equations import Solve, normal_equations

_DIFFERENCE_STEP = 0.1  # for the residual's second derivative, as a fraction of the step
_MAX_ACCELERATION = 1.5  # relative to the velocity
_MAX_TRIALS = 16
_DAMPING_FACTOR = 3  # by which the damping falls after a success, and grows after a failure
_MIN_DAMPING = 1e-30
_MIN_RELATIVE_DAMPING = 1e-17  # relative to the largest entry of JᵀJ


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
    """Take one step downhill. If there is none, the weights and the count of steps stay as they are.

    With the damping λ, the step is v + a/2. The velocity is v = -(JᵀJ + λI)⁻¹ Jᵀr, and the acceleration a is
    the same with r replaced by its second derivative along v.
    """
    residual, jacobian = objective.linearise(state.weights)
    norm = float(np.linalg.norm(residual))
    normal = normal_equations(jacobian)
    gradient = blas.dgemv(1.0, jacobian.T, residual)

    def accelerated_weights(solve: Solve) -> np.ndarray:
        velocity = -solve(gradient)
        nearby_residual = objective.residual(state.weights + _DIFFERENCE_STEP * velocity)
        secant = (nearby_residual - residual) / _DIFFERENCE_STEP
        tangent = blas.dgemv(1.0, jacobian.T, velocity, trans=True)
        second_derivative = 2 / _DIFFERENCE_STEP * (secant - tangent)
        acceleration = -solve(blas.dgemv(1.0, jacobian.T, second_derivative))
        if np.linalg.norm(acceleration) <= _MAX_ACCELERATION * np.linalg.norm(velocity):
            return state.weights + velocity + acceleration / 2
        # A jump in the residual spoils the acceleration at any damping, so fall back on the plain step.
        return state.weights + velocity

    damping = max(state.damping, _MIN_RELATIVE_DAMPING * normal.largest_entry, _MIN_DAMPING)
    for _ in range(_MAX_TRIALS):
        deadline.check()
        solve = normal.inverse(damping)
        if solve is not None:
            weights = accelerated_weights(solve)
            new_norm = float(np.linalg.norm(objective.residual(weights)))
            if new_norm < norm:
                return State(weights, damping / _DAMPING_FACTOR, new_norm, state.steps + 1)
        damping *= _DAMPING_FACTOR
    return state._replace(norm=norm)


def descend(objective: LeastSquares, state: State, steps: int, enough: float = 0.0) -> State:
    """Take up to `steps` steps. Stop when the residual's norm is below `enough`, or cannot fall."""
    for _ in range(steps):
        steps_before = state.steps
        state = step(objective, state)
        if state.steps == steps_before or state.norm <= enough:
            break
    return state
