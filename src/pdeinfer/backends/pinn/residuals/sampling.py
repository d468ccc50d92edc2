"""Points spread evenly over the domain, a face, the seams or the rim of a hole."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pdeinfer.backends.pinn.representation.axis import Axis
from pdeinfer.backends.pinn.representation.frame import Frame
from pdeinfer.backends.pinn.representation.pole import Pole
from pdeinfer.model import Face, Place
from pdeinfer.model.holes import Hole, are_open

# The share of the spacing that crowds toward the faces, where errors would otherwise be largest.
_CROWDING = 0.6
_AROUND_HOLES = 0.3  # the share of the points that crowds there


def kronecker(count: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """A randomly shifted Kronecker sequence, on the powers of the generalised golden ratio."""
    ratio = 2.0
    for _ in range(40):
        ratio = (1 + ratio) ** (1 / (dimension + 1))
    return (rng.random(dimension) + np.arange(count)[:, None] / ratio ** np.arange(1, dimension + 1)) % 1


def uniform(frame: Frame, count: int, rng: np.random.Generator, place: Place = None) -> np.ndarray:
    """Points with an equal share each of the domain, or of a face."""
    if not (place is None or isinstance(place, Face)):
        return spread(frame, place, count, rng)
    return _open(frame, count, lambda number: _even(frame, number, rng, place))


def _even(frame: Frame, count: int, rng: np.random.Generator, face: Face | None) -> np.ndarray:
    cube = kronecker(count, len(frame.axes), rng)
    if face is not None:
        cube[:, face.axis] = face.side
    return [axis.low for axis in frame.axes] + cube * [axis.span for axis in frame.axes]


def _open(frame: Frame, count: int, make: Callable[[int], np.ndarray], besides: Place = None) -> np.ndarray:
    """About `count` of the points that `make` gives, in no hole."""
    holes, points = [hole for hole in frame.holes if hole is not besides], make(count)
    for number in (count, 8 * count, 2000 * count) if holes else ():
        if share := are_open(holes, points if number == count else make(number)).mean():
            points = make(math.ceil(min(count / share * 1.2 + 8, 3000 * count)))
            if (is_open := are_open(holes, points)).any():
                return points[is_open][:count]
    return points


def quadrature(
    frame: Frame, count: int, rng: np.random.Generator, place: Place
) -> tuple[np.ndarray, np.ndarray]:
    """Points that resolve thin layers, and the weights of a mean over the domain or a face."""
    if not (place is None or isinstance(place, Face)):
        points = spread(frame, place, count, rng)
        return points, np.full(len(points), 1 / len(points))
    free = [(index, axis) for index, axis in enumerate(frame.axes) if place is None or index != place.axis]

    def stretched(number: int) -> np.ndarray:
        points = _even(frame, number, rng, place)
        for index, axis in free:
            points[:, index] = axis.position(axis.distance(points[:, index], 0))
        return points

    points = _open(frame, count, stretched)
    weights = np.ones(len(points))
    for index, axis in free:
        weights /= axis.stretched(points[:, index], 1)[1]
    return points, weights / weights.sum()


def lattice(frame: Frame, count: int) -> np.ndarray:
    """About `count` points on a grid that is spaced as `spread` is. Its sums are far closer to integrals."""
    side = math.ceil(count ** (1 / len(frame.axes)))
    points = np.column_stack([x.ravel() for x in np.meshgrid(*(line(axis, side) for axis in frame.axes))])
    return points[are_open(frame.holes, points)]


def line(axis: Axis, count: int) -> np.ndarray:
    return _placed(axis, (np.arange(count) + 0.5) / count)


def _placed(axis: Axis, share: np.ndarray) -> np.ndarray:
    crowding = 0 if axis.periodic else _CROWDING
    return axis.position(share + crowding * (np.sin(np.pi / 2 * share) ** 2 - share))


def spread(frame: Frame, place: Place, count: int, rng: np.random.Generator) -> np.ndarray:
    """Points that are even in the stretched coordinates. A face of one coordinate is a single point."""
    if place is not None or not frame.poles:
        return _open(frame, count, lambda number: _on(frame, place, number, rng), place)
    each = math.ceil(_AROUND_HOLES * count / len(frame.poles))
    parts = [_open(frame, each, partial(_around, frame, pole, rng)) for pole in frame.poles]
    rest = max(count - each * len(parts), 1)
    return np.vstack([*parts, _open(frame, rest, lambda number: _on(frame, None, number, rng))])


def _on(frame: Frame, place: Place, count: int, rng: np.random.Generator) -> np.ndarray:
    if isinstance(place, Hole):
        fixed, choices = place.axes, rng.permutation(place.rim)[:, place.axes]
    elif place is None:
        fixed, choices = [], np.empty((1, 0))
    else:
        axis = frame.axes[place.axis]
        fixed, choices = (
            [place.axis],
            np.c_[[axis.end(place.side)] if isinstance(place, Face) else list(axis.cuts)],
        )
    free = [index for index in range(len(frame.axes)) if index not in fixed]
    points = np.empty((count if free or isinstance(place, Hole) else len(choices), len(frame.axes)))
    points[:, fixed] = choices[np.arange(len(points)) * min(len(choices), len(points)) // len(points)]
    for index, share in zip(free, kronecker(count, len(free), rng).T, strict=True):
        points[:, index] = _placed(frame.axes[index], share)
    return points


def _around(frame: Frame, pole: Pole, rng: np.random.Generator, count: int) -> np.ndarray:
    """Even in the logarithm of the distance. A point beyond the box is left where `_on` put it."""
    points, size = _on(frame, None, 2 ** len(pole.axes) * count, rng), len(pole.axes)
    low, high = np.transpose([(frame.axes[index].low, frame.axes[index].high) for index in pole.axes])
    reach, ways = max(np.min((high - low) / pole.radii) / 2, 2), rng.standard_normal((len(points), size))
    ways *= reach ** kronecker(len(points), 1, rng) / np.linalg.norm(ways, axis=1, keepdims=True)
    places = pole.centre + ways * pole.radii
    is_within = np.all((low <= places) & (places <= high), axis=1)
    points[np.ix_(is_within, pole.axes)] = places[is_within]
    return points[np.argsort(~is_within, kind="stable")[:count]]
