import numpy as np
from scipy import linalg
from scipy.optimize import lsq_linear

from pdeinfer.numerics.box_quadratic import minimise_quadratic


def test_it_matches_bounded_least_squares_on_ill_conditioned_problems():
    rng = np.random.default_rng(0)
    for size in rng.integers(1, 10, 40):
        matrix = rng.normal(size=(12, size)) * 10 ** rng.uniform(-5, 0, size) @ rng.normal(size=(size, size))
        target = rng.normal(size=12)
        low = -(10 ** rng.uniform(-1, 4, size)) * (rng.random(size) > 0.2)
        high = 10 ** rng.uniform(-1, 4, size)
        x = minimise_quadratic(matrix.T @ matrix, -target @ matrix, low, high)
        expected = lsq_linear(matrix, target, (low, high), method="bvls").x
        assert np.all((low <= x) & (x <= high))
        assert linalg.norm(matrix @ x - target) < linalg.norm(matrix @ expected - target) + 1e-8


def test_hundreds_of_active_bounds_take_few_factorisations(monkeypatch):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(600, 300))
    hessian = matrix.T @ matrix
    gradient = hessian @ rng.normal(size=300)
    sizes = []
    factor = linalg.cho_factor
    monkeypatch.setattr(
        linalg, "cho_factor", lambda a, **options: sizes.append(len(a)) or factor(a, **options)
    )
    x = minimise_quadratic(hessian, gradient, np.full(300, -0.3), np.full(300, 0.3))
    assert np.sum(np.abs(x) == 0.3) > 200 and len(sizes) < 25
    # The optimality condition: a projected gradient step stays where it is.
    np.testing.assert_allclose(np.clip(x - gradient - hessian @ x, -0.3, 0.3), x, atol=1e-8)
