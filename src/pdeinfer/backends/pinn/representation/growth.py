"""New networks, and wider ones."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.network import Network, Probe

_FIRST_LAYER_GAIN = 2.0
# On a line, the slope of a unit times the number of units: neighbours then overlap by a few spacings.
_OVERLAP = 0.2


def starting_shape(frame: Frame) -> tuple[int, ...]:
    """The hidden layers to begin with.

    On a line, one layer of units spread along it is nearly a linear model, which Gauss-Newton fits in few
    steps. In more dimensions, depth is what keeps the number of weights small.
    """
    if len(frame.axes) == 1:
        return (max(32, 12 + 10 * frame.pieces),)
    return (6 + len(frame.axes) + len(frame.scales) + min(frame.pieces, 8),) * 4


def new_network(frame: Frame, hidden: Sequence[int], rng: np.random.Generator) -> Network:
    sizes = (frame.inputs, *hidden, len(frame.scales))
    layers = [rng.normal(size=(a + 1, b)) / math.sqrt(a) for a, b in itertools.pairwise(sizes)]
    layers[0] *= _FIRST_LAYER_GAIN
    if len(frame.axes) == len(hidden) == 1:
        knots = frame.axes[0].position(np.linspace(0, 1, hidden[0]))
        slopes = np.full(hidden[0], _OVERLAP * hidden[0])
        # Some broad units carry the trend, which narrow ones could make only by cancelling each other.
        slopes[1::4] = np.geomspace(0.3, slopes[0], len(slopes[1::4]), endpoint=False)
        layers[0] = _units_on_line(frame, knots, slopes, rng)
    for layer in layers[1:]:
        layer[-1] *= 0.3
    # Fields start near their offsets, where the equations are most likely to make sense.
    layers[-1] *= 0.01
    return Network.of_layers(frame, layers)


def widened(network: Network, width: int, needy: np.ndarray, rng: np.random.Generator) -> Network:
    """The same function with wider hidden layers. New units turn at `needy` points, and are not yet heard."""
    frame, added = network.frame, width - network.sizes[1]
    layers = new_network(frame, [width] * (len(network.sizes) - 2), rng).layers
    centres = rng.choice(needy, added)
    sharpness = np.exp(rng.uniform(0, math.log(5 if len(frame.axes) == 1 else 2), added))
    if len(frame.axes) == 1:
        layers[0][:, -added:] = _units_on_line(frame, centres[:, 0], _OVERLAP * width * sharpness, rng)
    else:
        layers[0][:, -added:] = _through(frame, centres, layers[0][:-1, -added:] * sharpness)
    for new, old in zip(layers, network.layers, strict=True):
        rows, columns = old.shape
        new[:, :columns] = 0
        new[: rows - 1, :columns], new[-1, :columns] = old[:-1], old[-1]
    return Network.of_layers(frame, layers)


def _units_on_line(
    frame: Frame, knots: np.ndarray, slopes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    axis = frame.axes[0]
    if axis.periodic:
        directions = axis.features(knots, 1)[1].T / (2 * np.pi**2)
    else:
        directions = np.repeat(axis.stretch_weights[:, None], len(knots), axis=1)
    directions = np.pad(directions, ((0, frame.inputs - len(directions)), (0, 0)))
    return _through(frame, knots[:, None], directions * slopes * rng.choice([-1, 1], len(knots)))


def _through(frame: Frame, centres: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """First-layer units with these input weights, each biased to cross zero at its centre."""
    inputs = Probe.at(frame, centres, []).inputs[0]
    return np.vstack([matrix, -np.sum(inputs.T * matrix, axis=0)])
