"""Fits that are told nothing of their errors."""

import tomllib

import numpy as np
import pytest
from scipy import linalg

import pdeinfer
from benchmarks.errors import ERRORS, MODELS, known_half_widths, table_of

FOUND = {
    ("decay", "white"): set(),
    ("growth", "lag-one 0.9"): {"memory"},
    ("rod", "offsets"): {"offset"},
    ("decay", "proportional"): {"sd"},
    ("growth", "log-normal"): {"kind"},
    ("decay", "counts"): {"kind"},
    ("growth", "clipped"): {"above"},
    ("growth", "lag-one 0.7, proportional"): {"memory", "sd"},
}


def fitted(model_name, errors_name, rows=200, seed=3, noise=None, **options):
    model = MODELS[model_name]
    table = table_of(model, ERRORS[errors_name], rows, np.random.default_rng(seed))
    problem = pdeinfer.Problem(**model.problem().to_dict(), data={"noise": noise or {}})
    return pdeinfer.fit(problem, table, **options)


def unusual_keys(entry):
    usual = {"kind": "gaussian", "sd": entry["sd"] if isinstance(entry["sd"], float | None) else 0}
    return {key for key, value in entry.items() if value and value != usual.get(key)}


def half_widths(result):
    return np.log(result.unknowns.high / result.unknowns.low).to_numpy() / 2


def holds(result, truth):
    found = result.unknowns.loc[list(truth)]
    return np.all(np.abs(found.estimate - list(truth.values())) < 3 * found.sd)


@pytest.mark.parametrize(("model", "errors"), FOUND)
def test_the_errors_are_found_and_the_intervals_are_near_those_of_a_fit_that_knows_them(model, errors):
    result = fitted(model, errors)
    ((name, entry),) = result.errors.items()
    assert result.converged and not result.physics_contradicted and not result.warnings
    assert unusual_keys(entry) == FOUND[model, errors] and holds(result, MODELS[model].truth)
    ratios = half_widths(result) / known_half_widths(model, errors, 200)
    assert ratios.min() > 0.6 and np.median(ratios) < 1.7

    if FOUND[model, errors]:
        # What the summary says to write is read, and is then no longer news.
        advice = str(result).split("write ")[1].split(" in [[data]]")[0]
        stated = fitted(model, errors, noise=tomllib.loads(advice)["noise"])
        assert f"The errors of {name}" not in str(stated)
        assert holds(stated, MODELS[model].truth) and np.all(half_widths(stated) < 1.1 * half_widths(result))


def test_a_running_total_of_counts_is_recognised_and_its_band_grows():
    t = np.arange(1.0, 61)
    totals = np.cumsum(np.random.default_rng(0).poisson(np.diff(900 * (1 - np.exp(-0.04 * t)), prepend=0)))
    problem = pdeinfer.Problem(
        fields="n", equations="n_t = k*(N - n)", conditions="n = 0 at t = 0", domain={"t": [0, 60]},
        unknowns={"k": {"guess": 0.1, "min": 0}, "N": {"guess": 500, "min": 0}},
    )  # fmt: skip
    result = pdeinfer.fit(problem, {"t": t, "n": totals})
    assert (result.errors["n"]["kind"], result.errors["n"]["cumulative"]) == ("counts", True)
    assert holds(result, {"k": 0.04, "N": 900}) and not result.physics_contradicted
    bands = result.predict({"t": [5, 60]})
    expected = 2 * 1.96 * np.sqrt(bands.n + bands.n_sd**2)
    np.testing.assert_allclose(bands.n_obs_high - bands.n_obs_low, expected, rtol=0.2)


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_stated_errors_give_generalised_least_squares(noise):
    t = np.linspace(0, 5, 30)
    covariance = 0.1**2 * np.exp(-np.abs(t[:, None] - t) / 0.8) + 0.05**2
    values = (
        1 + 2 * t + noise * linalg.cholesky(covariance / 0.1**2).T @ np.random.default_rng(4).normal(size=30)
    )
    problem = pdeinfer.Problem(
        fields="c", equations="c_t = b", conditions="c = a at t = 0", domain={"t": [0, 5]},
        unknowns={"a": {}, "b": {}}, data={"noise": {"c": {"sd": 0.1, "memory": 0.8, "offset": 0.05}}},
    )  # fmt: skip
    result = pdeinfer.fit(problem, {"t": t, "c": values})
    design = np.column_stack([np.ones(30), t])
    weights = np.linalg.solve(covariance, design).T
    sds = np.sqrt(np.linalg.inv(weights @ design).diagonal())
    np.testing.assert_allclose(result.unknowns.sd, sds, rtol=0.05)
    assert np.all(
        np.abs(result.unknowns.estimate - np.linalg.solve(weights @ design, weights @ values)) < 0.2 * sds
    )


def test_a_wrong_equation_is_not_taken_for_correlated_noise():
    t = np.linspace(0.05, 4, 150)
    noise = ERRORS["lag-one 0.5"].draw(np.ones((1, 150)), np.random.default_rng(0))[0] - 1
    values = 50 * np.exp(-0.5 * t) + 2 * np.sin(3 * t) + 10 * noise
    result = pdeinfer.fit(MODELS["decay"].problem(), {"t": t, "y": values}, method="solver")
    assert result.physics_contradicted and result.errors["y"]["memory"] < 0.1


def test_an_outlier_within_the_scatter_of_slow_noise_is_found_by_whitening():
    model = MODELS["decay"]
    table = table_of(model, ERRORS["low-pass filter"], 400, np.random.default_rng(1))
    table["y"][200] += 3.5  # sds of the noise
    assert pdeinfer.fit(model.problem(), table).set_aside.t.tolist() == [table["t"][200]]


def test_rows_of_no_signal_do_not_pass_for_outliers_of_proportional_noise():
    t = np.linspace(0, 5, 60)
    values = 2 * np.maximum(t - 1, 0) + np.random.default_rng(1).normal(0, 0.01, 60)
    problem = pdeinfer.Problem(
        fields="c", equations="c_t = where(t > 1, b, 0)", conditions="c = 0 at t = 0", domain={"t": [0, 5]},
        unknowns={"b": {"min": 0}},
    )  # fmt: skip
    result = pdeinfer.fit(problem, {"t": t, "c": values})
    assert result.errors["c"]["sd"] == pytest.approx(0.01, rel=0.25) and holds(result, {"b": 2})


def test_a_loggers_channels_give_what_one_column_of_sensors_does():
    model = MODELS["rod"]
    table = table_of(model, ERRORS["offsets"], 120, np.random.default_rng(3))
    channels = {f"TC{index}": f"T({x}, t)" for index, x in enumerate(model.sensors)}
    logged = {"t": table["t"][:30], **dict(zip(channels, table["T"].reshape(4, 30), strict=True))}
    by_channel = pdeinfer.fit(pdeinfer.Problem(**model.problem().to_dict(), define=channels), logged)
    np.testing.assert_allclose(
        half_widths(by_channel), half_widths(pdeinfer.fit(model.problem(), table)), rtol=0.25
    )
    assert str(by_channel).count("hold an offset") == 1


def test_overlapping_windows_are_found_in_an_image():
    x, y = np.mgrid[:24, :24].reshape(2, -1) / 23
    pixels = np.random.default_rng(0).normal(0, 0.01, (25, 25))
    noise = (pixels[1:, 1:] + pixels[:-1, 1:] + pixels[1:, :-1] + pixels[:-1, :-1]).ravel() / 2
    problem = pdeinfer.Problem(
        fields="u", equations="u_xx + u_yy = 0", domain={"x": [0, 1], "y": [0, 1]}, unknowns={"a": {}},
        conditions=[f"u = a + x at {face}" for face in ("x = 0", "x = 1", "y = 0", "y = 1")],
    )  # fmt: skip
    result = pdeinfer.fit(problem, {"x": x, "y": y, "u": 1 + x + noise})
    assert result.errors["u"]["window"] == 2 and not result.physics_contradicted
    assert result.unknowns.sd.a == pytest.approx(2 * 0.01 / 24, rel=0.25)


@pytest.mark.parametrize("unknown", ["none", "function"])
def test_a_field_does_not_follow_correlated_noise(unknown, tmp_path):
    model = MODELS["decay"]
    table = table_of(model, ERRORS["lag-one 0.9"], 100, np.random.default_rng(2))
    entries = {"constants": {"k": 0.5, "y0": 50}}
    if unknown == "function":
        entries = {"constants": {"y0": 50}, "unknowns": {"k": {"of": ["t"], "min": 0, "guess": 1}}}
    result = pdeinfer.fit(pdeinfer.Problem(**model.entries, **entries), table)
    bands = result.predict(table)
    errors = bands.y - 50 * np.exp(-0.5 * table["t"])
    assert result.errors["y"]["memory"] > 0.1 and not result.physics_contradicted
    assert np.mean(np.abs(errors) < 2 * bands.y_sd) > 0.85
    result.save(tmp_path / "r.nc")
    assert pdeinfer.load(tmp_path / "r.nc").errors == result.errors


def test_the_band_of_a_new_log_normal_measurement_is_a_factor_either_way():
    result = fitted("growth", "log-normal", noise={"y": {"kind": "lognormal", "sd": 0.3}})
    bands = result.predict({"t": [1.0, 9.0]})
    for factors in (bands.y_obs_high / bands.y, bands.y / bands.y_obs_low):
        np.testing.assert_allclose(factors, np.exp(1.96 * 0.3), rtol=0.04)


def test_a_published_method_refuses_errors_that_it_would_ignore():
    with pytest.raises(pdeinfer.InputError, match="independent Gaussian errors"):
        fitted("decay", "detection limit", pinn=pdeinfer.PinnRecipe("plain"))


def test_a_kind_is_considered_only_if_the_rows_that_are_not_weighed_allow_it_too():
    assert not fitted("growth", "detection limit", rows=12, seed=[100, 12, 6]).errors["y"]["cumulative"]
    t = np.linspace(0, 5, 41)
    values = 8 * (1 - np.exp(-t / 3)) * np.exp(np.random.default_rng(0).normal(0, 0.4, 41))
    problem = pdeinfer.Problem(
        fields="c", equations="c_t = (a - c)/3", conditions="c = 0 at t = 0", domain={"t": [0, 5]},
        unknowns={"a": {"min": 0}},
    )  # fmt: skip
    result = pdeinfer.fit(problem, {"t": t, "c": values})
    assert values[0] == 0 and result.converged and isinstance(result.errors["c"]["sd"], str)


def test_offsets_in_two_quantities_of_many_rows_are_not_blamed_on_the_equations():
    result = fitted("chain", "offsets", rows=5000, seed=[7004, 10000, *b"chain"], method="solver")
    assert not result.physics_contradicted and holds(result, MODELS["chain"].truth)
