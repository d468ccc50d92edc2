"""Where a network stalls, modes that follow the residual take over from it.

A small tanh network is poor at products of waves along several coordinates, which are just what modes are.
Each round keeps the modes that do most, adds those that would, and takes one Gauss-Newton step.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.modes import Modes
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Site, sites_of
from pdeinfer.backends.pinn.residuals.gridded import Gridded, grid_sizes
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.model import Problem
from pdeinfer.model.transform import listed
from pdeinfer.numerics import add_gram, threads_for

_MOST_MODES = 6400
_MOST_ROUNDS = 24
_LOWEST = 12  # modes that each field keeps in any case
_ROWS_PER_MODE = 3
_RIDGE = 1e-7
_ITERATIONS = 25


def enriched(
    problem: Problem,
    frame: Frame,
    aim: float,
    rng: np.random.Generator,
    budget: Budget,
    sites: Sequence[Site] = (),
) -> tuple[Tangent, float]:
    """Fields that meet the physics or `sites` to `aim`, if the modes allow; and their scaled residual."""
    grids, errors = [Gridded(frame, site) for site in sites or sites_of(problem)], [math.inf] * 2
    amplitudes = np.zeros((len(frame.scales), *grid_sizes(frame)[1]))
    is_used = np.zeros(amplitudes.shape, bool)
    lowest = Modes.lowest(frame, _LOWEST).numbers.T
    is_used[:, *lowest] = True
    while True:
        error, gradient = _linearise(grids, amplitudes)
        budget.report(f"Solving with {is_used.sum()} modes, residual {error:.1e}{listed(problem.values)}")
        is_full = is_used.sum() > 0.9 * _MOST_MODES
        if (
            error < aim
            or (errors[-1] < 1.1 * error if is_full else errors[-2] < 1.3 * error)
            or len(errors) > _MOST_ROUNDS
        ):
            return _tangent(frame, amplitudes, is_used), error
        errors.append(error)

        powers = np.sum([grid.transposed(np.ones_like(grid.rows.weights), 2) for grid in grids], axis=0)
        # A mode in use works together with others, and is worth more than it alone accounts for.
        worth = np.where(is_used, 30 * amplitudes**2 * powers, gradient**2 / (powers + 1e-12 * powers.max()))
        worth[:, *lowest] = np.inf
        count = min(int(1.5 * is_used.sum()) + 100, _MOST_MODES)
        is_used = worth > max(np.sort(worth, axis=None)[-count - 1], 1e-12 * error**2)
        amplitudes *= is_used
        error, gradient = _linearise(grids, amplitudes)
        step = _step(grids, _tangent(frame, amplitudes, is_used), is_used, gradient, rng)
        shares = (
            share for share in 0.5 ** np.arange(8) if _linearise(grids, amplitudes + share * step)[0] < error
        )
        amplitudes += next(shares, 0) * step


def _tangent(frame: Frame, amplitudes: np.ndarray, is_used: np.ndarray) -> Tangent:
    """The network is silent. A trained one errs in all waves, and cancelling that takes many modes."""
    network = Network.of_layers(frame, [np.zeros((frame.inputs + 1, 1)), np.zeros((2, len(frame.scales)))])
    modes = tuple(Modes(frame.axes, np.argwhere(own)) for own in is_used)
    return Tangent(network, modes, np.append(network.weights, amplitudes[is_used]))


def _linearise(grids: Sequence[Gridded], amplitudes: np.ndarray) -> tuple[float, np.ndarray]:
    """The norm of the residual, and its product with the Jacobian."""
    residuals = [grid.linearise(amplitudes) for grid in grids]
    gradient = np.sum([grid.transposed(own) for grid, own in zip(grids, residuals, strict=True)], axis=0)
    return math.hypot(*map(np.linalg.norm, residuals)), gradient


def _step(
    grids: Sequence[Gridded],
    tangent: Tangent,
    is_used: np.ndarray,
    gradient: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Conjugate gradients on the whole grids, preconditioned by the Gram matrix of some of their points."""
    size, full = int(is_used.sum()), np.zeros(is_used.shape)
    gram = np.zeros((size, size), order="F")
    for whole in (grid.rows for grid in grids):
        count = _ROWS_PER_MODE * size // len(tangent.modes) // (1 if whole is grids[0].rows else 3) + 500
        chosen = rng.permutation(len(whole.points))[:count]
        rows = whole.subset(chosen, math.sqrt(len(whole.points) / len(chosen)))
        for k, block, _, slopes in tangent.rows(rows.formulas, rows.points):
            add_gram(gram, slopes[:, -size:] * rows.weights[k, block, None])
    ridge = _RIDGE * (gram.diagonal() + 1e-3 * gram.diagonal().mean())
    gram[np.diag_indices(size)] += ridge
    with threads_for(size**3 / 3):
        factor = cho_factor(gram, lower=True, overwrite_a=True, check_finite=False)

    def product(vector: np.ndarray) -> np.ndarray:
        full[is_used] = vector
        return np.sum([grid.transposed(grid.times(full))[is_used] for grid in grids], axis=0) + ridge * vector

    inverse = LinearOperator((size, size), lambda v: cho_solve(factor, v, check_finite=False), dtype=float)
    matrix = LinearOperator((size, size), product, dtype=float)
    full[is_used] = cg(matrix, -gradient[is_used], rtol=1e-4, maxiter=_ITERATIONS, M=inverse)[0]
    return full
