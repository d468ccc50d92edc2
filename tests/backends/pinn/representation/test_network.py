import jax
import jax.numpy as jnp
import numpy as np
import pytest

from pdeinfer import Problem
from pdeinfer.backends.pinn.representation.growth import new_network, widened
from pdeinfer.backends.pinn.representation.network import Probe
from pdeinfer.backends.pinn.representation.rows import Objective, Rows
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.scales.axis import Axis
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.modes import Modes

AXES = (Axis(1.0, 3.0, layers=(0.05, 0.0)), Axis(0.0, 0.5, periodic=True))
FRAME = Frame(AXES, (2.0, 0.0), (0.5, 3.0), (0.5, 3.0))
POINTS = np.random.default_rng(0).uniform([1.1, 0], [2.9, 0.5], (6, 2))


def formula(text):
    problem = Problem(
        fields=["u", "v"], equations=["u = v"], domain={"x": [1, 3], "y": [0, 0.5]}, define={"f": text}
    )
    return problem.quantities["f"]


@pytest.fixture
def tangent():
    rng = np.random.default_rng(1)
    network = new_network(FRAME, (5, 4), rng)
    plain = Tangent.of(
        network.with_weights(0.6 * rng.normal(size=len(network.weights))),
        [Modes.lowest(FRAME, 12 + field) for field in range(len(FRAME.scales))],
    )
    return plain.shifted(0.1 * rng.normal(size=len(plain.shift)))


@pytest.mark.parametrize(
    ("lower", "higher", "axis"),
    [
        ("u", "u_x", 0),
        ("v", "v_y", 1),
        ("u_x", "u_xy", 1),
        ("v_xx", "v_xxx", 0),
        ("u_xxx", "u_xxxx", 0),
        ("v_xyy", "v_xxyy", 0),
    ],
)
def test_each_derivative_is_the_slope_of_the_one_below(tangent, lower, higher, axis):
    step = 1e-6 * np.eye(2)[axis]
    ahead, behind = (tangent.evaluate([formula(lower)], POINTS + sign * step) for sign in (1, -1))
    np.testing.assert_allclose(
        tangent.evaluate([formula(higher)], POINTS), (ahead - behind) / 2e-6, rtol=1e-5
    )


def test_the_jacobian_agrees_with_automatic_differentiation(tangent):
    network, residual = tangent.network, formula("u*v_x + sin(u)*v_xxyy - x*u_yy")
    probe = Probe.at(FRAME, POINTS, residual.slots)
    with jax.enable_x64(True):
        by_jax = jax.jit(
            jax.jacfwd(
                lambda w: residual(POINTS, probe.read(network.with_weights(w).outputs(probe, jnp)), jnp)
            )
        )(network.weights)
    *_, gradient = next(Tangent.of(network, tangent.modes).rows([residual], POINTS))
    np.testing.assert_allclose(gradient[:, : len(network.weights)], by_jax, rtol=1e-8, atol=1e-8)


def test_a_jacobian_does_not_depend_on_which_residuals_came_before(tangent):
    network = tangent.network
    rows = Rows([formula("u*v_x + u_yy"), formula("v_xy")], POINTS, np.ones((2, 6)), np.zeros((2, 6)))
    _, expected = Objective(network, [rows]).linearise(network.weights)
    objective, weights = Objective(network, [rows]), 2 * network.weights
    objective.residual(weights)
    weights /= 2
    for _ in range(2):
        np.testing.assert_array_equal(objective.linearise(weights)[1], expected)


def test_periodicity_is_built_in(tangent):
    formulas = [formula("u"), formula("v_yy")]
    np.testing.assert_allclose(
        tangent.evaluate(formulas, POINTS), tangent.evaluate(formulas, POINTS + np.array([0, 0.5]))
    )


def test_growing_keeps_the_function(tangent):
    wider = widened(tangent.network, 9, POINTS, np.random.default_rng(2))
    assert wider.sizes[1:3] == (9, 9)
    np.testing.assert_allclose(wider.values(POINTS), tangent.network.values(POINTS))
