import jax
import numpy as np
import pytest

from pdeinfer.papers.backprop import Diagonal, Schedule, bayes_by_backprop


@pytest.mark.parametrize(("published", "counted"), [(False, 12), (True, 3)])
def test_a_gaussian_mean_gets_its_conjugate_posterior(published, counted):
    """Averaging over batches of 4 makes 12 measurements count as 3."""
    values, prior = np.random.default_rng(0).normal(2, 1, 12), Diagonal(np.zeros(1), np.full(1, 0.5))
    with jax.enable_x64(True):
        posterior = bayes_by_backprop(
            lambda w, rows: -0.5 * (rows[0] - w[0]) ** 2,
            [values],
            prior,
            prior,
            Schedule(12, 4, 6000, 1e-3, published),
            0,
            lambda stage: None,
        )
    assert posterior.mean[0] == pytest.approx(counted * values.mean() / (counted + 4), abs=0.04)
    assert posterior.sd[0] == pytest.approx((counted + 4) ** -0.5, rel=0.08)
