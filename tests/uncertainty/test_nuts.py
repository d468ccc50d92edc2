import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pdeinfer
from pdeinfer.numerics.sampling import chains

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
    exact, unknown = stats.halfnorm(2, 0.02 / np.linalg.norm(X)), result.unknowns.loc["a"]
    chance = 4 * exact.std() / np.sqrt(result.sampling.effective["a"])
    assert abs(unknown.estimate - exact.median()) < 1.3 * chance and abs(unknown.sd - exact.std()) < chance
    assert result.derived.sd["twice"] == pytest.approx(2 * unknown.sd) and result.sampling.r_hat.max() < 1.05
    assert result.predict({"x": [1]}).u_sd[0] == pytest.approx(unknown.sd, rel=0.05)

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
    pd.testing.assert_series_equal(*(result.predict({"x": X}).u_sd for result in (fast, drawn)), rtol=0.2)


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
    (agreeing, effective), (apart, _) = (
        chains.convergence_diagnostics(draws),
        chains.convergence_diagnostics(draws + np.c_[[0, 0, 0, 2]]),
    )
    assert agreeing < 1.01 < 1.1 < apart and 900 < effective < 1600


def test_unknowns_of_the_noise_alone_leave_nothing_to_draw(decay):
    more = {"unknowns": {"a": {"min": 0}}, "data": {"noise": {"c": "a*c"}}}
    t = np.linspace(0, 5, 20)
    data = {"t": t, "c": 2 * np.exp(-0.4 * t) * np.random.default_rng(0).normal(1, 0.02, 20)}
    with pytest.raises(pdeinfer.InputError, match="needs an unknown"):
        pdeinfer.fit(pdeinfer.Problem(**decay.to_dict() | more), data, posterior="nuts")


def test_the_draws_of_two_experiments_are_joint(tmp_path, monkeypatch):
    """With no condition for v, each experiment is linearised alone. The posterior is that of a regression."""
    monkeypatch.setattr(chains, "DRAWS", 120)
    x, sd, rng = np.linspace(1, 2, 10), 0.02, np.random.default_rng(0)
    tables = {name: level + 1.5 * x + rng.normal(0, sd, len(x)) for name, level in {"A": 1, "B": 3}.items()}
    for name, u in tables.items():
        pd.DataFrame({"x": x, "u": u, "u_sd": sd}).to_csv(tmp_path / f"{name}.csv", index=False)
    noise = {"u": {"memory": 0, "offset": 0}}
    problem = pdeinfer.Problem(
        fields=["u", "v"], equations=["u_x = a", "v_x = 0"], conditions="u = b at x = 0",
        domain={"x": [0, 2]}, unknowns={"a": {"guess": 1}, "b": {"guess": 1, "per": "experiment"}},
        data=[{"path": tmp_path / f"{name}.csv", "experiment": name, "noise": noise} for name in tables],
    )  # fmt: skip
    result = pdeinfer.fit(problem, method="pinn", posterior="nuts")

    design = np.column_stack([np.tile(x, 2), np.kron(np.eye(2), np.ones((len(x), 1)))])
    covariance = sd**2 * np.linalg.inv(design.T @ design)
    mean, sds = np.linalg.lstsq(design, np.concatenate([*tables.values()]))[0], np.sqrt(covariance.diagonal())
    draws = np.array([result.draws["posterior"][name].values.ravel() for name in ("a", "b[A]", "b[B]")])
    chance = 4 / np.sqrt(draws.shape[1])
    assert np.all(np.abs(draws.mean(axis=1) - mean) < chance * sds)
    np.testing.assert_allclose(draws.std(axis=1), sds, rtol=chance)
    for correlations in (np.corrcoef(draws), result.correlations):
        np.testing.assert_allclose(correlations, covariance / np.outer(sds, sds), atol=0.03)
    assert np.std(draws[1] - draws[2]) == pytest.approx(sd * np.sqrt(2 / len(x)), rel=chance)
    table = result.predict({"experiment": ["A", "B"], "x": [0, 0]})
    np.testing.assert_allclose(table.u_sd, sds[1:], rtol=chance)
