"""The Lagrange basis of a mesh at given points, with its derivatives by the real coordinates."""

import itertools
from functools import cached_property

import numpy as np
from scipy import sparse

from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.mesh import Mesh


class PointBasis:
    """At each point, the basis functions of the cell that holds it."""

    def __init__(self, mesh: Mesh, cells: np.ndarray, reference: np.ndarray) -> None:
        self.mesh = mesh
        self.cells = cells
        self.reference = reference

    @classmethod
    def at(cls, mesh: Mesh, points: np.ndarray) -> "PointBasis":
        cells, reference, _ = mesh.locate(points)
        return cls(mesh, cells, reference)

    def __call__(self, axes: tuple[int, ...] = ()) -> np.ndarray:
        """The functions, differentiated along these axes in turn: [points, nodes of a cell].

        Derivatives above the second leave out the cell's curvature.
        """
        derivative = self._with_fixed_jacobian(axes)
        if len(axes) == 2:
            curvatures = np.einsum("pn,pnx->xp", derivative, self.mesh.nodes[self.mesh.cells[self.cells]])
            for axis, curvature in enumerate(curvatures):
                derivative = derivative - curvature[:, None] * self._with_fixed_jacobian((axis,))
        return derivative

    def _with_fixed_jacobian(self, axes: tuple[int, ...]) -> np.ndarray:
        total = np.zeros((len(self.cells), self.mesh.cells.shape[1]))
        for reference_axes in itertools.product(range(self.mesh.dimension), repeat=len(axes)):
            term = simplex.basis(self.mesh.degree, self.reference, reference_axes)
            for reference_axis, axis in zip(reference_axes, axes, strict=True):
                term = term * self._inverse_jacobians[:, [reference_axis], axis]
            total += term
        return total

    @cached_property
    def _inverse_jacobians(self) -> np.ndarray:
        return np.linalg.inv(self.mesh.jacobians(self.reference[:, None], self.cells)[:, 0])


def on_nodes_of(target: Mesh, source: Mesh, values: np.ndarray) -> np.ndarray:
    """Interpolate values, whose last axis runs over the nodes of one mesh, at the nodes of another."""
    if target is source:
        return values
    basis = PointBasis.at(source, target.nodes)
    weights = basis()
    starts = np.arange(0, weights.size + 1, weights.shape[1])
    shape = len(target.nodes), len(source.nodes)
    matrix = sparse.csr_array((weights.ravel(), source.cells[basis.cells].ravel(), starts), shape)
    return (values.reshape(-1, len(source.nodes)) @ matrix.T).reshape(*values.shape[:-1], -1)
