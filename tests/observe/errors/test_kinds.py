"""Each kind of error beside SciPy's distributions."""

import numpy as np
import pytest
from scipy import optimize, stats

from pdeinfer import Problem
from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.table import ABOVE, BELOW, Readings
from pdeinfer.observe.errors.build import observation_model

PROBLEM = Problem(fields="c", equations="c_t = -c", conditions="c = 1 at t = 0", domain={"t": [0, 1]})
T = np.linspace(0, 1, 12)
MEAN = 20 * np.exp(-3 * T)
RNG = np.random.default_rng(1)
COUNTS = RNG.poisson(MEAN).astype(float)
NOISY = MEAN * np.exp(0.2 * RNG.standard_normal(12))
SIDES = np.select([NOISY > 15, NOISY < 2], [ABOVE, BELOW], 0)


def rows_of(values, **columns):
    return Readings(T[:, None], values, np.full(12, np.nan), **columns)


def tobit(mean, sd):
    values = np.clip(NOISY, 2, 15)
    normal = stats.norm(mean, sd)
    return np.select(
        [SIDES == ABOVE, SIDES == BELOW], [normal.logsf(15), normal.logcdf(2)], normal.logpdf(values)
    )


def lognormal_tobit(mean):
    lognormal = stats.lognorm(0.2, scale=mean)
    return np.select(
        [SIDES == ABOVE, SIDES == BELOW], [lognormal.logsf(15), lognormal.logcdf(2)], lognormal.logpdf(NOISY)
    )


CENSORED = rows_of(np.clip(NOISY, 2, 15), censoring=SIDES)
# The rows, their errors, their noise, and the log density of each row given the mean of all.
KINDS = {
    "log-normal": (
        rows_of(NOISY), ErrorModel("lognormal", rms_size=5), 1.0,
        lambda mean: stats.lognorm.logpdf(NOISY, 0.2, scale=mean),
    ),
    "Poisson": (rows_of(COUNTS), ErrorModel("counts"), 1.0, lambda mean: stats.poisson.logpmf(COUNTS, mean)),
    "negative binomial": (
        rows_of(COUNTS), ErrorModel("counts", variation=0.5), 1.0,
        lambda mean: stats.nbinom.logpmf(COUNTS, 4, 4 / (4 + mean)),
    ),
    "censored": (CENSORED, ErrorModel(), 1.5, lambda mean: tobit(mean, 1.5)),
    "censored log-normal": (CENSORED, ErrorModel("lognormal"), 0.2, lognormal_tobit),
    "running total": (
        rows_of(np.cumsum(COUNTS)), ErrorModel("counts", cumulative=True), 1.0,
        lambda mean: stats.poisson.logpmf(COUNTS, np.diff(mean, prepend=0)),
    ),
}  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_the_deviance_and_its_gradient_are_those_of_the_distribution(kind):
    rows, errors, sd, log_densities = KINDS[kind]
    mean = np.cumsum(MEAN) if errors.cumulative else MEAN
    model = observation_model(PROBLEM, rows, errors, mean, sd=sd)
    assert model.deviance == pytest.approx(-2 * log_densities(mean).sum() - 12 * np.log(2 * np.pi), abs=1e-3)
    slopes = optimize.approx_fprime(mean, lambda mean: -log_densities(mean).sum(), 1e-6)
    np.testing.assert_allclose(model.residuals @ model.whiten(np.eye(12)), slopes, atol=1e-4)
    np.testing.assert_allclose(model.whiten_transposed(np.eye(12)), model.whiten(np.eye(12)).T, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_blocks_hold_every_row_once_with_its_residual(kind):
    rows, errors, sd, _ = KINDS[kind]
    model = observation_model(PROBLEM, rows, errors, np.cumsum(MEAN) if errors.cumulative else MEAN, sd=sd)
    blocks, parts = zip(*model.blocks(5), strict=True)
    order = np.concatenate(blocks)
    assert sorted(order) == list(range(12))
    np.testing.assert_allclose(np.concatenate([part.residuals for part in parts]), model.residuals[order])


def test_the_noise_of_censored_rows_is_at_the_maximum_of_their_likelihood():
    best = optimize.minimize_scalar(
        lambda sd: -tobit(MEAN, sd).sum(), bounds=(0.1, 10), options={"xatol": 1e-8}
    )
    assert observation_model(PROBLEM, CENSORED, mean=MEAN).fitted().noise == pytest.approx(best.x, rel=1e-5)


def test_a_row_far_from_its_limit_on_either_side_leaves_everything_finite():
    for shift in (-1e9, 1e9):
        model = observation_model(PROBLEM, CENSORED, mean=MEAN + shift, sd=1.0)
        assert np.isfinite([model.deviance, *model.residuals, *model.whiten(np.ones((12, 1)))[:, 0]]).all()


@pytest.mark.parametrize("expected", [0.05, 2.0, 500.0])
def test_the_residuals_of_counts_are_standard_normal_however_small_they_are(expected):
    counts = np.random.default_rng(2).poisson(expected, 2000).astype(float)
    rows = Readings(np.linspace(0, 1, 2000)[:, None], counts, np.full(2000, np.nan))
    model = observation_model(PROBLEM, rows, ErrorModel("counts"), np.full(2000, expected), sd=1.0)
    assert stats.kstest(model.standardised, "norm").pvalue > 0.01
