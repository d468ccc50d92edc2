"""Fit, test the rows for outliers, and fit again without them until the same rows come up.

A row is known by its key, an integer that is the same for all the quantities that were measured in it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pdeinfer import deadline
from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.points import by_experiment
from pdeinfer.data.table import Measurements, Readings
from pdeinfer.diagnose.options import OUTLIERS
from pdeinfer.diagnose.outliers import Fitted, OutlierTest, find_outliers
from pdeinfer.diagnose.screen import screen
from pdeinfer.model import Problem
from pdeinfer.numerics.neighbours import Neighbours
from pdeinfer.observe.errors.build import observation_model
from pdeinfer.observe.family.rows import with_errors
from pdeinfer.observe.likelihood import data_scales
from pdeinfer.observe.model import ObservationModel
from pdeinfer.outcomes.findings import Outlier
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import moments
from pdeinfer.progress import Report

_TINY = 1e-100

Fit = Callable[[Measurements], Outcome]


class Trimmed(NamedTuple):
    """A fit without some of the rows."""

    data: Measurements  # the rows that it fitted
    outcome: Outcome
    excluded: np.ndarray = np.empty(0, int)  # the keys of the others


@dataclass(frozen=True)
class _Round:
    """One fit, and its tests of all the rows."""

    excluded: np.ndarray  # the keys of the rows that it left out
    kept: dict[str, np.ndarray]  # for each quantity, a mask of the rows that it fitted
    outcome: Outcome
    tests: dict[str, OutlierTest]
    outliers: np.ndarray  # the keys of the rows that it finds to be outliers


class OutlierRounds:
    """Fits of the data without some of its rows."""

    def __init__(self, problem: Problem, data: Measurements, fit: Fit, report: Report) -> None:
        self._data = data
        self._fit = fit
        self._report = report
        self._keys = {name: data.origins.keys(name) for name in data.quantities}
        # The names of quantities that were measured together, with the neighbours of their rows.
        self._groups = [
            (names, Neighbours(data.quantities[names[0]].points, problem.has_experiments))
            for names in data.together()
        ]
        self._screened = _union([_screened(data, names, near, self._keys) for names, near in self._groups])
        self._readmitted: list[int] = []  # the keys of rows that passed the likelihood ratio test
        self._finished: list[_Round] = []
        self._latest: _Round | None = None  # of those, leaving out any that was tried and rejected

    def run(self) -> Trimmed:
        """Iterate from the screened rows. Then test the influential rows by their likelihood ratios."""
        current = self._iterate(self._screened)
        rejected: list[int] = []
        while len(rejected) < OUTLIERS.max_rejections:
            candidates = [key for key in self._influential(current) if key not in rejected]
            if not candidates:
                break
            trial = self._fit_without(np.setdiff1d(current.excluded, candidates[:1]))
            if _explains(trial, current, self._data):
                self._readmitted.append(candidates[0])
                current = self._iterate(trial.excluded)
            else:
                rejected.append(candidates[0])
        return self._trimmed(current.outcome, current.excluded)

    def so_far(self, unfinished: Callable[[], Outcome]) -> Trimmed:
        """The answer if `run` is stopped: the latest finished fit, or else the `unfinished` first one."""
        if self._latest:
            return self._trimmed(self._latest.outcome, self._latest.excluded)
        return self._trimmed(unfinished(), self._screened)

    def _trimmed(self, outcome: Outcome, excluded: np.ndarray) -> Trimmed:
        return Trimmed(self._subset(self._kept(excluded)), outcome, excluded)

    def _kept(self, excluded: np.ndarray) -> dict[str, np.ndarray]:
        return {name: ~np.isin(keys, excluded) for name, keys in self._keys.items()}

    def _subset(self, kept: dict[str, np.ndarray]) -> Measurements:
        quantities = self._data.quantities
        chosen = {name: rows.where(kept[name]) for name, rows in quantities.items() if kept[name].any()}
        return replace(self._data, quantities=chosen)

    def _fit_without(self, excluded: np.ndarray, quick_fit: Fit | None = None) -> _Round:
        """Fit the other rows, unless that has been done, and test all the rows against that fit."""
        for earlier in self._finished:
            if np.array_equal(earlier.excluded, excluded):
                return earlier
        if self._finished:
            self._report(f"Fitting again, without {len(excluded):,} outliers")
        kept = self._kept(excluded)
        subset = self._subset(kept)
        outcome = (quick_fit or self._fit)(subset)
        if deadline.has_passed():
            # The papers' methods return what they have when time runs out. That cannot judge the rows.
            raise deadline.OutOfTime(lambda: outcome)

        self._report("Looking for outliers")
        scales = data_scales(subset)
        tests = {}
        for names, neighbours in self._groups:
            for name in names:
                if name in scales:
                    fitted = _fitted(
                        outcome,
                        name,
                        self._data.quantities[name],
                        (outcome.data or subset).errors_of(name),
                        scales[name],
                    )
                    tests[name] = find_outliers(fitted, neighbours, kept[name])
        outliers = _union([self._keys[name][test.is_outlier] for name, test in tests.items()])
        if not outcome.findings.converged:
            # A fit that failed clears no row.
            outliers = np.union1d(excluded, outliers)
        self._finished.append(_Round(excluded, kept, outcome, tests, outliers))
        return self._finished[-1]

    def _iterate(self, excluded: np.ndarray) -> _Round:
        """Leave out the outliers of each fit from the next, until the same rows come up again."""
        visited: list[_Round] = []
        quick_fit = None
        held_out = np.empty(0, int)
        while True:
            current = self._fit_without(excluded, quick_fit)
            if visited:
                unexplained = self._unexplained(current, visited[-1])
                if len(unexplained):
                    held_out = np.union1d(held_out, unexplained)
                    excluded = np.union1d(excluded, held_out)
                    continue
            self._latest = current
            visited.append(current)
            suspects = np.union1d(current.outliers, held_out)
            excluded = np.setdiff1d(suspects, np.array(self._readmitted, int))
            for index, earlier in enumerate(visited):
                if np.array_equal(earlier.excluded, excluded):
                    # A row that is an outlier when it is fitted, and none when it is left out, stays in.
                    self._latest = min(visited[index:], key=lambda fitted: len(fitted.excluded))
                    return self._latest
            changed = len(np.setxor1d(excluded, current.excluded))
            # Real errors have tails, which another round would only trim a little further.
            if len(visited) == OUTLIERS.max_fits or (quick_fit and changed < len(excluded) / 4):
                return current
            count = len(self._data)
            is_slight = count >= OUTLIERS.many_values and changed < OUTLIERS.slight_change * count
            quick_fit = current.outcome.again if is_slight and not self._is_misled(current) else None

    def _is_misled(self, fitted: _Round) -> bool:
        """Whether a row that was fitted is off by more than the data's range, so that the fit is no start."""
        for name, test in fitted.tests.items():
            values = self._data.quantities[name].values[fitted.kept[name]]
            residuals = values - test.means[fitted.kept[name]]
            central_range = np.ptp(np.quantile(values, [0.01, 0.99]))
            if len(values) >= OUTLIERS.min_rows and np.abs(residuals).max() > central_range:
                return True
        return False

    def _unexplained(self, trial: _Round, before: _Round) -> np.ndarray:
        """Influential rows that were taken back together and spoiled the fit. They are then tested singly."""
        added = np.setdiff1d(before.excluded, trial.excluded)
        if not len(added) or _explains(trial, before, self._data):
            return np.empty(0, int)
        return np.intersect1d(added, np.array(self._influential(before), int))

    def _influential(self, current: _Round) -> list[int]:
        """The keys of the excluded rows that could move the constants far, the most plausible first.

        The fit without such a row is too uncertain there for its linearisation to judge the row.
        """
        if not _is_parametric(current.outcome):
            return []
        ranked: list[tuple[float, int]] = []
        for name, test in current.tests.items():
            readings = self._data.quantities[name]
            rows = np.flatnonzero(~current.kept[name])
            if not len(rows):
                continue
            noise = test.noise[rows]
            fit_sds = np.nan_to_num(_sds(current.outcome, name, readings.points[rows]))
            leverage = 1 - (noise / np.hypot(noise, fit_sds)) ** 2
            # The fit may be arbitrary at such rows, so the value nearest to the median goes first.
            median = np.median(readings.values[current.kept[name]])
            distances = np.abs(readings.values[rows] - median) / noise
            is_high = leverage > OUTLIERS.high_leverage / 2
            ranked += zip(distances[is_high], self._keys[name][rows[is_high]].tolist(), strict=True)
        return [key for _, key in sorted(ranked)]


def _is_parametric(outcome: Outcome) -> bool:
    """Whether only constants were fitted. A function or a free field could bend to any one row."""
    problem = outcome.problem
    return bool(problem.unknowns) and not (problem.functions or outcome.findings.departures)


def _explains(trial: _Round, before: _Round, data: Measurements) -> bool:
    """The likelihood ratio test of the rows that `trial` adds, with the noise of the fit `before` it.

    For a linear model, the rise in deviance is the square of the externally studentised residual.
    """
    if not (trial.outcome.findings.converged and _is_parametric(trial.outcome)):
        return False
    added = np.setdiff1d(before.excluded, trial.excluded)

    def deviance(fitted: _Round) -> float:
        distribution = fitted.outcome.distribution
        prior_residuals = distribution.transform.priors(distribution.mean)[:, -1]
        total = np.sum(prior_residuals**2)
        for name in fitted.tests.keys() & before.tests.keys():
            residuals = data.quantities[name].values - fitted.tests[name].means
            standardised = residuals / before.tests[name].noise
            total += np.nansum(standardised[fitted.kept[name]] ** 2)
        return float(total)

    threshold = max(test.threshold for test in before.tests.values())
    return deviance(trial) - deviance(before) < len(added) * threshold**2


def _screened(
    data: Measurements, names: list[str], neighbours: Neighbours, keys: dict[str, np.ndarray]
) -> np.ndarray:
    """Screen quantities that were measured together. Experiments differ, so each is screened alone."""
    is_outlier = np.zeros(len(neighbours), bool)
    for experiment in range(len(data.parts)):
        rows = data.rows(names[0], experiment)
        group = [data.quantities[name].where(rows) for name in names]
        if len(group[0].values) < OUTLIERS.min_rows:
            continue
        values = np.column_stack([readings.values for readings in group])
        sds = np.column_stack([readings.sd for readings in group])
        in_experiment = Neighbours(group[0].points) if data.experiments else neighbours
        is_outlier[rows] = screen(in_experiment, values, sds)
    return _union([keys[name][is_outlier] for name in names])


def _union(parts: list[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.empty(0, int), *parts]))


def _means(outcome: Outcome, name: str, points: np.ndarray) -> np.ndarray:
    """The fitted values of a quantity."""
    values = np.empty(len(points))
    with np.errstate(all="ignore"):
        for index, rows, coordinates in by_experiment(outcome.problem, points):
            quantity = outcome.problem.experiments[index].quantities[name]
            values[rows] = outcome.posteriors[index].centre([quantity], coordinates)[0]
    return values


def _sds(outcome: Outcome, name: str, points: np.ndarray) -> np.ndarray:
    """The standard deviations of the fitted values, without any inflation for lack of fit."""
    sds = np.empty(len(points))
    with np.errstate(all="ignore"):
        for index, rows, coordinates in by_experiment(outcome.problem, points):
            experiment = outcome.problem.experiments[index]
            sds[rows] = moments(outcome.posteriors[index], experiment, name, coordinates)[1]
    return sds / outcome.findings.inflation_factor


def _fitted(outcome: Outcome, name: str, rows: Readings, errors: ErrorModel, scale: float) -> Fitted:
    """What the test for outliers needs of the fit of one quantity."""
    problem = outcome.problem
    findings = outcome.findings
    min_noise = OUTLIERS.min_noise * scale
    means = _means(outcome, name, rows.points)
    # A row that was left out may have a value that such errors cannot give. It gets the nearest one.
    if errors.kind != "gaussian" and not errors.cumulative:
        rows = replace(rows, values=np.maximum(rows.values, _TINY))
    rows = with_errors(rows, errors, means)
    noise = findings.noise.get(name, 0.0)

    def model_of(rows: Readings, errors: ErrorModel) -> ObservationModel:
        return observation_model(
            problem, rows, errors, means, values=findings.estimates, sd=noise, numerical_error=min_noise
        )

    model = model_of(rows, errors.independent)
    scores = model.standardised
    if errors.is_correlated and errors.kind != "counts" and not errors.cumulative:
        # An outlier spoils the innovation of the next row too, which is another in the reverse order.
        forward = model_of(rows, errors).standardised
        backward = model_of(replace(rows, points=-rows.points), errors).standardised
        scores = np.where(np.abs(forward) < np.abs(backward), forward, backward)
    constants = [unknown for unknown in problem.unknowns.values() if not unknown.function]
    has_unmodelled_misfit = findings.physics_contradicted and not outcome.has_discrepancy
    mean, sd = partial(_means, outcome, name), partial(_sds, outcome, name)
    return Fitted(
        model, scores, min_noise, mean, sd, len(constants), _is_parametric(outcome), has_unmodelled_misfit
    )


def listed(outcome: Outcome, data: Measurements, excluded: np.ndarray) -> Outcome:
    """List in the findings each value in the `excluded` rows of `data`, beside its fitted value."""
    if not len(excluded):
        return outcome
    keyed_outliers = []
    for name, readings in data.quantities.items():
        keys = data.origins.keys(name)
        rows = np.flatnonzero(np.isin(keys, excluded))
        if not len(rows):
            continue
        means = _means(outcome, name, readings.points[rows])
        for row, mean in zip(rows, means.tolist(), strict=True):
            label = data.origins.label(keys[row])
            point = tuple(readings.points[row].tolist())
            keyed_outliers.append((keys[row], Outlier(name, label, point, float(readings.values[row]), mean)))
    keyed_outliers.sort(key=lambda pair: pair[0])
    outliers = tuple(outlier for _, outlier in keyed_outliers)
    return replace(outcome, findings=replace(outcome.findings, set_aside=outliers))
