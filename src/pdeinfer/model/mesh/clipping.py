"""Quadrature over the part of a mesh in which a level-set function is negative, by marching simplices."""

import itertools
import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.mesh import Mesh, Quadrature
from pdeinfer.numerics.roots import sign_change

_SEARCH_DEGREE = 4  # of the lattice on which each cell is searched for the level's zero
_PIECES = 60_000  # into which all the cells near the zero are divided together
_DIVISIONS = (3, 48)  # the least and the most, of one edge
_ROUNDING = 1e-9  # relative to the level's change over a cell. A node that near the zero is outside.

# The level at points of some cells: [cells], [cells, points, dimension] -> [cells, points].
Level = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Clipped(NamedTuple):
    inside: Quadrature
    rim: Quadrature  # of the zero within the mesh, with one point on each piece
    sizes: np.ndarray  # of the cell that each of those pieces is in


def clipped(mesh: Mesh, level: Level, count: int) -> Clipped:
    """A cut cell keeps its Gauss points. Their weights take the L² projection of the indicator function."""
    dimension = mesh.dimension
    cells = np.arange(len(mesh.cells))
    values = level(cells, mesh.positions(simplex.nodes(dimension, _SEARCH_DEGREE)))
    changes = np.ptp(values, axis=1)
    is_near = np.abs(values).min(axis=1) <= changes / 2
    near = cells[is_near]
    offset = _ROUNDING * changes[near].max(initial=0)

    def level_at(owners: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return level(near[owners], mesh.positions(reference, near[owners])) + offset

    divisions = int(np.clip((_PIECES / max(len(near), 1)) ** (1 / dimension), *_DIVISIONS))
    owners, pieces, signs = _negative_pieces(level_at, len(near), dimension, divisions)
    factors = np.repeat((values[:, :1] < 0) * 1.0, count**dimension, axis=1)
    factors[near] = _projected_indicators(owners, pieces, len(near), count)
    is_used = factors.any(axis=1)
    points, weights, _ = mesh.on_cells(cells[is_used], count)

    is_at_rim = np.sum(signs == 0, axis=1) == dimension
    order = np.argsort(signs[is_at_rim], axis=1)  # so that the vertex inside comes first
    at_rim = np.take_along_axis(pieces[is_at_rim], order[..., None], axis=1)
    return Clipped(
        Quadrature(points, weights * factors[is_used]), *_rim(mesh, near[owners[is_at_rim]], at_rim)
    )


def _negative_pieces(
    level: Level, cell_count: int, dimension: int, divisions: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Simplices that fill the negative part of each cell: their cells, vertices, and the signs at those."""
    nodes, subcells = _subdivision(dimension, divisions)
    at_nodes = np.where(level(np.arange(cell_count), nodes) < 0, -1, 1)
    owners, rows = np.nonzero(at_nodes[:, subcells].min(axis=2) < 0)
    pieces, signs = nodes[subcells[rows]], at_nodes[owners[:, None], subcells[rows]]
    # Cutting an edge at its zero gives two simplices, in neither of which that edge changes sign.
    for first, second in itertools.combinations(range(dimension + 1), 2):
        cut = np.flatnonzero(signs[:, first] * signs[:, second] < 0)
        zeros = _zeros(level, owners[cut], pieces[cut, first], pieces[cut, second])
        twins = len(owners) + np.arange(len(cut))
        owners, pieces, signs = (np.concatenate([array, array[cut]]) for array in (owners, pieces, signs))
        pieces[cut, first] = pieces[twins, second] = zeros
        signs[cut, first] = signs[twins, second] = 0
    is_negative = signs.min(axis=1) < 0
    return owners[is_negative], pieces[is_negative], signs[is_negative]


def _zeros(level: Level, owners: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    def on_edges(fractions: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        return starts[rows] + fractions[:, None] * (ends[rows] - starts[rows])

    def values(fractions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return level(owners[rows], on_edges(fractions, rows)[:, None])[:, 0]

    if not len(owners):
        return starts
    return on_edges(
        sign_change(values, np.zeros(len(owners)), np.ones(len(owners)), tolerance=1e-10), slice(None)
    )


@cache
def _subdivision(dimension: int, divisions: int) -> tuple[np.ndarray, np.ndarray]:
    """Freudenthal's division of the reference simplex into equal ones: their nodes, and their vertices."""
    corners = np.array(list(np.ndindex(*[divisions] * dimension)))
    steps = np.eye(dimension, dtype=int)[list(itertools.permutations(range(dimension)))]
    paths = np.cumsum(np.insert(steps, 0, 0, axis=1), axis=1)
    of_cubes = (corners[:, None, None] + paths).reshape(-1, dimension + 1, dimension)
    # Differences map the points whose coordinates descend onto the reference simplex.
    vertices = -np.diff(of_cubes, append=0)
    vertices = vertices[vertices.min(axis=(1, 2)) >= 0]
    nodes, numbers = np.unique(vertices.reshape(-1, dimension), axis=0, return_inverse=True)
    return nodes / divisions, numbers.reshape(len(vertices), -1)


def _projected_indicators(owners: np.ndarray, pieces: np.ndarray, cell_count: int, count: int) -> np.ndarray:
    """The L² projection of the indicator of each cell's pieces, at the Gauss points: [cells, points]."""
    dimension = pieces.shape[2]
    inner, inner_weights = simplex.gauss_rule(dimension, 2)
    volumes = np.abs(np.linalg.det(pieces[:, 1:] - pieces[:, :1]))
    reference, weights = simplex.gauss_rule(dimension, count)
    basis = simplex.basis(count - 1, reference)
    moments = np.zeros((cell_count, basis.shape[1]))
    for point, weight in zip(simplex.barycentric(inner), inner_weights, strict=True):
        np.add.at(moments, owners, weight * volumes[:, None] * simplex.basis(count - 1, point @ pieces))
    return moments @ np.linalg.solve(basis.T * weights @ basis, basis.T)


def _rim(mesh: Mesh, cells: np.ndarray, pieces: np.ndarray) -> tuple[Quadrature, np.ndarray]:
    """The midpoint rule on the side opposite the first vertex of each piece, and the cells' sizes."""
    sides = mesh.positions(pieces[:, 1:], cells)
    edges = sides[:, 1:] - sides[:, :1]
    areas = np.sqrt(np.abs(np.linalg.det(edges @ edges.swapaxes(1, 2)))) / math.factorial(edges.shape[1])
    centres = pieces[:, 1:].mean(axis=1, keepdims=True)
    return Quadrature(mesh.positions(centres, cells), areas[:, None]), mesh.diameters[cells]
