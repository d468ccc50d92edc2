"""Noise that a formula gives, from the fitted value and from unknowns of its own.

Those unknowns leave the fields alone, so they are fitted afresh to the residuals of each trial.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import sympy

from pdeinfer.data.table import Measurements, Readings
from pdeinfer.errors import InputError
from pdeinfer.model import Problem, Slot
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point, minimise

_BALANCINGS = 10
_SAMPLE = 2000  # rows, for the start


class Sizes(NamedTuple):
    """For each row, or NaN where no formula applies."""

    sd: np.ndarray
    by_value: np.ndarray
    by_unknown: dict[str, np.ndarray]


def sizes(problem: Problem, rows: Readings, fitted: np.ndarray, values: Mapping[str, float]) -> Sizes:
    found = Sizes(np.full(len(fitted), np.nan), np.zeros(len(fitted)), {})
    slot = Slot(0, (0,) * len(problem.coordinates))
    for index, formula in enumerate(problem.noises.values()):
        if rows.rule is not None and (own := rows.rule == index).any():
            points = rows.points[own, : len(slot.orders)]
            found.sd[own], slopes, by_unknown = formula.at(values).expand(points, {slot: fitted[own]})
            found.by_value[own] = slopes.get(slot, 0)
            for name, slope in by_unknown.items():
                found.by_unknown.setdefault(name, np.zeros(len(fitted)))[own] = slope
    return found


def row_noise(
    problem: Problem, rows: Readings, fitted: np.ndarray, values: Mapping[str, float]
) -> np.ndarray:
    """Each row's standard deviation, as stated or by its formula. NaN where it is estimated for all alike."""
    return np.fmax(rows.sd, np.abs(sizes(problem, rows, fitted, values).sd))


@dataclass(frozen=True)
class Trial:
    """The rows of one quantity that have a formula, beside a fit."""

    chosen: np.ndarray  # among all its rows
    rows: Readings
    fitted: np.ndarray
    level: np.ndarray  # at which the formula is read
    floor: float  # of the noise: the numerical error


class Noise:
    """The best values of the noise's unknowns, for some trials and for `values` of the other unknowns.

    A share `used` of the rows went into fitting the fields, and so says nothing of the noise.
    """

    def __init__(
        self, problem: Problem, trials: Mapping[str, Trial], values: Mapping[str, float], used: float
    ) -> None:
        self._problem, self.trials, self._others = problem, trials, values
        self._left = 1 - min(used, 0.8) * bool(problem.noise_unknowns)
        start = self._balanced()
        self.transform = Transform(problem.noise_unknowns, start)
        first = self(self.transform.of(start))
        self.best = first and minimise(self, first, (self.transform.low, self.transform.high), 1e-3, 40)
        self.values = {**values, **(self.transform.values(self.best.z) if self.best else start)}

    def __call__(self, z: np.ndarray) -> Point | None:
        """Minus twice the log-likelihood, with rows for Fisher's scoring."""
        cost, parts = 0.0, [self.transform.priors(z)]
        for trial in self.trials.values():
            sds, rates, found, pulls = self._terms(trial, {**self._others, **self.transform.values(z)})
            own = {name: slope for name, slope in found.by_unknown.items() if name in self.transform.names}
            parts.append(np.column_stack([rates[:, None] * self.transform.columns(own, z, len(sds)), pulls]))
            cost += np.sum(((trial.fitted - trial.rows.values) / sds) ** 2) + self._price(trial, sds)
        table = np.vstack(parts)
        if not np.abs(table).max() < 1e140:
            return None
        return Point(z, float(cost + np.sum(parts[0][:, -1] ** 2)), np.asarray(np.linalg.qr(table, mode="r")))

    def sds(self, name: str, stated: np.ndarray) -> np.ndarray:
        """`stated`, with the formulas' sizes filled in."""
        if (trial := self.trials.get(name)) is None:
            return stated
        filled = stated.copy()
        filled[trial.chosen] = np.abs(sizes(self._problem, trial.rows, trial.level, self.values).sd)
        return filled

    def share(
        self, slopes: Mapping[str, np.ndarray], transform: Transform, z: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """What a noise that varies adds to the cost and to the rows of a fit, beside its weighted residuals.

        `slopes` are those of the fitted values by the values of the other unknowns.
        """
        assert self.best
        cost, own, others = float(np.sum(self.transform.priors(self.best.z)[:, -1] ** 2)), [], []
        for name, trial in self.trials.items():
            sds, rates, found, pulls = self._terms(trial, self.values)
            cost += self._price(trial, sds)
            inner, outer = (
                which.columns({k: v for k, v in found.by_unknown.items() if k in which.names}, at, len(sds))
                for which, at in ((self.transform, self.best.z), (transform, z))
            )
            outer += found.by_value[:, None] * slopes[name][trial.chosen] * transform.derivatives(z)
            own.append(rates[:, None] * inner)
            others.append(np.column_stack([rates[:, None] * outer, pulls]))
        inner, table = np.vstack(own), np.vstack(others)
        # What the noise's own unknowns could mimic tells nothing of the others.
        table[:, :-1] -= inner @ np.linalg.solve(
            inner.T @ inner + np.eye(inner.shape[1]), inner.T @ table[:, :-1]
        )
        return cost, np.asarray(np.linalg.qr(table, mode="r"))

    def check(self) -> None:
        for name, trial in self.trials.items():
            own = sizes(self._problem, trial.rows, trial.level, self.values).sd
            # Where the signal is zero, so may its noise be. But then the row must be met.
            slack, gaps = 30 * trial.floor, np.abs(trial.fitted - trial.rows.values)
            is_void = (own <= 0) & (gaps > slack) & ((own == 0) | (gaps > 5 * np.abs(own)))
            if (wrong := ~(own > -max(slack, 0.01 * np.nanmax(np.append(own, 0)))) | is_void).any():
                raise not_positive(self._problem, name, trial.rows, own, wrong)

    def _terms(
        self, trial: Trial, values: Mapping[str, float]
    ) -> tuple[np.ndarray, np.ndarray, Sizes, np.ndarray]:
        """The noise, and the factor that makes a change of its formula a row, with that row's residual."""
        found = sizes(self._problem, trial.rows, trial.level, values)
        sds = np.hypot(found.sd, trial.floor)
        pulls = (self._left - ((trial.fitted - trial.rows.values) / sds) ** 2) / math.sqrt(2 * self._left)
        return sds, math.sqrt(2 * self._left) * found.sd / sds**2, found, pulls

    def _price(self, trial: Trial, sds: np.ndarray) -> float:
        return 2 * self._left * float(np.log(sds / (np.abs(trial.rows.values).max() or 1)).sum())

    def _balanced(self) -> dict[str, float]:
        """Values at which each term is about as large as the residuals. A lost one could never come back."""
        unknowns, formulas = self._problem.noise_unknowns, self._problem.noises
        values, some = {name: own.start or 1.0 for name, own in unknowns.items()}, slice(_SAMPLE)
        powers = [p.exp for f in formulas for p in f.atoms(sympy.Pow, sympy.exp)]
        factors = [name for name in unknowns if not any(power.has(symbol(name)) for power in powers)]
        for trial in list(self.trials.values()) * _BALANCINGS * bool(factors):
            found = sizes(
                self._problem, trial.rows.where(some), trial.level[some], {**self._others, **values}
            )
            gaps = np.abs(trial.fitted - trial.rows.values)[some] + trial.floor
            for name in found.by_unknown.keys() & factors:
                if len(own := np.flatnonzero(np.abs(np.nan_to_num(found.by_unknown[name])) > 0)):
                    ratio = np.median(gaps[own] / np.abs(found.by_unknown[name][own] * values[name]))
                    values[name] = float(
                        np.clip(values[name] * ratio**0.6, unknowns[name].low, unknowns[name].high)
                    )
        return values


def trials(
    data: Measurements,
    fitted: Mapping[str, np.ndarray],
    floors: Mapping[str, float],
    levels: Mapping[str, np.ndarray] | None = None,
) -> dict[str, Trial]:
    return {
        name: Trial(own, rows.where(own), fitted[name][own], (levels or fitted)[name][own], floors[name])
        for name, rows in data.quantities.items()
        if rows.rule is not None and (own := rows.rule >= 0).any()
    }


def filled(data: Measurements, noise: Noise) -> Measurements:
    """As if each row had stated the noise that its formula gives."""
    own = {name: replace(rows, sd=noise.sds(name, rows.sd)) for name, rows in data.quantities.items()}
    return replace(data, quantities=own)


def check_before(problem: Problem, data: Measurements) -> None:
    """Refuse a formula that no fit could make positive, from its sizes at the measured values."""
    starts = {name: own.start for name, own in (problem.unknowns | problem.noise_unknowns).items()}
    for name, rows in data.quantities.items():
        if rows.rule is None:
            continue
        found = sizes(problem, rows, rows.values, starts)
        is_ruled = rows.rule >= 0
        wrong = is_ruled & ~(found.sd > 0) & (rows.values != 0)
        if wrong.sum() > (0.9 if found.by_unknown else 0.5) * is_ruled.sum():
            raise not_positive(problem, name, rows, found.sd, wrong)


def not_positive(
    problem: Problem, name: str, rows: Readings, sds: np.ndarray, wrong: np.ndarray
) -> InputError:
    first = int(np.argmax(wrong))
    place = ", ".join(
        f"{key} = {x:.6g}" for key, x in zip(problem.coordinates, rows.points[first], strict=False)
    )
    return InputError(
        f"the formula for the noise of {name} is not positive: it is {sds[first]:.3g} at {place}, where "
        f"{name} = {rows.values[first]:.6g}. It must be a standard deviation: use abs({name}), add a "
        "constant term, and give its unknowns min = 0."
    )
