"""A steady state, with its sensitivities."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from pdeinfer.backends.unstructured.discretisation.coefficients import State
from pdeinfer.backends.unstructured.discretisation.linear.inverse import Inverse
from pdeinfer.backends.unstructured.options import SOLVES
from pdeinfer.backends.unstructured.solving.newton import Newton
from pdeinfer.backends.unstructured.solving.sizes import coupling, field_sizes
from pdeinfer.backends.unstructured.solving.system import System
from pdeinfer.budget import Budget
from pdeinfer.errors import Failure, SolveFailed

_FACTORISATIONS_PER_CORRECTOR = 8


class SteadyState:
    """One solve. Its methods raise `SolveFailed`."""

    def __init__(self, system: System, values: Mapping[str, float], patience: int) -> None:
        self._system = system
        self._values = values
        self._budget = Budget(patience * SOLVES.first_factorisations)
        self._jacobian: sparse.csr_array  # the latest
        self.coupling = np.zeros((len(system.space.fields),) * 2)

    def solve(
        self, start: np.ndarray, names: Sequence[str], velocities: Mapping[str, np.ndarray]
    ) -> np.ndarray:
        """The coefficients, and then their derivatives by these unknowns: [columns, coefficients]."""
        forms = self._system.forms
        inverse = self._factorise(start) if forms.integrands.is_linear else None
        point = -inverse(forms.loads(self._state(start))) if inverse else self._by_homotopy(start)
        self._check_balance(point)
        if not names:
            return point[None]
        inverse = inverse or self._factorise(point)
        return np.vstack([point, -inverse(forms.by_unknowns(self._state(point), names, velocities))])

    def _by_homotopy(self, start: np.ndarray) -> np.ndarray:
        """Follow R(u) = (1 - s) R(start) from s = 0 to 1, in one step if Newton's method manages that.

        From rest, it turns up the loads and the inflow by degrees.
        """
        first_residual = self._residual(start)
        point, reached, step = start, 0.0, 1.0
        while reached < 1:
            if self._budget.is_exhausted:
                raise SolveFailed(Failure.OVER_BUDGET)
            if step < SOLVES.least_homotopy_step:
                raise SolveFailed(Failure.NO_SOLUTION)
            goal = min(reached + step, 1.0)
            newton = self._corrector((1 - goal) * first_residual)
            root = newton.solve(point, None, SOLVES.newton_tolerance if goal == 1 else SOLVES.path_tolerance)
            if root:
                point, reached, step = root.point, goal, 2 * step
            else:
                step = (goal - reached) / 4
        return point

    def _corrector(self, remainder: np.ndarray) -> Newton:
        def residual(point: np.ndarray) -> np.ndarray:
            return self._residual(point) - remainder

        return Newton(residual, self._factorise, self._length, _FACTORISATIONS_PER_CORRECTOR)

    def _state(self, point: np.ndarray) -> State:
        return State(self._values, 0.0, [point])

    def _residual(self, point: np.ndarray) -> np.ndarray:
        return self._system.forms.residual(self._state(point))

    def _factorise(self, point: np.ndarray) -> Inverse:
        self._budget.spend()
        (self._jacobian,) = jacobians = self._system.forms.jacobians(self._state(point))
        self.coupling = coupling(jacobians, 1.0, self._system)
        return self._system.inverse(jacobians)

    def _length(self, correction: np.ndarray, point: np.ndarray) -> float:
        system = self._system
        sizes = field_sizes(*system.extremes(point), self.coupling)
        return float(np.max((system.norms(correction) / sizes)[system.controlled]))

    def _check_balance(self, point: np.ndarray) -> None:
        """Where only fluxes are given, they must balance the sources, or nothing is steady."""
        modes = self._system.modes
        if not len(modes):
            return
        # The loads on a constraint come through the penalty on the other fields.
        is_constraint = self._jacobian.diagonal() == 0
        loads = np.abs(self._residual(0 * point)) + is_constraint * (abs(self._jacobian) @ np.abs(point))
        if np.any(np.abs(modes @ self._residual(point)) > SOLVES.max_imbalance * np.abs(modes) @ loads):
            raise SolveFailed(Failure.NO_SOLUTION)
