"""The leading singular vectors of a large matrix."""

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator

from pdeinfer.numerics.threads import threads_for

_RESOLVED = 1e-6  # the least singular value that the Gram matrix gives, as a share of the largest


def leading_singular_pairs(
    matrix: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The largest squared singular values in falling order, and their left vectors as columns.

    There are at least `count`, or one for each row if those are fewer. A tall matrix gets a randomised
    SVD with one power iteration (Halko, Martinsson and Tropp 2011), which suits values that fall fast.
    """
    if len(matrix) <= 2 * count:
        return _gram_eigenpairs(matrix)
    sketch = matrix @ rng.standard_normal((matrix.shape[1], count + count // 4)).astype(matrix.dtype)
    basis = _orthonormal(sketch)
    basis = _orthonormal(matrix @ (matrix.T @ basis))
    values, vectors = _gram_eigenpairs(basis.T @ matrix)
    return values, basis @ vectors


def truncated_svd(
    operator: LinearOperator, max_rank: int, least_value: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The left vectors, the singular values above `least_value`, and the right vectors of a wide operator.

    With few rows it is exact, and takes one product with the transpose for each. With many, a random sketch
    finds the range first, so that it takes at most 2.2 `max_rank` products in all.
    """
    rows, columns = operator.shape
    size = max_rank + max_rank // 10
    with threads_for(size * size * max(rows, columns)):
        if rows <= 2 * size:
            basis = np.eye(rows)
        else:
            basis = _orthonormal(operator @ rng.standard_normal((columns, size)))
        projected = (operator.T @ basis).T
        squares, vectors = _gram_eigenpairs(projected)
        values = np.sqrt(squares[:max_rank])
        values = values[values > max(least_value, _RESOLVED * values[0])]
        vectors = vectors[:, : len(values)]
        return basis @ vectors, values, projected.T @ (vectors / values)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return linalg.qr(columns, mode="economic", overwrite_a=True, check_finite=False)[0]


def _gram_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors of the matrix times its transpose, from the largest on."""
    values, vectors = linalg.eigh(matrix @ matrix.T, driver="evd")
    return np.maximum(values[::-1], 0), vectors[:, ::-1]
