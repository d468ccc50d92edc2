"""Random draws of the numerical errors that a small residual does not rule out.

An exact solution depends neither on the weights of the residuals nor on the regularisation. So both are
perturbed by smooth random functions g, and the change of the least-squares solution is a draw of its error.
A load is a right-hand side of the normal equations.
"""

from collections.abc import Callable, Sequence

import numpy as np

from pdeinfer.backends.pinn.representation.rows import Rows
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.scales.frame import Frame

DRAWS = 16
_SD = 3.0  # of g. Only a part of it lies along any one error.
_CORRELATION_LENGTH = 0.1  # of g, as a fraction of each stretched coordinate
_FOURIER_FEATURES = 8  # in each g
# Under the ridge, a change as large as the fields leaves about this residual even if the physics allows it.
_LEAST_RESIDUAL = 1e-6


def weighting_loads(
    tangent: Tangent, groups: Sequence[Rows], step: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return Jᵀ(g r), as in a wild bootstrap, with the residual r that `step` leaves: [coefficients, draws].

    A solution that cannot meet every equation moves its error to where that costs least. A flow leaks mass
    through a thin layer, say, to relieve a singular corner. The residual is then small, but has one sign just
    where the fields are most sensitive. These loads give the response to weights that grow by exp(g).
    """
    loads = np.zeros((len(step), DRAWS))
    for rows in groups:
        perturbations = [_random_functions(tangent.frame, rows.points, rng) for _ in rows.formulas]
        for k, block, value, gradient in tangent.rows(rows.formulas, rows.points):
            residual = value + gradient @ step - rows.targets[k, block]
            weighted = rows.weights[k, block] ** 2 * np.nan_to_num(residual, posinf=0, neginf=0)
            loads += gradient.T @ (weighted[:, None] * perturbations[k][block])
    return loads


def regularisation_loads(
    tangent: Tangent,
    groups: Sequence[Rows],
    penalty: Rows,
    solve: Callable[[np.ndarray], np.ndarray],
    residual: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return loads whose response is the part of g that could hide in the `residual`: [coefficients, draws].

    `groups` are the rows of the physics, `penalty` those of the regularisation, and `solve` inverts the
    normal matrix. If the penalty's target moves by g, the solution follows by the Tikhonov filter factor
    η²/(s² + η²) along a singular value s of J. Applied twice, that filter leaves the directions that the
    penalty determines, and not the physics.
    """
    penalty = _thinned(penalty)
    scales = tangent.frame.scales
    targets = [scale * _random_functions(tangent.frame, penalty.points, rng) for scale in scales]
    loads = np.zeros((len(tangent.shift), DRAWS))
    for field, block, _, gradient in tangent.rows(penalty.formulas, penalty.points):
        loads += gradient.T @ (penalty.weights[field, block, None] ** 2 * targets[field][block])

    filtered_once = solve(loads)
    loads = np.zeros_like(loads)
    for field, block, _, gradient in tangent.rows(penalty.formulas, penalty.points):
        loads += gradient.T @ (penalty.weights[field, block, None] ** 2 * (gradient @ filtered_once))

    # A draw that would cause a larger residual than there is can only be present in proportion.
    draws = solve(loads)
    eta = np.linalg.norm(penalty.weights[0]) * scales[0]
    sizes = _norms(tangent, [penalty], draws) / eta
    caused_residuals = _norms(tangent, [_thinned(rows) for rows in groups], draws) - _LEAST_RESIDUAL * sizes
    return loads * (residual / np.maximum(caused_residuals, residual))


def _thinned(rows: Rows) -> Rows:
    """Keep a quarter of the points, with the same sum of squares for a smooth function."""
    chosen = np.arange(0, len(rows.points), 4)
    return rows.subset(chosen, np.sqrt(len(rows.points) / len(chosen)))


def _norms(tangent: Tangent, groups: Sequence[Rows], draws: np.ndarray) -> np.ndarray:
    """Return the norm of the change that each draw makes in the weighted rows."""
    squares = np.zeros(draws.shape[1])
    for rows in groups:
        for k, block, _, gradient in tangent.rows(rows.formulas, rows.points):
            changes = rows.weights[k, block, None] * (gradient @ draws)
            squares += np.sum(changes**2, axis=0)
    return np.sqrt(squares)


def typical_draw(draws: np.ndarray) -> np.ndarray:
    """Return the largest column, rescaled to the root mean square of all the columns' norms."""
    sizes = np.linalg.norm(draws, axis=0)
    largest = np.argmax(sizes)
    return draws[:, largest] * np.sqrt(np.mean(sizes**2)) / (sizes[largest] or 1)


def _random_functions(frame: Frame, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return draws of g, by random Fourier features of a squared exponential kernel: [points, draws]."""
    stretched = np.column_stack([axis.stretched(x)[0] for axis, x in zip(frame.axes, points.T, strict=True)])
    frequencies = rng.standard_normal((len(frame.axes), DRAWS * _FOURIER_FEATURES)) / _CORRELATION_LENGTH
    phases = rng.uniform(0, 2 * np.pi, DRAWS * _FOURIER_FEATURES)
    # Single precision is ample here, and its cosine is many times quicker.
    features = np.cos(stretched @ frequencies + phases, dtype=np.float32)
    sums = features.reshape(len(points), DRAWS, _FOURIER_FEATURES).sum(axis=2)
    return _SD * np.sqrt(2 / _FOURIER_FEATURES) * sums
