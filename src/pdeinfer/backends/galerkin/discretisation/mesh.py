"""Where the elements end and how many waves there are: a first choice from the formulas, and better ones."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import sympy

from pdeinfer.backends.galerkin.discretisation.basis import gauss
from pdeinfer.model import Problem, Relation
from pdeinfer.model.analysis.peaks import peaks
from pdeinfer.model.symbolic.functions import shortest_wave
from pdeinfer.model.symbolic.switches import bends, inner
from pdeinfer.model.symbolic.symbols import hair

_SAMPLES = 4096
_DEEPEST = 9  # halvings of the range, so that the smallest part has eight samples
_SEEN = 0.02  # a formula is in view if a polynomial or the waves follow it to this share of its range
_GRADING = 0.7  # how fast the size of the elements may grow with distance
_SMALLEST = 1e-10  # element, as a share of the range
_BENT = 3e-3  # a table that bends by this share of its range gets a break there,
_MOST_BENDS = (0, 60, 16, 4, 2)  # up to a count that falls with the number of axes in space

# Along a bounded axis, the ends of the elements. Along a periodic one, the highest wave number.
Line = np.ndarray | int
Mesh = tuple[Line, ...]


@dataclass(frozen=True)
class Landmarks:
    """What a grid along one axis must not pass over, whatever the solution looks like on a coarse one."""

    switches: np.ndarray  # the two ends, and where a formula jumps
    parts: np.ndarray  # the ends of stretches on which each formula is nearly a polynomial
    waves: int

    @classmethod
    def of(cls, problem: Problem, axis: int, dimension: int = 0) -> "Landmarks":
        """`dimension` is that of space, if this is one of its axes."""
        low, high = problem.domain[problem.coordinates[axis]]
        switches = np.array([low, *kinks(along(problem, axis), axis, dimension), high])
        x = low + (high - low) * (np.arange(_SAMPLES) + 0.5) / _SAMPLES
        curves = _curves(problem, axis, x)
        tails = np.cumsum(np.abs(np.fft.rfft(curves))[:, :0:-1] ** 2, axis=1)[:, ::-1]
        waves = int(np.sum(tails > (2 * _SEEN) ** 2 * tails[:, :1], axis=1).max(initial=0))
        # The waves of an unknown function may be at rest, but the slopes by them must be resolved.
        residuals = sympy.Tuple(*(relation.residual for relation in along(problem, axis)))
        shortest = shortest_wave(residuals, problem.coordinates[axis])
        waves = max(waves, round((high - low) / shortest))
        parts, pending = [high], [(a, b, 0) for a, b in itertools.pairwise(switches)]
        while pending:
            start, end, depth = pending.pop()
            inside = slice(np.searchsorted(x, start, "right"), np.searchsorted(x, end))
            may_split = depth < _DEEPEST and len(x[inside]) > 8
            if may_split and (end - start > 1.1 * shortest or _misfit(curves[:, inside]) > _SEEN):
                pending += [(start, (start + end) / 2, depth + 1), ((start + end) / 2, end, depth + 1)]
            else:
                parts.append(start)
        # Peaks that are too narrow for the samples get parts that double in length away from them.
        graded = []
        for position, width in peaks(along(problem, axis), axis, problem.values):
            if width < (shortest_part := (high - low) / 2**_DEEPEST):
                offsets = width * 2.0 ** np.arange(1, math.log2(2 * shortest_part / width))
                graded += [position, *(position - offsets), *(position + offsets)]
        return cls(switches, with_edges(np.sort(parts), inner(np.array(graded), (low, high))), waves)

    def first(self, count: int) -> np.ndarray:
        """Breaks for at least `count` elements."""
        return self.graded(self.parts, np.full(len(self.parts), np.ptp(self.parts) / count))

    def graded(self, places: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Breaks of elements with about these sizes at these places."""
        span, widths = np.ptp(self.parts), np.diff(self.parts)
        x = np.union1d(places, self.parts)
        most = np.minimum(np.append(widths, np.inf), np.append(np.inf, widths))
        sizes = np.minimum(np.interp(x, places, sizes), np.interp(x, self.parts, most))
        sizes = np.maximum(sizes, _SMALLEST * max(span, np.abs(x).max() / 100))
        sizes = np.min(sizes + _GRADING * np.abs(x - x[:, None]), axis=1)
        # The count of elements up to each place is the integral of 1/size, steep where sizes are small.
        shares = np.append(0, np.geomspace(1e-6, 0.5, 30))
        fine = np.unique(
            np.append(x[:-1, None] + np.diff(x)[:, None] * np.append(shares, 1 - shares[1:]), x[-1])
        )
        counts = np.append(0, np.cumsum(np.diff(fine) / np.interp((fine[1:] + fine[:-1]) / 2, x, sizes)))
        stops, breaks = np.interp(self.switches, fine, counts), []
        for at, start, end in zip(self.switches, stops, stops[1:], strict=False):
            between = np.linspace(start, end, max(math.ceil(end - start - 0.01), 2) + 1)[1:-1]
            breaks += [at, *np.interp(between, counts, fine)]
        return np.array([*breaks, self.switches[-1]])


def with_edges(edges: np.ndarray, more: np.ndarray) -> np.ndarray:
    """In order, with those of the inner ones in `more` that are not too close to one."""
    after = np.searchsorted(edges, more)
    gaps = np.minimum(edges[after] - more, more - edges[after - 1])
    return np.union1d(edges, more[gaps > 1e3 * hair((edges[0], edges[-1]))])


def along(problem: Problem, axis: int) -> list[Relation]:
    """The relations that run along an axis."""
    return [r for r in problem.relations if not r.face or r.face.axis != axis]


def turns(relations: Sequence[Relation], axis: int, least: float, most: int) -> np.ndarray:
    """See `bends`."""
    name, ends = list(relations[0].domain.items())[axis]
    return inner(bends(sympy.Tuple(*(r.residual for r in relations)), name, least, most), ends)


def kinks(relations: Sequence[Relation], axis: int, dimension: int) -> np.ndarray:
    """Where they switch, and in space where their tables bend."""
    switches = [at for relation in relations for at in relation.switches[axis]]
    bent = turns(relations, axis, _BENT, _MOST_BENDS[dimension])
    return inner(np.append(switches, bent), list(relations[0].domain.values())[axis])


def are_among(breaks: np.ndarray, places: Iterable[float]) -> np.ndarray:
    """For each inner break, but for rounding."""
    gaps = np.abs(breaks[1:-1, None] - np.fromiter(places, float))
    return gaps.min(axis=1, initial=np.inf) <= 4 * hair((breaks[0], breaks[-1]))


def _curves(problem: Problem, axis: int, x: np.ndarray) -> np.ndarray:
    """Each formula that varies along the axis, on a few lines and in a fixed state, with a range of 1."""
    ends, curves = np.array(list(problem.domain.values())), [np.empty((0, len(x)))]
    for relation in problem.relations:
        formula, face = relation.formula, relation.face
        if all(s.name != problem.coordinates[axis] for s in formula.expression.free_symbols):
            continue
        lines = np.random.default_rng(0).permuted(np.tile(gauss(9)[0], (len(ends), 1)), axis=1)
        grid = [
            low + (high - low) * (line[:, None] + 1) / 2
            for (low, high), line in zip(ends, lines, strict=True)
        ]
        grid[axis] = x
        if face:
            grid[face.axis] = ends[face]
        with np.errstate(all="ignore"):
            value, slopes, _ = formula.on_grid(grid, {slot: np.float64(0.6) for slot in formula.slots})
        for part in (np.nan_to_num(a, posinf=0, neginf=0) for a in (value, *slopes.values())):
            if np.ndim(part) and part.shape[-1] > 1 and np.ptp(part) > 1e-12 * np.abs(part).max():
                curves.append(np.atleast_2d(part) / np.ptp(part))
    stacked = np.vstack(curves)
    return stacked[np.ptp(stacked, axis=1) > _SEEN]


def _misfit(curves: np.ndarray) -> float:
    basis = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, curves.shape[1]), 4))[0]
    return float(np.abs(curves - curves @ basis @ basis.T).max(initial=0))


def regraded(breaks: np.ndarray, excess: np.ndarray, degree: int, landmarks: Landmarks) -> np.ndarray:
    """Breaks that even out the errors. `excess` is each inner break's, as a multiple of what is allowed."""
    widths, excess = np.diff(breaks), np.pad(excess, 1, mode="edge")
    sizes = np.sqrt(np.append(widths[0], widths) * np.append(widths, widths[-1]))
    factors = np.clip((2 * excess + 1e-30) ** (-1 / (degree + 1)), 0.25, 2)
    # An error that stands alone is that of a layer or a singularity, and falls slowly with the size.
    around = np.pad(excess, 4)
    is_alone = (excess > 1) & (excess > 8 * np.maximum(around[:-8], around[8:])) & (len(excess) > 8)
    is_alone &= excess >= np.maximum(around[3:-5], around[5:-3])
    factors[is_alone] /= 2
    factors[[0, -1]] /= np.where(is_alone[[0, -1]], 3, 1)
    return landmarks.graded(breaks, sizes * factors)


def rewaved(tails: Sequence[float]) -> int:
    """The wave number to go to. `tails` is what each from 0 leaves out, over what is allowed."""
    waves = len(tails) + 1
    if tails[-1] <= 1:
        return max(int(np.argmax(np.less_equal(tails, 0.5))) + 2 if tails[-1] <= 0.5 else waves, 4)
    fall = math.log(tails[len(tails) // 2 - 1] / tails[-1]) / (len(tails) - len(tails) // 2)
    return waves + math.ceil(min(math.log(1.5 * tails[-1]) / max(fall, 1e-9), waves))
