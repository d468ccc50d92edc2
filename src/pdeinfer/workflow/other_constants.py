"""Carry a fit over to other constants, on the back end that suits them."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from pdeinfer.backends.common import propagation
from pdeinfer.backends.pinn import backend as pinn
from pdeinfer.diagnose.ranges import check_all_ranges
from pdeinfer.errors import InputError, SolveFailed
from pdeinfer.methods import discrepancy, what_if
from pdeinfer.methods.job import Job
from pdeinfer.model import Problem
from pdeinfer.numerics import one_thread
from pdeinfer.outcomes.posterior import Posterior
from pdeinfer.progress import Report
from pdeinfer.result.record import Record
from pdeinfer.workflow.choice import are_by_solver, solver_for


def with_other_constants(record: Record, new: Problem, report: Report) -> Record:
    """Carry a fit over to `new`, which is its problem with other constants."""
    if record.settings:
        raise InputError("a published method's result cannot be carried to other constants. Fit without it.")
    job = Job(
        record.problem, record.data, record.method, "", False, np.random.default_rng(record.seed), report
    )
    with one_thread():
        posteriors = _carried(job, record, new)
        check_all_ranges(new, posteriors)
    return replace(record, problem=new, posteriors=tuple(posteriors))


def _carried(job: Job, record: Record, new: Problem) -> list[Posterior]:
    problem, fitted = record.problem, record.posteriors
    is_by_solver = are_by_solver(fitted)
    # The solver's numerical error was estimated for each definition. A network's follows from its fields.
    if what_if.is_unchanged(problem, new, with_definitions=is_by_solver):
        return list(fitted)
    has_level = record.method == "pinn" and pinn.has_fitted_level(problem, record.data)
    what_if.check(problem, new, record.has_discrepancy, has_level)
    if not (record.has_discrepancy or has_level):
        pairs = zip(new.experiments, fitted, strict=True)
        return [_carried_as_written(job, record, experiment, posterior) for experiment, posterior in pairs]

    # A result keeps the fields and not the discrepancy or levels behind them, so those are inferred again.
    distribution = what_if.distribution_of_unknowns(problem, record.findings, fitted[0])
    estimates = distribution.transform.values(distribution.mean)
    if is_by_solver:
        try:
            posteriors = discrepancy.carried(solver_for(new), job, fitted, distribution, new.at(estimates))
        except SolveFailed as failure:
            raise InputError(f"no solution was found with those constants: {failure}.") from None
        return list(map(propagation.with_levels_of, posteriors, fitted))
    # Unknowns that were estimated together with those are estimated again, or the data would count twice.
    prior = None if record.method == "prior" or has_level or problem.functions else distribution
    return pinn.what_if_after_updating(
        problem.at(estimates), new.at(estimates), job.data, record.has_discrepancy, prior, job.rng, job.report
    )


def _carried_as_written(job: Job, record: Record, experiment: Problem, fitted: Posterior) -> Posterior:
    """Propagate the posterior of the unknowns through the equations, by the solver or else by a network."""
    distribution = what_if.distribution_of_unknowns(experiment, record.findings, fitted)
    experiment = experiment.at(distribution.transform.values(distribution.mean))
    noise = record.findings.noise
    solver = solver_for(experiment)
    if not solver.refusal(experiment):
        with suppress(SolveFailed):
            model = solver.accurate_model(experiment, None, job.report)
            return propagation.carried(model, fitted, distribution, noise, job.rng)
    return pinn.what_if_as_written(experiment, distribution, noise, job.rng, job.report)
