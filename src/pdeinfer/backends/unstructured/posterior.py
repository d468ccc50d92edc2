"""The posterior of fields on a mesh, and its layout in a result file. Neither needs NGSolve."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag

from pdeinfer.backends.common.lagrange import Lagrange
from pdeinfer.backends.common.posterior import SolutionMixture
from pdeinfer.backends.common.storage import codec, round_sensitivities
from pdeinfer.backends.unstructured.formulation.variables import Axes
from pdeinfer.backends.unstructured.solution import MeshSolution
from pdeinfer.model import Problem
from pdeinfer.model.mesh.mesh import Mesh
from pdeinfer.output.groups import Group
from pdeinfer.scales.axis import Axis


class MeshMixture(SolutionMixture[MeshSolution]):
    kind = "mesh"

    @property
    def mesh(self) -> Mesh:
        return self.best_solution.mesh

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(Axis(low, high, False) for low, high in self.problem.domain.values())

    def with_error(self, add_error: Callable[[MeshSolution], MeshSolution]) -> "MeshMixture":
        """Add a latent variable for the numerical error, to which `add_error` makes a solution sensitive."""
        solutions = list(map(add_error, self.solutions))
        factors = np.array([block_diag(factor, 1.0) for factor in self.factors])
        latent = (*self.latent, solutions[0].names[-1])
        return MeshMixture(
            self.problem, solutions, self.values, self.weights, factors, self.errors, self.noise, latent
        )


def _save(solution: MeshSolution, problem: Problem) -> Group:
    mesh = solution.mesh
    group = Group.of(
        description="Fields that are Lagrange polynomials on each cell, and on each step in time.",
        sensitivities=solution.names,
        nodes_in_time=solution.in_time.nodes.tolist(),
        levels=None if solution.levels is None else solution.levels.tolist(),
        regions=list(mesh.regions),
        boundaries=list(mesh.boundaries),
    )
    group.add("nodes", ["node", "axis"], mesh.nodes, "coordinates of space")
    group.add("cells", ["cell", "cell_node"], mesh.cells, "the nodes of each cell, its vertices first")
    for index, cells in enumerate(mesh.regions.values()):
        group.add(f"region_{index}", [f"region_{index}_cell"], cells, "the cells of a region")
    for index, facets in enumerate(mesh.boundaries.values()):
        description = "the facets of a boundary, each as cell * vertices of a cell + the opposite vertex"
        group.add(f"boundary_{index}", [f"boundary_{index}_facet"], facets, description)
    group.add("step_ends", ["step_end"], solution.times, "the times at the ends of the steps")
    dimensions = ["column", "step", "node_in_time", "field", "place"]
    description = "the fields and then their sensitivities, at each node, or else at each node of each cell"
    columns = np.moveaxis(solution.values, -1, 0).copy()
    round_sensitivities(columns, columns.size)
    group.add("values", dimensions, columns, description)
    return group


def _load(group: Group, problem: Problem) -> MeshSolution:
    regions = {name: group[f"region_{index}"] for index, name in enumerate(group.json("regions"))}
    boundaries = {name: group[f"boundary_{index}"] for index, name in enumerate(group.json("boundaries"))}
    levels = group.json("levels")
    return MeshSolution(
        Mesh(group["nodes"], group["cells"], regions, boundaries),
        Axes(problem.coordinates),
        tuple(group.json("sensitivities")),
        group["step_ends"],
        Lagrange(np.array(group.json("nodes_in_time"))),
        np.ascontiguousarray(np.moveaxis(group["values"], 0, -1)),
        None if levels is None else np.array(levels),
    )


MESH_MIXTURE = codec(MeshMixture, 1, _save, _load)
