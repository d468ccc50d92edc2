"""The scalings between the user's units and the network's."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from pdeinfer.backends.pinn.representation.axis import Axis
from pdeinfer.backends.pinn.representation.pole import Pole
from pdeinfer.backends.pinn.representation.taylor import Series
from pdeinfer.model import Face, Place, Slot

_PANELS = (32, 16, 10, 6)  # of an integral, by the number of coordinates


@dataclass(frozen=True)
class Corner:
    """A place on a face where conditions jump: its position along another axis, and how far to keep off."""

    face_axis: int
    face_side: int
    axis: int
    position: float
    reach: float


@dataclass(frozen=True)
class Frame:
    """Each field is its offset plus its scale times an output of the network."""

    axes: tuple[Axis, ...]
    offsets: tuple[float, ...]
    scales: tuple[float, ...]
    floors: tuple[float, ...]  # below which no scale falls, so that a field may be zero
    floating: tuple[int, ...] = ()  # fields whose level nothing fixes
    corners: tuple[Corner, ...] = ()
    time: int | None = None  # the axis along which initial conditions lead
    # For each field, its size as a share of its scale at even steps of stretched time. An error made while a
    # field is still small grows with it, so it must count for more.
    envelopes: tuple[tuple[float, ...], ...] = ()
    unseeded: tuple[int, ...] = ()  # fields that start at zero, so that all they have at first is error
    poles: tuple[Pole, ...] = ()
    holes: Annotated[tuple[Any, ...], Field(exclude=True)] = ()  # the problem's, which a file has as text

    @property
    def inputs(self) -> int:
        along = sum(axis.features(np.empty(0), 0).shape[-1] for axis in self.axes)
        return along + sum(pole.inputs for pole in self.poles)

    @property
    def pieces(self) -> int:
        return math.prod(len(axis.cuts) + 1 for axis in self.axes)

    def panels(self, index: int) -> np.ndarray:
        axis = self.axes[index]
        count = _PANELS[len(self.axes) - 1] * (1 + bool(self.holes)) + 2 * len(axis.cuts)
        return np.union1d(axis.position(np.linspace(0, 1, count + 1)), axis.cuts)

    @property
    def unstretched(self) -> "Frame":
        return replace(self, axes=tuple(Axis(axis.low, axis.high, axis.periodic) for axis in self.axes))

    def with_layer(self, face: Face, thickness: float) -> "Frame":
        axis = self.axes[face.axis]
        layers = (axis.layers[0], thickness) if face.side else (thickness, axis.layers[1])
        return self.with_axis(face.axis, replace(axis, layers=layers))

    def with_axis(self, index: int, axis: Axis) -> "Frame":
        return replace(self, axes=(*self.axes[:index], axis, *self.axes[index + 1 :]))

    def features(self, points: np.ndarray, series: Series) -> np.ndarray:
        """The jets of the network's inputs: [coefficients, points, inputs]."""
        blocks = []
        for index, axis in enumerate(self.axes):
            derivatives = axis.features(points[:, index], max(orders[index] for orders in series.orders))
            block = np.zeros((len(series), *derivatives.shape[1:]))
            for k, orders in enumerate(series.orders):
                if orders[index] == sum(orders):
                    block[k] = derivatives[orders[index]] / series.factorials[k]
            blocks.append(block)
        return np.concatenate(
            [*blocks, *(p.features(points, series, self.axes) for p in self.poles)], axis=-1
        )

    def unit(self, slot: Slot) -> float:
        """The size, in the user's units, of a derivative that is 1 in scaled fields and coordinates."""
        spans = [axis.span**order for axis, order in zip(self.axes, slot.orders, strict=True)]
        return self.scales[slot.field] / float(np.prod(spans))

    def fading(self, face: Place, points: np.ndarray) -> np.ndarray:
        """How much a condition counts. It gives way at a corner where no smooth field could meet it."""
        share = np.ones(len(points))
        for corner in self.corners:
            if (corner.face_axis, corner.face_side) == face:
                depth = (points[:, corner.axis] - corner.position) / corner.reach
                share *= 1 - 1 / (1 + depth**4)
        return share

    def envelope(self, field: int, points: np.ndarray) -> np.ndarray:
        if self.time is None or not self.envelopes:
            return np.ones(len(points))
        shares = np.log(self.envelopes[field])
        when = self.axes[self.time].stretched(points[:, self.time])[0]
        return np.exp(np.interp(when, np.linspace(0, 1, len(shares)), shares))

    def typical(self, slot: Slot, points: np.ndarray) -> np.ndarray:
        """The size that a derivative is expected to have at each point, in the user's units."""
        size = self.scales[slot.field] * self.envelope(slot.field, points)
        for index, order in enumerate(slot.orders):
            if order:
                size /= self.length(index, points) ** order
        return size

    def length(self, index: int, points: np.ndarray) -> np.ndarray:
        """`Axis.length`, but no more than the distance from the middle of a hole."""
        length = self.axes[index].length(points[:, index])
        for pole in (pole for pole in self.poles if index in pole.axes):
            length = np.minimum(
                length, pole.radii[pole.axes.index(index)] * np.maximum(pole.distance(points), 1)
            )
        return length
