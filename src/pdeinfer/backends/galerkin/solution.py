"""A solution with its sensitivities: its values anywhere, and an estimate of its error in space."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise

import numpy as np

from pdeinfer.backends.galerkin.discretisation.basis import Basis, Fourier, Splines, across
from pdeinfer.backends.galerkin.discretisation.radau import tableau
from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.formulation.ramps import sharing_ramps
from pdeinfer.model import Formula, Quantity, Slot, read
from pdeinfer.numerics import threads_for

_POINTS_PER_BLOCK = 2048
_POINTS_PER_SNAPSHOT = 50  # with more points than this at each time, it pays to interpolate in time first
_EARLY_FRACTION = 0.2  # of the time range. Errors before then are measured against the sizes then.


@dataclass(frozen=True, eq=False)
class Solution:
    """Its arrays have a column for the fields, and then one for their sensitivity to each unknown."""

    space: Space
    names: tuple[str, ...]  # of those unknowns
    times: np.ndarray  # the ends of the steps. A steady state has one step, with one node.
    steps: list[np.ndarray]  # each [columns, nodes, coefficients]
    sizes: list[np.ndarray]  # of the fields, up to each step
    # For a problem in time alone, the half-widths of its ramps: [steps, ramps].
    widths: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    # For a field that is defined up to a constant, the level that the data give it. It is a polynomial in
    # the fraction of the time range.
    levels: Mapping[int, np.ndarray] = field(default_factory=dict)

    def extrapolated(self, changes: np.ndarray) -> tuple["Solution", float]:
        """Return the solution to first order in `changes` of the unknowns, and its largest relative shift."""
        controlled = np.delete(np.arange(len(self.sizes[-1])), self.space.plan.multipliers)
        steps = []
        relative_shifts = []
        for step in self.steps:
            shift = np.tensordot(changes, step[1:], 1)
            steps.append(np.concatenate([step[:1] + shift, step[1:]]))
            by_field = self.space.norms(shift) / self.sizes[-1]
            relative_shifts.append(np.max(by_field[controlled]))
        return replace(self, steps=steps), float(max(relative_shifts))

    def evaluate(self, formulas: Iterable[Quantity], points: np.ndarray) -> np.ndarray:
        """Return the values, as [formulas, points]."""
        return np.array(read(list(formulas), points, self._evaluate_pointwise, self.panels))

    def expand(
        self,
        formulas: Mapping[str, Quantity],
        points: np.ndarray,
        unknowns: list[str],
        added: Callable[[Slot, np.ndarray], np.ndarray | float] = lambda slot, points: 0.0,
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each formula's values, and its total derivatives by the unknowns as [points, unknowns].

        `added` is a further part of the fields.
        """

        def expand_pointwise(pointwise: Sequence[Formula], nodes: np.ndarray) -> Iterator[np.ndarray]:
            jets = self.jets(_slots_of(pointwise), nodes)
            for slot, jet in jets.items():
                jet[0] += added(slot, nodes)
            for formula in pointwise:
                yield self._chain_rule(self._with_ramps(formula, nodes), nodes, jets, unknowns)

        tables = read(list(formulas.values()), points, expand_pointwise, self.panels)
        return ((table[:, 0], table[:, 1:]) for table in tables)

    def panels(self, axis: int) -> np.ndarray:
        """Return the ends of the intervals along an axis on which the solution is nearly a polynomial."""
        plan = self.space.plan
        return self.times if axis == plan.time else self.space.bases[0][plan.space.index(axis)].breaks

    def jets(
        self, slots: set[Slot], points: np.ndarray, columns: int | None = None
    ) -> dict[Slot, np.ndarray]:
        """Evaluate these derivatives of the fields, each as [columns, points]."""
        plan = self.space.plan
        column_count = len(self.steps[0][:columns])
        times = np.zeros(len(points)) if plan.time is None else points[:, plan.time]
        order = np.argsort(times)
        jets = {slot: np.empty((column_count, len(points))) for slot in slots}
        for start in range(0, len(points), _POINTS_PER_BLOCK):
            block = order[start : start + _POINTS_PER_BLOCK]
            for slot, values in self._interpolate(slots, points[block], times[block], column_count):
                jets[slot][:, block] = values
        for slot in slots:
            is_spatial_derivative = any(slot.orders[axis] for axis in plan.space)
            if slot.field in self.levels and not is_spatial_derivative:
                level = np.polynomial.Polynomial(self.levels[slot.field], self.times[[0, -1]], [0, 1])
                jets[slot][0] += level.deriv(sum(slot.orders))(times)
        return jets

    def errors(self, at: int) -> np.ndarray:
        """Estimate the worst field's relative error along the `at`-th axis of space.

        For splines there is an estimate at each inner break, from the jumps of their derivatives. For a
        Fourier basis there is one for each wave number: the norm of the coefficients above it. Both are
        means over time and the other axes.
        """
        space = self.space
        time_weights = np.diff(self.times) / np.ptp(self.times)
        # A field that starts from nothing is all error at first, which does not last.
        early_step = np.searchsorted(np.cumsum(time_weights), _EARLY_FRACTION)
        sizes = np.maximum(self.sizes, self.sizes[early_step])
        scaled = np.array([step[0, -1] for step in self.steps]) / sizes[:, space.field_of]

        estimates = []
        for index, bases in enumerate(space.bases):
            if index in space.plan.multipliers:
                continue
            basis = bases[at]
            coefficients = space.field(scaled, index)
            if isinstance(basis, Splines):
                for indicator in basis.error_indicators:
                    estimates.append(time_weights @ _mean_magnitudes(coefficients, bases, at, indicator))
            else:
                assert isinstance(basis, Fourier)
                magnitudes = time_weights @ _mean_magnitudes(coefficients, bases, at, np.eye(basis.size))
                power = np.bincount(basis.wave_numbers, magnitudes**2)
                tail_power = np.cumsum(power[::-1])[::-1]
                estimates.append(np.sqrt(tail_power[1:-1]))
        return np.max(estimates, axis=0)

    def _evaluate_pointwise(self, formulas: Sequence[Formula], points: np.ndarray) -> list[np.ndarray]:
        jets = self.jets(_slots_of(formulas), points, 1)
        values = {slot: jet[0] for slot, jet in jets.items()}
        return [self._with_ramps(formula, points)(points, values) for formula in formulas]

    def _chain_rule(
        self, formula: Formula, points: np.ndarray, jets: Mapping[Slot, np.ndarray], unknowns: list[str]
    ) -> np.ndarray:
        """Return f and df/dθ = Σ (∂f/∂u) du/dθ + ∂f/∂θ, as [points, 1 + unknowns]."""
        rows = {name: row for row, name in enumerate(unknowns, 1)}
        value, by_slot, by_unknown = formula.expand(points, {slot: jet[0] for slot, jet in jets.items()})
        table = np.zeros((1 + len(unknowns), len(points)))
        table[0] = value
        for slot, partial in by_slot.items():
            table[[rows[name] for name in self.names]] += partial * jets[slot][1:]
        for name in rows.keys() & by_unknown:
            table[rows[name]] += by_unknown[name]
        return table.T

    def _with_ramps(self, formula: Formula, points: np.ndarray) -> Formula:
        """Give the formula the ramps that it shares with the equations, at the widths of the solve."""
        if not self.widths.size:
            return formula
        ramps = tuple(ramp for relation_ramps in self.space.plan.ramps for ramp in relation_ramps)
        ramped, positions = sharing_ramps(formula.expression, ramps, self.space.coordinates)
        widths = self.widths[self._steps_at(points[:, 0])]
        shared_widths = {name: widths[:, position] for name, position in positions.items()}
        return ramped.at({**formula.values, **shared_widths})

    def _steps_at(self, times: np.ndarray) -> np.ndarray:
        return np.clip(np.searchsorted(self.times, times) - 1, 0, len(self.steps) - 1)

    def _interpolate(
        self, slots: set[Slot], points: np.ndarray, times: np.ndarray, columns: int
    ) -> Iterator[tuple[Slot, np.ndarray]]:
        """Yield each slot with its values as [columns, points], at points that are in order of time."""
        space, plan = self.space, self.space.plan
        step_indices = self._steps_at(times)
        lengths = np.diff(self.times)[step_indices]
        # The points of a group share their coefficients: those of one instant, or else those of one step.
        is_snapshots = len(np.unique(times)) * _POINTS_PER_SNAPSHOT < len(times)
        labels = times if is_snapshots else step_indices
        group_ends = np.flatnonzero(np.diff(labels, prepend=-np.inf, append=np.inf))
        groups = [slice(start, end) for start, end in pairwise(group_ends)]

        @cache
        def in_time(order: int) -> np.ndarray:
            if plan.time is None:
                return np.ones((len(points), 1))
            scheme = tableau(self.steps[0].shape[1] - 1)
            fractions = (times - self.times[step_indices]) / lengths
            return scheme.values(fractions, order) / lengths[:, None] ** order

        @cache
        def in_space(bases: tuple[Basis, ...], orders: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
            factors = [
                basis.values(points[:, axis], order)
                for basis, axis, order in zip(bases, plan.space, orders, strict=True)
            ]
            return _as_two_factors(factors, len(points))

        for slot in slots:
            space_orders = tuple(slot.orders[axis] for axis in plan.space)
            leading, last = in_space(tuple(space.bases[slot.field]), space_orders)
            time_weights = in_time(plan.time_order(slot))
            values = np.empty((columns, len(points)))
            for group in groups:
                coefficients = self.steps[step_indices[group.start]][:columns, :, space.spans[slot.field]]
                weights = time_weights[group]
                if is_snapshots:
                    coefficients = weights[:1] @ coefficients
                    weights = np.ones((len(weights), 1))
                values[:, group] = _contract(coefficients, weights, leading[group], last[group])
            yield slot, values


def _slots_of(formulas: Sequence[Formula]) -> set[Slot]:
    return {slot for formula in formulas for slot in formula.slots}


def _as_two_factors(factors: list[np.ndarray], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Split a tensor-product basis at `count` points into its leading axes, multiplied out, and its last.

    Each factor is [points, functions]. With fewer than two axes, the second is a column of ones.
    """
    leading = last = np.ones((count, 1))
    if len(factors) > 1:
        *factors, last = factors
    for factor in factors:
        leading = (leading[:, :, None] * factor[:, None]).reshape(count, -1)
    return leading, last


def _contract(
    coefficients: np.ndarray, time_weights: np.ndarray, leading: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """Sum [columns, nodes, coefficients] against the bases at some points, which gives [columns, points].

    The leading axes go in one matrix product, then the last axis, and then time.
    """
    count, leading_size = leading.shape
    last_size = last.shape[1]
    table = coefficients.reshape(-1, leading_size, last_size).swapaxes(0, 1).reshape(leading_size, -1)
    with threads_for(count * table.size):
        along_last = (leading @ table).reshape(count, -1, last_size)
    at_nodes = (along_last @ last[:, :, None]).reshape(count, len(coefficients), -1)
    return np.einsum("pcn,pn->cp", at_nodes, time_weights)


def _mean_magnitudes(
    coefficients: np.ndarray, bases: Sequence[Basis], at: int, matrix: np.ndarray
) -> np.ndarray:
    """Apply a matrix along one axis, and average the magnitude over the others, as [steps, rows]."""
    to_values = [basis.on_nodes(0) for basis in bases]
    to_values[at] = matrix
    to_means = [basis.weights[None] for basis in bases]
    to_means[at] = np.eye(len(matrix))
    return np.array([across(to_means, np.abs(across(to_values, step))).ravel() for step in coefficients])
