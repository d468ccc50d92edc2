"""The scalings between the user's units and the dimensionless variables of a problem."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from pdeinfer.model import Domain, Face, Place, Slot
from pdeinfer.numerics.taylor import Series
from pdeinfer.scales.axis import Axis
from pdeinfer.scales.pole import Pole

_PANELS = (32, 16, 10, 6)  # of a composite quadrature rule, by the number of coordinates


@dataclass(frozen=True)
class Corner:
    """A place on a face where conditions jump. They are relaxed within `reach` of `position` along `axis`."""

    face_axis: int
    face_side: int
    axis: int
    position: float
    reach: float


@dataclass(frozen=True)
class Frame:
    """The stretched coordinates, and each field as its offset plus its scale times a variable of size 1."""

    axes: tuple[Axis, ...]
    offsets: tuple[float, ...]
    scales: tuple[float, ...]
    floors: tuple[float, ...]  # lower bounds of the scales, so that a field may be zero
    up_to_a_constant: tuple[int, ...] = ()  # the fields that are defined only up to a constant
    corners: tuple[Corner, ...] = ()
    time: int | None = None  # the axis along which the problem is an initial value problem
    # For each field, its size as a fraction of its scale at even steps of stretched time. An error made while
    # a field is still small grows with it, so it must count for more.
    envelopes: tuple[tuple[float, ...], ...] = ()
    unseeded: tuple[int, ...] = ()  # the fields whose initial value is zero
    poles: tuple[Pole, ...] = ()
    # The problem's domain, less its wells. None stands for the box of the axes.
    domain: Domain | None = field(default=None, compare=False)

    @property
    def inputs(self) -> int:
        """The number of `features`."""
        axis_inputs = sum(axis.features(np.empty(0), 0).shape[-1] for axis in self.axes)
        return axis_inputs + sum(pole.inputs for pole in self.poles)

    @property
    def pieces(self) -> int:
        """The number of boxes into which the cuts divide the domain."""
        return math.prod(len(axis.cuts) + 1 for axis in self.axes)

    @property
    def is_box(self) -> bool:
        """Whether the domain fills the axes' ranges, with no hole or well."""
        return self.domain is None or self.domain.is_box

    def panels(self, index: int) -> np.ndarray:
        """Return the edges of the panels of a composite quadrature rule along one axis, with cuts twice."""
        axis = self.axes[index]
        count = _PANELS[len(self.axes) - 1]
        if not self.is_box:
            count *= 2
        count += 2 * len(axis.cuts)
        edges = np.union1d(axis.position(np.linspace(0, 1, count + 1)), axis.cuts)
        return np.sort(np.append(edges, axis.cuts))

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
        """Return the jets of the dimensionless coordinates: [coefficients, points, inputs]."""
        blocks = []
        for index, axis in enumerate(self.axes):
            derivatives = axis.features(points[:, index], max(orders[index] for orders in series.orders))
            block = np.zeros((len(series), *derivatives.shape[1:]))
            for k, orders in enumerate(series.orders):
                is_along_axis = orders[index] == sum(orders)
                if is_along_axis:
                    block[k] = derivatives[orders[index]] / series.factorials[k]
            blocks.append(block)
        blocks += [pole.features(points, series, self.axes) for pole in self.poles]
        return np.concatenate(blocks, axis=-1)

    def unit(self, slot: Slot) -> float:
        """Return the size, in the user's units, of a derivative that is 1 in the scaled variables."""
        spans = [axis.span**order for axis, order in zip(self.axes, slot.orders, strict=True)]
        return self.scales[slot.field] / float(np.prod(spans))

    def corner_weights(self, face: Place, points: np.ndarray) -> np.ndarray:
        """Return the weight of a condition. It vanishes at a corner where no smooth field could meet it.

        At a distance d from a corner, in units of its reach, the weight is d⁴ / (1 + d⁴).
        """
        weights = np.ones(len(points))
        for corner in self.corners:
            if (corner.face_axis, corner.face_side) == face:
                distance = (points[:, corner.axis] - corner.position) / corner.reach
                weights *= 1 - 1 / (1 + distance**4)
        return weights

    def envelope(self, field: int, points: np.ndarray) -> np.ndarray:
        """Return the field's size at each point's time, as a fraction of its scale."""
        if self.time is None or not self.envelopes:
            return np.ones(len(points))
        log_sizes = np.log(self.envelopes[field])
        times = self.axes[self.time].stretched(points[:, self.time])[0]
        return np.exp(np.interp(times, np.linspace(0, 1, len(log_sizes)), log_sizes))

    def typical(self, slot: Slot, points: np.ndarray) -> np.ndarray:
        """Return the size that a derivative is expected to have at each point, in the user's units."""
        size = self.scales[slot.field] * self.envelope(slot.field, points)
        for index, order in enumerate(slot.orders):
            if order:
                size /= self.length(index, points) ** order
        return size

    def length(self, index: int, points: np.ndarray) -> np.ndarray:
        """Return `Axis.length`, but no more than the distance from the centre of a hole."""
        length = self.axes[index].length(points[:, index])
        for pole in self.poles:
            if index in pole.axes:
                radius = pole.radii[pole.axes.index(index)]
                length = np.minimum(length, radius * np.maximum(pole.distance(points), 1))
        return length
