import numpy as np
import pytest
from scipy import stats

from pdeinfer import Problem
from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.table import Readings
from pdeinfer.observe.errors.build import observation_model

ROD = Problem(
    fields="u", equations="u_t = u_xx", domain={"x": [0, 1], "t": [0, 1]},
    unknowns={"b": {"min": 0}}, data={"noise": {"u": "0.05 + b*u"}},
)  # fmt: skip
PLATE = Problem(fields="u", equations="u_xx + u_yy = 0", domain={"x": [0, 1], "y": [0, 1]})


def sensors(rng, count=40):
    """Three sensors that are read at uneven times, with the rows in no order."""
    points = np.column_stack([rng.choice([0.1, 0.5, 0.6], count), rng.random(count)])
    return Readings(points, rng.normal(2, 0.3, count), np.full(count, np.nan))


def correlation(points, errors):
    x, t = points.T
    lags = np.abs(t[:, None] - t) / errors.memory
    kernel = (1 + 2.146 * lags) * np.exp(-2.146 * lags) if errors.is_smooth else np.exp(-lags)
    return errors.memory_share * kernel * (x[:, None] == x) + (1 - errors.memory_share) * np.eye(len(x))


@pytest.mark.parametrize("is_smooth", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_memory_offsets_and_growth_together_are_the_dense_normal_distribution(seed, is_smooth):
    rng = np.random.default_rng(seed)
    rows = sensors(rng)
    errors = ErrorModel(
        power=1.0,
        floor=0.5,
        memory=10 ** rng.uniform(-2, 0),
        memory_share=rng.uniform(0.3, 0.99),
        is_smooth=is_smooth,
        offset=seed / 2,
    )
    sds = 0.2 * np.hypot(0.5, rows.values)
    same_sensor = rows.points[:, :1] == rows.points[:, 0]
    covariance = sds[:, None] * correlation(rows.points, errors) * sds + (0.2 * seed / 2) ** 2 * same_sensor
    mean = rng.normal(2, 0.3, 40)
    model = observation_model(ROD, rows, errors, mean, sd=0.2)
    root = model.whiten(np.eye(40))
    np.testing.assert_allclose(model.whiten_transposed(np.eye(40)), root.T, atol=1e-10)
    np.testing.assert_allclose(root @ covariance @ root.T, np.eye(40), atol=1e-7)
    log_density = stats.multivariate_normal.logpdf(rows.values, mean, covariance)
    assert model.deviance == pytest.approx(-2 * log_density - 40 * np.log(2 * np.pi))


@pytest.mark.parametrize("is_smooth", [False, True])
def test_scoring_gives_the_gradient_when_a_formula_sizes_correlated_errors(is_smooth):
    rng = np.random.default_rng(0)
    plain = sensors(rng, 12)
    rows = Readings(plain.points, plain.values, plain.sd, np.zeros(12, int))
    errors = ErrorModel(memory=0.3, memory_share=0.8, is_smooth=is_smooth, offset=0.7)
    mean = rng.normal(2, 0.3, 12)

    def model(mean, b=0.1):
        return observation_model(ROD, rows, errors, mean, values={"b": b})

    h = 1e-6
    by_unknown, by_mean, residuals = model(mean).scoring()
    differences = [model(mean + step).deviance - model(mean - step).deviance for step in h * np.eye(12)]
    half_gradient = model(mean).residuals @ model(mean).whiten(np.eye(12)) + by_mean * residuals
    np.testing.assert_allclose(half_gradient, np.array(differences) / (4 * h), rtol=1e-5)
    difference = model(mean, 0.1 + h).deviance - model(mean, 0.1 - h).deviance
    assert by_unknown["b"] @ residuals == pytest.approx(difference / (4 * h), rel=1e-5)


@pytest.mark.parametrize("window", [2, 4])
def test_overlapping_windows_give_the_variance_of_a_mean(window):
    x, y = np.mgrid[:20, :20].reshape(2, -1)
    order = np.random.default_rng(0).permutation(400)
    x, y = x[order], y[order]
    rows = Readings(np.column_stack([x / 19, y / 40]), np.zeros(400), np.full(400, np.nan))
    overlaps = [np.maximum(1 - np.abs(line[:, None] - line) / window, 0) for line in (x, y)]
    covariance = 0.7 * overlaps[0] * overlaps[1] + 0.3 * np.eye(400)
    root = observation_model(PLATE, rows, ErrorModel(window=window, window_share=0.7), sd=1.0).whiten(
        np.eye(400)
    )
    weights = root.T @ root.sum(axis=1)
    claimed = 1 / weights.sum()
    assert claimed == pytest.approx(weights @ covariance @ weights * claimed**2, rel=0.3)
    assert claimed > 2.5 / 400
