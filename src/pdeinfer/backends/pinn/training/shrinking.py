"""Among the networks with the same fields, find one with small weights."""

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.rows import Objective
from pdeinfer.backends.pinn.residuals.collocation import Site, draw
from pdeinfer.backends.pinn.training.rounds import Training
from pdeinfer.model import Problem
from pdeinfer.numerics import State, descend
from pdeinfer.numerics.normal_equations import Cholesky, WithRidge

_RIDGE = 3e-4  # which is also about the residual that it adds
_STEPS = 12


def shrunk(problem: Problem, training: Training) -> Network:
    """Retrain with weight decay.

    The physics may amplify the residual that the decay adds, so the fields are also held to their values.
    """
    network = training.network
    values = Site(None, problem.field_formulas, network.values)
    draws = [*training.draws, draw(network, values, len(network.weights), training.rng)]
    objective = WithRidge(Objective(network, [site_draw.rows for site_draw in draws]), _RIDGE)
    state = descend(objective, State(network.weights, damping=_RIDGE**2), Cholesky, _STEPS)
    return network.with_weights(state.weights)
