"""Fit, judge the rows, and fit again until the verdicts stand. The result is that of the rows kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pdeinfer.inference.findings import WildValue
from pdeinfer.inference.neighbours import Neighbours
from pdeinfer.inference.noise import row_noise
from pdeinfer.inference.outcome import Outcome
from pdeinfer.inference.posterior import Posterior, moments
from pdeinfer.inference.wild.judge import Fitted, judge
from pdeinfer.inference.wild.screen import screen
from pdeinfer.measurements.points import by_experiment
from pdeinfer.measurements.table import Measurements, Readings
from pdeinfer.problem import Problem
from pdeinfer.progress import Report

_LEAST_ROWS = 5
_MOST_FITS = 4
_MANY, _SLIGHT = 1000, 0.03  # among so many values, a change of this share needs no new start

Verdicts = dict[str, tuple[np.ndarray, np.ndarray]]  # for each quantity: where it is wild, and the fit


@dataclass(frozen=True)
class _Round:
    aside: np.ndarray  # the keys of rows
    kept: dict[str, np.ndarray]
    data: Measurements
    outcome: Outcome
    verdicts: Verdicts
    wild: np.ndarray  # the keys of the rows that it finds so

    @property
    def is_upheld(self) -> bool:
        """Whether it confirms nearly all of the rows that it left out."""
        return 4 * len(np.setdiff1d(self.aside, self.wild)) <= len(self.aside)


def without_wild_rows(
    problem: Problem,
    data: Measurements,
    fit: Callable[[Measurements], Outcome],
    report: Report,
) -> tuple[Measurements, Outcome]:
    keys = {name: data.origins.keys(name) for name in data.quantities}
    groups = [
        (names, Neighbours(data.quantities[names[0]].points, problem.has_experiments))
        for names in data.together()
    ]
    groups = [(names, neighbours) for names, neighbours in groups if len(neighbours) >= _LEAST_ROWS]
    near = {name: neighbours for names, neighbours in groups for name in names}
    aside = _union([_screened(data, names, neighbours, keys) for names, neighbours in groups])
    rounds, shortcut = list[_Round](), None
    while True:
        kept = {name: ~np.isin(keys[name], aside) for name in data.quantities}
        quantities = {
            name: rows.where(kept[name]) for name, rows in data.quantities.items() if kept[name].any()
        }
        some = replace(data, quantities=quantities)
        outcome = (shortcut or fit)(some)
        report("Looking for wild values")
        verdicts = {
            name: _judged(outcome, name, data.quantities[name], near[name], kept[name])
            for name in near.keys() & quantities.keys()
        }
        wild = _union([keys[name][own] for name, (own, _) in verdicts.items()])
        # A fit that failed acquits nothing.
        wild = wild if outcome.findings.converged else np.union1d(aside, wild)
        rounds.append(last := _Round(aside, kept, some, outcome, verdicts, wild))
        if any(np.array_equal(own.aside, wild) for own in rounds):
            break
        aside = wild
        changed = len(np.setxor1d(aside, last.aside))
        # Real errors have tails, which another round would only trim a little further.
        if len(rounds) == _MOST_FITS or (shortcut and changed < len(aside) / 4):
            break
        is_slight = len(data) >= _MANY and changed < _SLIGHT * len(data) and _are_mild(last)
        shortcut = outcome.again if is_slight else None
        report(f"Fitting again, without {len(aside):,} wild rows")
    # A row that is suspected when in and acquitted when out stays in.
    last = next((own for own in reversed(rounds) if own.is_upheld), last)
    return last.data, _listed(last, data, keys)


def _are_mild(last: _Round) -> bool:
    """Whether no row that was fitted is so far off that it could have misled the fit altogether."""
    for name, (_, means) in last.verdicts.items():
        rows = last.data.quantities[name]
        if np.abs(rows.values - means[last.kept[name]]).max() > np.ptp(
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
        if len(own[0].values) >= _LEAST_ROWS:
            values, sds = np.column_stack([r.values for r in own]), np.column_stack([r.sd for r in own])
            wild[rows] = screen(Neighbours(own[0].points) if data.experiments else near, values, sds)
    return _union([keys[name][wild] for name in names])


def _union(parts: list[np.ndarray]) -> np.ndarray:
    return np.unique(np.concatenate([np.empty(0, int), *parts]))


def _judged(
    outcome: Outcome, name: str, rows: Readings, near: Neighbours, kept: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    problem, posteriors, findings = outcome.problem, outcome.posteriors, outcome.findings

    def each(own: Callable[[Posterior, Problem, np.ndarray], np.ndarray], points: np.ndarray) -> np.ndarray:
        values = np.empty(len(points))
        with np.errstate(all="ignore"):
            for k, chosen, places in by_experiment(problem, points):
                values[chosen] = own(posteriors[k], problem.experiments[k], places)
        return values

    fit = Fitted(
        partial(each, lambda posterior, own, points: posterior.centre([own.quantities[name]], points)[0]),
        partial(
            each, lambda posterior, own, points: moments(posterior, own, name, points)[1] / findings.widening
        ),
        findings.noise.get(name, 0.0),
        sum(not own.function for own in problem.unknowns.values()),
        findings.physics_contradicted and not findings.departures,
    )
    if rows.rule is not None:
        rows = replace(rows, sd=row_noise(problem, rows, fit.mean(rows.points), findings.estimates))
    return judge(rows, near, kept, fit)


def _listed(last: _Round, data: Measurements, keys: dict[str, np.ndarray]) -> Outcome:
    listed = []
    for name, rows in data.quantities.items():
        means = last.verdicts[name][1] if name in last.verdicts else np.full(len(rows.values), np.nan)
        for row in np.flatnonzero(np.isin(keys[name], last.aside)):
            place, point = data.origins.label(keys[name][row]), tuple(rows.points[row].tolist())
            found = WildValue(name, place, point, float(rows.values[row]), float(means[row]))
            listed.append((keys[name][row], found))
    wild = tuple(found for _, found in sorted(listed, key=lambda pair: pair[0]))
    return replace(last.outcome, findings=replace(last.outcome.findings, set_aside=wild))
