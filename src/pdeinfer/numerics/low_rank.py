"""The leading singular vectors of a large matrix."""

import numpy as np
from scipy import linalg


def leading_singular_pairs(
    matrix: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The largest squared singular values in falling order, and their left vectors as columns.

    There are at least `count`, or one for each row if those are fewer. A tall matrix gets a randomised
    SVD with one power iteration (Halko, Martinsson and Tropp 2011), which suits values that fall fast.
    """
    if len(matrix) <= 2 * count:
        return _gram_eigenpairs(matrix)
    sketch = matrix @ rng.standard_normal((matrix.shape[1], count + count // 4))
    basis = _orthonormal(sketch)
    basis = _orthonormal(matrix @ (matrix.T @ basis))
    values, vectors = _gram_eigenpairs(basis.T @ matrix)
    return values, basis @ vectors


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return linalg.qr(columns, mode="economic", overwrite_a=True, check_finite=False)[0]


def _gram_eigenpairs(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors of the matrix times its transpose, from the largest on."""
    values, vectors = linalg.eigh(matrix @ matrix.T, driver="evd")
    return np.maximum(values[::-1], 0), vectors[:, ::-1]
