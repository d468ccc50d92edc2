"""Where a network stalls, an adaptive spectral least-squares method takes over from it.

A small tanh network is poor at products of sinusoids along several coordinates, which is what modes are.
Each round keeps the modes that do most, adds those that would, and takes one Levenberg-Marquardt step.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.residuals.collocation import Site, sites_of
from pdeinfer.backends.pinn.residuals.gridded import Gridded, grid_sizes
from pdeinfer.backends.pinn.training.progress import Progress
from pdeinfer.model import Problem
from pdeinfer.model.transform import listed
from pdeinfer.numerics import State, add_gram
from pdeinfer.numerics.levenberg_marquardt import step
from pdeinfer.numerics.normal_equations import ConjugateGradients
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

_ROWS_PER_MODE = 3  # for the preconditioner, with `_EXTRA_POINTS` more
_EXTRA_POINTS = 500


def enriched(
    problem: Problem,
    frame: Frame,
    tolerance: float,
    rng: np.random.Generator,
    progress: Progress,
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
    damping = 0.0
    while True:
        error, gradient = _linearise(grids, coefficients)
        progress.report(f"Solving with {is_active.sum()} modes, residual {error:.1e}{listed(problem.values)}")
        if error < tolerance or _has_stalled(error, earlier_errors, int(is_active.sum())):
            return _tangent(frame, coefficients, is_active), error
        earlier_errors.append(error)

        scores = _scores(grids, coefficients, gradient, is_active)
        scores[is_permanent] = np.inf
        count = min(int(_GROWTH * is_active.sum()) + _EXTRA_MODES, _MAX_MODES)
        best_left_out = np.sort(scores, axis=None)[-count - 1]
        is_active = scores > max(best_left_out, _NEGLIGIBLE * error**2)

        objective = _ActiveModes(frame, grids, is_active, rng)
        state = step(objective, State(coefficients[is_active], damping), ConjugateGradients)
        coefficients = objective.among_all(state.weights)
        damping = state.damping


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


@dataclass(frozen=True)
class _ActiveModes:
    """The residuals on the grids, as a function of the coefficients of the modes in use."""

    frame: Frame
    grids: Sequence[Gridded]
    is_active: np.ndarray
    rng: np.random.Generator

    def among_all(self, weights: np.ndarray) -> np.ndarray:
        coefficients = np.zeros(self.is_active.shape)
        coefficients[self.is_active] = weights
        return coefficients

    def residual(self, weights: np.ndarray) -> np.ndarray:
        coefficients = self.among_all(weights)
        return np.concatenate([grid.residual(coefficients).ravel() for grid in self.grids])

    def linearise(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        norm, gradient = _linearise(self.grids, self.among_all(weights))
        return norm, gradient[self.is_active]

    def gram_times(self, vector: np.ndarray) -> np.ndarray:
        coefficients = self.among_all(vector)
        products = [grid.transposed(grid.times(coefficients))[self.is_active] for grid in self.grids]
        return np.sum(products, axis=0)

    def rough_gram(self, weights: np.ndarray) -> np.ndarray:
        """Estimate the lower triangle of JᵀJ from random points of each grid."""
        tangent = _tangent(self.frame, self.among_all(weights), self.is_active)
        size = len(weights)
        gram = np.zeros((size, size), order="F")
        domain_count = _ROWS_PER_MODE * size // len(tangent.modes)
        for grid in self.grids:
            count = domain_count if grid is self.grids[0] else domain_count // 3
            chosen = self.rng.permutation(len(grid.rows.points))[: count + _EXTRA_POINTS]
            rows = grid.rows.subset(chosen, math.sqrt(len(grid.rows.points) / len(chosen)))
            for k, block, _, jacobian in tangent.rows(rows.formulas, rows.points):
                add_gram(gram, jacobian[:, -size:] * rows.weights[k, block, None])
        return gram
