"""Train the subnetworks' output layers, so that few of their outputs carry the fields.

A periodic wake needs a dozen functions of time, and calm margins need no fine scales. A Matérn spectrum
cannot know either. The outputs are turned to the principal axes of the posterior, as in a higher-order SVD,
and each gets a prior variance of its own (automatic relevance determination).
"""

from dataclasses import replace

import numpy as np

from pdeinfer.backends.separable.training import State, Step


def with_principal_outputs(step: Step) -> State:
    """The state of the step, with the same fields in other outputs."""
    state = step.state
    network, hyperparameters = state.network, state.hyperparameters
    draw = step.probe.draw
    subnetworks, relevances = [], []
    for axis, subnetwork in enumerate(network.subnetworks):
        # With the draw, this is the posterior's second moment. The constant output stays as it is.
        unfolded = np.moveaxis(np.stack([network.weights, draw]), 2 + axis, 0).reshape(subnetwork.size, -1)
        rotation = np.eye(subnetwork.size)
        rotation[1:, 1:] = np.linalg.eigh(unfolded[1:] @ unfolded[1:].T).eigenvectors
        subnetworks.append(subnetwork.rotated(rotation))
        earlier = hyperparameters.relevances[axis] if hyperparameters.relevances else np.ones(subnetwork.size)
        relevances.append(np.exp(np.log(earlier) @ rotation**2))
    hyperparameters = replace(hyperparameters, relevances=tuple(relevances))
    return replace(state, network=network.on(subnetworks), hyperparameters=hyperparameters)
