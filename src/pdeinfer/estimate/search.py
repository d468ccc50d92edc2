"""Find the best values from a guess that may be ten decades off: descend, and scan while the fit is poor."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pdeinfer.backends.pinn.residuals.sampling import kronecker
from pdeinfer.diagnose.misfit import examine
from pdeinfer.model import Problem
from pdeinfer.model.analysis.interfaces import event_parameters
from pdeinfer.numerics.trust_region import Point, gauss_newton, minimise
from pdeinfer.observe.likelihood import Likelihood, selected
from pdeinfer.progress import Report

_DECADE = math.log(10)
_ENOUGH = 0.01
_BETTER = 1.0  # a later optimum must gain this much, so that of equals the one near the guess stays
_EFFORTS = (0.0, 3.0, 8.0, 40.0)  # by how poor the fit is
_ARRIVALS = (0, 2, 3, 6)
_POOR_START = 0.1  # the share of the variance that it leaves
_SLIGHT = 0.01  # a misfit, as a share of the scale, that calls for no other start
_SAME = 4.0  # a difference in cost, or a distance in standard deviations
_RUGGED = 3  # optima that were met only once
_MOST_TRIALS = 150
_PLACES = 14
_SPREADS = (1.0, 0.4, 3.0, 10.5, 2.0, 6.0)  # of random trials, in decades


class Search:
    def __init__(
        self,
        problem: Problem,
        likelihood: Likelihood,
        time: int | None,
        rng: np.random.Generator,
        report: Report,
        improved: Callable[[Point], None] = lambda point: None,
    ) -> None:
        """`improved` is called with each point that is the best so far."""
        self._improved, self._lowest = improved, math.inf
        self._positions = {name for own in problem.experiments for name in event_parameters(own)}
        self._observation_parameters = problem.observation_parameters
        # No level of a function that is still flat can be expected to fit, so a long scan would be wasted.
        self._patience = 0.02 if problem.functions else 1
        self.likelihood, self._time, self._rng, self._report = likelihood, time, rng, report
        self._transform, self._limit = likelihood.transform, math.inf
        self.best: Point | None = None
        self.optima: list[Point] = []
        self._starts: list[np.ndarray] = []
        self._routes: list[tuple[np.ndarray, np.ndarray]] = []  # where each descent started and ended

    def run(self, plausible: Sequence[np.ndarray], gradient_matching: Callable[[], np.ndarray]) -> None:
        """`plausible` are starts besides the guess, of which the first is the nearest to it.

        `gradient_matching` gives another when asked.

        `best` stays None if no values that were tried have a solution.
        """
        self._limit, self._starts = math.inf, [self._transform.start, *plausible]
        firsts = list[Point | None]()
        for z in self._first_trials(gradient_matching):
            firsts.append(point := self._try(z))
            if point and self.likelihood.unexplained(point) < _POOR_START:
                break
        if self.likelihood.data.has_formulas:
            firsts.append(self._unweighted())
        self._descend(min(filter(None, firsts), key=lambda point: point.cost, default=None))
        model, rounds = self.likelihood.model, self._rounds()
        started, first = model.spent, max(model.spent / 2, 1)
        while len(self._transform) and (poorness := self._poorness()):
            self._limit = started + _EFFORTS[poorness] * first**0.5 * (self._patience if self.best else 1)
            # Descents from several places that end in one place leave little to find.
            is_confirmed = self._arrivals() >= _ARRIVALS[poorness]
            if is_confirmed or model.spent > self._limit or not next(rounds, False):
                break
            self._report("Scanning for a better fit")

    def consult(self, other: Callable[[], Mapping[str, float]]) -> None:
        """Before the equations are blamed for a misfit, descend from the values that `other` finds."""
        if (
            self.best
            and (misfit := examine(self.likelihood, self.best)).is_significant
            and misfit.size > _SLIGHT
        ):
            self._limit = math.inf
            self._descend(self._try(self._transform.of(other())))

    @property
    def is_conclusive(self) -> bool:
        """Whether a poor fit can be put down to the equations, and not to an optimum that was missed.

        The poorer the fit, the more descents from other places must have ended at it.
        """
        best, poorness = self.best, self._poorness() if len(self._transform) else 0
        if best is None or poorness < 2:
            return best is not None
        # On a plateau, descents agree because none can move. A position matters only close to the truth.
        idle = self._idle_unknowns(best) if poorness == 3 else set()
        if idle & self._positions or (idle and examine(self.likelihood, best).is_significant):
            return False
        # Optima that were met only once show how likely another is (Good and Turing), as in a chaotic system.
        costs = np.array([optimum.cost for optimum in self.optima])
        met_once = np.sum(np.sum(np.abs(costs - costs[:, None]) < _SAME, axis=1) == 1)
        if self.likelihood.unexplained(best) > 0.5 and met_once >= _RUGGED:
            return False
        pairs = zip(self.optima, self._routes, strict=True)
        origins = {tuple(np.round(origin, 1)) for optimum, (origin, _) in pairs if _are_same(best, optimum)}
        # A costly model may have had few descents. They must then all agree.
        return len(origins) >= np.clip(len(self.optima), poorness - 1, poorness)

    def _idle_unknowns(self, point: Point) -> set[str]:
        """Those that have no effect here, as a frequency has none without an amplitude."""
        transform = self._transform
        # One that is on its way to zero still has an effect at its usual size.
        steps = np.maximum(transform.scales / transform.derivatives(point.z), 1)
        effects = np.linalg.norm(point.rows[:, :-1], axis=0) * steps
        return {name for name, effect in zip(transform.names, effects, strict=True) if effect < 0.1}

    def _first_trials(self, gradient_matching: Callable[[], np.ndarray]) -> Iterator[np.ndarray]:
        """A guess at which some term is lost comes last, as it may take long to solve."""
        guess, near = self._starts[:2]
        if is_plausible := np.allclose(guess, near):
            yield guess
        if not np.allclose(z := gradient_matching(), near):
            yield z
        if not is_plausible:
            yield from (near, guess)

    def _unweighted(self) -> Point | None:
        """The fit with one noise for all rows. Noise that grows with a poor fit would hide the way down."""
        plain = replace(self.likelihood, ruled_by=None)
        points = (plain(self._transform.clip(z)) for z in self._starts[:2])
        best = min(filter(None, points), key=lambda point: point.cost, default=None)
        return best and self._try(minimise(plain, best, plain.box, _BETTER, 30).z)

    def _poorness(self) -> int:
        """0 if the fit leaves only noise, and up to 3 if it misses the data altogether."""
        if self.best is None:
            return 3
        likelihood, best = self.likelihood, self.best
        unexplained, misfit = likelihood.unexplained(best), examine(likelihood, best)
        is_flat = _is_flat(best)
        is_many = len(likelihood.data) > 100 * len(best.z)
        if misfit.is_significant and misfit.size > _SLIGHT:
            return 3 if misfit.size > 0.15 else 2 if misfit.size > 0.04 or is_flat else 1
        if unexplained > 0.02 and not is_many:
            # Where the noise is stated and explains the residuals, the data may well be mostly noise.
            is_stated = not any(rows.is_estimated for rows in likelihood.data.quantities.values())
            return 3 if unexplained > 0.5 and (misfit.is_significant or not is_stated) else 1
        return int(is_flat)

    def _arrivals(self) -> int:
        if self.best is None or _is_flat(self.best):
            return 0
        gaps = [[np.abs(self.best.z - z).max() for z in route] for route in self._routes]
        return sum(start > 0.3 and end < 0.1 for start, end in gaps)

    def _rounds(self) -> Iterator[bool]:
        """Scans of ever more kinds. Each one ends with descents from its most promising points."""
        start, count, is_new = self._transform.start, len(self._transform), True
        self._descend(self._try(self._starts[-1]))
        yield True
        for z in dict.fromkeys(map(tuple, self._starts[1:] if self._time is not None else ())):
            self._lengthen(np.array(z))
            yield True
        for spread in _SPREADS * 3:
            before = self.best
            if is_new:
                for index in range(count):
                    self._follow(list(self._along(index)))
                    yield True
                if self._time is not None and self.best:
                    self._lengthen(self.best.z)
                    yield True
            centre = self.best.z if self.best and spread < 2 else start if spread > 10 else self._starts[-1]
            self._follow(list(self._around(centre, spread * _DECADE)))
            is_new = self.best is not before
            yield True

    def _around(self, centre: np.ndarray, reach: float) -> Iterator[Point]:
        """Points of a Kronecker sequence: a few for each unknown, and many if they are cheap."""
        model, started = self.likelihood.model, self.likelihood.model.spent
        for index, shares in enumerate(kronecker(_MOST_TRIALS, len(centre), self._rng)):
            if index >= min(8 * len(centre), 48) and model.spent > started + 1:
                break
            if point := self._try(centre + reach * (2 * shares - 1)):
                yield point

    def _along(self, index: int) -> Iterator[Point]:
        """One unknown across its decades, outward from the best point until solutions keep failing."""
        transform, centre = self._transform, self.best.z if self.best else self._transform.start
        offsets = np.array([0.3, 0.6, 1, 1.5, *range(2, 15)]) * _DECADE
        if transform.signs[index]:
            lines = [centre[index] + offsets, centre[index] - offsets]
        else:
            size = abs(math.sinh(centre[index])) or 1.0
            lines = [np.arcsinh(sign * size * np.exp(way * offsets)) for sign in (1, -1) for way in (1, -1)]
        low, high = transform.bounds[:, index]
        if transform.names[index] in self._positions and high - low < math.inf:
            # A position has no decades. It may be anywhere, and is noticed only near the truth.
            for value in np.linspace(low, high, _PLACES + 2)[1:-1]:
                if point := self._try(
                    transform.of(transform.values(centre) | {transform.names[index]: value})
                ):
                    yield point
            return
        for line in lines:
            failures, has_worked, flats, costs = 0, self.best is not None, 0, []
            for at in dict.fromkeys(np.clip(line, transform.low[index], transform.high[index])):
                point = self._try(np.where(np.arange(len(centre)) == index, at, centre))
                failures, has_worked = (0, True) if point else (failures + has_worked, has_worked)
                if point:
                    # Once an unknown has mattered and ceased to, further decades change nothing.
                    matters = np.linalg.norm(point.rows[:, index]) > 0.03
                    flats = 1 if matters else flats + (flats > 0)
                    costs.append(point.cost)
                    yield point
                is_climbing = len(costs) > 5 and bool(np.all(np.diff(costs[-6:]) > _BETTER))
                if failures > 1 or flats > 2 or is_climbing:
                    break

    def _lengthen(self, z: np.ndarray) -> None:
        """Fit the early data first. An error in a frequency has not yet put them out of phase."""
        likelihood, origin = self.likelihood, z
        times = np.concatenate([rows.points[:, self._time] for rows in likelihood.data.quantities.values()])
        for end in np.unique(np.quantile(times, [0.04, 0.08, 0.15, 0.25, 0.4, 0.65])):
            data = selected(likelihood.data, lambda rows, end=end: rows.points[:, self._time] <= end)  # type: ignore[misc]
            early = replace(likelihood, data=data, ruled_by=None, noise=likelihood.scales, widening=0.03)
            if len(data) > 2 * len(z) and likelihood.model.spent < self._limit and (point := early(z)):
                z = minimise(early, point, early.box, 1.0, 6).z
        self._descend(self._try(z), origin)

    def _follow(self, points: list[Point]) -> None:
        """A point of the right shape and the wrong size has a high cost, but promises a low one."""
        box, count = self.likelihood.box, len(self.likelihood.data)

        def prospect(point: Point) -> float:
            jacobian, residual = point.rows[:, :-1], point.rows[:, -1]
            felt = jacobian[:, np.linalg.norm(jacobian, axis=0) > 1e-3]
            left = residual - felt @ np.linalg.lstsq(felt, residual, 1e-6)[0]
            return float(left @ left / (residual @ residual + 1e-300))

        def reachable(point: Point) -> float:
            total = np.sum(point.rows[:, -1] ** 2) + 1e-300
            return point.cost - min(gauss_newton(point, box, 0.5)[1], 0.9 * total, 2 * count)

        chosen = [*sorted(points, key=reachable)[:2], *sorted(points, key=prospect)[:1]]
        for point in dict.fromkeys(chosen):
            self._descend(point)

    def _try(self, z: np.ndarray) -> Point | None:
        if self.likelihood.model.spent > self._limit:
            return None
        point = self.likelihood(self._transform.clip(z))
        if point and point.cost < self._lowest:
            self._lowest = point.cost
            self._improved(point)
        return point

    def _descend(self, point: Point | None, origin: np.ndarray | None = None) -> None:
        if point is None:
            return
        origin = point.z if origin is None else origin
        if self._observation_parameters:
            # They need no new solution, and the fields would otherwise bend to make up for them.
            point = minimise(
                self._try, point, self._transform.box_for(self._observation_parameters, point.z), 1e-9, 30
            )
        # Precision is wasted on an optimum that will not be the best.
        point = minimise(self._try, point, self.likelihood.box, _BETTER, 30)
        if self.best is None or point.cost < self.best.cost + 10 * _BETTER:
            point = minimise(
                self._try,
                point,
                self.likelihood.box,
                _ENOUGH,
                20 if self.likelihood.unexplained(point) < 0.5 else 4,
            )
        self.optima.append(replace(point, state=None))
        self._routes.append((origin, point.z))
        if self.best is None or point.cost < self.best.cost - _BETTER:
            self.best = point


def _are_same(best: Point, other: Point) -> bool:
    """Whether two descents ended at one optimum, or along one flat valley."""
    step = other.z - best.z
    is_within_errors = np.linalg.norm(best.rows[:, :-1] @ step) < _SAME and other.cost < best.cost + _SAME
    return bool(is_within_errors or np.abs(step).max() < 0.1)


def _is_flat(point: Point) -> bool:
    """Whether some unknown could change by a factor of e unnoticed."""
    return bool(np.linalg.norm(point.rows[:, :-1], axis=0).min() < 1)
