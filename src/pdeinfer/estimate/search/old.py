"""Multistart Gauss-Newton: find the best values from a guess that may be ten decades off.

The search descends from the best of a few starts, and scans for others for as long as the fit is poor.
Throughout, `z` is a vector of transformed parameters.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.estimate import fit_quality, scans
from pdeinfer.estimate.fit_quality import MOSTLY_UNEXPLAINED, Descent, Grade
from pdeinfer.estimate.scans import DECADE, SIGNIFICANT_COST
from pdeinfer.model import Problem
from pdeinfer.model.analysis.interfaces import event_parameters
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.likelihood import Likelihood, selected
from pdeinfer.progress import Report

# These two are indexed by the grade of the best fit so far.
_SCAN_BUDGETS = (0.0, 3.0, 8.0, 40.0)  # in units of the square root of the first descent's work
_ARRIVALS_NEEDED = (0, 2, 3, 6)
# While an unknown function is still flat, no level of it can be expected to fit. A long scan would be wasted.
_BUDGET_SHARE_WITH_FUNCTIONS = 0.02

_GOOD_START = 0.1  # the share of the variance that it may leave unexplained
_FINE_TOLERANCE = 0.01  # a predicted reduction in cost
_EXACT_TOLERANCE = 1e-9  # the same, for observation parameters
_CONTENDER = 10 * SIGNIFICANT_COST  # an optimum this close in cost to the best is worth polishing

# Half-widths of the quasi-random scans, in decades.
_HALF_WIDTHS = (1.0, 0.4, 3.0, 10.5, 2.0, 6.0) * 3
_NARROW_SCAN = 2
_WIDE_SCAN = 10

_HORIZONS = (0.04, 0.08, 0.15, 0.25, 0.4, 0.65)  # quantiles of the measured times
_HORIZON_NOISE = 0.03  # as a share of the data's scale


class Search:
    """After `run`, `best` is the best optimum, or None if no values that were tried have a solution."""

    def __init__(
        self,
        problem: Problem,
        likelihood: Likelihood,
        time_axis: int | None,
        rng: np.random.Generator,
        report: Report,
        on_improvement: Callable[[Point], None] = lambda point: None,
    ) -> None:
        """`on_improvement` is called with each trial point that has the lowest cost so far."""
        self.likelihood = likelihood
        self.best: Point | None = None
        self._transform = likelihood.transform
        self._time_axis = time_axis
        self._rng = rng
        self._report = report
        self._on_improvement = on_improvement
        self._event_parameters = {
            name for experiment in problem.experiments for name in event_parameters(experiment)
        }
        self._observation_parameters = problem.observation_parameters
        self._budget_share = _BUDGET_SHARE_WITH_FUNCTIONS if problem.functions else 1
        self._work_limit = math.inf
        self._lowest_cost = math.inf
        self.spent = 0.0
        self._was_over_budget = False
        self._descents: list[Descent] = []

    @property
    def optima(self) -> list[Point]:
        """Where each descent ended."""
        return [descent.optimum for descent in self._descents]

    @property
    def is_conclusive(self) -> bool:
        """Whether a poor fit can be put down to the equations, and not to an optimum that was missed."""
        if self.best is None:
            return False
        return fit_quality.is_conclusive(self.likelihood, self.best, self._descents, self._event_parameters)

    def run(
        self, near: np.ndarray, balanced: np.ndarray, gradient_matching: Callable[[], np.ndarray]
    ) -> None:
        """Search from the user's guess and from three other starts.

        `near` is the guess, moved only as far as it takes for each unknown to matter. At `balanced`, the
        terms of the equations are of one size. `gradient_matching` computes its start when it is needed.
        """
        self._run(near, balanced, gradient_matching)
        if self.best is None and self._was_over_budget:
            self.likelihood = replace(self.likelihood, model=self.likelihood.model.relaxed())
            self._run(near, balanced, gradient_matching)
        if self.best:
            self.likelihood = self.likelihood.centred(self.best)

    def _run(
        self, near: np.ndarray, balanced: np.ndarray, gradient_matching: Callable[[], np.ndarray]
    ) -> None:
        self._work_limit = math.inf
        self._descend(self._best_start(near, gradient_matching))
        if not len(self._transform):
            return
        first_work = self.spent
        work_unit = max(first_work / 2, 1) ** 0.5
        rounds = self._scan_rounds(near, balanced)
        while True:
            grade = fit_quality.grade(self.likelihood, self.best)
            if grade == Grade.GOOD:
                break
            share = self._budget_share if self.best else 1
            self._work_limit = first_work + _SCAN_BUDGETS[grade] * work_unit * share
            # Descents from several places that end in one place leave little to find.
            arrivals = fit_quality.count_arrivals(self.best, self._descents)
            is_confirmed = arrivals >= _ARRIVALS_NEEDED[grade] and self.is_conclusive
            if is_confirmed or self.spent > self._work_limit:
                break
            has_scanned = next(rounds, False)
            if not has_scanned:
                break
            self._report("Scanning for a better fit")

    def _best_start(self, near: np.ndarray, gradient_matching: Callable[[], np.ndarray]) -> Point | None:
        """Try the first starts in turn until one is good, and return the one with the lowest cost."""
        points = []
        for z in self._first_starts(near, gradient_matching):
            point = self._evaluate(z)
            points.append(point)
            if point and self.likelihood.unexplained(point) < _GOOD_START:
                break
        if self.likelihood.data.has_formulas:
            points.append(self._unweighted_fit(near))
        return _lowest(points)

    def _first_starts(
        self, near: np.ndarray, gradient_matching: Callable[[], np.ndarray]
    ) -> Iterator[np.ndarray]:
        """A guess at which some term is negligible comes last, as it may take long to solve."""
        guess = self._transform.start
        is_guess_plausible = np.allclose(guess, near)
        if is_guess_plausible:
            yield guess
        matched = gradient_matching()
        if not np.allclose(matched, near):
            yield matched
        if not is_guess_plausible:
            yield near
            yield guess

    def _unweighted_fit(self, near: np.ndarray) -> Point | None:
        """The fit with one noise for all rows. Noise that grows with a poor fit would hide the way down."""
        unweighted = replace(self.likelihood, noise_problem=None)
        start = _lowest([_tried(unweighted, self._transform.clip(z)) for z in (self._transform.start, near)])
        if start is None:
            return None
        optimum = minimise(unweighted, start, unweighted.box, SIGNIFICANT_COST, 30)
        return self._evaluate(optimum.z)

    def _scan_rounds(self, near: np.ndarray, balanced: np.ndarray) -> Iterator[bool]:
        """Scans of ever more kinds, with descents from their best points. It yields True after each."""
        self._descend(self._evaluate(balanced))
        yield True
        if self._time_axis is not None:
            self._continue_in_time(near)
            yield True
            if not np.array_equal(near, balanced):
                self._continue_in_time(balanced)
                yield True
        has_improved = True
        for half_width in _HALF_WIDTHS:
            earlier_best = self.best
            if has_improved:
                for index in range(len(self._transform)):
                    self._descend_from_best_of(self._scan_unknown(index))
                    yield True
                if self._time_axis is not None and self.best:
                    self._continue_in_time(self.best.z)
                    yield True
            self._descend_from_best_of(self._scan_box(half_width, balanced))
            has_improved = self.best is not earlier_best
            yield True

    def _scan_box(self, half_width: float, balanced: np.ndarray) -> list[Point]:
        """Scan all the unknowns at once, within `half_width` decades of a centre that suits that width."""
        if self.best and half_width < _NARROW_SCAN:
            centre = self.best.z
        elif half_width > _WIDE_SCAN:
            centre = self._transform.start
        else:
            centre = balanced
        return scans.scan_box(self._evaluate, centre, half_width * DECADE, self._rng)

    def _scan_unknown(self, index: int) -> list[Point]:
        """Scan one unknown, with the others held at their best values."""
        transform = self._transform
        centre = self.best.z if self.best else transform.start
        low, high = transform.bounds[:, index]
        if transform.names[index] in self._event_parameters and high - low < math.inf:
            # An event's location has no decades. It may be anywhere, and matters only near the truth.
            return scans.scan_between_bounds(self._evaluate, transform, centre, index)
        return scans.scan_decades(self._evaluate, transform, centre, index, self.best is not None)

    def _continue_in_time(self, start: np.ndarray) -> None:
        """Continuation in the time horizon: fit ever longer stretches of the data, from the earliest.

        An error in a frequency has not yet put the early data out of phase.
        """
        likelihood = self.likelihood
        times = [rows.points[:, self._time_axis] for rows in likelihood.data.quantities.values()]
        z = start
        for horizon in np.unique(np.quantile(np.concatenate(times), _HORIZONS)):
            data = self._data_until(horizon)
            early = replace(
                likelihood, data=data, noise_problem=None, noise=likelihood.scales, widening=_HORIZON_NOISE
            )
            if len(data) > 2 * len(z) and self.spent < self._work_limit:
                point = _tried(early, z)
                if point:
                    z = minimise(early, point, early.box, SIGNIFICANT_COST, 6).z
        self._descend(self._evaluate(z), start)

    def _data_until(self, horizon: float) -> Measurements:
        return selected(self.likelihood.data, lambda rows: rows.points[:, self._time_axis] <= horizon)

    def _descend_from_best_of(self, points: Sequence[Point]) -> None:
        for point in scans.most_promising(points, self.likelihood):
            self._descend(point)

    def _evaluate(self, z: np.ndarray) -> Point | None:
        """The likelihood at `z`. It is None if there is no solution, or the work limit has been reached."""
        if self.spent > self._work_limit:
            return None
        self.spent += 0.02
        try:
            point = self.likelihood(self._transform.clip(z))
        except SolveFailed as failure:
            self._was_over_budget |= failure.reason == Failure.OVER_BUDGET
            return None
        if point.cost < self._lowest_cost:
            self._lowest_cost = point.cost
            self._on_improvement(point)
        return point

    def _descend(self, point: Point | None, start: np.ndarray | None = None) -> None:
        """Minimise from `point`, and record the descent as having begun at `start` if that is given."""
        if point is None:
            return
        if start is None:
            start = point.z
        self.likelihood = self.likelihood.centred(point)
        if self._observation_parameters:
            # They need no new solution, and the fields would otherwise bend to make up for them.
            box = self._transform.box_for(self._observation_parameters, point.z)
            point = minimise(self._evaluate, point, box, _EXACT_TOLERANCE, 30)
        point = minimise(self._evaluate, point, self.likelihood.box, SIGNIFICANT_COST, 30)
        self.likelihood = self.likelihood.centred(point)
        # Precision is wasted on an optimum that will not be the best.
        if self.best is None or point.cost < self.best.cost + _CONTENDER:
            most_steps = 20 if self.likelihood.unexplained(point) < MOSTLY_UNEXPLAINED else 4
            point = minimise(self._evaluate, point, self.likelihood.box, _FINE_TOLERANCE, most_steps)
        self._descents.append(Descent(start, replace(point, state=None)))
        # Of two optima that are about as good, the earlier stays, since it is nearer to the guess.
        if self.best is None or point.cost < self.best.cost - SIGNIFICANT_COST:
            self.best = point
        self.likelihood = self.likelihood.centred(self.best)


def _lowest(points: Sequence[Point | None]) -> Point | None:
    return min(filter(None, points), key=lambda point: point.cost, default=None)


def _tried(likelihood: Likelihood, z: np.ndarray) -> Point | None:
    try:
        return likelihood(z)
    except SolveFailed:
        return None
