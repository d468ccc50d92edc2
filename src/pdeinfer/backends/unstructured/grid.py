"""A choice of discretisation: a mesh, the degree of its elements, and the accuracy of the steps in time."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from pdeinfer.backends.unstructured.formulation.roles import Roles
from pdeinfer.backends.unstructured.options import ADAPTIVITY
from pdeinfer.errors import InputError
from pdeinfer.model.mesh.alfeld import with_inner_vertices
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.meshing import Triangulation

_SIZE_TOLERANCE = 1.8  # how much larger than its counterpart a cell of a transferred mesh may be


class Marking(NamedTuple):
    cells: np.ndarray  # a mask of those to split
    corners: np.ndarray  # the positions of singular vertices, towards which the mesh is graded


@dataclass(frozen=True)
class Grid:
    triangulation: Triangulation
    degree: int
    time_accuracy: float
    placement: tuple[float, ...]  # the values of the unknowns that move its regions
    # In a solid, Taylor-Hood elements are stable only if each cell has a vertex inside (Boffi, 1997).
    needs_inner_vertices: bool
    is_refined: bool = False

    @classmethod
    def first(cls, triangulation: Triangulation, roles: Roles, placement: tuple[float, ...]) -> Self:
        """The coarsest grid. Its degree leaves room for a lower one, to estimate the error."""
        kind = triangulation.mesh(1).dimension - 2
        needs_inner_vertices = bool(roles.multipliers) and triangulation.mesh(1).dimension == 3
        least_degree = 3 if roles.multipliers else 2
        grid = cls(
            triangulation, ADAPTIVITY.degrees[kind], ADAPTIVITY.first_error, placement, needs_inner_vertices
        )
        while (
            grid.degree > least_degree and grid.size * len(roles.equations) > ADAPTIVITY.first_unknowns[kind]
        ):
            grid = replace(grid, degree=grid.degree - 1)
        return grid

    def check_size(self, field_count: int) -> None:
        excess = self.size * field_count / ADAPTIVITY.max_unknowns
        if excess > 1:
            cells = len(self.triangulation.mesh(1).cells)
            raise InputError(
                f"A mesh of {cells:,} cells is too large for these equations: the limit is "
                f"{ADAPTIVITY.max_unknowns:,} values of the fields. Give one of at most "
                f"{math.floor(cells / excess):,} cells, which is then refined where it needs to be."
            )

    @property
    def mesh(self) -> Mesh:
        mesh = self.triangulation.mesh(self.degree)
        return with_inner_vertices(mesh)[0] if self.needs_inner_vertices else mesh

    @property
    def dimension(self) -> int:
        return self.triangulation.mesh(1).dimension

    @property
    def size(self) -> float:
        """Roughly the number of nodes."""
        cells_per_vertex = (2, 5)[self.dimension - 2]
        return len(self.triangulation.mesh(1).cells) / cells_per_vertex * self.degree**self.dimension

    def effort(self, field_count: int, is_linear: bool, step_count: int) -> float:
        """Roughly the seconds that a solve takes on one core. No clock enters, so results repeat."""
        unknowns = self.size * field_count
        one_solve = (0.5, 3.0)[self.dimension - 2] * field_count**0.5 * (unknowns / 1e5) ** 1.1
        if is_linear:
            return one_solve * step_count**0.8
        assemblies = (1e-5, 3e-5)[self.dimension - 2] * unknowns * (step_count - 1)
        return 3 * one_solve * step_count**0.8 + assemblies

    def refined(self, marking: Marking) -> Self:
        """Raise the degree if it started low, and otherwise split the marked cells."""
        if self.degree < ADAPTIVITY.degrees[self.dimension - 2]:
            return replace(self, degree=self.degree + 1)
        marked = marking.cells
        if self.needs_inner_vertices:
            _, parents = with_inner_vertices(self.triangulation.mesh(self.degree))
            marked = np.bincount(parents, marked) > 0
        triangulation = self.triangulation.refined(marked)
        for _ in range(ADAPTIVITY.grading_levels if len(marking.corners) else 0):
            mesh = triangulation.mesh(1)
            vertices = KDTree(mesh.nodes).query(marking.corners)[1]
            touches_corner = np.isin(mesh.cells, vertices).sum(axis=1) > 0
            triangulation = triangulation.refined(touches_corner)
        return replace(self, triangulation=triangulation, is_refined=True)

    def transferred(self, triangulation: Triangulation, placement: tuple[float, ...]) -> Self:
        """Refine another mesh of the domain, until its cells are about as small as those here."""
        model = self.triangulation.mesh(1)
        for _ in range(ADAPTIVITY.max_rounds if self.is_refined else 0):
            mesh = triangulation.mesh(1)
            marked = mesh.diameters > _SIZE_TOLERANCE * model.diameters[model.locate(mesh.centres).cells]
            # Towards a corner, the cells shrink faster than their centres show.
            at_vertices = model.diameters[model.locate(mesh.nodes).cells]
            marked |= mesh.diameters > 2 * _SIZE_TOLERANCE * at_vertices[mesh.cells].min(axis=1)
            if not marked.any():
                break
            triangulation = triangulation.refined(marked)
        return replace(self, triangulation=triangulation, placement=placement)
