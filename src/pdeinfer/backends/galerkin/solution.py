"""A solution with its slopes by the unknowns: its values anywhere, and an estimate of its error in space."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, reduce

import numpy as np

from pdeinfer.backends.galerkin.discretisation.basis import Fourier, Splines, across
from pdeinfer.backends.galerkin.discretisation.radau import tableau
from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.formulation.ramps import sharing_ramps
from pdeinfer.model import Formula, Quantity, Slot, read
from pdeinfer.numerics import threads_for

_BLOCK = 2048


@dataclass(frozen=True, eq=False)
class Solution:
    space: Space
    names: tuple[str, ...]  # of the unknowns that the columns after the first are slopes by
    times: np.ndarray  # the ends of the steps. A steady state has one step, with one node.
    steps: list[np.ndarray]  # each [columns, nodes, coefficients]
    sizes: list[np.ndarray]  # of the fields, up to each step
    # For a problem in time alone, the half-widths of its ramps: [steps, ramps].
    widths: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    # What data adds to a floating field: a polynomial in time, as a share of its range.
    levels: Mapping[int, np.ndarray] = field(default_factory=dict)

    def nudged(self, changes: np.ndarray) -> tuple["Solution", float]:
        """To first order in changes of its unknowns; and how far the fields move, over their sizes."""
        moves = [np.tensordot(changes, step[1:], 1) for step in self.steps]
        steps = [
            np.concatenate([step[:1] + move, step[1:]]) for step, move in zip(self.steps, moves, strict=True)
        ]
        watched = np.delete(np.arange(len(self.sizes[-1])), self.space.plan.multipliers)
        share = max(np.max((self.space.norms(move) / self.sizes[-1])[watched]) for move in moves)
        return replace(self, steps=steps), float(share)

    def evaluate(self, formulas: Iterable[Quantity], points: np.ndarray) -> np.ndarray:
        """[formulas, points]"""

        def local(own: Sequence[Formula], nodes: np.ndarray) -> list[np.ndarray]:
            jets = self.jets({slot for formula in own for slot in formula.slots}, nodes, 1)
            values = {slot: jet[0] for slot, jet in jets.items()}
            return [self._with_ramps(formula, nodes)(nodes, values) for formula in own]

        return np.array(read(list(formulas), points, local, self.panels))

    def expand(
        self, formulas: Mapping[str, Quantity], points: np.ndarray, unknowns: list[str]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each formula: its values, and their whole slopes by the unknowns, as [points, unknowns]."""
        rows = {name: row for row, name in enumerate(unknowns, 1)}

        def local(own: Sequence[Formula], nodes: np.ndarray) -> Iterator[np.ndarray]:
            jets = self.jets({slot for formula in own for slot in formula.slots}, nodes)
            for formula in (self._with_ramps(formula, nodes) for formula in own):
                total = np.zeros((1 + len(unknowns), len(nodes)))
                total[0], slopes, by_unknown = formula.expand(nodes, {s: jet[0] for s, jet in jets.items()})
                for slot, slope in slopes.items():
                    total[[rows[name] for name in self.names]] += slope * jets[slot][1:]
                for name in rows.keys() & by_unknown:
                    total[rows[name]] += by_unknown[name]
                yield total.T

        return ((own[:, 0], own[:, 1:]) for own in read(list(formulas.values()), points, local, self.panels))

    def _with_ramps(self, formula: Formula, points: np.ndarray) -> Formula:
        """See `sharing_ramps`."""
        if not self.widths.size:
            return formula
        ramps = tuple(ramp for of_relation in self.space.plan.ramps for ramp in of_relation)
        ramped, shared = sharing_ramps(formula.expression, ramps, self.space.coordinates)
        widths = self.widths[self._steps_at(points[:, 0])]
        return ramped.at({**formula.values, **{name: widths[:, k] for name, k in shared.items()}})

    def _steps_at(self, times: np.ndarray) -> np.ndarray:
        return np.clip(np.searchsorted(self.times, times) - 1, 0, len(self.steps) - 1)

    def panels(self, axis: int) -> np.ndarray:
        plan = self.space.plan
        return self.times if axis == plan.time else self.space.bases[0][plan.space.index(axis)].breaks

    def jets(
        self, slots: set[Slot], points: np.ndarray, columns: int | None = None
    ) -> dict[Slot, np.ndarray]:
        """Each [columns, points]."""
        time, count = self.space.plan.time, len(self.steps[0][:columns])
        when = np.zeros(len(points)) if time is None else points[:, time]
        order, jets = np.argsort(when), {slot: np.empty((count, len(points))) for slot in slots}
        for start in range(0, len(points), _BLOCK):
            chosen = order[start : start + _BLOCK]
            for slot, values in self._block(slots, points[chosen], when[chosen], count):
                jets[slot][:, chosen] = values
        for slot in (slot for slot in slots if slot.field in self.levels):
            if not any(slot.orders[axis] for axis in self.space.plan.space):
                level = np.polynomial.Polynomial(self.levels[slot.field], self.times[[0, -1]], [0, 1])
                jets[slot][0] += level.deriv(sum(slot.orders))(when)
        return jets

    def _block(
        self, slots: set[Slot], points: np.ndarray, when: np.ndarray, columns: int
    ) -> Iterator[tuple[Slot, np.ndarray]]:
        """The points are in order of time."""
        space, plan, nodes = self.space, self.space.plan, self.steps[0].shape[1]
        owners = self._steps_at(when)
        lengths = np.diff(self.times)[owners]
        # Points at one instant, as in a snapshot, need one set of coefficients and not a step's worth.
        is_snapshots = len(np.unique(when)) * 50 < len(when)
        ends = np.flatnonzero(np.diff(when if is_snapshots else owners, prepend=-np.inf, append=np.inf))

        @cache
        def in_time(order: int) -> np.ndarray:
            if plan.time is None:
                return np.ones((len(points), 1))
            return (
                tableau(nodes - 1).values((when - self.times[owners]) / lengths, order)
                / lengths[:, None] ** order
            )

        @cache
        def in_space(bases: tuple, orders: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
            """The products of all axes but the last, which meet the coefficients in one matrix product."""
            lines = [b.values(points[:, a], k) for b, a, k in zip(bases, plan.space, orders, strict=True)]
            one, split = np.ones((len(points), 1)), max(len(lines) - 1, 1)
            left = reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), lines[:split], one)
            return left, [*lines[split:], one][0]

        for slot in slots:
            left, right = in_space(tuple(space.bases[slot.field]), tuple(slot.orders[a] for a in plan.space))
            weights = in_time(0 if plan.time is None else slot.orders[plan.time])
            values = np.empty((columns, len(points)))
            for here in map(slice, ends, ends[1:]):
                own, mix = self.steps[owners[here.start]][:columns, :, space.spans[slot.field]], weights[here]
                if is_snapshots:
                    own, mix = mix[:1] @ own, np.ones((len(mix), 1))
                table = (
                    own.reshape(-1, left.shape[1], right.shape[1]).swapaxes(0, 1).reshape(left.shape[1], -1)
                )
                with threads_for(len(mix) * table.size):
                    partial = (left[here] @ table).reshape(len(mix), -1, right.shape[1])
                summed = (partial @ right[here, :, None]).reshape(len(mix), columns, -1)
                values[:, here] = np.einsum("pcn,pn->cp", summed, mix)
            yield slot, values

    def errors(self, at: int) -> np.ndarray:
        """Along one axis of space, as shares of the fields' sizes and as means over time and the other axes.

        For elements there is one at each inner break. For waves, it is what lies above each wave number.
        """
        space, shares, found = self.space, np.diff(self.times) / np.ptp(self.times), []
        # A field that starts from nothing is all error at first, which does not last.
        sizes = np.maximum(self.sizes, self.sizes[np.searchsorted(np.cumsum(shares), 0.2)])
        ends = np.array([step[0, -1] for step in self.steps]) / sizes[:, space.owners]
        for index in set(range(len(space.bases))) - set(space.plan.multipliers):
            bases, array = space.bases[index], space.field(ends, index)
            own = bases[at]
            matrices = [basis.on_nodes(0) for basis in bases]
            means = [basis.weights[None] for basis in bases]
            for matrices[at] in own.roughness if isinstance(own, Splines) else [np.eye(own.size)]:
                means[at] = np.eye(len(matrices[at]))
                found.append(shares @ [across(means, np.abs(across(matrices, one))).ravel() for one in array])
            if isinstance(own, Fourier):
                found[-1] = np.sqrt(np.cumsum(np.bincount(own.numbers, found[-1] ** 2)[::-1])[::-1][1:-1])
        return np.max(found, axis=0)
