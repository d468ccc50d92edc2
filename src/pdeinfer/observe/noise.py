"""Noise whose standard deviation is a formula of the fitted value and of noise parameters.

The noise parameters do not affect the fields. So they are profiled out: fitted afresh to the residuals of
each trial solution.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import sympy

from pdeinfer.data.table import Measurements, Readings
from pdeinfer.errors import InputError
from pdeinfer.forward import Operator
from pdeinfer.model import Problem, Slot
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point, minimise

LARGEST_ENTRY = 1e140  # of a weighted Jacobian or residual, so that sums of squares stay finite
_MAX_USED = 0.8  # the largest share of the degrees of freedom that the fit of the fields is charged with
_TOLERANCE = 1e-3  # the predicted reduction in cost at which Fisher scoring stops
_MAX_STEPS = 40
_START_SWEEPS = 10
_START_ROWS = 2000
_START_DAMPING = 0.6  # the power of the correction that each sweep applies


class FormulaSds(NamedTuple):
    """Each row's sd by its formula, with derivatives. Where no formula applies, the sd is NaN."""

    sd: np.ndarray
    by_value: np.ndarray  # the derivative by the fitted value
    by_unknown: dict[str, np.ndarray]

    def jacobian(self, transform: Transform, z: np.ndarray) -> np.ndarray:
        """The derivatives by the transformed parameters of `transform`, with the fitted values held fixed."""
        derivatives = {name: column for name, column in self.by_unknown.items() if name in transform.names}
        return transform.columns(derivatives, z, len(self.sd))


def formula_sds(
    problem: Problem, rows: Readings, fitted: np.ndarray, values: Mapping[str, float]
) -> FormulaSds:
    """Evaluate each row's noise formula at its fitted value, and at these values of the unknowns."""
    count = len(fitted)
    result = FormulaSds(np.full(count, np.nan), np.zeros(count), {})
    if rows.rule is None:
        return result
    dimension = len(problem.coordinates)
    slot = Slot(0, (0,) * dimension)  # stands for the fitted value
    for index, formula in enumerate(problem.noises.values()):
        applies = rows.rule == index
        if not applies.any():
            continue
        points = rows.points[applies, :dimension]
        sd, by_slot, by_unknown = formula.at(values).expand(points, {slot: fitted[applies]})
        result.sd[applies] = sd
        result.by_value[applies] = by_slot.get(slot, 0)
        for name, derivative in by_unknown.items():
            result.by_unknown.setdefault(name, np.zeros(count))[applies] = derivative
    return result


def row_noise(
    problem: Problem, rows: Readings, fitted: np.ndarray, values: Mapping[str, float]
) -> np.ndarray:
    """Each row's sd, as stated or by its formula. It is NaN where one sd is estimated for all rows."""
    return np.fmax(rows.sd, np.abs(formula_sds(problem, rows, fitted, values).sd))


@dataclass(frozen=True)
class Trial:
    """The rows of one quantity that have a noise formula, with a trial solution's values at them."""

    chosen: np.ndarray  # a mask of these among all the quantity's rows
    rows: Readings
    fitted: np.ndarray
    level: np.ndarray  # the value of the quantity at which the formula is evaluated
    floor: float  # the numerical error, which is added to the sd in quadrature

    @property
    def residuals(self) -> np.ndarray:
        return self.fitted - self.rows.values


class _Scoring(NamedTuple):
    """The terms of Fisher scoring for the sds of one trial, written as a least squares problem.

    A row costs (r / sd)^2 + 2 f log(sd). Its Jacobian is `weights` times the derivatives of its formula.
    With `residuals`, that gives the exact gradient, and the expected information in place of the Hessian.
    """

    formula: FormulaSds
    sds: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray


class Noise:
    """The maximum likelihood fit of the noise parameters, with the other unknowns held at `values`.

    Fitting the fields took up a share `used` of the rows' degrees of freedom. As in restricted maximum
    likelihood, the terms log(sd) count only with the share f that is left. `best` is None if the fit fails.
    """

    def __init__(
        self, problem: Problem, trials: Mapping[str, Trial], values: Mapping[str, float], used: float
    ) -> None:
        self._problem = problem
        self.trials = trials
        self._other_values = values
        self._free_share = 1 - min(used, _MAX_USED) if problem.noise_unknowns else 1.0
        start = self._starting_values()
        self.transform = Transform(problem.noise_unknowns, start)
        first = self(self.transform.of(start))
        box = self.transform.low, self.transform.high
        self.best = None if first is None else minimise(self, first, box, _TOLERANCE, _MAX_STEPS)
        noise_values = self.transform.values(self.best.z) if self.best else start
        self.values = {**values, **noise_values}

    def __call__(self, z: np.ndarray) -> Point | None:
        """Minus twice the log-likelihood of the noise parameters, with the rows for Fisher scoring."""
        values = {**self._other_values, **self.transform.values(z)}
        prior_rows = self.transform.priors(z)
        blocks = [prior_rows]
        cost = 0.0
        for trial in self.trials.values():
            scoring = self._scoring(trial, values)
            jacobian = scoring.weights[:, None] * scoring.formula.jacobian(self.transform, z)
            blocks.append(np.column_stack([jacobian, scoring.residuals]))
            cost += np.sum((trial.residuals / scoring.sds) ** 2) + self._log_determinant(trial, scoring.sds)
        table = np.vstack(blocks)
        if not np.abs(table).max() < LARGEST_ENTRY:
            return None
        cost += np.sum(prior_rows[:, -1] ** 2)
        return Point(z, float(cost), np.asarray(np.linalg.qr(table, mode="r")))

    def sds(self, name: str, stated: np.ndarray) -> np.ndarray:
        """The stated sds of a quantity, with those from the formulas filled in."""
        trial = self.trials.get(name)
        if trial is None:
            return stated
        sds = stated.copy()
        sds[trial.chosen] = np.abs(formula_sds(self._problem, trial.rows, trial.level, self.values).sd)
        return sds

    def contribution(
        self, jacobians: Mapping[str, Operator], transform: Transform, z: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The cost and the least squares rows that the varying sds add to the fit of the other unknowns.

        `jacobians` holds the derivatives of the fitted values by the values of those unknowns.
        """
        assert self.best
        cost = float(np.sum(self.transform.priors(self.best.z)[:, -1] ** 2))
        noise_blocks, other_blocks = [], []
        for name, trial in self.trials.items():
            formula, sds, weights, residuals = self._scoring(trial, self.values)
            cost += self._log_determinant(trial, sds)
            by_noise = formula.jacobian(self.transform, self.best.z)
            by_others = formula.jacobian(transform, z)
            by_z = jacobians[name] @ np.diag(transform.derivatives(z))
            by_others += formula.by_value[:, None] * by_z[trial.chosen]
            noise_blocks.append(weights[:, None] * by_noise)
            other_blocks.append(np.column_stack([weights[:, None] * by_others, residuals]))
        noise_jacobian = np.vstack(noise_blocks)
        table = np.vstack(other_blocks)
        # A change that the noise parameters could mimic says nothing of the others, so it is projected out.
        gram = noise_jacobian.T @ noise_jacobian + np.eye(noise_jacobian.shape[1])
        table[:, :-1] -= noise_jacobian @ np.linalg.solve(gram, noise_jacobian.T @ table[:, :-1])
        return cost, np.asarray(np.linalg.qr(table, mode="r"))

    def check(self) -> None:
        """Refuse a fitted formula that is negative, or that is zero at a row which the fit misses."""
        for name, trial in self.trials.items():
            sds = formula_sds(self._problem, trial.rows, trial.level, self.values).sd
            slack = 30 * trial.floor
            largest_sd = np.nanmax(np.append(sds, 0))
            is_negative = ~(sds > -max(slack, 0.01 * largest_sd))  # or NaN
            # Where the signal is zero, its noise may be zero too. But then the fit must match the row.
            misfits = np.abs(trial.residuals)
            is_missed = (misfits > slack) & ((sds == 0) | (misfits > 5 * np.abs(sds)))
            is_wrong = is_negative | ((sds <= 0) & is_missed)
            if is_wrong.any():
                raise not_positive(self._problem, name, trial.rows, sds, is_wrong)

    def _scoring(self, trial: Trial, values: Mapping[str, float]) -> _Scoring:
        formula = formula_sds(self._problem, trial.rows, trial.level, values)
        sds = np.hypot(formula.sd, trial.floor)
        root_information = math.sqrt(2 * self._free_share)  # of log(sd), in one row
        weights = root_information * formula.sd / sds**2
        residuals = (self._free_share - (trial.residuals / sds) ** 2) / root_information
        return _Scoring(formula, sds, weights, residuals)

    def _log_determinant(self, trial: Trial, sds: np.ndarray) -> float:
        """The sum of 2 f log(sd), with the sds in units of the largest measured value."""
        unit = np.abs(trial.rows.values).max() or 1
        return 2 * self._free_share * float(np.log(sds / unit).sum())

    def _starting_values(self) -> dict[str, float]:
        """Values at which each term of a formula is about as large as the residuals.

        A term that started out negligible would have no gradient, and could never grow.
        """
        unknowns = self._problem.noise_unknowns
        values = {name: unknown.start or 1.0 for name, unknown in unknowns.items()}
        powers = [power for formula in self._problem.noises for power in formula.atoms(sympy.Pow, sympy.exp)]
        factors = [name for name in unknowns if not any(power.exp.has(symbol(name)) for power in powers)]
        if factors:
            for _ in range(_START_SWEEPS):
                for trial in self.trials.values():
                    values |= self._rescaled(trial, values, factors)
        return values

    def _rescaled(self, trial: Trial, values: Mapping[str, float], factors: list[str]) -> dict[str, float]:
        """New values of the `factors`, which bring their terms closer to the size of the residuals."""
        sample = slice(_START_ROWS)
        all_values = {**self._other_values, **values}
        formula = formula_sds(self._problem, trial.rows.where(sample), trial.level[sample], all_values)
        misfits = np.abs(trial.residuals)[sample] + trial.floor
        rescaled = {}
        for name in formula.by_unknown.keys() & factors:
            derivative = formula.by_unknown[name]
            affected = np.flatnonzero(np.abs(np.nan_to_num(derivative)) > 0)
            if len(affected):
                ratio = np.median(misfits[affected] / np.abs(derivative[affected] * values[name]))
                unknown = self._problem.noise_unknowns[name]
                value = values[name] * ratio**_START_DAMPING
                rescaled[name] = float(np.clip(value, unknown.low, unknown.high))
        return rescaled


def trials(
    data: Measurements,
    fitted: Mapping[str, np.ndarray],
    floors: Mapping[str, float],
    levels: Mapping[str, np.ndarray] | None = None,
) -> dict[str, Trial]:
    """A trial for each quantity that has rows with a noise formula. `levels` defaults to `fitted`."""
    levels = levels or fitted
    by_quantity = {}
    for name, rows in data.quantities.items():
        if rows.rule is None:
            continue
        chosen = rows.rule >= 0
        if chosen.any():
            by_quantity[name] = Trial(
                chosen, rows.where(chosen), fitted[name][chosen], levels[name][chosen], floors[name]
            )
    return by_quantity


def filled(data: Measurements, noise: Noise) -> Measurements:
    """The data as if each row had stated the sd that its formula gives."""
    quantities = {name: replace(rows, sd=noise.sds(name, rows.sd)) for name, rows in data.quantities.items()}
    return replace(data, quantities=quantities)


def check_before(problem: Problem, data: Measurements) -> None:
    """Refuse a formula that no fit could make positive, judging it at the measured values."""
    starts = {name: unknown.start for name, unknown in (problem.unknowns | problem.noise_unknowns).items()}
    for name, rows in data.quantities.items():
        if rows.rule is None:
            continue
        formula = formula_sds(problem, rows, rows.values, starts)
        has_formula = rows.rule >= 0
        is_wrong = has_formula & ~(formula.sd > 0) & (rows.values != 0)
        # Fitting its unknowns may yet mend a formula that has some.
        allowed_share = 0.9 if formula.by_unknown else 0.5
        if is_wrong.sum() > allowed_share * has_formula.sum():
            raise not_positive(problem, name, rows, formula.sd, is_wrong)


def not_positive(
    problem: Problem, name: str, rows: Readings, sds: np.ndarray, is_wrong: np.ndarray
) -> InputError:
    """The error that names the first row at which a noise formula is not positive."""
    first = int(np.argmax(is_wrong))
    place = ", ".join(
        f"{key} = {x:.6g}" for key, x in zip(problem.coordinates, rows.points[first], strict=False)
    )
    return InputError(
        f"the formula for the noise of {name} is not positive: it is {sds[first]:.3g} at {place}, where "
        f"{name} = {rows.values[first]:.6g}. It must be a standard deviation: use abs({name}), add a "
        "constant term, and give its unknowns min = 0."
    )
