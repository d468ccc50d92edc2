"""A tanh network that returns fields with their derivatives, and the Jacobians of both by its weights."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.taylor import Series, series_for
from pdeinfer.model import Formula, Quantity, Slot, read


@dataclass(frozen=True)
class Probe:
    """Points at which some derivatives are wanted, with the network's inputs there."""

    points: np.ndarray
    slots: tuple[Slot, ...]
    series: Series
    inputs: Any
    # For each slot: its Taylor coefficient, and the factor and offset that give the user's units.
    readings: Mapping[Slot, tuple[int, float, float]]

    @classmethod
    def at(cls, frame: Frame, points: np.ndarray, slots: Iterable[Slot]) -> "Probe":
        slots = tuple(sorted(set(slots)))
        series = series_for(frozenset([(0,) * len(frame.axes), *(slot.orders for slot in slots)]))
        readings = {}
        for slot in slots:
            k = series.index[slot.orders]
            readings[slot] = k, frame.unit(slot) * series.factorials[k], 0 if k else frame.offsets[slot.field]
        return cls(points, slots, series, frame.features(points, series), readings)

    def read(self, outputs: Any) -> dict[Slot, Any]:
        return {
            slot: outputs[k][..., slot.field] * factor + offset
            for slot, (k, factor, offset) in self.readings.items()
        }


@dataclass(frozen=True)
class Network:
    frame: Frame
    sizes: tuple[int, ...]  # inputs, hidden layers, outputs
    weights: Any  # for each layer, the matrix by rows and then the bias

    @classmethod
    def of_layers(cls, frame: Frame, layers: list[np.ndarray]) -> "Network":
        sizes = (len(layers[0]) - 1, *(layer.shape[1] for layer in layers))
        return cls(frame, sizes, np.concatenate([layer.ravel() for layer in layers]))

    @property
    def spans(self) -> list[slice]:
        """Where each layer's weights are."""
        ends = itertools.accumulate(((a + 1) * b for a, b in itertools.pairwise(self.sizes)), initial=0)
        return [slice(start, stop) for start, stop in itertools.pairwise(ends)]

    @property
    def layers(self) -> list[Any]:
        """Each layer's matrix, with the bias as its last row."""
        return [self.weights[span].reshape(-1, n) for span, n in zip(self.spans, self.sizes[1:], strict=True)]

    def with_weights(self, weights: Any) -> "Network":
        return Network(self.frame, self.sizes, weights)

    def outputs(self, probe: Probe, xp: Any = np, tape: list[Any] | None = None) -> Any:
        """The jets of the scaled outputs, in the array library `xp`. `tape` gains what `jacobian` needs."""
        jet, slope = probe.inputs, None
        for depth, layer in enumerate(self.layers):
            if depth:
                values, slope = probe.series.tanh(jet, xp, with_slope=tape is not None)
                jet = xp.asarray(values)
            if tape is not None:
                tape.append((jet, slope))
            jet = list(jet @ layer[:-1])
            jet[0] += layer[-1]
        return jet

    def jets(self, probe: Probe, tape: list[Any] | None = None) -> dict[Slot, np.ndarray]:
        """The wanted derivatives of the fields, in the user's units."""
        return probe.read(self.outputs(probe, tape=tape))

    def values(self, points: np.ndarray) -> np.ndarray:
        """The fields at some points: [fields, points]."""
        slots = [Slot(field, (0,) * points.shape[1]) for field in range(len(self.frame.scales))]
        return np.array(list(self.jets(Probe.at(self.frame, points, slots)).values()))

    def evaluate(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """[formulas, points]"""

        def local(own: Sequence[Formula], nodes: np.ndarray) -> list[np.ndarray]:
            jets = self.jets(Probe.at(self.frame, nodes, (slot for f in own for slot in f.slots)))
            return [formula(nodes, jets) for formula in own]

        return np.reshape(read(formulas, points, local, self.frame.panels), (len(formulas), len(points)))

    def jacobian(
        self, probe: Probe, tape: list[Any], slopes: Mapping[Slot, np.ndarray], out: np.ndarray
    ) -> None:
        """Write the gradient of sum(slopes * jets) at each point into a row of `out`.

        One backward sweep serves all points, and a layer's part of a row is a sum of outer products.
        """
        for span, jet, cotangent in self._backward(probe, tape, slopes):
            block = out[:, span].reshape(len(probe.points), jet.shape[-1] + 1, cotangent.shape[-1])
            if len(jet) == 1:
                np.einsum("ni,no->nio", jet[0], cotangent[0], out=block[:, :-1])
            else:
                np.matmul(jet.transpose(1, 2, 0), cotangent.transpose(1, 0, 2), out=block[:, :-1])
            block[:, -1] = cotangent[0]

    def gradient(self, probe: Probe, tape: list[Any], slopes: Mapping[Slot, np.ndarray]) -> np.ndarray:
        """The sum of the rows of `jacobian`, without forming them."""
        parts, ones = [], np.ones(len(probe.points), self.weights.dtype)
        for _, jet, cotangent in self._backward(probe, tape, slopes):
            matrix = jet.reshape(-1, jet.shape[-1]).T @ cotangent.reshape(-1, cotangent.shape[-1])
            parts += [ones @ cotangent[0], matrix.ravel()]
        return np.concatenate(parts[::-1])

    def _backward(
        self, probe: Probe, tape: list[Any], slopes: Mapping[Slot, np.ndarray]
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """From the last layer on: where its weights are, its inputs, and the slopes by its outputs."""
        cotangent = np.zeros((len(probe.series), len(probe.points), self.sizes[-1]), self.weights.dtype)
        for slot, slope in slopes.items():
            k, factor, _ = probe.readings[slot]
            cotangent[k, :, slot.field] = slope * factor
        for span, layer, (jet, slope) in reversed(list(zip(self.spans, self.layers, tape, strict=True))):
            yield span, jet, cotangent
            if slope is not None:
                pulled = cotangent @ np.ascontiguousarray(layer[:-1].T)
                cotangent = np.asarray(probe.series.transposed_product(slope, pulled))

    def reframed(self, frame: Frame) -> "Network":
        """The same function, in a frame with other offsets and scales of the fields."""
        *layers, last = self.layers
        last = last * np.divide(self.frame.scales, frame.scales)
        last[-1] += np.subtract(self.frame.offsets, frame.offsets) / frame.scales
        return Network.of_layers(frame, [*layers, last])
