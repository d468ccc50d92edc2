"""The derivative of a steady state's readings by a spline that is added to an unknown function.

With the residual R(u, c) = 0 and the readings f(u, c), it is f_c - f_u R_u⁻¹ R_c. A product with it takes one
solve, and a product with its transpose one adjoint solve, from the same factors.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from pdeinfer.backends.unstructured.discretisation.linear.inverse import MatrixInverse
from pdeinfer.backends.unstructured.discretisation.space import Space
from pdeinfer.backends.unstructured.solution import MeshSolution
from pdeinfer.backends.unstructured.solver import Solve, Solver
from pdeinfer.data.table import Measurements
from pdeinfer.model import Formula, Quantity, Slot
from pdeinfer.model.experiments import declared
from pdeinfer.model.mesh.interpolation import PointBasis
from pdeinfer.numerics.splines import SplineGrid


def has_adjoint(solver: Solver, formulas: Mapping[str, Quantity], data: Measurements) -> bool:
    """It takes a steady problem, most of whose readings are formulas at their own points."""
    local_rows = sum(len(data.values[name]) for name in formulas if isinstance(formulas[name], Formula))
    return solver.axes.time is None and 2 * local_rows >= len(data)


def by_spline(
    solver: Solver,
    solve: Solve,
    formulas: Mapping[str, Quantity],
    data: Measurements,
    function: str,
    grid: SplineGrid,
) -> LinearOperator:
    """The Jacobian, as [rows, products of B-splines]. The rows of integrals and of sensors are zero."""
    system, state = solver.steady_state(solve)
    by_fields, direct = zip(
        *_readings(solve.solution, system.space, formulas, data, function, grid), strict=True
    )
    inverse = _as_operator(system.inverse(system.forms.jacobians(state)), system.space.size)
    by_residual = aslinearoperator(-sparse.vstack(by_fields, "csr")) @ inverse

    loads = aslinearoperator(sparse.csr_array((system.space.size, grid.size)))
    for node, by_nodes, arguments in system.forms.by_series(state):
        if declared(node.function.name) == function:
            loads += aslinearoperator(by_nodes) @ aslinearoperator(grid.basis(node.orders, arguments))
    return aslinearoperator(sparse.vstack(direct, "csr")) + by_residual @ loads


def _readings(
    solution: MeshSolution,
    space: Space,
    formulas: Mapping[str, Quantity],
    data: Measurements,
    function: str,
    grid: SplineGrid,
) -> Iterator[tuple[sparse.csr_array, sparse.csr_array]]:
    """Each quantity's partial derivatives by the coefficients of the fields, and by those of the spline."""
    for name, formula in formulas.items():
        points = data.quantities[name].points
        by_fields = sparse.csr_array((len(points), space.size))
        direct = sparse.csr_array((len(points), grid.size))
        if isinstance(formula, Formula):
            jets = {slot: jet[0] for slot, jet in solution.jets(set(formula.slots), points, 1).items()}
            basis = PointBasis.at(solution.mesh, points)
            for slot, partial in formula.linearise(points, jets)[1].items():
                by_fields += _slot_rows(solution, space, basis, slot) * partial[:, None]
            for node, partial, arguments in formula.by_series(points, jets):
                if declared(node.function.name) == function:
                    direct += grid.basis(node.orders, arguments) * partial[:, None]
        yield by_fields, direct


def _slot_rows(solution: MeshSolution, space: Space, basis: PointBasis, slot: Slot) -> sparse.csr_array:
    """The matrix that evaluates a derivative of a field at some points."""
    values = basis(solution.axes.space_columns(slot))
    nodes = solution.mesh.cells[basis.cells]
    starts = np.arange(len(nodes) + 1) * nodes.shape[1]
    by_nodes = sparse.csr_array(
        (values.ravel(), nodes.ravel(), starts), (len(nodes), len(solution.mesh.nodes))
    )
    to_nodes = space.fields[slot.field].to_nodes
    selection = sparse.eye_array(to_nodes.shape[1], space.size, k=space.spans[slot.field].start)
    return by_nodes @ to_nodes @ selection


def _as_operator(inverse: MatrixInverse, size: int) -> LinearOperator:
    def solve(columns: np.ndarray) -> np.ndarray:
        return inverse(columns.T).T

    def solve_adjoint(columns: np.ndarray) -> np.ndarray:
        return inverse.transposed(columns.T).T

    return LinearOperator((size, size), solve, solve_adjoint, solve, float, solve_adjoint)
