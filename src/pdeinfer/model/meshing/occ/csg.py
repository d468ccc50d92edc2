"""Constructive solid geometry as plain data, in coordinates that suit OpenCascade's absolute tolerances."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from pdeinfer.model.meshing.curved import CurvedMesh

RADIUS = 100.0  # of a ball about the origin that holds the shape
_ZERO = 1e-11  # of the largest coefficient


class Frame(NamedTuple):
    """A point at X in the scaled coordinates is at origin + scale X."""

    origin: np.ndarray
    scale: float

    @classmethod
    def around(cls, ranges: Sequence[tuple[float, float]]) -> Self:
        bounds = np.array(ranges, float)
        radius = np.linalg.norm(np.ptp(bounds, axis=1)) / 2
        # A power of two scales without rounding.
        return cls(bounds.mean(axis=1), float(2 ** np.ceil(np.log2(radius / RADIUS))))

    def scaled(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) / self.scale


class Quadric(NamedTuple):
    """The points where Σ squares[i] s[i]² + slopes[i] s[i] + constant < 0, with s = axes (X - centre).

    No axis has both a square and a slope, and at most one has a slope. Those with squares come first.
    """

    centre: np.ndarray
    axes: np.ndarray  # orthonormal rows
    squares: np.ndarray
    slopes: np.ndarray
    constant: float

    @classmethod
    def of_matrix(cls, matrix: np.ndarray) -> Self:
        """The principal axes of the form [X, 1] matrix [X, 1]."""
        form, linear, constant = matrix[:-1, :-1], 2 * matrix[-1, :-1], matrix[-1, -1]
        squares, vectors = np.linalg.eigh(form)
        order = np.argsort(-np.abs(squares), kind="stable")
        squares, axes = squares[order], vectors.T[order]
        size = max(np.abs(squares).max() * RADIUS**2, np.abs(linear).max() * RADIUS)
        squares[np.abs(squares) * RADIUS**2 <= _ZERO * size] = 0
        rank = np.count_nonzero(squares)

        centre = -(axes[:rank] @ linear / (2 * squares[:rank])) @ axes[:rank]
        constant = constant + linear @ centre / 2
        slopes = np.zeros(len(axes))
        remainder = axes[rank:] @ linear
        if np.linalg.norm(remainder) * RADIUS > _ZERO * size:
            rotation = np.linalg.qr(remainder[:, None], mode="complete").Q
            axes[rank:] = rotation.T @ axes[rank:]
            slopes[rank] = axes[rank] @ linear
            centre = centre - constant / slopes[rank] * axes[rank]
            constant = 0.0
        is_rounding = abs(constant) <= 1e-14 * abs(matrix[-1, -1])
        return cls(centre, axes, squares, slopes, 0.0 if is_rounding else float(constant))

    @property
    def is_constructible(self) -> bool:
        """Whether it is a conic, a cylinder over one, or an ellipsoid."""
        axes_in_use = np.count_nonzero(self.squares) + np.count_nonzero(self.slopes)
        return bool(axes_in_use <= 2 or np.all(self.squares > 0) or np.all(self.squares < 0))

    def complement(self) -> Self:
        return self._replace(squares=-self.squares, slopes=-self.slopes, constant=-self.constant)


class Intersection(NamedTuple):
    parts: tuple["Solid", ...]


class Union(NamedTuple):
    parts: tuple["Solid", ...]


Solid = Quadric | Intersection | Union


class Model(NamedTuple):
    """What is done to a shape before it is meshed."""

    frame: Frame
    millimetre: float  # of a STEP file, in the problem's coordinates
    holes: list[Solid]
    regions: list[Solid]


class Fineness(NamedTuple):
    """All but the first are Netgen's parameters."""

    size: float  # times the usual size of the largest cells
    curvaturesafety: float  # cells per radius of curvature
    grading: float
    closeedgefac: float | None  # cells across the gap between two edges


class FirstMesh(NamedTuple):
    mesh: CurvedMesh
    faces: np.ndarray  # the number of the shape's face or edge that each outer facet is on
    measure: float  # the shape's area or volume
