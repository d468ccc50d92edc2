"""Whether a solution has the accuracy that was asked for."""

from dataclasses import replace

from pdeinfer.diagnose.accuracy import worst_relative_error
from pdeinfer.outcomes.outcome import Outcome


def require_accuracy(accuracy: float, outcome: Outcome) -> Outcome:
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
