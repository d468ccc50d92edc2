"""An accuracy that was asked for: the numerical error of each field, as a share of its range."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from pdeinfer.inference.outcome import Outcome
from pdeinfer.inference.places import open_points
from pdeinfer.problem import Problem

_FLAT = 30  # a field whose range is under this many of its errors is constant, and has no range to judge by


def reached(problem: Problem, fields: Callable[..., np.ndarray], errors: Mapping[str, float]) -> float:
    """For the worst field. `fields` evaluates formulas, and `errors` are root mean squares."""
    values = fields([problem.quantities[name] for name in problem.fields], open_points(problem))
    pairs = zip(map(errors.__getitem__, problem.fields), np.ptp(values, axis=1), strict=True)
    return max((error / span for error, span in pairs if span > _FLAT * error), default=0.0)


def held_to(accuracy: float, outcome: Outcome) -> Outcome:
    findings = outcome.findings
    if not findings.converged:
        return outcome
    each = zip(outcome.problem.experiments, outcome.posteriors, strict=True)
    if (worst := max(reached(own, fit.centre, findings.uncertainty) for own, fit in each)) <= accuracy:
        return outcome
    other = "pinn" if outcome.method == "solver" else "solver"
    warning = (
        f"This method reaches an error of {worst:.1e} of the range, and {accuracy:.1e} is beyond its limits. "
        f"Ask for less, or try --method {other}."
    )
    return replace(
        outcome, findings=replace(findings, converged=False, warnings=(*findings.warnings, warning))
    )
