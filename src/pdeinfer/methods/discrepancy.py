"""After a lack of fit: a model discrepancy that lets the fields follow the data, on any forward model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.departures import departures
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.estimate.pooled import merged
from pdeinfer.methods import gaussian_processes
from pdeinfer.methods.gaussian_processes import Averaged, Build, Fit
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.outcomes.findings import Findings, rms
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.priors.discrepancy import Discrepancy
from pdeinfer.priors.parameters import Parameters
from pdeinfer.scales.sampling import quadrature

_POINTS = 1024

# It gives the discrepancy that suits an experiment, its fit as written, and its data.
DiscrepancyOf = Callable[[Problem, Posterior, Measurements, np.random.Generator], Discrepancy]


def with_corrected_fields(
    outcome: Outcome,
    data: Measurements,
    discrepancy_of: DiscrepancyOf,
    build: Build,
    rng: np.random.Generator,
) -> Outcome:
    """The estimates stay, and their distribution is the prior. So each experiment is corrected by itself.

    Raises `SolveFailed` if a fit does not converge.
    """
    distribution = outcome.distribution
    problem = outcome.problem.at(distribution.transform.values(distribution.mean))
    posteriors = []
    parts = []
    for experiment, as_written, rows in zip(problem.experiments, outcome.posteriors, data.parts, strict=True):
        discrepancy = discrepancy_of(experiment, as_written, rows, rng)
        fit = fit_one(experiment, discrepancy, distribution.of(experiment.unknowns), rows, build, rng)
        averaged = fit.averaged(rng)
        ((posterior, findings),) = fit.iterate.likelihood.model.propagate(
            [averaged.component], averaged.noise, rng
        )
        if not findings.converged:
            raise SolveFailed(Failure.OVER_BUDGET)
        posteriors.append(posterior)
        parts.append(described(findings, fit, averaged, 0, posterior, as_written, rng))
    of_fields = merged(problem, parts)
    findings = replace(
        outcome.findings,
        noise=of_fields.noise,
        departures=of_fields.departures,
        moved=of_fields.moved,
        uncertainty=of_fields.uncertainty,
    )
    return replace(outcome, posteriors=posteriors, findings=findings, has_model_error=True)


def fit_one(
    experiment: Problem,
    discrepancy: Discrepancy,
    known: Gaussian,
    data: Measurements,
    build: Build,
    rng: np.random.Generator,
) -> Fit:
    """Fit the discrepancy of one experiment, whose unknowns have the prior `known`. Raises `SolveFailed`."""
    if not discrepancy.bases:
        raise SolveFailed(Failure.NO_SOLUTION)
    parameters = Parameters(experiment, known.transform.scale_of, (discrepancy,), known)
    fit = gaussian_processes.fit(parameters, build, data, rng)
    if not fit.has_converged:
        raise SolveFailed(Failure.OVER_BUDGET)
    return fit


def described(
    findings: Findings,
    fit: Fit,
    averaged: Averaged,
    index: int,
    corrected: Posterior,
    as_written: Posterior,
    rng: np.random.Generator,
) -> Findings:
    """Add how far the experiment at `index` has left its equations, and their solution."""
    parameters = fit.parameters.at(averaged.distribution.mean)
    experiment = parameters.problem.experiments[index]
    discrepancy = parameters.discrepancies[index]
    frame = discrepancy.frame

    # The fields' own residuals would also hold the point sources, and the numerical error of derivatives.
    with_residuals = []
    for position, departure in enumerate(departures(experiment, frame, corrected.centre, rng)):
        points, weights = quadrature(frame, _POINTS, rng, experiment.relations[position].place)
        residuals = discrepancy.total(position, parameters.values, corrected.centre, points)
        with_residuals.append(replace(departure, residual=float(np.abs(residuals) @ weights)))

    formulas = [experiment.quantities[name] for name in experiment.fields]
    points = experiment.domain.sample(_POINTS)
    distances = rms(corrected.centre(formulas, points) - as_written.centre(formulas, points))
    moved = dict(zip(experiment.fields, distances.tolist(), strict=True))
    return replace(findings, noise=averaged.noise, departures=tuple(with_residuals), moved=moved)
