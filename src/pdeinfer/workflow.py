"""From input that is known to be good to a result."""

import math
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pdeinfer import deadline
from pdeinfer.data.gather import gather
from pdeinfer.data.table import Measurements
from pdeinfer.diagnose.ranges import check_ranges
from pdeinfer.fitted import Result
from pdeinfer.methods.outlier_rounds import listed, without_outliers
from pdeinfer.methods.run import Run
from pdeinfer.model import Problem
from pdeinfer.numerics import one_thread
from pdeinfer.observe.noise import check_before
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.unfinished import stopped
from pdeinfer.priors.function_bases import described
from pdeinfer.progress import Report, silent
from pdeinfer.request import Request
from pdeinfer.result.summary import in_a_line


def run(
    problem: Problem,
    data: Measurements,
    request: Request,
    published: Mapping[str, Any],
    seed: int,
    progress: Report | None,
    started: float,
    time_limit: float | None = None,
    show: Report | None = None,
) -> Result:
    """Fit the data or, if there is none, solve the problem.

    `published` has any settings of the papers' methods, as `prior`, `pinn` and `fem`.
    """
    prior = published.get("prior")

    def report(stage: str) -> None:
        deadline.check()
        (progress or silent)(stage)

    def attempt(rows: Measurements) -> Outcome:
        rng = np.random.default_rng(seed)
        try:
            if prior is None:
                outcome = Run(problem, rows, request.method, rng, report, request.accuracy).outcome()
            else:
                outcome = _by_weight_prior(problem, rows, prior, rng, report)
        except deadline.OutOfTime as stop:
            return stop.best()
        if show and outcome.findings.converged and outcome.findings.unknowns:
            show(in_a_line(outcome.findings))
        return outcome

    check_before(problem, data)
    measured = data  # with any outliers
    excluded = np.empty(0, int)
    with one_thread():
        with deadline.until(started + (time_limit or math.inf)):
            if published.keys() & {"pinn", "fem"}:
                published, outcome = _by_recipe(problem, data, published, seed, progress or silent)
            elif request.keep_wild:
                outcome = attempt(data)
            else:
                data, outcome, excluded = without_outliers(problem, data, attempt, progress or silent)
            outcome = stopped(outcome) if deadline.has_passed() else _completed(outcome, request)
        outcome = described(listed(outcome, measured, excluded))
        if outcome.findings.converged:
            for experiment, posterior in zip(outcome.problem.experiments, outcome.posteriors, strict=True):
                check_ranges(experiment, posterior)
    settings: dict[str, Any] = {option: _as_json(recipe) for option, recipe in published.items()}
    return Result(
        outcome.problem,
        data,
        tuple(outcome.posteriors),
        outcome.findings.as_reported(),
        outcome.method,
        outcome.reason,
        settings.get("prior", settings),
        seed,
        time.perf_counter() - started,
        request,
        outcome.draws,
    )


def _as_json(recipe: Any) -> dict[str, Any]:
    """The settings of a published method, without its test data."""
    settings = {key: value for key, value in vars(recipe).items() if key != "test"}
    return {key: list(value) if isinstance(value, tuple) else value for key, value in settings.items()}


def _completed(outcome: Outcome, request: Request) -> Outcome:
    """Take the costly last steps, as far as the time allows. The estimates stand without them."""
    lacking = "the model error was estimated, so the bands may be too narrow"
    try:
        outcome = outcome.refit(outcome)
        if request.posterior == "nuts" and outcome.sampled and outcome.findings.converged:
            try:
                outcome = outcome.sampled(outcome)
            except deadline.OutOfTime:
                lacking = "NUTS had finished, so the intervals are those of the fast posterior"
                raise
        return outcome.finish(outcome)
    except deadline.OutOfTime:
        warnings = (f"The time limit came before {lacking}.", *outcome.findings.warnings)
        return replace(outcome, findings=replace(outcome.findings, warnings=warnings))


def _by_weight_prior(
    problem: Problem, data: Measurements, prior: Any, rng: np.random.Generator, report: Report
) -> Outcome:
    from pdeinfer.papers import variational

    return variational.infer(problem, data, prior, rng, report)


def _by_recipe(
    problem: Problem, data: Measurements, recipes: Mapping[str, Any], seed: int, report: Report
) -> tuple[Mapping[str, Any], Outcome]:
    """Fit by a published recipe. Also return the recipes as they apply to the outcome's fields."""
    from pdeinfer.papers import outcome, rewriting

    pinn, fem = recipes.get("pinn"), recipes.get("fem")
    test = gather(problem, pinn.test) if pinn and pinn.test is not None else Measurements()
    for recipe in recipes.values():
        problem = rewriting.with_floor(problem, recipe.floor)
    trained = rewriting.with_stream_function(problem) if pinn and pinn.stream else problem
    fitted = outcome.fit(problem, trained, data, test, (pinn, fem), np.random.default_rng(seed), report)
    if fem:
        return recipes, fitted
    # The outcome's problem already has the stream function as a field.
    return {"pinn": replace(recipes["pinn"], stream=False)}, fitted
