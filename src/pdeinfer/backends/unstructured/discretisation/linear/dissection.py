"""An order of elimination that keeps the factors sparse: nested dissection (George, 1973), by planes."""

from collections import defaultdict
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

_LEAF_SIZE = 120  # unknowns, below which a part is taken as dense
_LEAST_SHARE = 0.25  # of a part's vertices, on either side of its cut


class Front(NamedTuple):
    """Unknowns that are eliminated together. Their numbers are their places in the order of elimination."""

    pivots: slice
    border: np.ndarray  # the later unknowns that they are coupled to by then
    parent: int  # the front that has the first of those, or -1

    @property
    def size(self) -> int:
        return self.pivots.stop - self.pivots.start + len(self.border)


class Dissection:
    def __init__(self, points: np.ndarray, supports: np.ndarray, groups: np.ndarray) -> None:
        """Each unknown belongs to the `points` in its row of `supports`.

        Two unknowns are coupled only if they share a row of `groups`, as those of a cell do.
        """
        adjacency = _adjacency(supports[groups, 0], len(points))
        leaf_size = max(_LEAF_SIZE * len(points) / len(supports), 3)
        parts = _dissected(np.arange(len(points)), adjacency, _heights(points), leaf_size)
        part_of_vertex = np.empty(len(points), np.int32)
        for index, vertices in enumerate(parts):
            part_of_vertex[vertices] = index
        part_of_unknown = part_of_vertex[supports].min(axis=1)
        self.order = np.argsort(part_of_unknown, kind="stable")
        places = np.argsort(self.order).astype(np.int32)
        self.fronts = _fronts(np.unique(part_of_unknown[self.order], return_inverse=True)[1], places[groups])

        sizes, borders = np.array([(front.size, len(front.border)) for front in self.fronts], float).T
        self.entries = float(np.sum(sizes**2 - borders**2))  # of the factors
        self.multiplications = float(np.sum(sizes**3 - borders**3) / 3)


def _heights(points: np.ndarray) -> np.ndarray:
    """Along the normals of the planes to try: the axes, and the diagonals between them."""
    origin = (0,) * points.shape[1]
    normals = [normal for normal in product((-1, 0, 1), repeat=len(origin)) if normal > origin]
    return points @ np.transpose(normals)


def _adjacency(groups: np.ndarray, count: int) -> sparse.csr_array:
    """Which vertices share a group. Each is adjacent to itself."""
    starts = np.arange(len(groups) + 1) * groups.shape[1]
    incidence = sparse.csr_array((np.ones(groups.size, bool), groups.ravel(), starts), (len(groups), count))
    incidence.sum_duplicates()
    return sparse.csr_array(incidence.T @ incidence + sparse.eye_array(count, dtype=bool))


def _dissected(
    vertices: np.ndarray, adjacency: sparse.csr_array, heights: np.ndarray, leaf_size: float
) -> list[np.ndarray]:
    """The parts below a cut, those above it, and then the vertices that separate them."""
    if len(vertices) <= leaf_size:
        return [vertices]
    is_below, is_above = _best_cut(adjacency, heights[vertices])
    parts = []
    for side in np.flatnonzero(is_below), np.flatnonzero(is_above):
        parts += _dissected(vertices[side], adjacency[side][:, side], heights, leaf_size)
    return [*parts, vertices[~is_below & ~is_above]]


def _best_cut(adjacency: sparse.csr_array, heights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the two sides of the plane that has the fewest separating vertices for their sizes."""
    count = len(heights)
    ranks = np.argsort(np.argsort(heights, axis=0, kind="stable"), axis=0).astype(np.int32)
    highest_neighbours = np.maximum.reduceat(ranks[adjacency.indices], adjacency.indptr[:-1])
    cuts = np.arange(int(_LEAST_SHARE * count), int((1 - _LEAST_SHARE) * count)) + 1
    below = np.array([np.searchsorted(column, cuts) for column in np.sort(highest_neighbours, axis=0).T])
    ratios = (cuts - below + 1) / ((below + 1) * (count - cuts))
    normal, best = np.unravel_index(ratios.argmin(), ratios.shape)
    return highest_neighbours[:, normal] < cuts[best], ranks[:, normal] >= cuts[best]


def _fronts(front_of_unknown: np.ndarray, groups: np.ndarray) -> list[Front]:
    """A group joins the front of its first unknown, and so does the border of each front."""
    numbers = np.arange(front_of_unknown[-1] + 2)
    starts = np.searchsorted(front_of_unknown, numbers).tolist()
    front_of_group = front_of_unknown[groups.min(axis=1)]
    by_front = np.argsort(front_of_group)
    members = np.split(by_front, np.searchsorted(front_of_group[by_front], numbers[1:-1]))
    inherited: dict[int, list[np.ndarray]] = defaultdict(list)
    fronts = []
    for index, rows in enumerate(members):
        coupled = np.unique(np.concatenate([groups[rows].ravel(), *inherited.pop(index, [])]))
        border = coupled[coupled >= starts[index + 1]].astype(np.intp)
        parent = int(front_of_unknown[border[0]]) if len(border) else -1
        inherited[parent].append(border)
        fronts.append(Front(slice(starts[index], starts[index + 1]), border, parent))
    return fronts
