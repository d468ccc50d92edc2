import numpy as np
import pytest
from scipy import stats

from pdeinfer import Problem
from pdeinfer.data.table import Readings
from pdeinfer.observe.errors.build import observation_model
from pdeinfer.priors import linear_model
from pdeinfer.priors.linear_model import LinearModel
from pdeinfer.response import Forcing

LINE = Problem(fields="u", equations="u_x = 0", domain={"x": [0, 3]})


def models(rows, scale=1.0):
    return {"u": observation_model(LINE, rows, sd=scale)}


class Cosines:
    forcings = (Forcing("even", 0, slice(0, 6), np.arange(6.0)[:, None]),)

    def of(self, name, points):
        yield slice(None), points[:, 0], np.cos(points * np.arange(6))


class Repeated(Cosines):
    def of(self, name, points):
        yield slice(None), 0 * points[:, 0], np.cos(points * [0, 0, 0, 1, 1, 2])


@pytest.mark.parametrize("rows", [4, 900])
def test_it_agrees_with_the_textbook_formulas(rows):
    rng = np.random.default_rng(0)
    points, values = rng.uniform(0, 3, (rows, 1)), rng.normal(size=rows)
    known = np.where(np.arange(rows) % 2, 0.8, np.nan)
    model = LinearModel(Cosines(), models(Readings(points, values, known), 2.0), {"u": 2.0})
    variances, noises = rng.uniform(0.1, 1, (2, 6)), np.ones((2, 1))
    noises[:, 0] = 0.2, 0.3

    _, unforced, design = next(Cosines().of("u", points))
    covariances = [
        design * v @ design.T + np.diag(np.nan_to_num(known**2, nan=4 * n[0]))
        for v, n in zip(variances, noises, strict=True)
    ]
    expected = [stats.multivariate_normal.logpdf(values, unforced, covariance) for covariance in covariances]
    for products in (None, model.products()):
        log_likelihoods = model.log_likelihood(variances, noises, products)
        np.testing.assert_allclose(np.diff(log_likelihoods), np.diff(expected), rtol=1e-6)

    step = 1e-6 * rng.normal(size=6 + noises.shape[1])
    moved = [model.log_likelihood(variances[:1] + h[:6], noises[:1] + h[6:])[0] for h in (step, -step)]
    value, gradient, _ = model.expansion(variances[0], noises[0], step[None, :6], step[None, 6:])
    assert (value, *gradient) == pytest.approx((np.mean(moved), (moved[0] - moved[1]) / 2), rel=1e-4)

    gain = variances[0, :, None] * np.linalg.solve(covariances[0], design).T
    mean, draws = model.posterior(variances[0], noises[0], 4000, rng)
    np.testing.assert_allclose(mean, gain @ (values - unforced), atol=1e-7)
    np.testing.assert_allclose(
        draws.var(axis=0), variances[0] * (1 - np.diag(gain @ design)), rtol=4 * np.sqrt(2 / 4000)
    )


def test_many_rows_for_few_amplitudes_give_their_noise():
    rng = np.random.default_rng(0)
    rows = Readings(rng.uniform(0, 3, (200, 1)), rng.normal(0, 0.1, 200), np.full(200, np.nan))
    model = LinearModel(Repeated(), models(rows), {"u": 1.0})
    sds = np.geomspace(1e-3, 1, 100)
    log_likelihoods = model.log_likelihood(np.ones((100, 6)), sds[:, None] ** 2)
    assert sds[np.argmax(log_likelihoods)] == pytest.approx(0.1, rel=0.15)


def test_a_covariance_that_rounding_leaves_indefinite_has_the_right_likelihood(monkeypatch):
    monkeypatch.setattr(linear_model, "_JITTER", 0)
    rng, sd, variance = np.random.default_rng(0), 1e-4, 1e12
    points = rng.uniform(0, 3, (12, 1))
    _, _, design = next(Repeated().of("u", points))
    values = design @ rng.normal(size=6) + rng.normal(0, sd, 12)
    model = LinearModel(Repeated(), models(Readings(points, values, np.full(12, sd))), {"u": 1e-9})

    axes, singular_values, _ = np.linalg.svd(design / sd)
    variances = 1 + variance * np.pad(singular_values[:3], (0, 9)) ** 2
    expected = -np.sum((values @ axes / sd) ** 2 / variances + np.log(variances)) / 2
    amplitudes, noises = np.full((1, 6), variance), np.ones((1, 0))
    for products in (None, model.products()):
        assert model.log_likelihood(amplitudes, noises, products) == pytest.approx([expected], abs=1e-3)
