import json

import numpy as np
import pytest
from scipy import optimize, stats

import pdeinfer
from pdeinfer import Problem

T = np.linspace(0.2, 4, 12)
POSITIVE = {"guess": 1, "min": 0}
INDEPENDENT = {"kind": "gaussian", "memory": 0, "offset": 0}  # as the textbook formulas assume


def decay(rate="k", start="2", noise=None, define=None, **unknowns):
    return Problem(
        fields="c",
        equations=f"c_t = -({rate})*c",
        conditions=f"c = {start} at t = 0",
        domain={"t": [0, 5]},
        unknowns=unknowns or {"k": POSITIVE},
        define=define or {},
        data=[{"noise": {"c": {"sd": noise, **INDEPENDENT}}}] if noise else [],
    )


def measured(k, noise, seed=0, t=T):
    return {"t": t, "c": 2 * np.exp(-k * t) + noise * np.random.default_rng(seed).standard_normal(len(t))}


def test_a_linear_problem_has_the_intervals_of_regression():
    problem = Problem(
        fields="c", equations="c_t = b", conditions="c = a at t = 0", domain={"t": [0, 5]},
        unknowns={"a": {}, "b": {}}, define={"end": "a + 5*b"}, data={"noise": {"c": INDEPENDENT}},
    )  # fmt: skip
    c = 1 - 0.3 * T + np.random.default_rng(0).normal(0, 0.2, 12)
    result, line, t = pdeinfer.fit(problem, {"t": T, "c": c}), stats.linregress(T, c), stats.t.ppf(0.975, 10)
    centres, errors = np.array([line.intercept, line.slope]), np.array([line.intercept_stderr, line.stderr])
    np.testing.assert_allclose(
        result.unknowns[["low", "high"]].T, [centres - t * errors, centres + t * errors], atol=0.01
    )
    assert result.correlations.a.b == pytest.approx(-T.mean() / np.sqrt(np.mean(T**2)), abs=1e-3)
    end = stats.linregress(T - 5, c)
    assert result.derived.high.end == pytest.approx(end.intercept + t * end.intercept_stderr, abs=0.01)
    assert result.predict({"t": [5]}).c_high[0] == pytest.approx(result.derived.high.end, abs=0.01)


def test_a_skewed_likelihood_gives_its_own_profile():
    data = measured(2, 0.35)

    def cost(k):
        return np.sum((2 * np.exp(-k * T) - data["c"]) ** 2) / 0.35**2

    best = optimize.minimize_scalar(cost, bounds=(0.5, 9))
    ends = [optimize.brentq(lambda k: cost(k) - best.fun - 3.8415, best.x, far) for far in (0.1, 50)]
    result = pdeinfer.fit(decay(noise=0.35), data)
    np.testing.assert_allclose(result.unknowns.loc["k", ["low", "high"]].astype(float), ends, rtol=0.03)
    band = result.predict({"t": [2.0]})
    np.testing.assert_allclose(np.log(band.c_high / 2) / -2, ends[0], rtol=0.15)


@pytest.mark.parametrize(("k", "open_end", "bound"), [(1e-6, "low", 0), (300, "high", np.inf)])
def test_data_that_gives_only_a_bound_has_a_one_sided_interval(k, open_end, bound):
    result = pdeinfer.fit(decay(noise=0.05), measured(k, 0.05))
    unknown = result.unknowns.loc["k"]
    assert (unknown[open_end], unknown.identified, result.converged) == (bound, False, True)
    assert unknown.low <= k <= unknown.high and (unknown.high < 0.02 or 5 < unknown.low < 30)
    assert "only a bound on k" in repr(result).splitlines()[0]
    json.dumps(result.to_dict(), allow_nan=False)


def test_an_estimate_on_a_stated_bound_is_identified():
    unknowns = pdeinfer.fit(
        decay(start="2*f", k=POSITIVE, f={"min": 0, "max": 0.99}), measured(0.7, 0.01)
    ).unknowns
    assert (unknowns.estimate.f, unknowns.high.f, unknowns.identified.all()) == (
        pytest.approx(0.99),
        0.99,
        True,
    )


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize(("rate", "words"), [("a*b", "a*b"), ("a/b", "a/b"), ("a + b", "a + b")])
def test_a_combination_is_named_and_its_value_found(rate, words, noise):
    problem = decay(rate, "A", define={"k": rate}, a={"guess": 0.2, "min": 0}, b=POSITIVE, A={})
    result = pdeinfer.fit(problem, measured(0.7, noise))
    assert list(result.unknowns.identified) == [False, False, True]
    assert f"a and b separately, but only {words}." in result.warnings[0]
    k = result.derived.loc["k"]
    assert k.identified and k.low < 0.7 < k.high < k.low + 0.1
    assert result.predict({"t": [1]}).c_sd[0] < 0.02
    assert result.converged and not result.physics_contradicted


def test_an_unknown_that_no_measurement_feels_is_not_identified():
    result = pdeinfer.fit(decay(define={"flux": "q*c"}, k=POSITIVE, q=POSITIVE), measured(0.7, 0.02))
    assert list(result.unknowns.identified) == [True, False]
    band = result.predict({"t": [1]})
    assert band.flux_sd[0] > band.flux[0]


def test_a_prior_settles_what_the_data_cannot():
    problem = decay("a*b", a=POSITIVE, b={"prior": "lognormal(0.01, 1.1)"})
    unknowns = pdeinfer.fit(problem, measured(0.7, 1e-3)).unknowns
    np.testing.assert_allclose(
        unknowns.loc["a", ["low", "high"]].astype(float), 70 * 1.1 ** np.array([-1.96, 1.96]), rtol=0.01
    )
    assert list(unknowns.identified) == [True, False]


def test_a_normal_prior_combines_with_the_data_by_their_precisions():
    problem = decay("0.7", "A", noise=0.5, A={"prior": "normal(1, 0.5)"})
    data, shape = measured(0.7, 0.5), np.exp(-0.7 * T)
    precision = (1 + shape @ shape) / 0.25
    unknown = pdeinfer.fit(problem, data).unknowns.loc["A"]
    assert (unknown.estimate, unknown.sd) == pytest.approx(
        ((1 + shape @ data["c"]) / 0.25 / precision, precision**-0.5), rel=0.02
    )


def test_as_many_rows_as_unknowns_give_no_confident_answer():
    result = pdeinfer.fit(decay(start="A", k=POSITIVE, A=POSITIVE), measured(0.7, 0.05, t=np.array([0.5, 2])))
    assert not result.unknowns.identified.k
    assert any("too few rows" in warning for warning in result.warnings)


def test_one_row_of_unknown_noise_gives_a_wide_interval():
    k = pdeinfer.fit(decay(), {"t": [1], "c": [1]}).unknowns.loc["k"]
    assert k.high > 10 * k.low


def test_a_bound_that_the_data_presses_on_is_named():
    result = pdeinfer.fit(decay(k={"min": 1, "max": 3}), measured(0.7, 0.01), method="solver")
    assert any("would take k beyond its bound" in warning for warning in result.warnings)


def test_intervals_and_bands_hold_with_six_rows():
    problem, held = decay(start="A", k=POSITIVE, A=POSITIVE), []
    for seed in range(100):
        result = pdeinfer.fit(problem, measured(0.7, 0.08, seed, T[::2]), method="solver")
        k, band = result.unknowns.loc["k"], result.predict({"t": [1]})
        held.append([k.low < 0.7 < k.high, band.c_low[0] < 2 * np.exp(-0.7) < band.c_high[0]])
    # Three standard deviations of a count of 100 around 95.
    assert np.all(np.sum(held, axis=0) >= 89)


@pytest.mark.parametrize(
    ("method", "start"), [("solver", "c = 2 at t = 0"), ("pinn", "c = 2 at t = 0"), ("pinn", [])]
)
def test_an_unknown_of_either_sign_may_be_zero_in_any_units(method, start):
    problem = Problem(
        fields="c",
        equations="4e9*c_t = q - 2.8e9*c",
        conditions=start,
        domain={"t": [0, 5]},
        unknowns={"q": {}},
    )
    q = pdeinfer.fit(problem, measured(0.7, 0.02, seed=1), method=method).unknowns.loc["q"]
    assert q.identified and -1e8 < q.low < 0 < q.high < 1e8


def test_many_linear_unknowns_get_exact_intervals_from_few_profiles():
    rng, names = np.random.default_rng(0), [f"a{k}" for k in range(1, 9)]
    problem = pdeinfer.Problem(
        fields="u",
        equations="u_t = " + " + ".join(f"{name}*cos({k}*t)" for k, name in enumerate(names, 1)),
        conditions="u = 0 at t = 0",
        domain={"t": [0, 3]},
        unknowns={name: {} for name in names},
        data={"noise": {"u": INDEPENDENT}},
    )
    t = np.linspace(0.1, 3, 60)
    design = np.sin(np.outer(t, range(1, 9))) / range(1, 9)
    u = design.sum(axis=1) + rng.normal(0, 0.1, 60)
    result = pdeinfer.fit(problem, {"t": t, "u": u, "u_sd": 0.1 + 0 * t}, method="solver")
    widths = 2 * 1.96 * 0.1 * np.sqrt(np.linalg.inv(design.T @ design).diagonal())
    np.testing.assert_allclose(result.unknowns.high - result.unknowns.low, widths, rtol=0.03)
    assert len(result.findings.profiles) == 3
