"""Rows of a least-squares problem on the network: formulas at points, with weights and targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.network.frame import Frame
from pdeinfer.network.network import Network, Probe
from pdeinfer.problem import Formula
from pdeinfer.problem.transform import Transform

# Jets of this many points stay in the processor's cache from layer to layer.
BLOCK = 512
# An unknown's coordinate is this times its weight, so that the damping holds it back less than the network.
STRIDE = 3.0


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
    """All rows as one function of the network's weights, which with `transform` end in the unknowns."""

    def __init__(self, network: Network, groups: Sequence[Rows], transform: Transform | None = None) -> None:
        self._network, self._transform = network, transform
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
        weights, z = np.split(weights, [len(self._network.weights)])
        network, residual, transform = (
            self._network.with_weights(weights),
            np.empty(self.size),
            self._transform,
        )
        values = transform.values(transform.clip(z * STRIDE)) if transform else None
        with np.errstate(all="ignore"):
            for rows, start, block, probe in self._blocks:
                tape: list | None = None if jacobian is None else []
                jets = network.jets(probe, tape)
                for index, formula in enumerate(f.at(values) if values else f for f in rows.formulas):
                    first = start + index * len(rows.points)
                    here, weight = slice(first + block.start, first + block.stop), rows.weights[index, block]
                    if jacobian is None or tape is None:
                        value = formula(probe.points, jets)
                    else:
                        value, slopes, by_unknown = formula.expand(probe.points, jets)
                        if transform:
                            columns = transform.columns(by_unknown, transform.clip(z * STRIDE), len(value))
                            jacobian[here, len(weights) :] = STRIDE * weight[:, None] * columns
                        network.jacobian(
                            probe, tape, {s: a * weight for s, a in slopes.items()}, jacobian[here]
                        )
                    residual[here] = _defined(weight * (value - rows.targets[index, block]), rows.points)
        return residual
