"""The network on one window of an experiment."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pdeinfer.backends.separable.factors import Factors
from pdeinfer.backends.separable.options import SEPARABLE
from pdeinfer.backends.separable.sampling import along
from pdeinfer.backends.separable.subnetwork import Subnetwork
from pdeinfer.data.table import Measurements
from pdeinfer.model import Problem
from pdeinfer.model.analysis.completeness import is_complete
from pdeinfer.model.analysis.structure import fields_without_a_level
from pdeinfer.observe.likelihood import selected
from pdeinfer.scales.frame import Frame


@dataclass(frozen=True)
class Network:
    """Each field is a weighted sum of all the products of one output from each subnetwork."""

    subnetworks: tuple[Subnetwork, ...]
    weights: np.ndarray  # [..., fields, *sizes]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(subnetwork.size for subnetwork in self.subnetworks)

    @property
    def frequencies(self) -> list[np.ndarray]:
        return [subnetwork.frequencies for subnetwork in self.subnetworks]

    def on(self, subnetworks: Sequence[Subnetwork]) -> "Network":
        """The nearest fields of other subnetworks, whose ranges lie within those of these."""
        weights = self.weights
        first_axis = weights.ndim - len(subnetworks)
        for axis, (new, old) in enumerate(zip(subnetworks, self.subnetworks, strict=True)):
            weights = along(weights, new.projection_from(old), first_axis + axis)
        return Network(tuple(subnetworks), weights)

    def tail(self, axis: int) -> np.ndarray:
        """The weights on the roughest outputs along one axis, and zeros for the others."""
        size = self.sizes[axis]
        count = max(round(SEPARABLE.tail * size), 2)
        is_tail = np.arange(size) >= size - count
        return self.weights * is_tail.reshape(-1, *[1] * (len(self.sizes) - 1 - axis))


@dataclass(frozen=True)
class Window:
    """A stretch of time of one experiment, or all of it. A network gives (field - offset) / scale there."""

    problem: Problem
    frame: Frame
    ranges: np.ndarray  # [coordinates, ends]
    data: Measurements
    tolerance: float = SEPARABLE.tolerance  # of the fields, as a share of their scales
    factors: Factors = field(default_factory=Factors.none)

    @property
    def time(self) -> int | None:
        """The axis along which it may be divided."""
        return None if "t" in self.problem.periodic else self.problem.series_axis

    @cached_property
    def is_determined(self) -> bool:
        """Whether it has all the conditions. A later window lacks the initial ones."""
        return is_complete(self.problem) and np.array_equal(self.ranges[:, 0], self.problem.domain.ends[:, 0])

    def during(self, start: float, end: float) -> "Window":
        """The part between two times, with its rows."""
        ranges = self.ranges.copy()
        ranges[self.time] = start, end
        times = slice(None), self.time
        data = selected(self.data, lambda rows: (start <= rows.points[times]) & (rows.points[times] <= end))
        return replace(self, ranges=ranges, data=data)

    def subnetworks(self, sizes: Sequence[int]) -> tuple[Subnetwork, ...]:
        are_periodic = [name in self.problem.periodic for name in self.problem.coordinates]
        return tuple(map(Subnetwork.of, *self.ranges.T.tolist(), map(int, sizes), are_periodic))

    @cached_property
    def fields_without_a_level(self) -> list[int]:
        return fields_without_a_level(self.problem, self.data.quantities)

    @property
    def levels(self) -> tuple[int | slice, ...]:
        """The index of those weights of a field whose products of outputs are constant in space."""
        return tuple(slice(None) if name == "t" else 0 for name in self.problem.coordinates)
