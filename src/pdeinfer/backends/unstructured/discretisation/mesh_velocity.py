"""How the nodes of a mesh move with the unknowns that place its regions."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from pdeinfer.backends.unstructured.formulation.probes import derivative
from pdeinfer.backends.unstructured.formulation.regions import Regions
from pdeinfer.backends.unstructured.formulation.variables import Axes
from pdeinfer.model.geometry.holes import level_set
from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.model.symbolic.program import evaluate
from pdeinfer.model.symbolic.symbols import symbol

_SMOOTHING = 1e-5  # the weight of its smoothness, against its normal components


def mesh_velocities(
    mesh: Mesh, regions: Regions, values: Mapping[str, float], axes: Axes
) -> dict[str, np.ndarray]:
    """For each of the regions' unknowns, the derivative of the nodes by it: [nodes, dimension].

    Only the normal component matters, on the boundary and the interfaces. It is met there by least squares,
    and a graph Laplacian carries it into the cells.
    """
    if not regions.unknowns:
        return {}
    interfaces = {name: _interface(mesh, cells) for name, cells in mesh.regions.items()}
    facets = np.unique(np.concatenate([mesh.outer_facets, *interfaces.values()]))
    points, weights, normals = mesh.on_facets(facets, mesh.degree)
    assert normals is not None
    speeds = np.zeros((*weights.shape, len(regions.unknowns)))
    known = {symbol(name): np.float64(values[name]) for name in regions.unknowns}
    for name, test in regions.tests.items():
        level = level_set(test)
        is_on = np.isin(facets, interfaces[name])
        at = known | dict(zip(axes.space_symbols, np.moveaxis(points[is_on], 2, 0), strict=True))
        gradient = [evaluate(derivative(level, x), at) for x in axes.space_symbols]
        slope = sum(component * normals[is_on, :, axis] for axis, component in enumerate(gradient))
        for column, unknown in enumerate(regions.unknowns):
            if test.has(symbol(unknown)):
                speeds[is_on, :, column] = -evaluate(derivative(level, symbol(unknown)), at) / slope

    traces = _normal_traces(mesh, facets, normals)
    smoothness = sparse.kron(_graph_laplacian(mesh), sparse.eye_array(mesh.dimension))
    normal_matrix = sparse.csc_array(traces.T @ traces + _SMOOTHING * smoothness)
    factors = splu(normal_matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    solutions = factors.solve(traces.T @ speeds.reshape(-1, len(regions.unknowns)))
    return {
        name: column.reshape(mesh.nodes.shape)
        for name, column in zip(regions.unknowns, solutions.T, strict=True)
    }


def _interface(mesh: Mesh, cells: np.ndarray) -> np.ndarray:
    """The facets between some cells and the rest, as those cells have them."""
    is_inside = np.repeat(np.isin(np.arange(len(mesh.cells)), cells), mesh.dimension + 1)
    return np.flatnonzero(is_inside & (mesh.twins >= 0) & ~is_inside[mesh.twins])


def _normal_traces(mesh: Mesh, facets: np.ndarray, normals: np.ndarray) -> sparse.csr_array:
    """The map from vectors at the nodes to their normal components at the facets' quadrature points."""
    reference, _ = simplex.gauss_rule(mesh.dimension - 1, mesh.degree)
    entries = simplex.basis(mesh.degree, reference)[:, :, None] * normals[:, :, None]
    columns = mesh.dimension * mesh.facet_nodes(facets)[:, None, :, None] + np.arange(mesh.dimension)
    starts = np.arange(0, entries.size + 1, entries[0, 0].size)
    matrix = entries.ravel(), np.broadcast_to(columns, entries.shape).ravel(), starts
    return sparse.csr_array(matrix, (len(starts) - 1, mesh.nodes.size))


def _graph_laplacian(mesh: Mesh) -> sparse.csr_array:
    """Each cell adds the reference simplex's stiffness matrix, so that small cells move almost rigidly."""
    reference, weights = simplex.gauss_rule(mesh.dimension, mesh.degree)
    gradients = np.array([simplex.basis(mesh.degree, reference, (axis,)) for axis in range(mesh.dimension)])
    local = np.einsum("aqi,aqj,q->ij", gradients, gradients, weights)
    rows, columns, entries = np.broadcast_arrays(mesh.cells[:, :, None], mesh.cells[:, None], local)
    return sparse.csr_array((entries.ravel(), (rows.ravel(), columns.ravel())))
