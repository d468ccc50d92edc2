"""Solve one experiment on a given grid, at any values of its unknowns."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
import sympy

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.common.elimination import with_fluxes_eliminated
from pdeinfer.backends.common.lagrange import Lagrange
from pdeinfer.backends.common.radau import tableau
from pdeinfer.backends.common.uncertain_terms import with_uncertain_terms
from pdeinfer.backends.unstructured.discretisation.coefficients import State
from pdeinfer.backends.unstructured.discretisation.mesh_velocity import mesh_velocities
from pdeinfer.backends.unstructured.formulation.magnitudes import (
    degenerate_fields,
    penalties,
    suggested_ranges,
)
from pdeinfer.backends.unstructured.formulation.regions import Regions
from pdeinfer.backends.unstructured.formulation.roles import Roles
from pdeinfer.backends.unstructured.formulation.variables import Axes, forcing
from pdeinfer.backends.unstructured.formulation.weak_form import WeakForm
from pdeinfer.backends.unstructured.grid import Grid
from pdeinfer.backends.unstructured.peaks import exponents, with_peaks_resolved
from pdeinfer.backends.unstructured.solution import MeshSolution
from pdeinfer.backends.unstructured.solving.collocation import STAGES
from pdeinfer.backends.unstructured.solving.sizes import field_sizes
from pdeinfer.backends.unstructured.solving.start import away_from_rest
from pdeinfer.backends.unstructured.solving.steady import SteadyState
from pdeinfer.backends.unstructured.solving.stepping import March
from pdeinfer.backends.unstructured.solving.system import System
from pdeinfer.errors import Failure, InputError, SolveFailed
from pdeinfer.model import Problem
from pdeinfer.model.geometry.domain import MESH_DEGREE
from pdeinfer.model.mesh import simplex
from pdeinfer.model.mesh.interpolation import on_nodes_of
from pdeinfer.model.meshing import Triangulation
from pdeinfer.priors.discrepancy import Discrepancy, ModeBasis

_KEPT_SYSTEMS = 2
_REMESHING = 2  # the effort of a new mesh, in solves


@dataclass(frozen=True)
class Solve:
    values: Mapping[str, float]
    grid: Grid
    solution: MeshSolution
    sizes: np.ndarray  # of the fields
    effort: float


class Solver:
    """Raises `NotApplicable` for a problem that has no weak form or no mesh."""

    def __init__(self, problem: Problem, discrepancy: Discrepancy | None = None) -> None:
        self.discrepancy = discrepancy
        forcings: dict[sympy.Symbol, list[tuple[ModeBasis, list[str]]]] = defaultdict(list)
        forced = []
        for basis in discrepancy.bases if discrepancy else ():
            if isinstance(basis.functions, ModeBasis):
                forced.append(basis.relation)
                forcings[forcing(basis.relation)].append((basis.functions, basis.names))
        uncertain = with_uncertain_terms(problem, discrepancy) if discrepancy else problem
        self.weak_form, triangulation = _formulated(uncertain, tuple(forced))
        self.problem = self.weak_form.problem
        self.axes = self.weak_form.axes
        self.regions = self.weak_form.regions
        self.controlled = self.weak_form.roles.controlled
        self._exponents = exponents(self.problem)
        triangulation = with_peaks_resolved(triangulation, self.problem, self._exponents, uncertain.values)
        self.first_grid = Grid.first(triangulation, self.weak_form.roles, self._placement(problem.values))
        # The unknowns that the fields depend on.
        unused = problem.observation_parameters
        self.names = tuple(name for name in uncertain.unknowns if name not in unused)
        self._system = lru_cache(_KEPT_SYSTEMS)(partial(System, self.weak_form, forcings=dict(forcings)))

    def solve(
        self,
        values: Mapping[str, float],
        grid: Grid,
        near: MeshSolution | None,
        patience: int,
        with_sensitivities: bool,
    ) -> Solve:
        """Start from a solution that is `near`. `patience` multiplies the budgets. Raises `SolveFailed`."""
        grid = self._placed(grid, values)
        mesh = grid.mesh
        system = self._system(mesh)
        names = self.names if with_sensitivities else ()
        velocities = mesh_velocities(mesh, self.regions, values, self.axes) if names else {}
        ranges = suggested_ranges(self.weak_form, values)
        with_penalties = {**values, **penalties(self.weak_form, values, ranges)}

        with np.errstate(all="ignore"):
            start = self._start(system, with_penalties, ranges, near)
            if self.axes.time is None:
                steady = SteadyState(system, with_penalties, patience)
                times, in_time = np.array([0.0, 1.0]), Lagrange(np.zeros(1))
                steps = [steady.solve(start, names, velocities)[None]]
                coupling = steady.coupling
            else:
                march = March(system, with_penalties, names, velocities, grid.time_accuracy)
                times, steps = march.solve(start, patience)
                in_time, coupling = tableau(STAGES).lagrange, march.coupling
        at_nodes = np.array([np.moveaxis(system.space.at_nodes(step), 1, -1) for step in steps])
        if not np.isfinite(at_nodes).all():
            raise SolveFailed(Failure.NOT_FINITE)
        solution = MeshSolution(mesh, self.axes, names, times, in_time, at_nodes)
        sizes = field_sizes(*solution.typical_extremes(), coupling)
        effort = grid.effort(len(self.problem.fields), self.weak_form.integrands.is_linear, len(steps))
        effort *= 1 + _REMESHING * bool(self.regions.unknowns)
        return Solve(values, grid, _at_fixed_points(solution, velocities), sizes, effort)

    def steady_state(self, solve: Solve) -> tuple[System, State]:
        """The discrete equations that a steady solution solves, and the state at which to linearise them."""
        system = self._system(solve.grid.mesh)
        ranges = suggested_ranges(self.weak_form, solve.values)
        with_penalties = {**solve.values, **penalties(self.weak_form, solve.values, ranges)}
        return system, State(with_penalties, 0.0, [system.space.interpolate(solve.solution.fields[0, 0])])

    def _placement(self, values: Mapping[str, float]) -> tuple[float, ...]:
        return tuple(float(values[name]) for name in self.regions.unknowns)

    def _placed(self, grid: Grid, values: Mapping[str, float]) -> Grid:
        """A grid that is as fine, and follows the regions and the peaks where these values put them."""
        if self._placement(values) != grid.placement:
            try:
                triangulation = self.regions.triangulate(self.problem.domain, values)
            except InputError:
                raise SolveFailed(Failure.NO_SOLUTION) from None
            grid = grid.transferred(triangulation, self._placement(values))
        resolved = with_peaks_resolved(grid.triangulation, self.problem, self._exponents, values)
        return replace(grid, triangulation=resolved)

    def _start(
        self, system: System, values: Mapping[str, float], ranges: np.ndarray, near: MeshSolution | None
    ) -> np.ndarray:
        """The coefficients of a nearby solution, or else of the suggested values that are nearest zero."""
        space = system.space
        if self.weak_form.integrands.is_linear:
            return np.zeros(space.size)
        if near:
            return space.interpolate(on_nodes_of(space.mesh, near.mesh, near.fields[0, 0]))
        levels = np.clip(0, *ranges.T)
        rest = space.interpolate(np.outer(levels, np.ones(len(space.nodes))))
        degenerate = degenerate_fields(self.weak_form, values, levels) if self.axes.time is None else []
        return away_from_rest(system, values, rest, degenerate) if degenerate else rest


@lru_cache(8)
def _formulated(problem: Problem, forced: tuple[int, ...]) -> tuple[WeakForm, Triangulation]:
    """The choice of a method does this work first, and the fit then finds it done."""
    problem = with_fluxes_eliminated(problem)
    axes = Axes(problem.coordinates)
    regions = Regions.of(problem.relations, axes)
    try:
        triangulation = regions.triangulate(problem.domain, problem.values)
    except InputError as error:
        raise NotApplicable(str(error).rstrip(".")) from None
    Grid.first(triangulation, Roles.of(problem, axes), ()).check_size(len(problem.fields))
    return WeakForm(problem, regions, triangulation.mesh(MESH_DEGREE), forced), triangulation


def _at_fixed_points(solution: MeshSolution, velocities: Mapping[str, np.ndarray]) -> MeshSolution:
    """Turn the sensitivities at nodes that move into those at fixed points: subtract velocity . gradient."""
    if not velocities:
        return solution
    mesh = solution.mesh
    reference = simplex.nodes(mesh.dimension, mesh.degree)
    values = solution.values[:, :, :, mesh.cells]
    gradients = np.array([simplex.basis(mesh.degree, reference, (axis,)) for axis in range(mesh.dimension)])
    jacobians = mesh.jacobians(reference)
    for name, velocity in velocities.items():
        in_reference = np.linalg.solve(jacobians, velocity[mesh.cells][..., None])[..., 0]
        along_velocity = np.einsum("cir,rij->cij", in_reference, gradients)
        values[..., 1 + solution.names.index(name)] -= (along_velocity @ values[..., :1])[..., 0]
    return replace(solution, values=values.reshape(*values.shape[:3], -1, values.shape[-1]))
