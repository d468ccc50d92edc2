import numpy as np
import pandas as pd
import pytest

import pdeinfer
from benchmarks import constants
from benchmarks.inverse_problems import CASES, draw
from benchmarks.references import integrated
from pdeinfer import InputError, Problem

OPEN = ("no-conditions", "no-start", "open-wake")


def check(name, result):
    table = pd.concat([result.unknowns, result.derived])
    assert result.converged and not result.physics_contradicted
    assert set(table.index[table.identified]) == set(CASES[name].truth)
    for key, truth in CASES[name].truth.items():
        assert abs(table.estimate[key] - truth) < 3.5 * table.sd[key] < 0.6 * truth


@pytest.mark.parametrize("name", sorted(set(CASES) - {"open-wake"}))
def test_auto_finds_the_constants_of_many_fields(name):
    result = pdeinfer.fit(*draw(name))
    check(name, result)
    assert result.method == ("pinn" if name in OPEN else "solver")


@pytest.mark.parametrize(
    "name", ["reaction-chain", "stiff-kinetics", "cantilever", "only-together", "heated-plate", "epidemic"]
)
def test_the_network_and_the_solver_agree(name):
    network, solver = (pdeinfer.fit(*draw(name), method=method) for method in ("pinn", "solver"))
    check(name, network)
    first, second = (pd.concat([r.unknowns, r.derived]).query("identified") for r in (network, solver))
    assert np.all(np.abs(first.estimate - second.estimate) < 0.2 * second.sd)
    np.testing.assert_allclose(first.sd, second.sd, rtol=0.1)


def test_the_viscosity_behind_a_shock_is_that_of_maximum_likelihood():
    table = constants.draw("Burgers", 0.3, 0)
    best, bound = constants.maximum_likelihood("Burgers", table)
    result = pdeinfer.fit(constants.PROBLEMS / "burgers-inverse.toml", table)
    assert abs(np.log(result.unknowns.estimate.nu / best)) < 0.1 * bound * 0.3


def test_a_measured_pressure_may_have_any_level():
    table = constants.draw("2D vortex", 0.01, 0)[:500]
    level = 7 + table.t
    table["p"] = level + (np.cos(2 * table.x) + np.cos(2 * table.y)) / 4 * np.exp(-0.4 * table.t)
    result = pdeinfer.fit(
        constants.PROBLEMS / "taylor-green-2d.toml",
        table.assign(p=table.p + np.random.default_rng(1).normal(0, 0.01, 500)),
    )
    assert not result.physics_contradicted
    assert result.unknowns.estimate.nu == pytest.approx(0.1, rel=0.01)
    np.testing.assert_allclose(result.predict(table).p, table.p, atol=0.01)


DECAY = {
    "fields": "c",
    "equations": "c_t = -k*c",
    "domain": {"t": [0, 4]},
    "unknowns": {"k": {"guess": 3, "min": 0}},
}
T = np.linspace(0.05, 4, 60)
FORCED = integrated(lambda t, c: -c + 0.1 * np.sin(3 * t), [1], 4)(T)[0]
NOISY = {"t": T, "c": FORCED + np.random.default_rng(0).normal(0, 0.002, 60)}


@pytest.mark.parametrize(("conditions", "method"), [("c = 1 at t = 0", "solver"), ([], "pinn")])
def test_auto_keeps_the_estimate_and_widens_its_interval(conditions, method):
    problem = Problem(**DECAY, conditions=conditions)
    wide, plain = pdeinfer.fit(problem, NOISY), pdeinfer.fit(problem, NOISY, method=method)
    assert (wide.method, wide.physics_contradicted, plain.physics_contradicted) == (method, True, True)
    assert wide.unknowns.estimate.k == pytest.approx(plain.unknowns.estimate.k, rel=1e-3)
    assert wide.unknowns.low.k < 1 < wide.unknowns.high.k
    assert wide.unknowns.sd.k > 2 * plain.unknowns.sd.k and "too narrow" in plain.warnings[-1]
    bands = wide.predict(NOISY)
    assert np.abs((bands.c - FORCED) / bands.c_sd).max() < 4 and bands.c_sd.max() < 0.002
    assert wide.noise["c"] == pytest.approx(0.002, rel=0.3)


def test_the_prior_finds_the_unknown_and_the_model_error_together():
    result = pdeinfer.fit(Problem(**DECAY, conditions="c = 1 at t = 0"), NOISY, method="prior")
    k = result.unknowns.loc["k"]
    assert result.physics_contradicted and result.converged
    assert k.identified and k.low < 1 < k.high < 2
    assert result.findings.departures[0].residual == pytest.approx(0.1 * 2 / np.pi, rel=0.4)


def test_the_pumping_test_gives_the_published_constants(shared_data):
    result = pdeinfer.fit(shared_data.parent / "problems/pumping-test.toml", method="solver")
    np.testing.assert_allclose(result.unknowns.estimate, [66.09, 2.541e-5], rtol=0.002)


def test_the_friction_velocity_of_a_simulated_boundary_layer(shared_data):
    _, problem, data, known = next(own for own in constants.wall_profiles() if own[0] == "TBLData.txt")
    result = pdeinfer.fit(problem, data)
    found = result.unknowns.loc["u_tau"]
    assert result.physics_contradicted and found.estimate == pytest.approx(known, rel=0.02)
    assert 0.8 < found.low < known < found.high < 1.2


@pytest.mark.parametrize("method", ["solver", "pinn"])
def test_without_unknowns_the_physics_is_tested(method):
    problem = Problem(**DECAY, conditions="c = 1 at t = 0").with_constants({"k": 1})
    assert pdeinfer.fit(problem, NOISY, method=method).physics_contradicted
    clean = {"t": T, "c": NOISY["c"] - FORCED + np.exp(-T)}
    assert not pdeinfer.fit(problem, clean, method=method).physics_contradicted


def test_a_slanted_switch_cannot_also_move():
    slanted = {"equations": "c_t = where(x < k*t, 1, 0)", "domain": {"x": [0, 1], "t": [0, 5]}}
    with pytest.raises(InputError, match=r"moves with k .*smooth step"):
        pdeinfer.fit(Problem(**DECAY | slanted), NOISY)


def test_a_minute_misfit_does_not_contradict_the_prior(decay):
    t = np.linspace(0.2, 4.8, 40)
    verdicts = [
        pdeinfer.fit(decay, {"t": t, "c": 2 * np.exp(-rate * t)}).physics_contradicted
        for rate in (0.40002, 0.404)
    ]
    assert verdicts == [False, True]
