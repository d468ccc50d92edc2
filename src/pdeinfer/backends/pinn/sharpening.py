"""Digits beyond those of training: Newton's method in the network's tangents, by orthogonal factors.

Training is held back by its damping, and the normal equations by rounding. Neither limits a problem that is
linear in its coefficients and never squared.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import lapack, solve_triangular

from pdeinfer.backends.pinn.representation.modes import Modes
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Draw, draw, sites_of
from pdeinfer.backends.pinn.response import mode_count
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.model import Problem
from pdeinfer.numerics import threads_for

_ROWS_PER_COEFFICIENT = 8
_RIDGES = 10.0 ** np.arange(-11, -5)
_MOST_STEPS = 3
_PANEL = 64  # LAPACK's block of columns


def sharpened(problem: Problem, network: Network, rng: np.random.Generator, budget: Budget) -> Tangent:
    fields = Tangent.of(
        network, [Modes.lowest(network.frame, mode_count(network.frame))] * len(problem.fields)
    )
    size = len(fields.shift)
    count = int(_ROWS_PER_COEFFICIENT * size / math.sqrt(len(problem.equations)))
    for _ in range(_MOST_STEPS):
        draws = [draw(network, site, count, rng) for site in sites_of(problem)]
        trials = [fields, *(fields.shifted(fields.shift + step) for step in _steps(fields, draws))]
        errors = [_unseen_error(trial, draws) for trial in trials]
        fields = trials[np.nanargmin(errors)]
        budget.add(3, _ROWS_PER_COEFFICIENT * size, size)
        budget.report(f"Sharpening {size} coefficients, residual {np.nanmin(errors):.0e}")
        if not np.nanmin(errors) < errors[0] / 5:
            break
    return fields


def _steps(fields: Tangent, draws: Sequence[Draw]) -> Iterator[np.ndarray]:
    """The Newton step under each ridge, from the faintest on."""
    size = len(fields.shift)
    factor = np.zeros((size + 1, size + 1), order="F")

    def add(rows: np.ndarray, triangular: int = 0) -> None:
        with threads_for(rows.size * size):
            lapack.dtpqrt(triangular, _PANEL, factor, rows, overwrite_a=True)

    for rows in (own.rows for own in draws):
        for k, block, value, gradient in fields.rows(rows.formulas, rows.points):
            table = np.column_stack([gradient, value]) * rows.weights[k, block, None]
            add(table[np.isfinite(table).all(axis=1)])
    for ridge in _RIDGES:
        add(ridge * np.eye(size, size + 1), size)
        yield -solve_triangular(factor[:size, :size], factor[:size, size], check_finite=False)


def _unseen_error(fields: Tangent, draws: Sequence[Draw]) -> float:
    parts = (rows.weights * fields.evaluate(rows.formulas, rows.points) for rows in (d.unseen for d in draws))
    return math.sqrt(sum(np.mean(part**2) for part in parts))
