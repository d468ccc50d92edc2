import numpy as np
import pytest

from pdeinfer.diagnose.misfit import structure
from pdeinfer.diagnose.options import MISFIT


def chance(seed, rows, axes, misfit):
    rng = np.random.default_rng(seed)
    points = rng.random((rows, axes))
    slopes = np.column_stack([np.exp(-points.sum(axis=1)), points[:, 0]])
    residual = rng.standard_normal(rows) + misfit(points)
    return structure(
        points, np.column_stack([slopes, residual - slopes @ np.linalg.lstsq(slopes, residual)[0]])
    )[0]


@pytest.mark.parametrize(("rows", "axes"), [(6, 1), (40, 1), (60, 3)])
def test_noise_raises_under_one_alarm_in_a_hundred(rows, axes):
    p_values = np.array([chance(seed, rows, axes, lambda _: 0) for seed in range(1500)])
    assert np.mean(p_values < MISFIT.significance) < 0.01


def test_a_smooth_misfit_of_half_the_noise_is_noticed():
    assert chance(0, 300, 2, lambda points: 0.7 * np.sin(6 * points[:, 1])) < MISFIT.significance


def test_a_fine_misfit_is_noticed_between_neighbours():
    assert chance(0, 5000, 2, lambda points: np.sin(90 * points[:, 1])) < MISFIT.significance


def test_a_jacobian_that_is_constant_but_for_a_trace_of_the_noise_shows_no_structure():
    x, noise = np.linspace(0, 1, 1000), np.random.default_rng(1).standard_normal(1000)
    table = np.column_stack([1 + 1e-6 * np.exp(8 * (x - 1)) * (1 + noise), noise])
    assert structure(x[:, None], table)[0] > 0.05
