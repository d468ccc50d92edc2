"""Estimate the error by a solution of one degree less, and refine the mesh where that error arises."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pdeinfer.backends.unstructured.grid import Grid, Marking
from pdeinfer.backends.unstructured.options import ADAPTIVITY
from pdeinfer.backends.unstructured.solution import MeshSolution
from pdeinfer.backends.unstructured.solver import Solve, Solver
from pdeinfer.errors import SolveFailed
from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.interpolation import on_nodes_of
from pdeinfer.progress import Report

ERROR = "numerical error"  # as a variable of unit size, to which the fields are sensitive

# The solution of lower degree takes steps of half the length, so the difference holds the error in time too.
_TIGHTER_STEPS = 16
_INSIDE = 1e-6  # of a step, so that a node in time is on its own side of a switch
_SLOW = 0.7  # a round that leaves more of the error than this has not met its cause


@dataclass(frozen=True, eq=False)
class ErrorEstimate:
    solve: Solve
    differences: np.ndarray  # from the solution of lower degree, in the form of `MeshSolution.fields`
    controlled: tuple[int, ...]

    @classmethod
    def of(cls, solver: Solver, solve: Solve, patience: int) -> "ErrorEstimate":
        """Raises `SolveFailed`."""
        grid, solution = solve.grid, solve.solution
        lower_grid = replace(grid, degree=grid.degree - 1, time_accuracy=grid.time_accuracy / _TIGHTER_STEPS)
        lower = solver.solve(solve.values, lower_grid, solution, patience, with_sensitivities=False).solution

        # The two meshes have the same cells.
        mesh = solution.mesh
        cells, nodes = np.divmod(np.unique(mesh.cells, return_index=True)[1], mesh.cells.shape[1])
        weights = simplex.basis(lower.mesh.degree, simplex.nodes(mesh.dimension, mesh.degree))[nodes]
        differences = solution.fields.copy()
        for step, times in enumerate(_inner_times(solution)):
            in_cells = lower.fields_at(times)[..., lower.mesh.cells[cells]]
            differences[step] -= np.einsum("tfpn,pn->tfp", in_cells, weights)
        return cls(solve, differences, solver.controlled)

    @cached_property
    def relative_error(self) -> float:
        """The largest root mean square of any field, over its size."""
        mesh = self.solve.solution.mesh
        reference, weights = simplex.gauss_rule(mesh.dimension, mesh.degree + 1)
        mean_squares = self._squares(simplex.basis(mesh.degree, reference), weights / weights.sum())
        return self._error_over_difference * float(
            np.sqrt(np.max(mean_squares @ mesh.volumes) / mesh.volumes.sum())
        )

    def marking(self, share: float) -> Marking:
        """Dörfler's marking, by the energy of the error and by its square.

        The energy finds the corners, which pollute the whole field. At a point source it never falls, and
        the square then finds the rest.
        """
        mesh, energies = self.solve.solution.mesh, self._energies
        cells = _largest(energies, share) | _largest(energies * mesh.diameters**2, share)
        return Marking(cells, mesh.nodes[self._singular_vertices])

    @cached_property
    def errors(self) -> np.ndarray:
        """Signed, in the form of `MeshSolution.fields`."""
        return self._error_over_difference * self.differences

    @cached_property
    def as_sensitivity(self) -> MeshSolution:
        """The fields, with a sensitivity to `ERROR` alone."""
        solution = self.solve.solution
        return replace(solution, names=(ERROR,), values=np.stack([solution.fields, self.errors], axis=-1))

    def added_to(self, solution: MeshSolution) -> MeshSolution:
        """Give a solution at nearby values a sensitivity to `ERROR`."""
        estimated = self.solve.solution
        errors = self.errors
        if not np.array_equal(solution.times, estimated.times):
            as_solution = replace(estimated, names=(), values=errors[..., None])
            errors = np.array([as_solution.fields_at(times) for times in _inner_times(solution)])
        errors = on_nodes_of(solution.mesh, estimated.mesh, errors)
        return solution.with_sensitivities((ERROR,), errors[..., None])

    @cached_property
    def _error_over_difference(self) -> float:
        """At a singular vertex, one more degree gains little, so the difference shows less of the error."""
        simplices = self.solve.solution.mesh.simplices
        is_singular = np.isin(simplices, self._singular_vertices).any(axis=1)
        share = self._energies[is_singular].sum() / (self._energies.sum() or 1.0)
        return float(np.interp(share, [0, 1], ADAPTIVITY.error_over_difference))

    @cached_property
    def _energies(self) -> np.ndarray:
        """Roughly the squared gradient of the differences, integrated over each cell that may be split."""
        mesh = self.solve.solution.mesh
        reference, weights = simplex.gauss_rule(mesh.dimension, mesh.degree)
        gradients = [simplex.basis(mesh.degree, reference, (axis,)) for axis in range(mesh.dimension)]
        changes = self._squares(np.vstack(gradients), np.tile(weights, mesh.dimension)).sum(axis=0)
        may_be_split = mesh.diameters > ADAPTIVITY.least_cell * np.ptp(mesh.nodes, axis=0).max()
        return may_be_split * changes * mesh.diameters ** (mesh.dimension - 2)

    @cached_property
    def _singular_vertices(self) -> np.ndarray:
        """Those whose cells hold much of the energy, and far more than the next cells."""
        simplices, energies = self.solve.solution.mesh.simplices, self._energies
        cells = np.repeat(np.arange(len(simplices)), simplices.shape[1])
        incidence = sparse.csr_array((np.ones(len(cells)), (simplices.ravel(), cells)))
        in_patch = incidence @ energies
        vertices = np.flatnonzero(in_patch > ADAPTIVITY.singular_share * energies.sum())
        wider_patches = (incidence[vertices] @ incidence.T @ incidence) > 0
        return vertices[in_patch[vertices] > ADAPTIVITY.concentration * (wider_patches @ energies)]

    def _squares(self, functionals: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Weighted sums of squares of the relative differences, averaged over time: [fields, cells]."""
        solution, fields = self.solve.solution, list(self.controlled)
        total = np.zeros((len(fields), len(solution.mesh.cells)))
        for share, step in zip(
            np.diff(solution.times) / np.ptp(solution.times), self.differences, strict=True
        ):
            # The first node in time may hold an initial value that no mesh resolves, for an instant.
            in_cells = step[len(step) // 2 :, fields][..., solution.mesh.cells]
            total += share * np.mean((in_cells @ functionals.T) ** 2 @ weights, axis=0)
        return total / self.solve.sizes[fields, None] / self.solve.sizes[fields, None]


class Goal(NamedTuple):
    """Where refinement ends."""

    error: float
    is_firm: bool = True  # if not, the error rises with the effort, up to half of what counts as resolved
    max_effort: float = ADAPTIVITY.max_effort

    def is_met(self, estimate: ErrorEstimate) -> bool:
        effort = estimate.solve.effort
        allowed = self.error
        if not self.is_firm:
            loosened = self.error * effort / ADAPTIVITY.slight_effort
            allowed = max(allowed, min(loosened, ADAPTIVITY.unresolved_error / 2))
        return estimate.relative_error <= allowed or effort > self.max_effort


def first_estimate(solver: Solver, grid: Grid, patience: int, report: Report) -> ErrorEstimate:
    """Solve at the problem's values. Raises `SolveFailed`.

    Nonlinear equations may have no steady state on a mesh that is too coarse, as a fast flow has none.
    Nothing then shows where to refine, so all cells are split for as long as solves are quick.
    """
    is_nonlinear_steady_state = solver.axes.time is None and not solver.weak_form.integrands.is_linear
    while True:
        try:
            solve = solver.solve(solver.problem.values, grid, None, patience, with_sensitivities=False)
            return ErrorEstimate.of(solver, solve, patience)
        except SolveFailed:
            effort = grid.effort(len(solver.problem.fields), is_linear=False, step_count=1)
            if not is_nonlinear_steady_state or effort > ADAPTIVITY.blind_effort:
                raise
        grid = grid.refined(Marking(np.ones(len(grid.mesh.cells), bool), np.empty((0, grid.dimension))))
        report(f"Refining the mesh to {len(grid.mesh.cells):,} cells")


def adapted(
    solver: Solver, estimate: ErrorEstimate, goal: Goal, patience: int, report: Report
) -> ErrorEstimate:
    """Refine until the goal is met, or the limits of size are reached."""
    target = goal.error
    # The error in time is at most the whole error, and falls in proportion to the accuracy of the steps.
    reduction = min(target / (estimate.relative_error or target), 1.0)
    time_accuracy = estimate.solve.grid.time_accuracy
    time_accuracy = min(time_accuracy, max(target, reduction * time_accuracy))
    for _ in range(ADAPTIVITY.max_rounds):
        solve, error = estimate.solve, estimate.relative_error
        if goal.is_met(estimate):
            break
        grid = replace(_next_grid(estimate), time_accuracy=time_accuracy)
        if grid.size * len(solver.problem.fields) > ADAPTIVITY.max_unknowns:
            break
        report(f"Refining the mesh to {len(grid.mesh.cells):,} cells")
        try:
            estimate = _estimate_on(solver, solve, grid, patience)
        except SolveFailed:
            break
        if estimate.relative_error > _SLOW * error:
            time_accuracy /= 4
    return estimate


def _next_grid(estimate: ErrorEstimate) -> Grid:
    """Fewer cells are marked where the usual share would make a solve both costly and far costlier."""
    solve = estimate.solve
    for share in ADAPTIVITY.marked_shares:
        grid = solve.grid.refined(estimate.marking(share))
        growth = grid.size / solve.grid.size
        if growth < ADAPTIVITY.max_costly_growth or growth * solve.effort < ADAPTIVITY.costly_effort:
            break
    return grid


def _estimate_on(solver: Solver, near: Solve, grid: Grid, patience: int) -> ErrorEstimate:
    """Solve at the same values on another grid. Raises `SolveFailed`."""
    solve = solver.solve(near.values, grid, near.solution, patience, with_sensitivities=False)
    return ErrorEstimate.of(solver, solve, patience)


def _inner_times(solution: MeshSolution) -> np.ndarray:
    """The nodes in time of each step, a little towards its middle."""
    times = solution.node_times
    return times + _INSIDE * (times.mean(axis=1, keepdims=True) - times)


def _largest(indicators: np.ndarray, share: float) -> np.ndarray:
    """A mask of the fewest entries that make up a share of the sum."""
    descending = np.sort(indicators)[::-1]
    count = np.searchsorted(np.cumsum(descending), share * descending.sum())
    return indicators >= descending[min(count, len(descending) - 1)]
