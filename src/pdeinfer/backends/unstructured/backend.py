"""What the workflow asks of the solver for shapes. NGSolve is imported only once a problem needs it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.common.propagation import at_known_values
from pdeinfer.backends.unstructured.options import ADAPTIVITY, SOLVES
from pdeinfer.data.table import Measurements
from pdeinfer.estimate.pooled import Pooled
from pdeinfer.forward import ForwardModel, Solved
from pdeinfer.model import Problem
from pdeinfer.model.geometry.domain import MESH_DIMENSIONS
from pdeinfer.model.symbolic.symbols import Normal
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.priors.discrepancy import Discrepancy
from pdeinfer.progress import Report
from pdeinfer.scales.sizes import refitted, scaled_frame

if TYPE_CHECKING:
    from pdeinfer.backends.unstructured.model import MeshModel


def refusal(problem: Problem) -> NotApplicable | None:
    """Why this solver does not suit the problem, or None if it does."""
    if len(problem.domain.space) not in MESH_DIMENSIONS:
        return NotApplicable("a mesh needs two or three coordinates of space")
    if problem.periodic:
        return NotApplicable("a mesh cannot be periodic")
    if any(problem.coordinates[axis] == "t" for hole in problem.holes for axis in hole.axes):
        return NotApplicable("a hole in a mesh cannot move")
    try:
        from pdeinfer.backends.unstructured.solver import Solver

        for experiment in problem.experiments:
            Solver(experiment)
    except ImportError:
        return NotApplicable("a mesh needs NGSolve, which has no build for this computer")
    except NotApplicable as error:
        return error
    return None


def discretisation(problem: Problem) -> str:
    """The discretisation, in words."""
    cells = "triangles" if len(problem.domain.space) == 2 else "tetrahedra"
    return f"Finite elements on an adaptive mesh of {cells}"


def forward_model(
    problem: Problem, report: Report, discrepancies: Sequence[Discrepancy] = (), accuracy: float = 1.0
) -> ForwardModel:
    """All the experiments on their coarsest meshes. Raises `NotApplicable` if this does not suit one."""
    from pdeinfer.backends.unstructured.model import MeshModel

    pairs = zip_longest(problem.experiments, discrepancies)
    return Pooled(problem, [MeshModel.of(part, report, discrepancy, accuracy) for part, discrepancy in pairs])


def discrepancy(
    problem: Problem, fitted: Posterior, data: Measurements, rng: np.random.Generator
) -> Discrepancy:
    """The discrepancy of one experiment, on the scales of its fit."""
    from pdeinfer.backends.unstructured.solver import Solver

    fields = partial(fitted.centre, problem.field_formulas)
    frame = refitted(scaled_frame(problem, {}, data.values, rng), fields, rng)
    whole = Discrepancy.of(problem, frame, fitted.centre, Solver(problem).weak_form.balanced_relations(), rng)
    # The terms of a condition with a normal are not those that the weak form has.
    has_normal = [relation.with_normals.has(Normal) for relation in problem.relations]
    bases = [
        basis for basis in whole.bases if basis.functions.kind != "terms" or not has_normal[basis.relation]
    ]
    return replace(whole, bases=tuple(bases))


def solve(problem: Problem, accuracy: float | None, rng: np.random.Generator, report: Report) -> Solved:
    """Solve one experiment without data, to any `accuracy` that is asked for. Raises `SolveFailed`."""
    return at_known_values(accurate_model(problem, accuracy, report), problem, rng)


def accurate_model(problem: Problem, accuracy: float | None, report: Report) -> "MeshModel":
    """One experiment, refined at its values until the relative error is `accuracy`, or suits its effort.

    Raises `SolveFailed`.
    """
    from pdeinfer.backends.unstructured.adaptivity import Goal
    from pdeinfer.backends.unstructured.model import MeshModel
    from pdeinfer.backends.unstructured.solver import Solver

    solver = Solver(problem)
    model = MeshModel(problem, solver, solver.first_grid, report, patience=SOLVES.relaxation**2)
    # The bands hold the error twice: where it is, and as its mean everywhere.
    goal = Goal(accuracy / 2) if accuracy else Goal(ADAPTIVITY.target_error, is_firm=False)
    return model.meeting(goal)
