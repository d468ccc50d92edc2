import numpy as np
import pytest
from scipy.integrate import solve_ivp

import pdeinfer


@pytest.mark.parametrize("saturation", [1e-2, 1e-4, 1e-6, 1e-8])
def test_a_substrate_that_runs_out_stays_at_zero(saturation):
    problem = pdeinfer.Problem(
        fields=["u", "v"],
        equations=["u_t = -u*v/(K + u)", "v_t = 0.5*u*v/(K + u)"],
        conditions=["u = 10 at t = 0", "v = 0.1 at t = 0"],
        domain={"t": [0, 20]},
        constants={"K": saturation},
    )
    result = pdeinfer.solve(problem, method="solver")
    end = result.predict({"t": [20]})
    # Half of the substrate turns into v.
    assert result.converged and (end.u[0], end.v[0]) == pytest.approx((0, 5.1), abs=1e-3)


def test_a_removable_singularity_may_be_crossed():
    problem = pdeinfer.Problem(
        fields="u",
        equations="u_t = (u + 1)/(1 - exp(-u - 1))",
        conditions="u = -2 at t = 0",
        domain={"t": [0, 3]},
    )
    exact = solve_ivp(lambda t, u: (u + 1) / -np.expm1(-u - 1), (0, 3), [-2.0], rtol=1e-10).y[0, -1]
    assert pdeinfer.solve(problem, method="solver").predict({"t": [3]}).u[0] == pytest.approx(exact, rel=1e-4)
