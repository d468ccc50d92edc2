import numpy as np
import pytest
from scipy.special import erfcx

import pdeinfer
from pdeinfer import InputError, Problem


def tank(start, source="0", inflow="0", **more):
    """A stirred tank that feeds a deep slab."""
    return Problem(
        fields="u",
        equations=f"u_t = u_xx + {source}",
        conditions=[f"u = {start} at t = 0", f"u_t = b*u_x + {inflow} at x = 0", "u_x = 0 at x = 10"],
        domain={"x": [0, 10], "t": [0, 1]},
        **more,
    )


T = np.linspace(0.02, 1, 25)
LEVEL = erfcx(2 * np.sqrt(T))  # Carslaw and Jaeger's solution for b = 2, from a level of 1


def test_a_face_with_storage_keeps_its_start_value():
    problem = tank("where(x > 0, 0, h)", unknowns={"b": {"min": 0}, "h": {"guess": 3}})
    noise = np.random.default_rng(0).normal(0, 1e-4, len(T))
    result = pdeinfer.fit(problem, {"x": 0 * T, "t": T, "u": 0.6 * LEVEL + noise})
    assert result.converged and not result.physics_contradicted
    np.testing.assert_allclose(result.unknowns.estimate, [2, 0.6], rtol=3e-3)
    with pytest.raises(InputError, match=r"start value on a face.*--method solver"):
        pdeinfer.fit(problem, {"x": 0 * T, "t": T, "u": LEVEL}, method="prior")


def test_an_impulse_in_the_interior_does_not_reach_the_store():
    result = pdeinfer.solve(tank("0", "dirac(t)", constants={"b": 2}), method="solver")
    np.testing.assert_allclose(result.predict({"x": 0 * T, "t": T}).u, 1 - LEVEL, atol=1e-4)


def test_impulses_fill_the_store_at_known_and_unknown_times():
    unknowns = {"b": {"guess": 1, "min": 0}, "V": {"guess": 1}, "a": {"guess": 0.46}}
    problem = tank("0", inflow="dirac(t) + V*dirac(t - a)", unknowns=unknowns)
    second = 0.5 * erfcx(2 * np.sqrt(np.abs(T - 0.455))) * (T > 0.455)
    noise = np.random.default_rng(0).normal(0, 1e-4, len(T))
    result = pdeinfer.fit(problem, {"x": 0 * T, "t": T, "u": LEVEL + second + noise})
    assert result.converged and not result.physics_contradicted
    np.testing.assert_allclose(result.unknowns.estimate, [2, 0.5, 0.455], rtol=5e-3)
