"""A mesh of straight simplices, and the offsets from them of the few that are curved."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pdeinfer.errors import InputError
from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.meshing.topology import Splits, Subdivision, subdivide
from pdeinfer.numerics.points import blocks

MAX_CELLS = 2_000_000
DEGREES = {2: 6, 3: 4}  # of the curved cells, by dimension
_STRAIGHT = 1e-11  # of a cell's size: smaller offsets are rounding
_BLOCK = 2000  # cells at a time


@dataclass(frozen=True, eq=False)
class CurvedMesh:
    linear: Mesh  # of degree 1. It holds the names.
    curved: np.ndarray  # cells, in order
    offsets: np.ndarray  # [curved cells, nodes of a cell, dimension]

    @classmethod
    def of_positions(cls, linear: Mesh, cells: np.ndarray, positions: np.ndarray) -> Self:
        """The nodes of some cells are at `positions`, and the other cells are straight."""
        vertices = positions[:, : linear.dimension + 1]
        offsets = positions - _node_weights(linear.dimension) @ vertices
        return cls(linear, cells, offsets)._without_straight_cells()

    @classmethod
    def of_mesh(cls, mesh: Mesh) -> Self:
        vertices, simplices = np.unique(mesh.simplices, return_inverse=True)
        linear = replace(mesh, nodes=mesh.nodes[vertices], cells=simplices.reshape(mesh.simplices.shape))
        weights = simplex.lattice(mesh.dimension, mesh.degree) / mesh.degree
        offsets = mesh.nodes[mesh.cells] - weights @ mesh.nodes[mesh.simplices]
        compact = cls(linear, np.arange(len(offsets)), offsets)._without_straight_cells()
        basis = simplex.basis(mesh.degree, simplex.nodes(mesh.dimension, compact.degree))
        return replace(compact, offsets=basis @ compact.offsets)

    @property
    def dimension(self) -> int:
        return self.linear.dimension

    @property
    def degree(self) -> int:
        return DEGREES[self.dimension]

    def positions(self, cells: np.ndarray, reference: np.ndarray | None = None) -> np.ndarray:
        """The images of reference points, by default the nodes: [cells, points, dimension].

        `reference` is [points, dimension], or [cells, points, dimension] if each cell has its own.
        """
        if reference is None:
            reference = simplex.nodes(self.dimension, self.degree)
        vertices = self.linear.nodes[self.linear.cells[cells]]
        positions = vertices[:, :1] + reference @ (vertices[:, 1:] - vertices[:, :1])
        rows = self._offset_rows[cells]
        is_curved = rows >= 0
        in_curved = reference[is_curved] if reference.ndim == 3 else reference
        positions[is_curved] += self._offsets_at(rows[is_curved], in_curved)
        return positions

    @cached_property
    def centres(self) -> np.ndarray:
        centre = np.full((1, self.dimension), 1 / (self.dimension + 1))
        return self.positions(np.arange(len(self.linear.cells)), centre)[:, 0]

    @cached_property
    def outer_centres(self) -> np.ndarray:
        """Those of the outer facets."""
        centre = np.full((1, self.dimension - 1), 1 / self.dimension)
        return self.on_facets(self.linear.outer_facets, centre)[:, 0]

    def on_facets(self, facets: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """The images of points of the simplex of one dimension less: [facets, points, dimension]."""
        cells, sides = self.linear.cells_and_sides(facets)
        positions = np.empty((len(facets), len(reference), self.dimension))
        for side, on_side in enumerate(simplex.on_sides(reference)):
            positions[sides == side] = self.positions(cells[sides == side], on_side)
        return positions

    def with_degree(self, degree: int) -> Mesh:
        cells = np.arange(len(self.linear.cells))
        mesh = Mesh.of_cells(self.linear.cells, self.positions(cells, simplex.nodes(self.dimension, degree)))
        return replace(mesh, regions=self.linear.regions, boundaries=self.linear.boundaries)

    def with_names(self, regions: dict[str, np.ndarray], boundaries: dict[str, np.ndarray]) -> Self:
        """With these names as well."""
        linear = self.linear
        named = replace(
            linear, regions={**linear.regions, **regions}, boundaries={**linear.boundaries, **boundaries}
        )
        return replace(self, linear=named)

    def moved(self, cells: np.ndarray, positions: np.ndarray) -> Self:
        """With new positions for the nodes of some cells, which must include all at a vertex that moves."""
        nodes = self.linear.nodes.copy()
        nodes[self.linear.cells[cells]] = positions[:, : self.dimension + 1]
        changed = self.of_positions(replace(self.linear, nodes=nodes), cells, positions)
        is_kept = ~np.isin(self.curved, cells)
        curved = np.concatenate([self.curved[is_kept], changed.curved])
        offsets = np.concatenate([self.offsets[is_kept], changed.offsets])
        order = np.argsort(curved)
        return replace(changed, curved=curved[order], offsets=offsets[order])

    def subset(self, cells: np.ndarray) -> Self:
        """Only these cells, which are in order. The vertices keep their numbers."""
        size = self.dimension + 1
        weights = np.broadcast_to(np.eye(size), (len(cells), size, size))
        linear = self._inheriting(self.linear.nodes, Subdivision(self.linear.cells[cells], cells, weights))
        rows = self._offset_rows[cells]
        return type(self)(linear, np.flatnonzero(rows >= 0), self.offsets[rows[rows >= 0]])

    def split(self, splits: Splits) -> Self:
        """The same shape in smaller cells: each has the restriction of its parent's polynomial."""
        children = subdivide(self.linear.cells, splits)
        check_size(len(children.parents))
        starts, ends = self.linear.nodes[splits.edges.T]
        nodes = np.vstack([self.linear.nodes, starts + splits.fractions[:, None] * (ends - starts)])

        curved = np.flatnonzero(self._offset_rows[children.parents] >= 0)
        rows = self._offset_rows[children.parents[curved]]
        offsets = self.offsets[rows]
        is_new = children.simplices[curved].max(axis=1) >= splits.first_vertex
        new = curved[is_new]
        node_weights = _node_weights(self.dimension)
        from_parents = self._offsets_at(rows[is_new], node_weights @ children.weights[new, :, 1:])
        at_vertices = from_parents[:, : self.dimension + 1]
        offsets[is_new] = from_parents - node_weights @ at_vertices
        is_new_vertex = children.simplices[new] >= splits.first_vertex
        # Assignment through an index adds once, however many cells share the vertex.
        nodes[children.simplices[new][is_new_vertex]] += at_vertices[is_new_vertex]
        return type(self)(self._inheriting(nodes, children), curved, offsets)._without_straight_cells()

    def _inheriting(self, nodes: np.ndarray, children: Subdivision) -> Mesh:
        """The straight mesh of the children, with the names of their parents."""
        size = self.dimension + 1
        # A side lies in the parent's side k if only the opposite vertex has weight on vertex k.
        has_weight = children.weights > 0
        cells, parent_sides = np.nonzero(has_weight.sum(axis=1) == 1)
        facets = size * cells + has_weight[cells, :, parent_sides].argmax(axis=1)
        parent_facets = size * children.parents[cells] + parent_sides
        regions, boundaries = self.linear.regions, self.linear.boundaries
        return Mesh(
            nodes,
            children.simplices,
            {name: np.flatnonzero(np.isin(children.parents, members)) for name, members in regions.items()},
            {name: np.sort(facets[np.isin(parent_facets, members)]) for name, members in boundaries.items()},
        )

    @cached_property
    def _offset_rows(self) -> np.ndarray:
        """For each cell, its row of `offsets`, or -1 if it is straight."""
        rows = np.full(len(self.linear.cells), -1)
        rows[self.curved] = np.arange(len(self.curved))
        return rows

    def _offsets_at(self, rows: np.ndarray, reference: np.ndarray) -> np.ndarray:
        if reference.ndim == 2:
            return simplex.basis(self.degree, reference) @ self.offsets[rows]
        offsets = np.empty(reference.shape)
        for block in blocks(len(rows), _BLOCK):
            offsets[block] = simplex.basis(self.degree, reference[block]) @ self.offsets[rows[block]]
        return offsets

    def _without_straight_cells(self) -> Self:
        vertices = self.linear.nodes[self.linear.cells[self.curved]]
        sizes = np.ptp(vertices, axis=1).max(axis=1)
        rounding = _STRAIGHT * sizes + 4 * np.spacing(np.abs(self.linear.nodes).max())
        is_curved = np.abs(self.offsets).max(axis=(1, 2)) > rounding
        return replace(self, curved=self.curved[is_curved], offsets=self.offsets[is_curved])


def check_size(cell_count: int) -> None:
    if cell_count > MAX_CELLS:
        raise InputError(
            f"The mesh needs more than {MAX_CELLS:,} cells. Remove small details and thin bores."
        )


def no_cells_left() -> InputError:
    return InputError("The holes cover the whole domain. Check the direction of each comparison.")


def _node_weights(dimension: int) -> np.ndarray:
    """The barycentric coordinates of the nodes of a curved cell."""
    return simplex.lattice(dimension, DEGREES[dimension]) / DEGREES[dimension]
