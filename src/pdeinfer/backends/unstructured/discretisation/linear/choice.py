"""Iterate for as long as that is cheaper than to factorise. The costs are counted, so the results repeat."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pdeinfer.backends.unstructured.discretisation.linear.direct import Solver, factors
from pdeinfer.backends.unstructured.discretisation.linear.iterative import Iteration
from pdeinfer.backends.unstructured.discretisation.space import Space
from pdeinfer.errors import Failure, SolveFailed

_SMALL_PLANE = 60_000  # unknowns
# Nanoseconds on one core. Only their ratios matter.
_PER_MULTIPLICATION = 0.03
_PER_FACTOR_ENTRY = 12
_PER_ITERATION_AND_ENTRY = 10
_USUAL_ITERATIONS = 20  # for each solve, until one has been counted
_MAX_ITERATIONS = 1000


@dataclass(frozen=True)
class Use:
    """What an inverse is for."""

    solves: int  # about how many there will be
    tolerance: float  # of an iterative solution, as a share of each field's size
    max_bytes: float  # of the factors


ONCE = Use(solves=2, tolerance=1e-9, max_bytes=4e9)
CORRECTIONS = Use(solves=4, tolerance=1e-6, max_bytes=3e9)
STEPS = Use(solves=6, tolerance=1e-7, max_bytes=1.2e9)  # which keep the factors of several lengths


def solver(matrix: sparse.csr_array, space: Space, use: Use) -> Solver:
    """It raises `SolveFailed` if the iteration does not converge and the factors would be too large."""
    if space.mesh.dimension == 2 and space.size < _SMALL_PLANE:
        return factors(matrix, None)
    if space.mesh.degree == 1:  # there is no coarser level
        return factors(matrix, space.dissection)
    return _Cheaper(matrix, space, use)


class _Cheaper:
    """It factorises once the iterations would add up to that cost: at worst, twice the least work."""

    def __init__(self, matrix: sparse.csr_array, space: Space, use: Use) -> None:
        self._matrix, self._space, self._use = matrix, space, use
        dissection = space.dissection
        self._fits = dissection.entries * matrix.dtype.itemsize <= use.max_bytes
        cost = _PER_MULTIPLICATION * dissection.multiplications + _PER_FACTOR_ENTRY * dissection.entries
        self._credit = cost / (_PER_ITERATION_AND_ENTRY * matrix.nnz) if self._fits else np.inf  # iterations
        self._per_solve = _USUAL_ITERATIONS
        self._iterations: dict[bool, Iteration] = {}  # by whether it is for the transpose
        self._factors: Solver | None = None
        if self._credit < use.solves * self._per_solve:
            self._factorise()

    def __call__(self, right_sides: np.ndarray, transpose: bool) -> np.ndarray:
        if not self._factors:
            try:
                return self._iterate(right_sides, transpose)
            except SolveFailed:
                if not self._fits:
                    raise
        return (self._factors or self._factorise())(right_sides, transpose)

    def _iterate(self, right_sides: np.ndarray, transpose: bool) -> np.ndarray:
        """Raises `SolveFailed` as soon as the credit will not last."""
        solutions = np.empty(right_sides.shape, self._matrix.dtype)
        for column, right_side in enumerate(right_sides.T):
            if self._credit < (right_sides.shape[1] - column) * self._per_solve:
                raise SolveFailed(Failure.OVER_BUDGET)
            if transpose not in self._iterations:
                matrix = self._matrix.T.tocsr() if transpose else self._matrix
                self._iterations[transpose] = Iteration(matrix, self._space.layout)
            limit = int(min(self._credit, _MAX_ITERATIONS))
            solutions[:, column], count = self._iterations[transpose].solve(
                right_side, self._use.tolerance, limit
            )
            self._credit -= count
            self._per_solve = count or self._per_solve
        return solutions

    def _factorise(self) -> Solver:
        self._iterations.clear()
        self._factors = factors(self._matrix, self._space.dissection)
        return self._factors
