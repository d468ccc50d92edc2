"""Unknown functions, with any constants, on any forward model."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.estimate.hierarchical import Iterate
from pdeinfer.estimate.pooled import merged
from pdeinfer.estimate.search import Search
from pdeinfer.forward import ForwardModel
from pdeinfer.methods import constants, gaussian_processes
from pdeinfer.methods.discrepancy import DiscrepancyOf, described
from pdeinfer.methods.gaussian_processes import Averaged, Build, Fit
from pdeinfer.model import Problem
from pdeinfer.model.experiments import declared
from pdeinfer.observe.likelihood import Likelihood
from pdeinfer.outcomes.findings import Findings, rms
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.priors.function_bases import SMALL_BASIS_SIZES, Bases, first_bases, ranges_of
from pdeinfer.priors.joint_model import Experiment, JointModel
from pdeinfer.priors.parameters import Parameters
from pdeinfer.progress import Report
from pdeinfer.uncertainty import nuts
from pdeinfer.uncertainty.assessment import TOO_NARROW, with_noise
from pdeinfer.uncertainty.marginals import covering_gaussian, with_intervals

_NOT_CONVERGED = "The fit of the unknown functions did not converge. Give closer guesses, or bounds."


def fit(
    unfitted: Outcome,
    build: Build,
    search: Search,
    data: Measurements,
    may_widen: bool,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    """Estimate the unknown functions and constants. The functions start flat, at the levels that fit best."""
    assert search.best
    flat = search.likelihood
    scales = flat.transform.scale_of
    problem = unfitted.problem.at(flat.transform.values(search.best.z))
    ranges = ranges_of(problem, data, gaussian_processes.fields_at(flat, search.best, rng))
    if not all(function.is_bounded for function in problem.functions.values()):
        problem = problem.with_bases(first_bases(problem, ranges, SMALL_BASIS_SIZES))
        model = build(Parameters(problem, scales), math.inf).relaxed()
        problem = problem.with_bases(_function_scales(problem, model, flat))
    parameters = Parameters(problem.with_bases(first_bases(problem, ranges)), scales)

    def checkpoint(iterate: Iterate) -> None:
        constants.checkpoint(iterate.parameters.problem, iterate.likelihood, iterate.point)

    fitted = gaussian_processes.fit(parameters, build, data, rng, checkpoint)
    report("Averaging over the smoothness")
    averaged = fitted.averaged(rng)
    has_lack_of_fit = fitted.iterate.has_lack_of_fit
    warnings = []
    if not fitted.has_converged:
        warnings.append(_NOT_CONVERGED)
    if has_lack_of_fit and not may_widen:
        warnings.append(TOO_NARROW)
    findings = Findings(fitted.has_converged, has_lack_of_fit, warnings=tuple(warnings))
    iterate = fitted.iterate
    hyperprior = iterate.hyperposterior.hyperprior.of_functions()
    target = nuts.Target(iterate.likelihood, iterate.point, (hyperprior, averaged.particles))
    outcome = replace(unfitted, findings=findings, sampled=partial(constants.sampled, target, rng, report))
    outcome = _with_posterior(outcome, fitted, averaged, rng)
    return replace(outcome, is_resolved=outcome.is_resolved and fitted.has_converged)


def refit_with_discrepancy(
    outcome: Outcome,
    data: Measurements,
    discrepancy_of: DiscrepancyOf,
    build: Build,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    """A function absorbs what it can of a model discrepancy, so both are estimated together.

    Raises `SolveFailed` if that does not converge.
    """
    problem = outcome.problem
    experiments = zip(problem.experiments, outcome.posteriors, data.parts, strict=True)
    discrepancies = tuple(discrepancy_of(*experiment, rng) for experiment in experiments)
    parameters = Parameters(problem, outcome.distribution.transform.scale_of, discrepancies)
    fitted = gaussian_processes.fit(parameters, build, data, rng)
    averaged = fitted.averaged(rng)
    refitted = replace(outcome, findings=Findings(fitted.has_converged, True), has_model_error=True)
    refitted = _with_posterior(refitted, fitted, averaged, rng)
    if not refitted.findings.converged:
        raise SolveFailed(Failure.OVER_BUDGET)
    parts = [
        described(Findings(True), fitted, averaged, index, corrected, as_written, rng)
        for index, (corrected, as_written) in enumerate(
            zip(refitted.posteriors, outcome.posteriors, strict=True)
        )
    ]
    of_fields = merged(problem, parts)
    findings = replace(refitted.findings, departures=of_fields.departures, moved=of_fields.moved)
    return replace(
        refitted, findings=findings, sampled=partial(_sampled_linearly, fitted, averaged, rng, report)
    )


def _sampled_linearly(
    fitted: Fit, averaged: Averaged, rng: np.random.Generator, report: Report, outcome: Outcome
) -> Outcome:
    """Draw the hyperparameters by NUTS. Given those, the linearised parameters are Gaussian."""
    iterate = fitted.iterate
    hyperposterior = iterate.hyperposterior
    prior = iterate.response.prior
    model = JointModel([Experiment(hyperposterior, slice(0), [])], 0)
    chains, statistics = nuts.of_hyperparameters(model, [averaged.particles], rng, report)
    scales = iterate.likelihood.scales
    draws = chains.reshape(-1, chains.shape[-1])
    mean, deviations, _ = hyperposterior.coefficients(draws, rng)
    z = prior.mean + (mean + deviations[:, 0]) @ prior.factor
    named = hyperposterior.hyperprior.named(chains, scales)
    samples = nuts.Sampled(z.reshape(*chains.shape[:2], -1), named, statistics)
    return nuts.reported(outcome, prior.transform, samples)


def _with_posterior(outcome: Outcome, fitted: Fit, averaged: Averaged, rng: np.random.Generator) -> Outcome:
    """Add the estimates, the noise and the fields."""
    point = averaged.point
    likelihood = fitted.iterate.likelihood
    transform = likelihood.transform
    problem = fitted.parameters.at(point.z).problem
    if point.state.noise:
        point.state.noise.check()
    covering = covering_gaussian(transform, point.z, averaged.deviations)
    findings = with_intervals(problem, covering, replace(outcome.findings, noise=averaged.noise))
    findings = with_noise(problem, findings, point.state.noise)
    distribution = averaged.distribution.of(problem.unknowns)
    outcome = replace(outcome, problem=problem, findings=findings, distribution=distribution)
    return constants.with_fields(outcome, likelihood.model, [averaged.component], rng)


def _function_scales(problem: Problem, model: ForwardModel, flat: Likelihood) -> Bases:
    """A scale for each function with no bounds. `flat` is the likelihood in which the functions are flat.

    The scale is the change that moves the predictions by the size of the data, or the value that balances the
    function's terms if that is less. It is at least half the function's level.
    """
    prediction = model.predict(problem.values, flat.data)
    declared_names = np.array([declared(name) for name in problem.unknowns])
    # A few rows may happen to agree, and then say nothing of how much their quantity varies.
    data_sizes = {
        quantity: flat.scales[quantity] + np.abs(measured).max() / len(measured)
        for quantity, measured in flat.data.values.items()
    }
    bases = {}
    for name, function in problem.functions.items():
        if function.is_bounded:
            continue
        sensitivity = max(
            rms((jacobian @ np.eye(len(declared_names))[:, declared_names == name]).T).max()
            / data_sizes[quantity]
            for quantity, jacobian in prediction.jacobians.items()
        )
        level_names = [unknown for unknown in flat.transform.names if declared(unknown) == name]
        balanced = max(flat.transform.scale_of[unknown] for unknown in level_names)
        level = max(abs(problem.values[unknown]) for unknown in level_names)
        scale = 1 / max(float(sensitivity), 1 / balanced)
        bases[name] = {"scale": max(scale, level / 2)}
    return bases
