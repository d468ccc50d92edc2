import numpy as np
import pytest
from scipy import stats

from pdeinfer import Problem
from pdeinfer.data.table import NO_FORMULA, Readings
from pdeinfer.observe.errors.build import observation_model

PROBLEM = Problem(
    fields="c", equations="c_t = -c", conditions="c = 1 at t = 0", domain={"t": [0, 1]},
    unknowns={"b": {"min": 0}}, data={"noise": {"c": "0.05 + b*c"}},
)  # fmt: skip
T = np.linspace(0, 1, 9)
MEAN = np.exp(-T)
VALUES = MEAN + np.random.default_rng(0).normal(0, 0.2, 9)
# Three rows state their sd, three follow the formula, and three have the constant sd.
ROWS = Readings(
    T[:, None], VALUES, np.repeat([0.1, np.nan, np.nan], 3), np.repeat([NO_FORMULA, 0, NO_FORMULA], 3)
)


def model(mean=MEAN, b=0.2):
    return observation_model(PROBLEM, ROWS, mean=mean, values={"b": b}, sd=0.3)


def test_it_is_the_normal_distribution_with_each_rows_sd():
    sds = np.concatenate([[0.1] * 3, 0.05 + 0.2 * MEAN[3:6], [0.3] * 3])
    log_densities = stats.norm.logpdf(VALUES, MEAN, sds) + np.log(2 * np.pi) / 2
    assert model().deviance == pytest.approx(-2 * log_densities.sum())
    assert model().where(slice(2, 7)).deviance == pytest.approx(-2 * log_densities[2:7].sum())
    np.testing.assert_allclose(stats.norm.cdf(model().standardised), stats.norm.cdf(VALUES, MEAN, sds))
    np.testing.assert_allclose(model().whiten(np.diag(sds)), np.eye(9))


def test_its_residuals_and_scoring_give_the_gradient_of_its_deviance():
    h = 1e-6
    by_unknown, by_mean, residuals = model().scoring()
    differences = [model(MEAN + step).deviance - model(MEAN - step).deviance for step in h * np.eye(9)]
    half_gradient = model().residuals @ model().whiten(np.eye(9)) + by_mean * residuals
    np.testing.assert_allclose(half_gradient, np.array(differences) / (4 * h), rtol=1e-5)
    difference = model(b=0.2 + h).deviance - model(b=0.2 - h).deviance
    assert by_unknown["b"] @ residuals == pytest.approx(difference / (4 * h), rel=1e-5)


def test_the_fitted_noise_is_the_unbiased_estimate_of_the_rows_that_need_one():
    fitted = model(np.full(9, VALUES[6:].mean())).fitted(leverage=1 / 3)
    assert fitted.noise == pytest.approx(np.std(VALUES[6:], ddof=1))
    assert fitted.sds[0] == 0.1


def test_joined_tables_keep_a_column_that_only_one_of_them_has():
    plain = Readings(T[:2, None], VALUES[:2], np.ones(2))
    joined = Readings.joined([plain, ROWS.where(slice(2, 5))])
    assert joined.has_formula.tolist() == [False, False, False, True, True]
    assert Readings.joined([plain, plain]).columns.keys() == {"points", "values", "sd"}
