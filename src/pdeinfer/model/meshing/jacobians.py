"""The Jacobians of curved cells, and the bending of inner edges that makes them positive."""

from functools import cache

import numpy as np

from pdeinfer.model.mesh import simplex
from pdeinfer.model.meshing.topology import edges, local_faces

_ITERATIONS = 60


def volumes(positions: np.ndarray) -> np.ndarray:
    """The Jacobian determinants of the straight cells, given at least the vertices of each."""
    sides = positions[:, 1 : positions.shape[2] + 1] - positions[:, :1]
    return np.linalg.det(sides)


def determinants(positions: np.ndarray) -> np.ndarray:
    """The Jacobian determinants of curved cells on a lattice: [cells, points]."""
    columns = _columns(positions)
    return np.einsum("cpx,cpx->cp", columns[0], _cofactors(columns, 0))


def least_jacobians(positions: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The least of each cell's determinants over its scale. It is negative if the cell folds."""
    return np.min(determinants(positions) / scales[:, None], axis=1)


def untangled(
    positions: np.ndarray, simplices: np.ndarray, freedom: np.ndarray, scales: np.ndarray, goals: np.ndarray
) -> np.ndarray:
    """Bend edges until each cell's least Jacobian meets its goal.

    `freedom` is [cells, edges of a cell, dimension, dimension], and projects onto the ways that each may go.
    Each edge gains a parabola. L-BFGS minimises the squared shortfall, as in Toulorge and others (2013).
    """
    from scipy.optimize import minimize

    count, dimension = positions.shape[1:]
    degree = simplex.degree_of(dimension, count)
    weights = simplex.lattice(dimension, degree) / degree
    bubbles = 4 * weights[:, local_faces(dimension + 1, 2)].prod(axis=2)
    bubble_slopes = _basis_derivatives(dimension, count) @ bubbles
    ends, numbers = edges(simplices)
    # Each edge moves in units of the least height of its cells.
    widths = np.ptp(positions, axis=1).max(axis=1)
    units = np.full(len(ends), np.inf)
    np.minimum.at(units, numbers, (np.abs(scales) / widths ** (dimension - 1))[:, None])
    factors = freedom * units[numbers][..., None, None]

    def bent(bends: np.ndarray) -> np.ndarray:
        return positions + bubbles @ np.einsum(
            "cexy,cey->cex", factors, bends.reshape(-1, dimension)[numbers]
        )

    def shortfall(bends: np.ndarray) -> tuple[float, np.ndarray]:
        columns = _columns(bent(bends))
        cofactors = np.array([_cofactors(columns, axis) for axis in range(dimension)]) / scales[:, None, None]
        gaps = np.minimum(np.sum(columns[0] * cofactors[0], axis=2) - goals[:, None], 0)
        by_cell = np.sum(bubble_slopes.mT[:, None] @ (gaps[..., None] * cofactors), axis=0)
        gradient = np.zeros((len(ends), dimension))
        np.add.at(gradient, numbers, np.einsum("cexy,cex->cey", factors, by_cell))
        return np.sum(gaps**2) / 2, gradient.ravel()

    start = np.zeros(len(ends) * dimension)
    return bent(minimize(shortfall, start, jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}).x)


def _columns(positions: np.ndarray) -> np.ndarray:
    """Those of the Jacobian matrices: [columns, cells, points, dimension]."""
    count, dimension = positions.shape[1:]
    return _basis_derivatives(dimension, count)[:, None] @ (positions - positions[:, :1])


def _cofactors(columns: np.ndarray, axis: int) -> np.ndarray:
    """The derivative of the determinant by one column."""
    if len(columns) == 2:
        return columns[1 - axis][..., ::-1] * ((1, -1) if axis == 0 else (-1, 1))
    return np.cross(columns[(axis + 1) % 3], columns[(axis + 2) % 3])


@cache
def _basis_derivatives(dimension: int, count: int) -> np.ndarray:
    """[axes, points, nodes]. The points stop short of the sides, since at a cusp the Jacobian is 0."""
    degree = simplex.degree_of(dimension, count)
    points = 0.99 * simplex.nodes(dimension, degree + 2) + 0.01 / (dimension + 1)
    return np.array([simplex.basis(degree, points, (axis,)) for axis in range(dimension)])
