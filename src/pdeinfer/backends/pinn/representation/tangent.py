"""The network linearised in its weights and enriched with modes: the space in which the posterior lives."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network, Probe, Tape
from pdeinfer.model import Formula, Quantity, Slot, read
from pdeinfer.numerics.points import BLOCK, blocks
from pdeinfer.numerics.taylor import sum_in_place
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.modes import Modes

_COMPLEX_STEP = 1e-30j
_INVERSE_STEP = 1e30


class _ComplexStep:
    """NumPy for numbers whose imaginary part is tiny. The general complex tanh is many times slower."""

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
        """Return the linearisation with all coefficients zero, whose fields are the network's."""
        size = len(network.weights) + sum(map(len, modes))
        return cls(network, tuple(modes), np.zeros(size))

    @property
    def frame(self) -> Frame:
        return self.network.frame

    def shifted(self, shift: np.ndarray) -> "Tangent":
        return replace(self, shift=shift)

    def columns(self, field: int) -> slice:
        """Return where the coefficients of one field's modes are."""
        start = len(self.network.weights) + sum(map(len, self.modes[:field]))
        return slice(start, start + len(self.modes[field]))

    def evaluate(self, formulas: Sequence[Quantity], points: np.ndarray) -> np.ndarray:
        """Return the value of each formula at each point: [formulas, points]."""

        def at_nodes(parts: Sequence[Formula], nodes: np.ndarray) -> np.ndarray:
            values = np.empty((len(parts), len(nodes)))
            for block in blocks(len(nodes)):
                probe = Probe.for_formulas(self.frame, nodes[block], parts)
                jets = self._jets(probe)
                values[:, block] = [formula(probe.points, jets) for formula in parts]
            return values

        return np.array(read(formulas, points, at_nodes, self.frame.panels))

    def jets(self, formulas: Sequence[Formula], points: np.ndarray) -> dict[Slot, np.ndarray]:
        """Return the derivatives of the fields that the formulas need."""
        parts = []
        for block in blocks(len(points)):
            parts.append(self._jets(Probe.for_formulas(self.frame, points[block], formulas)))
        return {slot: np.concatenate([part[slot] for part in parts]) for slot in parts[0]}

    def rows(
        self, formulas: Sequence[Quantity], points: np.ndarray
    ) -> Iterator[tuple[int, slice, np.ndarray, np.ndarray]]:
        """Yield a formula's index, a block of points, its values there and their gradients by coefficient.

        The gradients' memory is reused from one item to the next.
        """
        pointwise = [formula for formula in formulas if isinstance(formula, Formula)]
        if len(pointwise) == len(formulas):
            yield from self._pointwise_rows(pointwise, points)
            return

        def at_nodes(parts: Sequence[Formula], nodes: np.ndarray) -> np.ndarray:
            tables = np.empty((len(parts), len(nodes), 1 + len(self.shift)))
            for index, block, value, gradient in self._pointwise_rows(parts, nodes):
                tables[index, block, 0] = value
                tables[index, block, 1:] = gradient
            return tables

        for block in blocks(len(points)):
            for index, table in enumerate(read(formulas, points[block], at_nodes, self.frame.panels)):
                yield index, block, table[:, 0], np.ascontiguousarray(table[:, 1:])

    def _pointwise_rows(
        self, formulas: Sequence[Formula], points: np.ndarray
    ) -> Iterator[tuple[int, slice, np.ndarray, np.ndarray]]:
        frame = self.frame
        gradient = np.empty((0, 0))
        for block in blocks(len(points)):
            tape = Tape()
            probe = Probe.for_formulas(frame, points[block], formulas)
            jets = self._jets(probe, tape)
            mode_derivatives = self._mode_derivatives(probe)
            if len(gradient) != len(probe.points):
                gradient = np.empty((len(probe.points), len(self.shift)))
            for index, formula in enumerate(formulas):
                value, partials = formula.linearise(probe.points, jets)
                self.network.jacobian(probe, tape, partials, gradient)
                for field in range(len(frame.scales)):
                    terms = [
                        mode_derivatives[slot] * (frame.unit(slot) * partial)[:, None]
                        for slot, partial in partials.items()
                        if slot.field == field
                    ]
                    gradient[:, self.columns(field)] = sum_in_place(terms) if terms else 0
                yield index, block, value, gradient

    def along(
        self,
        basis: np.ndarray,
        formulas: Sequence[Quantity],
        points: np.ndarray,
        of_unknowns: Mapping[str, np.ndarray],
        added: Callable[[Slot, np.ndarray], np.ndarray | float] = lambda slot, points: 0.0,
    ) -> list[np.ndarray]:
        """Return each formula's values, then its derivatives along `basis`: [points, 1 + columns of basis].

        `of_unknowns` has the unknowns' changes along the same columns. `added` is a further part of the
        fields.
        """

        def at_nodes(parts: Sequence[Formula], nodes: np.ndarray) -> np.ndarray:
            tables = np.zeros((len(parts), len(nodes), 1 + basis.shape[1]))
            for block in blocks(len(nodes), 2 * BLOCK):
                probe = Probe.for_formulas(self.frame, nodes[block], parts)
                jets, changes = self._jets_and_changes(basis, probe)
                jets = {slot: jet + added(slot, probe.points) for slot, jet in jets.items()}
                for table, formula in zip(tables[:, block], parts, strict=True):
                    value, by_slot, by_unknown = formula.expand(probe.points, jets)
                    table[:, 0] = value
                    for slot, partial in by_slot.items():
                        table[:, 1:] += partial[:, None] * changes[slot]
                    if by_unknown:
                        partials = np.transpose(list(by_unknown.values()))
                        table[:, 1:] += partials @ [of_unknowns[name] for name in by_unknown]
            return tables

        return read(formulas, points, at_nodes, self.frame.panels)

    def _jets_and_changes(
        self, basis: np.ndarray, probe: Probe
    ) -> tuple[dict[Slot, np.ndarray], dict[Slot, np.ndarray]]:
        """Return the probe's derivatives of the fields, and their change along each column of `basis`."""
        network = self.network
        directions = np.column_stack([self.shift, basis])
        tape = Tape()
        jets = network.jets(probe, tape)
        mode_derivatives = self._mode_derivatives(probe)
        jacobian = np.empty((len(probe.points), len(network.weights)))
        changes = {}
        for slot in probe.slots:
            network.jacobian(probe, tape, {slot: np.ones(len(jacobian))}, jacobian)
            change = jacobian @ directions[: len(network.weights)]
            change += self.frame.unit(slot) * (mode_derivatives[slot] @ directions[self.columns(slot.field)])
            jets[slot] = jets[slot] + change[:, 0]
            changes[slot] = change[:, 1:]
        return jets, changes

    def _mode_derivatives(self, probe: Probe) -> dict[Slot, np.ndarray]:
        """Return each slot's derivative of its field's modes. Fields with the same modes share the work."""
        by_slot: dict[Slot, np.ndarray] = {}
        for modes in dict.fromkeys(self.modes[slot.field] for slot in probe.slots):
            slots = [slot for slot in probe.slots if self.modes[slot.field] is modes]
            derivatives = modes.derivatives(probe.points, {slot.orders for slot in slots})
            by_slot |= {slot: derivatives[slot.orders] for slot in slots}
        return by_slot

    def _jets(self, probe: Probe, tape: Tape | None = None) -> dict[Slot, np.ndarray]:
        """Return the probe's derivatives of the fields at `shift`. `tape` records the unshifted network.

        The network's change is a complex-step derivative, Im f(w + i h d) / h, which is exact to rounding.
        """
        network = self.network
        if not self.shift.any():
            return network.jets(probe, tape)
        if tape is not None:
            network.jets(probe, tape)
        weights = network.weights + _COMPLEX_STEP * self.shift[: len(network.weights)]
        complex_jets = probe.read(network.with_weights(weights).outputs(probe, _ComplexStep))
        jets = {slot: jet.real + _INVERSE_STEP * jet.imag for slot, jet in complex_jets.items()}
        for field in {slot.field for slot in probe.slots}:
            slots = [slot for slot in probe.slots if slot.field == field]
            coefficients = self.shift[self.columns(field)]
            sums = self.modes[field].sums(coefficients, probe.points, {slot.orders for slot in slots})
            for slot in slots:
                jets[slot] += self.frame.unit(slot) * sums[slot.orders]
        return jets
