"""Solve by preconditioned GMRES."""

import math

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, gmres

from pdeinfer import deadline
from pdeinfer.backends.unstructured.discretisation.linear.direct import rough_pivots
from pdeinfer.backends.unstructured.discretisation.linear.layout import Layout
from pdeinfer.backends.unstructured.discretisation.linear.preconditioners import preconditioner
from pdeinfer.errors import Failure, SolveFailed

_RESTART = 100
_SAMPLED_ROWS = 500  # of each field


class Iteration:
    """Raises `SolveFailed`.

    The preconditioner is on the left, so the residual is close to the error, whatever the scales of the rows.
    Each field's part of it is measured against that field's size.
    """

    def __init__(self, matrix: sparse.csr_array, layout: Layout) -> None:
        self._matrix = matrix
        self._fields = layout.fields
        # For the shifts of a step in time, this real matrix is within a small factor of the complex one.
        real = matrix.real + matrix.imag if np.iscomplexobj(matrix) else matrix
        self._precondition_real = preconditioner(real, layout)
        self._influences = _influences(real, layout.fields)

    def solve(self, right_side: np.ndarray, tolerance: float, limit: int) -> tuple[np.ndarray, int]:
        """The solution and the number of iterations, if about `limit` of them are enough."""
        estimate = self._precondition(right_side)
        if not estimate.any() or not np.isfinite(right_side).all():
            return estimate, 0
        sizes = self._sizes(estimate)
        count = 0

        def product(scaled: np.ndarray) -> np.ndarray:
            nonlocal count
            count += 1
            deadline.check()
            result = self._precondition(self._matrix @ (sizes * scaled)) / sizes
            if count > limit or not np.isfinite(result).all():
                raise SolveFailed(Failure.OVER_BUDGET)
            return result

        operator = LinearOperator(self._matrix.shape, product, dtype=self._matrix.dtype)
        scaled, has_failed = gmres(operator, estimate / sizes, rtol=tolerance, restart=_RESTART)
        if has_failed:
            raise SolveFailed(Failure.NO_SOLUTION)
        return sizes * scaled, count

    def _precondition(self, residual: np.ndarray) -> np.ndarray:
        if np.iscomplexobj(residual):
            return self._precondition_real(residual.real) + 1j * self._precondition_real(residual.imag)
        return self._precondition_real(residual)

    def _sizes(self, solution: np.ndarray) -> np.ndarray:
        """For each unknown, the size of its field. It includes what the other fields could drive."""
        norms = np.sqrt(np.bincount(self._fields, np.abs(solution) ** 2) / np.bincount(self._fields))
        sizes = np.max(self._influences * norms, axis=1)
        return np.where(sizes > 0, sizes, sizes.max())[self._fields]


def _influences(matrix: sparse.csr_array, fields: np.ndarray) -> np.ndarray:
    """How much each field changes for a unit change of each other, by the typical row of its equation."""
    pivots = np.abs(rough_pivots(matrix))
    by_field = sparse.csr_array((np.ones(len(fields)), (np.arange(len(fields)), fields)))
    influences = np.empty((fields.max() + 1,) * 2)
    for field in range(len(influences)):
        rows = np.flatnonzero(fields == field)
        rows = rows[:: math.ceil(len(rows) / _SAMPLED_ROWS)]
        norms = (matrix[rows].power(2) @ by_field).sqrt().toarray()
        influences[field] = np.median(norms / pivots[rows, None], axis=0)
    np.fill_diagonal(influences, 1)
    return influences
