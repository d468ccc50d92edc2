"""Solve the equations alone, and check the accuracy that was asked for."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pdeinfer.diagnose.accuracy import worst_relative_error
from pdeinfer.estimate.pooled import merged
from pdeinfer.forward import Solved
from pdeinfer.methods.job import Job
from pdeinfer.model import Problem
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.progress import Report

# It solves one experiment, to any accuracy that is asked for.
Solve = Callable[[Problem, float | None, np.random.Generator, Report], Solved]


def solve(solve_one: Solve, job: Job, accuracy: float | None) -> Outcome:
    solved = [solve_one(experiment, accuracy, job.rng, job.report) for experiment in job.problem.experiments]
    posteriors, parts = zip(*solved, strict=True)
    findings = merged(job.problem, parts)
    outcome = replace(job.unfitted, posteriors=posteriors, findings=findings, is_resolved=findings.converged)
    return _require_accuracy(accuracy, outcome) if accuracy else outcome


def _require_accuracy(accuracy: float, outcome: Outcome) -> Outcome:
    """Mark a solution as not converged if its relative error is above the `accuracy` that was asked for."""
    findings = outcome.findings
    if not findings.converged:
        return outcome
    worst = max(
        worst_relative_error(experiment, posterior.centre, findings.uncertainty)
        for experiment, posterior in zip(outcome.problem.experiments, outcome.posteriors, strict=True)
    )
    if worst <= accuracy:
        return outcome
    other = "pinn" if outcome.method == "solver" else "solver"
    warning = (
        f"This method reaches an error of {worst:.1e} of the range, and {accuracy:.1e} is beyond its limits. "
        f"Ask for less, or try --method {other}."
    )
    findings = replace(findings, converged=False, warnings=(*findings.warnings, warning))
    return replace(outcome, findings=findings)
