"""Rows of a least-squares problem on the network: formulas at points, with weights and targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.network.frame import Frame
from pdeinfer.network.network import Network, Probe
from pdeinfer.problem import Formula

# Jets of this many points stay in the processor's cache from layer to layer.
BLOCK = 512


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


@dataclass(frozen=True)
class Rows:
    """The residuals `weights * (formula - targets)`. Both arrays are [formulas, points]."""

    formulas: Sequence[Formula]
    points: np.ndarray
    weights: np.ndarray
    targets: np.ndarray

    def subset(self, chosen: np.ndarray, factor: np.ndarray | float = 1.0) -> "Rows":
        return Rows(
            self.formulas, self.points[chosen], factor * self.weights[:, chosen], self.targets[:, chosen]
        )

    def probes(self, frame: Frame) -> Iterator[tuple[slice, Probe]]:
        slots = [slot for formula in self.formulas for slot in formula.slots]
        return ((block, Probe.at(frame, self.points[block], slots)) for block in blocks(len(self.points)))

    def residual(self, network: Network) -> np.ndarray:
        return Objective(network, [self]).residual(network.weights).reshape(self.weights.shape)


def _defined(residual: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Where a formula has no value, such as the logarithm of a negative field, the misfit is large."""
    return np.where(np.abs(residual) < 1e30, residual, 1 / np.sqrt(np.maximum(len(weights), 1)))


class Objective:
    """All rows as one function of the network's weights."""

    def __init__(self, network: Network, groups: Sequence[Rows]) -> None:
        self._network = network
        self._blocks = []
        self.size = 0
        for rows in groups:
            self._blocks += [(rows, self.size, *pair) for pair in rows.probes(network.frame)]
            self.size += rows.weights.size
        self._jacobian = np.empty((0, 0))

    def residual(self, weights: np.ndarray) -> np.ndarray:
        return self._evaluate(weights, None)

    def linearise(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The residual and the Jacobian, whose memory the next call reuses."""
        if not self._jacobian.size:
            self._jacobian = np.empty((self.size, len(weights)))
        return self._evaluate(weights, self._jacobian), self._jacobian

    def _evaluate(self, weights: np.ndarray, jacobian: np.ndarray | None) -> np.ndarray:
        network, residual = self._network.with_weights(weights), np.empty(self.size)
        with np.errstate(all="ignore"):
            for rows, start, block, probe in self._blocks:
                tape: list | None = None if jacobian is None else []
                jets = network.jets(probe, tape)
                for index, formula in enumerate(rows.formulas):
                    first = start + index * len(rows.points)
                    here, weight = slice(first + block.start, first + block.stop), rows.weights[index, block]
                    if jacobian is None or tape is None:
                        value = formula(probe.points, jets)
                    else:
                        value, slopes = formula.linearise(probe.points, jets)
                        network.jacobian(
                            probe, tape, {s: a * weight for s, a in slopes.items()}, jacobian[here]
                        )
                    residual[here] = _defined(weight * (value - rows.targets[index, block]), rows.points)
        return residual
