"""Fit, judge the rows, and fit again until the verdicts stand. The result is that of the rows kept."""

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
from pdeinfer.observe.noise import row_noise
from pdeinfer.outcomes.findings import Outlier
from pdeinfer.outcomes.outcome import Outcome
from pdeinfer.outcomes.posterior import moments
from pdeinfer.progress import Report

_MOST_FITS = 4
_MANY, _SLIGHT = 1000, 0.03  # among so many values, a change of this share needs no new start
_HIGH_LEVERAGE = 0.2  # as in Huber's rule of thumb
_HOPELESS = 1000  # a studentised residual that is not worth a fit, as that of -9999 for a lost reading
_MOST_REJECTIONS = 3  # by the likelihood ratio, since each costs a fit

Fit = Callable[[Measurements], Outcome]


@dataclass(frozen=True)
class _Round:
    aside: np.ndarray  # the keys of rows
    kept: dict[str, np.ndarray]
    data: Measurements
    outcome: Outcome
    verdicts: dict[str, Verdict]
    wild: np.ndarray  # the keys of the rows that it finds so


def without_outliers(
    problem: Problem, data: Measurements, fit: Fit, report: Report
) -> tuple[Measurements, Outcome, np.ndarray]:
    """The rows that are kept, their fit, and the keys of the others."""
    rounds = _Rounds(problem, data, fit, report)
    last, rejected = rounds.settled(rounds.screened()), list[int]()
    while len(rejected) < _MOST_REJECTIONS and not deadline.has_passed():
        candidates = [key for key in rounds.influential(last) if key not in rejected]
        if not candidates:
            break
        trial = rounds.without(np.setdiff1d(last.aside, candidates[:1]))
        if not deadline.has_passed() and _explains(trial, last, data):
            rounds.explained.append(candidates[0])
            last = rounds.settled(trial.aside)
        else:
            rejected.append(candidates[0])
    return last.data, last.outcome, last.aside


class _Rounds:
    """Fits of the data without some of its rows."""

    def __init__(self, problem: Problem, data: Measurements, fit: Fit, report: Report) -> None:
        self.data, self.fit, self.report = data, fit, report
        self.keys = {name: data.origins.keys(name) for name in data.quantities}
        self.groups = [
            (names, Neighbours(data.quantities[names[0]].points, problem.has_experiments))
            for names in data.together()
        ]
        self.explained: list[int] = []  # the keys of rows that passed the likelihood ratio test
        self._made: list[_Round] = []

    def screened(self) -> np.ndarray:
        return _union([_screened(self.data, names, near, self.keys) for names, near in self.groups])

    def without(self, aside: np.ndarray, shortcut: Fit | None = None) -> _Round:
        for made in self._made:
            if np.array_equal(made.aside, aside):
                return made
        if self._made:
            self.report(f"Fitting again, without {len(aside):,} wild rows")
        kept = {name: ~np.isin(keys, aside) for name, keys in self.keys.items()}
        quantities = {
            name: rows.where(kept[name]) for name, rows in self.data.quantities.items() if kept[name].any()
        }
        some = replace(self.data, quantities=quantities)
        with suppress(deadline.OutOfTime):
            outcome = (shortcut or self.fit)(some)
        if deadline.has_passed():
            # A fit that was stopped cannot judge the rows, and an earlier one that was finished is better.
            return self._made[-1] if self._made else _Round(aside, kept, some, outcome, {}, aside)
        self.report("Looking for wild values")
        verdicts = {
            name: _judged(outcome, name, self.data.quantities[name], near, kept[name])
            for names, near in self.groups
            for name in names
            if name in quantities
        }
        wild = _union([self.keys[name][verdict.wild] for name, verdict in verdicts.items()])
        # A fit that failed acquits nothing.
        wild = wild if outcome.findings.converged else np.union1d(aside, wild)
        self._made.append(_Round(aside, kept, some, outcome, verdicts, wild))
        return self._made[-1]

    def settled(self, aside: np.ndarray) -> _Round:
        """Leave out what each fit finds wild, until that repeats."""
        visited, shortcut, held = list[_Round](), None, np.empty(0, int)
        while True:
            last = self.without(aside, shortcut)
            if deadline.has_passed():
                return last
            if visited and len(unexplained := self._unexplained(last, visited[-1])):
                held = np.union1d(held, unexplained)
                aside = np.union1d(aside, held)
                continue
            visited.append(last)
            aside = np.setdiff1d(np.union1d(last.wild, held), np.array(self.explained, int))
            if any(np.array_equal(earlier.aside, aside) for earlier in visited):
                break
            changed = len(np.setxor1d(aside, last.aside))
            # Real errors have tails, which another round would only trim a little further.
            if len(visited) == _MOST_FITS or (shortcut and changed < len(aside) / 4):
                break
            is_slight = len(self.data) >= _MANY and changed < _SLIGHT * len(self.data) and _are_mild(last)
            shortcut = last.outcome.again if is_slight else None
        # A row that is suspected when in and acquitted when out stays in.
        return next((each for each in reversed(visited) if _is_upheld(each)), last)

    def _unexplained(self, trial: _Round, before: _Round) -> np.ndarray:
        """Influential rows that were taken back together and spoiled the fit. They are then tested singly."""
        added = np.setdiff1d(before.aside, trial.aside)
        if not len(added) or _explains(trial, before, self.data):
            return added[:0]
        return np.intersect1d(added, np.array(self.influential(before), int))

    def influential(self, last: _Round) -> list[int]:
        """The excluded rows that could move the constants far, the most plausible first.

        The fit without such a row is too uncertain there for its linearisation to judge the row. If it did
        not find all the constants, any row may be the one that fixes them.
        """
        outcome, findings = last.outcome, last.outcome.findings
        if not (len(last.aside) and _is_parametric(outcome)):
            return []
        is_open = not (findings.converged and all(found.identified for found in findings.unknowns.values()))
        high: list[tuple[float, int]] = []
        low: list[tuple[float, int]] = []
        for name, verdict in last.verdicts.items():
            readings, rows = self.data.quantities[name], np.flatnonzero(~last.kept[name])
            if not len(rows):
                continue
            noises = verdict.noise[rows]
            sds = np.hypot(noises, np.nan_to_num(_sds(outcome, name, readings.points[rows])))
            misfits = np.nan_to_num(np.abs(readings.values - verdict.means)[rows])
            # The fit may be arbitrary at such rows, so the least unusual value goes first.
            usual = np.median(readings.values[last.kept[name]])
            for row, misfit, sd, noise in zip(rows, misfits, sds, noises, strict=True):
                key, leverage = int(self.keys[name][row]), 1 - (noise / sd) ** 2
                if leverage > _HIGH_LEVERAGE and (is_open or misfit / _HOPELESS < sd):
                    high.append((abs(readings.values[row] - usual) / noise, key))
                elif is_open:
                    low.append((-leverage, key))
        return [key for _, key in sorted(high) + sorted(low)]


def _is_upheld(last: _Round) -> bool:
    """Whether it confirms nearly all of the rows that it left out."""
    return 4 * len(np.setdiff1d(last.aside, last.wild)) <= len(last.aside)


def _is_parametric(outcome: Outcome) -> bool:
    """Whether only constants were fitted. A function or a free field could bend to any one row."""
    problem = outcome.problem
    return bool(problem.unknowns) and not (problem.functions or outcome.findings.departures)


def _explains(trial: _Round, last: _Round, data: Measurements) -> bool:
    """The likelihood ratio test of the rows that `trial` adds, with the noise of the fit without it.

    For a linear model, the rise in deviance is the square of the externally studentised residual.
    """
    if not (trial.outcome.findings.converged and _is_parametric(trial.outcome)):
        return False
    added = np.setdiff1d(last.aside, trial.aside)
    if not last.outcome.findings.converged:
        # There is no deviance to compare with, so the fit with the rows judges them.
        return not np.isin(added, trial.wild).any()

    def deviance(fitted: _Round) -> float:
        distribution = fitted.outcome.distribution
        total = np.sum(distribution.transform.priors(distribution.mean)[:, -1] ** 2)
        for name in fitted.verdicts.keys() & last.verdicts.keys():
            misfit = data.quantities[name].values - fitted.verdicts[name].means
            total += np.nansum((misfit / last.verdicts[name].noise)[fitted.kept[name]] ** 2)
        return float(total)

    threshold = max(verdict.threshold for verdict in last.verdicts.values())
    return deviance(trial) - deviance(last) < len(added) * threshold**2


def _are_mild(last: _Round) -> bool:
    """Whether no row that was fitted is so far off that it could have misled the fit altogether."""
    for name, verdict in last.verdicts.items():
        rows = last.data.quantities[name]
        if len(verdict.means) < LEAST_ROWS:
            continue
        if np.abs(rows.values - verdict.means[last.kept[name]]).max() > np.ptp(
            np.quantile(rows.values, [0.01, 0.99])
        ):
            return False
    return True


def _screened(
    data: Measurements, names: list[str], near: Neighbours, keys: dict[str, np.ndarray]
) -> np.ndarray:
    """Each experiment has values of its own, so it is screened alone."""
    wild = np.zeros(len(near), bool)
    for k in range(len(data.parts)):
        rows = data.rows(names[0], k)
        own = [data.quantities[name].where(rows) for name in names]
        if len(own[0].values) >= LEAST_ROWS:
            values, sds = np.column_stack([r.values for r in own]), np.column_stack([r.sd for r in own])
            wild[rows] = screen(Neighbours(own[0].points) if data.experiments else near, values, sds)
    return _union([keys[name][wild] for name in names])


def _union(parts: list[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.empty(0, int), *parts]))


def _means(outcome: Outcome, name: str, points: np.ndarray) -> np.ndarray:
    values = np.empty(len(points))
    with np.errstate(all="ignore"):
        for k, chosen, places in by_experiment(outcome.problem, points):
            quantity = outcome.problem.experiments[k].quantities[name]
            values[chosen] = outcome.posteriors[k].centre([quantity], places)[0]
    return values


def _sds(outcome: Outcome, name: str, points: np.ndarray) -> np.ndarray:
    """Of the fitted values, for noise alone."""
    values = np.empty(len(points))
    with np.errstate(all="ignore"):
        for k, chosen, places in by_experiment(outcome.problem, points):
            values[chosen] = moments(outcome.posteriors[k], outcome.problem.experiments[k], name, places)[1]
    return values / outcome.findings.widening


def _judged(outcome: Outcome, name: str, rows: Readings, near: Neighbours, kept: np.ndarray) -> Verdict:
    problem, findings = outcome.problem, outcome.findings
    fit = Fitted(
        partial(_means, outcome, name),
        partial(_sds, outcome, name),
        findings.noise.get(name, 0.0),
        sum(not unknown.function for unknown in problem.unknowns.values()),
        findings.physics_contradicted and not outcome.has_model_error,
    )
    if rows.rule is not None:
        rows = replace(rows, sd=row_noise(problem, rows, fit.mean(rows.points), findings.estimates))
    return judge(rows, near, kept, fit)


def listed(outcome: Outcome, data: Measurements, excluded: np.ndarray) -> Outcome:
    """With each value in the `excluded` rows of `data`, beside the final fit."""
    if not len(excluded):
        return outcome
    pairs = []
    for name, readings in data.quantities.items():
        keys = data.origins.keys(name)
        rows = np.flatnonzero(np.isin(keys, excluded))
        means = _means(outcome, name, readings.points[rows]) if len(rows) else np.empty(0)
        for row, mean in zip(rows, means.tolist(), strict=True):
            label, point = data.origins.label(keys[row]), tuple(readings.points[row].tolist())
            pairs.append((keys[row], Outlier(name, label, point, float(readings.values[row]), mean)))
    wild = tuple(value for _, value in sorted(pairs, key=lambda pair: pair[0]))
    return replace(outcome, findings=replace(outcome.findings, set_aside=wild))
