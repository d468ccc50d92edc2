"""`suggest` under each model of the errors, against dense generalised least squares."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.stats import norm

import pdeinfer
from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.gather import gather
from pdeinfer.result import suggestion
from pdeinfer.result.suggestion.options import DESIGN

SD, MEMORY, OFFSET = 2.0, 0.5, 3.0
OLD = pd.DataFrame({"x": 1.0, "t": np.linspace(0.1, 1, 10)})
ALLOWED = pd.DataFrame([(x, t) for x in (0.8, 1) for t in (0.35, 1.1, 1.2, 1.6, 2)], columns=["x", "t"])


def exact(points, k=1.0):
    return (100 * (1 + points.x) * (1 - np.exp(-k * points.t))).to_numpy()


def slopes(points):
    return (100 * (1 + points.x) * points.t * np.exp(-points.t)).to_numpy()


@pytest.fixture(scope="module")
def fitted():
    problem = pdeinfer.Problem(
        fields="u",
        equations="u_t = k*(100*(1 + x) - u)",
        conditions="u = 0 at t = 0",
        domain={"x": [0, 1], "t": [0, 2]},
        unknowns={"k": {"guess": 0.8}},
        data={"noise": {"u": {"kind": "gaussian", "sd": SD, "memory": MEMORY, "offset": OFFSET}}},
    )
    noise = np.random.default_rng(0).normal(0, SD / 100, len(OLD))  # little, so that k stays near 1
    return pdeinfer.fit(problem, OLD.assign(u=exact(OLD) + noise))


def with_errors(fitted, errors, table=OLD, noise=None):
    """The same posterior, as if its data had these errors, with a noise of SD."""
    entries = fitted.problem.to_dict() | {"data": {"noise": noise or {}}}
    problem = pdeinfer.Problem(**entries)
    data = replace(gather(problem, table.assign(u=exact(table))), errors={"u": errors})
    return replace(fitted, problem=problem, data=data, findings=replace(fitted.findings, noise={"u": SD}))


def information(points, covariance):
    return slopes(points) @ np.linalg.solve(covariance(points), slopes(points))


def assert_forecast(result, table, covariance, old=OLD, rtol=2e-3):
    """The information that the points add, as `variance_left` implies it."""
    gains = [information(pd.concat([old, table[:count]]), covariance) for count in range(len(table) + 1)]
    implied = (1 / table.variance_left - 1) / result.unknowns.sd["k"] ** 2
    np.testing.assert_allclose(implied, np.array(gains[1:]) - gains[0], rtol=rtol)


def same(labels):
    return np.equal.outer(labels.to_numpy(), labels.to_numpy())


def correlated(sds, biases, share, sensors="x"):
    def covariance(points):
        t = points.t.to_numpy()
        serial = share * np.exp(-np.abs(t - t[:, None]) / MEMORY) + (1 - share) * np.eye(len(t))
        ones = np.ones(len(t))
        own, bias = sds(points) * ones, biases(points) * ones
        return same(points[sensors]) * (serial * np.outer(own, own) + np.outer(bias, bias))

    return covariance


def test_a_second_sensor_beats_more_readings_of_the_first(fitted):
    share = fitted.data.errors_of("u").memory_share
    covariance = correlated(lambda _: SD, lambda _: OFFSET, share)
    allowed = pd.DataFrame({"x": [1, 1, 0.8], "t": [0.85, 0.95, 0.95]})
    gains = [information(pd.concat([OLD, allowed[k : k + 1]]), covariance) for k in range(3)]
    table = fitted.suggest(1, target="k", allowed=allowed)
    assert table.x[0] == allowed.x[np.argmax(gains)] == 0.8
    assert with_errors(fitted, ErrorModel()).suggest(1, target="k", allowed=allowed).x[0] == 1
    expected = information(OLD, covariance) / information(pd.concat([OLD, table]), covariance)
    assert table.attrs["variance_left"] == pytest.approx(expected, rel=0.02)
    assert_forecast(fitted, fitted.suggest(4, target="k"), covariance, rtol=0.01)


SHARED = {"memory": MEMORY, "memory_share": 0.8, "offset": 1.5}


@pytest.mark.parametrize(
    ("errors", "sds", "biases"),
    [
        (ErrorModel(**SHARED), lambda _: SD, lambda _: 1.5 * SD),
        (ErrorModel(power=1, rms_size=50, **SHARED), lambda p: SD / 50 * exact(p), lambda _: 1.5 * SD),
        (
            ErrorModel("lognormal", rms_size=50, **SHARED),
            lambda p: SD / 50 * exact(p),
            lambda p: 0.06 * exact(p),
        ),
        (ErrorModel("counts", rms_size=SD), lambda p: np.sqrt(exact(p)), lambda _: 0),
    ],
)
def test_the_forecast_is_that_of_generalised_least_squares(fitted, errors, sds, biases):
    result = with_errors(fitted, errors)
    table = result.suggest(len(ALLOWED), target="k", allowed=ALLOWED)
    assert_forecast(result, table, correlated(sds, biases, errors.memory_share))


@pytest.mark.parametrize(
    ("kind", "variances"), [("counts", exact), ("gaussian", lambda p: SD**2 * p.t.to_numpy() / 0.1)]
)
def test_the_errors_of_a_running_total_add_up(fitted, kind, variances):
    result = with_errors(fitted, ErrorModel(kind, cumulative=True, rms_size=SD if kind == "counts" else 1))
    table = result.suggest(len(ALLOWED), target="k", allowed=ALLOWED)
    assert_forecast(result, table, lambda p: same(p.x) * np.minimum.outer(variances(p), variances(p)))


def test_sensors_go_by_their_names(fitted):
    old = OLD.assign(sensor="A")
    result = with_errors(fitted, ErrorModel(**SHARED), old)
    covariance = correlated(lambda _: SD, lambda _: 1.5 * SD, 0.8, "sensor")
    table = result.suggest(3, target="k", allowed={"x": 1, "t": [1.1, 1.1, 2], "sensor": ["a", "B", "B"]})
    assert table.sensor[0] == "B" and set(table.sensor) == {"A", "B"} and table.attrs["new_sensors"] == 1
    assert_forecast(result, table, covariance, old)
    table = result.suggest(len(ALLOWED), target="k", allowed=ALLOWED)
    assert (table.sensor == "A").equals(table.x == 1)
    assert_forecast(result, table.fillna({"sensor": "new"}), covariance, old)


def test_a_long_series_is_thinned(fitted, monkeypatch):
    monkeypatch.setattr(suggestion.errors, "DESIGN", replace(DESIGN, sensor_readings=50))
    old = pd.DataFrame({"x": 1.0, "t": np.linspace(0.1, 1, 300)})
    result = with_errors(fitted, ErrorModel(**SHARED), old)
    table = result.suggest(2, target="k", allowed={"x": 1, "t": [1.6, 2]})
    assert_forecast(result, table, correlated(lambda _: SD, lambda _: 1.5 * SD, 0.8), old, rtol=0.1)


def test_a_reading_near_a_limit_of_detection_tells_less(fitted):
    point = pd.DataFrame({"x": [1.0], "t": 1.2})
    result = with_errors(fitted, ErrorModel(), noise={"u": {"above": exact(point)[0] - SD}})
    share = quad(lambda z: z**2 * norm.pdf(z), -np.inf, -1)[0] + norm.pdf(1) ** 2 / norm.cdf(1)
    left = result.suggest(1, target="k", allowed=point).variance_left[0]
    implied = (1 / left - 1) / result.unknowns.sd["k"] ** 2
    assert implied == pytest.approx(share * (slopes(point)[0] / SD) ** 2, rel=0.01)
