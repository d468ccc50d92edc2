import numpy as np
import pandas as pd
import pytest

import pdeinfer
from pdeinfer.examples.data import kovasznay

WINDOW = {"x": [0, 0.012], "y": [0, 0.01]}
STEADY_FLOW = {
    "fields": ["u", "v", "p"],
    "equations": [
        "u*u_x + v*u_y = -p_x/1000 + nu*(u_xx + u_yy)",
        "u*v_x + v*v_y = -p_y/1000 + nu*(v_xx + v_yy)",
        "u_x + v_y = 0",
    ],
    "domain": WINDOW,
}
VISCOSITY = {"nu": {"guess": 1e-5, "min": 0}}
TRANSPORT = {
    "fields": ["u"],
    "equations": ["u_t + c*u_x = D*u_xx"],
    "unknowns": {"D": {"guess": 0.1, "min": 0}, "c": {"guess": 0.5}},
}
CUBE = {
    "fields": ["T"],
    "equations": ["T_t = a*(T_xx + T_yy + T_zz)"],
    "conditions": ["T = sin(pi*x)*sin(pi*y)*sin(pi*z) at t = 0"]
    + [f"T = 0 at {axis} = {end}" for axis in "xyz" for end in (0, 1)],
    "domain": {axis: [0, 1] for axis in "xyzt"},
    "constants": {"a": 0.05},
}


def points(domain, count, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({name: rng.uniform(*ends, count) for name, ends in domain.items()})


def with_noise(table, names, sd):
    noise = np.random.default_rng(1).normal(0, sd, (len(table), len(names)))
    return table.assign(**dict(zip(names, (table[names] + noise).to_numpy().T, strict=True)))


def velocities(count):
    table = points(WINDOW, count)
    return with_noise(table.assign(**kovasznay(table.x, table.y)), ["u", "v"], 8e-5).drop(columns="p")


def flow_at_centres():
    x, y = np.meshgrid(*(low + (high - low) * (np.arange(40) + 0.5) / 40 for low, high in WINDOW.values()))
    table = pd.DataFrame({"x": x.ravel(), "y": y.ravel(), **kovasznay(x.ravel(), y.ravel())})
    return table.assign(p=table.p - table.p.mean())


def waves(table):
    """Three damped waves, with c = 1 and D = 0.02."""
    frequencies = np.array([[3], [7.3], [11.1]])
    rates = (1 - np.sqrt(1 + 0.08j * frequencies)) / 0.04
    return table.assign(u=np.exp(rates * table.x.values + 1j * frequencies * table.t.values).real.sum(axis=0))


def cooling(table, a):
    return table.assign(
        T=np.sin(np.pi * table[["x", "y", "z"]]).prod(axis=1) * np.exp(-3 * np.pi**2 * a * table.t)
    )


def assert_finds(result, truth, tolerances, **constants):
    assert result.converged and "separable" in result.reason
    for name, value in constants.items():
        found = result.unknowns.loc[name]
        assert abs(found.estimate - value) < 3 * found.sd < 0.15 * value
    table = result.predict(truth.drop(columns=result.problem.fields, errors="ignore"))
    for name, tolerance in tolerances.items():
        exact = truth[name].to_numpy()
        assert np.linalg.norm(table[name] - exact) < tolerance * np.linalg.norm(exact)
        assert np.mean((table[f"{name}_low"] <= exact) & (exact <= table[f"{name}_high"])) > 0.85


def test_pressure_and_viscosity_are_found_beside_outliers_and_the_result_opens_whole(tmp_path):
    data = velocities(600)
    data.loc[:4, "u"] += 0.004
    result = pdeinfer.fit(pdeinfer.Problem(**STEADY_FLOW, unknowns=VISCOSITY), data)
    assert_finds(result, flow_at_centres(), {"u": 0.005, "v": 0.03, "p": 0.03}, nu=1e-6)
    assert not result.physics_contradicted and result.set_aside.row.nunique() == 5

    result.save(tmp_path / "r.nc")
    loaded = pdeinfer.load(tmp_path / "r.nc")
    pd.testing.assert_frame_equal(loaded.predict(data[["x", "y"]]), result.predict(data[["x", "y"]]))
    assert len(loaded.suggest(2, target="nu")) == 2


def test_exact_data_gets_an_interval_that_allows_for_the_resolution():
    domain = {"x": [0, 1], "t": [0, 2]}
    result = pdeinfer.fit(pdeinfer.Problem(**TRANSPORT, domain=domain), waves(points(domain, 5000)))
    assert_finds(result, waves(points(domain, 500, 1)), {"u": 0.002}, D=0.02, c=1)
    assert (result.unknowns.sd / result.unknowns.estimate).min() > 0.002


def test_a_component_that_is_not_measured_follows_from_the_equations():
    result = pdeinfer.fit(
        pdeinfer.Problem(**STEADY_FLOW, unknowns=VISCOSITY), velocities(1500).drop(columns="v")
    )
    assert_finds(result, flow_at_centres(), {"v": 0.05, "p": 0.03}, nu=1e-6)


@pytest.mark.parametrize("nu", [1e-6, 4e-6])
def test_a_wrong_coefficient_is_reported_and_does_not_spoil_the_pressure(nu):
    result = pdeinfer.fit(pdeinfer.Problem(**STEADY_FLOW, constants={"nu": nu}), velocities(600))
    assert_finds(result, flow_at_centres(), {"u": 0.005, "p": 0.04})
    assert result.physics_contradicted == (nu != 1e-6)


@pytest.mark.parametrize("method", ["auto", "pinn"])
def test_a_missing_term_is_reported_and_the_field_may_follow_the_data(method):
    domain = {"x": [0, 1], "t": [0, 2]}
    problem = pdeinfer.Problem(
        fields=["u"], equations=["u_t = D*u_xx"], domain=domain, unknowns={"D": {"min": 0}}
    )
    result = pdeinfer.fit(problem, with_noise(waves(points(domain, 1500)), ["u"], 0.05), method=method)
    assert result.physics_contradicted
    if method == "auto":
        assert_finds(result, waves(points(domain, 500, 1)), {"u": 0.04})


def test_a_long_recording_with_a_pause_goes_window_by_window():
    domain = {"x": [0, 1], "t": [0, 80]}
    is_recorded = "t < 14 or t > 66"
    data = with_noise(waves(points(domain, 12_000).query(is_recorded)), ["u"], 0.05)
    result = pdeinfer.fit(pdeinfer.Problem(**TRANSPORT, domain=domain), data)
    # What flows in after the last reading is not determined.
    assert_finds(
        result, waves(points(domain, 2000, 1).query("t < 13.5 or 66.5 < t < 79.5")), {"u": 0.03}, D=0.02, c=1
    )
    assert len(result.posterior.best_solution.networks) > 2
    in_pause = waves(points({"x": [0, 1], "t": [14, 66]}, 500))
    assert_finds(result, in_pause, {"u": 1.1})


def test_a_forecast_beyond_the_data_has_a_band_as_wide_as_its_error():
    domain = {"x": [0, 1], "t": [0, 3.5]}
    data = with_noise(waves(points({"x": [0, 1], "t": [0, 2]}, 1200)), ["u"], 0.05)
    ahead = waves(points({"x": [0, 1], "t": [2.5, 3.5]}, 500))
    found = pdeinfer.fit(pdeinfer.Problem(**TRANSPORT, domain=domain), data).predict(ahead[["x", "t"]])
    assert 0.4 < np.linalg.norm(found.u_sd) / np.linalg.norm(found.u - ahead.u) < 3


def test_experiments_share_their_unknowns():
    domain = {"x": [0, 1], "t": [0, 2]}
    data = with_noise(waves(points(domain, 2400)), ["u"], 0.05).assign(experiment=["a", "b"] * 1200)
    both = pdeinfer.fit(
        pdeinfer.Problem(**TRANSPORT, domain=domain, data=[{"experiment": "a"}, {"experiment": "b"}]), data
    )
    one = pdeinfer.fit(pdeinfer.Problem(**TRANSPORT, domain=domain), data[::2].drop(columns="experiment"))
    assert_finds(both, waves(points(domain, 500, 1)).assign(experiment="b"), {"u": 0.02}, D=0.02, c=1)
    np.testing.assert_allclose(both.unknowns.sd / one.unknowns.sd, 0.5**0.5, rtol=0.2)


def test_four_coordinates_are_solved_without_data():
    result = pdeinfer.solve(pdeinfer.Problem(**CUBE), method="pinn")
    assert_finds(result, cooling(points(CUBE["domain"], 500), 0.05), {"T": 1e-3})


def test_few_rows_correct_a_complete_problem():
    data = with_noise(cooling(points(CUBE["domain"], 100), 0.07), ["T"], 0.005)
    result = pdeinfer.fit(pdeinfer.Problem(**CUBE), data)
    truth = cooling(points(CUBE["domain"], 2000, 1), 0.07)
    assert_finds(result, truth, {"T": 0.02})
    assert result.physics_contradicted
    distance = np.sqrt(np.mean((truth["T"] - cooling(truth, 0.05)["T"]) ** 2))
    assert result.findings.moved["T"] == pytest.approx(distance, rel=0.2)
