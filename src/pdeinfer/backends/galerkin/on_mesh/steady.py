"""The steady state on one mesh, by damped Newton iterations from several starts."""

from collections.abc import Iterator, Sequence

import numpy as np

from pdeinfer.backends.common.radau import Step
from pdeinfer.backends.galerkin.on_mesh.newton import Newton
from pdeinfer.backends.galerkin.on_mesh.start import initial_state
from pdeinfer.backends.galerkin.options import STEPS
from pdeinfer.backends.galerkin.solution import Solution

# The values of `Ramps.blur` in the continuation. Zero comes twice, as each solve sets the widths anew.
_BLURS = (1.0, 0.1, 1e-2, 1e-3, 1e-4, 0.0, 0.0)


def steady(newton: Newton, names: Sequence[str], near: Solution | None) -> Solution | None:
    """Find the steady state and its sensitivities to the unknowns `names`, or None if every start fails."""
    for state, blurs in _starts(newton, names, near):
        step = Step.after(0.0, 1.0, state, 1)
        increments = _solve_by_continuation(newton, step, blurs)
        if increments is None or not newton.is_consistent(step, increments):
            continue
        coefficients = state[0, 0] + increments
        newton.sizes.add(coefficients)
        columns = np.concatenate([[coefficients], newton.sensitivities(step, increments, names)])
        newton.space.centre(columns)
        return Solution(newton.space, tuple(names), np.array([0.0, 1.0]), [columns], [newton.sizes.so_far])
    return None


def _starts(
    newton: Newton, names: Sequence[str], near: Solution | None
) -> Iterator[tuple[np.ndarray, Sequence[float]]]:
    """Yield each starting state with its continuation: the solution `near`, and then constant fields."""
    if near is not None:
        state = initial_state(newton, names, 0.0)
        state[0, 0] = newton.space.transferred(near.steps[0][0, 0], near.space)
        yield state, _BLURS[-2:]
    for level in STEPS.level_guesses:
        yield initial_state(newton, names, level), _BLURS


def _solve_by_continuation(newton: Newton, step: Step, blurs: Sequence[float]) -> np.ndarray | None:
    """Solve with ever narrower ramps, each time from the last solution. Without ramps, solve once."""
    if not newton.ramps:
        blurs = (0.0,)
    increments = np.zeros((1, newton.space.size))
    for blur in blurs:
        newton.ramps.blur = blur
        converged = newton.converge(step, increments, is_damped=True)
        if converged is None:
            return None
        increments = converged
    return increments
