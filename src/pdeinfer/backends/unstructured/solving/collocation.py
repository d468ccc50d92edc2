"""One step of Radau IIA collocation with three stages: its equations, and those of its sensitivities."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy import sparse

from pdeinfer.backends.common.radau import Step, tableau
from pdeinfer.backends.unstructured.discretisation.coefficients import State
from pdeinfer.backends.unstructured.options import SOLVES
from pdeinfer.backends.unstructured.solving.newton import Newton, Root
from pdeinfer.backends.unstructured.solving.sizes import coupling
from pdeinfer.backends.unstructured.solving.system import System
from pdeinfer.errors import Failure, SolveFailed

STAGES = 3
_KEPT_FACTORS = 3
_FACTORISATIONS_PER_STEP = 2
_MANY_COLUMNS = 20  # of sensitivities, for which fresh factors cost less than one more correction
_LAST_CORRECTION = 1e-3  # of the sensitivities. What it leaves is smaller by the contraction.


class StageInverse:
    """The inverse of the Jacobian of all stages, if each had these matrices. It takes [..., stages, rows]."""

    def __init__(self, system: System, jacobians: Sequence[sparse.csr_array], length: float) -> None:
        self._stiffness = jacobians[0]
        rates = tableau(STAGES).eigenvalues / length
        self._is_real = rates.imag == 0
        self._inverses = [
            system.inverse(jacobians, rate if rate.imag else rate.real) for rate in rates.tolist()
        ]

    def __call__(self, residuals: np.ndarray) -> np.ndarray:
        scheme = tableau(STAGES)
        uncoupled = np.moveaxis(scheme.uncouple @ residuals, -2, 0)
        solutions = [
            inverse(part.real if is_real else part)
            for is_real, inverse, part in zip(self._is_real, self._inverses, uncoupled, strict=True)
        ]
        return (scheme.couple @ np.stack(solutions, axis=-2)).real

    def filtered(self, error: np.ndarray) -> np.ndarray:
        """An error without the parts that decay within the step (Hairer and Wanner, section IV.8)."""
        real_inverse = self._inverses[int(np.argmax(self._is_real))]
        return error - real_inverse(self._stiffness @ error)


class Collocation:
    """The steps of one solve. It keeps the factors of the last few lengths."""

    def __init__(self, system: System, values: Mapping[str, float]) -> None:
        self._system = system
        self._forms = system.forms
        self._values = values
        self._is_time_invariant = system.forms.integrands.is_time_invariant
        self._jacobians: list[sparse.csr_array] = []
        self._inverses: dict[float, StageInverse] = {}
        self.coupling = np.zeros((len(system.space.fields),) * 2)

    def solve(
        self,
        step: Step,
        guess: np.ndarray,
        length: Callable[[np.ndarray, np.ndarray], float],
        tolerance: float,
    ) -> Root | None:
        """The increments of the stages, or None if Newton's method fails. See `Newton` for `length`."""

        def residual(increments: np.ndarray) -> np.ndarray:
            return np.array([self._forms.residual(state) for state in self._states(step, increments)])

        def factorise(increments: np.ndarray) -> StageInverse:
            return self._factorise(step, increments)

        inverse = self._inverses.get(_rounded(step.length))
        if self._is_time_invariant:
            inverse = inverse or factorise(guess)
            return Root(guess - inverse(residual(guess)), inverse)
        return Newton(residual, factorise, length, _FACTORISATIONS_PER_STEP).solve(guess, inverse, tolerance)

    def sensitivities(
        self, step: Step, root: Root, names: Sequence[str], velocities: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """The derivatives of the increments, as [names, stages, coefficients]. Raises `SolveFailed`.

        The stages have Jacobians of their own, so the step's factors serve as a preconditioner.
        """
        increments = np.zeros((len(names), *root.point.shape))
        if not names:
            return increments
        states = self._states(step, root.point)
        loads = [self._forms.by_unknowns(state, names, velocities) for state in states]
        inverse = root.inverse
        by_stage = [self._jacobians] * STAGES
        if not self._is_time_invariant:
            by_stage = list(map(self._forms.jacobians, states))
            if len(names) > _MANY_COLUMNS:
                inverse = StageInverse(self._system, by_stage[1], step.length)
        for _ in range(SOLVES.max_corrections):
            residuals = np.stack(loads, axis=1)
            for order, derivatives in enumerate(step.derivatives(increments, slice(1, None))):
                for stage, jacobians in enumerate(by_stage):
                    residuals[:, stage] += (jacobians[order] @ derivatives[:, stage].T).T
            corrections = -inverse(residuals)
            increments += corrections
            sizes = np.linalg.norm(increments + step.histories[0][1:], axis=(1, 2))
            if self._is_time_invariant or np.all(
                np.linalg.norm(corrections, axis=(1, 2)) <= _LAST_CORRECTION * sizes
            ):
                return increments
        raise SolveFailed(Failure.OVER_BUDGET)

    def _states(self, step: Step, increments: np.ndarray) -> list[State]:
        by_stage = zip(*step.derivatives(increments, 0), strict=True)
        return [State(self._values, *pair) for pair in zip(step.times.tolist(), by_stage, strict=True)]

    def _factorise(self, step: Step, increments: np.ndarray) -> StageInverse:
        """With the Jacobians of the middle stage."""
        if not (self._jacobians and self._is_time_invariant):
            self._jacobians = self._forms.jacobians(self._states(step, increments)[1])
            duration = float(np.ptp(self._system.weak_form.problem.domain["t"]))
            self.coupling = coupling(self._jacobians, duration, self._system)
            self._inverses.clear()
        for oldest in list(self._inverses)[: 1 - _KEPT_FACTORS]:
            del self._inverses[oldest]
        inverse = self._inverses[_rounded(step.length)] = StageInverse(
            self._system, self._jacobians, step.length
        )
        return inverse


def _rounded(length: float) -> float:
    """Steps between evenly spaced stops differ by rounding error, and can share their factors."""
    return float(f"{length:.9e}")
