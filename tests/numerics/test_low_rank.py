import numpy as np
import pytest
from scipy.sparse.linalg import aslinearoperator

from pdeinfer.numerics.low_rank import leading_singular_pairs, truncated_svd


@pytest.mark.parametrize("rows", [30, 300])
def test_it_finds_the_values_and_vectors_that_built_the_matrix(rows):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.standard_normal((size, 30))).Q for size in (rows, 50))
    values = 0.7 ** np.arange(30)
    squares, vectors = leading_singular_pairs(left * values @ right.T, 16, rng)
    np.testing.assert_allclose(squares[:8], values[:8] ** 2, rtol=1e-6)
    np.testing.assert_allclose(np.abs(vectors[:, :8].T @ left[:, :8]), np.eye(8), atol=1e-3)


@pytest.mark.parametrize("rows", [30, 300])
def test_an_operator_is_truncated_at_the_least_value(rows):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.standard_normal((size, 30))).Q for size in (rows, 500))
    values = 0.5 ** np.arange(30)
    factors = truncated_svd(aslinearoperator(left * values @ right.T), 20, 0.01, rng)
    leading = left[:, :7] * values[:7] @ right[:, :7].T
    np.testing.assert_allclose(factors[0] * factors[1] @ factors[2].T, leading, atol=1e-6)
