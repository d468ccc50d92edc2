import numpy as np
import pytest

from pdeinfer.numerics import State, descend
from pdeinfer.numerics.normal_equations import QR, ByJax, Cholesky


class Rosenbrock:
    def residual(self, w):
        return np.array([10 * (w[1] - w[0] ** 2), 1 - w[0]])

    def linearise(self, w):
        return self.residual(w), np.array([[-20 * w[0], 10], [-1, 0]])


class Linear:
    def __init__(self, rng):
        self.matrix, self.target = rng.normal(size=(30, 8)), rng.normal(size=30)

    def residual(self, w):
        return self.matrix @ w - self.target

    def linearise(self, w):
        return self.residual(w), self.matrix


class InBlocks(Linear):
    def blocks(self, w):
        yield from np.array_split(np.column_stack([self.matrix, self.residual(w)]), 3)


def test_it_follows_a_curved_valley_in_few_steps():
    state = descend(Rosenbrock(), State(np.array([-1.2, 1.0])), Cholesky, 100, enough=1e-10)
    np.testing.assert_allclose(state.weights, 1, atol=1e-9)
    assert state.steps < 30


def test_one_factorisation_bends_a_step_along_the_valley():
    # The plain Gauss-Newton step from here lands at (1, -3.84), where the residual is ten times as large.
    state = descend(Rosenbrock(), State(np.array([-1.2, 1.0]), damping=0.0), Cholesky, 1)
    assert np.linalg.norm(state.weights - 1) < 1e-6


@pytest.mark.parametrize(("kind", "solver"), [(Linear, Cholesky), (InBlocks, QR)])
def test_it_stops_at_the_least_squares_solution(kind, solver):
    linear = kind(np.random.default_rng(0))
    state = descend(linear, State(np.zeros(8)), solver, 1000)
    np.testing.assert_allclose(state.weights, np.linalg.lstsq(linear.matrix, linear.target)[0], atol=1e-7)
    assert state.steps < 30


def test_steps_through_jax_reach_the_same_point_in_double_precision(monkeypatch):
    monkeypatch.setattr("pdeinfer.numerics.normal_equations._WORTH_A_CARD", 0)
    monkeypatch.setattr("pdeinfer.numerics.normal_equations.has_card", lambda: True)
    state = descend(Rosenbrock(), State(np.array([-1.2, 1.0])), Cholesky, 30, enough=1e-13)
    np.testing.assert_allclose(state.weights, 1, atol=1e-12)
    assert ByJax(np.ones((3, 2))).inverse(-1) is None
