"""The data or the equations are blamed only by a fit that converged."""

from dataclasses import replace

import numpy as np
import pytest

import pdeinfer
from pdeinfer.backends.galerkin.model import GalerkinModel
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.estimate.search import SearchOptions, loop

T = np.linspace(0.1, 10, 60)
NOISE = np.random.default_rng(0).normal(0, 0.02, 60)


def fit(equation, start, values, **guesses):
    problem = pdeinfer.Problem(
        fields="u",
        equations=equation,
        conditions=f"u = {start} at t = 0",
        domain={"t": [0, 10]},
        unknowns={name: {"guess": guess, "min": 0, "max": 40} for name, guess in guesses.items()},
    )
    return pdeinfer.fit(problem, {"t": T, "u": values + NOISE}, method="solver", keep_wild=True)


def assert_our_failure(result, words):
    assert not result.converged and not result.physics_contradicted
    assert any(words in warning for warning in result.warnings)
    assert not any(blame in str(result) for blame in ("contradicts", "determine", "IDENTIFIED", "a bound on"))


def test_a_missed_optimum_is_no_contradiction(monkeypatch):
    brief = SearchOptions(gross=replace(SearchOptions.gross, solves=10), least_solves=10)
    monkeypatch.setattr(loop, "SearchOptions", lambda: brief)
    exact = (np.sin(6 * T) - 6 * np.cos(6 * T) + 6 * np.exp(-T)) * 5 / 37
    assert_our_failure(fit("u_t = -u + A*sin(w*t)", 0, exact, w=30, A=1), "may have missed")


@pytest.mark.parametrize("values", [0.5 + 0.5 * np.exp(-T), 1 + 0.3 * T])
def test_a_wrong_equation_is_one_also_with_its_unknown_at_a_bound(values):
    result = fit("u_t = -k*u", 1, values, k=1)
    assert result.converged and result.physics_contradicted


def test_descents_that_share_a_start_still_confirm_a_poor_fit():
    problem = pdeinfer.Problem(
        fields=["a", "b"],
        equations=["a_t = -k1*a", "b_t = k1*a - k2*b"],
        conditions=["a = 1 at t = 0", "b = 0 at t = 0"],
        domain={"t": [0, 10]},
        unknowns={"k1": {"guess": 1, "min": 0}, "k2": {"guess": 0.3, "min": 0}},
    )
    with_feed = (np.exp(-0.3 * T) - np.exp(-T)) / 0.7 + 0.05 * (1 - np.exp(-0.3 * T)) / 0.3
    result = pdeinfer.fit(problem, {"t": T, "b": with_feed + NOISE / 20}, method="solver")
    assert result.converged and result.physics_contradicted


def fail_above(monkeypatch, limit):
    predict = GalerkinModel.predict

    def limited(self, values, data):
        if values["k"] >= limit:
            raise SolveFailed(Failure.NO_SOLUTION)
        return predict(self, values, data)

    monkeypatch.setattr(GalerkinModel, "predict", limited)


def test_a_narrow_interval_needs_no_solution_at_its_ends(monkeypatch):
    values = np.exp(-0.5 * T)
    expected = fit("u_t = -k*u", 1, values, k=0.4).unknowns.loc["k"]
    fail_above(monkeypatch, expected.estimate + expected.sd / 2)
    result = fit("u_t = -k*u", 1, values, k=0.4)
    assert result.converged and result.unknowns.high.k == pytest.approx(expected.high, rel=1e-3)


def test_an_interval_that_cannot_be_traced_is_not_called_open(monkeypatch):
    fail_above(monkeypatch, 0.0025)
    assert_our_failure(fit("u_t = -k*u", 1, np.exp(-0.0025 * T), k=0.002), "could not be traced")


def test_a_narrow_interval_beside_a_wide_one_needs_no_solution_at_its_ends(monkeypatch):
    values = np.exp(-0.2 * T) + 0.02 * (1 - np.exp(-3 * T))
    expected = fit("u_t = -k*u + s*exp(-3*t)", 1, values, k=0.15, s=0.1).unknowns
    assert expected.high.s > 1.1 * expected.estimate.s and expected.high.k < 1.05 * expected.estimate.k
    fail_above(monkeypatch, expected.estimate.k + 1.7 * expected.sd.k)
    result = fit("u_t = -k*u + s*exp(-3*t)", 1, values, k=0.15, s=0.1)
    assert result.converged and result.unknowns.high.k == pytest.approx(expected.high.k, rel=2e-3)
