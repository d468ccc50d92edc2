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
_DAMPING = 1e-3  # against the smoothness. It holds a flat interface from sliding along itself.


def mesh_velocities(
    mesh: Mesh, regions: Regions, values: Mapping[str, float], axes: Axes
) -> dict[str, np.ndarray]:
    """For each of the regions' unknowns, the derivative of the nodes by it: [nodes, dimension].

    Only the normal component matters, on the boundary and the interfaces. It is met there by least squares
    with a little smoothing, and the velocity falls to zero within one cell.
    """
    if not regions.unknowns:
        return {}
    interfaces = {name: _interface(mesh, cells) for name, cells in mesh.regions.items()}
    facets = np.unique(np.concatenate([mesh.outer_facets, *interfaces.values()]))
    points, weights, normals = mesh.on_facets(facets, mesh.degree + 1)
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

    # Only the nodes on those facets are solved for, under numbers of their own.
    on_facets, facet_nodes = np.unique(mesh.facet_nodes(facets), return_inverse=True)
    traces = _normal_traces(facet_nodes, mesh.degree, normals)
    smoothness = sparse.kron(_graph_laplacian(facet_nodes, mesh), sparse.eye_array(mesh.dimension))
    normal_matrix = sparse.csc_array(traces.T @ traces + _SMOOTHING * smoothness)
    factors = splu(normal_matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    solutions = factors.solve(traces.T @ speeds.reshape(-1, len(regions.unknowns)))
    pairs = zip(regions.unknowns, solutions.T, strict=True)
    return {name: _extended(mesh, on_facets, column.reshape(-1, mesh.dimension)) for name, column in pairs}


def _extended(mesh: Mesh, nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Vectors at all nodes, from those at some. The other vertices get zero, and the rest is linear."""
    vectors = np.zeros_like(mesh.nodes)
    vectors[nodes] = values
    vectors[mesh.cells] = simplex.lattice(mesh.dimension, mesh.degree) / mesh.degree @ vectors[mesh.simplices]
    vectors[nodes] = values
    return vectors


def _interface(mesh: Mesh, cells: np.ndarray) -> np.ndarray:
    """The facets between some cells and the rest, as those cells have them."""
    is_inside = np.repeat(np.isin(np.arange(len(mesh.cells)), cells), mesh.dimension + 1)
    return np.flatnonzero(is_inside & (mesh.twins >= 0) & ~is_inside[mesh.twins])


def _normal_traces(facet_nodes: np.ndarray, degree: int, normals: np.ndarray) -> sparse.csr_array:
    """The map from vectors at the nodes to their normal components at the facets' quadrature points."""
    dimension = normals.shape[2]
    reference, _ = simplex.gauss_rule(dimension - 1, degree + 1)
    entries = simplex.basis(degree, reference)[:, :, None] * normals[:, :, None]
    columns = dimension * facet_nodes[:, None, :, None] + np.arange(dimension)
    starts = np.arange(0, entries.size + 1, entries[0, 0].size)
    return sparse.csr_array((entries.ravel(), np.broadcast_to(columns, entries.shape).ravel(), starts))


def _graph_laplacian(facet_nodes: np.ndarray, mesh: Mesh) -> sparse.csr_array:
    """Each facet adds the reference simplex's stiffness matrix, so that small ones move almost rigidly."""
    axes = range(mesh.dimension - 1)
    reference, weights = simplex.gauss_rule(len(axes), mesh.degree)
    gradients = np.array([simplex.basis(mesh.degree, reference, (axis,)) for axis in axes])
    stiffness = np.einsum("aqi,aqj,q->ij", gradients, gradients, weights)
    local = stiffness + _DAMPING * np.eye(len(stiffness))
    rows, columns, entries = np.broadcast_arrays(facet_nodes[:, :, None], facet_nodes[:, None], local)
    return sparse.csr_array((entries.ravel(), (rows.ravel(), columns.ravel())))
