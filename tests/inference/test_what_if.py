import numpy as np
import pytest

import pdeinfer

T = np.linspace(0.2, 4, 12)


def tank(k, inflow, t):
    return inflow / k * -np.expm1(-k * t)


def filled(method, conditions=("h = 0 at t = 0",), **entries):
    problem = pdeinfer.Problem(
        fields="h", equations="h_t = Q - k*h", conditions=list(conditions), domain={"t": [0, 6]}, **entries
    )
    data = {
        "t": T,
        "h": tank(0.7, 2, T) + np.random.default_rng(0).normal(0, 0.03, len(T)),
        "h_sd": 0.03 + 0 * T,
    }
    return pdeinfer.fit(problem, data, method=method)


@pytest.mark.parametrize("method", ["solver", "pinn"])
def test_another_constant_carries_the_interval_of_the_unknown(method):
    result, t = filled(method, constants={"Q": 2}, unknowns={"k": {"min": 0}}), np.array([1.0, 6.0])
    k, table = result.unknowns.loc["k"], result.predict({"t": t}, set={"Q": "3*3"})
    ends = [tank(own, 9, t) for own in (k.high, k.estimate, k.low)]
    np.testing.assert_allclose(table[["h_low", "h", "h_high"]].T, ends, rtol=1e-3)
    for constants, message in [({"k": 1}, "is an unknown"), ({"q": 1}, "not a constant")]:
        with pytest.raises(pdeinfer.InputError, match=message):
            result.predict({"t": t}, set=constants)


def test_the_prior_carries_what_it_learned_of_a_wrong_rate():
    result, t = filled("prior", constants={"Q": 2, "k": 0.5}), np.linspace(0.5, 4, 8)
    table, truth = result.predict({"t": t}, set={"Q": 3}), tank(0.7, 3, t)
    assert np.all((table.h_low < truth) & (truth < table.h_high))
    assert np.abs(table.h - truth).max() < 0.5 * np.abs(tank(0.5, 3, t) - truth).max()


def test_missing_conditions_cannot_be_carried():
    with pytest.raises(pdeinfer.InputError, match="conditions are missing"):
        filled("pinn", (), constants={"Q": 2, "k": 0.7}).predict({"t": [1]}, set={"Q": 3})


def test_an_unknown_near_zero_keeps_its_whole_interval():
    problem = pdeinfer.Problem(
        fields="h", equations="h_t = Q", conditions="h = h0 at t = 0", domain={"t": [0, 4]},
        constants={"Q": 1}, unknowns={"h0": {}},
    )  # fmt: skip
    result = pdeinfer.fit(problem, {"t": T, "h": T + 1e-5 + 0.1 * (-1) ** np.arange(12), "h_sd": 0.1 + 0 * T})
    assert result.predict({"t": [1]}, set={"Q": 2}).h_sd[0] == pytest.approx(0.1 / 12**0.5, rel=0.02)
