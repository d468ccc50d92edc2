import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pdeinfer
from pdeinfer.inference import chains

X = np.linspace(0.1, 1, 8)


def line(**entry):
    return pdeinfer.Problem(
        fields="u", equations="u_x = a", conditions="u = 0 at x = 0", domain={"x": [0, 1]}, **entry
    )


@pytest.fixture(autouse=True)
def short_chains(monkeypatch):
    monkeypatch.setattr(chains, "CHAINS", 2)
    monkeypatch.setattr(chains, "WARM_UP", 30)
    monkeypatch.setattr(chains, "DRAWS", 200)


def test_the_draws_follow_a_posterior_that_a_bound_cuts_and_open_in_arviz(tmp_path):
    problem = line(unknowns={"a": {"min": 2, "guess": 3}}, define={"twice": "2*a"})
    result = pdeinfer.fit(problem, {"x": X, "u": 2 * X, "u_sd": 0.02 + 0 * X}, posterior="nuts")
    exact, found = stats.halfnorm(2, 0.02 / np.linalg.norm(X)), result.unknowns.loc["a"]
    chance = 4 * exact.std() / np.sqrt(result.sampling.effective["a"])
    assert abs(found.estimate - exact.median()) < 1.3 * chance and abs(found.sd - exact.std()) < chance
    assert result.derived.sd["twice"] == pytest.approx(2 * found.sd) and result.sampling.r_hat.max() < 1.05
    assert result.predict({"x": [1]}).u_sd[0] == pytest.approx(found.sd, rel=0.05)

    result.save(tmp_path / "r.nc")
    again = pdeinfer.load(tmp_path / "r.nc")
    assert again.draws.identical(result.draws) and again.to_dict() == result.to_dict()
    import arviz

    opened = arviz.from_netcdf(tmp_path / "r.nc")
    assert float(arviz.rhat(opened)["a"]) < 1.05
    assert opened.sample_stats.diverging.dtype == result.draws["sample_stats/diverging"].dtype == bool


def test_the_settings_of_the_prior_are_drawn_too(monkeypatch):
    monkeypatch.setattr(chains, "DRAWS", 60)
    data = {"x": X, "u": X + X**2 + np.random.default_rng(0).normal(0, 0.02, len(X)), "u_sd": 0.02 + 0 * X}
    fast, drawn = (pdeinfer.fit(line(constants={"a": 1}), data, posterior=kind) for kind in ("fast", "nuts"))
    assert "error_size" in drawn.sampling.index and drawn.physics_contradicted
    pd.testing.assert_series_equal(*(own.predict({"x": X}).u_sd for own in (fast, drawn)), rtol=0.2)


def test_many_coordinates_keep_their_64_bits(monkeypatch):
    monkeypatch.setattr(chains, "CHAINS", 1)
    draws, _ = chains.run(lambda z: (1e9 + z @ z / 2, z), 60, np.random.default_rng(0), lambda stage: None)
    assert draws.var() == pytest.approx(1, abs=0.1)


def test_an_interruption_passes_through_the_sampler():
    calls = itertools.count()

    def potential(position):
        if next(calls) > 20:
            raise KeyboardInterrupt
        return position @ position / 2, position

    with pytest.raises(KeyboardInterrupt):
        chains.run(potential, 2, np.random.default_rng(0), lambda stage: None)


def test_chains_that_disagree_have_a_large_r_hat():
    draws = np.random.default_rng(0).standard_normal((4, 300))
    (agreeing, effective), (apart, _) = chains.diagnosed(draws), chains.diagnosed(draws + np.c_[[0, 0, 0, 2]])
    assert agreeing < 1.01 < 1.1 < apart and 900 < effective < 1600


def test_unknowns_of_the_noise_alone_leave_nothing_to_draw(decay):
    more = {"unknowns": {"a": {"min": 0}}, "data": {"noise": {"c": "a*c"}}}
    t = np.linspace(0, 5, 20)
    data = {"t": t, "c": 2 * np.exp(-0.4 * t) * np.random.default_rng(0).normal(1, 0.02, 20)}
    with pytest.raises(pdeinfer.InputError, match="needs an unknown"):
        pdeinfer.fit(pdeinfer.Problem(**decay.to_dict() | more), data, posterior="nuts")
