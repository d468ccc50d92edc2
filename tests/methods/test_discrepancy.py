"""A model discrepancy on the solver."""

import numpy as np
import pandas as pd
import pytest

import pdeinfer
from pdeinfer import Problem
from pdeinfer.backends.galerkin import backend as galerkin
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.data.gather import gather
from pdeinfer.priors.parameters import Parameters
from pdeinfer.progress import silent

ROD = {
    "fields": "u",
    "equations": "u_t = D*u_xx",
    "conditions": ["u = A*sin(pi*x) at t = 0", "u = 0 at x = 0", "u = 0 at x = 1"],
    "domain": {"x": [0, 1], "t": [0, 1]},
    "constants": {"A": 1},
    "unknowns": {"D": {"guess": 0.1, "min": 0}},
}


def heated_rod(x, t):
    """It also has the source 0.3 sin(2 pi x), with D = 0.1."""
    rate = 0.1 * np.pi**2
    from_source = 0.3 / (4 * rate) * (1 - np.exp(-4 * rate * t)) * np.sin(2 * np.pi * x)
    return np.exp(-rate * t) * np.sin(np.pi * x) + from_source


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.delattr(Network, "__init__")


def test_the_fields_follow_a_missing_source_and_are_saved_whole(tmp_path):
    rng = np.random.default_rng(0)
    x, t = rng.random((2, 150))
    result = pdeinfer.fit(Problem(**ROD), {"x": x, "t": t, "u": heated_rod(x, t) + rng.normal(0, 0.003, 150)})
    assert (result.method, result.physics_contradicted, result.has_discrepancy) == ("solver", True, True)
    assert result.noise["u"] == pytest.approx(0.003, rel=0.2)
    # The mean of |0.3 sin(2 pi x)|.
    assert result.findings.departures[0].residual == pytest.approx(0.6 / np.pi, rel=0.2)

    table = result.predict(grid={"x": 15, "t": 15})
    truth = heated_rod(table.x, table.t)
    assert np.mean((table.u_low < truth) & (truth < table.u_high)) > 0.9
    assert table.u_sd.median() < 0.002
    result.save(tmp_path / "rod.nc")
    pd.testing.assert_frame_equal(pdeinfer.load(tmp_path / "rod.nc").predict(grid={"x": 15, "t": 15}), table)


def test_the_jacobian_by_a_discrepancy_matches_differences():
    problem = Problem(**ROD | {"equations": "u_t + u*u_x = D*u_xx"})
    rng = np.random.default_rng(0)
    data = gather(problem, dict(zip("xtu", rng.random((3, 30)), strict=True)))
    as_written = galerkin.solve(problem, 1e-3, rng, silent).posterior
    discrepancy = galerkin.discrepancy(problem, as_written, data, rng)
    parameters = Parameters(problem, {}, (discrepancy,))
    model = galerkin.forward_model(problem, silent, [discrepancy], 1e-4).relaxed()
    transform = parameters.transform
    direction = rng.standard_normal(len(transform))

    def predicted(length):
        return model.predict(transform.values(parameters.start + length * direction), data)

    change = transform.derivatives(parameters.start + 2e-3 * direction) * direction
    differences = (predicted(3e-3).values["u"] - predicted(1e-3).values["u"]) / 2e-3
    error = predicted(2e-3).jacobians["u"] @ change - differences
    assert np.linalg.norm(error) < 0.01 * np.linalg.norm(differences)


def decay(**entries):
    """The truth decays at the rate 0.7, and not 0.4."""
    return Problem(
        fields="c",
        equations="c_t = -0.4*c",
        conditions="c = dose/V at t = 0",
        domain={"t": [0, 5]},
        constants={"dose": 2},
        unknowns={"V": {"min": 0, "prior": "lognormal(1, 1.01)"}},
        **entries,
    )


def test_a_wrong_coefficient_is_carried_to_other_constants(tmp_path):
    t = np.linspace(0, 5, 40)
    measured = 2 * np.exp(-0.7 * t) + np.random.default_rng(0).normal(0, 0.005, 40)
    pdeinfer.fit(decay(), {"t": t, "c": measured}).save(tmp_path / "decay.nc")
    table = pdeinfer.load(tmp_path / "decay.nc").predict({"t": t}, set={"dose": 6})
    errors = table.c - 6 * np.exp(-0.7 * t)
    assert np.all(np.abs(errors) < 3 * table.c_sd) and np.abs(errors).max() < 0.15


def test_each_experiment_has_a_discrepancy():
    t = np.tile(np.linspace(0, 5, 30), 2)
    names = np.repeat(["slow", "quick"], 30)
    truth = 2 * np.exp(-np.repeat([0.3, 0.7], 30) * t)
    table = {"t": t, "experiment": names, "c": truth + np.random.default_rng(0).normal(0, 0.005, 60)}
    result = pdeinfer.fit(decay(data=[{"experiment": "slow"}, {"experiment": "quick"}]), table)
    predicted = result.predict({"t": t, "experiment": names})
    assert result.has_discrepancy and np.all(np.abs(predicted.c - truth) < 4 * predicted.c_sd)
    assert predicted.c_sd.max() < 0.005


def test_an_unknown_function_is_estimated_again_beside_the_discrepancy():
    problem = Problem(
        fields=["a", "b"],
        equations=["a_t = -k*a", "b_t = k*a"],
        conditions=["a = a0 at t = 0", "b = 0 at t = 0"],
        domain={"t": [0, 3]},
        constants={"a0": 1},
        unknowns={"k": {"of": ["t"], "min": 0}},
    )
    t = np.linspace(0, 3, 40)
    noise = np.random.default_rng(0).normal(0, 0.003, (2, 40))
    # Only 0.8 of a turns into b, which no rate can explain.
    data = {"t": t, "a": np.exp(-t) + noise[0], "b": 0.8 * (1 - np.exp(-t)) + noise[1]}
    result = pdeinfer.fit(problem, data)
    assert (result.method, result.has_discrepancy) == ("solver", True)
    assert result.noise == pytest.approx({"a": 0.003, "b": 0.003}, rel=0.3)
    # The same discrepancy is inferred again, for a prediction with other constants.
    table = result.predict({"t": t}, set={"a0": 1.0001})
    assert np.all(np.abs(table.b - 0.8 * (1 - np.exp(-t))) < 3 * table.b_sd) and table.b_sd.max() < 0.005
