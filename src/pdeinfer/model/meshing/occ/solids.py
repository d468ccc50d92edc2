"""OpenCascade's shapes for constructive solid geometry: faces in the plane, and solids in space."""

import operator
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from netgen import occ

from pdeinfer.model.meshing.occ.csg import RADIUS, Intersection, Quadric, Solid, Union

_REACH = 1.5 * RADIUS  # unbounded sets are cut off beyond it
_ROUND = 1e-10  # the relative difference of semi-axes that count as equal


class PointSet(NamedTuple):
    """A bounded shape or its complement. The shape None is empty."""

    shape: Any
    is_complement: bool = False

    def complement(self) -> "PointSet":
        return PointSet(self.shape, not self.is_complement)


def point_set(solid: Solid) -> PointSet:
    match solid:
        case Intersection(parts):
            return intersection([point_set(part) for part in parts])
        case Union(parts):
            return intersection([point_set(part).complement() for part in parts]).complement()
    return _quadric(solid)


def intersection(sets: list[PointSet]) -> PointSet:
    kept = [shape for shape, is_complement in sets if not is_complement]
    removed = [shape for shape, is_complement in sets if is_complement and shape is not None]
    if not kept:
        return PointSet(reduce(operator.add, removed) if removed else None, is_complement=True)
    steps = [(operator.mul, other) for other in kept[1:]] + [
        (operator.sub, other) for other in _batches(removed)
    ]
    shape = kept[0]
    for operation, other in steps:
        if shape is None or other is None:
            return PointSet(None)
        shape = operation(shape, other)
        shape = shape if len(shape.faces) else None
    return PointSet(shape)


def polygon(corners: np.ndarray) -> Any:
    x, y = corners.T
    is_clockwise = x @ np.roll(y, -1) < y @ np.roll(x, -1)
    points = [_point(corner) for corner in (corners[::-1] if is_clockwise else corners)]
    sides = [occ.Segment(start, end) for start, end in zip(points, [*points[1:], points[0]], strict=True)]
    return occ.Face(occ.Wire(sides))


def cuboid(low: np.ndarray, high: np.ndarray) -> Any:
    if len(low) == 3:
        return occ.Box(_point(low), _point(high))
    return polygon(np.array([low, (high[0], low[1]), high, (low[0], high[1])]))


def _batches(shapes: list[Any]) -> list[Any]:
    """Compounds of shapes that lie apart, since one boolean operation is much faster than many."""
    boxes = np.array([[(p.x, p.y, p.z) for p in shape.bounding_box] for shape in shapes])
    batches: list[list[int]] = []
    for index, (low, high) in enumerate(boxes):
        is_apart = np.any((boxes[:, 0] > high) | (boxes[:, 1] < low), axis=1)
        batch = next((batch for batch in batches if is_apart[batch].all()), [])
        if not batch:
            batches.append(batch)
        batch.append(index)
    return [occ.Compound([shapes[index] for index in batch]) for batch in batches]


def _quadric(quadric: Quadric) -> PointSet:
    centre, axes, squares, slopes, constant = quadric
    if squares[0] < 0:
        return _quadric(quadric.complement()).complement()
    is_semidefinite = squares.min() >= 0 and not slopes.any()
    if is_semidefinite and constant >= 0:
        return PointSet(None)
    if not squares.any() and not slopes.any():
        return PointSet(None, is_complement=True)
    if np.count_nonzero(squares) == 3:
        return PointSet(_ellipsoid(centre, axes, np.sqrt(-constant / squares)))

    # The section in the plane of the first two axes, which passes by the shape at a distance.
    normal = np.cross(*_in_space(axes[:2]))
    base = _in_space(centre) - (_REACH * normal if len(centre) == 3 else 0)
    plane = _Plane(base, _in_space(axes[:2]), float(_REACH + np.linalg.norm(centre)))
    section = _conic(plane, squares[:2], slopes[:2], constant)
    if len(centre) == 2:
        return section
    prisms = [occ.Prism(face, occ.Vec(*(2 * _REACH * normal))) for face in section.shape.faces]
    return PointSet(reduce(operator.add, prisms), section.is_complement)


class _Plane(NamedTuple):
    origin: np.ndarray
    axes: np.ndarray
    reach: float  # from the origin to beyond the shape

    def points(self, coordinates: Any) -> list[Any]:
        return [_point(point) for point in self.origin + np.asarray(coordinates) @ self.axes]

    def face(self, corners: Any, *curves: Any) -> Any:
        """The face inside the path through the corners. A curve closes it, or else a straight side."""
        points = self.points(corners if curves else [*corners, corners[0]])
        sides = [occ.Segment(start, end) for start, end in pairwise(points)]
        return occ.Face(occ.Wire([*curves, *sides]))

    def arc(self, poles: np.ndarray, weight: float) -> Any:
        """The face between a rational quadratic Bézier curve and its chord."""
        row = self.origin + poles @ self.axes
        # Netgen offers weights for surfaces only, so the curve is taken from the rim of one.
        sheet = np.stack([row, row + np.cross(*self.axes)], axis=1)
        rim = occ.BezierSurface(sheet, np.repeat([[1.0], [weight], [1.0]], 2, axis=1)).edges
        in_plane = min(rim, key=lambda edge: np.cross(*self.axes) @ tuple(edge.center))
        return self.face(poles[[2, 0]], in_plane)


def _conic(plane: _Plane, squares: np.ndarray, slopes: np.ndarray, constant: float) -> PointSet:
    """The set a s² + b t² + p s + q t + constant < 0, where a ≥ 0."""
    (a, b), (p, q), reach = squares, slopes, plane.reach
    if p:
        far = -np.sign(p) * reach
        return PointSet(plane.face([(0, -_REACH), (far, -_REACH), (far, _REACH), (0, _REACH)]))
    if q:
        # The chord lies beyond the shape, and so do the ends of the parabola.
        depth = -np.sign(q) * reach
        width = np.sqrt(-q * depth / a)
        return PointSet(plane.arc(np.array([(-width, depth), (0, -depth), (width, depth)]), 1.0))
    if b == 0:
        width = np.sqrt(-constant / a)
        return PointSet(plane.face([(-width, -reach), (width, -reach), (width, reach), (-width, reach)]))
    if b > 0:
        return PointSet(_ellipse(plane, np.sqrt(-constant / squares)))
    if constant < 0:
        turned = plane._replace(axes=plane.axes[::-1])
        return _conic(turned, -squares[::-1], slopes, -constant).complement()
    return PointSet(occ.Compound([_branch(plane, a, -b, constant, sign) for sign in (1, -1)]))


def _branch(plane: _Plane, a: float, b: float, constant: float, sign: int) -> Any:
    """The inside of one branch of the hyperbola b t² - a s² = constant, or the wedge that it tends to."""
    vertex = np.sqrt(constant / b)
    depth = plane.reach + vertex
    width = np.sqrt((b * depth**2 - constant) / a)
    poles = sign * np.array([(-width, depth), (0, vertex**2 / depth), (width, depth)])
    return plane.arc(poles, depth / vertex) if constant else plane.face(poles)


def _ellipse(plane: _Plane, radii: np.ndarray) -> Any:
    """The second radius is the larger."""
    normal = np.cross(*plane.axes)
    sketch = occ.WorkPlane(occ.Axes(_point(plane.origin), occ.Dir(*normal), occ.Dir(*plane.axes[1])))
    is_circle = np.ptp(radii) <= _ROUND * radii[0]
    outline = sketch.Circle(0, 0, radii[0]) if is_circle else sketch.Ellipse(radii[1], radii[0])
    return outline.Face()


def _ellipsoid(centre: np.ndarray, axes: np.ndarray, radii: np.ndarray) -> Any:
    if np.ptp(radii) <= _ROUND * radii[0]:
        return occ.Sphere(_point(centre), radii[0])
    stretch = axes.T * radii * np.sign(np.linalg.det(axes))
    return occ.gp_GTrsf(stretch.ravel().tolist(), centre.tolist())(occ.Sphere(occ.Pnt(0, 0, 0), 1))


def _in_space(vectors: np.ndarray) -> np.ndarray:
    padding = np.zeros((*vectors.shape[:-1], 3 - vectors.shape[-1]))
    return np.concatenate([vectors, padding], axis=-1)


def _point(position: np.ndarray) -> Any:
    return occ.Pnt(*_in_space(position))
