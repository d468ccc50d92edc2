"""Add to the measured fields the fine structure that dense data shows and a smooth discrepancy cannot."""

import math
from dataclasses import replace

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.estimate.pooled import median
from pdeinfer.model import Problem
from pdeinfer.outcomes.detail import DETAIL, Details, fit_detail
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import LinearisedPosterior
from pdeinfer.progress import Report

_DETAILED = " The measured fields also follow fine detail that neighbouring rows agree on."


def with_detail(outcome: Outcome, data: Measurements, rng: np.random.Generator, report: Report) -> Outcome:
    """Where the equations have a lack of fit, dense data may depart from them on fine scales too."""
    findings = outcome.findings
    if not (findings.physics_contradicted and findings.converged):
        return outcome
    experiments = zip(outcome.problem.experiments, data.parts, outcome.posteriors, strict=True)
    detailed = [
        _fit_details(experiment, rows, posterior, rng, report)
        for experiment, rows, posterior in experiments
        if isinstance(posterior, LinearisedPosterior)
    ]
    posteriors, noises, sizes = zip(*detailed, strict=True)
    wider = {name: math.hypot(findings.uncertainty[name], size) for name, size in median(sizes).items()}
    findings = replace(
        findings, noise=findings.noise | median(noises), uncertainty=findings.uncertainty | wider
    )
    reason = outcome.reason + _DETAILED if wider else outcome.reason
    return replace(outcome, posteriors=posteriors, findings=findings, reason=reason)


def _fit_details(
    problem: Problem,
    data: Measurements,
    posterior: LinearisedPosterior,
    rng: np.random.Generator,
    report: Report,
) -> tuple[LinearisedPosterior, dict[str, float], dict[str, float]]:
    """Fit the residuals of each measured field of one experiment.

    Returns the new posterior and, for each field that has detail, the remaining noise and the detail's size.
    """
    details = {}
    noise = {}
    sizes = {}
    for index, name in enumerate(problem.fields):
        rows = data.quantities.get(name)
        if rows is None or len(rows.values) < DETAIL.min_rows:
            continue
        report(f"Looking for fine detail in {name}")
        residuals = rows.values - posterior.centre([problem.quantities[name]], rows.points)[0]
        fitted = fit_detail(
            problem.at(posterior.unknowns[0]).to_reference(rows.points), residuals, rows.sd, rng
        )
        if fitted is None:
            continue
        detail, held_out_error = fitted
        details[index] = detail
        sizes[name] = detail.sd((0,) * len(problem.coordinates))
        if np.isnan(rows.sd).all():
            variance = held_out_error**2 - sizes[name] ** 2
            noise[name] = math.sqrt(max(variance, held_out_error**2 / 4))
    return posterior.with_details(Details(details), noise), noise, sizes
