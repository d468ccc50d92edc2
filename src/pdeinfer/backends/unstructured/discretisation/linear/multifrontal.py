"""The multifrontal method (Duff and Reid, 1983): sparse LU factors as dense blocks, by LAPACK.

On a large mesh it is several times quicker than SuperLU, UMFPACK or NGSolve's Cholesky factors, which all
order by minimum degree. It also takes many right-hand sides at once, and its cost is known beforehand.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from pdeinfer import deadline
from pdeinfer.backends.unstructured.discretisation.linear.dissection import Dissection, Front
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.numerics.threads import threads_for

_SYMMETRY = 1e-13
_COLUMNS_AT_ONCE = 128  # of an update, so that their indices stay in the cache


class _Block(NamedTuple):
    """What the elimination of P leaves of a front [[P, R], [C, B]]."""

    front: Front
    factors: tuple[np.ndarray, np.ndarray]  # of P
    lower: np.ndarray  # C / P
    upper: np.ndarray  # P \ R


class Multifrontal:
    """Rows are exchanged only among the pivots of one front. Raises `SolveFailed` if those are singular."""

    def __init__(self, matrix: sparse.csr_array, dissection: Dissection, pivots: np.ndarray) -> None:
        """`pivots` are the rough sizes of the pivots, by which the matrix is scaled."""
        self._order = order = dissection.order
        self._scales = 1 / np.sqrt(np.abs(pivots[order, None]))
        self._getrf, self._getrs = linalg.get_lapack_funcs(("getrf", "getrs"), dtype=matrix.dtype)
        self._gemm = linalg.get_blas_funcs("gemm", dtype=matrix.dtype)
        by_rows = matrix[order][:, order]
        by_rows.data *= np.repeat(self._scales, np.diff(by_rows.indptr)) * self._scales[by_rows.indices, 0]
        self._is_symmetric = _is_symmetric(by_rows)
        by_columns = by_rows if self._is_symmetric else by_rows.T.tocsr()

        self._blocks: list[_Block] = []
        places = np.zeros(len(order), np.intp)  # of the unknowns, in the current front
        updates: dict[int, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
        # Fresh memory for each front would cost more than filling it does.
        workspace = np.empty(max(front.size for front in dissection.fronts) ** 2, matrix.dtype)
        for index, front in enumerate(dissection.fronts):
            deadline.check()
            unknowns = np.append(np.arange(front.pivots.start, front.pivots.stop), front.border)
            places[unknowns] = np.arange(front.size)
            dense = workspace[: front.size**2].reshape(front.size, front.size, order="F")
            dense[:] = 0
            _copy_rows(dense, by_rows, front.pivots, places)
            _copy_rows(dense.T, by_columns, front.pivots, places)
            while updates[index]:
                _add_update(dense, places, *updates[index].pop())
            updates[front.parent].append((front.border, self._eliminate(front, dense)))

    def __call__(self, right_sides: np.ndarray, transpose: bool) -> np.ndarray:
        values = (self._scales * right_sides[self._order]).astype(self._gemm.dtype, order="C", copy=False)
        for (pivots, border, _), factors, lower, upper in self._blocks:
            values[border] -= (upper.T if transpose else lower) @ values[pivots]
            values[pivots] = self._getrs(*factors, values[pivots], trans=int(transpose))[0]
        for (pivots, border, _), _, lower, upper in reversed(self._blocks):
            values[pivots] -= (lower.T if transpose else upper) @ values[border]
        solutions = np.empty_like(values)
        solutions[self._order] = self._scales * values
        return solutions

    def _eliminate(self, front: Front, dense: np.ndarray) -> np.ndarray:
        """Keep the front's block of the factors, and return its Schur complement."""
        count = len(dense) - len(front.border)
        right, below, corner = dense[:count, count:], dense[count:, :count], dense[count:, count:]
        with threads_for(count * dense.size):
            lu, swaps, zero_pivot = self._getrf(dense[:count, :count])
            if zero_pivot:
                raise SolveFailed(Failure.NO_SOLUTION)
            if not len(front.border):
                self._blocks.append(_Block(front, (lu, swaps), below.copy(), right.copy()))
                return corner.copy()
            upper = self._getrs(lu, swaps, right)[0]
            lower = upper.T if self._is_symmetric else self._getrs(lu, swaps, below.T, trans=1)[0].T
            self._blocks.append(_Block(front, (lu, swaps), lower, upper))
            return self._gemm(-1, below, upper, 1, corner)


def _is_symmetric(matrix: sparse.csr_array) -> bool:
    trial = np.random.default_rng(0).standard_normal(matrix.shape[0])
    return bool(np.abs(matrix @ trial - trial @ matrix).max() < _SYMMETRY)


def _copy_rows(dense: np.ndarray, matrix: sparse.csr_array, rows: slice, places: np.ndarray) -> None:
    """Copy the entries of these rows that no earlier front has taken."""
    starts = matrix.indptr[rows.start : rows.stop + 1]
    columns, values = matrix.indices[starts[0] : starts[-1]], matrix.data[starts[0] : starts[-1]]
    dense_rows = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    is_new = columns >= rows.start
    dense[dense_rows[is_new], places[columns[is_new]]] = values[is_new]


def _add_update(dense: np.ndarray, places: np.ndarray, unknowns: np.ndarray, update: np.ndarray) -> None:
    """Both are in Fortran's order. Flat indices are several times quicker than `np.ix_`."""
    at = places[unknowns]
    for start in range(0, len(at), _COLUMNS_AT_ONCE):
        some = slice(start, start + _COLUMNS_AT_ONCE)
        np.add.at(dense.T.ravel(), (len(dense) * at[some, None] + at).ravel(), update.T[some].ravel())
