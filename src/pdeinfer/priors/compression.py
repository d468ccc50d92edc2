"""Rotate many rows of a linear model into a few that keep what its coefficients can explain.

A table holds the design matrix, with the data as its last column.
"""

from collections.abc import Iterable

import numpy as np
from scipy import linalg

from pdeinfer.numerics import threads_for
from pdeinfer.numerics.low_rank import leading_singular_pairs

_FEW_ROWS = 64  # so many are always kept
_PLAUSIBLE_VARIANCE = 0.01  # of a forcing
# Ratios of the variance of a signal to that of the noise.
_CLEAR_SIGNAL = 25
_FAINT_SIGNAL = 0.02


def compressed(
    tables: Iterable[np.ndarray], prior_sd: np.ndarray, max_rows: int, is_whitened: bool
) -> tuple[np.ndarray, float]:
    """Return at most `max_rows` rotated rows, and the sum of squares of the data in the others.

    The rotation is to the left singular vectors of the design, with its columns scaled by `prior_sd`. A row
    is dropped if a forcing could hardly be told from the noise in it. With `is_whitened`, the noise is 1.
    """
    table, row_count, dropped_squares = _reduced_by_qr(tables, len(prior_sd) + 1)
    min_rows = min(max_rows, _FEW_ROWS)
    if len(table) <= min_rows:
        return table, dropped_squares
    with threads_for(table.size * max_rows):
        design = table[:, :-1] * prior_sd
        signal_variances, rotation = leading_singular_pairs(design, max_rows, np.random.default_rng(0))
        rotated = rotation.T @ table
    squares = rotated[:, -1] ** 2
    outside_span = table[:, -1] - rotation @ rotated[:, -1]
    dropped_squares += float(np.sum(outside_span**2))

    noise = 1.0
    if not is_whitened:
        # The weaker half of the rows is taken to hold only noise.
        half = min(len(table) // 2, max_rows)
        noise = (squares[half:].sum() + dropped_squares) / (row_count - half)
    # The variance of the forcing that the strongest signal calls for, or that is plausible without one.
    is_clear = (squares > _CLEAR_SIGNAL * noise) & (signal_variances > 0)
    variance = np.max(squares[is_clear] / signal_variances[is_clear], initial=_PLAUSIBLE_VARIANCE)
    informative_rows = np.sum(variance * signal_variances > _FAINT_SIGNAL * noise)
    kept = int(np.clip(informative_rows, min_rows, max_rows))
    return rotated[:kept], float(squares[kept:].sum()) + dropped_squares


def _reduced_by_qr(tables: Iterable[np.ndarray], columns: int) -> tuple[np.ndarray, int, float]:
    """Stack the tables, and replace the stack with its triangular factor whenever it grows tall.

    Return it, the number of rows that went in, and the sum of squares of the data that was rotated out.
    """
    stack = np.empty((0, columns))
    row_count = 0
    dropped_squares = 0.0
    for table in tables:
        stack = np.vstack([stack, table])
        row_count += len(table)
        if len(stack) > 2 * columns:
            with threads_for(stack.size * columns):
                _, triangle = linalg.qr(stack, mode="raw", overwrite_a=True, check_finite=False)
            # The last row is no measurement, but the residual of all those that were rotated out.
            dropped_squares += float(triangle[-1, -1] ** 2)
            stack = triangle[:-1]
    return stack, row_count, dropped_squares
