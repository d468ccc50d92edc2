"""Two solvers of the damped normal equations (JᵀJ + λI) x = -Jᵀr, for `levenberg_marquardt.step`.

`Cholesky` is the quickest where J fits in memory, and runs in BLAS or in JAX on a graphics card. `QR` does
not square the condition number.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Protocol

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from pdeinfer.numerics.levenberg_marquardt import LeastSquares
from pdeinfer.numerics.threads import threads_for

_MAX_CORRECTIONS = 12
_MIN_CORRECTION_GAIN = 1.02  # the factor by which a correction must lower the residual for another to follow
_LAPACK_BLOCK_SIZE = 64
_WORTH_A_CARD = 5e9  # multiplications, which take two cores about as long as the rest of a step does
_ROW_MULTIPLE = 2048  # JAX compiles for each shape, so rows are padded to a multiple of this

Solve = Callable[[np.ndarray], np.ndarray]


class WithJacobian(LeastSquares, Protocol):
    def linearise(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residual and its Jacobian."""


class InBlocks(LeastSquares, Protocol):
    def blocks(self, weights: np.ndarray) -> Iterator[np.ndarray]:
        """Some rows of [J, r] at a time."""


@dataclass(frozen=True)
class WithRidge:
    """An objective with further residuals, which are the weights times `ridge`."""

    objective: WithJacobian
    ridge: float

    def residual(self, weights: np.ndarray) -> np.ndarray:
        return np.append(self.objective.residual(weights), self.ridge * weights)

    def linearise(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        residual, jacobian = self.objective.linearise(weights)
        penalty = self.ridge * np.eye(len(weights))
        return np.append(residual, self.ridge * weights), np.vstack([jacobian, penalty])


class Cholesky:
    """Steps that follow the curvature of the residual, with many corrections for one factorisation.

    The damped step is the first iterate of the chord method for Jᵀr(w + x) + λx = 0, in which J and the
    factor of JᵀJ + λI stay as they are at w. A further iterate costs only a residual, and bends the step
    along the valley that it would otherwise leave. Anderson's acceleration speeds the iteration up.
    """

    damping_factor = 3.0
    max_trials = 16

    def __init__(self, objective: WithJacobian, weights: np.ndarray) -> None:
        self._objective = objective
        self._weights = weights
        self._residual, self._jacobian = objective.linearise(weights)
        self._gradient = blas.dgemv(1.0, self._jacobian.T, self._residual)
        self._gram = _gram_matrix(self._jacobian)
        self.norm = float(np.linalg.norm(self._residual))
        self.least_damping = max(1e-17 * self._gram.largest_entry, 1e-30)

    def change(self, damping: float) -> np.ndarray | None:
        solve = self._gram.inverse(damping)
        if solve is None:
            return None
        change = -solve(self._gradient)
        iterates, corrections = [change], [change]
        residual = self._objective.residual(self._weights + change)
        norm = np.linalg.norm(residual)
        for _ in range(_MAX_CORRECTIONS):
            corrections.append(-solve(blas.dgemv(1.0, self._jacobian.T, residual) + damping * change))
            iterates.append(change + corrections[-1])
            if not np.isfinite(iterates[-1]).all():
                break
            trial = _anderson(iterates, corrections)
            residual = self._objective.residual(self._weights + trial)
            previous_norm, norm = norm, np.linalg.norm(residual)
            if norm < previous_norm:
                change = trial
            if not _MIN_CORRECTION_GAIN * norm < previous_norm:
                break
        return change


def _anderson(iterates: Sequence[np.ndarray], corrections: Sequence[np.ndarray]) -> np.ndarray:
    """The affine combination of a fixed-point method's iterates whose combined correction is least."""
    mixture = np.linalg.lstsq(np.diff(corrections, axis=0).T, corrections[-1])[0]
    return iterates[-1] - mixture @ np.diff(iterates, axis=0)


class QR:
    """Steps from the triangular factor of [J, r; √λ I, 0]. It is updated by blocks, so J is never stored."""

    least_damping = 1e-22
    damping_factor = 100.0
    max_trials = 6

    def __init__(self, objective: InBlocks, weights: np.ndarray) -> None:
        self.norm = float(np.linalg.norm(objective.residual(weights)))
        self._factor = np.zeros((len(weights) + 1, len(weights) + 1), order="F")
        self._damping = 0.0
        for table in objective.blocks(weights):
            self._add_rows(table, 0)

    def change(self, damping: float) -> np.ndarray:
        size = len(self._factor) - 1
        self._add_rows(math.sqrt(damping - self._damping) * np.eye(size, size + 1), size)
        self._damping = damping
        return -solve_triangular(self._factor[:size, :size], self._factor[:size, size], check_finite=False)

    def _add_rows(self, table: np.ndarray, triangular_rows: int) -> None:
        block_size = min(_LAPACK_BLOCK_SIZE, len(self._factor))
        with threads_for(table.size * len(self._factor)):
            lapack.dtpqrt(triangular_rows, block_size, self._factor, table, overwrite_a=True)


def add_gram(total: np.ndarray, rows: np.ndarray) -> None:
    """Add rowsᵀ rows to the lower triangle of a matrix in Fortran's order."""
    with threads_for(rows.size * len(total)):
        blas.dsyrk(1.0, rows.T, beta=1.0, c=total, lower=True, overwrite_c=True)


class ByBlas:
    """JᵀJ on the processor."""

    def __init__(self, jacobian: np.ndarray) -> None:
        size = jacobian.shape[1]
        self._gram = np.zeros((size, size), order="F")
        add_gram(self._gram, jacobian)
        self.largest_entry = float(self._gram.diagonal().max())

    def inverse(self, damping: float) -> Solve | None:
        """A function that applies (JᵀJ + λI)⁻¹, or None if rounding leaves that matrix indefinite."""
        damped = self._gram.copy(order="F")
        damped[np.diag_indices_from(damped)] += damping
        with threads_for(len(damped) ** 3 / 3):
            factor, status = lapack.dpotrf(damped, lower=True, overwrite_a=True, clean=False)
        if status != 0:
            return None

        def solve(right_side: np.ndarray) -> np.ndarray:
            # For one vector, this takes half the time of LAPACK's own solve.
            return blas.dtrsv(factor, blas.dtrsv(factor, right_side, lower=True), lower=True, trans=True)

        return solve


class ByJax:
    """JᵀJ on JAX's default device. The matrix and its factor stay there."""

    def __init__(self, jacobian: np.ndarray) -> None:
        import jax

        padding = -len(jacobian) % _ROW_MULTIPLE
        with jax.enable_x64(True):
            rows = jax.numpy.asarray(np.pad(jacobian, ((0, padding), (0, 0))))
            self._gram = rows.T @ rows
            self.largest_entry = float(self._gram.diagonal().max())

    def inverse(self, damping: float) -> Solve | None:
        """See `ByBlas.inverse`."""
        import jax
        import jax.numpy as jnp
        from jax.scipy import linalg

        with jax.enable_x64(True):
            factor, is_lower = linalg.cho_factor(self._gram + damping * jnp.eye(len(self._gram)), lower=True)
            if not jnp.isfinite(factor[-1, -1]):
                return None

        def solve(right_side: np.ndarray) -> np.ndarray:
            with jax.enable_x64(True):
                return np.asarray(linalg.cho_solve((factor, is_lower), right_side))

        return solve


def _gram_matrix(jacobian: np.ndarray) -> ByBlas | ByJax:
    multiplications = jacobian.size * jacobian.shape[1]
    if multiplications > _WORTH_A_CARD and has_card():
        return ByJax(jacobian)
    return ByBlas(jacobian)


@cache
def has_card() -> bool:
    """Whether JAX has a graphics card. That needs the plugin from the extra `cuda`."""
    # JAX is slow to import, so look for the plugin first.
    if find_spec("jax_plugins") is None:
        return False
    import jax

    return jax.default_backend() == "gpu"
