"""Solve to a tolerance, at any values of the unknowns. The mesh follows the solution from call to call."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.backends.galerkin.discretisation.jacobian import Assembler
from pdeinfer.backends.galerkin.discretisation.mesh import relations_along
from pdeinfer.backends.galerkin.discretisation.space import Space
from pdeinfer.backends.galerkin.formulation.elimination import with_fluxes_eliminated
from pdeinfer.backends.galerkin.formulation.impulses import NotApplicable, with_flux_impulses_as_sources
from pdeinfer.backends.galerkin.formulation.plan import Plan
from pdeinfer.backends.galerkin.meshing import Meshing, doubled
from pdeinfer.backends.galerkin.newton import Newton, Work
from pdeinfer.backends.galerkin.schedule import Schedule
from pdeinfer.backends.galerkin.solution import Solution
from pdeinfer.backends.galerkin.steady import steady
from pdeinfer.backends.galerkin.stepping import STAGES, march
from pdeinfer.model import Problem
from pdeinfer.model.analysis.peaks import have_moved, peaks

_MAX_REFINEMENTS = 12
_SLACK = 2.0  # a mesh is kept while its error is within this factor of the tolerance
# As ratios of the numbers of coefficients: a mesh is coarsened only for this saving, and at the limits of
# size it is refined only for this gain.
_COARSENING_RATIO = 0.6
_REFINEMENT_RATIO = 1.2

_MAX_EXTRAPOLATION = 0.02  # the relative change of an unknown
_SENSITIVITY_ERROR = 0.01  # the relative error of a large system's sensitivities

_WORK_PER_BLOCK_AND_AXIS = 1e-3
_WORK_PER_MATRIX_ENTRY = 3e-7


@dataclass(frozen=True)
class Attempt:
    solution: Solution | None  # None if it blew up, or if the work ran out
    error: float  # estimated cautiously. It is over the tolerance if the mesh reached its limits.
    cost: float  # of one solution on that mesh


@dataclass(frozen=True)
class _Anchor:
    """The last full solve, from which nearby solutions are extrapolated."""

    attempt: Attempt
    unknowns: np.ndarray
    tolerance: float


class Solver:
    """The method of lines, with Galerkin's method in space and adaptive refinement of the mesh."""

    def __init__(self, problem: Problem) -> None:
        """Raise `NotApplicable` if the problem does not suit the method."""
        problem = with_fluxes_eliminated(with_flux_impulses_as_sources(problem))
        self.problem = problem
        self.plan = Plan.of(problem)
        self.work = Work()
        used = {name for relation in problem.relations for name in relation.unknowns}
        self.names = [name for name in problem.unknowns if name in used]
        self._stages = 1 if self.plan.time is None else STAGES[len(self.plan.space)]
        self._lay_out(problem)
        self.mesh = self.meshing.first()
        if not self.meshing.is_allowed(self.mesh):
            raise NotApplicable("even its coarsest mesh is over the limits of size")
        self._discretisation: tuple[Space, Assembler] | None = None
        self._last_steady_state: Solution | None = None
        self._anchor: _Anchor | None = None

    def place(self, values: Mapping[str, float]) -> None:
        """Move the mesh and the steps with any switch or narrow peak whose position is an unknown."""
        moved_axes = {
            axis
            for axis, old_peaks in enumerate(self._peaks)
            if have_moved(old_peaks, peaks(relations_along(self.problem, axis), axis, values))
        }
        event_parameters = self.plan.coupling.event_parameters
        if not moved_axes and all(values[name] == self.problem.values[name] for name in event_parameters):
            return
        old_meshing = self.meshing
        self._lay_out(self.problem.at(values))
        if moved_axes.intersection(self.plan.space):
            self.mesh = self.meshing.first()
        else:
            self.mesh = self.meshing.moved(self.mesh, old_meshing)
        self._anchor = None
        self._discretisation = None

    def solve(self, values: Mapping[str, float], tolerance: float, work_limit: float = math.inf) -> Attempt:
        """Solve to a `tolerance` that is relative to each field's range.

        The true error is usually a tenth of the tolerance, or less.
        """
        unknowns = np.array([values[name] for name in self.names])
        self.work.limit = self.work.spent + work_limit
        self.place(values)
        if self._anchor is not None:
            extrapolated = _extrapolated(self._anchor, unknowns, tolerance)
            if extrapolated is not None:
                return extrapolated
            self._refine_ahead(self._anchor, tolerance)
        attempt = self._solve_adaptively(values, tolerance)
        if attempt.solution and not self.work.is_exhausted:
            self._anchor = _Anchor(attempt, unknowns, tolerance)
        return attempt

    def on_mesh(self, values: Mapping[str, float], tolerance: float) -> Solution | None:
        """Solve on the mesh as it stands. Only the steps in time follow the tolerance."""
        space, assembler = self._discretise()
        newton = Newton(self.problem.at(values), assembler, space, tolerance, self.work)
        with np.errstate(all="ignore"):
            if self.schedule:
                return march(newton, self.names, self.schedule)
            solution = steady(newton, self.names, self._last_steady_state)
        if solution is not None:
            self._last_steady_state = solution
        return solution

    def reaches_end(self, solution: Solution) -> bool:
        """Return whether the solution reaches the end of the time range."""
        return self.schedule is None or solution.times[-1] == self.schedule.ends[1]

    def _lay_out(self, problem: Problem) -> None:
        """Locate the switches and peaks. If that raises `TooManySwitches`, the solver stays as it was."""
        meshing = Meshing(problem, self.plan, self._stages)
        self.schedule = None if self.plan.time is None else Schedule(problem, self.plan, self.plan.time)
        self.problem = problem
        self.meshing = meshing
        axes = range(len(problem.coordinates))
        self._peaks = [peaks(relations_along(problem, axis), axis, problem.values) for axis in axes]

    def _discretise(self) -> tuple[Space, Assembler]:
        """Return the space and the assembler of the current mesh, which are built once for each mesh."""
        if self._discretisation is None or self._discretisation[0].mesh is not self.mesh:
            space = Space(self.problem, self.plan, self.mesh)
            space.build_rows()
            self._discretisation = space, Assembler(space, self._stages)
            lengths = self.meshing.lengths(self.mesh)
            block_work = _WORK_PER_BLOCK_AND_AXIS * len(space.blocks) * len(lengths)
            self.work.spent += block_work + _WORK_PER_MATRIX_ENTRY * sum(lengths) ** 2
        return self._discretisation

    def _refine_ahead(self, anchor: _Anchor, tolerance: float) -> None:
        """For a tighter tolerance, refine by the last solution's errors. That saves a solve."""
        solution = anchor.attempt.solution
        assert solution
        if tolerance < anchor.tolerance and solution.space.mesh is self.mesh:
            _, mesh = self.meshing.adapted(solution, tolerance)
            self.mesh = self.meshing.within_limits(mesh)

    def _solve_adaptively(self, values: Mapping[str, float], tolerance: float) -> Attempt:
        """Solve, estimate the error and refine, until the tolerance or a limit is reached."""
        meshing = self.meshing
        original_mesh = self.mesh
        best = Attempt(None, math.inf, 0.0)
        for refinement in range(_MAX_REFINEMENTS):
            spent_before = self.work.spent
            solution = self.on_mesh(values, tolerance)
            if solution is not None:
                error_ratio, next_mesh = meshing.adapted(solution, tolerance)
            elif refinement == 0:
                # Newton's method often fails on a mesh that cannot hold the solution.
                error_ratio = math.inf
                next_mesh = tuple(doubled(line) for line in self.mesh)
            else:
                break

            size = meshing.count(self.mesh)
            if solution is not None and self.reaches_end(solution):
                best = Attempt(solution, error_ratio * tolerance, self.work.spent - spent_before)
                if error_ratio <= _SLACK:
                    if meshing.count(next_mesh) < _COARSENING_RATIO * size:
                        self.mesh = next_mesh
                    return replace(best, error=tolerance)

            allowed = meshing.within_limits(next_mesh)
            is_at_limit = allowed is not next_mesh and meshing.count(allowed) < _REFINEMENT_RATIO * size
            if error_ratio <= _SLACK or self.work.is_exhausted or is_at_limit or not next_mesh:
                break
            self.mesh = allowed
        self.mesh = best.solution.space.mesh if best.solution else original_mesh
        return best


def _extrapolated(anchor: _Anchor, unknowns: np.ndarray, tolerance: float) -> Attempt | None:
    """Extrapolate linearly from the anchor, if the error of that is under a hundredth of the tolerance."""
    solution = anchor.attempt.solution
    assert solution
    changes = unknowns - anchor.unknowns
    unknown_change = np.max(np.abs(changes) / (np.abs(anchor.unknowns) + 1e-300), initial=0)
    is_near = anchor.tolerance == tolerance and unknown_change < _MAX_EXTRAPOLATION
    # Within a narrow ramp, no change is small enough to be linear.
    if not is_near or solution.widths.size:
        return None
    extrapolated, field_change = solution.extrapolated(changes)
    error = field_change * max(field_change, unknown_change, _SENSITIVITY_ERROR)
    return replace(anchor.attempt, solution=extrapolated) if error < tolerance / 100 else None
