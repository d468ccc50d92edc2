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
        constants={"Q": 1}, unknowns={"h0": {}}, data={"noise": {"h": {"memory": 0, "offset": 0}}},
    )  # fmt: skip
    result = pdeinfer.fit(problem, {"t": T, "h": T + 1e-5 + 0.1 * (-1) ** np.arange(12), "h_sd": 0.1 + 0 * T})
    assert result.predict({"t": [1]}, set={"Q": 2}).h_sd[0] == pytest.approx(0.1 / 12**0.5, rel=0.02)


def decaying(method, unknown, factor=1):
    problem = pdeinfer.Problem(
        fields="c", equations="c_t = -k*c", conditions="c = c0 at t = 0", domain={"t": [0, 4]},
        constants={"c0": 2, "A": factor}, define={"y": "A*c"}, unknowns={"k": unknown},
    )  # fmt: skip
    noise = np.random.default_rng(0).normal(0, 0.02, len(T))
    return pdeinfer.fit(problem, {"t": T, "c": 2 * np.exp(-0.7 * T) + noise}, method=method)


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_numerical_error_of_a_definition_follows_its_constant(factor):
    points = {"t": [0, 1, 4]}
    table = decaying("solver", {"min": 0}).predict(points, set={"A": factor})
    fresh = decaying("solver", {"min": 0}, factor).predict(points)
    np.testing.assert_allclose(table[["y", "y_sd"]], fresh[["y", "y_sd"]], rtol=0.2)


def test_equations_that_were_taken_as_exact_stay_so(tmp_path):
    decaying("pinn", {"min": 0, "of": ["t"]}).save(tmp_path / "r.nc")
    result, points = pdeinfer.load(tmp_path / "r.nc"), {"t": [0, 1, 4]}
    before, after = result.predict(points), result.predict(points, set={"c0": 2.000001})
    assert after.c_sd[0] < 1e-5
    np.testing.assert_allclose(after[["c", "c_sd"]][1:], before[["c", "c_sd"]][1:], rtol=0.02)


@pytest.mark.parametrize("method", ["solver", "pinn"])
def test_a_level_that_the_data_set_is_kept(method):
    problem = pdeinfer.Problem(
        fields="p", equations="p_xx = -a*B*cos(x)", periodic="x", domain={"x": [0, "2*pi"]},
        constants={"B": 1}, unknowns={"a": {"min": 0}},
    )  # fmt: skip
    x = np.linspace(0, 6, 14)
    data = {"x": x, "p": 100 + np.cos(x) + np.random.default_rng(0).normal(0, 0.02, len(x))}
    table = pdeinfer.fit(problem, data, method=method).predict({"x": x}, set={"B": 2})
    np.testing.assert_allclose(table.p, 100 + 2 * np.cos(x), atol=0.05)
