"""A fit is stopped at chosen checks, by a clock that counts them."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

import pdeinfer
from pdeinfer import deadline
from pdeinfer.recipes import PinnRecipe

T = np.linspace(0.1, 4, 30)
NOISE = np.random.default_rng(0).normal(0, 0.01, 30)
DATA = {"t": T, "c": 2 * np.exp(-0.7 * T) + NOISE}
DECAY = pdeinfer.Problem(
    fields="c",
    equations="c_t = -k*c",
    conditions="c = 2 at t = 0",
    domain={"t": [0, 4]},
    unknowns={"k": {"guess": 0.5, "min": 0}},
)


@pytest.fixture
def fit_until(monkeypatch):
    """Time runs out at the given check after the first stage or line that has some words."""

    def fit(words, checks=0, problem=DECAY, data=DATA, **options):
        lines, count = [], itertools.count()

        def clock():
            return np.inf if any(words in line for line in lines) and next(count) >= checks else 0

        monkeypatch.setattr(deadline, "time", SimpleNamespace(perf_counter=clock))
        return pdeinfer.fit(problem, data, time_limit=60, progress=lines.append, show=lines.append, **options)

    return fit


def assert_stopped(result, tmp_path):
    assert not result.converged and not result.physics_contradicted
    assert "time limit" in result.warnings[0] and "IDENTIFIED" not in str(result)
    result.save(tmp_path / "r.nc")
    return pdeinfer.load(tmp_path / "r.nc").predict({"t": T})


def test_with_no_solution_yet_the_result_has_the_guesses_and_no_fields(fit_until, tmp_path):
    result = fit_until("")
    assert assert_stopped(result, tmp_path).c.isna().all() and result.unknowns.estimate.k == 0.5
    result.report(tmp_path / "r.html")


@pytest.mark.parametrize(("method", "words"), [("solver", "Finding the intervals"), ("pinn", "Training")])
def test_a_stopped_fit_gives_its_best_so_far(fit_until, method, words, tmp_path):
    result = fit_until(words, method=method)
    np.testing.assert_allclose(assert_stopped(result, tmp_path).c, DATA["c"], atol=0.1)
    assert result.unknowns.estimate.k == pytest.approx(0.7, rel=0.1)


def test_a_stop_between_fits_lists_the_outliers_of_the_one_that_it_keeps(fit_until, tmp_path):
    data = {"t": T, "c": DATA["c"] + 3 * (np.arange(30) == 9)}
    result = fit_until("Finding the intervals", data=data)
    assert_stopped(result, tmp_path)
    assert result.observations == 29 and len(result.set_aside) == 1


def test_estimates_are_shown_before_the_model_error_and_stand_without_it(fit_until):
    result = fit_until("Estimates so far: k = 0.", data={"t": T, "c": DATA["c"] + 0.1 * np.sin(2 * T)})
    assert result.converged and result.physics_contradicted
    assert "time limit came before the model error" in result.warnings[0]


def test_the_fast_intervals_stand_without_nuts(fit_until):
    result = fit_until("Estimates so far", posterior="nuts")
    assert result.converged and "before NUTS" in result.warnings[0] and not result.to_dict()["sampling"]


def test_a_published_recipe_stops_too(fit_until, tmp_path):
    result = fit_until("Adam", 5, pinn=PinnRecipe("plain"))
    assert assert_stopped(result, tmp_path).c.notna().all()


@pytest.mark.parametrize("limit", [0, -1, float("nan"), "5"])
def test_a_limit_that_is_no_time_is_refused(limit):
    with pytest.raises(pdeinfer.InputError, match="positive number of seconds"):
        pdeinfer.fit(DECAY, DATA, time_limit=limit)
