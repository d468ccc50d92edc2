"""The rule for the value of a quantity at another place or time, as a sensor reads it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.model.events import Event, positions
from pdeinfer.model.geometry.dimensions import OVERHANG
from pdeinfer.model.geometry.domain import Domain
from pdeinfer.model.symbolic.composite import Beside, Composite, Edges, Local, Quantity, read
from pdeinfer.model.symbolic.formula import Formula
from pdeinfer.model.symbolic.switches import inner
from pdeinfer.model.symbolic.symbols import rounding_offset

ON_FACE = 1e-9  # how far past a face rounding may put a known position, as a share of the range


@dataclass(frozen=True, eq=False)
class At:
    """Reads a part f at a position p. Its derivative by an unknown gains ∇f · dp, by the chain rule.

    Past a face, f has no value if p is known. If p is unknown, f is extrapolated linearly, so that a search
    can find its way back, and the likelihood is smooth for a sensor on the face.
    """

    domain: Domain  # with only the holes that the part can lie in
    positions: Mapping[int, Formula]  # by axis
    gradients: Mapping[int, Quantity]  # the derivatives of the part, along the axes where p is unknown
    interfaces: Sequence[Event]  # none, unless unknowns move some

    @property
    def unknowns(self) -> set[str]:
        return {name for position in self.positions.values() for name in position.unknowns}

    def __call__(self, part: Quantity, points: np.ndarray, local: Local, edges: Edges) -> np.ndarray:
        targets = self.targets(points, part.values)
        nodes = self._nodes(targets)
        for axis in self.gradients:
            nodes[:, axis] = self._on_same_side(nodes[:, axis], axis, edges, part.values)
        gradients = [gradient.at(part.values) for gradient in self.gradients.values()]
        table, *slopes = read([part, *gradients], nodes, local, edges)
        total = table.reshape(len(points), -1).copy()
        for axis, slope in zip(self.gradients, slopes, strict=True):
            slope = np.nan_to_num(slope.reshape(len(points), -1), posinf=0, neginf=0)
            total += slope * (targets[:, [axis]] - nodes[:, [axis]])
            if table.ndim > 1:
                (position,) = local([self.positions[axis].at(part.values)], points)
                total[:, 1:] += slope[:, :1] * position[:, 1:]
        total[self._are_past_faces(targets, np.inf) | self.domain.excludes(nodes)] = np.nan
        return total.reshape(table.shape)

    def are_outside(self, part: Quantity, points: np.ndarray, overhang: float) -> np.ndarray:
        """A mask of the points for which the position is in a hole, or too far past a face."""
        targets = self.targets(points, part.values)
        nodes = self._nodes(targets)
        return self._are_past_faces(targets, overhang) | are_outside(part, nodes, self.domain, overhang)

    def targets(self, points: np.ndarray, values: Mapping[str, float]) -> np.ndarray:
        """The points to read, which wrap around along periodic axes."""
        targets = np.array(points, float)
        for axis, position in self.positions.items():
            targets[:, axis] = position.at(values)(points, {})
            if self.domain.coordinates[axis] in self.domain.periodic:
                low, high = self.domain.ends[axis]
                targets[:, axis] = low + (targets[:, axis] - low) % (high - low)
        return targets

    def _nodes(self, targets: np.ndarray) -> np.ndarray:
        """The nearest points of the box.

        At an interface, formulas and fields must agree on the side, whatever the rounding. So a node lies
        just past its target in space, and just before it in time.
        """
        nodes = targets.copy()
        for axis in self.positions:
            name = self.domain.coordinates[axis]
            ends = self.domain[name]
            offset = -rounding_offset(ends) if name == "t" else rounding_offset(ends)
            is_inner = (ends[0] < targets[:, axis]) & (targets[:, axis] < ends[1])
            nodes[:, axis] = np.clip(np.nan_to_num(targets[:, axis]) + offset * is_inner, *ends)
        return nodes

    def _on_same_side(
        self, x: np.ndarray, axis: int, edges: Edges, values: Mapping[str, float]
    ) -> np.ndarray:
        """Move the nodes that lie between an interface and the cut that the fields have for it.

        Fields that are linearised about other values of the unknowns are cut where the interface was then.
        A node goes past that cut, to the piece that its formula takes it to be in.
        """
        name = self.domain.coordinates[axis]
        ends = self.domain[name]
        interfaces = inner(positions(self.interfaces, name, ends, values), ends)
        if name == "t" or not len(interfaces):
            return x
        panels = edges(axis)
        cuts = panels[1:][np.diff(panels) == 0]
        if not len(cuts):
            return x
        if len(cuts) != len(interfaces):
            cuts = cuts[np.abs(cuts - interfaces[:, None]).argmin(axis=1)]
        piece = np.searchsorted(interfaces, x, side="right")
        starts = np.append(ends[0], cuts + rounding_offset(ends))
        stops = np.append(cuts - rounding_offset(ends), ends[1])
        return np.clip(x, starts[piece], stops[piece])

    def _are_past_faces(self, targets: np.ndarray, overhang: float) -> np.ndarray:
        is_inside = np.ones(len(targets), bool)
        for axis in self.positions:
            low, high = self.domain.ends[axis]
            margin = (overhang if axis in self.gradients else ON_FACE) * (high - low) + self.domain.overhang(
                axis
            )
            is_inside &= (low - margin <= targets[:, axis]) & (targets[:, axis] <= high + margin)
        return ~is_inside


def are_outside(
    quantity: Quantity, points: np.ndarray, domain: Domain, overhang: float = OVERHANG
) -> np.ndarray:
    """A mask of the points at which a quantity has no value, as it would be read outside the domain.

    A position that has an unknown may be past a face by `overhang`, as a share of the range.
    """
    if isinstance(quantity, Formula):
        return domain.excludes(points)
    is_outside = np.zeros(len(points), bool)
    for part, rule in quantity.parts:
        if isinstance(rule, At):
            is_outside |= rule.are_outside(part, points, overhang)
        elif isinstance(rule, Beside) and part.slots:
            is_outside |= domain.excludes(points)
    return is_outside


def places_read(quantity: Quantity, points: np.ndarray, space: Collection[int]) -> list[np.ndarray]:
    """Where each call such as T(0.1, 0.2, t) in a quantity reads, if it gives all the axes of `space`."""
    if not isinstance(quantity, Composite):
        return []
    rules = [(part, rule) for part, rule in quantity.parts if isinstance(rule, At)]
    return [rule.targets(points, part.values) for part, rule in rules if set(space) <= rule.positions.keys()]


def is_pointwise(quantity: Quantity) -> bool:
    """Whether it reads the fields at a few points, and not along whole lines as an integral does."""
    if not isinstance(quantity, Composite):
        return True
    return all(isinstance(rule, At | Beside) and is_pointwise(part) for part, rule in quantity.parts)
