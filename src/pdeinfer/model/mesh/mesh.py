"""A conforming mesh of isoparametric triangles or tetrahedra, with named regions and boundaries."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.location import Location, Locator


class Quadrature(NamedTuple):
    """A Gauss rule on some cells or facets. Each array is [cells or facets, points, ...]."""

    points: np.ndarray
    weights: np.ndarray
    normals: np.ndarray | None = None  # on facets: the unit vectors that point out of their cells


@dataclass(frozen=True, eq=False)
class Mesh:
    """Each cell is the image of the reference simplex under the polynomial through its nodes.

    A facet is known by the number (dimension + 1) * cell + side. Cells may have either orientation.
    """

    nodes: np.ndarray  # [nodes, dimension]
    cells: np.ndarray  # [cells, nodes of a cell], in the order of `simplex.lattice`
    regions: Mapping[str, np.ndarray] = field(default_factory=dict)  # the cells of each, in order
    boundaries: Mapping[str, np.ndarray] = field(default_factory=dict)  # the facets of each, in order

    @classmethod
    def of_cells(cls, simplices: np.ndarray, positions: np.ndarray) -> Self:
        """The mesh with these vertex numbers, and these positions as [cells, nodes of a cell, dimension]."""
        _, count, dimension = positions.shape
        cells = node_numbers(simplices, simplex.degree_of(dimension, count))
        nodes = np.empty((cells.max() + 1, dimension))
        nodes[cells] = positions
        return cls(nodes, cells)

    @property
    def dimension(self) -> int:
        return self.nodes.shape[1]

    @cached_property
    def degree(self) -> int:
        return simplex.degree_of(self.dimension, self.cells.shape[1])

    @property
    def simplices(self) -> np.ndarray:
        """The nodes at the vertices of each cell."""
        return self.cells[:, : self.dimension + 1]

    def with_degree(self, degree: int) -> Self:
        """The same cells and names, with the shape interpolated at the nodes of another degree."""
        if degree == self.degree:
            return self
        other = self.of_cells(self.simplices, self.positions(simplex.nodes(self.dimension, degree)))
        return replace(other, regions=self.regions, boundaries=self.boundaries)

    def positions(self, reference: np.ndarray, cells: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The images of reference points, as [cells, points, dimension].

        `reference` is [points, dimension], or [cells, points, dimension] if each cell has its own.
        """
        return simplex.basis(self.degree, reference) @ self.nodes[self.cells[cells]]

    def jacobians(self, reference: np.ndarray, cells: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The derivatives of `positions`, as [cells, points, real axis, reference axis]."""
        nodes = self.nodes[self.cells[cells]]
        columns = [simplex.basis(self.degree, reference, (axis,)) @ nodes for axis in range(self.dimension)]
        return np.stack(columns, axis=-1)

    @cached_property
    def centres(self) -> np.ndarray:
        return self.positions(np.full((1, self.dimension), 1 / (self.dimension + 1)))[:, 0]

    @cached_property
    def diameters(self) -> np.ndarray:
        """The longest distance between two vertices of each cell."""
        vertices = self.nodes[self.simplices]
        first, second = np.triu_indices(self.dimension + 1, 1)
        return np.linalg.norm(vertices[:, first] - vertices[:, second], axis=2).max(axis=1)

    @cached_property
    def volumes(self) -> np.ndarray:
        """Roughly those of the cells, by the midpoint rule."""
        return self.on_cells(np.arange(len(self.cells)), 1).weights[:, 0]

    def cells_and_sides(self, facets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.divmod(facets, self.dimension + 1)

    def facet_nodes(self, facets: np.ndarray) -> np.ndarray:
        """The nodes of each facet, in the order of the lattice of one dimension less."""
        lattice = simplex.lattice(self.dimension, self.degree)
        on_sides = np.array([np.flatnonzero(weights == 0) for weights in lattice.T])
        cells, sides = self.cells_and_sides(facets)
        return self.cells[cells[:, None], on_sides[sides]]

    @cached_property
    def twins(self) -> np.ndarray:
        """For each facet, the same facet as the neighbouring cell has it, or -1 on the boundary."""
        vertices = self.facet_nodes(np.arange(self.simplices.size))[:, : self.dimension]
        labels = row_labels(np.sort(vertices, axis=1))
        order = np.argsort(labels, kind="stable")
        is_pair = labels[order[1:]] == labels[order[:-1]]
        first, second = order[:-1][is_pair], order[1:][is_pair]
        twins = np.full(len(labels), -1)
        twins[first], twins[second] = second, first
        return twins

    @cached_property
    def outer_facets(self) -> np.ndarray:
        return np.flatnonzero(self.twins < 0)

    def on_cells(self, cells: np.ndarray, count: int) -> Quadrature:
        """The rule with `count` points along each axis of each cell."""
        reference, weights = simplex.gauss_rule(self.dimension, count)
        volumes = np.abs(np.linalg.det(self.jacobians(reference, cells)))
        return Quadrature(self.positions(reference, cells), weights * volumes)

    def on_facets(self, facets: np.ndarray, count: int) -> Quadrature:
        """The rule with `count` points along each axis of each facet. The normals are by Nanson's formula."""
        cells, sides = self.cells_and_sides(facets)
        on_facet, weights = simplex.gauss_rule(self.dimension - 1, count)
        reference = simplex.on_sides(on_facet)[sides]
        jacobians = self.jacobians(reference, cells)
        reference_normals = simplex.side_normals(self.dimension)[sides]
        normals = np.einsum("fr,fprx->fpx", reference_normals, np.linalg.inv(jacobians))
        lengths = np.linalg.norm(normals, axis=2)
        areas = np.abs(np.linalg.det(jacobians)) * lengths
        return Quadrature(self.positions(reference, cells), weights * areas, normals / lengths[..., None])

    def locate(self, points: np.ndarray) -> Location:
        """The cell that holds each point or, for one outside the mesh, a cell that is near it."""
        return self._locator.locate(points)

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self.nodes[self.cells], self.degree)


def row_labels(rows: np.ndarray) -> np.ndarray:
    """Number the distinct rows of non-negative integers from 0, in lexicographic order."""
    base = int(rows.max()) + 1
    labels = np.zeros(len(rows), np.int64)
    for column in rows.T:
        if labels.max() >= np.iinfo(np.int64).max // base - 1:
            labels = np.unique(labels, return_inverse=True)[1]
        labels = labels * base + column
    return np.unique(labels, return_inverse=True)[1]


def node_numbers(simplices: np.ndarray, degree: int) -> np.ndarray:
    """Number the nodes of all cells. A node is the mean of `degree` vertices, which identify it."""
    lattice = simplex.lattice(simplices.shape[1] - 1, degree)
    corners = np.array([np.repeat(np.arange(len(weights)), weights) for weights in lattice])
    vertices = np.sort(simplices[:, corners], axis=2)
    return row_labels(vertices.reshape(-1, degree)).reshape(len(simplices), -1)
