import numpy as np
import pytest

import pdeinfer
from benchmarks.inverse_problems import CASES, draw
from benchmarks.manufactured.problems import case
from pdeinfer import Problem
from pdeinfer.backends.galerkin.backend import forward_model
from pdeinfer.data.gather import gather
from pdeinfer.estimate.search import search
from pdeinfer.progress import silent
from pdeinfer.scales.balance import plausible


@pytest.mark.parametrize("seed", [5, 6])
@pytest.mark.parametrize(
    "name", ["string", "reaction-chain", "cantilever", "tracer", "epidemic", "predator-prey"]
)
def test_guesses_may_be_ten_decades_off(name, seed):
    result = pdeinfer.fit(*draw(name, seed, decades=10), method="solver")
    for key, found in result.unknowns.iterrows():
        assert found.identified and abs(found.estimate - CASES[name].truth[key]) < 4 * found.sd


@pytest.mark.parametrize("method", ["solver", "pinn"])
@pytest.mark.parametrize("guess", [7e-11, 7e9, -7e9, 0])
def test_a_flat_likelihood_is_crossed(method, guess):
    unknown = {"guess": guess} | ({"min": 0} if guess > 0 else {})
    problem = Problem(
        fields="c",
        equations="c_t = -k*c",
        conditions="c = 2 at t = 0",
        domain={"t": [0, 5]},
        unknowns={"k": unknown},
    )
    t = np.linspace(0.3, 5, 20)
    result = pdeinfer.fit(problem, {"t": t, "c": 2 * np.exp(-0.7 * t)}, method=method)
    assert result.unknowns.estimate.k == pytest.approx(0.7, rel=1e-4)
    assert result.converged and not result.physics_contradicted


def test_two_factors_that_are_both_far_too_small_are_raised_together():
    result = pdeinfer.fit(*draw("heated-plate", 1001, decades=10), method="solver")
    assert result.unknowns.estimate.to_dict() == pytest.approx(CASES["heated-plate"].truth, rel=0.02)


def test_the_search_steps_back_from_a_solution_that_blows_up():
    problem = Problem(
        fields="u", equations="u_t = a*u^2", conditions="u = 1 at t = 0", domain={"t": [0, 1]},
        unknowns={"a": {"guess": 30, "min": 0}},
    )  # fmt: skip
    t = np.linspace(0.1, 1, 15)
    result = pdeinfer.fit(problem, {"t": t, "u": 1 / (1 - 0.95 * t)}, method="solver")
    assert result.unknowns.estimate.a == pytest.approx(0.95, rel=1e-5)


@pytest.mark.parametrize("method", ["solver", "pinn"])
def test_a_sensor_may_have_any_gain_and_offset(method):
    problem = Problem(
        fields="c", equations="c_t = -k*c", conditions="c = 2 at t = 0", domain={"t": [0, 5]},
        unknowns={"k": {"min": 0}, "gain": {}, "offset": {}}, define={"y": "gain*c + offset"},
    )  # fmt: skip
    t = np.linspace(0.1, 5, 25)
    y = 1e4 - 600 * np.exp(-0.7 * t) + np.random.default_rng(1).normal(0, 1, 25)
    found = pdeinfer.fit(problem, {"t": t, "y": y}, method=method).unknowns
    np.testing.assert_allclose(found.estimate, [0.7, -300, 1e4], rtol=0.02)


def test_an_offset_that_trades_against_a_rate_does_not_slow_the_descent():
    """The two lie along a curved valley, since the data fixes offset + 1 / m far better than either."""
    problem = Problem(
        fields="u", equations="u_t = 1 - m*u + cos(t)", conditions="u = 1/m at t = 0", domain={"t": [0, 10]},
        unknowns={"m": {"guess": 1, "min": 0}, "offset": {}}, define={"y": "u + offset"},
    )  # fmt: skip
    t, m = np.linspace(0.1, 10, 50), 0.002
    y = 1 / m + (m * np.cos(t) + np.sin(t) - m * np.exp(-m * t)) / (1 + m**2)
    data = gather(problem, {"t": t, "y": y + np.random.default_rng(0).normal(0, 1e-4, 50)})
    found = search(problem, forward_model(problem, silent), data, np.random.default_rng(0), silent)
    assert len(found.optima) == 1
    assert found.likelihood.transform.values(found.best.z)["m"] == pytest.approx(m, rel=0.1)


def test_an_unknown_is_made_to_matter_in_its_equation_and_not_only_in_a_condition():
    entries = CASES["steel-quench"].entries
    problem = Problem(
        **entries | {"unknowns": {"k": {"guess": 2e-7, "min": 0}, "h": {"guess": 4e-6, "min": 0}}}
    )
    found = plausible(problem, {"T": np.array([400, 900])}, np.random.default_rng(0))
    assert 1 < found.transform.values(found.near)["k"] < 1e3


@pytest.mark.parametrize(("method", "rate"), [("solver", 7e25), ("solver", 7e-26), ("pinn", 7e-26)])
def test_an_unknown_with_no_guess_may_be_of_any_size(method, rate):
    problem = Problem(
        fields="c", equations="c_t = -k*c", conditions="c = 2 at t = 0", domain={"t": [0, 3 / rate]},
        unknowns={"k": {"min": 0}},
    )  # fmt: skip
    t = np.linspace(0.1, 3, 20)
    result = pdeinfer.fit(problem, {"t": t / rate, "c": 2 * np.exp(-t)}, method=method)
    assert result.unknowns.estimate.k / rate == pytest.approx(1, rel=1e-4)


def test_an_unmeasured_field_does_not_hide_the_optimum():
    made = case(273)
    assert "v" not in made.data
    result = pdeinfer.fit(Problem(**made.entries), made.data, method="solver")
    assert result.unknowns.estimate.to_dict() == pytest.approx(made.unknowns, rel=0.03)
