"""Fields that are splines or Fourier series in space, and polynomials on each step in time.

This evaluates them with their sensitivities, for a solver's solution and for an opened result alike.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import sympy

from pdeinfer.backends.common.fields import LinearisedFields
from pdeinfer.backends.common.lagrange import Lagrange
from pdeinfer.backends.galerkin.discretisation.basis import Functions
from pdeinfer.backends.galerkin.formulation.ramps import Ramp, with_ramps
from pdeinfer.model import Formula, Slot
from pdeinfer.model.symbolic.composite import Edges
from pdeinfer.model.symbolic.symbols import slots_of, symbol
from pdeinfer.numerics import threads_for

_POINTS_PER_BLOCK = 2048
_POINTS_PER_SNAPSHOT = 50  # with more points than this at each time, it pays to interpolate in time first
_SHARP_WIDTH = 1e-100  # a ramp this narrow is a jump


class Switch(NamedTuple):
    """What identifies a ramp: it smooths the jumps where an expression of the fields crosses thresholds."""

    argument: str
    thresholds: tuple[float, ...]
    is_jump: bool  # if not, it fades a root to zero

    @classmethod
    def of(cls, ramp: Ramp, coordinates: Sequence[str], sign: int = 1) -> "Switch":
        argument = _as_text(sign * ramp.argument.expression, tuple(coordinates))
        return cls(argument, tuple(ramp.thresholds.tolist()), ramp.is_jump)


@dataclass(frozen=True, eq=False)
class TensorBasis:
    """The basis functions of all fields. Axes are given by their indices among the coordinates."""

    coordinates: tuple[str, ...]
    time: int | None  # the axis that was marched
    space: tuple[int, ...]  # the other axes
    in_time: Lagrange  # on a step from 0 to 1
    in_space: Sequence[tuple[Functions, ...]]  # by field, and then by axis of space
    spans: Sequence[slice]  # where each field is in a vector of all coefficients
    switches: tuple[Switch, ...]  # one for each column of the ramps' widths


class PiecewiseFields(LinearisedFields):
    """The evaluation of the fields. A subclass is a dataclass with these attributes."""

    times: np.ndarray  # the ends of the steps. A steady state has one step, with one node.
    steps: list[np.ndarray]  # each [columns, nodes, coefficients]
    widths: np.ndarray  # for a problem in time alone, the half-widths of its ramps: [steps, ramps]
    # For a field that is defined up to a constant, the level that the data give it. It is a polynomial in
    # the fraction of the time range.
    levels: Mapping[int, np.ndarray]

    @property
    @abstractmethod
    def basis(self) -> TensorBasis: ...

    @property
    def edges(self) -> Edges:
        return self.panels

    def recombined(self, combinations: np.ndarray, names: tuple[str, ...]) -> Self:
        return self._replaced(names=names, steps=[np.tensordot(combinations, step, 1) for step in self.steps])

    def with_levels_of(self, other: Self) -> Self:
        return self._replaced(levels=other.levels)

    def _replaced(self: Any, **changes: Any) -> Any:
        return replace(self, **changes)

    def panels(self, axis: int) -> np.ndarray:
        """Return the ends of the intervals along an axis on which the solution is nearly a polynomial.

        An interface in space is listed twice.
        """
        basis = self.basis
        if axis == basis.time:
            return self.times
        functions = basis.in_space[0][basis.space.index(axis)]
        return np.sort(np.append(functions.breaks, functions.interfaces))

    def jets(
        self, slots: set[Slot], points: np.ndarray, columns: int | None = None
    ) -> dict[Slot, np.ndarray]:
        """Evaluate these derivatives of the fields, each as [columns, points]."""
        basis = self.basis
        column_count = len(self.steps[0][:columns])
        times = np.zeros(len(points)) if basis.time is None else points[:, basis.time]
        order = np.argsort(times)
        jets = {slot: np.empty((column_count, len(points))) for slot in slots}
        for start in range(0, len(points), _POINTS_PER_BLOCK):
            block = order[start : start + _POINTS_PER_BLOCK]
            for slot, values in self._interpolate(slots, points[block], times[block], column_count):
                jets[slot][:, block] = values
        for slot in slots:
            is_spatial_derivative = any(slot.orders[axis] for axis in basis.space)
            if slot.field in self.levels and not is_spatial_derivative:
                level = np.polynomial.Polynomial(self.levels[slot.field], self.times[[0, -1]], [0, 1])
                jets[slot][0] += level.deriv(sum(slot.orders))(times)
        return jets

    def _as_solved(self, formula: Formula, points: np.ndarray) -> Formula:
        """Give the formula the ramps that it shares with the equations, at the widths of the solve."""
        if not self.widths.size:
            return formula
        ramped, positions = _sharing_ramps(formula.expression, self.basis.switches, self.basis.coordinates)
        widths = self.widths[self._steps_at(points[:, 0])]
        shared_widths = {name: widths[:, position] for name, position in positions.items()}
        return ramped.at({**formula.values, **shared_widths})

    def _steps_at(self, times: np.ndarray) -> np.ndarray:
        return np.clip(np.searchsorted(self.times, times) - 1, 0, len(self.steps) - 1)

    def _interpolate(
        self, slots: set[Slot], points: np.ndarray, times: np.ndarray, columns: int
    ) -> Iterator[tuple[Slot, np.ndarray]]:
        """Yield each slot with its values as [columns, points], at points that are in order of time."""
        basis = self.basis
        step_indices = self._steps_at(times)
        lengths = np.diff(self.times)[step_indices]
        # The points of a group share their coefficients: those of one instant, or else those of one step.
        is_snapshots = len(np.unique(times)) * _POINTS_PER_SNAPSHOT < len(times)
        labels = times if is_snapshots else step_indices
        group_ends = np.flatnonzero(np.diff(labels, prepend=-np.inf, append=np.inf))
        groups = [slice(start, end) for start, end in pairwise(group_ends)]

        @cache
        def in_time(order: int) -> np.ndarray:
            if basis.time is None:
                return np.ones((len(points), 1))
            fractions = (times - self.times[step_indices]) / lengths
            return basis.in_time.values(fractions, order) / lengths[:, None] ** order

        @cache
        def in_space(bases: tuple[Functions, ...], orders: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
            factors = [
                functions.values(points[:, axis], order)
                for functions, axis, order in zip(bases, basis.space, orders, strict=True)
            ]
            return _as_two_factors(factors, len(points))

        for slot in slots:
            space_orders = tuple(slot.orders[axis] for axis in basis.space)
            leading, last = in_space(basis.in_space[slot.field], space_orders)
            time_weights = in_time(0 if basis.time is None else slot.orders[basis.time])
            values = np.empty((columns, len(points)))
            for group in groups:
                coefficients = self.steps[step_indices[group.start]][:columns, :, basis.spans[slot.field]]
                weights = time_weights[group]
                if is_snapshots:
                    coefficients = weights[:1] @ coefficients
                    weights = np.ones((len(weights), 1))
                values[:, group] = _contract(coefficients, weights, leading[group], last[group])
            yield slot, values


@dataclass(frozen=True, eq=False)
class StoredFields(PiecewiseFields):
    """Fields as a result file holds them, with nothing of the solver that found them."""

    stored_basis: TensorBasis
    names: tuple[str, ...]
    times: np.ndarray
    steps: list[np.ndarray]
    widths: np.ndarray
    levels: Mapping[int, np.ndarray]

    @property
    def basis(self) -> TensorBasis:
        return self.stored_basis


@lru_cache(256)
def _as_text(expression: sympy.Expr, coordinates: tuple[str, ...]) -> str:
    """Print an expression, in which the first field is field[0] and its rate is field[0]_t."""
    names = {}
    for slot in slots_of(expression):
        subscripts = "".join(f"_{name}" * order for name, order in zip(coordinates, slot.orders, strict=True))
        names[slot.symbol] = symbol(f"field[{slot.field}]{subscripts}")
    return str(expression.xreplace(names))


@lru_cache(256)
def _sharing_ramps(
    expression: sympy.Expr, switches: tuple[Switch, ...], coordinates: tuple[str, ...]
) -> tuple[Formula, dict[str, int]]:
    """Give a definition the equations' ramp at each jump that it shares with them.

    Along a switch, only the place within the ramp says how much of each side applies. The mapping gives the
    position among `switches` of each half-width that the formula takes.
    """
    ramped, ramps = with_ramps(expression, coordinates, "a definition")
    shared = {}
    for ramp in ramps:
        either_sign = [Switch.of(ramp, coordinates, sign)._replace(is_jump=True) for sign in (1, -1)]
        for position, switch in enumerate(switches):
            if switch in either_sign:
                shared[ramp.name] = position
    if not shared:
        return Formula(expression, coordinates), shared
    unshared = [symbol(ramp.name) for ramp in ramps if ramp.name not in shared]
    sharpened = ramped.xreplace(dict.fromkeys(unshared, sympy.Float(_SHARP_WIDTH)))
    return Formula(sharpened, coordinates), shared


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
