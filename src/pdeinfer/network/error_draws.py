"""Random draws of the numerical errors that a small residual does not rule out.

An exact solution depends neither on the weights of the residuals nor on the regularisation. So both are
perturbed by smooth random functions g, and the change of the least-squares solution is a draw of its error.
"""

from collections.abc import Callable, Sequence

import numpy as np

from pdeinfer.network.frame import Frame
from pdeinfer.network.rows import Rows
from pdeinfer.network.tangent import Tangent

DRAWS = 16
_SD = 3.0  # of g. Only a part of it lies along any one error.
_LENGTH = 0.1  # over which g is correlated, as a share of each stretched coordinate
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
    tangent: Tangent, pull: Rows, solve: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Loads whose response is the part of g that the physics cannot see: [coefficients, draws].

    `pull` has the rows that hold each field in place, and `solve` inverts the normal matrix. If the pull's
    target moves by g, the solution follows by η²/(s² + η²) along a singular value s of J. The filter is
    applied twice, which leaves only the directions that the pull settles and the physics does not.
    """
    # The directions that matter are smooth, so a quarter of the points will do.
    pull = pull.subset(np.arange(0, len(pull.points), 4), factor=2.0)
    targets = [scale * _random_functions(tangent.frame, pull.points, rng) for scale in tangent.frame.scales]
    loads = np.zeros((len(tangent.shift), DRAWS))
    for field, block, _, gradient in tangent.rows(pull.formulas, pull.points):
        loads += gradient.T @ (pull.weights[field, block, None] ** 2 * targets[field][block])

    followed = solve(loads)
    loads = np.zeros_like(loads)
    for field, block, _, gradient in tangent.rows(pull.formulas, pull.points):
        loads += gradient.T @ (pull.weights[field, block, None] ** 2 * (gradient @ followed))
    return loads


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
