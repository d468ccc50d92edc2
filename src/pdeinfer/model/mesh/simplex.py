"""Lagrange polynomials and Gauss quadrature on the reference simplex.

Vertex 0 is the origin, and vertex k is the kth unit vector. Side k is the facet opposite vertex k.
"""

import itertools
import math
from functools import cache

import numpy as np


@cache
def lattice(dimension: int, degree: int) -> np.ndarray:
    """The equispaced nodes, as barycentric coordinates times the degree: [nodes, vertices].

    The vertices come first, in their order. Saved results rely on the order of the rest.
    """
    indices = itertools.product(range(degree, -1, -1), repeat=dimension + 1)
    on_simplex = [index for index in indices if sum(index) == degree]
    return np.array(sorted(on_simplex, key=lambda index: max(index) < degree))


def nodes(dimension: int, degree: int) -> np.ndarray:
    """The reference coordinates of the nodes: [nodes, dimension]."""
    return lattice(dimension, degree)[:, 1:] / degree


def node_count(dimension: int, degree: int) -> int:
    return math.comb(degree + dimension, dimension)


def degree_of(dimension: int, count: int) -> int:
    """The inverse of `node_count`. Raises `ValueError` if no degree has that many nodes."""
    return [node_count(dimension, degree) for degree in range(count)].index(count)


def barycentric(reference: np.ndarray) -> np.ndarray:
    """The barycentric coordinates of points, along the last axis."""
    return np.concatenate([1 - reference.sum(axis=-1, keepdims=True), reference], axis=-1)


def basis(degree: int, reference: np.ndarray, axes: tuple[int, ...] = ()) -> np.ndarray:
    """Each Lagrange polynomial, differentiated along these axes in turn: [..., nodes]."""
    dimension = reference.shape[-1]
    return _monomials(degree, reference, axes) @ _inverse_vandermonde(dimension, degree)


def _monomials(degree: int, reference: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    dimension = reference.shape[-1]
    exponents = lattice(dimension, degree)[:, 1:].copy()
    product = np.ones(len(exponents))
    for axis in axes:
        product = product * exponents[:, axis]
        exponents[:, axis] = np.maximum(exponents[:, axis] - 1, 0)
    for axis in range(dimension):
        powers = np.polynomial.polynomial.polyvander(reference[..., axis], degree)
        product = product * powers[..., exponents[:, axis]]
    return product


@cache
def _inverse_vandermonde(dimension: int, degree: int) -> np.ndarray:
    return np.linalg.inv(_monomials(degree, nodes(dimension, degree), ()))


@cache
def gauss_rule(dimension: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Stroud's conical product rule, with `count` points along each axis. It has degree 2 count - 1."""
    from scipy.special import roots_jacobi

    points, weights = np.zeros((1, 0)), np.ones(1)
    for power in range(dimension):
        roots, root_weights = roots_jacobi(count, power, 0)
        heights = np.repeat((roots + 1) / 2, len(points))[:, None]
        points = np.hstack([np.tile(points, (count, 1)) * (1 - heights), heights])
        weights = np.outer(root_weights / 2 ** (power + 1), weights).ravel()
    return points, weights


def on_sides(reference: np.ndarray) -> np.ndarray:
    """Points of the simplex of one dimension less, placed on each side: [sides, points, dimension]."""
    weights = barycentric(reference)
    sides = range(weights.shape[1] + 1)
    return np.array([np.insert(weights, side, 0, axis=1)[:, 1:] for side in sides])


def side_normals(dimension: int) -> np.ndarray:
    """Each side's outward normal, times its measure over that of the simplex of one dimension less."""
    return np.vstack([np.ones(dimension), -np.eye(dimension)])
