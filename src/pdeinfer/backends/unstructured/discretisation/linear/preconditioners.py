"""Approximate inverses of real matrices, whose quality depends little on the mesh or on the degree."""

from collections.abc import Callable
from typing import Any

import ngsolve
import numpy as np
import pyngcore
from netgen.meshing import NgException
from scipy import sparse

from pdeinfer.backends.unstructured.discretisation.linear.direct import factors
from pdeinfer.backends.unstructured.discretisation.linear.dissection import Dissection
from pdeinfer.backends.unstructured.discretisation.linear.layout import Layout
from pdeinfer.errors import Failure, SolveFailed

Preconditioner = Callable[[np.ndarray], np.ndarray]

# A cell in a corner may have a mode of the multiplier that only the penalty determines. This damps it.
_SHIFT = 1e-3


def preconditioner(matrix: sparse.csr_array, layout: Layout) -> Preconditioner:
    """Raises `SolveFailed` if a part of the matrix that it inverts is singular."""
    return _SaddlePoint(matrix, layout) if layout.is_multiplier.any() else _TwoLevel(matrix, layout)


class _TwoLevel:
    """Schwarz's multiplicative method on the patches of the vertices, and an exact solve of degree one.

    See Schöberl, Melenk, Pechstein and Zaglmayr (IMA J. Numer. Anal. 28, 2008).
    """

    def __init__(self, matrix: sparse.csr_array, layout: Layout) -> None:
        self._matrix = _for_ngsolve(matrix)
        try:
            self._smoother = self._matrix.CreateBlockSmoother(_patches(layout))
        except NgException:
            raise SolveFailed(Failure.NO_SOLUTION) from None
        # The basis is hierarchical, so the problem of degree one is a submatrix.
        self._coarse = np.flatnonzero(layout.is_at_vertex)
        self._coarse_rows = matrix[self._coarse]
        coarse_matrix = self._coarse_rows[:, self._coarse]
        pairs = np.column_stack(coarse_matrix.nonzero())
        dissection = Dissection(layout.points, layout.supports[self._coarse], pairs)
        self._solve_coarse = factors(coarse_matrix, dissection)

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        right_side, solution = self._matrix.CreateColVector(), self._matrix.CreateColVector()
        right_side.FV().NumPy()[:] = residual
        values = solution.FV().NumPy()
        values[:] = 0
        self._smoother.Smooth(solution, right_side)
        remainder = residual[self._coarse] - self._coarse_rows @ values
        values[self._coarse] += self._solve_coarse(remainder[:, None], False)[:, 0]
        self._smoother.SmoothBack(solution, right_side)
        return values.copy()


class _SaddlePoint:
    """The lower triangular factor of [[F, G], [B, C]], by the least-squares commutator.

    With Q = 1 / diag F and L = B Q G - C, the Schur complement is about -L (B Q F Q G - C)^-1 L.
    See Elman, Howle, Shadid, Silvester and Tuminaro (SIAM J. Sci. Comput. 30, 2007).
    """

    def __init__(self, matrix: sparse.csr_array, layout: Layout) -> None:
        self._primal, self._dual = np.flatnonzero(~layout.is_multiplier), np.flatnonzero(layout.is_multiplier)
        self._f, gradient = self._split(matrix[self._primal])
        self._b, self._c = self._split(matrix[self._dual])
        self._q = 1 / self._f.diagonal()
        self._qg = sparse.diags_array(self._q) @ gradient
        laplacian = self._b @ self._qg - self._c
        shifted = laplacian + sparse.diags_array(_SHIFT * laplacian.diagonal())
        self._solve_laplacian = _TwoLevel(shifted, layout.of(self._dual))
        self._solve_primal = _TwoLevel(self._f, layout.of(self._primal))

    def __call__(self, residual: np.ndarray) -> np.ndarray:
        primal = self._solve_primal(residual[self._primal])
        potential = self._solve_laplacian(residual[self._dual] - self._b @ primal)
        commuted = self._b @ (self._q * (self._f @ (self._qg @ potential))) - self._c @ potential
        solution = np.empty_like(residual)
        solution[self._primal], solution[self._dual] = primal, -self._solve_laplacian(commuted)
        return solution

    def _split(self, rows: sparse.csr_array) -> tuple[sparse.csr_array, sparse.csr_array]:
        return rows[:, self._primal], rows[:, self._dual]


def _patches(layout: Layout) -> list[list[int]]:
    """For each vertex and field, the unknowns whose basis functions vanish outside that vertex's cells."""
    patches = layout.supports * (layout.fields.max() + 1) + layout.fields[:, None]
    unknowns = np.repeat(np.arange(len(patches)), patches.shape[1])
    incidence = sparse.csr_array((np.ones(patches.size, bool), (patches.ravel(), unknowns)))
    return [patch for patch in incidence.tolil().rows if patch]


def _for_ngsolve(matrix: sparse.csr_array) -> Any:
    """NGSolve would convert NumPy's arrays one number at a time."""
    entries = matrix.tocoo(copy=False)
    rows, columns, values = (
        kind(matrix.nnz) for kind in (pyngcore.Array_I_S, pyngcore.Array_I_S, pyngcore.Array_D_S)
    )
    rows.NumPy()[:], columns.NumPy()[:], values.NumPy()[:] = entries.row, entries.col, entries.data
    return ngsolve.la.SparseMatrixd.CreateFromCOO(rows, columns, values, *matrix.shape)
