"""Errors that neighbouring points of one frame share, as those of overlapping PIV or DIC windows do.

Two windows share the fraction of their area that overlaps, so the kernel is a product of triangles. Each row
is conditioned on its nearest earlier neighbours (Vecchia 1988), which makes the inverse root sparse.
"""

from functools import cached_property, reduce

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from pdeinfer.model import Problem

MIN_POINTS = 50  # of a frame. Fewer are separate sensors, and no image.
_MIN_FILLED = 0.25  # the share of its grid that a frame fills
_NEIGHBOURS = 24  # those within three spacings, on one side of a point of a plane grid
_FAR = 1e4  # in spacings: between frames, and to a neighbour that a row lacks
_ROUNDING = 0.01  # of a spacing
_RESOLUTION = 16  # displacements are rounded to 1/16 of a spacing, so that a grid has few patterns


def frames_of(problem: Problem, points: np.ndarray) -> np.ndarray:
    """A number for each row's time and experiment."""
    frames = np.zeros(len(points), int)
    space = _space(problem)
    for axis, line in enumerate(points.T):
        if axis not in space:
            levels, positions = np.unique(line, return_inverse=True)
            frames = frames * len(levels) + positions
    return frames


def spacings_of(problem: Problem, points: np.ndarray) -> np.ndarray | None:
    """The spacing along each axis of space, or None if the rows are no images on a grid."""
    space = _space(problem)
    if not space or len(points) < MIN_POINTS:
        return None
    frames = frames_of(problem, points)
    places = np.unique(points[frames == frames[len(points) // 2]][:, space], axis=0)
    if len(places) < MIN_POINTS:
        return None
    steps = np.array([_typical_step(line) for line in places.T])
    is_grid = len(places) >= _MIN_FILLED * np.prod(np.ptp(places, axis=0) / steps + 1)
    return steps if is_grid else None


def _space(problem: Problem) -> list[int]:
    return [axis for axis in range(len(problem.coordinates)) if axis != problem.series_axis]


def _typical_step(line: np.ndarray) -> float:
    steps = np.diff(np.unique(line))
    # Coordinates that were rounded in a file may differ slightly along one line of the grid.
    steps = steps[steps > _ROUNDING * steps.max(initial=0)]
    return float(np.median(steps)) if len(steps) else 1.0


class Neighbourhoods:
    """Each row's nearest earlier neighbours in its frame."""

    def __init__(self, problem: Problem, points: np.ndarray, spacings: np.ndarray) -> None:
        frames = frames_of(problem, points)
        places = np.column_stack([_FAR * frames, points[:, _space(problem)] / spacings])
        count = len(places)
        ranks = np.argsort(np.lexsort(places.T[::-1]))
        distances, nearest = KDTree(places).query(
            places, 2 * _NEIGHBOURS + 1, p=np.inf, distance_upper_bound=_FAR / 2
        )
        nearest = np.minimum(nearest, count - 1)
        is_usable = np.isfinite(distances) & (ranks[nearest] < ranks[:, None])
        # Sorted by rank, the neighbours of all the inner points of a grid come in the same order.
        chosen = np.argsort(np.where(is_usable, ranks[:, None] - ranks[nearest], count), axis=1)
        chosen = chosen[:, :_NEIGHBOURS]
        is_usable = np.take_along_axis(is_usable, chosen, axis=1)
        self._neighbours = np.take_along_axis(nearest, chosen, axis=1)

        displacements = places[self._neighbours, 1:] - places[:, None, 1:]
        out_of_reach = _FAR * np.arange(1, _NEIGHBOURS + 1)[:, None]
        displacements = np.where(is_usable[..., None], displacements, out_of_reach)
        rounded = np.round(displacements * _RESOLUTION) / _RESOLUTION
        keys = rounded.reshape(count, -1) @ np.random.default_rng(0).random(rounded[0].size)
        _, examples, self._patterns = np.unique(keys, return_index=True, return_inverse=True)
        self._displacements = np.pad(rounded[examples], ((0, 0), (1, 0), (0, 0)))  # the row itself is first
        # A grid with gaps has thousands of patterns, and averaging over errors needs each root often.
        self._weights: dict[tuple[float, float], np.ndarray] = {}

    def root(self, window: float, share: float) -> tuple[sparse.csr_array, float]:
        """The whitening matrix of the rows, and the log determinant of their correlation."""
        if (window, share) not in self._weights:
            self._weights[window, share] = self._regressions(window, share)
        weights = self._weights[window, share][self._patterns]
        count = len(weights)
        columns = np.column_stack([np.arange(count), self._neighbours])
        row_starts = np.arange(count + 1) * (_NEIGHBOURS + 1)
        matrix = sparse.csr_array((weights.ravel(), columns.ravel(), row_starts), (count, count))
        return matrix, float(-2 * np.log(weights[:, 0]).sum())

    def _regressions(self, window: float, share: float) -> np.ndarray:
        """For each pattern of neighbours, its row of the whitening matrix."""
        kernel = share * self._overlaps(window).astype(float)
        diagonal = np.arange(_NEIGHBOURS + 1)
        kernel[:, diagonal, diagonal] = 1
        # The first column of the precision holds the regression of a row on its neighbours.
        precisions = np.linalg.solve(kernel, np.eye(_NEIGHBOURS + 1)[0])
        return precisions / np.sqrt(precisions[:, :1])

    def _overlaps(self, window: float) -> np.ndarray:
        return reduce(np.multiply, np.maximum(1 - self._distances / window, 0))

    @cached_property
    def _distances(self) -> np.ndarray:
        """Along each axis, between the rows of each pattern. Single precision is exact for them."""
        lines = self._displacements.transpose(2, 0, 1).astype(np.float32)
        return np.abs(lines[..., None] - lines[..., None, :])
