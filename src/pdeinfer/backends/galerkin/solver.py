"""Solve to a tolerance, at any values of the unknowns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.common.elimination import with_fluxes_eliminated
from pdeinfer.backends.common.uncertain_terms import with_uncertain_terms
from pdeinfer.backends.galerkin.discretisation.jacobian import Assembler
from pdeinfer.backends.galerkin.discretisation.mesh import Mesh
from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.formulation.impulses import with_flux_impulses_as_sources
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.backends.galerkin.layout import Layout
from pdeinfer.backends.galerkin.meshing import doubled
from pdeinfer.backends.galerkin.on_mesh.forcing import RightSide
from pdeinfer.backends.galerkin.on_mesh.newton import Newton
from pdeinfer.backends.galerkin.on_mesh.steady import steady
from pdeinfer.backends.galerkin.on_mesh.stepping import march
from pdeinfer.backends.galerkin.options import MESHES, STEPS
from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.budget import Budget
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.model import Problem
from pdeinfer.model.symbolic.switches import TooManySwitches
from pdeinfer.priors.discrepancy import Discrepancy

_COLUMNS_PER_SOLVE = 16  # the sensitivities to so many unknowns count as much as the fields


@dataclass(frozen=True, eq=False)
class Grid:
    """A mesh. Its space and its assembler are built when they are first needed."""

    layout: Layout
    mesh: Mesh

    @cached_property
    def assembler(self) -> Assembler:
        space = Space(self.layout.problem, self.layout.plan, self.mesh)
        space.build_rows()
        return Assembler(space, self.layout.stages)

    def moved(self, values: Mapping[str, float]) -> "Grid":
        """Return the grid that follows the switches and peaks at these values of the unknowns."""
        try:
            layout, mesh = self.layout.moved(values, self.mesh)
        except TooManySwitches:
            raise SolveFailed(Failure.OVER_BUDGET) from None
        return self if layout is self.layout else Grid(layout, mesh)


@dataclass(frozen=True, eq=False)
class Solve:
    """A solution, with what a solve nearby can start from."""

    values: Mapping[str, float]
    solution: Solution
    tolerance: float
    error: float  # estimated cautiously. It is over the tolerance if the mesh reached its limits.
    mesh_error: float  # the estimate for space alone, which may be well under or a little over the tolerance
    iterations: int  # on the last mesh
    grid: Grid  # for the next solve. It is coarser than the solution's if that would have done.

    @property
    def effort(self) -> float:
        """The share that this took of the most iterations that its mesh allows, with the sensitivities."""
        iterations = self.iterations * (1 + len(self.solution.names) / _COLUMNS_PER_SOLVE)
        return iterations / self.grid.layout.meshing.max_iterations(self.solution.space.mesh)


class Solver:
    """The method of lines, with Galerkin's method in space and adaptive refinement of the mesh.

    It keeps nothing from one solve to the next.
    """

    def __init__(self, problem: Problem, discrepancy: Discrepancy | None = None) -> None:
        """Raise `NotApplicable` if the problem does not suit the method."""
        if discrepancy:
            problem = with_uncertain_terms(problem, discrepancy)
        problem = with_fluxes_eliminated(with_flux_impulses_as_sources(problem))
        self.problem = problem
        self.plan = Plan.of(problem)
        used = {name for relation in problem.relations for name in relation.unknowns}
        if discrepancy:
            used.update(discrepancy.unknowns)
        self.names = [name for name in problem.unknowns if name in used]
        layout = Layout(problem, self.plan, discrepancy)
        self.first_grid = Grid(layout, layout.meshing.first())
        if not layout.meshing.is_allowed(self.first_grid.mesh):
            raise NotApplicable("even its coarsest mesh is over the limits of size")

    def solve(
        self,
        values: Mapping[str, float],
        tolerance: float,
        near: Solve | None = None,
        max_iterations: float = math.inf,
    ) -> Solve:
        """Solve, estimate the error and refine, until the tolerance or a limit is reached.

        The tolerance is relative to each field's range, and the true error is usually a tenth of it or less.
        The solve starts from the mesh of `near`. Raises `SolveFailed`.
        """
        grid = _first_grid(near, values, tolerance) if near else self.first_grid.moved(values)
        meshing = grid.layout.meshing
        guess = near.solution if near else None
        best = None
        for refinement in range(MESHES.max_refinements):
            budget = Budget(min(max_iterations, meshing.max_iterations(grid.mesh)))
            solution = self.on_grid(values, tolerance, grid, guess, budget)
            if solution is not None:
                guess = solution
                error_ratio, next_mesh = meshing.adapted(solution, tolerance)
            elif refinement == 0:
                # Newton's method often fails on a mesh that cannot hold the solution.
                error_ratio = math.inf
                next_mesh = tuple(doubled(line) for line in grid.mesh)
            else:
                break

            size = meshing.count(grid.mesh)
            if solution is not None and reaches_end(solution, grid):
                error = error_ratio * tolerance
                best = Solve(values, solution, tolerance, error, error, budget.spent, grid)
                if error_ratio <= MESHES.slack:
                    if meshing.count(next_mesh) < MESHES.coarsening * size:
                        grid = Grid(grid.layout, next_mesh)
                    return replace(best, error=tolerance, grid=grid)

            finer = meshing.within_limits(next_mesh)
            is_at_limit = finer is not next_mesh and meshing.count(finer) < MESHES.refinement * size
            if error_ratio <= MESHES.slack or budget.is_exhausted or is_at_limit or not next_mesh:
                break
            grid = Grid(grid.layout, finer)

        if budget.is_exhausted and (best is None or best.error > MESHES.missed * tolerance):
            raise SolveFailed(Failure.OVER_BUDGET)
        if best is None:
            raise SolveFailed(Failure.NO_SOLUTION)
        return best

    def on_grid(
        self,
        values: Mapping[str, float],
        tolerance: float,
        grid: Grid,
        guess: Solution | None = None,
        budget: Budget | None = None,
    ) -> Solution | None:
        """Solve on one mesh. Only the steps in time follow the tolerance. `guess` serves a steady state.

        The solution ends early if it blows up or the budget is spent, and is None if no step succeeds.
        """
        layout = grid.layout
        right_side = RightSide(layout.discrepancy, values, self.names)
        newton = Newton(layout.problem.at(values), grid.assembler, tolerance, budget or Budget(), right_side)
        with np.errstate(all="ignore"):
            if layout.schedule:
                return march(newton, self.names, layout.schedule, layout.stops(tolerance))
            return steady(newton, self.names, guess)


def reaches_end(solution: Solution, grid: Grid) -> bool:
    """Return whether the solution reaches the end of the time range."""
    schedule = grid.layout.schedule
    return schedule is None or solution.times[-1] == schedule.ends[1]


def _first_grid(near: Solve, values: Mapping[str, float], tolerance: float) -> Grid:
    """Return the grid of `near`. For a tighter tolerance it is refined by its errors, which saves a solve."""
    grid = near.grid
    if tolerance < near.tolerance:
        meshing = grid.layout.meshing
        _, mesh = meshing.adapted(near.solution, tolerance)
        grid = Grid(grid.layout, meshing.within_limits(mesh))
    return grid.moved(values)


def extrapolated(near: Solve, values: Mapping[str, float]) -> Solution | None:
    """Return the first-order expansion about `near`, if its error is under a hundredth of the tolerance."""
    solution = near.solution
    old = np.array([near.values[name] for name in solution.names])
    changes = np.array([values[name] for name in solution.names]) - old
    if not changes.any():
        return solution
    unknown_change = np.max(np.abs(changes) / (np.abs(old) + 1e-300))
    # Within a narrow ramp, or across an event that moves, no change is small enough to be linear.
    if (
        unknown_change > MESHES.max_extrapolation
        or solution.widths.size
        or near.grid.moved(values) is not near.grid
    ):
        return None
    expansion, field_change = solution.extrapolated(changes)
    error = field_change * max(field_change, unknown_change, STEPS.max_sensitivity_error)
    return expansion if error < near.tolerance / 100 else None
