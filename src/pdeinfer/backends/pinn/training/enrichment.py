"""Where a network stalls, an adaptive spectral least-squares method takes over from it.

A small tanh network is poor at products of sinusoids along several coordinates, which is what modes are.
Each round keeps the modes that do most, adds those that would, and takes one Gauss-Newton step.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Site, sites_of
from pdeinfer.backends.pinn.residuals.gridded import Gridded, grid_sizes
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.model import Problem
from pdeinfer.model.transform import listed
from pdeinfer.numerics import add_gram, threads_for
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.modes import Modes

_MAX_MODES = 6400
_NEARLY_ALL_MODES = 0.9 * _MAX_MODES
_PERMANENT_MODES = 12  # the lowest of each field
# Each round may have this many times as many modes as the last, and `_EXTRA_MODES` more.
_GROWTH = 1.5
_EXTRA_MODES = 100
# A mode in use works together with others, and is worth this many times what it alone accounts for.
_ACTIVE_BONUS = 30
_NEGLIGIBLE = 1e-12

_MAX_ROUNDS = 23
_MIN_GAIN_IN_TWO_ROUNDS = 1.3
_MIN_GAIN_WHEN_FULL = 1.1  # in one round, once nearly all modes are in use
_STEP_LENGTHS = 0.5 ** np.arange(8)

_ROWS_PER_MODE = 3  # for the preconditioner, with `_EXTRA_POINTS` more
_EXTRA_POINTS = 500
_RIDGE = 1e-7  # relative to each diagonal entry
_RIDGE_FLOOR = 1e-3  # the fraction of the mean diagonal entry that is first added to each
_CG_TOLERANCE = 1e-4
_CG_ITERATIONS = 25


def enriched(
    problem: Problem,
    frame: Frame,
    tolerance: float,
    rng: np.random.Generator,
    budget: Budget,
    sites: Sequence[Site] = (),
) -> tuple[Tangent, float]:
    """Return sums of modes that satisfy the physics, or else `sites`, and the scaled residual they leave."""
    grids = [Gridded(frame, site) for site in sites or sites_of(problem)]
    _, mode_counts = grid_sizes(frame)
    coefficients = np.zeros((len(frame.scales), *mode_counts))
    is_permanent = np.zeros(coefficients.shape, bool)
    is_permanent[:, *Modes.lowest(frame, _PERMANENT_MODES).numbers.T] = True
    is_active = is_permanent
    earlier_errors: list[float] = []
    while True:
        error, gradient = _linearise(grids, coefficients)
        budget.report(f"Solving with {is_active.sum()} modes, residual {error:.1e}{listed(problem.values)}")
        if error < tolerance or _has_stalled(error, earlier_errors, int(is_active.sum())):
            return _tangent(frame, coefficients, is_active), error
        earlier_errors.append(error)

        scores = _scores(grids, coefficients, gradient, is_active)
        scores[is_permanent] = np.inf
        count = min(int(_GROWTH * is_active.sum()) + _EXTRA_MODES, _MAX_MODES)
        best_left_out = np.sort(scores, axis=None)[-count - 1]
        is_active = scores > max(best_left_out, _NEGLIGIBLE * error**2)
        coefficients[~is_active] = 0

        error, gradient = _linearise(grids, coefficients)
        step = _gauss_newton_step(grids, _tangent(frame, coefficients, is_active), is_active, gradient, rng)
        coefficients += _step_length(grids, coefficients, step, error) * step


def _has_stalled(error: float, earlier_errors: Sequence[float], mode_count: int) -> bool:
    if len(earlier_errors) >= _MAX_ROUNDS:
        return True
    if mode_count > _NEARLY_ALL_MODES:
        return len(earlier_errors) >= 1 and earlier_errors[-1] < _MIN_GAIN_WHEN_FULL * error
    return len(earlier_errors) >= 2 and earlier_errors[-2] < _MIN_GAIN_IN_TWO_ROUNDS * error


def _scores(
    grids: Sequence[Gridded], coefficients: np.ndarray, gradient: np.ndarray, is_active: np.ndarray
) -> np.ndarray:
    """Estimate how much each mode lowers the squared residual, from the diagonal d of JᵀJ.

    That is c² d for a mode in use with the coefficient c, and g² / d for any other with the gradient g.
    """
    diagonal = np.sum([grid.gram_diagonal() for grid in grids], axis=0)
    if_active = _ACTIVE_BONUS * coefficients**2 * diagonal
    if_inactive = gradient**2 / (diagonal + _NEGLIGIBLE * diagonal.max())
    return np.where(is_active, if_active, if_inactive)


def _tangent(frame: Frame, coefficients: np.ndarray, is_active: np.ndarray) -> Tangent:
    """Return the modes on a network that is zero. Cancelling a trained one's errors would take many modes."""
    network = Network.of_layers(frame, [np.zeros((frame.inputs + 1, 1)), np.zeros((2, len(frame.scales)))])
    modes = tuple(Modes(frame.axes, np.argwhere(active_in_field)) for active_in_field in is_active)
    return Tangent(network, modes, np.append(network.weights, coefficients[is_active]))


def _linearise(grids: Sequence[Gridded], coefficients: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the norm of the residual r, and the gradient Jᵀr."""
    residuals = [grid.linearise(coefficients) for grid in grids]
    gradients = [grid.transposed(residual) for grid, residual in zip(grids, residuals, strict=True)]
    return math.hypot(*map(np.linalg.norm, residuals)), np.sum(gradients, axis=0)


def _step_length(grids: Sequence[Gridded], coefficients: np.ndarray, step: np.ndarray, error: float) -> float:
    """Backtrack until the residual falls below `error`. Return 0 if it never does."""
    for length in _STEP_LENGTHS:
        trial_error, _ = _linearise(grids, coefficients + length * step)
        if trial_error < error:
            return length
    return 0.0


def _gauss_newton_step(
    grids: Sequence[Gridded],
    tangent: Tangent,
    is_active: np.ndarray,
    gradient: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Solve the normal equations by conjugate gradients, preconditioned with a subsample of the points."""
    size = int(is_active.sum())
    gram = _subsampled_gram(grids, tangent, size, rng)
    ridge = _RIDGE * (gram.diagonal() + _RIDGE_FLOOR * gram.diagonal().mean())
    gram[np.diag_indices(size)] += ridge
    with threads_for(size**3 / 3):
        factor = cho_factor(gram, lower=True, overwrite_a=True, check_finite=False)
    on_all_modes = np.zeros(is_active.shape)

    def multiply(vector: np.ndarray) -> np.ndarray:
        on_all_modes[is_active] = vector
        products = [grid.transposed(grid.times(on_all_modes))[is_active] for grid in grids]
        return np.sum(products, axis=0) + ridge * vector

    def precondition(vector: np.ndarray) -> np.ndarray:
        return cho_solve(factor, vector, check_finite=False)

    matrix = LinearOperator((size, size), multiply, dtype=float)
    preconditioner = LinearOperator((size, size), precondition, dtype=float)
    step, _ = cg(matrix, -gradient[is_active], rtol=_CG_TOLERANCE, maxiter=_CG_ITERATIONS, M=preconditioner)
    on_all_modes[is_active] = step
    return on_all_modes


def _subsampled_gram(
    grids: Sequence[Gridded], tangent: Tangent, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Estimate the lower triangle of JᵀJ for the `size` modes in use, from random points of each grid."""
    gram = np.zeros((size, size), order="F")
    domain_count = _ROWS_PER_MODE * size // len(tangent.modes)
    for grid in grids:
        count = domain_count if grid is grids[0] else domain_count // 3
        chosen = rng.permutation(len(grid.rows.points))[: count + _EXTRA_POINTS]
        rows = grid.rows.subset(chosen, math.sqrt(len(grid.rows.points) / len(chosen)))
        for k, block, _, jacobian in tangent.rows(rows.formulas, rows.points):
            add_gram(gram, jacobian[:, -size:] * rows.weights[k, block, None])
    return gram
