"""The state of a multistart search: its descents, the best optimum, and the solves that it has spent."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pdeinfer.budget import Budget
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.estimate.search.options import SearchOptions
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.likelihood import Likelihood

OnImprovement = Callable[[Likelihood, Point], None]


class Descent(NamedTuple):
    """One local optimisation."""

    start: np.ndarray
    optimum: Point  # without its solution, which may be large


class Multistart:
    """Gauss-Newton descents from any starts. Throughout, `z` is a vector of transformed parameters."""

    def __init__(self, likelihood: Likelihood, options: SearchOptions, on_improvement: OnImprovement) -> None:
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

    def is_at_best(self, point: Point) -> bool:
        """Whether a point is at the best optimum, or in the flat valley that holds it."""
        best = self.best
        if best is None or point.cost < best.cost - self.options.significant_cost:
            return False
        change = best.rows[:, :-1] @ (point.z - best.z)
        is_in_valley = max(change @ change / 4, point.cost - best.cost) < self.options.same_cost
        return bool(is_in_valley or self.are_close(point.z, best.z))

    def is_new(self, z: np.ndarray) -> bool:
        """Whether no descent has begun or ended at `z`."""
        return not any(
            self.are_close(z, descent.start) or self.are_close(z, descent.optimum.z)
            for descent in self.descents
        )

    def are_close(self, first: np.ndarray, second: np.ndarray) -> bool:
        return bool(np.abs(first - second).max(initial=0) < self.options.same_place)

    def _solve(self, likelihood: Likelihood, z: np.ndarray) -> Point:
        self.budget.spend()
        try:
            point = likelihood(z)
        except SolveFailed as failure:
            if failure.reason == Failure.OVER_BUDGET:
                self.budget.spend(self.options.overrun_solves - 1)
            raise
        # Some starts come from a fit to other rows or with other noise, whose costs cannot be compared.
        has_same_rows = likelihood.data is self.likelihood.data
        has_same_noise = likelihood.noise_problem is self.likelihood.noise_problem
        if has_same_rows and has_same_noise and point.cost < self._lowest_cost:
            self._lowest_cost = point.cost
            self._on_improvement(likelihood, point)
        return point
