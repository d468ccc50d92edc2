"""Which measurements are near each other. Distance is in ranks, so units and graded spacing do not matter."""

from functools import cached_property

import numpy as np
from scipy.spatial import KDTree


def ranks(line: np.ndarray) -> np.ndarray:
    """From 0 to 1. Equal values share one."""
    _, position, counts = np.unique(line, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(line))[position]


class Neighbours:
    def __init__(self, points: np.ndarray, has_experiments: bool = False) -> None:
        """Rows of other experiments come after all of a row's own."""
        self.points, self.coordinates = points, points.shape[1] - has_experiments

    def __len__(self) -> int:
        return len(self.points)

    @cached_property
    def ranks(self) -> np.ndarray:
        own = map(ranks, self.points.T[: self.coordinates])
        return np.column_stack([*own, *(10 * self.points.T[self.coordinates :])])

    @property
    def dimension(self) -> int:
        return max(int(np.count_nonzero(np.ptp(self.ranks[:, : self.coordinates], axis=0))), 1)

    @cached_property
    def _tree(self) -> KDTree:
        # A tree cannot split repeats of one point, and would search them all. The seed is fixed.
        jitter = 1e-3 / len(self) * np.random.default_rng(0).random(self.ranks.shape)
        return KDTree(self.ranks + jitter, balanced_tree=False, compact_nodes=False)

    @property
    def order(self) -> np.ndarray:
        """The rows along a path on which each is near the last."""
        return self._tree.indices

    def of(self, rows: np.ndarray, count: int, among: np.ndarray | None = None) -> np.ndarray:
        """For each of the rows, its nearest others where `among` is true, from the nearest on."""
        tree, known = self._tree, np.arange(len(self))
        if among is not None and not among.all():
            known = np.flatnonzero(among)
            tree = KDTree(tree.data[known], balanced_tree=False, compact_nodes=False)
        found = known[tree.query(self._tree.data[rows], range(1, min(count + 1, len(known)) + 1))[1]]
        return np.where(found[:, :1] == rows[:, None], found[:, 1:], found[:, :-1])

    def shifted(self, rows: np.ndarray, axis: int, step: float) -> np.ndarray:
        """The points of the rows, moved by a step in rank."""
        points, (known, first) = self.points[rows], np.unique(self.points[:, axis], return_index=True)
        points[:, axis] = np.interp(self.ranks[rows, axis] + step, self.ranks[first, axis], known)
        return points
