"""Solve with the Jacobian. Right-hand sides and solutions are arrays of [..., coefficients]."""

from collections.abc import Callable

import ngsolve
import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from pdeinfer.backends.unstructured.discretisation.space import Space
from pdeinfer.errors import Failure, SolveFailed

Inverse = Callable[[np.ndarray], np.ndarray]

_PERTURBATION = 1e-8  # of a zero pivot, as a share of its Schur complement
_REFINEMENTS = 2
_SYMMETRY = 1e-10


def inverse(matrix: sparse.csr_array, space: Space, modes: np.ndarray) -> Inverse:
    """Factorise a real or complex matrix, whose null space has the basis `modes`. Raises `SolveFailed`."""
    if not np.isfinite(matrix.data).all():
        raise SolveFailed(Failure.NOT_FINITE)
    solve = _bordered(matrix, space, modes) if len(modes) else _regular(matrix, space)

    def solve_rows(right_sides: np.ndarray) -> np.ndarray:
        return solve(right_sides.reshape(-1, space.size).T).T.reshape(right_sides.shape)

    return solve_rows


def _bordered(matrix: sparse.csr_array, space: Space, modes: np.ndarray) -> Inverse:
    """Solve A x + M Z m = b for the x that is orthogonal to the modes Z, in the inner product of the mass M.

    A dense border would spoil the factors. So a few coefficients are pinned to zero, and the multipliers m
    are those that leave no force on the pins.
    """
    loads = space.mass @ modes.T
    pins = linalg.qr(modes, mode="r", pivoting=True)[1][: len(modes)]
    diagonal = matrix.diagonal()
    stiffness = np.where(diagonal != 0, diagonal, _schur_diagonal(matrix))[pins]
    solve_pinned = _regular(matrix + sparse.csr_array((stiffness, (pins, pins)), matrix.shape), space)
    responses = solve_pinned(loads.astype(matrix.dtype))

    def solve(right_sides: np.ndarray) -> np.ndarray:
        solutions = solve_pinned(right_sides)
        solutions -= responses @ np.linalg.solve(responses[pins], solutions[pins])
        return solutions - modes.T @ np.linalg.solve(modes @ loads, loads.T @ solutions)

    return solve


def _regular(matrix: sparse.csr_array, space: Space) -> Inverse:
    """Static pivoting: the zeros on a saddle point's diagonal are perturbed, and refinement undoes that."""
    is_zero = matrix.diagonal() == 0
    if not is_zero.any():
        return _factors(matrix, space)
    perturbation = sparse.diags_array(_PERTURBATION * is_zero * _schur_diagonal(matrix))
    solve_perturbed = _factors(matrix + perturbation, space)

    def solve(right_sides: np.ndarray) -> np.ndarray:
        solutions = solve_perturbed(right_sides)
        for _ in range(_REFINEMENTS):
            solutions += solve_perturbed(right_sides - matrix @ solutions)
        return solutions

    return solve


def _schur_diagonal(matrix: sparse.csr_array) -> np.ndarray:
    """For a row with a zero on the diagonal, roughly the pivot that elimination would leave there."""
    diagonal = matrix.diagonal()
    reciprocals = np.divide(1, diagonal, out=np.zeros_like(diagonal), where=diagonal != 0)
    return -(matrix.multiply(matrix.T) @ reciprocals)


def _factors(matrix: sparse.csr_array, space: Space) -> Inverse:
    """SuperLU is the quicker in a plane, and NGSolve's supernodal factorisations in a solid."""
    if space.mesh.dimension == 3:
        return _by_ngsolve(matrix)
    columns = sparse.csc_array(matrix)
    columns.eliminate_zeros()
    try:
        return splu(columns, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve
    except RuntimeError:  # it is singular
        raise SolveFailed(Failure.NO_SOLUTION) from None


def _by_ngsolve(matrix: sparse.csr_array) -> Inverse:
    trial = np.random.default_rng(0).standard_normal(matrix.shape[0])
    is_symmetric = np.all(
        np.abs(matrix @ trial - trial @ matrix) <= _SYMMETRY * (abs(matrix) @ np.abs(trial))
    )
    entries = matrix.tocoo()
    kind = ngsolve.la.SparseMatrixC if np.iscomplexobj(matrix) else ngsolve.la.SparseMatrixd
    converted = kind.CreateFromCOO(
        entries.row.tolist(), entries.col.tolist(), entries.data.tolist(), *matrix.shape
    )
    factors = converted.Inverse(inverse="sparsecholesky" if is_symmetric else "umfpack")

    def solve(right_sides: np.ndarray) -> np.ndarray:
        right_side, solution = converted.CreateColVector(), converted.CreateColVector()
        solutions = np.empty(right_sides.shape, matrix.dtype)
        for column in range(right_sides.shape[1]):
            right_side.FV().NumPy()[:] = right_sides[:, column]
            factors.Mult(right_side, solution)
            solutions[:, column] = solution.FV().NumPy()
        return solutions

    return solve
