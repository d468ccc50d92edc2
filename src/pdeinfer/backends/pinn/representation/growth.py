"""The initial weights of a network, and the widening of a trained one."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network, Probe
from pdeinfer.scales.frame import Frame

_FIRST_LAYER_GAIN = 2.0
_BIAS_GAIN = 0.3
# Fields start near their offsets, where the equations are most likely to make sense.
_OUTPUT_GAIN = 0.01
# On a line, a unit's steepness is this times the number of units. Neighbours then overlap by a few spacings.
_STEEPNESS_PER_UNIT = 0.2
_LEAST_STEEPNESS = 0.3
# An added unit is up to this many times steeper than the first ones.
_MAX_STEEPENING_ON_LINE = 5
_MAX_STEEPENING = 2


def starting_shape(frame: Frame) -> tuple[int, ...]:
    """Return the widths of the hidden layers to begin with.

    On a line, one layer of units spread along it is nearly a linear model, which Gauss-Newton fits in few
    steps. In more dimensions, depth is what keeps the number of weights small.
    """
    if len(frame.axes) == 1:
        return (max(32, 12 + 10 * frame.pieces),)
    width = 6 + len(frame.axes) + len(frame.scales) + min(frame.pieces, 8)
    return (width,) * 4


def new_network(frame: Frame, hidden: Sequence[int], rng: np.random.Generator) -> Network:
    """Return a network with normal weights of variance 1 / fan-in (LeCun's rule), times a gain."""
    sizes = (frame.inputs, *hidden, len(frame.scales))
    layers = [
        rng.normal(size=(fan_in + 1, fan_out)) / math.sqrt(fan_in)
        for fan_in, fan_out in itertools.pairwise(sizes)
    ]
    layers[0] *= _FIRST_LAYER_GAIN
    if len(frame.axes) == len(hidden) == 1:
        width = hidden[0]
        centres = frame.axes[0].position(np.linspace(0, 1, width))
        steepness = np.full(width, _STEEPNESS_PER_UNIT * width)
        # Every fourth unit is broad and carries the trend, which narrow ones could make only by cancellation.
        broad_count = len(steepness[1::4])
        steepness[1::4] = np.geomspace(_LEAST_STEEPNESS, steepness[0], broad_count, endpoint=False)
        layers[0] = _units_on_line(frame, centres, steepness, rng)
    for layer in layers[1:]:
        layer[-1] *= _BIAS_GAIN
    layers[-1] *= _OUTPUT_GAIN
    return Network.of_layers(frame, layers)


def widened(network: Network, width: int, candidates: np.ndarray, rng: np.random.Generator) -> Network:
    """Return the same function as a network with wider hidden layers.

    New units of the first layer are centred on some of the points `candidates`. The weights from new units to
    old ones are zero.
    """
    frame = network.frame
    added = width - network.sizes[1]
    depth = len(network.sizes) - 2
    is_line = len(frame.axes) == 1
    layers = new_network(frame, [width] * depth, rng).layers
    centres = rng.choice(candidates, added)
    max_steepening = _MAX_STEEPENING_ON_LINE if is_line else _MAX_STEEPENING
    steepening = np.exp(rng.uniform(0, math.log(max_steepening), added))
    if is_line:
        steepness = _STEEPNESS_PER_UNIT * width * steepening
        layers[0][:, -added:] = _units_on_line(frame, centres[:, 0], steepness, rng)
    else:
        layers[0][:, -added:] = _centred_units(frame, centres, layers[0][:-1, -added:] * steepening)
    for new, old in zip(layers, network.layers, strict=True):
        rows, columns = old.shape
        new[:, :columns] = 0
        new[: rows - 1, :columns] = old[:-1]
        new[-1, :columns] = old[-1]
    return Network.of_layers(frame, layers)


def _units_on_line(
    frame: Frame, centres: np.ndarray, steepness: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return first-layer units that step up or down, at random, along the stretched coordinate."""
    axis = frame.axes[0]
    if axis.periodic:
        directions = axis.features(centres, 1)[1].T / (2 * np.pi**2)
    else:
        directions = np.repeat(axis.stretch_weights[:, None], len(centres), axis=1)
    directions = np.pad(directions, ((0, frame.inputs - len(directions)), (0, 0)))
    signs = rng.choice([-1, 1], len(centres))
    return _centred_units(frame, centres[:, None], directions * steepness * signs)


def _centred_units(frame: Frame, centres: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return first-layer units with these input weights, each biased to cross zero at its centre."""
    inputs = Probe.at(frame, centres, []).inputs[0]
    biases = -np.sum(inputs.T * matrix, axis=0)
    return np.vstack([matrix, biases])
