import numpy as np
import pytest

from pdeinfer import Problem
from pdeinfer.backends.pinn.options import NetworkOptions, SizeLimits
from pdeinfer.backends.pinn.training import physics
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.backends.pinn.training.rounds import Training
from pdeinfer.model import Face


@pytest.mark.parametrize(
    ("condition", "is_stretched"), [("u = 1 at x = 1", True), ("u_x = 1 at x = 1", False)]
)
def test_a_stall_beside_a_face_stretches_it_unless_it_has_a_flux(condition, is_stretched, monkeypatch):
    monkeypatch.setattr(physics, "_troubled_faces", lambda training: [Face(0, 1)])
    monkeypatch.setattr(Training, "gain", lambda training, rounds: 1.0)
    monkeypatch.setattr(
        "pdeinfer.backends.pinn.training.rounds.NETWORK", NetworkOptions(sizes=(SizeLimits(100, 3, 0.0),))
    )
    problem = Problem(
        fields="u",
        equations="u_xx = 1e3*sin(90*x)",
        conditions=["u = 0 at x = 0", condition],
        domain={"x": [0, 1]},
    )
    training = physics.PhysicsTraining(problem, 1e-4, np.random.default_rng(0), Progress()).run()
    assert bool(training.network.frame.axes[0].layers[1]) == is_stretched
