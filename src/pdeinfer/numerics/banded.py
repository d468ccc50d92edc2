"""Sparse systems, ordered into a band for LAPACK. On tensor grids that is faster than a general sparse LU."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import get_lapack_funcs
from scipy.sparse.csgraph import connected_components

from pdeinfer.numerics import threads_for


class Band:
    """A pattern in which each entry is a square of `stages`. `pins` are rows that hold one column at zero."""

    def __init__(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        size: int,
        places: Sequence[np.ndarray],
        pins: tuple[np.ndarray, np.ndarray],
        stages: int,
    ) -> None:
        self._kept, self._pins = ~np.isin(rows, pins[0]), len(pins[0])
        rows, columns = (
            np.append(a[self._kept], b).astype(int) for a, b in zip((rows, columns), pins, strict=True)
        )
        graph = sparse.coo_array((np.ones(len(rows), bool), (rows, columns + size)), (2 * size, 2 * size))
        self.column_ranks = np.argsort(np.lexsort([*places, connected_components(graph, False)[1][size:]]))
        first, last = np.full(size, size), np.zeros(size, int)
        np.minimum.at(first, rows, self.column_ranks[columns])
        np.maximum.at(last, rows, self.column_ranks[columns])
        self.row_order = np.argsort(first + last, kind="stable")

        self.size, within = size * stages, np.arange(stages)
        i = np.argsort(self.row_order)[rows] * stages + within[:, None, None]
        j = self.column_ranks[columns] * stages + within[:, None]
        self.below, self.above = max(int(np.max(i - j)), 0), max(int(np.max(j - i)), 0)
        self._height = 2 * self.below + self.above + 1
        self._cells, self._rows = (j * self._height + self.below + self.above + i - j).ravel(), i[:, 0]

    def factor(self, entries: np.ndarray) -> "Factor":
        """`entries` is [stages, stages, pattern]."""
        stages = len(self._rows)
        entries = entries.reshape(stages, stages, -1)
        if self._pins:
            pinned = np.repeat(np.eye(stages)[:, :, None], self._pins, axis=2)
            entries = np.concatenate([entries[:, :, self._kept], pinned], axis=2)
        # Rows come in any units, and pivoting compares them.
        scales = 1 / np.bincount(self._rows.ravel(), np.abs(entries).sum(axis=1).ravel(), self.size)
        storage = np.zeros(self.size * self._height, entries.dtype)
        storage[self._cells] = (entries * scales[self._rows][:, None]).ravel()
        (decompose,) = get_lapack_funcs(["gbtrf"], [storage])
        work = self.size * self.below * (self.below + self.above) * (4 if np.iscomplexobj(entries) else 1)
        with threads_for(work):
            lu, pivots, _ = decompose(
                storage.reshape(self.size, -1).T, self.below, self.above, overwrite_ab=True
            )
        return Factor(self, lu, pivots, scales, 5e-11 * work + 2e-8 * entries.size)


@dataclass(frozen=True)
class Factor:
    """A singular matrix shows as solutions that are not finite."""

    band: Band
    lu: np.ndarray
    pivots: np.ndarray
    scales: np.ndarray
    cost: float  # roughly in seconds

    def solve(self, loads: np.ndarray) -> np.ndarray:
        """[columns, stages, rows]"""
        band, (count, stages, _) = self.band, loads.shape
        ordered = loads[:, :, band.row_order].swapaxes(1, 2).reshape(count, -1) * self.scales
        (substitute,) = get_lapack_funcs(["gbtrs"], [self.lu])
        ordered = ordered if np.iscomplexobj(self.lu) else ordered.real
        solved = substitute(self.lu, band.below, band.above, ordered.T, self.pivots, overwrite_b=True)[0]
        return solved.T.reshape(count, -1, stages).swapaxes(1, 2)[:, :, band.column_ranks]
