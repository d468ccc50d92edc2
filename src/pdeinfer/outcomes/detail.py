"""The detail that dense data shows in a field, on finer scales than the model discrepancy resolves.

It is a penalised cubic spline (a P-spline) through the residuals, kept only if it predicts held-out rows.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import linalg, sparse

from pdeinfer.model import Formula, Problem, Quantity, Slot, read
from pdeinfer.model.integration.sensors import is_pointwise
from pdeinfer.outcomes.findings import rms
from pdeinfer.output.groups import Group

if TYPE_CHECKING:
    from scipy.interpolate import NdBSpline

_DEGREE = 3
_PADDING = 2 * _DEGREE  # knots beyond each end of the data
_MAX_COEFFICIENTS = (4000, 14_000, 5000, 4100)  # by the number of coordinates
_MAX_ENTRIES = 5e6  # of the design matrix
_SD_PER_MEDIAN = 1.5  # roughly a normal's standard deviation over its median absolute value
_SD_POINTS = 2000  # at which that median is taken
_TINY = 1e-300  # keeps a divisor from being zero

Jets = Callable[[Formula, np.ndarray], Mapping[Slot, np.ndarray]]


@dataclass(frozen=True)
class DetailOptions:
    """When a field gets fine detail, and how smooth that is."""

    min_rows: int = 1000  # of a field. The model discrepancy resolves what fewer rows can show.
    min_knots: int = 8  # along each coordinate. The model discrepancy has the coarser scales.
    decay_length: float = 4.0  # in knots, over which the spline fades where there are no rows: one B-spline
    # The weights of the roughness that are tried, from heavy smoothing to near interpolation.
    penalties: tuple[float, ...] = tuple(np.geomspace(100, 0.003, 8).tolist())
    min_gain: float = (
        2.0  # the fall of the mean held-out error that the spline must bring, in standard errors
    )
    no_worse: float = 1.002  # fewer knots are preferred while that error grows by no more, so they win ties


DETAIL = DetailOptions()


@dataclass(frozen=True)
class Detail:
    """A tensor-product spline that is added to a field. It is zero outside its knots."""

    knots: tuple[np.ndarray, ...]
    coefficients: np.ndarray  # zero all round the edge, so that the spline ends smoothly
    # The standard deviation of each derivative that is not zero, indexed by its orders. It is the typical
    # size of that derivative, since correlated noise would look the same.
    sds: np.ndarray

    def __call__(self, points: np.ndarray, orders: Sequence[int]) -> np.ndarray:
        spline = _spline(self.knots, self.coefficients)
        ends = [line[[degree, -degree - 1]] for line, degree in zip(self.knots, spline.k, strict=True)]
        low, high = np.transpose(ends)
        is_inside = ((low <= points) & (points <= high)).all(axis=1)
        return spline(np.clip(points, low, high), nu=orders) * is_inside

    def sd(self, orders: tuple[int, ...]) -> float:
        return float(self.sds[orders]) if np.less(orders, self.sds.shape).all() else 0.0


def median_derivatives(
    knots: tuple[np.ndarray, ...], coefficients: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """The median absolute value at the points of each derivative of a spline, indexed by its orders."""
    spline = _spline(knots, coefficients)
    medians = np.empty(np.add(spline.k, 1))
    for orders in np.ndindex(medians.shape):
        medians[orders] = np.median(np.abs(spline(points, nu=orders)))
    return medians


def _spline(knots: tuple[np.ndarray, ...], coefficients: np.ndarray) -> "NdBSpline":
    from scipy.interpolate import NdBSpline

    degrees = [len(line) - size - 1 for line, size in zip(knots, coefficients.shape, strict=True)]
    return NdBSpline(knots, coefficients, tuple(degrees))


@dataclass(frozen=True)
class Details:
    """The details of a posterior's fields. They enter its predictions, and not its centre."""

    by_field: Mapping[int, Detail] = field(default_factory=dict)

    def __call__(self, slot: Slot, points: np.ndarray) -> np.ndarray | float:
        """What they add to one derivative of a field."""
        return self.by_field[slot.field](points, slot.orders) if slot.field in self.by_field else 0.0

    def variance(self, quantity: Quantity, points: np.ndarray, fields: Jets) -> np.ndarray:
        """The variance that they add to a quantity f, by the delta method: the sum of (sd df/du)^2.

        `fields` evaluates what a formula needs of the fields. In an integral, details average out.
        """
        slots = [slot for slot in quantity.slots if slot.field in self.by_field]
        if not slots or not is_pointwise(quantity):
            return np.zeros(len(points))

        def at_nodes(formulas: Sequence[Formula], nodes: np.ndarray) -> Iterator[np.ndarray]:
            for formula in formulas:
                if formula is quantity and formula.is_linear and not formula.unknowns:
                    # Its derivatives do not depend on the fields, so those need not be evaluated.
                    jets: Mapping[Slot, np.ndarray] = dict.fromkeys(formula.slots, np.zeros(len(nodes)))
                else:
                    jets = fields(formula, nodes)
                value, derivatives = formula.linearise(nodes, jets)
                yield np.column_stack([value, *(derivatives.get(slot, 0 * value) for slot in slots)])

        (table,) = read([quantity], points, at_nodes, edges=lambda axis: np.empty(0))
        sds = [self.by_field[slot.field].sd(slot.orders) for slot in slots]
        return np.square(table[:, 1:] * sds).sum(axis=1)

    def to_groups(self, problem: Problem) -> dict[str, Group]:
        groups = {}
        order_dimensions = [f"order_{name}" for name in problem.coordinates]
        for index, detail in self.by_field.items():
            group = Group.of(description="A spline that is added to the field. It is zero outside its knots.")
            group.add_spline(problem.coordinates, detail.knots, detail.coefficients)
            group.add("sd", order_dimensions, detail.sds, "standard deviation of each derivative")
            groups[f"detail-{problem.fields[index]}"] = group
        return groups

    @classmethod
    def from_groups(cls, groups: Mapping[str, Group], problem: Problem) -> "Details":
        by_field = {}
        for index, name in enumerate(problem.fields):
            if group := groups.get(f"detail-{name}"):
                by_field[index] = Detail(*group.spline(problem.coordinates), group["sd"])
        return cls(by_field)


class _Candidate(NamedTuple):
    """The spline on one set of knots, with its errors on the held-out rows."""

    knots: tuple[np.ndarray, ...]
    coefficients: np.ndarray
    error_ratio: float  # the mean absolute error, over that with no spline
    is_significant: bool  # by a paired t test
    rms_error: float


def fit_detail(
    points: np.ndarray, residuals: np.ndarray, sds: np.ndarray, rng: np.random.Generator
) -> tuple[Detail, float] | None:
    """The spline through the residuals and its RMS error on held-out rows, or None if it does not help."""
    dimension = points.shape[1]
    max_rows = int(_MAX_ENTRIES / (_DEGREE + 1) ** dimension)
    sample = rng.permutation(len(points))[:max_rows]
    points, residuals = points[sample], residuals[sample]
    typical_sd = np.nanmedian(np.append(sds, 0)) + _TINY
    relative_sds = np.nan_to_num(sds[sample] / typical_sd, nan=1)
    weights = 1 / np.clip(relative_sds, 0.5, 100)

    # Take ever fewer knots, for as long as they predict no worse.
    max_coefficients = min(_MAX_COEFFICIENTS[dimension - 1], 1.5 * len(points))
    best: _Candidate | None = None
    while (knots := _knots(points, max_coefficients)) is not None:
        candidate = _fit_spline(knots, points, residuals, weights)
        if best is not None and candidate.error_ratio > DETAIL.no_worse * best.error_ratio:
            break
        best = candidate
        max_coefficients /= 3
    if best is None or not best.is_significant:
        return None
    quantiles = np.random.default_rng(0).random((dimension, _SD_POINTS))
    columns = [
        np.quantile(line[_PADDING:-_PADDING], q) for line, q in zip(best.knots, quantiles, strict=True)
    ]
    medians = median_derivatives(best.knots, best.coefficients, np.column_stack(columns))
    return Detail(best.knots, best.coefficients, _SD_PER_MEDIAN * medians), best.rms_error


def _fit_spline(
    knots: tuple[np.ndarray, ...], points: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> _Candidate:
    """Minimise |W (B c - r)|^2 + penalty |R c|^2 over the coefficients c of the B-splines B.

    The penalty is chosen on the first fifth of the rows, which are held out. The last fit uses all rows.
    """
    from scipy.interpolate import NdBSpline

    shape = tuple(len(line) - _DEGREE - 1 for line in knots)
    free_shape = tuple(size - 2 * _DEGREE for size in shape)
    is_free = np.pad(np.ones(free_shape, bool), _DEGREE).ravel()
    design = NdBSpline.design_matrix(np.ascontiguousarray(points), knots, _DEGREE)
    design.resize(len(points), len(is_free))
    design = sparse.diags_array(weights) @ design[:, np.flatnonzero(is_free)]
    targets = weights * residuals

    held_count = len(points) // 5
    held_out, training = slice(held_count), slice(held_count, None)
    root = _roughness_root(free_shape)
    full_gram, training_gram, roughness = _bands(
        [design.T @ design, design[training].T @ design[training], root @ root]
    )

    def solve(gram: np.ndarray, rows: slice, penalty: float) -> np.ndarray:
        return linalg.solveh_banded(gram + penalty * roughness, design[rows].T @ targets[rows], lower=True)

    errors = [
        targets[held_out] - design[held_out] @ solve(training_gram, training, penalty)
        for penalty in DETAIL.penalties
    ]
    best = int(np.argmin(np.abs(errors).mean(axis=1)))
    error_ratio = np.abs(errors[best]).mean() / (np.abs(targets[held_out]).mean() + _TINY)
    gains = np.abs(targets[held_out]) - np.abs(errors[best])
    is_significant = gains.mean() > DETAIL.min_gain * gains.std() / math.sqrt(held_count)
    free_coefficients = solve(full_gram, slice(None), DETAIL.penalties[best]).reshape(free_shape)
    rms_error = float(rms(errors[best] / weights[held_out]))
    return _Candidate(knots, np.pad(free_coefficients, _DEGREE), error_ratio, is_significant, rms_error)


def _roughness_root(shape: tuple[int, ...]) -> sparse.sparray:
    """The matrix R = -Laplacian + I / length^2 on the grid of coefficients, by second differences."""
    differences = [sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(n, n)) for n in shape[::-1]]
    return reduce(sparse.kronsum, differences) + sparse.eye_array(math.prod(shape)) / DETAIL.decay_length**2


def _knots(points: np.ndarray, max_coefficients: float) -> tuple[np.ndarray, ...] | None:
    """The knots along each axis, or None if an axis would have too few.

    There is at most one for each distinct value of the coordinate, and they are spaced roughly as those are.
    """
    lines = [np.unique(line) for line in points.T]
    counts = np.array([len(line) for line in lines], float)
    while math.prod(counts + 2) > max_coefficients and counts.max() >= DETAIL.min_knots:
        counts = np.minimum(counts, 0.97 * counts.max())
    if counts.min() < DETAIL.min_knots:
        return None
    levels = np.linspace(0, 1, 17)
    steps = np.arange(1, _PADDING + 1)
    knots = []
    for line, count in zip(lines, counts, strict=True):
        inner = np.interp(np.linspace(0, 1, int(count)), levels, np.quantile(line, levels))
        before = inner[0] - steps[::-1] * (inner[1] - inner[0])
        after = inner[-1] + steps * (inner[-1] - inner[-2])
        knots.append(np.concatenate([before, inner, after]))
    return tuple(knots)


def _bands(matrices: Sequence[sparse.sparray]) -> np.ndarray:
    """Symmetric matrices in LAPACK's storage for a lower band, all with the same bandwidth."""
    lowers = [sparse.tril(matrix, format="coo") for matrix in matrices]
    bandwidth = max((lower.row - lower.col).max() for lower in lowers)
    bands = np.zeros((len(lowers), bandwidth + 1, lowers[0].shape[0]))
    for band, lower in zip(bands, lowers, strict=True):
        band[lower.row - lower.col, lower.col] = lower.data
    return bands
