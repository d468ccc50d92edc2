"""Solve with the Jacobian. Right-hand sides and solutions are arrays of [..., coefficients]."""

from collections.abc import Callable
from dataclasses import dataclass

import ngsolve
import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from pdeinfer.backends.unstructured.discretisation.space import Space
from pdeinfer.errors import Failure, SolveFailed

Inverse = Callable[[np.ndarray], np.ndarray]
Solver = Callable[[np.ndarray, bool], np.ndarray]  # of columns, and of whether to take the transpose

_PERTURBATION = 1e-8  # of a zero pivot, as a share of its Schur complement
_REFINEMENTS = 2
_SYMMETRY = 1e-10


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


def inverse(matrix: sparse.csr_array, space: Space, modes: np.ndarray) -> MatrixInverse:
    """Factorise a real or complex matrix, whose null space has the basis `modes`. Raises `SolveFailed`."""
    if not np.isfinite(matrix.data).all():
        raise SolveFailed(Failure.NOT_FINITE)
    return MatrixInverse(_bordered(matrix, space, modes) if len(modes) else _regular(matrix, space))


def _bordered(matrix: sparse.csr_array, space: Space, modes: np.ndarray) -> Solver:
    """Solve A x + M Z m = b for the x that is orthogonal to the modes Z, in the inner product of the mass M.

    A dense border would spoil the factors. So a few coefficients are pinned to zero, and the multipliers m
    are those that leave no force on the pins.
    """
    loads = space.mass @ modes.T
    pins = linalg.qr(modes, mode="r", pivoting=True)[1][: len(modes)]
    diagonal = matrix.diagonal()
    stiffness = np.where(diagonal != 0, diagonal, _schur_diagonal(matrix))[pins]
    solve_pinned = _regular(matrix + sparse.csr_array((stiffness, (pins, pins)), matrix.shape), space)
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


def _regular(matrix: sparse.csr_array, space: Space) -> Solver:
    """Static pivoting: the zeros on a saddle point's diagonal are perturbed, and refinement undoes that."""
    is_zero = matrix.diagonal() == 0
    if not is_zero.any():
        return _factors(matrix, space)
    perturbation = sparse.diags_array(_PERTURBATION * is_zero * _schur_diagonal(matrix))
    solve_perturbed = _factors(matrix + perturbation, space)

    def solve(right_sides: np.ndarray, transpose: bool) -> np.ndarray:
        operator = matrix.T if transpose else matrix
        solutions = solve_perturbed(right_sides, transpose)
        for _ in range(_REFINEMENTS):
            solutions += solve_perturbed(right_sides - operator @ solutions, transpose)
        return solutions

    return solve


def _schur_diagonal(matrix: sparse.csr_array) -> np.ndarray:
    """For a row with a zero on the diagonal, roughly the pivot that elimination would leave there."""
    diagonal = matrix.diagonal()
    reciprocals = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal != 0)
    return -(matrix.multiply(matrix.T) @ reciprocals)


def _factors(matrix: sparse.csr_array, space: Space) -> Solver:
    """SuperLU is the quicker in a plane, and NGSolve's supernodal factorisations in a solid."""
    if space.mesh.dimension == 3 and not np.iscomplexobj(matrix):
        return _by_ngsolve(matrix)
    columns = sparse.csc_array(matrix)
    columns.eliminate_zeros()
    try:
        factors = splu(columns, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:  # it is singular
        raise SolveFailed(Failure.NO_SOLUTION) from None
    return lambda right_sides, transpose: factors.solve(right_sides, "T" if transpose else "N")


def _by_ngsolve(matrix: sparse.csr_array) -> Solver:
    trial = np.random.default_rng(0).standard_normal(matrix.shape[0])
    is_symmetric = np.all(
        np.abs(matrix @ trial - trial @ matrix) <= _SYMMETRY * (abs(matrix) @ np.abs(trial))
    )
    entries = matrix.tocoo()
    converted = ngsolve.la.SparseMatrixd.CreateFromCOO(
        entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), *matrix.shape
    )
    factors = converted.Inverse(inverse="sparsecholesky" if is_symmetric else "umfpack")

    def solve(right_sides: np.ndarray, transpose: bool) -> np.ndarray:
        multiply = factors.T.Mult if transpose and not is_symmetric else factors.Mult
        right_side, solution = converted.CreateColVector(), converted.CreateColVector()
        solutions = np.empty(right_sides.shape, matrix.dtype)
        for column in range(right_sides.shape[1]):
            right_side.FV().NumPy()[:] = right_sides[:, column]
            multiply(right_side, solution)
            solutions[:, column] = solution.FV().NumPy()
        return solutions

    return solve
