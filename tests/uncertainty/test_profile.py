import math

import numpy as np
import pytest

from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import Z95
from pdeinfer.uncertainty.profile import Profile


def profile(signal, solvable, reason=Failure.NO_SOLUTION):
    """One measurement of exp(z), which is `signal` standard deviations above zero."""

    def objective(z):
        if not solvable[0] < z[0] < solvable[1]:
            raise SolveFailed(reason)
        residual = signal * (math.exp(z[0]) - 1)
        return Point(z, residual**2, np.array([[signal * math.exp(z[0]), residual]]))

    box = np.array([-50.0]), np.array([50.0])
    return Profile(objective, box, objective(np.zeros(1)), lambda z: (z[0], np.ones(1)))


def test_it_steps_back_from_a_failure_beyond_the_end():
    traced = profile(4, solvable=(-9, 0.42))
    np.testing.assert_allclose(traced.ends(1 / 4, 7), np.log([1 - Z95 / 4, 1 + Z95 / 4]), rtol=0.05)
    assert traced.failure is None


@pytest.mark.parametrize("reason", [Failure.NO_SOLUTION, Failure.OVER_BUDGET])
def test_a_failure_before_the_end_is_not_taken_for_a_flat_likelihood(reason):
    traced = profile(4, solvable=(-9, 0.2), reason=reason)
    assert traced.end(1, 1 / 4, 7) == math.inf and traced.failure == reason


@pytest.mark.parametrize("lowest_solvable", [-99, -3])
def test_a_flat_likelihood_leaves_the_end_open_whatever_fails_beyond(lowest_solvable):
    traced = profile(1.5, solvable=(lowest_solvable, 9))
    assert traced.end(-1, 1 / 1.5, 7) == -math.inf and traced.failure is None
