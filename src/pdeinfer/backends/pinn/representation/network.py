"""A tanh network that returns fields with their derivatives, and the Jacobians of both by its weights."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pdeinfer.model import Formula, Problem, Quantity, Slot, read
from pdeinfer.numerics.taylor import Series, added, series_for
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.splitting import cut, cuts


@dataclass(frozen=True)
class Probe:
    """Points at which some derivatives are wanted, with the network's inputs there."""

    points: np.ndarray
    slots: tuple[Slot, ...]
    series: Series
    inputs: Any
    # For each slot: the index of its Taylor coefficient, and the factor and offset to the user's units.
    conversions: Mapping[Slot, tuple[int, float, float]]

    @classmethod
    def at(cls, frame: Frame, points: np.ndarray, slots: Iterable[Slot]) -> "Probe":
        slots = tuple(sorted(set(slots)))
        zero = (0,) * len(frame.axes)
        series = series_for(frozenset([zero, *(slot.orders for slot in slots)]))
        conversions = {}
        for slot in slots:
            index = series.index[slot.orders]
            factor = frame.unit(slot) * series.factorials[index]
            offset = frame.offsets[slot.field] if index == 0 else 0
            conversions[slot] = (index, factor, offset)
        return cls(points, slots, series, frame.features(points, series), conversions)

    @classmethod
    def for_formulas(cls, frame: Frame, points: np.ndarray, formulas: Iterable[Formula]) -> "Probe":
        """Return a probe of all the derivatives that the formulas need."""
        return cls.at(frame, points, [slot for formula in formulas for slot in formula.slots])

    def read(self, outputs: Any) -> dict[Slot, Any]:
        """Convert the jets of the network's outputs to derivatives in the user's units."""
        return {
            slot: outputs[index][..., slot.field] * factor + offset
            for slot, (index, factor, offset) in self.conversions.items()
        }


class Tape:
    """What backpropagation needs from a forward pass."""

    def __init__(self) -> None:
        self.inputs: list[np.ndarray] = []  # the jets that enter each layer
        self._derivatives: dict[int, np.ndarray] = {}

    def tanh_derivative(self, depth: int, series: Series) -> np.ndarray:
        """Of the tanh that gave a layer its inputs. It is kept, as each formula has a sweep of its own."""
        if depth not in self._derivatives:
            self._derivatives[depth] = series.tanh_derivative(self.inputs[depth])
        return self._derivatives[depth]


@dataclass(frozen=True)
class Network:
    """A multilayer perceptron with one output for each field."""

    frame: Frame
    sizes: tuple[int, ...]  # inputs, hidden layers, outputs
    weights: Any  # for each layer, the matrix by rows and then the bias

    @classmethod
    def of_layers(cls, frame: Frame, layers: list[np.ndarray]) -> "Network":
        sizes = (len(layers[0]) - 1, *(layer.shape[1] for layer in layers))
        return cls(frame, sizes, np.concatenate([layer.ravel() for layer in layers]))

    @cached_property
    def spans(self) -> list[slice]:
        """Where each layer's weights are."""
        counts = [(fan_in + 1) * fan_out for fan_in, fan_out in itertools.pairwise(self.sizes)]
        ends = itertools.accumulate(counts, initial=0)
        return [slice(start, stop) for start, stop in itertools.pairwise(ends)]

    @cached_property
    def layers(self) -> list[Any]:
        """Each layer's matrix, with the bias as its last row."""
        pairs = zip(self.spans, self.sizes[1:], strict=True)
        return [self.weights[span].reshape(-1, width) for span, width in pairs]

    def with_weights(self, weights: Any) -> "Network":
        return Network(self.frame, self.sizes, weights)

    def outputs(self, probe: Probe, xp: Any = np, tape: Tape | None = None) -> Any:
        """Return the jets of the scaled outputs, by Taylor-mode differentiation in the array library `xp`."""
        jet = probe.inputs
        for depth, layer in enumerate(self.layers):
            if depth:
                jet = probe.series.tanh(jet, xp)
            if tape is not None:
                tape.inputs.append(jet)
            jet = added(jet @ layer[:-1], 0, layer[-1])
        return jet

    def jets(self, probe: Probe, tape: Tape | None = None) -> dict[Slot, np.ndarray]:
        """Return the wanted derivatives of the fields, in the user's units."""
        return probe.read(self.outputs(probe, tape=tape))

    def values(self, points: np.ndarray) -> np.ndarray:
        """Return the fields at some points: [fields, points]."""
        zero = (0,) * points.shape[1]
        slots = [Slot(field, zero) for field in range(len(self.frame.scales))]
        jets = self.jets(Probe.at(self.frame, points, slots))
        return np.array(list(jets.values()))

    def evaluate(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """Return the value of each formula at each point: [formulas, points]."""

        def at_nodes(parts: Sequence[Formula], nodes: np.ndarray) -> list[np.ndarray]:
            jets = self.jets(Probe.for_formulas(self.frame, nodes, parts))
            return [formula(nodes, jets) for formula in parts]

        values = read(formulas, points, at_nodes, self.frame.panels)
        return np.reshape(values, (len(formulas), len(points)))

    def jacobian(
        self, probe: Probe, tape: Tape, partials: Mapping[Slot, np.ndarray], out: np.ndarray
    ) -> None:
        """Write the gradient by the weights of sum(partials * jets) at each point into a row of `out`.

        One sweep of backpropagation serves all points. A layer's part of a row is a sum of outer products.
        """
        for span, jet, cotangent in self._backward(probe, tape, partials):
            block = out[:, span].reshape(len(probe.points), jet.shape[-1] + 1, cotangent.shape[-1])
            if len(jet) == 1:
                np.einsum("ni,no->nio", jet[0], cotangent[0], out=block[:, :-1])
            else:
                np.matmul(jet.transpose(1, 2, 0), cotangent.transpose(1, 0, 2), out=block[:, :-1])
            block[:, -1] = cotangent[0]

    def gradient(self, probe: Probe, tape: Tape, partials: Mapping[Slot, np.ndarray]) -> np.ndarray:
        """Return the sum of the rows of `jacobian`, without forming them."""
        ones = np.ones(len(probe.points), self.weights.dtype)
        reversed_parts = []
        for _, jet, cotangent in self._backward(probe, tape, partials):
            by_bias = ones @ cotangent[0]
            by_matrix = jet.reshape(-1, jet.shape[-1]).T @ cotangent.reshape(-1, cotangent.shape[-1])
            reversed_parts += [by_bias, by_matrix.ravel()]
        return np.concatenate(reversed_parts[::-1])

    def _backward(
        self, probe: Probe, tape: Tape, partials: Mapping[Slot, np.ndarray]
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield for each layer, last to first: its span, its inputs and the cotangent of its outputs."""
        cotangent = np.zeros((len(probe.series), len(probe.points), self.sizes[-1]), self.weights.dtype)
        for slot, partial in partials.items():
            index, factor, _ = probe.conversions[slot]
            cotangent[index, :, slot.field] = partial * factor
        for depth in reversed(range(len(self.layers))):
            yield self.spans[depth], tape.inputs[depth], cotangent
            if depth:
                input_cotangent = cotangent @ np.ascontiguousarray(self.layers[depth][:-1].T)
                derivative = tape.tanh_derivative(depth, probe.series)
                cotangent = probe.series.transposed_product(derivative, input_cotangent)

    def reframed(self, frame: Frame) -> "Network":
        """Return the same function, in a frame with other offsets and scales of the fields."""
        *layers, last = self.layers
        last = last * np.divide(self.frame.scales, frame.scales)
        last[-1] += np.subtract(self.frame.offsets, frame.offsets) / frame.scales
        return Network.of_layers(frame, [*layers, last])


def recut(network: Network, problem: Problem) -> Network | None:
    """Move the network's cuts to where the unknowns now put them. Return None if their number has changed."""
    frame = network.frame
    for index, axis in enumerate(network.frame.axes):
        positions = cuts(problem, index)
        if len(positions) != len(axis.cuts):
            return None
        if positions:
            frame = frame.with_axis(index, cut(axis, positions))
    return replace(network, frame=frame)
