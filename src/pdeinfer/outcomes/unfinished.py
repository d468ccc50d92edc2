"""The outcome of a fit that reached no solution, or was stopped on its way."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.backends.pinn.representation.modes import Modes
from pdeinfer.backends.pinn.representation.network import Network
from pdeinfer.backends.pinn.representation.tangent import Tangent
from pdeinfer.backends.pinn.training.rounds import Budget
from pdeinfer.model import Problem
from pdeinfer.model.experiments import declared
from pdeinfer.outcomes.findings import Estimate, Findings
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import NoFields, Posterior, TangentMixture

TIME_LIMIT = "The time limit stopped the fit. This is the best that it had found: give it more time."


def without_intervals(
    problem: Problem, values: Mapping[str, float], warnings: Sequence[str] = ()
) -> Findings:
    """Findings with each constant at its value, or else at its guess, and its bounds as its interval."""
    unknowns = {
        name: Estimate(float(values.get(name, unknown.start)), math.inf, unknown.low, unknown.high, False)
        for name, unknown in (problem.unknowns | problem.noise_unknowns).items()
        if declared(name) not in problem.functions
    }
    correlations = tuple(map(tuple, np.eye(len(unknowns)).tolist()))
    return Findings(False, warnings=tuple(warnings), unknowns=unknowns, correlations=correlations)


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


def without_bands(
    network: Network, values: Mapping[str, float], measured: Iterable[str] = ()
) -> TangentMixture:
    """A posterior whose mean is the network, and whose standard deviations are NaN."""
    tangent = Tangent.of(network, [Modes.lowest(network.frame, 1)] * len(network.frame.scales))
    return TangentMixture(
        tangent,
        basis=np.zeros((len(tangent.shift), 1)),
        weights=np.ones(1),
        means=np.zeros((1, 1)),
        factors=np.full((1, 1, 1), np.nan),
        noise=dict.fromkeys(measured, np.full(1, np.nan)),
        values=values,
        of_unknowns=np.zeros((len(values), 1)),
    )


def stopped(outcome: Outcome) -> Outcome:
    """The outcome marked as not converged, with a warning that the time limit stopped it."""
    findings = replace(outcome.findings, converged=False, warnings=(TIME_LIMIT, *outcome.findings.warnings))
    return replace(outcome, findings=findings)
