"""The fields of separable networks on overlapping windows, and their posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pdeinfer.backends.common.fields import LinearisedFields
from pdeinfer.backends.common.posterior import SolutionMixture
from pdeinfer.backends.separable.network import Network
from pdeinfer.backends.separable.sampling import Points
from pdeinfer.model import Slot
from pdeinfer.model.symbolic.composite import Edges
from pdeinfer.numerics.points import blocks
from pdeinfer.outcomes.posterior import NoFields
from pdeinfer.scales.axis import Axis

_BLOCK = 8192  # points, whose products of outputs take some tens of megabytes
_OUTPUTS_PER_PANEL = 3


@dataclass(frozen=True)
class WindowedFields(LinearisedFields):
    """A network for each window, with the weights [columns, fields, *sizes]. Neighbours are blended."""

    networks: tuple[Network, ...]
    time: int  # the axis along which the windows follow each other
    names: tuple[str, ...]
    # The number of the last columns that are independent from one window to the next.
    draws: int

    def jets(
        self, slots: set[Slot], points: np.ndarray, columns: int | None = None
    ) -> dict[Slot, np.ndarray]:
        count = 1 + len(self.names)
        # The mean of two independent draws would have too little variance.
        powers = np.where(np.arange(count) < count - self.draws, 1.0, 0.5)[:columns]
        jets = {slot: np.zeros((len(powers), len(points))) for slot in slots}
        is_finite = np.isfinite(points).all(axis=1)
        for network, shares in self._shares(points[:, self.time]):
            rows = np.flatnonzero((shares > 0) & is_finite)
            for block in blocks(len(rows), _BLOCK) if len(rows) else ():
                chosen = rows[block]
                sampled = Points.of(network.subnetworks, points[chosen], slots)
                for column, power in enumerate(powers):
                    for slot, jet in sampled.jets(network.weights[column], slots).items():
                        jets[slot][column, chosen] += shares[chosen] ** power * jet
        return {slot: np.where(is_finite, jet, np.nan) for slot, jet in jets.items()}

    @property
    def edges(self) -> Edges:
        def panels(axis: int) -> np.ndarray:
            subnetworks = [network.subnetworks[axis] for network in self.networks]
            if axis != self.time:
                subnetworks = [max(subnetworks, key=lambda subnetwork: subnetwork.size)]
            lines = [
                np.linspace(each.low, each.high, each.size // _OUTPUTS_PER_PANEL + 2) for each in subnetworks
            ]
            return np.unique(np.concatenate(lines))

        return panels

    def recombined(self, combinations: np.ndarray, names: tuple[str, ...]) -> Self:
        networks = [
            replace(each, weights=np.tensordot(combinations, each.weights, 1)) for each in self.networks
        ]
        return replace(self, networks=tuple(networks), names=names)

    def with_levels_of(self, other: Self) -> Self:
        return self

    def _shares(self, times: np.ndarray) -> Iterator[tuple[Network, np.ndarray]]:
        """A partition of unity, in which each network takes over smoothly from the one before it."""
        taken_over = np.ones(len(times))
        for network, following in zip(self.networks, self.networks[1:], strict=False):
            start, end = following.subnetworks[self.time].low, network.subnetworks[self.time].high
            handed_on = np.sin(np.pi / 2 * np.clip((times - start) / (end - start), 0, 1)) ** 2
            handed_on = np.minimum(handed_on, taken_over)
            yield network, taken_over - handed_on
            taken_over = handed_on
        yield self.networks[-1], taken_over


class SeparableMixture(SolutionMixture[WindowedFields]):
    kind = "separable-network"

    @property
    def axes(self) -> tuple[Axis, ...]:
        return NoFields.of(self.problem).axes
