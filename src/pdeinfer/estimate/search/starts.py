"""The ways to propose starts for the descents."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice

import numpy as np

from pdeinfer.data.table import Measurements
from pdeinfer.estimate.gradient_matching import gradient_matching_estimate
from pdeinfer.estimate.pooled import median
from pdeinfer.estimate.search import scans
from pdeinfer.estimate.search.state import Multistart
from pdeinfer.numerics.trust_region import Point
from pdeinfer.observe.likelihood import selected


@dataclass(frozen=True)
class Starts:
    """Each way is a generator. It runs only when it is needed, and so knows the best optimum so far."""

    multistart: Multistart
    data: Measurements
    near: np.ndarray  # the guess, moved only as far as it takes for each unknown to matter
    balanced: np.ndarray  # where the terms of the equations are of one size
    rng: np.random.Generator

    def __iter__(self) -> Iterator[Point]:
        """Every start, from the cheapest and likeliest on."""
        guesses = self._ranked_guesses()
        yield from islice(guesses, 1)
        yield from scans.scan_positions(self.multistart, self.near, self.rng)
        yield from self._if_new([self.balanced])
        yield from guesses
        yield from self._with_more_iterations()
        if not len(self.near):
            return
        yield from self._linear_estimate()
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
            for experiment, rows in zip(self.multistart.problem.experiments, self.data.parts, strict=True)
        ]
        return transform.of(transform.values(self.near) | median(estimates))

    def _if_new(self, candidates: Iterable[np.ndarray]) -> Iterator[Point]:
        return self.multistart.trials(filter(self.multistart.is_new, candidates))

    def _with_more_iterations(self) -> Iterator[Point]:
        """The first trial that ran out of iterations and can be solved with more."""
        likelihood = self.multistart.likelihood
        relaxed = replace(likelihood, model=likelihood.model.relaxed())
        yield from islice(self.multistart.trials(list(self.multistart.over_budget), relaxed), 1)

    def _linear_estimate(self) -> Iterator[Point]:
        """No descent can raise a factor that has become negligible, but linear least squares can."""
        multistart = self.multistart
        if multistart.best:
            yield from self._if_new(
                [multistart.linear_estimate(multistart.best, multistart.likelihood.transform.names)]
            )

    def _continuations(self) -> Iterator[Point]:
        """Continuation in the time horizon: fit ever longer stretches of the data, from the earliest.

        An error in a frequency has not yet put the early data out of phase. A lone coordinate counts as time.
        """
        coordinates = self.multistart.problem.coordinates
        if "t" not in coordinates and len(coordinates) > 1:
            return
        axis = coordinates.index("t") if "t" in coordinates else 0
        yield from self._continuation(self.near, axis)
        if not self.multistart.are_close(self.near, self.balanced):
            yield from self._continuation(self.balanced, axis)

    def _continuation(self, z: np.ndarray, axis: int) -> Iterator[Point]:
        """Propose the end of the path from `z`, unless a solve fails on the way."""
        multistart = self.multistart
        likelihood, options = multistart.likelihood, multistart.options
        fixed_noise = replace(likelihood, noise=likelihood.scales, inflation_factor=options.horizon_noise)
        quantities = {
            name: replace(rows, noise_formula=None) for name, rows in likelihood.data.quantities.items()
        }
        plain = replace(likelihood.data, quantities=quantities, errors={})
        times = np.concatenate([rows.points[:, axis] for rows in likelihood.data.quantities.values()])
        for horizon in np.unique(np.quantile(times, options.horizons)):
            early = replace(fixed_noise, data=_until(plain, axis, horizon))
            if len(early.data) <= 2 * len(z):
                continue
            point = next(multistart.trials([z], early), None)
            if point is None:
                return
            z = multistart.minimised(early, point, options.significant_cost, options.horizon_steps).z
        yield from multistart.trials([z])

    def _scans(self) -> Iterator[Point]:
        """Scan each unknown about each new best optimum, and all at once: near it and widely by turns."""
        multistart, options = self.multistart, self.multistart.options
        scanned: list[np.ndarray] = []
        for is_near in cycle([True, False]):
            if multistart.budget.is_exhausted:
                return
            if not any(multistart.are_close(multistart.centre, z) for z in scanned):
                scanned.append(multistart.centre)
                for index in range(len(self.near)):
                    yield from scans.scan_decades(multistart, index)
            if is_near:
                yield from scans.scan_box(multistart, multistart.centre, options.near_decades, self.rng)
            else:
                yield from scans.scan_box(multistart, self.balanced, options.balance_decades, self.rng)


def _until(data: Measurements, axis: int, horizon: float) -> Measurements:
    return selected(data, lambda rows: rows.points[:, axis] <= horizon)
