"""From input that is known to be good to a result."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pdeinfer.inference import methods
from pdeinfer.inference.functions import described
from pdeinfer.inference.noise import check_before
from pdeinfer.inference.outcome import Outcome
from pdeinfer.inference.ranges import check_ranges
from pdeinfer.inference.wild.rounds import listed, without_wild_rows
from pdeinfer.measurements.gather import gather
from pdeinfer.measurements.table import Measurements
from pdeinfer.network.training import Effort
from pdeinfer.optimize import one_thread
from pdeinfer.problem import Problem
from pdeinfer.progress import Report, silent
from pdeinfer.request import Request
from pdeinfer.result import Result


def run(
    problem: Problem,
    data: Measurements,
    request: Request,
    published: Mapping[str, Any],
    seed: int,
    progress: Report | None,
    started: float,
) -> Result:
    """`published` has any settings of the papers' methods, as `prior`, `pinn` and `fem`."""
    report, prior = progress or silent, published.get("prior")

    def attempt(rows: Measurements) -> Outcome:
        rng, efforts = np.random.default_rng(seed), [Effort(report) for _ in problem.experiments]
        if prior is None:
            return methods.Run(problem, rows, request.method, rng, efforts, request.accuracy).outcome()
        from pdeinfer.inference import variational

        reason = f"A {prior.kind} prior on each weight of the network, updated by Bayes by Backprop."
        posterior, findings = variational.infer(problem, rows, prior, rng, efforts[0])
        return Outcome(problem, [posterior], findings, "prior", reason)

    check_before(problem, data)
    measured, excluded = data, np.empty(0, int)
    with one_thread():
        if published.keys() & {"pinn", "fem"}:
            published, found = _by_recipe(problem, data, published, seed, report)
        elif request.keep_wild:
            found = attempt(data)
        else:
            data, found, excluded = without_wild_rows(problem, data, attempt, report)
        found = found.refit(found)
        if request.posterior == "nuts" and found.sampled and found.findings.converged:
            found = found.sampled(found)
        found = listed(found.finish(found), measured, excluded)
        problem, found = found.problem, described(found)
        for own, posterior in (
            zip(problem.experiments, found.posteriors, strict=True) if found.findings.converged else ()
        ):
            check_ranges(own, posterior)
    settings: dict[str, Any] = {
        option: {key: list(v) if isinstance(v, tuple) else v for key, v in vars(own).items() if key != "test"}
        for option, own in published.items()
    }
    seconds = time.perf_counter() - started
    return Result(
        problem, data, tuple(found.posteriors), found.findings, found.method, found.reason,
        settings.get("prior", settings), seed, seconds, request, found.draws,
    )  # fmt: skip


def _by_recipe(
    problem: Problem, data: Measurements, recipes: Mapping[str, Any], seed: int, report: Report
) -> tuple[Mapping[str, Any], Outcome]:
    """With the recipes that the outcome belongs to: a stream function is a field too."""
    from pdeinfer.inference.published import outcome, rewriting

    pinn, fem = recipes.get("pinn"), recipes.get("fem")
    test = gather(problem, pinn.test) if pinn and pinn.test is not None else Measurements()
    for recipe in recipes.values():
        problem = rewriting.with_floor(problem, recipe.floor)
    trained = rewriting.with_stream_function(problem) if pinn and pinn.stream else problem
    found = outcome.fit(problem, trained, data, test, (pinn, fem), np.random.default_rng(seed), report)
    return recipes if fem else {"pinn": replace(recipes["pinn"], stream=False)}, found
