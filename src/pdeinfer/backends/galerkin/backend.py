"""What the workflow asks of the solver."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

import numpy as np

from pdeinfer.backends.common import NotApplicable
from pdeinfer.backends.common.propagation import at_known_values
from pdeinfer.backends.galerkin.accuracy import UNRESOLVED, Accuracy
from pdeinfer.backends.galerkin.model import GalerkinModel
from pdeinfer.backends.galerkin.on_mesh.forcing import exact_relations
from pdeinfer.backends.galerkin.options import MESHES
from pdeinfer.backends.galerkin.posterior import TensorMixture
from pdeinfer.backends.galerkin.solver import Solver
from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.accuracy import worst_relative_error
from pdeinfer.estimate.pooled import Pooled
from pdeinfer.forward import ForwardModel, Prediction, Solved
from pdeinfer.model import Face, Problem
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.priors.discrepancy import Discrepancy
from pdeinfer.progress import Report
from pdeinfer.scales.sizes import refitted, scaled_frame


def refusal(problem: Problem) -> NotApplicable | None:
    """Why the solver does not suit this problem, or None if it does."""
    try:
        for experiment in problem.experiments:
            Solver(experiment)
    except NotApplicable as error:
        return error
    return None


def discretisation(problem: Problem) -> str:
    """The solver's discretisation, in words."""
    kinds = []
    if any(name != "t" and name not in problem.periodic for name in problem.coordinates):
        kinds.append("Finite elements")
    if problem.periodic:
        kinds.append("Fourier modes")
    return " and ".join(kinds) or "Implicit steps in time"


def forward_model(
    problem: Problem, report: Report, discrepancies: Sequence[Discrepancy] = (), accuracy: float = 1.0
) -> ForwardModel:
    """All the experiments on their coarsest grids. Raises `NotApplicable` if the solver does not suit one."""
    pairs = zip_longest(problem.experiments, discrepancies)
    return Pooled(
        problem, [GalerkinModel.of(part, report, discrepancy, accuracy) for part, discrepancy in pairs]
    )


def discrepancy(
    problem: Problem, fitted: Posterior, data: Measurements, rng: np.random.Generator
) -> Discrepancy:
    """The discrepancy of one experiment, on the scales of its fit. It has thin layers where the grid has."""
    assert isinstance(fitted, TensorMixture)
    layers = {}
    for axis, (name, (low, high)) in enumerate(problem.domain.items()):
        widths = np.diff(fitted.solutions[0].panels(axis))[[0, -1]] / (high - low)
        for side, width in enumerate(widths.tolist()):
            if width < MESHES.thin_layer and name not in problem.periodic:
                layers[Face(axis, side)] = width
    fields = partial(fitted.centre, problem.field_formulas)
    frame = refitted(scaled_frame(problem, layers, data.values, rng), fields, rng)
    exact = exact_relations(problem, Solver(problem).plan)
    return Discrepancy.of(problem, frame, fitted.centre, exact, rng)


def solve(problem: Problem, accuracy: float | None, rng: np.random.Generator, report: Report) -> Solved:
    """Solve one experiment without data, to any `accuracy` that is asked for. Raises `SolveFailed`."""
    return at_known_values(accurate_model(problem, accuracy, report), problem, rng)


def accurate_model(problem: Problem, accuracy: float | None, report: Report) -> GalerkinModel:
    """One experiment, refined at its values until the relative error is `accuracy`, or suits its effort.

    Raises `SolveFailed`.
    """
    finest = min(accuracy or 1, 10 * MESHES.finest_tolerance) / 10
    model = GalerkinModel.of(problem, report).relaxed().relaxed()
    while True:
        prediction = model.predict(problem.values, Measurements())
        model = model.centred(prediction)
        if _is_accurate(model, prediction, accuracy):
            return model
        finer = model.refined(prediction, finest)
        if finer is None:
            return model
        model = finer


def _is_accurate(model: GalerkinModel, prediction: Prediction, asked: float | None) -> bool:
    _, solution, solve = prediction.fields
    accuracy = model.accuracy or Accuracy.of(model.problem, solve)
    if not asked:
        loosening = np.clip(solve.effort / MESHES.slight_effort, 1, 10) ** 2
        return bool(accuracy.relative_error <= MESHES.target_error * loosening)
    if accuracy.relative_error > UNRESOLVED:
        return False
    return worst_relative_error(model.problem, solution.evaluate, accuracy.errors) <= asked
