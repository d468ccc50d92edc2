import ngsolve
import numpy as np
import pytest
from ngsolve import dx, grad

from pdeinfer.backends.unstructured.discretisation.linear import choice
from pdeinfer.backends.unstructured.discretisation.linear.inverse import inverse
from pdeinfer.backends.unstructured.discretisation.space import assembled
from pdeinfer.errors import SolveFailed
from tests.backends.unstructured.discretisation.linear.systems import conduction, cube, smooth_fields

NO_ROOM = choice.Use(solves=1, tolerance=1e-11, max_bytes=0)
NO_MODES = np.zeros((0, 0))


@pytest.fixture
def factorised(monkeypatch):
    """The matrices that are factorised, if that costs as much as 100 iterations."""
    space, matrix = conduction()
    matrices, factors = [], choice.factors
    cost = 100 * choice._PER_ITERATION_AND_ENTRY * matrix.nnz
    monkeypatch.setattr(choice, "_PER_MULTIPLICATION", 0)
    monkeypatch.setattr(choice, "_PER_FACTOR_ENTRY", cost / space.dissection.entries)
    monkeypatch.setattr(choice, "factors", lambda *both: matrices.append(both[0]) or factors(*both))
    return matrices


@pytest.mark.parametrize("use", [choice.ONCE, NO_ROOM])
def test_a_null_space_is_bordered(use):
    space = cube(2, (2,))
    (u,), (v,) = space.product.TnT()
    matrix = assembled(ngsolve.BilinearForm((grad(u) * grad(v) + 2 * grad(u)[0] * v) * dx))
    modes = space.interpolate(np.ones((1, len(space.mesh.nodes))))[None]
    border = space.mass @ modes.T
    dense = np.linalg.inv(np.block([[matrix.toarray(), border], [border.T, 0]]))[:-1, :-1]
    rows = np.random.default_rng(0).standard_normal((2, space.size))
    solve = inverse(matrix, space, modes, use)
    assert solve(rows) == pytest.approx(rows @ dense.T, abs=1e-6)
    assert solve.transposed(rows) == pytest.approx(rows @ dense, abs=1e-6)


@pytest.mark.parametrize(("calls", "rows", "factorisations"), [(1, 2, 0), (1, 30, 1), (30, 1, 1)])
def test_many_solves_pay_for_the_factors(factorised, calls, rows, factorisations):
    space, matrix = conduction()
    expected = np.tile(smooth_fields(space), (rows, 1))
    solve = inverse(matrix, space, NO_MODES)
    for _ in range(calls):
        assert np.abs(solve(expected @ matrix.T) - expected).max() < 1e-6
    assert len(factorised) == factorisations


def test_short_waves_are_factorised_or_refused(factorised, monkeypatch):
    space, matrix = conduction()
    matrix = matrix - 2000 * space.mass
    expected = smooth_fields(space)
    assert np.abs(inverse(matrix, space, NO_MODES)(matrix @ expected) - expected).max() < 1e-6
    assert len(factorised) == 1
    monkeypatch.setattr(choice, "_MAX_ITERATIONS", 20)
    with pytest.raises(SolveFailed):
        inverse(matrix, space, NO_MODES, NO_ROOM)(matrix @ expected)
