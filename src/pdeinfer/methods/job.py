"""What every method is given, and what the methods ask of a back end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.forward import ForwardModel
from pdeinfer.model import Problem
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import NoFields, Posterior
from pdeinfer.outcomes.unfinished import without_intervals
from pdeinfer.priors.discrepancy import Discrepancy
from pdeinfer.progress import Report


@dataclass(frozen=True)
class Job:
    """One fit of a problem to its data or, with no data, one solution of its equations."""

    problem: Problem
    data: Measurements
    method: str  # solver, pinn or prior
    reason: str  # for that method, in a sentence
    may_widen: bool  # whether a lack of fit widens the intervals
    rng: np.random.Generator
    report: Report

    @property
    def unfitted(self) -> Outcome:
        """The guesses, and no fields."""
        posteriors = [NoFields.of(experiment) for experiment in self.problem.experiments]
        findings = without_intervals(self.problem, self.problem.values)
        return Outcome(self.problem, posteriors, findings, self.method, self.reason, is_resolved=False)


class Backend(Protocol):
    """A module with these functions can fit constants, unknown functions and a model discrepancy."""

    def forward_model(
        self,
        problem: Problem,
        report: Report,
        discrepancies: Sequence[Discrepancy] = (),
        accuracy: float = 1.0,
    ) -> ForwardModel:
        """The coarsest model of all the experiments whose error is within `accuracy` of the data's scale."""

    def discrepancy(
        self, problem: Problem, fitted: Posterior, data: Measurements, rng: np.random.Generator
    ) -> Discrepancy:
        """The bases of one experiment's discrepancy, on the scales of its fit."""
