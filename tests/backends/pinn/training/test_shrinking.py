import numpy as np

from pdeinfer.backends.pinn.training.physics import PhysicsTraining
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.backends.pinn.training.shrinking import shrunk


def test_the_weights_shrink_and_the_solution_stays(decay):
    training = PhysicsTraining(decay, 1e-4, np.random.default_rng(0), Progress(), None, (10, 10)).run()
    network = shrunk(decay, training)
    t = np.linspace(0, 5, 50)
    np.testing.assert_allclose(network.values(t[:, None])[0], 2 * np.exp(-0.4 * t), atol=2e-3)
    assert np.linalg.norm(network.weights) < 0.8 * np.linalg.norm(training.network.weights)
