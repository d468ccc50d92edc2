import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from pdeinfer.observe.mixtures import interval


def test_a_value_that_is_certain_has_no_band():
    low, high = interval(np.zeros((2, 2)), np.array([[0.0, 0], [1, 1]]), np.array([0.5, 0.5]))
    assert (low[0], high[0]) == (0, 0)


@given(st.integers(0, 1000), st.integers(1, 8))
def test_each_tail_holds_its_share_of_the_mixture(seed, count):
    rng = np.random.default_rng(seed)
    means, sds = 3 * rng.normal(size=(20, count)), np.exp(2 * rng.normal(size=(20, count)))
    weights = rng.dirichlet(np.ones(count))
    for end, share in zip(interval(means, sds, weights), (0.025, 0.975), strict=True):
        np.testing.assert_allclose(stats.norm.cdf(end[:, None], means, sds) @ weights, share, atol=1e-4)
