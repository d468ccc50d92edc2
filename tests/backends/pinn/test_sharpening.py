import numpy as np

from pdeinfer import Problem
from pdeinfer.backends.pinn.sharpening import sharpened
from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.progress import Progress


def test_a_rough_network_gains_four_digits():
    conditions = [f"u = 1/(x + y + 1) at {axis} = {end}" for axis in "xy" for end in (0, 1)]
    problem = Problem(
        fields="u", equations="u_xx + u_yy = 4*u^3", conditions=conditions, domain={"x": [0, 1], "y": [0, 1]}
    )
    rng = np.random.default_rng(0)
    network, points = PhysicsTraining(problem, 1e-3, rng, Progress()).begin().network, rng.random((300, 2))
    before, after = (
        np.abs(fields.evaluate(problem.field_formulas, points) - 1 / (points.sum(axis=1) + 1)).max()
        for fields in (network, sharpened(problem, network, rng, Progress()))
    )
    assert after < 1e-4 * before and after < 1e-8
