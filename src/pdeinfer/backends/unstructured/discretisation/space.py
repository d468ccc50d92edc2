"""NGSolve's continuous elements on a mesh, and the maps between their coefficients and nodal values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple

import netgen.meshing
import ngsolve
import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from pdeinfer.backends.unstructured.discretisation.linear.dissection import Dissection
from pdeinfer.backends.unstructured.discretisation.linear.layout import Layout
from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.mesh import Mesh, row_labels

_ROUNDING = 1e-11
_STRAIGHT = 1e-11  # the most that the nodes of a straight mesh are displaced, as a share of its size


class Scalar(NamedTuple):
    """The space of one field. Its basis is hierarchical: the vertices' functions come first."""

    elements: Any
    to_nodes: sparse.csr_array
    from_nodes: sparse.csr_array
    cells: np.ndarray  # the coefficients of each
    supports: np.ndarray  # as in `Layout`


class Space:
    """A vector of coefficients holds each field in turn."""

    def __init__(self, mesh: Mesh, degrees: Sequence[int], segments: Sequence[np.ndarray]) -> None:
        """`segments` are the facets of the parts of the boundary, which NGSolve then knows by number."""
        self.mesh = mesh
        vertices = np.unique(mesh.simplices)
        # Neighbours get close numbers, which keeps a product with a matrix within the cache.
        vertices = vertices[KDTree(mesh.nodes[vertices]).indices]
        vertex_of_node = np.full(len(mesh.nodes), -1, np.int32)
        vertex_of_node[vertices] = np.arange(len(vertices))
        self._points = mesh.nodes[vertices]
        self._simplices = vertex_of_node[mesh.simplices]
        sides = [vertex_of_node[mesh.facet_nodes(facets)[:, : mesh.dimension]] for facets in segments]
        self.ngsolve_mesh = _straight_mesh(self._points, self._simplices, sides)
        scalars = {degree: self._scalar(degree) for degree in {*degrees, mesh.degree}}
        self.scalar = scalars[mesh.degree]
        self.fields = [scalars[degree] for degree in degrees]
        self.product = ngsolve.FESpace([field.elements for field in self.fields])
        ends = np.cumsum([0] + [field.elements.ndof for field in self.fields]).tolist()
        self.spans = [slice(*ends[index : index + 2]) for index in range(len(degrees))]
        self.size = ends[-1]

        self.nodes = mesh.nodes  # where they are now. See `moved`.
        self._straight_nodes = np.empty_like(mesh.nodes)
        weights = simplex.lattice(mesh.dimension, mesh.degree) / mesh.degree
        self._straight_nodes[mesh.cells] = weights @ mesh.nodes[mesh.simplices]
        self._place(mesh.nodes)

    def at_nodes(self, coefficients: np.ndarray) -> np.ndarray:
        """From [..., coefficients] to [..., fields, nodes]."""
        columns = coefficients.reshape(-1, self.size).T
        parts = [
            (field.to_nodes @ columns[span]).T for field, span in zip(self.fields, self.spans, strict=True)
        ]
        return np.stack(parts, axis=1).reshape(*coefficients.shape[:-1], len(parts), len(self.mesh.nodes))

    def interpolate(self, values: np.ndarray) -> np.ndarray:
        """The coefficients of fields that have these values, which are [fields, nodes]."""
        return np.concatenate(
            [field.from_nodes @ row for field, row in zip(self.fields, values, strict=True)]
        )

    def by_field(self) -> np.ndarray:
        """A mask of each field's coefficients, as [coefficients, fields]."""
        return np.eye(len(self.fields))[self.layout.fields]

    @cached_property
    def mass(self) -> sparse.csr_array:
        """Field by field, since NGSolve would store the empty blocks between them."""
        pairs = [field.elements.TnT() for field in self.fields]
        blocks = [assembled(ngsolve.BilinearForm(trial * test * ngsolve.dx)) for trial, test in pairs]
        return sparse.block_diag(blocks, "csr")

    @cached_property
    def layout(self) -> Layout:
        fields = np.repeat(np.arange(len(self.fields)), [field.elements.ndof for field in self.fields])
        has_lower_degree = np.array([field is not self.scalar for field in self.fields])
        supports = np.vstack([field.supports for field in self.fields])
        return Layout(self._points, supports, fields, has_lower_degree[fields])

    @cached_property
    def dissection(self) -> Dissection:
        cells = [field.cells + span.start for field, span in zip(self.fields, self.spans, strict=True)]
        return Dissection(self._points, self.layout.supports, np.hstack(cells))

    @contextmanager
    def moved(self, displacements: np.ndarray) -> Iterator[None]:
        """For the time being, assemble on the mesh whose nodes are displaced."""
        self._place(self.mesh.nodes + displacements)
        try:
            yield
        finally:
            self._place(self.mesh.nodes)

    def _place(self, nodes: np.ndarray) -> None:
        """NGSolve takes a curved mesh as a deformation of the straight one."""
        self.nodes = nodes
        displacements = nodes - self._straight_nodes
        if np.abs(displacements).max() <= _STRAIGHT * np.ptp(nodes) and nodes is self.mesh.nodes:
            self.ngsolve_mesh.UnsetDeformation()
            return
        numbers(self._deformation)[:] = (self.scalar.from_nodes @ displacements).T.ravel()
        self.ngsolve_mesh.SetDeformation(self._deformation)

    @cached_property
    def _deformation(self) -> Any:
        return ngsolve.GridFunction(ngsolve.VectorH1(self.ngsolve_mesh, order=self.mesh.degree))

    def _scalar(self, degree: int) -> Scalar:
        """A cell's basis functions depend only on the order of its vertices' numbers."""
        mesh = self.mesh
        elements = ngsolve.H1(self.ngsolve_mesh, order=degree)
        dofs = np.array([element.dofs for element in elements.Elements(ngsolve.VOL)], np.int32)
        orientations = row_labels(np.argsort(self._simplices, axis=1))
        # NGSolve's reference coordinates are all the barycentric ones but the last.
        points = (simplex.lattice(mesh.dimension, mesh.degree)[:, :-1] / mesh.degree).tolist()
        shapes = []
        for cell in np.unique(orientations, return_index=True)[1].tolist():
            element = elements.GetFE(ngsolve.ElementId(ngsolve.VOL, cell))
            shapes.append([np.array(element.CalcShape(*point)) for point in points])
        to_nodes = _gathered(np.array(shapes), orientations, mesh.cells, dofs)
        from_nodes = _gathered(np.linalg.pinv(shapes), orientations, dofs, mesh.cells)
        return Scalar(elements, to_nodes, from_nodes, dofs, self._supports(np.array(shapes[0]), dofs))

    def _supports(self, shapes: np.ndarray, dofs: np.ndarray) -> np.ndarray:
        """A basis function is zero on each side of a cell that lacks one of its vertices."""
        is_on_side = simplex.lattice(self.mesh.dimension, self.mesh.degree) == 0
        has_vertex = np.abs(shapes.T) @ is_on_side < _ROUNDING
        corners = np.array([np.resize(np.flatnonzero(row), len(row)) for row in has_vertex])
        supports = np.empty((dofs.max() + 1, corners.shape[1]), np.int32)
        supports[dofs] = self._simplices[:, corners]
        return supports


def numbers(function: Any) -> np.ndarray:
    """A view of the vector of a grid function or a linear form."""
    return function.vec.FV().NumPy()


def assembled(form: Any) -> sparse.csr_array:
    """The matrix of a bilinear form."""
    values, columns, starts = form.Assemble().mat.CSR()
    view = sparse.csr_array(
        (np.asarray(values), np.asarray(columns), np.array(starts, np.int32)), form.mat.shape
    )
    # A sum copies only what is not zero, and NGSolve stores the blocks between all the fields.
    return view + sparse.csr_array(view.shape)


def _gathered(
    local: np.ndarray, kinds: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> sparse.csr_array:
    """The global matrix, each row of which comes from the `local` matrix of the first cell that has it."""
    cells, positions = np.divmod(np.unique(rows, return_index=True)[1], rows.shape[1])
    local = np.where(np.abs(local) < _ROUNDING, 0.0, local)
    values = local[kinds[cells], positions]
    starts = np.arange(len(cells) + 1) * columns.shape[1]
    matrix = sparse.csr_array(
        (values.ravel(), columns[cells].ravel(), starts), (len(cells), columns.max() + 1)
    )
    matrix.eliminate_zeros()
    return matrix


def _straight_mesh(points: np.ndarray, simplices: np.ndarray, segments: Sequence[np.ndarray]) -> Any:
    straight = netgen.meshing.Mesh(dim=points.shape[1])
    straight.AddPoints(np.ascontiguousarray(points))

    def add(name: str, cells: np.ndarray) -> None:
        region = straight.AddRegion(name, dim=cells.shape[1] - 1)
        straight.AddElements(cells.shape[1] - 1, region, np.ascontiguousarray(cells, np.int32), base=0)

    add("cells", simplices)
    for index, facets in enumerate(segments):
        add(str(index), facets)
    return ngsolve.Mesh(straight)
