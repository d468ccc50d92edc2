"""The answer if time runs out during training."""

from collections.abc import Sequence

from pdeinfer.backends.pinn.posterior import without_bands
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.model import Problem
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import NoFields, Posterior
from pdeinfer.outcomes.unfinished import without_intervals


def in_training(problem: Problem, budgets: Sequence[Budget], method: str, reason: str) -> Outcome:
    """The networks as they stand, with no bands. An experiment that has no network yet has no fields."""
    trained = {name: value for budget in budgets for name, value in budget.values.items()}
    values = {name: trained.get(name, value) for name, value in problem.values.items()}
    posteriors: list[Posterior] = []
    for experiment, budget in zip(problem.experiments, budgets, strict=True):
        if budget.network:
            experiment_values = {name: values[name] for name in experiment.unknowns}
            posteriors.append(without_bands(budget.network, experiment_values))
        else:
            posteriors.append(NoFields.of(experiment))
    return Outcome(problem, posteriors, without_intervals(problem, values), method, reason)
