"""Fit, test the rows for outliers, and fit again without them until the verdicts repeat.

A row is known by its key, an integer that is the same for all the quantities that were measured in it.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdeinfer import deadline
from pdeinfer.data.points import by_experiment
from pdeinfer.data.table import Measurements, Readings
from pdeinfer.diagnose.outliers import LEAST_ROWS, Fitted, Verdict, judge
from pdeinfer.diagnose.screen import screen
from pdeinfer.model import Problem
from pdeinfer.numerics.neighbours import Neighbours
from pdeinfer.observe.noise import observation_model
from pdeinfer.outcomes.findings import Outlier
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import moments
from pdeinfer.progress import Report

_MOST_FITS = 4
_MANY_VALUES = 1000
_SLIGHT_CHANGE = 0.03  # among many values, a change of this share of them needs no new start
_HIGH_LEVERAGE = 0.2  # as in Huber's rule of thumb
_HOPELESS = 1000  # a studentised residual that is not worth a fit, as that of -9999 for a lost reading
_MOST_REJECTIONS = 3  # by the likelihood ratio, since each costs a fit

Fit = Callable[[Measurements], Outcome]


@dataclass(frozen=True)
class _Round:
    """One fit, and its verdicts on all the rows."""

    excluded: np.ndarray  # the keys of the rows that it left out
    kept: dict[str, np.ndarray]  # for each quantity, a mask of the rows that it fitted
    data: Measurements  # those rows
    outcome: Outcome
    verdicts: dict[str, Verdict]
    outliers: np.ndarray  # the keys of the rows that it finds to be outliers


def without_outliers(
    problem: Problem, data: Measurements, fit: Fit, report: Report
) -> tuple[Measurements, Outcome, np.ndarray]:
    """Returns the rows that are kept, their fit, and the keys of the excluded rows.

    An excluded row of high leverage is put back if it passes a likelihood ratio test.
    """
    rounds = _Rounds(problem, data, fit, report)
    current = rounds.iterate(rounds.screened())
    rejected: list[int] = []
    while len(rejected) < _MOST_REJECTIONS and not deadline.has_passed():
        candidates = [key for key in rounds.influential(current) if key not in rejected]
        if not candidates:
            break
        candidate = candidates[0]
        trial = rounds.fit_without(np.setdiff1d(current.excluded, [candidate]))
        if not deadline.has_passed() and _explains(trial, current, data):
            rounds.readmitted.append(candidate)
            current = rounds.iterate(trial.excluded)
        else:
            rejected.append(candidate)
    return current.data, current.outcome, current.excluded


class _Rounds:
    """Fits of the data without some of its rows."""

    def __init__(self, problem: Problem, data: Measurements, fit: Fit, report: Report) -> None:
        self.data = data
        self.fit = fit
        self.report = report
        self.keys = {name: data.origins.keys(name) for name in data.quantities}
        # The names of quantities that were measured together, with the neighbours of their rows.
        self.groups = [
            (names, Neighbours(data.quantities[names[0]].points, problem.has_experiments))
            for names in data.together()
        ]
        self.readmitted: list[int] = []  # the keys of rows that passed the likelihood ratio test
        self._finished: list[_Round] = []

    def screened(self) -> np.ndarray:
        """The keys of the rows that stand out from their neighbours, before any fit."""
        return _union(
            [_screened(self.data, names, neighbours, self.keys) for names, neighbours in self.groups]
        )

    def fit_without(self, excluded: np.ndarray, quick_fit: Fit | None = None) -> _Round:
        """Fit the other rows, unless that has been done, and test all the rows against that fit."""
        for earlier in self._finished:
            if np.array_equal(earlier.excluded, excluded):
                return earlier
        if self._finished:
            self.report(f"Fitting again, without {len(excluded):,} outliers")
        kept = {name: ~np.isin(keys, excluded) for name, keys in self.keys.items()}
        quantities = {
            name: rows.where(kept[name]) for name, rows in self.data.quantities.items() if kept[name].any()
        }
        subset = replace(self.data, quantities=quantities)
        with suppress(deadline.OutOfTime):
            outcome = (quick_fit or self.fit)(subset)
        if deadline.has_passed():
            # A fit that was stopped cannot judge the rows, and an earlier one that was finished is better.
            if self._finished:
                return self._finished[-1]
            return _Round(excluded, kept, subset, outcome, {}, excluded)

        self.report("Looking for outliers")
        verdicts = {}
        for names, neighbours in self.groups:
            for name in names:
                if name in quantities:
                    verdicts[name] = _verdict(
                        outcome, name, self.data.quantities[name], neighbours, kept[name]
                    )
        outliers = _union([self.keys[name][verdict.is_outlier] for name, verdict in verdicts.items()])
        if not outcome.findings.converged:
            # A fit that failed clears no row.
            outliers = np.union1d(excluded, outliers)
        self._finished.append(_Round(excluded, kept, subset, outcome, verdicts, outliers))
        return self._finished[-1]

    def iterate(self, excluded: np.ndarray) -> _Round:
        """Leave out the outliers of each fit from the next, until the same rows come up again."""
        visited: list[_Round] = []
        quick_fit = None
        held_out = np.empty(0, int)
        while True:
            current = self.fit_without(excluded, quick_fit)
            if deadline.has_passed():
                return current
            if visited:
                unexplained = self._unexplained(current, visited[-1])
                if len(unexplained):
                    held_out = np.union1d(held_out, unexplained)
                    excluded = np.union1d(excluded, held_out)
                    continue
            visited.append(current)
            suspects = np.union1d(current.outliers, held_out)
            excluded = np.setdiff1d(suspects, np.array(self.readmitted, int))
            if any(np.array_equal(earlier.excluded, excluded) for earlier in visited):
                break
            changed = len(np.setxor1d(excluded, current.excluded))
            # Real errors have tails, which another round would only trim a little further.
            if len(visited) == _MOST_FITS or (quick_fit and changed < len(excluded) / 4):
                break
            is_slight = len(self.data) >= _MANY_VALUES and changed < _SLIGHT_CHANGE * len(self.data)
            quick_fit = current.outcome.again if is_slight and not _has_gross_outlier(current) else None
        # A row that is an outlier when it is fitted, and none when it is left out, stays in.
        for earlier in reversed(visited):
            if _confirms_exclusions(earlier):
                return earlier
        return current

    def _unexplained(self, trial: _Round, before: _Round) -> np.ndarray:
        """Influential rows that were taken back together and spoiled the fit. They are then tested singly."""
        added = np.setdiff1d(before.excluded, trial.excluded)
        if not len(added) or _explains(trial, before, self.data):
            return np.empty(0, int)
        return np.intersect1d(added, np.array(self.influential(before), int))

    def influential(self, current: _Round) -> list[int]:
        """The keys of the excluded rows that could move the constants far, the most plausible first.

        The fit without such a row is too uncertain there for its linearisation to judge the row. If it did
        not find all the constants, any row may be the one that fixes them.
        """
        outcome = current.outcome
        if not (len(current.excluded) and _is_parametric(outcome)):
            return []
        findings = outcome.findings
        is_determined = findings.converged and all(
            unknown.identified for unknown in findings.unknowns.values()
        )
        high_leverage: list[tuple[float, int]] = []
        others: list[tuple[float, int]] = []
        for name, verdict in current.verdicts.items():
            readings = self.data.quantities[name]
            rows = np.flatnonzero(~current.kept[name])
            if not len(rows):
                continue
            noises = verdict.noise[rows]
            predictive_sds = np.hypot(noises, np.nan_to_num(_sds(outcome, name, readings.points[rows])))
            misfits = np.nan_to_num(np.abs(readings.values - verdict.means)[rows])
            # The fit may be arbitrary at such rows, so the value nearest to the median goes first.
            median = np.median(readings.values[current.kept[name]])
            for row, misfit, sd, noise in zip(rows, misfits, predictive_sds, noises, strict=True):
                key = int(self.keys[name][row])
                leverage = 1 - (noise / sd) ** 2
                is_worth_a_fit = not is_determined or misfit / _HOPELESS < sd
                if leverage > _HIGH_LEVERAGE and is_worth_a_fit:
                    high_leverage.append((abs(readings.values[row] - median) / noise, key))
                elif not is_determined:
                    others.append((-leverage, key))
        return [key for _, key in sorted(high_leverage) + sorted(others)]


def _confirms_exclusions(fitted: _Round) -> bool:
    """Whether a round finds at least three quarters of the rows that it left out to be outliers."""
    cleared = np.setdiff1d(fitted.excluded, fitted.outliers)
    return 4 * len(cleared) <= len(fitted.excluded)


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
    if not before.outcome.findings.converged:
        # There is no deviance to compare with, so the fit with the rows judges them.
        return not np.isin(added, trial.outliers).any()

    def deviance(fitted: _Round) -> float:
        distribution = fitted.outcome.distribution
        prior_residuals = distribution.transform.priors(distribution.mean)[:, -1]
        total = np.sum(prior_residuals**2)
        for name in fitted.verdicts.keys() & before.verdicts.keys():
            residuals = data.quantities[name].values - fitted.verdicts[name].means
            standardised = residuals / before.verdicts[name].noise
            total += np.nansum(standardised[fitted.kept[name]] ** 2)
        return float(total)

    threshold = max(verdict.threshold for verdict in before.verdicts.values())
    return deviance(trial) - deviance(before) < len(added) * threshold**2


def _has_gross_outlier(fitted: _Round) -> bool:
    """Whether a row that was fitted is so far off that it could have misled the fit altogether."""
    for name, verdict in fitted.verdicts.items():
        if len(verdict.means) < LEAST_ROWS:
            continue
        values = fitted.data.quantities[name].values
        residuals = values - verdict.means[fitted.kept[name]]
        central_range = np.ptp(np.quantile(values, [0.01, 0.99]))
        if np.abs(residuals).max() > central_range:
            return True
    return False


def _screened(
    data: Measurements, names: list[str], neighbours: Neighbours, keys: dict[str, np.ndarray]
) -> np.ndarray:
    """Screen quantities that were measured together. Experiments differ, so each is screened alone."""
    is_outlier = np.zeros(len(neighbours), bool)
    for experiment in range(len(data.parts)):
        rows = data.rows(names[0], experiment)
        group = [data.quantities[name].where(rows) for name in names]
        if len(group[0].values) < LEAST_ROWS:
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
    return sds / outcome.findings.widening


def _verdict(
    outcome: Outcome, name: str, rows: Readings, neighbours: Neighbours, kept: np.ndarray
) -> Verdict:
    """Test all the rows of one quantity against a fit of those that are `kept`."""
    problem = outcome.problem
    findings = outcome.findings
    constants = [unknown for unknown in problem.unknowns.values() if not unknown.function]
    has_unmodelled_misfit = findings.physics_contradicted and not outcome.has_model_error
    fit = Fitted(
        partial(_means, outcome, name),
        partial(_sds, outcome, name),
        findings.noise.get(name, 0.0),
        len(constants),
        has_unmodelled_misfit,
    )
    if rows.has_formula.any():
        model = observation_model(rows, fit.mean(rows.points), problem=problem, values=findings.estimates)
        rows = replace(rows, sd=model.sds)
    return judge(rows, neighbours, kept, fit)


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
