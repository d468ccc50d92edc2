import numpy as np
import pytest
from scipy import stats

from pdeinfer.numerics.sampling.sequential_monte_carlo import sample


@pytest.mark.parametrize("is_costly", [False, True])
@pytest.mark.parametrize("noise", [3.0, 0.3, 0.01])
def test_the_conjugate_posterior_and_evidence_are_found(noise, is_costly):
    seen, count = np.array([1.0, -0.5, 0.2]), 1000
    posterior = sample(
        lambda x: stats.norm.logpdf(seen, x, noise).sum(axis=1),
        lambda x: (stats.norm.logpdf(seen, x, noise).sum(), (seen - x) / noise**2, np.eye(3) / noise**2),
        3,
        count,
        np.random.default_rng(0),
        is_costly,
    )
    mean, sd = seen / (1 + noise**2), noise / np.hypot(1, noise)
    error = 4 / np.sqrt(count / 2)
    np.testing.assert_allclose((posterior.particles.mean(axis=0) - mean) / sd, 0, atol=error)
    np.testing.assert_allclose(posterior.particles.std(axis=0) / sd, 1, atol=error)
    assert posterior.log_evidence == pytest.approx(
        stats.norm.logpdf(seen, 0, np.hypot(1, noise)).sum(), abs=error
    )
