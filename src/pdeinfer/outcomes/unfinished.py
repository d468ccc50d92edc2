"""The outcome of a fit that reached no solution, or was stopped on its way."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.model import Problem
from pdeinfer.model.experiments import declared
from pdeinfer.outcomes.findings import Estimate, Findings
from pdeinfer.outcomes.outcome import Outcome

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


def stopped(outcome: Outcome) -> Outcome:
    """The outcome marked as not converged, with a warning that the time limit stopped it."""
    findings = replace(outcome.findings, converged=False, warnings=(TIME_LIMIT, *outcome.findings.warnings))
    return replace(outcome, findings=findings)
