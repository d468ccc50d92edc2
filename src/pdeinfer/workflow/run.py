"""From checked input to a record: estimate, diagnose, and quantify."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pdeinfer import deadline
from pdeinfer.backends.pinn import backend as pinn
from pdeinfer.backends.separable import backend as separable
from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.ranges import check_all_ranges, check_inside
from pdeinfer.errors import SolveFailed
from pdeinfer.methods import constants, discrepancy, functions, options, published, without_data
from pdeinfer.methods.fine_detail import with_detail
from pdeinfer.methods.job import Job
from pdeinfer.methods.outlier_rounds import Fit, OutlierRounds, Trimmed, listed
from pdeinfer.model import Problem
from pdeinfer.numerics import one_thread
from pdeinfer.observe.errors.build import as_stated
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.unfinished import stopped
from pdeinfer.priors.function_bases import described
from pdeinfer.progress import Report, silent
from pdeinfer.request import Request
from pdeinfer.result.prediction import with_single_numbers
from pdeinfer.result.record import Record
from pdeinfer.result.summary import in_a_line
from pdeinfer.uncertainty.assessment import WIDENED
from pdeinfer.workflow.choice import BY_NETWORK, Choice, are_by_solver, has_prior_on_mesh, solver_for

_AS_WRITTEN = "The fields are those of the equations as written. Their bands may be too narrow."
_NO_SOLUTION = (
    "The solver found no solution{where}. "
    "The problem may be beyond its limits of work, or the solution may blow up. "
    "Try a shorter domain, or --method pinn."
)
_NOT_FINITE = (
    "The network's training met fields at which the equations have no finite value. "
    "Give closer guesses, or write the equations so that they hold for fields of either sign."
)
_NO_DISCREPANCY = "the model error was estimated, so the bands may be too narrow"
_NO_NUTS = "NUTS had finished, so the intervals are those of the fast posterior"
_MOST_COORDINATES_FOR_DISCREPANCY = 3  # with more, it would take far longer than the fit


def run(
    problem: Problem,
    data: Measurements,
    request: Request,
    choice: Choice,
    recipes: Mapping[str, Any],
    seed: int,
    progress: Report | None,
    started: float,
    time_limit: float | None = None,
    show: Report | None = None,
) -> Record:
    """Fit the data or, if there is none, solve the problem. `recipes` asks for a method as published."""

    progress = progress or silent

    def report(stage: str) -> None:
        deadline.check()
        progress(stage)

    def job_of(rows: Measurements) -> Job:
        rng = np.random.default_rng(seed)
        return Job(problem, rows, choice.method, choice.reason, request.method == "auto", rng, report)

    def estimate(rows: Measurements) -> Outcome:
        job = job_of(rows)
        deadline.checkpoint(lambda: job.unfitted)
        if recipes:
            outcome = published.fit(problem, rows, recipes, job.rng, report)
        else:
            outcome = _with_fallback(job, choice.may_fall_back, request)
        if show and outcome.findings.converged and outcome.findings.unknowns:
            show(in_a_line(outcome.findings))
        return outcome

    data = as_stated(problem, data)
    with one_thread():
        with deadline.until(started + (time_limit or math.inf)):
            # A finished estimate is not given up while its outliers are sought, so that is not timed.
            kept, outcome, excluded = _without_outliers(
                replace(job_of(data), report=progress), estimate, request.keep_wild
            )
            kept = outcome.data or kept
            if deadline.has_passed():
                outcome = stopped(outcome)
            elif outcome.findings.converged and not recipes:
                outcome = _quantify(job_of(kept), outcome, request.posterior)
        kept = outcome.data or kept
        outcome = described(listed(outcome, data, excluded))
        if outcome.findings.converged:
            fitted = outcome.problem.placed_by(outcome.findings.estimates)
            for experiment, rows in zip(fitted.experiments, kept.parts, strict=True):
                check_inside(experiment, rows)
            check_all_ranges(fitted, list(outcome.posteriors))
    record = Record(
        outcome.problem,
        kept,
        tuple(outcome.posteriors),
        outcome.findings.as_reported(),
        outcome.method,
        outcome.reason,
        published.settings(recipes),
        seed,
        time.perf_counter() - started,
        request,
        outcome.draws,
        options.as_json(),
    )
    return with_single_numbers(record)


def _without_outliers(job: Job, estimate: Fit, keeps_all_rows: bool) -> Trimmed:
    """Estimate, exclude the outliers and estimate again. If time runs out, the answer is the best so far."""
    if keeps_all_rows:
        try:
            return Trimmed(job.data, estimate(job.data))
        except deadline.OutOfTime as stop:
            return Trimmed(job.data, stop.best())
    rounds = OutlierRounds(job.problem, job.data, estimate, job.report)
    try:
        return rounds.run()
    except deadline.OutOfTime as stop:
        return rounds.so_far(stop.best)


def _with_fallback(job: Job, may_fall_back: bool, request: Request) -> Outcome:
    """Run the job's method. If that is the solver and it fails, a network may be tried."""
    if job.method != "solver" and not (job.method == "prior" and has_prior_on_mesh(job.problem)):
        return _by_network(job, request, may_ask_solver=True)
    by_solver = _by_solver(job, request.accuracy)
    if by_solver.is_resolved or not may_fall_back:
        return by_solver
    method = "prior" if job.method == "prior" else "pinn"
    job = replace(job, method=method, reason=f"{BY_NETWORK}, since the solver did not converge.")
    try:
        by_network = _by_network(job, request, may_ask_solver=False)
    except deadline.OutOfTime:
        raise deadline.OutOfTime(lambda: by_solver) from None
    return by_network if by_network.findings.converged else by_solver


def _by_solver(job: Job, accuracy: float | None = None) -> Outcome:
    solver = solver_for(job.problem)
    try:
        if not job.data:
            return without_data.solve(solver.solve, job, accuracy)
        searched = constants.find(job, solver.forward_model(job.problem, job.report))
        if job.problem.functions:
            return functions.fit(solver, job, searched)
        return constants.fit(job, searched)
    except SolveFailed:
        where = " at any values that it tried" if job.problem.unknowns else ""
        return job.unfitted.with_warning(_NO_SOLUTION.format(where=where))


def _by_network(job: Job, request: Request, may_ask_solver: bool) -> Outcome:
    # NUTS needs the marginal likelihood, which only the dense network has.
    if separable.suits(job.problem, job.data) and request.posterior != "nuts":
        return _by_separable_network(job, request.accuracy)
    if not job.data:
        return without_data.solve(pinn.solve, job, request.accuracy)
    problem, data, reason, rng, report = job.problem, job.data, job.reason, job.rng, job.report
    start = partial(_start_by_solver, job, may_ask_solver)
    if job.method == "prior":
        return pinn.fit_by_prior(problem, data, reason, rng, report, start)
    if not pinn.has_forward_model(problem, data):
        return pinn.fit(problem, data, reason, job.may_widen, rng, report, start)
    model, values = pinn.forward_model(problem, data, reason, rng, report, start)
    return constants.fit(job, constants.descend(job, model, values), pinn.WALD_HALF_WIDTH, is_cheap=False)


def _by_separable_network(job: Job, accuracy: float | None) -> Outcome:
    job = replace(job, reason=job.reason + separable.REASON)
    try:
        if not job.data:
            return without_data.solve(separable.solve, job, accuracy)
        fitting = separable.Fitting(job.problem, job.method, job.reason, job.may_widen, job.rng, job.report)
        return fitting.fit(job.data)
    except SolveFailed:
        return job.unfitted.with_warning(_NOT_FINITE)


def _start_by_solver(job: Job, may_fit_functions: bool) -> Problem | None:
    """The problem at the values that the solver finds, as a start for a network."""
    problem = job.problem
    solver = solver_for(problem)
    if solver.refusal(problem):
        return None
    if not problem.functions:
        searched = constants.find(job, solver.forward_model(problem, job.report))
        return problem.at(searched.likelihood.transform.values(searched.best.z)) if searched.best else None
    if not may_fit_functions:
        return None
    by_solver = _by_solver(replace(job, method="solver"))
    return by_solver.problem if by_solver.findings.converged else None


def _quantify(job: Job, outcome: Outcome, posterior: str) -> Outcome:
    """The costly steps, which wait until it is known which rows count. The estimates stand without them.

    A discrepancy changes the estimates of unknown functions, and is all that a prior has to draw. So in those
    cases it comes before NUTS.
    """
    steps = [(_with_discrepancy, _NO_DISCREPANCY)]
    if posterior == "nuts":
        steps.insert(1 if job.problem.functions or job.method == "prior" else 0, (_by_nuts, _NO_NUTS))
    for step, lacking in [*steps, (_with_detail, _NO_DISCREPANCY)]:
        try:
            outcome = step(job, outcome)
        except deadline.OutOfTime:
            return outcome.with_warning(f"The time limit came before {lacking}.")
    return outcome


def _with_discrepancy(job: Job, outcome: Outcome) -> Outcome:
    """After a lack of fit, let the fields follow the data, on the back end that fitted them."""
    findings = outcome.findings
    is_prior = outcome.method == "prior"
    is_wanted = is_prior or (job.may_widen and findings.physics_contradicted)
    if outcome.has_discrepancy or not (is_wanted and findings.converged):
        return outcome
    widened = outcome if is_prior else replace(outcome, reason=outcome.reason + WIDENED)
    corrected = None
    if is_prior or len(job.problem.coordinates) <= _MOST_COORDINATES_FOR_DISCREPANCY:
        with suppress(SolveFailed):
            if are_by_solver(outcome.posteriors):
                corrected = discrepancy.corrected(solver_for(job.problem), job, widened)
            else:
                corrected = pinn.fields_with_discrepancy(widened, job.data, job.rng, job.report)
    # The intervals of constants are wide already, but those of a function need the discrepancy.
    return corrected or (outcome if job.problem.functions else widened).with_warning(_AS_WRITTEN)


def _by_nuts(job: Job, outcome: Outcome) -> Outcome:
    return outcome.sampled(outcome) if outcome.sampled else outcome


def _with_detail(job: Job, outcome: Outcome) -> Outcome:
    return with_detail(outcome, job.data, job.rng, job.report) if outcome.has_discrepancy else outcome
