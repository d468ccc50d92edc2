from dataclasses import replace

import numpy as np
import pytest

import pdeinfer
from pdeinfer.backends.separable import device, training


class Captured(Exception):
    pass


@pytest.fixture(scope="module")
def step():
    """The first step of a nonlinear problem with a condition and scattered data."""
    problem = pdeinfer.Problem(
        fields=["u"],
        equations=["u_t + u*u_x = nu*u_xx"],
        conditions=["u = x at t = 0"],
        domain={"x": [0, 1], "t": [0, 2]},
        unknowns={"nu": {"guess": 0.1, "min": 0}},
    )
    rng = np.random.default_rng(0)
    x, t = rng.uniform(0, [1, 2], (1000, 2)).T

    def capture(state, rng, *_):
        def stop(step):
            raise Captured(step)

        training.trained(state, rng, stop)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Captured) as captured:
        patch.setattr("pdeinfer.backends.separable.refinement.trained", capture)
        pdeinfer.fit(problem, {"x": x, "t": t, "u": x / (1 + t) + rng.normal(0, 0.05, 1000)})
    return captured.value.args[0]


def matrix_of(system):
    units = np.eye(system.weights.size).reshape(-1, *system.weights.shape)
    return np.transpose([system.product(unit) for unit in units])


def test_the_jacobian_matches_differences_of_the_rows(step):
    system, frame = step.system, step.state.window.frame
    change = 1e-4 * np.random.default_rng(1).standard_normal(system.weights.shape)
    unknowns = step.state.transform.values(step.state.transform.start)
    response = system.product(change)
    for site in system.sites:
        ahead, behind = (site.values(frame, system.weights + sign * change, unknowns) for sign in (1, -1))
        for key, one, other in zip(site.formulas, ahead, behind, strict=True):
            expected = system.rows[key].whiten((one - other) / 2)
            np.testing.assert_allclose(
                response[system.slices[key]], expected, atol=1e-4 * abs(expected).max()
            )


def test_a_step_and_the_draws_are_those_of_dense_algebra(step):
    system = replace(step.system, freedom=0.01)
    jacobian, variances = matrix_of(system), system.variances.ravel()
    precision = jacobian.T @ jacobian + np.diag(1 / variances)
    exact = -np.linalg.solve(precision, jacobian.T @ system.residuals + system.weights.ravel() / variances)
    error = system.step().ravel() - exact
    assert error @ precision @ error < 0.01 * exact @ precision @ exact

    rng = np.random.default_rng(2)
    draws = np.array([system.draw(system.perturbation(rng), None).ravel() for _ in range(100)])
    standardised = draws @ np.linalg.cholesky(precision)
    assert np.mean(standardised**2) == pytest.approx(1, abs=0.05)
    assert np.linalg.norm(standardised, 2) ** 2 / 100 < 4.5  # the edge of the Marchenko-Pastur law is 4


def test_the_kernel_for_a_card_is_the_same_product(step):
    jacobian = step.system._jacobian
    weights = np.random.default_rng(3).standard_normal(jacobian.shape).astype(np.float32)
    expected = jacobian.normal_product(weights)
    np.testing.assert_allclose(device.by_jax(jacobian)(weights), expected, atol=1e-4 * np.abs(expected).max())
