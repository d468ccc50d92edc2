"""The damped normal equations of a Jacobian: by BLAS, or through JAX where that has a graphics card."""

from collections.abc import Callable
from functools import cache, partial
from importlib.util import find_spec

import numpy as np
from scipy.linalg import blas, lapack

from pdeinfer.numerics.threads import threads_for

_WORTH_A_CARD = 5e9  # multiplications, which take two cores about as long as the rest of a step does
_ROWS = 2048  # JAX compiles for each shape, so rows are padded to a multiple of this

Solve = Callable[[np.ndarray], np.ndarray]


def add_gram(total: np.ndarray, rows: np.ndarray) -> None:
    """Add rowsᵀ rows to the lower triangle of a matrix in Fortran's order."""
    with threads_for(rows.size * len(total)):
        blas.dsyrk(1.0, rows.T, beta=1.0, c=total, lower=True, overwrite_c=True)


class ByBlas:
    def __init__(self, jacobian: np.ndarray) -> None:
        self._gram = np.zeros((jacobian.shape[1],) * 2, order="F")
        add_gram(self._gram, jacobian)
        self.largest = float(self._gram.diagonal().max())

    def inverse(self, damping: float) -> Solve | None:
        """Of JᵀJ plus the damping. None if rounding leaves that indefinite."""
        damped = self._gram.copy(order="F")
        damped[np.diag_indices_from(damped)] += damping
        with threads_for(len(damped) ** 3 / 3):
            factor, failed = lapack.dpotrf(damped, lower=True, overwrite_a=True, clean=False)
        return None if failed else lambda load: lapack.dpotrs(factor, load, lower=True)[0]


class ByJax:
    """The same, on JAX's default device. The matrix and its factor stay there."""

    def __init__(self, jacobian: np.ndarray) -> None:
        import jax

        self._in_doubles = partial(jax.enable_x64, True)
        with self._in_doubles():
            rows = jax.numpy.asarray(np.pad(jacobian, ((0, -len(jacobian) % _ROWS), (0, 0))))
            self._gram = rows.T @ rows
            self.largest = float(self._gram.diagonal().max())

    def inverse(self, damping: float) -> Solve | None:
        import jax.numpy as jnp
        from jax.scipy.linalg import cho_factor, cho_solve

        def solve(load: np.ndarray) -> np.ndarray:
            with self._in_doubles():
                return np.asarray(cho_solve(factor, load))

        with self._in_doubles():
            factor = cho_factor(self._gram + damping * jnp.eye(len(self._gram)), lower=True)
            return solve if jnp.isfinite(factor[0][-1, -1]) else None


def normal_equations(jacobian: np.ndarray) -> ByBlas | ByJax:
    return (ByJax if jacobian.size * jacobian.shape[1] > _WORTH_A_CARD and has_card() else ByBlas)(jacobian)


@cache
def has_card() -> bool:
    """The extra `cuda` brings a plugin. Without one, JAX is spared its slow import."""
    if find_spec("jax_plugins") is None:
        return False
    import jax

    return jax.default_backend() == "gpu"
