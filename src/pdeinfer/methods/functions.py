"""Unknown functions, with any constants, on any forward model."""

from dataclasses import replace
from functools import partial

import numpy as np

from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.estimate.hierarchical import Iterate
from pdeinfer.estimate.search import SearchResult
from pdeinfer.estimate.subspaces import fine_variances
from pdeinfer.forward import ForwardModel
from pdeinfer.methods import constants, gaussian_processes
from pdeinfer.methods.gaussian_processes import Averaged, Fit
from pdeinfer.methods.job import Backend, Job
from pdeinfer.model import Problem
from pdeinfer.model.experiments import declared
from pdeinfer.observe.likelihood import Likelihood
from pdeinfer.outcomes.findings import Findings, rms
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.priors.function_bases import Bases, first_bases, ranges_of
from pdeinfer.priors.options import BASES
from pdeinfer.priors.parameters import Parameters
from pdeinfer.uncertainty import nuts
from pdeinfer.uncertainty.assessment import TOO_NARROW, with_noise
from pdeinfer.uncertainty.marginals import covering_gaussian, with_intervals

_NOT_CONVERGED = "The fit of the unknown functions did not converge. Give closer guesses, or bounds."


def fit(backend: Backend, job: Job, searched: SearchResult) -> Outcome:
    """The functions start flat, at the best levels of a search. Raises `SolveFailed`."""
    if searched.best is None:
        raise SolveFailed(Failure.NO_SOLUTION)
    flat = searched.likelihood
    problem = job.problem.at(flat.transform.values(searched.best.z))
    ranges = ranges_of(problem, job.data, gaussian_processes.fields_at(flat, searched.best, job.rng))
    if not all(function.is_bounded for function in problem.functions.values()):
        problem = problem.with_bases(first_bases(problem, ranges, BASES.small_function_sizes))
        model = backend.forward_model(problem, job.report).relaxed()
        problem = problem.with_bases(_function_scales(problem, model, flat))
    parameters = Parameters(problem.with_bases(first_bases(problem, ranges)), flat.transform.scale_of)

    def checkpoint(iterate: Iterate) -> None:
        constants.checkpoint(job, iterate.parameters.problem, iterate.likelihood, iterate.point)

    fitted = gaussian_processes.fit(backend, job, parameters, checkpoint)
    iterate = fitted.iterate
    job.report("Averaging over the smoothness")
    averaged = fitted.averaged(job.rng)

    warnings = []
    if not fitted.has_converged:
        warnings.append(_NOT_CONVERGED)
    if iterate.has_lack_of_fit and not job.may_widen:
        warnings.append(TOO_NARROW)
    findings = Findings(fitted.has_converged, iterate.has_lack_of_fit, warnings=tuple(warnings))
    hyperprior = iterate.hyperposterior.hyperprior.of_functions()
    target = nuts.Target(iterate.likelihood, iterate.point, (hyperprior, averaged.particles))
    outcome = replace(job.unfitted, findings=findings, sampled=partial(constants.sampled, job, target))
    outcome = with_estimates(outcome, fitted, averaged)
    outcome = constants.with_fields(outcome, iterate.likelihood.model, [averaged.component], job.rng)
    return replace(outcome, is_resolved=outcome.is_resolved and fitted.has_converged)


def with_estimates(outcome: Outcome, fitted: Fit, averaged: Averaged) -> Outcome:
    """Add the estimates of the unknowns and of the noise."""
    point = averaged.point
    mean = averaged.distribution.mean
    problem = fitted.parameters.at(mean).problem
    if variances := fine_variances(fitted.iterate, averaged.particles):
        problem = problem.with_bases(variances)
    if point.state.noise:
        point.state.noise.check()
    covering = covering_gaussian(averaged.distribution.transform, mean, averaged.deviations)
    findings = with_intervals(problem, covering, replace(outcome.findings, noise=averaged.noise))
    findings = with_noise(problem, findings, point.state.noise)
    distribution = averaged.distribution.of(problem.unknowns)
    return replace(
        outcome, problem=problem, findings=findings, distribution=distribution, data=fitted.errors.probable
    )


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
