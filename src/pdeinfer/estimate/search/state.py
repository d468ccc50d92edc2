"""The state of a multistart search: its descents, the best optimum, and the solves that it has spent."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdeinfer.budget import Budget
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.estimate.search.options import SearchOptions
from pdeinfer.model import Problem
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.likelihood import Likelihood

OnImprovement = Callable[[Likelihood, Point], None]


class Descent(NamedTuple):
    """One local optimisation."""

    start: np.ndarray
    optimum: Point  # without its solution, which may be large


class Multistart:
    """Gauss-Newton descents from any starts. Throughout, `z` is a vector of transformed parameters."""

    def __init__(
        self, problem: Problem, likelihood: Likelihood, options: SearchOptions, on_improvement: OnImprovement
    ) -> None:
        self.problem = problem
        self.likelihood = likelihood  # centred on `best`
        self.options = options
        self.budget = Budget()
        self.best: Point | None = None
        self.descents: list[Descent] = []
        self.over_budget: list[np.ndarray] = []  # the trials whose solves ran out of iterations
        self._on_improvement = on_improvement
        self._lowest_cost = math.inf

    @property
    def centre(self) -> np.ndarray:
        """The best optimum, or the guess until there is one."""
        return self.best.z if self.best else self.likelihood.transform.start

    def trials(
        self, candidates: Iterable[np.ndarray], likelihood: Likelihood | None = None
    ) -> Iterator[Point]:
        """The points at those candidates that have a solution, for as long as the budget lasts."""
        likelihood = likelihood or self.likelihood
        for z in candidates:
            if self.budget.is_exhausted:
                return
            try:
                yield self._solve(likelihood, likelihood.transform.clip(z))
            except SolveFailed as failure:
                if failure.reason == Failure.OVER_BUDGET:
                    self.over_budget.append(z)

    def minimised(self, likelihood: Likelihood, point: Point, tolerance: float, steps: float) -> Point:
        """Descend on any likelihood. Each solve starts from the solution at the lowest point so far."""
        lowest = point

        def objective(z: np.ndarray) -> Point:
            nonlocal lowest
            trial = self._solve(likelihood.centred(lowest), z)
            if trial.cost < lowest.cost:
                lowest = trial
            return trial

        return minimise(objective, point, likelihood.box, tolerance, int(steps))

    def descend(self, start: Point) -> None:
        """Descend while the budget lasts. Then polish the optimum if it is new and may be the best."""
        options = self.options
        best = self.best
        steps = min(options.most_steps, self.budget.limit - self.budget.spent)
        point = self.minimised(self.likelihood, start, options.significant_cost, steps)
        is_contender = best is None or point.cost < best.cost + options.same_cost
        if is_contender and not self.is_at_best(point):
            point = self.minimised(self.likelihood, point, options.polished_cost, options.most_steps)
        self.descents.append(Descent(start.z, replace(point, state=None)))
        # Of two optima that are about as good, the earlier stays, since it is nearer to the guess.
        if best is None or point.cost < best.cost - options.significant_cost:
            self.best = point
            self.likelihood = self.likelihood.centred(point)

    def linear_estimate(self, point: Point, names: Collection[str]) -> np.ndarray:
        """The least-squares estimate of these unknowns, if the predictions were linear in their values.

        It takes a factor or an offset to its right size in one step, from however many decades away.
        """
        transform = self.likelihood.transform
        jacobian = point.jacobian * np.isin(transform.names, list(names))
        norms = np.linalg.norm(jacobian, axis=0)
        norms[norms == 0] = 1
        step = np.linalg.lstsq(jacobian / norms, -point.residual)[0] / norms
        values = transform.array(point.z) + transform.derivatives(point.z) * step
        return transform.of(dict(zip(transform.names, np.clip(values, *transform.bounds), strict=True)))

    def is_at_best(self, point: Point) -> bool:
        """Whether a point is at the best optimum, or in the flat valley that holds it."""
        best = self.best
        if best is None or point.cost < best.cost - self.options.significant_cost:
            return False
        sds_apart = np.linalg.norm(best.jacobian @ (point.z - best.z))
        is_in_valley = sds_apart < self.options.same_sds and point.cost < best.cost + self.options.same_cost
        return bool(is_in_valley or self.are_close(point.z, best.z))

    def is_new(self, z: np.ndarray, cost: float = math.inf) -> bool:
        """Whether no descent that did better than `cost` has begun or ended at `z`."""
        better = [descent for descent in self.descents if descent.optimum.cost <= cost]
        visited = [place for start, optimum in better for place in (start, optimum.z)]
        return not any(self.are_close(z, place) for place in visited)

    def are_close(self, first: np.ndarray, second: np.ndarray) -> bool:
        return bool(np.abs(first - second).max(initial=0) < self.options.same_place)

    def _with_fitted_sensors(self, likelihood: Likelihood, point: Point) -> Point:
        """Variable projection: fit the observation parameters, such as a gain, which takes no new solve.

        The fields would otherwise bend to make up for them, and the descent crawl along a curved valley.
        """
        names = self.problem.observation_parameters
        with suppress(SolveFailed):
            point = min(point, likelihood(self.linear_estimate(point, names)), key=lambda trial: trial.cost)
        box = likelihood.transform.box_for(names, point.z)
        return minimise(likelihood, point, box, self.options.polished_cost, self.options.most_steps)

    def _solve(self, likelihood: Likelihood, z: np.ndarray) -> Point:
        self.budget.spend()
        try:
            point = likelihood(z)
        except SolveFailed as failure:
            if failure.reason == Failure.OVER_BUDGET:
                self.budget.spend(self.options.overrun_solves - 1)
            raise
        if self.problem.observation_parameters:
            point = self._with_fitted_sensors(likelihood.centred(point), point)
        # The costs of the early rows, in a continuation, cannot be compared with those of all.
        if likelihood.data is self.likelihood.data and point.cost < self._lowest_cost:
            self._lowest_cost = point.cost
            self._on_improvement(likelihood, point)
        return point
