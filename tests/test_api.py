import doctest
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import pdeinfer
from benchmarks import trials, variety
from benchmarks.references import integrated
from benchmarks.solve import judge
from pdeinfer import Problem


@pytest.mark.parametrize(
    "name",
    [
        "wave",
        "reaction-diffusion",
        "poisson",
        "beam",
        "stiff",
        "wall-layer",
        "outflow-layer",
        "advection",
        "switched-source",
    ],
)
def test_the_network_meets_exact_solutions(name):
    result, error, _ = judge(name, "pinn")
    assert result.converged and not result.warnings
    assert error < 1e-4


@pytest.mark.parametrize(("length", "size"), [(1e-6, 1e6), (1e4, 1e-9)])
@pytest.mark.parametrize("method", ["pinn", "solver"])
def test_units_do_not_matter(length, size, method):
    problem = Problem(
        fields="u", equations="L^2*u_xx = -25*u", conditions=["u = 0 at x = 0", "L*u_x = 5*A at x = 0"],
        domain={"x": [0, "L"]}, constants={"L": length, "A": size},
    )  # fmt: skip
    table = pdeinfer.solve(problem, method=method).predict(grid={"x": 50})
    np.testing.assert_allclose(table.u / size, np.sin(5 * table.x / length), atol=1e-5)


@pytest.mark.parametrize("method", ["pinn", "solver"])
def test_a_field_without_a_level_has_zero_mean(method):
    problem = Problem(fields="p", equations="p_xx = -cos(x)", periodic="x", domain={"x": [0, "2*pi"]})
    table = pdeinfer.solve(problem, method=method).predict(grid={"x": 30})
    np.testing.assert_allclose(table.p, np.cos(table.x), atol=1e-5)


def test_a_missing_condition_is_unknown_and_named():
    result = pdeinfer.solve(
        Problem(fields="u", equations="u_xx = 0", conditions="u = 1 at x = 0", domain={"x": [0, 1]})
    )
    sds = result.predict(grid={"x": 2}).u_sd
    assert sds[0] < 1e-3 < 0.2 < sds[1]
    assert "Left undetermined: u. Add conditions along x" in result.warnings[0]


def test_unknowns_are_solved_at_their_guesses():
    problem = Problem(
        fields="c",
        equations="c_t = -k*c",
        conditions="c = 1 at t = 0",
        domain={"t": [0, 1]},
        unknowns={"k": {"guess": 2}},
    )
    result = pdeinfer.solve(problem)
    assert result.predict({"t": [1]}).c[0] == pytest.approx(np.exp(-2), rel=1e-5)
    assert "k = 2" in result.warnings[0]


def test_a_measured_definition_informs_the_field(decay):
    t = np.linspace(0, 5, 25)
    table = pdeinfer.fit(decay, {"t": t, "rate": 1.4 * np.exp(-0.7 * t), "rate_sd": 0.003}).predict({"t": t})
    assert "rate_obs_low" in table and "c_obs_low" not in table
    assert np.all(np.abs(table.c - 2 * np.exp(-0.7 * t)) < 3 * table.c_sd)
    assert np.abs(table.rate - 1.4 * np.exp(-0.7 * t)).max() < 0.01


def test_a_measured_logarithm_survives_a_long_step(decay):
    problem, t = Problem(**decay.to_dict() | {"define": {"level": "log(c)"}}), np.linspace(0, 5, 20)
    result = pdeinfer.fit(problem, {"t": t, "level": np.log(2) - 0.9 * t, "level_sd": 0.02})
    assert result.converged
    np.testing.assert_allclose(result.predict({"t": t}).c, 2 * np.exp(-0.9 * t), rtol=0.04)


def test_a_field_without_an_equation_is_inferred():
    conditions = ["u = 0 at x = 0", "u = 0 at x = 1"]
    problem, x = (
        Problem(fields=["u", "s"], equations="u_xx = -s", conditions=conditions, domain={"x": [0, 1]}),
        np.linspace(0, 1, 40),
    )
    table = pdeinfer.fit(problem, {"x": x, "u": np.sin(np.pi * x), "u_sd": 0.01}).predict({"x": x})
    assert np.all(np.abs(table.s - np.pi**2 * np.sin(np.pi * x)) < 2 * table.s_sd)
    assert table.s_sd[20] < 1


def test_a_wrong_rate_of_growth_is_overcome():
    result, error, _ = variety.judge("wrong infection rate", seed=1)
    assert result.converged and error < 0.02


def test_each_row_counts_by_its_own_noise(decay):
    data = {"t": [2, 2, 2], "c": [1.2, 1.2, 5.0], "c_sd": [0.01, 0.01, 10]}
    at = pdeinfer.fit(decay, data).predict({"t": [2]}).iloc[0]
    assert at.c == pytest.approx(1.2, abs=0.003)
    assert at.c_sd == pytest.approx(0.01 / np.sqrt(2), rel=0.1)


def test_data_stands_in_for_missing_conditions():
    problem = Problem(fields="y", equations="y_tt = -4*sin(y)", domain={"t": [0, 6]})
    swing = integrated(lambda t, y: [y[1], -4 * np.sin(y[0])], [1.5, 0], 6)
    t = np.linspace(0, 4, 25)
    result = pdeinfer.fit(problem, {"t": t, "y": swing(t)[0] + np.random.default_rng(0).normal(0, 0.03, 25)})
    table = result.predict(grid={"t": 60})
    assert result.converged and not result.physics_contradicted
    assert np.abs(table.y - swing(table.t)[0]).max() < 0.1


def test_data_without_noise_is_followed(decay):
    t, between = np.linspace(0, 5, 30), np.linspace(0.1, 4.9, 17)
    result = pdeinfer.fit(decay, {"t": t, "c": 2 / (1 + t)})
    assert result.converged and result.noise["c"] < 1e-3
    np.testing.assert_allclose(result.predict({"t": between}).c, 2 / (1 + between), atol=2e-3)


def test_the_departure_is_in_the_equations_units(decay_fit):
    """The truth leaves c_t + 0.4 c = -0.6 exp(-0.7 t)."""
    assert decay_fit.findings.departures[0].residual == pytest.approx(
        0.6 * (1 - np.exp(-3.5)) / 3.5, rel=0.15
    )


def test_bands_hold_and_true_physics_is_not_contradicted(decay):
    rng, grid, noise, runs = np.random.default_rng(0), np.linspace(0, 5, 40), 0.05, []
    for rate in [0.4] * 10 + list(rng.uniform(0.15, 1.2, 20)):
        t = rng.uniform(0, 5, 15)
        result = pdeinfer.fit(decay, {"t": t, "c": 2 * np.exp(-rate * t) + rng.normal(0, noise, 15)})
        table, truth = result.predict({"t": grid}), 2 * np.exp(-rate * grid)
        runs.append({
            "rate": rate,
            "contradicted": result.physics_contradicted,
            "held": np.mean((table.c_low <= truth) & (truth <= table.c_high)),
            "squared_z": np.mean(((table.c - truth) / table.c_sd) ** 2),
            "sd": table.c_sd.median(),
        })  # fmt: skip
    runs = pd.DataFrame(runs)
    right, wrong = runs[:10], runs[10:]
    assert wrong.held.mean() > 0.92 and runs.held.min() > 0.5
    # Bands that hold only by being wide would fail these.
    assert 0.4 < wrong.squared_z.mean() < 1.5 and runs.sd.max() < 1.2 * noise
    assert not right.contradicted.any() and wrong.contradicted[(wrong.rate - 0.4).abs() > 0.1].all()


def test_the_water_tunnel(shared_data):
    folder = shared_data / "water-tunnel"
    result = pdeinfer.fit(trials.PROBLEMS / "water-tunnel.toml", folder / "sample30.csv")
    truth = trials.tunnel("30 points", 0, folder / "field.csv").truth[::10]
    table, u = result.predict(truth), truth.u.to_numpy()
    assert np.mean((table.u - u) ** 2) < 1.6e-5  # a Gaussian process's median
    assert np.mean((table.u_obs_low <= u) & (u <= table.u_obs_high)) > 0.88


def test_importing_changes_no_global_setting():
    code = """
import os, jax, numpy
state = lambda: (dict(jax.config.values), numpy.geterr(), numpy.get_printoptions(), dict(os.environ))
before = state()
from pdeinfer import *
assert state() == before
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_docstring_example_runs():
    import pdeinfer.model.problem as module

    assert doctest.testmod(module) == (0, 1)
