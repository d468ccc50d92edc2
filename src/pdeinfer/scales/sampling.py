"""Points spread evenly over the domain, a boundary or the interfaces, in a frame's coordinates."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pdeinfer.model import Face, Interfaces, Place
from pdeinfer.model.geometry.boundaries import Patch
from pdeinfer.numerics.points import kronecker
from pdeinfer.scales.axis import Axis
from pdeinfer.scales.frame import Frame
from pdeinfer.scales.pole import Pole

# The weight of Chebyshev spacing against even spacing. It crowds points toward the faces, where errors would
# otherwise be largest.
_CHEBYSHEV_WEIGHT = 0.6
_FRACTION_AROUND_HOLES = 0.3
# Rejection sampling estimates its acceptance rate from these multiples of the wanted points, in turn.
_PILOT_MULTIPLES = (1, 8, 2000)
_OVERSAMPLING = 1.2
_SPARE_POINTS = 8
_MAX_MULTIPLE = 3000


def uniform(frame: Frame, count: int, rng: np.random.Generator, place: Place = None) -> np.ndarray:
    """Return points that are uniform over the domain, or over a face."""
    if not (place is None or isinstance(place, Face)):
        return spread(frame, place, count, rng)
    return _in_domain(frame, count, partial(_uniform_in_box, frame, place, rng))


def quadrature(
    frame: Frame, count: int, rng: np.random.Generator, place: Place
) -> tuple[np.ndarray, np.ndarray]:
    """Return points that resolve thin layers, and the weights of a mean over the domain or a face.

    This is quasi-Monte Carlo importance sampling, uniform in the stretched coordinates.
    """
    if not (place is None or isinstance(place, Face)):
        points = spread(frame, place, count, rng)
        return points, np.full(len(points), 1 / len(points))
    free = [(index, axis) for index, axis in enumerate(frame.axes) if place is None or index != place.axis]

    def stretched(number: int) -> np.ndarray:
        points = _uniform_in_box(frame, place, rng, number)
        for index, axis in free:
            points[:, index] = axis.position(axis.distance(points[:, index], 0))
        return points

    points = _in_domain(frame, count, stretched)
    weights = np.ones(len(points))
    for index, axis in free:
        weights /= axis.stretched(points[:, index], 1)[1]
    return points, weights / weights.sum()


def lattice(frame: Frame, count: int) -> np.ndarray:
    """Return about `count` points on a grid spaced as in `spread`. Its sums are far closer to integrals."""
    per_axis = math.ceil(count ** (1 / len(frame.axes)))
    lines = [line(axis, per_axis) for axis in frame.axes]
    points = np.column_stack([x.ravel() for x in np.meshgrid(*lines)])
    return points[frame.domain.contains(points)] if frame.domain else points


def line(axis: Axis, count: int) -> np.ndarray:
    """Return the midpoints of `count` cells along an axis, spaced as in `spread`."""
    return _positions(axis, (np.arange(count) + 0.5) / count)


def spread(frame: Frame, place: Place, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return points that are even in the stretched coordinates, and denser near faces and holes.

    A face of a problem with one coordinate is a single point.
    """
    on_place = partial(_on_place, frame, place, rng)
    if place is not None or not frame.poles:
        return _in_domain(frame, count, on_place, place)
    per_pole = math.ceil(_FRACTION_AROUND_HOLES * count / len(frame.poles))
    parts = [_in_domain(frame, per_pole, partial(_around_pole, frame, pole, rng)) for pole in frame.poles]
    remaining = max(count - per_pole * len(parts), 1)
    parts.append(_in_domain(frame, remaining, on_place))
    return np.vstack(parts)


def _in_domain(
    frame: Frame, count: int, propose: Callable[[int], np.ndarray], place: Place = None
) -> np.ndarray:
    """Return about `count` proposed points that are in the domain, by rejection sampling."""
    points = propose(count)
    if frame.domain is None or isinstance(place, Patch):
        return points
    # A hole cannot cover its own rim.
    domain = frame.domain.with_holes(hole for hole in frame.domain.holes if hole is not place)
    if domain.is_box:
        return points
    for multiple in _PILOT_MULTIPLES:
        pilot_count = multiple * count
        pilot = points if pilot_count == count else propose(pilot_count)
        acceptance_rate = domain.contains(pilot).mean()
        if not acceptance_rate:
            continue
        needed = count / acceptance_rate * _OVERSAMPLING + _SPARE_POINTS
        points = propose(math.ceil(min(needed, _MAX_MULTIPLE * count)))
        is_inside = domain.contains(points)
        if is_inside.any():
            return points[is_inside][:count]
    return points


def _uniform_in_box(frame: Frame, face: Face | None, rng: np.random.Generator, count: int) -> np.ndarray:
    cube = kronecker(count, len(frame.axes), rng)
    if face is not None:
        cube[:, face.axis] = face.side
    return [axis.low for axis in frame.axes] + cube * [axis.span for axis in frame.axes]


def _positions(axis: Axis, fractions: np.ndarray) -> np.ndarray:
    """Map numbers from 0 to 1 onto an axis, crowding them toward its ends and into its layers."""
    weight = 0 if axis.periodic else _CHEBYSHEV_WEIGHT
    chebyshev = np.sin(np.pi / 2 * fractions) ** 2
    return axis.position(fractions + weight * (chebyshev - fractions))


def _on_place(frame: Frame, place: Place, rng: np.random.Generator, count: int) -> np.ndarray:
    """Return points on a place, or in the whole box, whether or not the domain contains them."""
    fixed, choices = _fixed_coordinates(frame, place, rng)
    free = [index for index in range(len(frame.axes)) if index not in fixed]
    size = len(choices) if not free and isinstance(place, Face | Interfaces) else count
    points = np.empty((size, len(frame.axes)))
    # Each choice gets an equal run of the points.
    points[:, fixed] = choices[np.arange(size) * min(len(choices), size) // size]
    for index, fractions in zip(free, kronecker(count, len(free), rng).T, strict=True):
        points[:, index] = _positions(frame.axes[index], fractions)
    return points


def _fixed_coordinates(frame: Frame, place: Place, rng: np.random.Generator) -> tuple[list[int], np.ndarray]:
    """Return the axes that a place fixes, and the values that they can take there: [choices, those axes]."""
    if place is None:
        return [], np.empty((1, 0))
    if isinstance(place, Face):
        return [place.axis], np.array([[frame.axes[place.axis].end(place.side)]])
    if isinstance(place, Interfaces):
        return [place.axis], np.c_[list(frame.axes[place.axis].cuts)]
    assert frame.domain
    return frame.domain.positions_on(place, rng)


def _around_pole(frame: Frame, pole: Pole, rng: np.random.Generator, count: int) -> np.ndarray:
    """Return points whose distance from a pole is log-uniform. Points anywhere make up for any shortfall."""
    dimension = len(pole.axes)
    # A pole in a corner of the box keeps only one proposal in 2**dimension.
    points = _on_place(frame, None, rng, 2**dimension * count)
    low, high = np.transpose([(frame.axes[index].low, frame.axes[index].high) for index in pole.axes])
    max_distance = max(np.min((high - low) / pole.radii) / 2, 2)
    directions = rng.standard_normal((len(points), dimension))
    distances = max_distance ** kronecker(len(points), 1, rng)
    offsets = directions * (distances / np.linalg.norm(directions, axis=1, keepdims=True))
    proposals = pole.centre + offsets * pole.radii
    is_in_box = np.all((low <= proposals) & (proposals <= high), axis=1)
    points[np.ix_(is_in_box, pole.axes)] = proposals[is_in_box]
    accepted_first = np.argsort(~is_in_box, kind="stable")
    return points[accepted_first[:count]]
