import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm

import pdeinfer

T = np.linspace(0.1, 10, 150)


def decay(noise, unknowns):
    return pdeinfer.Problem(
        fields="C",
        equations="C_t = -k*C",
        conditions="C = C0 at t = 0",
        domain={"t": [0, 10]},
        unknowns={name: {"min": 0} for name in ["k", "C0", *unknowns]},
        data={"noise": {"C": noise}},
    )


@pytest.fixture(scope="module")
def measured():
    level = 20 * np.exp(-0.5 * T)
    return level + (0.05 + 0.1 * level) * np.random.default_rng(0).standard_normal(len(T))


@pytest.mark.parametrize("method", ["solver", "pinn", "prior"])
def test_noise_that_grows_has_the_right_likelihood(measured, method):
    def cost(logs):
        k, start, a, b = np.exp(logs)
        level = start * np.exp(-k * T)
        return -norm.logpdf(measured, level, a + b * level).sum()

    best = minimize(cost, np.log([0.5, 20, 0.05, 0.1]))
    result = pdeinfer.fit(decay("a + b*C", "ab"), {"t": T, "C": measured}, method=method)
    estimates = result.unknowns
    assert not result.physics_contradicted and result.set_aside.empty
    assert np.all(
        np.abs(estimates.estimate - np.exp(best.x)) < (1 if method == "prior" else 0.3) * estimates.sd
    )

    table = result.predict({"t": [1, 9]})
    widths = (table.C_obs_high - table.C_obs_low) / 3.92
    np.testing.assert_allclose(widths, 0.05 + 0.1 * table.C, rtol=0.25)


@pytest.mark.parametrize("noise", ["-0.1*C", "where(t < 5, 0.1, 0)", "0.1*C - 1", "log(-C)"])
def test_a_formula_that_is_not_positive_is_refused(measured, noise):
    with pytest.raises(pdeinfer.InputError, match="not positive"):
        pdeinfer.fit(decay(noise, ""), {"t": T, "C": measured}, method="solver")
