"""Rows of a least-squares problem on the network: formulas at points, with weights and targets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network, Probe, Tape
from pdeinfer.model import Formula, Quantity, Slot, read
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.points import blocks
from pdeinfer.scales.frame import Frame

# A transformed parameter is this times its entry among the weights, so that the damping holds it back less.
PARAMETER_SCALE = 3.0
_LARGEST_RESIDUAL = 1e30
_BLOCK = 2048  # points. With fewer, calling NumPy takes as long as its arithmetic.


@dataclass(frozen=True)
class Rows:
    """The residuals `weights * (formula - targets)`. Both arrays are [formulas, points]."""

    formulas: Sequence[Quantity]
    points: np.ndarray
    weights: np.ndarray
    targets: np.ndarray

    def subset(self, chosen: np.ndarray, factor: np.ndarray | float = 1.0) -> "Rows":
        """Return the rows at the chosen points, with their weights multiplied by `factor`."""
        weights = factor * self.weights[:, chosen]
        return Rows(self.formulas, self.points[chosen], weights, self.targets[:, chosen])

    def probes(self, frame: Frame) -> Iterator[tuple[slice, Probe]]:
        """Yield each block of points, with a probe of the derivatives that the pointwise formulas need."""
        slots = [slot for formula in self.formulas if isinstance(formula, Formula) for slot in formula.slots]
        for block in blocks(len(self.points), _BLOCK):
            yield block, Probe.at(frame, self.points[block], slots)

    def residual(self, network: Network) -> np.ndarray:
        return Objective(network, [self]).residual(network.weights).reshape(self.weights.shape)


class _Block(NamedTuple):
    rows: Rows
    first_row: int  # of `rows` in the whole objective
    points: slice
    probe: Probe


class Objective:
    """All rows as one function of the network's weights. With `transform`, the unknowns follow them."""

    def __init__(self, network: Network, groups: Sequence[Rows], transform: Transform | None = None) -> None:
        self._network = network
        self._transform = transform
        self._blocks: list[_Block] = []
        self.size = 0
        for rows in groups:
            for points, probe in rows.probes(network.frame):
                self._blocks.append(_Block(rows, self.size, points, probe))
            self.size += rows.weights.size
        self._jacobian = np.empty((0, 0))
        self._probes: dict[tuple, Probe] = {}  # at the nodes of integrals and other nonlocal terms
        self._latest: _Evaluation | None = None

    def residual(self, weights: np.ndarray) -> np.ndarray:
        return self._evaluate(weights, None)

    def linearise(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the residual and the Jacobian, whose memory the next call reuses."""
        if not self._jacobian.size:
            self._jacobian = np.empty((self.size, len(weights)))
        return self._evaluate(weights, self._jacobian), self._jacobian

    def _evaluate(self, weights: np.ndarray, jacobian: np.ndarray | None) -> np.ndarray:
        # A step starts where the last trial ended, so that trial's forward passes serve its Jacobian.
        if not (self._latest and np.array_equal(weights, self._latest.variables)):
            self._latest = _Evaluation(self._network, self._transform, weights, self._probes)
        residual = np.empty(self.size)
        with np.errstate(all="ignore"):
            for block in self._blocks:
                self._latest.fill(block, residual, jacobian)
        self._probes = self._latest.used_probes
        return residual


class _Evaluation:
    """An objective at some values of its variables, which are the weights and then any unknowns."""

    def __init__(
        self,
        network: Network,
        transform: Transform | None,
        variables: np.ndarray,
        cached_probes: Mapping[tuple, Probe],
    ) -> None:
        self.variables = variables.copy()
        parameters = self.variables[len(network.weights) :]
        self._network = network.with_weights(self.variables[: len(network.weights)])
        self._transform = transform
        self._z = transform.clip(parameters * PARAMETER_SCALE) if transform else parameters
        self._values = transform.values(self._z) if transform else None
        self._cached_probes = cached_probes
        self._passes: dict[int, tuple[dict[Slot, np.ndarray], Tape]] = {}  # by the identity of their probes
        self.used_probes: dict[tuple, Probe] = {}

    def fill(self, block: _Block, residual: np.ndarray, jacobian: np.ndarray | None) -> None:
        """Write one block's rows of the residual, and of any Jacobian."""
        rows, probe = block.rows, block.probe
        if id(probe) not in self._passes:
            tape = Tape()
            self._passes[id(probe)] = self._network.jets(probe, tape) if probe.slots else {}, tape
        jets, tape = self._passes[id(probe)]
        for index, formula in enumerate(rows.formulas):
            if self._values:
                formula = formula.at(self._values)
            first = block.first_row + index * len(rows.points)
            here = slice(first + block.points.start, first + block.points.stop)
            weight = rows.weights[index, block.points]
            if not (isinstance(formula, Formula) and formula.slots):
                at_nodes = partial(self._at_nodes, has_gradient=jacobian is not None)
                value = read([formula], probe.points, at_nodes, self._network.frame.panels)[0]
                if jacobian is not None:
                    jacobian[here] = weight[:, None] * value[:, 1:]
                    value = value[:, 0]
            elif jacobian is None:
                value = formula(probe.points, jets)
            else:
                value = self._linearise(formula, probe, tape, jets, weight, jacobian[here])
            misfit = weight * (value - rows.targets[index, block.points])
            residual[here] = _penalise_undefined(misfit, len(rows.points))

    def _linearise(
        self,
        formula: Formula,
        probe: Probe,
        tape: Tape,
        jets: Mapping[Slot, np.ndarray],
        weight: np.ndarray,
        out: np.ndarray,
    ) -> np.ndarray:
        """Return the formula's value, and write its weighted gradient into `out`."""
        value, by_slot, by_unknown = formula.expand(probe.points, jets)
        if self._transform:
            columns = self._transform.columns(by_unknown, self._z, len(value))
            out[:, len(self._network.weights) :] = PARAMETER_SCALE * weight[:, None] * columns
        weighted = {slot: derivative * weight for slot, derivative in by_slot.items()}
        self._network.jacobian(probe, tape, weighted, out)
        return value

    def _at_nodes(
        self, formulas: Sequence[Formula], nodes: np.ndarray, has_gradient: bool
    ) -> Iterator[np.ndarray]:
        """Yield each formula's values, or a table of the value and then the gradient."""
        network = self._network
        for formula in formulas:
            key = (nodes.tobytes(), formula.slots)
            probe = self._cached_probes.get(key) or Probe.at(network.frame, nodes, formula.slots)
            self.used_probes[key] = probe
            if not has_gradient:
                yield formula(nodes, network.jets(probe))
                continue
            tape = Tape()
            jets = network.jets(probe, tape)
            table = np.empty((len(nodes), 1 + len(self.variables)))
            table[:, 0] = self._linearise(formula, probe, tape, jets, np.ones(len(nodes)), table[:, 1:])
            yield table


def _penalise_undefined(residual: np.ndarray, point_count: int) -> np.ndarray:
    """Give a large residual where a formula has no value, as for the logarithm of a negative field."""
    penalty = 1 / np.sqrt(max(point_count, 1))
    return np.where(np.abs(residual) < _LARGEST_RESIDUAL, residual, penalty)
