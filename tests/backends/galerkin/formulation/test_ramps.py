"""Switches that follow a field, and powers that reach zero, against exact solutions."""

import numpy as np
import pytest

import pdeinfer
from pdeinfer import InputError, Problem

T = np.linspace(0.1, 5, 50)


def in_time(equation, *starts, **more):
    conditions = [f"{start} at t = 0" for start in starts]
    return Problem(fields="u", equations=equation, conditions=conditions, domain={"t": [0, 5]}, **more)


def noisy(values, sd):
    return {"t": T, "u": values + np.random.default_rng(0).normal(0, sd, len(T))}


def test_the_interval_of_a_rate_before_a_switch_is_that_of_the_exact_solution():
    problem = in_time(
        "u_t = where(u > 1, -a, -0.1)",
        "u = 2",
        unknowns={"a": {"guess": 1.5, "min": 0}},
        data={"noise": {"u": {"sd": 0.002, "memory": 0, "offset": 0}}, "where": "t > 1.55"},
    )
    result = pdeinfer.fit(problem, noisy(1 - 0.1 * (T - 1), 0.002))
    a = result.unknowns.loc["a"]
    assert result.converged and not result.physics_contradicted and a.low < 1 < a.high
    assert a.sd == pytest.approx(0.002 / 0.1 / np.sqrt(result.observations), rel=0.05)


def test_a_threshold_may_be_unknown():
    problem = in_time("u_t = where(u > level, -1, -0.1)", "u = 2", unknowns={"level": {"guess": 1.2}})
    result = pdeinfer.fit(problem, noisy(np.maximum(2 - T, 0.83 - 0.1 * T), 0.002))
    assert result.converged and result.unknowns.estimate.level == pytest.approx(0.7, abs=2e-3)
    with pytest.raises(InputError, match=r"across the jump.*--method solver"):
        pdeinfer.fit(problem, noisy(T, 1), method="pinn")


def test_a_reaction_of_unknown_order_may_run_out():
    unknowns = {"k": {"guess": 2, "min": 0}, "n": {"guess": 1, "min": 0}}
    data = noisy(np.maximum(1 - T / 2, 0) ** 2, 0.002)
    result = pdeinfer.fit(in_time("u_t = -k*u**n", "u = 1", unknowns=unknowns), data)
    assert result.converged and not result.warnings
    np.testing.assert_allclose(result.unknowns.estimate, [1, 0.5], rtol=0.03)


def test_a_thermostat_holds_its_temperature_on_part_of_its_power(tmp_path):
    define = {"power": "where(u < 50, 40, 0)", "energy": "integral(power, t)"}
    pdeinfer.solve(in_time("u_t = power - (u - 20)", "u = 20", define=define)).save(tmp_path / "r.nc")
    table, reached = pdeinfer.load(tmp_path / "r.nc").predict({"t": T}), np.log(4)
    np.testing.assert_allclose(table.u, np.minimum(60 - 40 * np.exp(-T), 50), rtol=1e-4)
    np.testing.assert_allclose(table.power, np.where(reached > T, 40, 30), rtol=1e-3)
    np.testing.assert_allclose(table.energy, 40 * reached + 30 * (5 - reached), rtol=1e-4)


def test_dry_friction_stops_a_block_for_good():
    result = pdeinfer.solve(in_time("u_tt = -pi**2*(u + 0.3*sign(u_t))", "u = 2", "u_t = 0"))
    np.testing.assert_allclose(result.predict({"t": [1, 2, 3, 5]}).u, [-1.4, 0.8, -0.2, -0.2], atol=1e-4)


def test_a_steady_state_may_have_a_dead_core():
    problem = Problem(
        fields="c",
        equations="c_xx = where(c > 0, 8, 0)",
        conditions=["c = 1 at x = 0", "c_x = 0 at x = 1"],
        domain={"x": [0, 1]},
    )
    table = pdeinfer.solve(problem).predict(grid={"x": 41})
    errors = np.abs(table.c - np.maximum(1 - 2 * table.x, 0) ** 2)
    assert errors.max() < 1e-4 and np.mean(errors < 2 * table.c_sd) > 0.9
