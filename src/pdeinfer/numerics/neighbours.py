"""Which measurements are near each other. Distance is in ranks, so units and graded spacing do not matter."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

_EXPERIMENT_SPACING = 10  # more than any distance within one experiment, where ranks lie in [0, 1]
_JITTER = 1e-3  # as a fraction of the spacing of the ranks


def ranks(values: np.ndarray) -> np.ndarray:
    """The mid-rank of each value, scaled to lie between 0 and 1. Equal values share one rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    distinct_ranks = (np.cumsum(counts) - counts / 2) / len(values)
    return distinct_ranks[inverse]


class Neighbours:
    """A nearest-neighbour search, by k-d tree, among the rows of `points`.

    If it `has_experiments`, the last column numbers them. Every row of the same experiment is then nearer
    than any row of another.
    """

    def __init__(self, points: np.ndarray, has_experiments: bool = False) -> None:
        self.points = points
        self.coordinates = points.shape[1] - 1 if has_experiments else points.shape[1]

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def ranks(self) -> np.ndarray:
        coordinate_ranks = [ranks(column) for column in self.points.T[: self.coordinates]]
        experiment_offsets = _EXPERIMENT_SPACING * self.points.T[self.coordinates :]
        return np.column_stack([*coordinate_ranks, *experiment_offsets])

    @property
    def dimension(self) -> int:
        """The number of coordinates that vary, and at least 1."""
        spans = np.ptp(self.ranks[:, : self.coordinates], axis=0)
        return max(int(np.count_nonzero(spans)), 1)

    @cached_property
    def _tree(self) -> KDTree:
        # A tree cannot split repeats of one point, and would search them all. The seed is fixed.
        jitter = _JITTER / len(self) * np.random.default_rng(0).random(self.ranks.shape)
        return KDTree(self.ranks + jitter, balanced_tree=False, compact_nodes=False)

    @property
    def order(self) -> np.ndarray:
        """The rows in the order of the tree's leaves, in which each is near the one before."""
        return self._tree.indices

    def of(self, rows: np.ndarray, count: int, among: np.ndarray | None = None) -> np.ndarray:
        """The `count` nearest other rows to each of `rows`, nearest first. The mask `among` limits them."""
        tree = self._tree
        candidates = np.arange(len(self))
        if among is not None and not among.all():
            candidates = np.flatnonzero(among)
            tree = KDTree(tree.data[candidates], balanced_tree=False, compact_nodes=False)

        # One more than needed, since the nearest may be the row itself.
        wanted = min(count + 1, len(candidates))
        _, indices = tree.query(self._tree.data[rows], range(1, wanted + 1))
        nearest = candidates[indices]
        starts_with_itself = nearest[:, :1] == rows[:, None]
        return np.where(starts_with_itself, nearest[:, 1:], nearest[:, :-1])

    def shifted(self, rows: np.ndarray, axis: int, step: float) -> np.ndarray:
        """The points of the rows, moved along an axis by a step in rank."""
        distinct_values, first_rows = np.unique(self.points[:, axis], return_index=True)
        distinct_ranks = self.ranks[first_rows, axis]
        points = self.points[rows]
        points[:, axis] = np.interp(self.ranks[rows, axis] + step, distinct_ranks, distinct_values)
        return points
