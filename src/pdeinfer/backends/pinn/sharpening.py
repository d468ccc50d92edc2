"""Digits beyond those of training: Gauss-Newton steps in the network's tangent space, by QR factorisation.

Training is held back by its damping, and the normal equations by rounding. Neither limits a problem that is
linear in its coefficients and never squared.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.linalg import lapack, solve_triangular

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Draw, draw, sites_of
from pdeinfer.backends.pinn.response import mode_count
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.model import Problem
from pdeinfer.numerics import threads_for
from pdeinfer.scales.modes import Modes

_ROWS_PER_COEFFICIENT = 8
_RIDGES = 10.0 ** np.arange(-11, -5)
_MAX_STEPS = 3
_MIN_GAIN = 5  # the factor by which a step must lower the residual for another to follow
_LAPACK_BLOCK_SIZE = 64


def sharpened(problem: Problem, network: Network, rng: np.random.Generator, budget: Budget) -> Tangent:
    """Return more accurate fields. Each step takes the ridge that leaves the least validation error."""
    modes = Modes.lowest(network.frame, mode_count(network.frame))
    fields = Tangent.of(network, [modes] * len(problem.fields))
    size = len(fields.shift)
    point_count = int(_ROWS_PER_COEFFICIENT * size / math.sqrt(len(problem.equations)))
    for _ in range(_MAX_STEPS):
        draws = [draw(network, site, point_count, rng) for site in sites_of(problem)]
        trials = [fields]
        trials += [fields.shifted(fields.shift + step) for step in _steps(fields, draws)]
        errors = [_validation_error(trial, draws) for trial in trials]
        best = np.nanargmin(errors)
        fields = trials[best]
        budget.add(3, _ROWS_PER_COEFFICIENT * size, size)
        budget.report(f"Sharpening {size} coefficients, residual {errors[best]:.0e}")
        if not errors[best] < errors[0] / _MIN_GAIN:
            break
    return fields


def _steps(fields: Tangent, draws: Sequence[Draw]) -> Iterator[np.ndarray]:
    """Yield the Gauss-Newton step under each ridge (Tikhonov regularisation), from the smallest on.

    The triangular factor of [J, r] is updated block by block, so J is never stored.
    """
    size = len(fields.shift)
    factor = np.zeros((size + 1, size + 1), order="F")

    def add_rows(table: np.ndarray, triangular_rows: int = 0) -> None:
        with threads_for(table.size * size):
            lapack.dtpqrt(triangular_rows, _LAPACK_BLOCK_SIZE, factor, table, overwrite_a=True)

    for site_draw in draws:
        rows = site_draw.rows
        for k, block, value, gradient in fields.rows(rows.formulas, rows.points):
            table = np.column_stack([gradient, value]) * rows.weights[k, block, None]
            add_rows(table[np.isfinite(table).all(axis=1)])
    for ridge in _RIDGES:
        add_rows(ridge * np.eye(size, size + 1), size)
        yield -solve_triangular(factor[:size, :size], factor[:size, size], check_finite=False)


def _validation_error(fields: Tangent, draws: Sequence[Draw]) -> float:
    mean_squares = []
    for site_draw in draws:
        rows = site_draw.validation
        residuals = rows.weights * fields.evaluate(rows.formulas, rows.points)
        mean_squares.append(np.mean(residuals**2))
    return math.sqrt(sum(mean_squares))
