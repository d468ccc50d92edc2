"""Unknowns in [domain], against exact solutions and the derivatives of those."""

import numpy as np
import pytest

import pdeinfer
from pdeinfer import InputError, Problem
from pdeinfer.backends.galerkin.model import GalerkinModel
from pdeinfer.data.gather import gather
from pdeinfer.data.table import Measurements

X = np.array([0.45, 0.8, 1.1])


def check(entries, values, exact, **coordinates):
    """Compare each quantity and its Jacobian with `exact`, at values that are far from the guesses."""
    problem = Problem(**entries)
    data = gather(problem, coordinates | {name: np.ones(3) for name in exact(**values)})
    prediction = GalerkinModel.of(problem, accuracy=1e-6).relaxed().predict(values, data)
    for name, expected in exact(**values).items():
        np.testing.assert_allclose(prediction.values[name], expected, atol=2e-4, err_msg=name)
        for column, (unknown, value) in enumerate(values.items()):
            ahead, behind = (exact(**values | {unknown: value + step})[name] for step in (1e-6, -1e-6))
            derivative = prediction.jacobians[name][:, column]
            np.testing.assert_allclose(derivative, (ahead - behind) / 2e-6, atol=2e-3, err_msg=name + unknown)


def test_both_ends_with_a_source_sensors_and_an_integral():
    entries = {
        "fields": "u",
        "equations": "u_xx = 6*x",
        "conditions": ["u = a**3 at x = a", "u_x*n_x = 12*R**2 at x = 2*R"],
        "domain": {"x": ["a", "2*R"]},
        "unknowns": {"a": {"guess": -1}, "R": {"guess": 0.3}},
        "define": {"slope": "u_x", "end": "u(2*R)", "fixed": "slope(1)", "total": "integral(u, x)"},
    }

    def exact(a, R):
        return {"u": X**3, "slope": 3 * X**2, "end": 8 * R**3, "fixed": 3, "total": 4 * R**4 - a**4 / 4}

    check(entries, {"a": 0.2, "R": 0.6}, exact, x=X)


def test_layers_and_a_point_source_stay_where_they_are():
    entries = {
        "fields": "T",
        "equations": "diff(k*T_x, x) + dirac(x - 0.9) = 0",
        "conditions": ["T = 0 at x = L", "flux = 1 at x = 0"],
        "domain": {"x": [0, "L"]},
        "unknowns": {"L": {"guess": 1}, "a": {"guess": 0.3}},
        "define": {"k": "where(x < a, 1, 4)", "flux": "-k*T_x", "joint": "T(a)", "through": "flux(a)"},
    }

    def exact(L, a):
        def T(x):
            return np.maximum(a - x, 0) + (2 * L - np.maximum(x, a) - np.maximum(x, 0.9)) / 4

        return {"T": T(X), "flux": 1.0 + (X > 0.9), "joint": T(a), "through": 1}

    check(entries, {"L": 1.5, "a": 0.6}, exact, x=X)


def test_a_rectangle():
    entries = {
        "fields": "u",
        "equations": "u_xx + u_yy = 0",
        "conditions": ["u = 0 at x = 0", "u = 0 at x = W", "u = 0 at y = 0", "u = sin(pi*x/W) at y = H"],
        "domain": {"x": [0, "W"], "y": [0, "H"]},
        "unknowns": {"W": {}, "H": {}},
    }

    def exact(W, H):
        return {"u": np.sin(np.pi * X / W) * np.sinh(np.pi * X / 2 / W) / np.sinh(np.pi * H / W)}

    check(entries, {"W": 1.4, "H": 0.7}, exact, x=X, y=X / 2)


def test_an_unknown_start():
    entries = {
        "fields": "c",
        "equations": "c_t = -t*c",
        "conditions": "c = 1 at t = t0",
        "domain": {"t": ["t0", 2]},
        "unknowns": {"t0": {"guess": 1}},
    }
    check(entries, {"t0": 0.6}, lambda t0: {"c": np.exp(np.minimum(t0**2 - X**2, 0) / 2)}, t=X)


SLAB = {
    "fields": "T",
    "equations": "T_t = alpha*T_xx",
    "conditions": ["T = cos(pi*x/L) at t = 0", "T_x = 0 at x = 0", "T_x = 0 at x = L"],
    "domain": {"x": [0, "L"], "t": [0, 1]},
    "unknowns": {"alpha": {"min": 0}, "L": {"prior": "normal(2, 0.02)"}},
}


def test_a_tolerance_reaches_the_interval():
    times = np.linspace(0.02, 1, 30)
    signal = -np.exp(-(np.pi**2) * times / 4) + np.random.default_rng(0).normal(0, 1e-4, 30)
    source = {"columns": {"T": "signal", "x": {"value": "L"}}, "noise": {"T": 1e-4}}
    result = pdeinfer.fit(Problem(**SLAB, data=[source]), {"t": times, "signal": signal})
    # The data fixes alpha/L², so the relative sd of alpha is twice that of L.
    assert result.unknowns.loc["alpha", ["estimate", "sd"]].tolist() == pytest.approx([1, 0.02], rel=0.02)
    assert result.noise == pytest.approx({"T_at_L": 1e-4})


def test_a_length_from_the_data_alone_gives_real_coordinates(tmp_path):
    problem = Problem(
        fields="u",
        equations="u_xx = -q",
        conditions=["u = 0 at x = 0", "u = 0 at x = L"],
        domain={"x": [0, "L"]},
        constants={"q": 2},
        unknowns={"L": {}},
    )
    x = np.linspace(0.1, 2.5, 25)
    u = x * (3 - x) + np.random.default_rng(0).normal(0, 0.01, 25)
    pdeinfer.fit(problem, {"x": x, "u": u}).save(tmp_path / "fit.nc")
    result = pdeinfer.load(tmp_path / "fit.nc")
    length, sd = result.unknowns.loc["L", ["estimate", "sd"]]
    assert length == pytest.approx(3, abs=3 * sd)
    table = result.predict(grid={"x": 4}, set={"q": 4})
    np.testing.assert_allclose(table.x, np.linspace(0, length, 4))
    np.testing.assert_allclose(table.u, 2 * table.x * (length - table.x), atol=1e-4)
    np.testing.assert_allclose(table.u_sd, 2 * table.x * sd, rtol=0.02, atol=1e-5)
    assert result.suggest(1).x[0] == pytest.approx(length)
    with pytest.raises(InputError, match="x = 4 is outside the domain"):
        result.predict({"x": [4.0]})


def test_a_switch_that_moves_with_the_domain_is_fixed_in_it():
    start = "T = where(abs(x - L/2) < L/10, 1, 0) at t = 0"
    problem = Problem(**SLAB | {"conditions": [start, *SLAB["conditions"][1:]]})
    assert problem.conditions[0].switches[0] == pytest.approx((0.8, 1.2))
    assert "x from 0 to L" in repr(pdeinfer.check(problem))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"conditions": "T = 0 at x = 2"}, "not on the boundary for all values .* x = 0 or x = L"),
        ({"domain": {"x": [0, "L*t"], "t": [0, 1]}}, "a number is needed"),
        ({"unknowns": {"alpha": {}, "L": {"guess": -1}}}, "puts the high end below the low end"),
        ({"holes": {"gap": "abs(x - 1) < 0.1"}}, "A hole along x"),
        ({"define": {"deep": "T(3, t)"}}, "x = 3 is outside the domain"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(InputError, match=message):
        Problem(**SLAB | changes)


def test_data_beyond_the_prior_is_refused():
    with pytest.raises(InputError, match=r"x = 1500 is outside the domain \[0, 2.12\]"):
        gather(Problem(**SLAB), {"x": [1500], "t": [0.5], "T": [1]})


@pytest.mark.parametrize("length", [1.45, 1.55])
def test_a_flux_is_read_on_one_side_of_an_interface_that_has_moved_since_the_solve(length):
    problem = Problem(
        fields="T",
        equations="diff(k*T_x, x) = 0",
        conditions=["T = 0 at x = L", "flux = 1 at x = 0"],
        domain={"x": [0, "L"]},
        unknowns={"L": {"guess": 1.5}},
        define={"k": "where(x < 0.6, 1, 4)", "flux": "-k*T_x"},
    )
    solved = GalerkinModel.of(problem).predict({"L": 1.5}, Measurements()).fields.solution
    linearised, _ = solved.extrapolated(np.array([length - 1.5]))
    flux = problem.quantities["flux"].at({"L": length})
    np.testing.assert_allclose(linearised.evaluate([flux], np.array([[0.59], [0.6], [0.61]])), 1, rtol=1e-6)
