import numpy as np
import pytest

from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.numerics.trust_region import Point, minimise


def rosenbrock(z):
    rows = 100 * np.array([[-20 * z[0], 10, 10 * (z[1] - z[0] ** 2)], [-1, 0, 1 - z[0]]])
    return Point(z, np.sum(rows[:, -1] ** 2), rows)


@pytest.mark.parametrize(("high", "best"), [(5, [1, 1]), (0.5, [0.5, 0.25])])
def test_it_finds_the_minimum_within_bounds(high, best):
    box = np.array([-5, -5]), np.array([high, 5])
    np.testing.assert_allclose(
        minimise(rosenbrock, rosenbrock(np.array([-1.2, 1])), box, 1e-9).z, best, atol=1e-5
    )


def test_it_steps_back_from_a_failure():
    def objective(z):
        residual = 10 * (np.exp(z[0]) - 1)
        if z[0] > 0.05:
            raise SolveFailed(Failure.NO_SOLUTION)
        return Point(z, residual**2, np.array([[10 * np.exp(z[0]), residual]]))

    minimum = minimise(objective, objective(np.array([-1.0])), (np.array([-9]), np.array([9])), 1e-9)
    assert minimum.z[0] == pytest.approx(0, abs=1e-4)
