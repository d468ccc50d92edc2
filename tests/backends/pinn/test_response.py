import numpy as np

from pdeinfer import Problem
from pdeinfer.backends.pinn.response import NetworkResponse
from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.progress import Progress


def test_the_response_to_a_forcing_is_that_of_the_greens_function():
    problem = Problem(
        fields="u",
        equations="u_xx = 2",
        conditions=["u = 0 at x = 0", "u = 1 at x = 1"],
        domain={"x": [0, 1]},
    )
    rng = np.random.default_rng(0)
    response = NetworkResponse(problem, PhysicsTraining(problem, 1e-4, rng, Progress()).run().network, rng)
    amplitudes = np.zeros(response.forcings[-1].columns.stop)
    amplitudes[:20] = rng.normal(size=20)

    x, s = np.linspace(0, 1, 11)[:, None], np.linspace(0, 1, 4001)
    green = np.minimum(x, s) * (np.maximum(x, s) - 1)
    expected = np.trapezoid(green * response.forcing(0, amplitudes, s[:, None]), s)
    _, unforced, change = next(response.of("u", x))
    np.testing.assert_allclose(unforced, x[:, 0] ** 2, atol=1e-6)
    np.testing.assert_allclose(change @ amplitudes, expected, atol=1e-4 * np.abs(expected).max())
