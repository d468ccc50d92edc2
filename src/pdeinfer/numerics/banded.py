"""Sparse systems, ordered into a band for LAPACK. On tensor grids that is faster than a general sparse LU."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.linalg import get_lapack_funcs
from scipy.sparse.csgraph import connected_components

from pdeinfer.numerics import threads_for


class Band:
    """The sparsity pattern of a matrix, reordered to a narrow band.

    Each entry (rows[k], columns[k]) of the pattern is a square block, with a row and a column for each
    Runge-Kutta stage. `places` are the keys by which to sort the columns, with the most significant last.
    `pins` is a pair (rows, columns): each of those rows is replaced by one that holds its column at zero.
    """

    def __init__(
        self,
        rows: np.ndarray,
        columns: np.ndarray,
        size: int,
        places: Sequence[np.ndarray],
        pins: tuple[np.ndarray, np.ndarray],
        stages: int,
    ) -> None:
        pinned_rows, pinned_columns = pins
        self._is_kept = ~np.isin(rows, pinned_rows)
        self._pin_count = len(pinned_rows)
        rows = np.append(rows[self._is_kept], pinned_rows).astype(int)
        columns = np.append(columns[self._is_kept], pinned_columns).astype(int)

        self.size = size * stages
        self.column_ranks = _column_ranks(rows, columns, size, places)
        self.row_order = _row_order(rows, self.column_ranks[columns], size)

        # The row i and the column j of every number in the reordered matrix, with the stages interleaved.
        stage = np.arange(stages)
        i = np.argsort(self.row_order)[rows] * stages + stage[:, None, None]
        j = self.column_ranks[columns] * stages + stage[:, None]
        self.below = max(int(np.max(i - j)), 0)
        self.above = max(int(np.max(j - i)), 0)

        # LAPACK's band storage has `below` extra rows, for the fill-in from pivoting.
        self._height = 2 * self.below + self.above + 1
        self._storage_indices = (j * self._height + self.below + self.above + i - j).ravel()
        self._rows = i[:, 0]

    def factor(self, entries: np.ndarray) -> "Factor":
        """Factor by banded LU with partial pivoting (gbtrf). `entries` is [stages, stages, pattern]."""
        stages = len(self._rows)
        entries = entries.reshape(stages, stages, -1)
        if self._pin_count:
            identities = np.repeat(np.eye(stages)[:, :, None], self._pin_count, axis=2)
            entries = np.concatenate([entries[:, :, self._is_kept], identities], axis=2)

        # Rows come in any units and pivoting compares them, so each is scaled to a 1-norm of 1.
        row_norms = np.bincount(self._rows.ravel(), np.abs(entries).sum(axis=1).ravel(), self.size)
        row_scales = 1 / row_norms
        storage = np.zeros(self.size * self._height, entries.dtype)
        storage[self._storage_indices] = (entries * row_scales[self._rows][:, None]).ravel()

        multiplications = self.size * self.below * (self.below + self.above)
        if np.iscomplexobj(entries):
            multiplications *= 4
        (gbtrf,) = get_lapack_funcs(["gbtrf"], [storage])
        with threads_for(multiplications):
            lu, pivots, _ = gbtrf(storage.reshape(self.size, -1).T, self.below, self.above, overwrite_ab=True)
        return Factor(self, lu, pivots, row_scales)


@dataclass(frozen=True)
class Factor:
    """The LU factors of a banded matrix. A singular matrix shows as solutions that are not finite."""

    band: Band
    lu: np.ndarray
    pivots: np.ndarray
    row_scales: np.ndarray

    def solve(self, right_sides: np.ndarray) -> np.ndarray:
        """Solve for many right-hand sides, given and returned as [right-hand sides, stages, rows]."""
        band = self.band
        count, stages, _ = right_sides.shape
        ordered = right_sides[:, :, band.row_order].swapaxes(1, 2).reshape(count, -1) * self.row_scales
        if not np.iscomplexobj(self.lu):
            ordered = ordered.real
        (gbtrs,) = get_lapack_funcs(["gbtrs"], [self.lu])
        solutions, _ = gbtrs(self.lu, band.below, band.above, ordered.T, self.pivots, overwrite_b=True)
        return solutions.T.reshape(count, -1, stages).swapaxes(1, 2)[:, :, band.column_ranks]


def _column_ranks(
    rows: np.ndarray, columns: np.ndarray, size: int, places: Sequence[np.ndarray]
) -> np.ndarray:
    """The new position of each column. Uncoupled subsystems come in turn, each sorted by `places`."""
    bipartite_graph = sparse.coo_array(
        (np.ones(len(rows), bool), (rows, columns + size)), (2 * size, 2 * size)
    )
    _, components = connected_components(bipartite_graph, directed=False)
    return np.argsort(np.lexsort([*places, components[size:]]))


def _row_order(rows: np.ndarray, columns: np.ndarray, size: int) -> np.ndarray:
    """The rows, sorted by the midpoint of their first and last columns."""
    first = np.full(size, size)
    last = np.zeros(size, int)
    np.minimum.at(first, rows, columns)
    np.maximum.at(last, rows, columns)
    return np.argsort(first + last, kind="stable")
