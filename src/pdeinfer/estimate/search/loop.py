"""Descend from one start after another, until the evidence suffices or the budget of solves is spent."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.estimate.pooled import plausible
from pdeinfer.estimate.search.options import SearchOptions
from pdeinfer.estimate.search.starts import Starts
from pdeinfer.estimate.search.state import Multistart, OnImprovement
from pdeinfer.estimate.search.stopping import Status, judge
from pdeinfer.forward import ForwardModel
from pdeinfer.model import Problem
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import Likelihood, data_scales, thinned
from pdeinfer.progress import Report


@dataclass(frozen=True)
class SearchResult:
    likelihood: Likelihood  # of the rows that the search used, and centred on `best`
    best: Point | None  # None if the status is NO_SOLUTION
    optima: tuple[Point, ...]  # where each descent ended, without the solutions
    status: Status


def search(
    problem: Problem,
    model: ForwardModel,
    data: Measurements,
    rng: np.random.Generator,
    report: Report,
    on_improvement: OnImprovement = lambda likelihood, point: None,
    options: SearchOptions | None = None,
    start: Mapping[str, float] | None = None,
) -> SearchResult:
    """Search for the unknowns on a coarse model, with a subset of the rows.

    `on_improvement` is called with each point that has the lowest cost so far, and with its likelihood.
    A `start` is descended from first, but does not end the search.
    """
    options = options or SearchOptions()
    subset = thinned(data, options.most_rows, rng)
    transform, near, balanced = plausible(problem, data, rng)
    likelihood = Likelihood(model, subset, transform, data_scales(data), problem)
    multistart = Multistart(problem, likelihood, options, on_improvement)
    budget = multistart.budget

    if start is not None:
        for point in multistart.trials([transform.of(start)]):
            multistart.descend(point)
    status, solves = judge(multistart)
    budget.limit = budget.spent + _allowance(problem, status, max(solves, options.fair.solves), options)
    first_descent_solves = 0
    for point in Starts(multistart, data, near, balanced, rng):
        multistart.descend(point)
        status, solves = judge(multistart)
        first_descent_solves = first_descent_solves or budget.spent
        budget.limit = first_descent_solves + _allowance(problem, status, solves, options)
        if status.ends_search or budget.is_exhausted:
            break
        report("Scanning for a better fit")
    optima = tuple(descent.optimum for descent in multistart.descents)
    return SearchResult(multistart.likelihood, multistart.best, optima, status)


def _allowance(problem: Problem, status: Status, solves: float, options: SearchOptions) -> float:
    """Scale a number of solves by the problem's form, which says roughly how much each of them costs."""
    solves /= options.coordinate_factor ** (len(problem.coordinates) - 1) * len(problem.experiments)
    if not status.is_conclusive:
        solves = max(solves, options.least_solves)
    if problem.functions and status != Status.NO_SOLUTION:
        solves *= options.share_with_functions
    return solves
