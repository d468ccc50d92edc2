"""The damped normal equations (JᵀJ + λI) x = b, by Cholesky: in BLAS, or in JAX on a graphics card."""

from collections.abc import Callable
from functools import cache
from importlib.util import find_spec

import numpy as np
from scipy.linalg import blas, lapack

from pdeinfer.numerics.threads import threads_for

_WORTH_A_CARD = 5e9  # multiplications, which take two cores about as long as the rest of a step does
_ROW_MULTIPLE = 2048  # JAX compiles for each shape, so rows are padded to a multiple of this

Solve = Callable[[np.ndarray], np.ndarray]


def add_gram(total: np.ndarray, rows: np.ndarray) -> None:
    """Add rowsᵀ rows to the lower triangle of a matrix in Fortran's order."""
    with threads_for(rows.size * len(total)):
        blas.dsyrk(1.0, rows.T, beta=1.0, c=total, lower=True, overwrite_c=True)


class ByBlas:
    """The normal equations on the processor."""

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
        return lambda right_side: lapack.dpotrs(factor, right_side, lower=True)[0]


class ByJax:
    """The normal equations on JAX's default device. The matrix and its factor stay there."""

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
        from jax.scipy.linalg import cho_factor, cho_solve

        with jax.enable_x64(True):
            factor, is_lower = cho_factor(self._gram + damping * jnp.eye(len(self._gram)), lower=True)
            if not jnp.isfinite(factor[-1, -1]):
                return None

        def solve(right_side: np.ndarray) -> np.ndarray:
            with jax.enable_x64(True):
                return np.asarray(cho_solve((factor, is_lower), right_side))

        return solve


def normal_equations(jacobian: np.ndarray) -> ByBlas | ByJax:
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
