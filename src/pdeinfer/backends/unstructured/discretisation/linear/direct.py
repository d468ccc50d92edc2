"""Factorise a sparse matrix, in an order that is chosen beforehand."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pdeinfer.backends.unstructured.discretisation.linear.dissection import Dissection
from pdeinfer.backends.unstructured.discretisation.linear.multifrontal import Multifrontal
from pdeinfer.errors import Failure, SolveFailed

Solver = Callable[[np.ndarray, bool], np.ndarray]  # of columns, and of whether to take the transpose

_PERTURBATION = 1e-8  # of a zero pivot, as a share of its Schur complement
_REFINEMENTS = 2


def factors(matrix: sparse.csr_array, dissection: Dissection | None) -> Solver:
    """With no dissection, SuperLU does it, which is the quicker for small fronts.

    The zeros on a saddle point's diagonal are perturbed, and refinement undoes that (static pivoting).
    Raises `SolveFailed`.
    """
    is_zero = matrix.diagonal() == 0
    pivots = rough_pivots(matrix)
    if not pivots.all():
        raise SolveFailed(Failure.NO_SOLUTION)
    perturbed = matrix + sparse.diags_array(_PERTURBATION * is_zero * pivots) if is_zero.any() else matrix
    solve_perturbed = Multifrontal(perturbed, dissection, pivots) if dissection else _by_superlu(perturbed)
    if perturbed is matrix:
        return solve_perturbed

    def solve(right_sides: np.ndarray, transpose: bool) -> np.ndarray:
        operator = matrix.T if transpose else matrix
        solutions = solve_perturbed(right_sides, transpose)
        for _ in range(_REFINEMENTS):
            solutions += solve_perturbed(right_sides - operator @ solutions, transpose)
        return solutions

    return solve


def rough_pivots(matrix: sparse.csr_array) -> np.ndarray:
    """The diagonal. Where that is zero, roughly the pivot that elimination would leave there."""
    pivots = matrix.diagonal()
    zeros = np.flatnonzero(pivots == 0)
    if len(zeros):
        reciprocals = np.divide(1, pivots, out=np.zeros_like(pivots), where=pivots != 0)
        pivots[zeros] = -(matrix[zeros].multiply(matrix[:, zeros].T) @ reciprocals)
    return pivots


def _by_superlu(matrix: sparse.csr_array) -> Solver:
    try:
        lu = splu(matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:  # it is singular
        raise SolveFailed(Failure.NO_SOLUTION) from None
    return lambda right_sides, transpose: lu.solve(right_sides, "T" if transpose else "N")
