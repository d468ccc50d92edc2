"""What the workflow asks of the solver."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

import numpy as np

from pdeinfer.backends.galerkin.accuracy import UNRESOLVED, Accuracy
from pdeinfer.backends.galerkin.forcing import exact_relations
from pdeinfer.backends.galerkin.model import FINEST_TOLERANCE, GalerkinModel
from pdeinfer.backends.galerkin.posterior import SolutionMixture
from pdeinfer.backends.galerkin.solver import Solver
from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.accuracy import worst_relative_error
from pdeinfer.estimate.pooled import Pooled
from pdeinfer.forward import Component, ForwardModel, Prediction, Solved
from pdeinfer.model import Face, Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.priors.discrepancy import Discrepancy
from pdeinfer.progress import Report
from pdeinfer.scales.sizes import refitted, scaled_frame

# Without data, fields are solved to this share of their range. A solve of more than a slight effort may stop
# sooner, at up to a hundred times the error.
_TARGET_ERROR = 1e-5
_SLIGHT_EFFORT = 1e-3
_THIN = 2e-3  # an element or a step below this share of the range marks a boundary layer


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
    assert isinstance(fitted, SolutionMixture)
    layers = {}
    for axis, (name, (low, high)) in enumerate(problem.domain.items()):
        widths = np.diff(fitted.solutions[0].panels(axis))[[0, -1]] / (high - low)
        for side, width in enumerate(widths.tolist()):
            if width < _THIN and name not in problem.periodic:
                layers[Face(axis, side)] = width
    formulas = [problem.quantities[name] for name in problem.fields]
    frame = refitted(scaled_frame(problem, layers, data.values, rng), partial(fitted.centre, formulas), rng)
    exact = exact_relations(problem, Solver(problem).plan)
    return Discrepancy.of(problem, frame, fitted.centre, exact, rng)


def solve(problem: Problem, accuracy: float | None, rng: np.random.Generator, report: Report) -> Solved:
    """Solve one experiment without data, to any `accuracy` that is asked for. Raises `SolveFailed`."""
    model = accurate_model(problem, accuracy, report)
    transform = Transform(problem.unknowns)
    certain = Gaussian(transform, transform.of(problem.values), np.zeros((len(transform),) * 2))
    fields = model.predict(problem.values, Measurements()).fields
    (solved,) = model.propagate([Component(1.0, certain, fields)], {}, rng)
    return solved


def accurate_model(problem: Problem, accuracy: float | None, report: Report) -> GalerkinModel:
    """One experiment, refined at its values until the relative error is `accuracy`, or suits its effort.

    Raises `NotApplicable` or `SolveFailed`.
    """
    finest = min(accuracy or 1, 10 * FINEST_TOLERANCE) / 10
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
        loosening = np.clip(solve.effort / _SLIGHT_EFFORT, 1, 10) ** 2
        return bool(accuracy.relative_error <= _TARGET_ERROR * loosening)
    if accuracy.relative_error > UNRESOLVED:
        return False
    return worst_relative_error(model.problem, solution.evaluate, accuracy.errors) <= asked
