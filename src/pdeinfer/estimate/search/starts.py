"""The ways to propose starts for the descents."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.estimate.gradient_matching import gradient_matching_estimate
from pdeinfer.estimate.pooled import median
from pdeinfer.estimate.search import scans
from pdeinfer.estimate.search.state import Multistart
from pdeinfer.model import Problem
from pdeinfer.model.analysis.interfaces import event_parameters
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import Likelihood, selected


@dataclass(frozen=True)
class Starts:
    """Each way is a generator. It runs only when it is needed, and so knows the best optimum so far."""

    multistart: Multistart
    problem: Problem
    data: Measurements
    near: np.ndarray  # the guess, moved only as far as it takes for each unknown to matter
    balanced: np.ndarray  # where the terms of the equations are of one size
    rng: np.random.Generator

    def __iter__(self) -> Iterator[Point]:
        """Every start, from the cheapest and likeliest on."""
        guesses = self._ranked_guesses()
        yield from islice(guesses, 1)
        yield from self._unweighted_fit()
        yield from self._if_new([self.balanced])
        yield from guesses
        yield from self._with_more_iterations()
        yield from self._continuations()
        yield from self._scans()

    def _ranked_guesses(self) -> Iterator[Point]:
        """Try the guesses until one is good. Those tried come first, by their cost, and then the rest."""
        multistart = self.multistart
        guesses = self._guesses()
        tried = []
        for point in multistart.trials(guesses):
            tried.append(point)
            if multistart.likelihood.unexplained(point) < multistart.options.good_start:
                break
        for point in sorted(tried, key=lambda point: point.cost):
            if multistart.is_new(point.z):
                yield point
        yield from self._if_new(guesses)

    def _guesses(self) -> Iterator[np.ndarray]:
        """The user's guess comes last if it makes some term negligible, as it may take long to solve."""
        guess = self.multistart.likelihood.transform.start
        is_guess_plausible = np.allclose(guess, self.near)
        if is_guess_plausible:
            yield guess
        matched = self._gradient_matching()
        if not np.allclose(matched, self.near):
            yield matched
        if not is_guess_plausible:
            yield self.near
            yield guess

    def _gradient_matching(self) -> np.ndarray:
        transform = self.multistart.likelihood.transform
        estimates = [
            gradient_matching_estimate(experiment, rows, transform, self.near, self.rng)
            for experiment, rows in zip(self.problem.experiments, self.data.parts, strict=True)
        ]
        return transform.of(transform.values(self.near) | median(estimates))

    def _if_new(self, candidates: Iterable[np.ndarray]) -> Iterator[Point]:
        return self.multistart.trials(filter(self.multistart.is_new, candidates))

    def _unweighted_fit(self) -> Iterator[Point]:
        """The fit with one noise for all rows. Noise that grows with a poor fit would hide the way down."""
        if self.data.has_formulas:
            yield from self._homotopy(self.near, [replace(self.multistart.likelihood, noise_problem=None)])

    def _with_more_iterations(self) -> Iterator[Point]:
        """The first trial that ran out of iterations and can be solved with more."""
        likelihood = self.multistart.likelihood
        relaxed = replace(likelihood, model=likelihood.model.relaxed())
        yield from islice(self.multistart.trials(list(self.multistart.over_budget), relaxed), 1)

    def _continuations(self) -> Iterator[Point]:
        """Continuation in the time horizon: fit ever longer stretches of the data, from the earliest.

        An error in a frequency has not yet put the early data out of phase. A lone coordinate counts as time.
        """
        coordinates = self.problem.coordinates
        if "t" not in coordinates and len(coordinates) > 1:
            return
        axis = coordinates.index("t") if "t" in coordinates else 0
        yield from self._homotopy(self.near, self._horizons(axis))
        if not self.multistart.are_close(self.near, self.balanced):
            yield from self._homotopy(self.balanced, self._horizons(axis))

    def _horizons(self, axis: int) -> Iterator[Likelihood]:
        """The likelihood of the data up to each horizon, if that leaves two rows for each unknown."""
        likelihood, options = self.multistart.likelihood, self.multistart.options
        fixed_noise = replace(
            likelihood, noise_problem=None, noise=likelihood.scales, widening=options.horizon_noise
        )
        times = np.concatenate([rows.points[:, axis] for rows in likelihood.data.quantities.values()])
        for horizon in np.unique(np.quantile(times, options.horizons)):
            early = _until(likelihood.data, axis, horizon)
            if len(early) > 2 * len(self.near):
                yield replace(fixed_noise, data=early)

    def _homotopy(self, z: np.ndarray, easier: Iterable[Likelihood]) -> Iterator[Point]:
        """Descend on each easier likelihood in turn, and propose the end. A failed solve ends the path."""
        multistart, options = self.multistart, self.multistart.options
        for likelihood in easier:
            point = next(multistart.trials([z], likelihood), None)
            if point is None:
                return
            z = multistart.minimised(likelihood, point, options.significant_cost, options.homotopy_steps).z
        yield from multistart.trials([z])

    def _scans(self) -> Iterator[Point]:
        """Scan each unknown about each new best optimum, and all of them at once ever more widely."""
        multistart, options = self.multistart, self.multistart.options
        guess = multistart.likelihood.transform.start
        scanned: list[np.ndarray] = []

        def lines() -> Iterator[Point]:
            if not any(multistart.are_close(multistart.centre, z) for z in scanned):
                scanned.append(multistart.centre)
                for index in range(len(guess)):
                    yield from self._scan_unknown(index)

        while len(guess) and not multistart.budget.is_exhausted:
            yield from lines()
            yield from scans.scan_box(multistart, multistart.centre, options.near_decades, self.rng)
            yield from lines()
            yield from scans.scan_box(multistart, self.balanced, options.balance_decades, self.rng)
            yield from lines()
            yield from scans.scan_box(multistart, guess, options.guess_decades, self.rng)

    def _scan_unknown(self, index: int) -> Iterator[Point]:
        transform = self.multistart.likelihood.transform
        events = {name for experiment in self.problem.experiments for name in event_parameters(experiment)}
        if transform.names[index] in events and np.ptp(transform.bounds[:, index]) < math.inf:
            # An event's location has no decades. It may be anywhere, and matters only near the truth.
            return scans.scan_between_bounds(self.multistart, index)
        return scans.scan_decades(self.multistart, index)


def _until(data: Measurements, axis: int, horizon: float) -> Measurements:
    return selected(data, lambda rows: rows.points[:, axis] <= horizon)
