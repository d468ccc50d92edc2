import numpy as np

from pdeinfer import Problem
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import sites_of
from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.backends.pinn.training.retraining import retrain
from pdeinfer.backends.pinn.training.rounds import Training


def decay(rate):
    return Problem(
        fields="u", equations=f"u_t = -{rate}*u", conditions="u = 1 at t = 0", domain={"t": [0, 1]}
    )


def test_a_network_stops_growing_where_its_target_conflicts_with_the_physics(monkeypatch):
    rng = np.random.default_rng(0)
    network = PhysicsTraining(decay(1), 1e-4, rng, Progress()).run().network
    growths = []
    grow = Training.grow
    monkeypatch.setattr(Training, "grow", lambda training: growths.append(training) or grow(training))
    monkeypatch.setattr(
        Tangent, "evaluate", lambda target, formulas, points: network.evaluate(formulas, points)
    )
    retrain(decay(4), Tangent.of(network, []), sites_of(decay(4)), 1e-4, rng, Progress(), may_grow=True)
    assert len(growths) == 1
