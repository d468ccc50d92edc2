"""The Levenberg-Marquardt method for the weights of a network, with a choice of linear solver.

With the residual r, its Jacobian J and the damping λ, a step is -(JᵀJ + λI)⁻¹ Jᵀr. The damping grows until
the step lowers the residual, and then falls for the next step. `normal_equations` has the solvers.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from pdeinfer import deadline


class LeastSquares(Protocol):
    def residual(self, weights: np.ndarray) -> np.ndarray: ...


class LinearSolver(Protocol):
    """The damped normal equations of an objective at some weights."""

    norm: float  # of the residual there
    least_damping: float  # under which rounding spoils the solution
    damping_factor: float  # by which the damping grows after a failure, and falls after a success
    max_trials: int

    def change(self, damping: float) -> np.ndarray | None:
        """The step, or None if there is none. Each call has a larger damping than the last."""


Objective = TypeVar("Objective", bound=LeastSquares)


class State(NamedTuple):
    weights: np.ndarray
    damping: float = 1.0
    norm: float = np.inf  # of the residual
    gain: float = 1.0  # the factor by which the last step lowered that norm
    steps: int = 0


def step(
    objective: Objective, state: State, solver: Callable[[Objective, np.ndarray], LinearSolver]
) -> State:
    """Take one step downhill. If there is none, the weights and the count of steps stay as they are."""
    linear = solver(objective, state.weights)
    damping = max(state.damping, linear.least_damping)
    for _ in range(linear.max_trials):
        deadline.check()
        change = linear.change(damping)
        if change is not None:
            weights = state.weights + change
            norm = float(np.linalg.norm(objective.residual(weights)))
            if norm < linear.norm:
                gain = linear.norm / norm if norm else np.inf
                return State(weights, damping / linear.damping_factor, norm, gain, state.steps + 1)
        damping *= linear.damping_factor
    return state._replace(norm=linear.norm, gain=1.0)


def descend(
    objective: Objective,
    state: State,
    solver: Callable[[Objective, np.ndarray], LinearSolver],
    steps: int,
    enough: float = 0.0,
    min_gain: float = 1.0,
) -> State:
    """Take up to `steps` steps. Stop when the norm is below `enough`, or a step gains at most `min_gain`."""
    for _ in range(steps):
        state = step(objective, state, solver)
        if state.gain <= min_gain or state.norm <= enough:
            break
    return state
