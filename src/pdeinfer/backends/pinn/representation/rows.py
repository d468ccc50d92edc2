"""Rows of a least-squares problem on the network: formulas at points, with weights and targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.network import Network, Probe
from pdeinfer.model import Formula, Quantity, read
from pdeinfer.model.transform import Transform

# Jets of this many points stay in the processor's cache from layer to layer.
BLOCK = 512
# An unknown's coordinate is this times its weight, so that the damping holds it back less than the network.
STRIDE = 3.0


def blocks(count: int, size: int = BLOCK) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


@dataclass(frozen=True)
class Rows:
    """The residuals `weights * (formula - targets)`. Both arrays are [formulas, points]."""

    formulas: Sequence[Quantity]
    points: np.ndarray
    weights: np.ndarray
    targets: np.ndarray

    def subset(self, chosen: np.ndarray, factor: np.ndarray | float = 1.0) -> "Rows":
        return Rows(
            self.formulas, self.points[chosen], factor * self.weights[:, chosen], self.targets[:, chosen]
        )

    def probes(self, frame: Frame) -> Iterator[tuple[slice, Probe]]:
        slots = [slot for own in self.formulas if isinstance(own, Formula) for slot in own.slots]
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
        self._probes: dict[tuple, Probe] = {}  # of the parts of formulas that look beyond one point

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
        probes: dict[tuple, Probe] = {}

        def fill(formula: Formula, probe: Probe, tape: list, jets: Any, weight: Any, out: np.ndarray) -> Any:
            """The value. The weighted gradient goes into `out`."""
            value, slopes, by_unknown = formula.expand(probe.points, jets)
            if transform:
                columns = transform.columns(by_unknown, transform.clip(z * STRIDE), len(value))
                out[:, len(weights) :] = STRIDE * weight[:, None] * columns
            network.jacobian(probe, tape, {slot: slope * weight for slot, slope in slopes.items()}, out)
            return value

        def local(formulas: Sequence[Formula], nodes: np.ndarray) -> Iterator[np.ndarray]:
            for formula in formulas:
                key, tape = (nodes.tobytes(), formula.slots), list[tuple]()
                probe = probes[key] = self._probes.get(key) or Probe.at(network.frame, nodes, formula.slots)
                if jacobian is None:
                    yield formula(nodes, network.jets(probe))
                    continue
                table = np.empty((len(nodes), 1 + jacobian.shape[1]))
                table[:, 0] = fill(
                    formula, probe, tape, network.jets(probe, tape), np.ones(len(nodes)), table[:, 1:]
                )
                yield table

        with np.errstate(all="ignore"):
            for rows, start, block, probe in self._blocks:
                tape = list[tuple]()
                jets = network.jets(probe, None if jacobian is None else tape) if probe.slots else {}
                for index, formula in enumerate(f.at(values) if values else f for f in rows.formulas):
                    first = start + index * len(rows.points)
                    here, weight = slice(first + block.start, first + block.stop), rows.weights[index, block]
                    if not (isinstance(formula, Formula) and formula.slots):
                        value = read([formula], probe.points, local, network.frame.panels)[0]
                        if jacobian is not None:
                            value, jacobian[here] = value[:, 0], weight[:, None] * value[:, 1:]
                    elif jacobian is None:
                        value = formula(probe.points, jets)
                    else:
                        value = fill(formula, probe, tape, jets, weight, jacobian[here])
                    residual[here] = _defined(weight * (value - rows.targets[index, block]), rows.points)
        self._probes = probes
        return residual
