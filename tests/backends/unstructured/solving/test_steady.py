import numpy as np

import pdeinfer
from tests.backends.unstructured.shapes import DISC, FLOW, LAPLACE, SQUARE


def test_the_homotopy_reaches_the_driven_cavity_at_a_reynolds_number_of_1000():
    problem = pdeinfer.Problem(
        **FLOW,
        conditions=["u = 1 at lid", "v = 0 at lid", "u = 0 at elsewhere", "v = 0 at elsewhere"],
        domain=SQUARE,
        boundaries={"lid": "y = 1"},
        constants={"nu": 0.001},
    )
    table = pdeinfer.solve(problem, accuracy=0.005).predict({"x": [0.5, 0.5], "y": [0.1719, 0.9531]})
    # Botella and Peyret, Computers & Fluids 27 (1998), table 9.
    np.testing.assert_allclose(table.u, [-0.38857, 0.47233], atol=0.01)


def test_fluxes_that_do_not_balance_have_no_steady_state():
    problem = pdeinfer.Problem(**LAPLACE, **DISC, conditions="u_x*n_x + u_y*n_y = 1 + x at rim")
    result = pdeinfer.solve(problem, method="solver")
    assert not result.converged and "no solution" in result.warnings[0]
