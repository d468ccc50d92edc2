import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pdeinfer.numerics.krylov import conjugate_gradients, gmres


@given(st.integers(1, 30), st.integers(0, 1000))
def test_it_agrees_with_elimination(size, seed):
    rng = np.random.default_rng(seed)
    matrix, load = np.eye(size) + rng.normal(size=(size, size)) / (3 * size**0.5), rng.normal(size=size)
    np.testing.assert_allclose(
        gmres(matrix.dot, load, 1e-10, 40)[0], np.linalg.solve(matrix, load), atol=1e-8
    )


def test_a_failure_is_not_a_number():
    assert np.isnan(gmres(lambda v: np.roll(v, 1), np.eye(9)[0], 1e-3, 5)[0]).all()


@given(st.integers(1, 40), st.integers(0, 1000))
def test_conjugate_gradients_agree_with_elimination(size, seed):
    rng = np.random.default_rng(seed)
    root, load = rng.normal(size=(2 * size, size)) * 10 ** rng.uniform(-3, 3, size), rng.normal(size=size)
    matrix = root.T @ root
    found, _ = conjugate_gradients(matrix.dot, load, np.diag(matrix), lambda gain: 1e-12 * gain, 200)
    exact = np.linalg.solve(matrix, load)
    assert np.linalg.norm(root @ (found - exact)) < 1e-4 * np.linalg.norm(root @ exact)
