"""After a lack of fit: a model discrepancy that lets the fields follow the data, on any forward model.

Each function here raises `SolveFailed` if the fit of the discrepancy does not converge.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.departures import departures
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.estimate.pooled import merged
from pdeinfer.forward import Solved
from pdeinfer.methods import functions, gaussian_processes
from pdeinfer.methods.gaussian_processes import Averaged, Fit
from pdeinfer.methods.job import Backend, Job
from pdeinfer.model import Problem
from pdeinfer.model.gaussian import Gaussian
from pdeinfer.outcomes.findings import Findings, rms
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.priors.joint_model import Experiment, JointModel
from pdeinfer.priors.parameters import Parameters
from pdeinfer.scales.sampling import quadrature
from pdeinfer.uncertainty import nuts

_POINTS = 1024


def corrected(backend: Backend, job: Job, outcome: Outcome) -> Outcome:
    """The outcome with a discrepancy in its fields. Only unknown functions are estimated again."""
    problem = outcome.problem
    solved: list[Solved] = []
    described = []
    for fit in _fits(backend, job, problem, outcome.posteriors, outcome.distribution):
        averaged = fit.averaged(job.rng)
        parameters = fit.parameters.at(averaged.distribution.mean)
        propagated = fit.iterate.likelihood.model.propagate([averaged.component], averaged.noise, job.rng)
        for index, (posterior, findings) in enumerate(propagated):
            if not findings.converged:
                raise SolveFailed(Failure.OVER_BUDGET)
            as_written = outcome.posteriors[len(solved)]
            findings = _with_departures(findings, parameters, index, posterior, as_written, job.rng)
            described.append(replace(findings, noise=averaged.noise))
            solved.append(Solved(posterior, findings))
    if problem.functions:
        outcome = functions.with_estimates(replace(outcome, findings=Findings(True, True)), fit, averaged)
    if _is_joint(problem):
        outcome = replace(outcome, sampled=partial(_sampled, job, fit, averaged))
    of_fields = merged(problem, described)
    findings = replace(
        outcome.findings,
        noise=of_fields.noise,
        departures=of_fields.departures,
        moved=of_fields.moved,
        uncertainty=of_fields.uncertainty,
    )
    posteriors = [posterior for posterior, _ in solved]
    return replace(outcome, posteriors=posteriors, findings=findings, has_discrepancy=True)


def carried(
    backend: Backend, job: Job, posteriors: Sequence[Posterior], distribution: Gaussian, new: Problem
) -> list[Posterior]:
    """Fit the discrepancy of the job's problem, and solve `new`, which has other constants, with it."""
    fits = _fits(backend, job, job.problem, posteriors, distribution)
    results = []
    for fit, problem in zip(fits, [new] if _is_joint(job.problem) else new.experiments, strict=True):
        averaged = fit.averaged(job.rng)
        discrepancies = fit.parameters.discrepancies
        if problem.functions:
            problem = problem.with_bases(fit.parameters.bases)
        fitted = averaged.point.state
        model = backend.forward_model(problem, job.report, discrepancies, fitted.error_bound).relaxed()
        no_data = Measurements(experiments=len(problem.experiments) if problem.has_experiments else 0)
        component = averaged.component._replace(fields=model.predict(fitted.unknowns, no_data).fields)
        results += [posterior for posterior, _ in model.propagate([component], averaged.noise, job.rng)]
    return results


def _is_joint(problem: Problem) -> bool:
    """Whether the fit of the discrepancy gives the whole posterior, with no constants fitted before."""
    return bool(problem.functions) or not problem.unknowns


def _fits(
    backend: Backend, job: Job, problem: Problem, posteriors: Sequence[Posterior], distribution: Gaussian
) -> list[Fit]:
    """One fit of all the experiments, or else one of each.

    A function absorbs what it can of a discrepancy, so both are estimated together. Constants keep their
    estimates, whose `distribution` is then the prior.
    """
    scales = distribution.transform.scale_of
    problem = problem.at(distribution.transform.values(distribution.mean))
    experiments = list(zip(problem.experiments, posteriors, job.data.parts, strict=True))
    discrepancies = tuple(backend.discrepancy(*experiment, job.rng) for experiment in experiments)
    if not all(discrepancy.bases for discrepancy in discrepancies):
        raise SolveFailed(Failure.NO_SOLUTION)

    def fit(parameters: Parameters, data: Measurements) -> Fit:
        fitted = gaussian_processes.fit(backend, replace(job, data=data), parameters)
        if not fitted.has_converged:
            raise SolveFailed(Failure.OVER_BUDGET)
        return fitted

    if _is_joint(problem):
        known = None if problem.functions else distribution
        return [fit(Parameters(problem, scales, discrepancies, known), job.data)]
    return [
        fit(Parameters(experiment, scales, (discrepancy,), distribution.of(experiment.unknowns)), rows)
        for (experiment, _, rows), discrepancy in zip(experiments, discrepancies, strict=True)
    ]


def _with_departures(
    findings: Findings,
    parameters: Parameters,
    index: int,
    posterior: Posterior,
    as_written: Posterior,
    rng: np.random.Generator,
) -> Findings:
    """Add how far the experiment at `index` has left its equations, and their solution."""
    experiment = parameters.problem.experiments[index]
    discrepancy = parameters.discrepancies[index].on(experiment)
    frame = discrepancy.frame

    # The fields' residuals would also hold any point sources, and the numerical error of derivatives.
    with_residuals = []
    for position, departure in enumerate(departures(experiment, frame, posterior.centre, rng)):
        points, weights = quadrature(frame, _POINTS, rng, experiment.relations[position].place)
        residuals = discrepancy.total(position, parameters.values, posterior.centre, points)
        with_residuals.append(replace(departure, residual=float(np.abs(residuals) @ weights)))

    formulas = experiment.field_formulas
    points = experiment.domain.sample(_POINTS)
    distances = rms(posterior.centre(formulas, points) - as_written.centre(formulas, points))
    moved = dict(zip(experiment.fields, distances.tolist(), strict=True))
    return replace(findings, departures=tuple(with_residuals), moved=moved)


def _sampled(job: Job, fit: Fit, averaged: Averaged, outcome: Outcome) -> Outcome:
    """Draw the hyperparameters by NUTS. Given those, the linearised parameters are Gaussian."""
    hyperposterior = fit.iterate.hyperposterior
    prior = fit.iterate.response.prior
    model = JointModel([Experiment(hyperposterior, slice(0), [])], 0)
    chains, statistics = nuts.of_hyperparameters(model, [averaged.particles], job.rng, job.report)
    mean, deviations, _ = hyperposterior.coefficients(chains.reshape(-1, chains.shape[-1]), job.rng)
    z = prior.colour(mean + deviations[:, 0])
    named = hyperposterior.hyperprior.named(chains, fit.iterate.likelihood.scales)
    samples = nuts.Sampled(z.reshape(*chains.shape[:2], -1), named, statistics)
    return nuts.reported(outcome, prior.transform, samples)
