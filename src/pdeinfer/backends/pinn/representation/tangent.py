"""The network linearised in its weights, and enriched: the space in which the posterior lives."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd

import numpy as np

from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.modes import Modes
from pdeinfer.backends.pinn.representation.network import Network, Probe
from pdeinfer.backends.pinn.representation.rows import BLOCK, blocks
from pdeinfer.model import Formula, Quantity, Slot, read


class _ComplexStep:
    """NumPy for numbers whose imaginary part is tiny. The general complex tanh is many times slower."""

    asarray = staticmethod(np.asarray)

    @staticmethod
    def tanh(z: np.ndarray) -> np.ndarray:
        real = np.tanh(z.real)
        return real + 1j * (z.imag * (1 - real * real))


@dataclass(frozen=True)
class Tangent:
    """Fields that are linear in their coefficients: a change of each weight, then each field's modes.

    A trained network cannot move in every direction. Where its solution is flat along x, say, its tangents
    hardly vary along x. The modes, which act as further output weights, supply what is missing.
    """

    network: Network
    modes: tuple[Modes, ...]  # for each field
    shift: np.ndarray  # the coefficients at which formulas are evaluated

    @classmethod
    def of(cls, network: Network, modes: Sequence[Modes]) -> "Tangent":
        return cls(network, tuple(modes), np.zeros(len(network.weights) + sum(map(len, modes))))

    @property
    def frame(self) -> Frame:
        return self.network.frame

    def shifted(self, shift: np.ndarray) -> "Tangent":
        return replace(self, shift=shift)

    def evaluate(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """[formulas, points]"""

        def local(own: Sequence[Formula], nodes: np.ndarray) -> np.ndarray:
            values = np.empty((len(own), len(nodes)))
            for block in blocks(len(nodes)):
                probe, jets = self._evaluate(own, nodes[block])
                values[:, block] = [formula(probe.points, jets) for formula in own]
            return values

        return np.array(read(formulas, points, local, self.network.frame.panels))

    def jets(self, formulas: Sequence[Formula], points: np.ndarray) -> dict[Slot, np.ndarray]:
        """The derivatives of the fields that the formulas need."""
        parts = [self._evaluate(formulas, points[block])[1] for block in blocks(len(points))]
        return {slot: np.concatenate([part[slot] for part in parts]) for slot in parts[0]}

    def rows(
        self, formulas: Sequence[Quantity], points: np.ndarray
    ) -> Iterator[tuple[int, slice, np.ndarray, np.ndarray]]:
        """For each block of points and each formula: its value, and its gradient by the coefficients.

        The gradient's memory is reused from one to the next.
        """
        if len(plain := [f for f in formulas if isinstance(f, Formula)]) == len(formulas):
            yield from self._rows(plain, points)
            return

        def local(own: Sequence[Formula], nodes: np.ndarray) -> np.ndarray:
            tables = np.empty((len(own), len(nodes), 1 + len(self.shift)))
            for index, block, value, gradient in self._rows(own, nodes):
                tables[index, block, 0], tables[index, block, 1:] = value, gradient
            return tables

        for block in blocks(len(points)):
            for index, table in enumerate(read(formulas, points[block], local, self.network.frame.panels)):
                yield index, block, table[:, 0], np.ascontiguousarray(table[:, 1:])

    def _rows(
        self, formulas: Sequence[Formula], points: np.ndarray
    ) -> Iterator[tuple[int, slice, np.ndarray, np.ndarray]]:
        frame, memory = self.network.frame, np.empty((0, 0))
        for block in blocks(len(points)):
            tape = list[tuple]()
            probe, jets = self._evaluate(formulas, points[block], tape)
            shapes = self._shapes(probe)
            if len(memory) != len(probe.points):
                memory = np.empty((len(probe.points), len(self.shift)))
            for index, formula in enumerate(formulas):
                value, slopes = formula.linearise(probe.points, jets)
                self.network.jacobian(probe, tape, slopes, memory)
                for field in range(len(frame.scales)):
                    own = [(slot, slope) for slot, slope in slopes.items() if slot.field == field]
                    terms = [shapes[slot] * (frame.unit(slot) * slope)[:, None] for slot, slope in own]
                    memory[:, self.columns(field)] = reduce(iadd, terms) if terms else 0
                yield index, block, value, memory

    def along(
        self,
        basis: np.ndarray,
        formulas: Sequence[Quantity],
        points: np.ndarray,
        of_unknowns: Mapping[str, np.ndarray],
        added: Callable[[Slot, np.ndarray], np.ndarray | float] = lambda slot, points: 0.0,
    ) -> list[np.ndarray]:
        """Each formula's values, and then its change along each column of `basis`: [points, 1 + columns].

        `of_unknowns` has their changes along the same columns. `added` is a further part of the fields.
        """

        def local(own: Sequence[Formula], nodes: np.ndarray) -> np.ndarray:
            tables = np.zeros((len(own), len(nodes), 1 + basis.shape[1]))
            for block in blocks(len(nodes), 2 * BLOCK):
                probe = Probe.at(self.network.frame, nodes[block], (slot for f in own for slot in f.slots))
                jets, changes = self._changes(basis, probe)
                jets = {slot: jet + added(slot, probe.points) for slot, jet in jets.items()}
                for table, formula in zip(tables[:, block], own, strict=True):
                    table[:, 0], slopes, by_unknown = formula.expand(probe.points, jets)
                    for slot, slope in slopes.items():
                        table[:, 1:] += slope[:, None] * changes[slot]
                    if by_unknown:
                        table[:, 1:] += np.transpose(list(by_unknown.values())) @ [
                            of_unknowns[k] for k in by_unknown
                        ]
            return tables

        return read(formulas, points, local, self.network.frame.panels)

    def _changes(
        self, basis: np.ndarray, probe: Probe
    ) -> tuple[dict[Slot, np.ndarray], dict[Slot, np.ndarray]]:
        """The probe's derivatives of the fields, and their change along each column of `basis`."""
        network, tape, directions = self.network, list[tuple](), np.column_stack([self.shift, basis])
        jets, changes = network.jets(probe, tape), {}
        shapes = self._shapes(probe)
        jacobian = np.empty((len(probe.points), len(network.weights)))
        for slot in probe.slots:
            network.jacobian(probe, tape, {slot: np.ones(len(jacobian))}, jacobian)
            moved = jacobian @ directions[: len(network.weights)]
            moved += network.frame.unit(slot) * (shapes[slot] @ directions[self.columns(slot.field)])
            jets[slot], changes[slot] = jets[slot] + moved[:, 0], moved[:, 1:]
        return jets, changes

    def columns(self, field: int) -> slice:
        start = len(self.network.weights) + sum(map(len, self.modes[:field]))
        return slice(start, start + len(self.modes[field]))

    def _shapes(self, probe: Probe) -> dict[Slot, np.ndarray]:
        """Fields that have the same modes share the work."""
        shapes: dict[Slot, np.ndarray] = {}
        for modes in dict.fromkeys(self.modes[slot.field] for slot in probe.slots):
            own = [slot for slot in probe.slots if self.modes[slot.field] is modes]
            derivatives = modes.derivatives(probe.points, {slot.orders for slot in own})
            shapes |= {slot: derivatives[slot.orders] for slot in own}
        return shapes

    def _evaluate(
        self, formulas: Sequence[Formula], points: np.ndarray, tape: list | None = None
    ) -> tuple[Probe, dict[Slot, np.ndarray]]:
        network, frame = self.network, self.network.frame
        probe = Probe.at(frame, points, (slot for formula in formulas for slot in formula.slots))
        if not self.shift.any():
            return probe, network.jets(probe, tape)
        if tape is not None:
            network.jets(probe, tape)
        # A complex step gives the directional derivative to rounding.
        nudged = network.with_weights(network.weights + 1e-30j * self.shift[: len(network.weights)])
        jets = {
            slot: jet.real + 1e30 * jet.imag
            for slot, jet in probe.read(nudged.outputs(probe, _ComplexStep)).items()
        }
        for field in {slot.field for slot in probe.slots}:
            own = [slot for slot in probe.slots if slot.field == field]
            sums = self.modes[field].sums(
                self.shift[self.columns(field)], points, {slot.orders for slot in own}
            )
            for slot in own:
                jets[slot] += frame.unit(slot) * sums[slot.orders]
        return probe, jets
