import numpy as np

from pdeinfer import Problem
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.residuals.collocation import draw, sites_of
from pdeinfer.scales.axis import Axis
from pdeinfer.scales.frame import Frame


def test_a_narrow_front_keeps_its_points_when_it_is_well_fitted():
    # The network is tanh(500 x), which leaves the same residual everywhere.
    problem = Problem(fields="u", equations="u_xx + 1000*u*u_x = 1", domain={"x": [-1, 1]})
    frame = Frame((Axis(-1.0, 1.0),), (0.0,), (1.0,), (1.0,))
    network = Network.of_layers(frame, [np.array([[500.0], [0]]), np.array([[1.0], [0]])])
    site_draw = draw(network, sites_of(problem)[0], 1000, np.random.default_rng(0))
    assert np.ptp(site_draw.candidate_residuals) < 1e-9
    assert np.sum(np.abs(site_draw.rows.points) < 0.01) > 40  # where even spacing would put 10
