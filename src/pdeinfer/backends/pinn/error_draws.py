"""Random draws of the numerical errors that a small residual does not rule out.

An exact solution depends neither on the weights of the residuals nor on the regularisation. So both are
perturbed by smooth random functions g, and the change of the least-squares solution is a draw of its error.
"""

from collections.abc import Callable, Sequence

import numpy as np

from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.rows import Rows
from pdeinfer.backends.pinn.representation.tangent import Tangent

DRAWS = 16
_SD = 3.0  # of g. Only a part of it lies along any one error.
_LENGTH = 0.1  # over which g is correlated, as a share of each stretched coordinate
# Under the ridge, a change as large as the fields leaves about this residual even if the physics allows it.
_LEAST_RESIDUAL = 1e-6
_WAVES = 8  # in each g


def weighting_loads(
    tangent: Tangent, groups: Sequence[Rows], step: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Jᵀ(g r), as in a wild bootstrap, where r is the residual that `step` leaves: [coefficients, draws].

    A solution that cannot meet every equation moves its error to where that costs least. A flow leaks mass
    through a thin layer, say, to relieve a singular corner. The residual is then small, but has one sign just
    where the fields are most sensitive. These loads give the response to weights that grow by exp(g).
    """
    loads = np.zeros((len(step), DRAWS))
    for rows in groups:
        changes = [_random_functions(tangent.frame, rows.points, rng) for _ in rows.formulas]
        for k, block, value, gradient in tangent.rows(rows.formulas, rows.points):
            residual = value + gradient @ step - rows.targets[k, block]
            weighted = rows.weights[k, block] ** 2 * np.nan_to_num(residual, posinf=0, neginf=0)
            loads += gradient.T @ (weighted[:, None] * changes[k][block])
    return loads


def regularisation_loads(
    tangent: Tangent,
    groups: Sequence[Rows],
    pull: Rows,
    solve: Callable[[np.ndarray], np.ndarray],
    residual: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Loads whose response is the part of g that could hide in the `residual`: [coefficients, draws].

    `groups` are the rows of the physics, `pull` those that hold each field in place, and `solve` inverts the
    normal matrix. If the pull's target moves by g, the solution follows by η²/(s² + η²) along a singular
    value s of J. Applied twice, that filter leaves the directions that the pull settles, and not the physics.
    """
    pull, scales = _thinned(pull), tangent.frame.scales
    targets = [scale * _random_functions(tangent.frame, pull.points, rng) for scale in scales]
    loads = np.zeros((len(tangent.shift), DRAWS))
    for field, block, _, gradient in tangent.rows(pull.formulas, pull.points):
        loads += gradient.T @ (pull.weights[field, block, None] ** 2 * targets[field][block])

    followed = solve(loads)
    loads = np.zeros_like(loads)
    for field, block, _, gradient in tangent.rows(pull.formulas, pull.points):
        loads += gradient.T @ (pull.weights[field, block, None] ** 2 * (gradient @ followed))

    # A draw that would cause a larger residual than there is can only be present in proportion.
    draws = solve(loads)
    strength = np.linalg.norm(pull.weights[0]) * scales[0]
    sizes = _norms(tangent, [pull], draws) / strength
    caused = _norms(tangent, [_thinned(rows) for rows in groups], draws) - _LEAST_RESIDUAL * sizes
    return loads * (residual / np.maximum(caused, residual))


def _thinned(rows: Rows) -> Rows:
    """A quarter of the points, with the same sum of squares for a smooth function."""
    chosen = np.arange(0, len(rows.points), 4)
    return rows.subset(chosen, np.sqrt(len(rows.points) / len(chosen)))


def _norms(tangent: Tangent, groups: Sequence[Rows], draws: np.ndarray) -> np.ndarray:
    """Of the change that each draw makes in the weighted rows."""
    squares = np.zeros(draws.shape[1])
    for rows in groups:
        for k, block, _, gradient in tangent.rows(rows.formulas, rows.points):
            squares += np.sum((rows.weights[k, block, None] * (gradient @ draws)) ** 2, axis=0)
    return np.sqrt(squares)


def typical_draw(draws: np.ndarray) -> np.ndarray:
    """The shape of the largest column, at the root mean square size of all."""
    sizes = np.linalg.norm(draws, axis=0)
    largest = np.argmax(sizes)
    return draws[:, largest] * np.sqrt(np.mean(sizes**2)) / (sizes[largest] or 1)


def _random_functions(frame: Frame, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws of g by random Fourier features: [points, draws]."""
    stretched = np.column_stack([axis.stretched(x)[0] for axis, x in zip(frame.axes, points.T, strict=True)])
    frequencies = rng.standard_normal((len(frame.axes), DRAWS * _WAVES)) / _LENGTH
    phases = rng.uniform(0, 2 * np.pi, DRAWS * _WAVES)
    # Single precision is ample here, and its cosine is many times quicker.
    waves = np.cos(stretched @ frequencies + phases, dtype=np.float32)
    return _SD * np.sqrt(2 / _WAVES) * waves.reshape(len(points), DRAWS, _WAVES).sum(axis=2)
