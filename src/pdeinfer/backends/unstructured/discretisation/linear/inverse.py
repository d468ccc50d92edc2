"""Solve with the Jacobian. Right-hand sides and solutions are arrays of [..., coefficients]."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from pdeinfer.backends.unstructured.discretisation.linear.choice import ONCE, Use, solver
from pdeinfer.backends.unstructured.discretisation.linear.direct import Solver, rough_pivots
from pdeinfer.backends.unstructured.discretisation.space import Space
from pdeinfer.errors import Failure, SolveFailed

Inverse = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class MatrixInverse:
    _solve: Solver

    def __call__(self, right_sides: np.ndarray) -> np.ndarray:
        return self._solve_rows(right_sides, False)

    def transposed(self, right_sides: np.ndarray) -> np.ndarray:
        """Apply the transpose of this inverse, with no complex conjugate."""
        return self._solve_rows(right_sides, True)

    def _solve_rows(self, right_sides: np.ndarray, transpose: bool) -> np.ndarray:
        columns = right_sides.reshape(-1, right_sides.shape[-1]).T
        return self._solve(columns, transpose).T.reshape(right_sides.shape)


def inverse(matrix: sparse.csr_array, space: Space, modes: np.ndarray, use: Use = ONCE) -> MatrixInverse:
    """Of a real or complex matrix whose null space has the basis `modes`. Both may raise `SolveFailed`."""
    if not np.isfinite(matrix.data).all():
        raise SolveFailed(Failure.NOT_FINITE)
    return MatrixInverse(_bordered(matrix, space, modes, use) if len(modes) else solver(matrix, space, use))


def _bordered(matrix: sparse.csr_array, space: Space, modes: np.ndarray, use: Use) -> Solver:
    """Solve A x + M Z m = b for the x that is orthogonal to the modes Z, in the inner product of the mass M.

    A dense border would spoil the factors. So a few coefficients are pinned to zero, and the multipliers m
    are those that leave no force on the pins.
    """
    loads = space.mass @ modes.T
    pins = linalg.qr(modes, mode="r", pivoting=True)[1][: len(modes)].astype(matrix.indices.dtype)
    springs = sparse.csr_array((rough_pivots(matrix)[pins], (pins, pins)), matrix.shape)
    solve_pinned = solver(matrix + springs, space, use)
    responses = solve_pinned(loads.astype(matrix.dtype), False)

    def solve(right_sides: np.ndarray, transpose: bool) -> np.ndarray:
        if transpose:
            balanced = right_sides - loads @ np.linalg.solve(modes @ loads, modes @ right_sides)
            forces = np.linalg.solve(responses[pins].T, responses.T @ balanced)
            balanced = balanced.astype(forces.dtype)
            balanced[pins] -= forces
            return solve_pinned(balanced, True)
        solutions = solve_pinned(right_sides, False)
        solutions -= responses @ np.linalg.solve(responses[pins], solutions[pins])
        return solutions - modes.T @ np.linalg.solve(modes @ loads, loads.T @ solutions)

    return solve
