"""The mesh along each axis: a first choice from the formulas, and better ones from error estimates."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import sympy
from numpy.lib.stride_tricks import sliding_window_view

from pdeinfer.backends.galerkin.discretisation.basis import gauss
from pdeinfer.backends.galerkin.options import MESHES
from pdeinfer.model import Problem, Relation
from pdeinfer.model.analysis.peaks import peaks
from pdeinfer.model.symbolic.functions import shortest_wavelength
from pdeinfer.model.symbolic.switches import bends, inner
from pdeinfer.model.symbolic.symbols import rounding_offset

# Sampling the formulas.
_SAMPLES = 4096
_SAMPLED_LINES = 9
_SAMPLED_STATE = 0.6  # the value of every field and derivative
_MIN_SAMPLES_PER_PART = 8
_MAX_WAVELENGTHS_PER_PART = 1.1
_POLYNOMIAL_DEGREE = 4

_MIN_ELEMENT = 1e-10  # as a fraction of the range
MIN_WAVE_NUMBER = 4

# Along a bounded axis, the ends of the elements. Along a periodic one, the highest wave number.
Line = np.ndarray | int
Mesh = tuple[Line, ...]


@dataclass(frozen=True)
class Landmarks:
    """What a grid along one axis must resolve, whatever the solution looks like on a coarse one."""

    switches: np.ndarray  # the two ends, and where a formula jumps
    parts: np.ndarray  # the ends of intervals on which each formula is nearly a polynomial
    wave_number: int  # the highest in the formulas

    @classmethod
    def of(cls, problem: Problem, axis: int, dimension: int = 0) -> "Landmarks":
        """Find them by sampling the formulas. `dimension` is that of space, if this is one of its axes."""
        coordinate = problem.coordinates[axis]
        low, high = problem.domain[coordinate]
        relations = relations_along(problem, axis)
        switches = np.array([low, *kinks(relations, axis, dimension), high])
        x = low + (high - low) * (np.arange(_SAMPLES) + 0.5) / _SAMPLES
        curves = _curves(problem, axis, x)

        # An unknown function may be flat now, but the sensitivities to its coefficients must be resolved.
        residuals = sympy.Tuple(*(relation.residual for relation in relations))
        wavelength = shortest_wavelength(residuals, coordinate)
        wave_number = max(_highest_wave_number(curves), round((high - low) / wavelength))

        parts = _polynomial_parts(switches, x, curves, wavelength)
        near_peaks = _breaks_near_peaks(peaks(relations, axis, problem.values), high - low)
        return cls(switches, with_edges(parts, inner(near_peaks, (low, high))), wave_number)

    def first(self, count: int) -> np.ndarray:
        """Return the breaks of at least `count` elements."""
        return self.graded(self.parts, np.full(len(self.parts), np.ptp(self.parts) / count))

    def graded(self, places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return the breaks of elements with about these sizes at these places, by equidistribution.

        Between two switches, every element holds the same integral of 1/size.
        """
        x, counts = _cumulative_elements(*self._limited_sizes(places, sizes))
        counts_at_switches = np.interp(self.switches, x, counts)
        breaks = []
        for switch, (first, last) in zip(self.switches, itertools.pairwise(counts_at_switches), strict=False):
            elements = max(math.ceil(last - first - 0.01), 2)
            inner_counts = np.linspace(first, last, elements + 1)[1:-1]
            breaks += [switch, *np.interp(inner_counts, counts, x)]
        return np.array([*breaks, self.switches[-1]])

    def _limited_sizes(self, places: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return places and sizes that are no larger than the parts, not too small, and smoothly graded."""
        x = np.union1d(places, self.parts)
        widths = np.diff(self.parts)
        narrower_neighbour = np.minimum(np.append(widths, np.inf), np.append(np.inf, widths))
        sizes = np.minimum(np.interp(x, places, sizes), np.interp(x, self.parts, narrower_neighbour))
        sizes = np.maximum(sizes, _MIN_ELEMENT * max(np.ptp(self.parts), np.abs(x).max() / 100))
        return x, np.min(sizes + MESHES.grading * np.abs(x - x[:, None]), axis=1)


def with_edges(edges: np.ndarray, more: np.ndarray) -> np.ndarray:
    """Merge the inner points `more` into sorted `edges`, but for those that nearly coincide with an edge."""
    after = np.searchsorted(edges, more)
    gaps = np.minimum(edges[after] - more, more - edges[after - 1])
    return np.union1d(edges, more[gaps > 1e3 * rounding_offset((edges[0], edges[-1]))])


def relations_along(problem: Problem, axis: int) -> list[Relation]:
    """Return all relations but the conditions at the two ends of an axis."""
    return [relation for relation in problem.relations if not relation.face or relation.face.axis != axis]


def table_bends(relations: Sequence[Relation], axis: int, min_bend: float, max_count: int) -> np.ndarray:
    """Return the inner points where the relations' tables bend most, by over `min_bend` of their range."""
    coordinate, ends = list(relations[0].domain.items())[axis]
    residuals = sympy.Tuple(*(relation.residual for relation in relations))
    return inner(bends(residuals, coordinate, min_bend, max_count, relations[0].formula.values), ends)


def kinks(relations: Sequence[Relation], axis: int, dimension: int) -> np.ndarray:
    """Return the inner points where the relations switch and, in space, where their tables bend."""
    switches = [position for relation in relations for position in relation.switches[axis]]
    bent = table_bends(relations, axis, MESHES.min_bend, MESHES.max_bends[dimension])
    return inner(np.append(switches, bent), list(relations[0].domain.values())[axis])


def are_among(breaks: np.ndarray, places: Iterable[float]) -> np.ndarray:
    """Mark each inner break that is one of the places, up to rounding."""
    gaps = np.abs(breaks[1:-1, None] - np.fromiter(places, float))
    return gaps.min(axis=1, initial=np.inf) <= 4 * rounding_offset((breaks[0], breaks[-1]))


def adapted_breaks(
    breaks: np.ndarray, error_ratios: np.ndarray, degree: int, landmarks: Landmarks
) -> np.ndarray:
    """Return breaks that even out the error, taking it to be proportional to size^(degree + 1).

    `error_ratios` is the error at each inner break, as a multiple of the tolerance.
    """
    widths = np.diff(breaks)
    sizes = np.sqrt(np.append(widths[0], widths) * np.append(widths, widths[-1]))
    error_ratios = np.pad(_without_dips(error_ratios), 1, mode="edge")
    factors = (MESHES.slack * error_ratios + 1e-30) ** (-1 / (degree + 1))
    factors = np.clip(factors, *MESHES.size_factors)
    # An isolated error is that of a layer or a singularity, and falls slowly with the size.
    inside, at_end = MESHES.isolated_divisors
    divisors = np.pad(np.full(len(breaks) - 2, inside), 1, constant_values=at_end)
    factors /= np.where(_is_isolated(error_ratios), divisors, 1)
    return landmarks.graded(breaks, sizes * factors)


def adapted_wave_number(tails: Sequence[float]) -> int:
    """Return the highest wave number that the tolerance calls for.

    `tails[k]` is the norm of the coefficients above wave number k, as a multiple of the tolerance. If the
    last is too large, the decay of the upper half is extrapolated exponentially.
    """
    current = len(tails) + 1
    target = 1 / MESHES.slack
    if tails[-1] <= target:
        first_small = int(np.argmax(np.less_equal(tails, target)))
        return max(first_small + 2, MIN_WAVE_NUMBER)
    if tails[-1] <= 1:
        return max(current, MIN_WAVE_NUMBER)
    half = len(tails) // 2
    decay_rate = math.log(tails[half - 1] / tails[-1]) / (len(tails) - half)
    missing = math.log(tails[-1] / target) / max(decay_rate, 1e-9)
    return current + math.ceil(min(missing, current))


def _without_dips(errors: np.ndarray) -> np.ndarray:
    """Fill each dip that is one or two breaks wide, by a morphological closing.

    The estimate vanishes where the derivative that it measures changes sign. The error does not, since the
    next derivative is largest there.
    """
    dilated = sliding_window_view(np.pad(errors, 2, mode="edge"), 3).max(axis=1)
    return sliding_window_view(dilated, 3).min(axis=1)


def _is_isolated(error_ratios: np.ndarray) -> np.ndarray:
    """Mark the local maxima that exceed the tolerance, and are far above the errors a few breaks away."""
    if len(error_ratios) <= 2 * MESHES.isolated_distance:
        return np.zeros(len(error_ratios), bool)

    def larger_neighbour(distance: int) -> np.ndarray:
        padded = np.pad(error_ratios, distance)
        return np.maximum(padded[: -2 * distance], padded[2 * distance :])

    is_peak = (error_ratios > 1) & (error_ratios >= larger_neighbour(1))
    return is_peak & (error_ratios > MESHES.isolated_ratio * larger_neighbour(MESHES.isolated_distance))


def _cumulative_elements(places: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a fine grid, and the integral of 1/size up to each of its points by the midpoint rule."""
    # The integrand is steep where sizes are small, so the grid clusters at both ends of each interval.
    first_half = np.append(0, np.geomspace(1e-6, 0.5, 30))
    fractions = np.append(first_half, 1 - first_half[1:])
    x = np.unique(np.append(places[:-1, None] + np.diff(places)[:, None] * fractions, places[-1]))
    midpoint_sizes = np.interp((x[1:] + x[:-1]) / 2, places, sizes)
    return x, np.append(0, np.cumsum(np.diff(x) / midpoint_sizes))


def _curves(problem: Problem, axis: int, x: np.ndarray) -> np.ndarray:
    """Sample each formula and coefficient that varies along the axis, as [curves, samples].

    They are taken on a few lines and in a fixed state, and scaled to a range of 1.
    """
    curves = [np.empty((0, len(x)))]
    for relation in problem.relations:
        formula = relation.formula
        if all(symbol.name != problem.coordinates[axis] for symbol in formula.expression.free_symbols):
            continue
        state = {slot: np.float64(_SAMPLED_STATE) for slot in formula.slots}
        with np.errstate(all="ignore"):
            value, partials, _ = formula.on_grid(_sampled_lines(problem, relation, axis, x), state)
        for samples in (value, *partials.values()):
            samples = np.nan_to_num(samples, posinf=0, neginf=0)
            runs_along_axis = np.ndim(samples) > 0 and samples.shape[-1] > 1
            if runs_along_axis and np.ptp(samples) > 1e-12 * np.abs(samples).max():
                curves.append(np.atleast_2d(samples) / np.ptp(samples))
    stacked = np.vstack(curves)
    return stacked[np.ptp(stacked, axis=1) > MESHES.resolved]


def _sampled_lines(problem: Problem, relation: Relation, axis: int, x: np.ndarray) -> list[np.ndarray]:
    """Return the coordinates of lines along the axis, through a Latin hypercube of Gauss points."""
    ends = problem.domain.ends
    gauss_points = np.tile(gauss(_SAMPLED_LINES)[0], (len(ends), 1))
    shuffled = np.random.default_rng(0).permuted(gauss_points, axis=1)
    coordinates = [
        low + (high - low) * (points[:, None] + 1) / 2
        for (low, high), points in zip(ends, shuffled, strict=True)
    ]
    coordinates[axis] = x
    if relation.face:
        coordinates[relation.face.axis] = ends[relation.face]
    return coordinates


def _highest_wave_number(curves: np.ndarray) -> int:
    """Return the wave number at which a truncated Fourier series resolves every curve."""
    descending_power = np.abs(np.fft.rfft(curves))[:, :0:-1] ** 2
    tail_power = np.cumsum(descending_power, axis=1)[:, ::-1]
    is_needed = tail_power > (2 * MESHES.resolved) ** 2 * tail_power[:, :1]
    return int(np.sum(is_needed, axis=1).max(initial=0))


def _polynomial_parts(
    switches: np.ndarray, x: np.ndarray, curves: np.ndarray, wavelength: float
) -> np.ndarray:
    """Bisect the intervals between the switches until a polynomial resolves the curves on each."""
    edges = [switches[-1]]
    pending = list(itertools.pairwise(switches))
    while pending:
        start, end = pending.pop()
        inside = slice(np.searchsorted(x, start, "right"), np.searchsorted(x, end))
        may_split = len(x[inside]) > _MIN_SAMPLES_PER_PART
        is_too_long = end - start > _MAX_WAVELENGTHS_PER_PART * wavelength
        if may_split and (is_too_long or _polynomial_misfit(curves[:, inside]) > MESHES.resolved):
            middle = (start + end) / 2
            pending += [(start, middle), (middle, end)]
        else:
            edges.append(start)
    return np.sort(edges)


def _polynomial_misfit(curves: np.ndarray) -> float:
    """Return the largest residual of least-squares polynomials through the curves."""
    vandermonde = np.polynomial.legendre.legvander(np.linspace(-1, 1, curves.shape[1]), _POLYNOMIAL_DEGREE)
    orthonormal = np.linalg.qr(vandermonde)[0]
    return float(np.abs(curves - curves @ orthonormal @ orthonormal.T).max(initial=0))


def _breaks_near_peaks(positions_and_widths: Iterable[Sequence[float]], span: float) -> np.ndarray:
    """Surround each peak that is too narrow for the samples with parts that double in length."""
    shortest_part = span * _MIN_SAMPLES_PER_PART / _SAMPLES
    breaks = []
    for position, width in positions_and_widths:
        if width < shortest_part:
            offsets = width * 2.0 ** np.arange(1, math.log2(2 * shortest_part / width))
            breaks += [position, *(position - offsets), *(position + offsets)]
    return np.array(breaks)
