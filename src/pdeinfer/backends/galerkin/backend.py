"""What the workflow asks of the solver."""

import numpy as np

from pdeinfer.backends.galerkin.accuracy import UNRESOLVED, Accuracy
from pdeinfer.backends.galerkin.model import FINEST_TOLERANCE, GalerkinModel
from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.accuracy import worst_relative_error
from pdeinfer.estimate.pooled import Pooled
from pdeinfer.forward import Component, ForwardModel, Prediction, Solved
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.model.transform import Transform
from pdeinfer.progress import Report

# Without data, fields are solved to this share of their range. A solve of more than a slight effort may stop
# sooner, at up to a hundred times the error.
_TARGET_ERROR = 1e-5
_SLIGHT_EFFORT = 1e-3


def forward_model(problem: Problem, report: Report) -> ForwardModel:
    """All the experiments on their coarsest grids. Raises `NotApplicable` if the solver does not suit one."""
    return Pooled(problem, [GalerkinModel.of(experiment, report) for experiment in problem.experiments])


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
    solution, solve = prediction.fields
    accuracy = model.accuracy or Accuracy.of(model.problem, solve)
    if not asked:
        loosening = np.clip(solve.effort / _SLIGHT_EFFORT, 1, 10) ** 2
        return bool(accuracy.relative_error <= _TARGET_ERROR * loosening)
    if accuracy.relative_error > UNRESOLVED:
        return False
    return worst_relative_error(model.problem, solution.evaluate, accuracy.errors) <= asked
