"""Points spread evenly over the domain or a face."""

import math

import numpy as np

from pdeinfer.network.axis import Axis
from pdeinfer.network.frame import Frame
from pdeinfer.problem import Face

# The share of the spacing that crowds toward the faces, where errors would otherwise be largest.
_CROWDING = 0.6


def kronecker(count: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """A randomly shifted Kronecker sequence, on the powers of the generalised golden ratio."""
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    return (rng.random(dimension) + np.arange(count)[:, None] / ratio ** np.arange(1, dimension + 1)) % 1


def uniform(frame: Frame, count: int, rng: np.random.Generator, face: Face | None = None) -> np.ndarray:
    """Points with an equal share each of the domain, or of a face."""
    cube = kronecker(count, len(frame.axes), rng)
    if face is not None:
        cube[:, face.axis] = face.side
    return [axis.low for axis in frame.axes] + cube * [axis.span for axis in frame.axes]


def quadrature(
    frame: Frame, count: int, rng: np.random.Generator, face: Face | None
) -> tuple[np.ndarray, np.ndarray]:
    """Points that resolve thin layers, and the weights of a mean over the domain or a face."""
    points, weights = uniform(frame, count, rng, face), np.ones(count)
    for index, axis in enumerate(frame.axes):
        if face is None or index != face.axis:
            points[:, index] = axis.position(axis.distance(points[:, index], 0))
            weights /= axis.stretched(points[:, index], 1)[1]
    return points, weights / weights.sum()


def lattice(frame: Frame, count: int) -> np.ndarray:
    """About `count` points on a grid that is spaced as `spread` is. Its sums are far closer to integrals."""
    side = math.ceil(count ** (1 / len(frame.axes)))
    return np.column_stack([x.ravel() for x in np.meshgrid(*(line(axis, side) for axis in frame.axes))])


def line(axis: Axis, count: int) -> np.ndarray:
    return _placed(axis, (np.arange(count) + 0.5) / count)


def _placed(axis: Axis, share: np.ndarray) -> np.ndarray:
    crowding = 0 if axis.periodic else _CROWDING
    return axis.position(share + crowding * (np.sin(np.pi / 2 * share) ** 2 - share))


def spread(frame: Frame, face: Face | None, count: int, rng: np.random.Generator) -> np.ndarray:
    """Points that are even in the stretched coordinates. A face of one coordinate is a single point."""
    free = [index for index in range(len(frame.axes)) if face is None or index != face.axis]
    points = np.empty((count if free else 1, len(frame.axes)))
    if face is not None:
        points[:, face.axis] = frame.axes[face.axis].end(face.side)
    for index, share in zip(free, kronecker(count, len(free), rng).T, strict=True):
        points[:, index] = _placed(frame.axes[index], share)
    return points
