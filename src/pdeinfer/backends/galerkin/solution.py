"""A solution on its mesh, with its sensitivities and an estimate of its error in space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pdeinfer.backends.common.lagrange import Lagrange
from pdeinfer.backends.common.radau import tableau
from pdeinfer.backends.galerkin.discretisation.basis import Basis, Fourier, Splines, across
from pdeinfer.backends.galerkin.discretisation.piecewise import PiecewiseFields, Switch, TensorBasis
from pdeinfer.backends.galerkin.discretisation.space import Space

_EARLY_FRACTION = 0.2  # of the time range. Errors before then are measured against the sizes then.


@dataclass(frozen=True, eq=False)
class Solution(PiecewiseFields):
    """The fields, with what the solver needs to refine them or to start from them."""

    space: Space
    names: tuple[str, ...]
    times: np.ndarray
    steps: list[np.ndarray]
    sizes: list[np.ndarray]  # of the fields, up to each step
    widths: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    levels: Mapping[int, np.ndarray] = field(default_factory=dict)

    @cached_property
    def basis(self) -> TensorBasis:
        space, plan = self.space, self.space.plan
        in_time = Lagrange(np.zeros(1)) if plan.time is None else tableau(self.steps[0].shape[1] - 1).lagrange
        ramps = [ramp for of_relation in plan.ramps for ramp in of_relation] if self.widths.size else []
        return TensorBasis(
            space.coordinates,
            plan.time,
            plan.space,
            in_time=in_time,
            in_space=[tuple(basis.functions for basis in bases) for bases in space.bases],
            spans=space.spans,
            switches=tuple(Switch.of(ramp, space.coordinates) for ramp in ramps),
        )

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


def _mean_magnitudes(
    coefficients: np.ndarray, bases: Sequence[Basis], at: int, matrix: np.ndarray
) -> np.ndarray:
    """Apply a matrix along one axis, and average the magnitude over the others, as [steps, rows]."""
    to_values = [basis.on_nodes(0) for basis in bases]
    to_values[at] = matrix
    to_means = [basis.weights[None] for basis in bases]
    to_means[at] = np.eye(len(matrix))
    return np.array([across(to_means, np.abs(across(to_values, step))).ravel() for step in coefficients])
