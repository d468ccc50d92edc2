from types import SimpleNamespace

import numpy as np
import pytest

from pdeinfer.numerics.trust_region import Point
from pdeinfer.uncertainty import assessment


class Staircase:
    """A likelihood with a local optimum at each whole number, and each lower than the last up to `steps`."""

    box = np.array([-np.inf]), np.array([np.inf])
    transform = SimpleNamespace(names=["a"])

    def __init__(self, steps):
        self.steps = steps

    def __call__(self, z):
        residual = z[0] - round(z[0])
        return Point(z, residual**2 - min(round(z[0]), self.steps), np.array([[1, residual]]))

    def point(self, z, state):
        return self(z)


def reaching_the_next_step(problem, transform, objective, best, *_):
    profile = SimpleNamespace(trace=[(1.0, objective(best.z + 1.1))], failure=None)
    return SimpleNamespace(centre=best, profiles=[profile])


@pytest.mark.parametrize("steps", [3, 5, np.inf])
def test_the_intervals_belong_to_the_last_better_optimum_that_a_profile_met(monkeypatch, steps):
    monkeypatch.setattr(assessment, "intervals", reaching_the_next_step)
    likelihood = Staircase(steps)
    best, estimates = assessment._optimum_and_intervals(None, likelihood, likelihood(np.zeros(1)), 0.0)
    warnings = assessment._convergence_warnings(likelihood, best, estimates)
    assert estimates.centre is best
    if np.isfinite(steps):
        assert best.z == pytest.approx([steps], abs=0.11) and not warnings
    else:
        assert "did not converge" in warnings[0]
