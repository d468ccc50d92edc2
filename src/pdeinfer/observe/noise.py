"""The estimate of the unknowns in the formulas for the noise.

Those unknowns do not affect the fields. So they are profiled out: fitted afresh to the residuals of each
trial solution.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import sympy

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.table import Measurements, Readings
from pdeinfer.errors import Failure, SolveFailed
from pdeinfer.forward import Operator
from pdeinfer.model import Problem
from pdeinfer.model.symbolic.symbols import symbol
from pdeinfer.model.transform import Transform
from pdeinfer.numerics.trust_region import Point, minimise
from pdeinfer.observe.errors.build import observation_model, row_errors
from pdeinfer.observe.formulas import NoiseFormulas, not_positive
from pdeinfer.observe.model import ObservationModel

LARGEST_ENTRY = 1e140  # of a weighted Jacobian or residual, so that sums of squares stay finite
_MAX_LEVERAGE = 0.8  # some degrees of freedom are always left for the noise
_TOLERANCE = 1e-3  # the predicted reduction in cost at which Fisher scoring stops
_START_SWEEPS = 10
_START_ROWS = 2000
_START_DAMPING = 0.6  # the power of the correction that each sweep applies


@dataclass(frozen=True)
class Trial:
    """The rows of one quantity that have a noise formula, with a trial solution's values at them.

    Of a running total, these are the increments.
    """

    observed: Callable[
        [np.ndarray], np.ndarray
    ]  # takes all the quantity's rows to their increments, if need be
    errors: ErrorModel
    chosen: np.ndarray  # a mask of these among all the quantity's rows
    rows: Readings
    mean: np.ndarray
    signal: np.ndarray  # the value of the quantity at which the formula is evaluated
    numerical_error: float

    @property
    def misfits(self) -> np.ndarray:
        return np.abs(self.mean - self.rows.values)


class Noise:
    """The restricted maximum likelihood fit of the noise's unknowns, by Fisher scoring.

    The other unknowns are held at `values`. Fitting them took up the share `leverage` of the rows' degrees
    of freedom. `best` is None if the fit fails.
    """

    def __init__(
        self, problem: Problem, trials: Mapping[str, Trial], values: Mapping[str, float], leverage: float
    ) -> None:
        self._problem = problem
        self.trials = trials
        self._other_values = values
        self.leverage = min(leverage, _MAX_LEVERAGE) if problem.noise_unknowns else 0.0
        start = self._starting_values()
        self.transform = Transform(problem.noise_unknowns, start)
        box = self.transform.low, self.transform.high
        self.best: Point | None = None
        with suppress(SolveFailed):
            self.best = minimise(self, self(self.transform.of(start)), box, _TOLERANCE)
        noise_values = self.transform.values(self.best.z) if self.best else start
        self.values = {**values, **noise_values}

    def __call__(self, z: np.ndarray) -> Point:
        """The deviance as a function of the noise's transformed parameters, with the rows for scoring."""
        values = {**self._other_values, **self.transform.values(z)}
        prior_rows = self.transform.priors(z)
        blocks = [prior_rows]
        cost = np.sum(prior_rows[:, -1] ** 2)
        for trial in self.trials.values():
            model = self._model(trial, values)
            scoring = model.scoring()
            jacobian = _columns(scoring.by_unknown, self.transform, z, len(trial.mean))
            blocks.append(np.column_stack([jacobian, scoring.residuals]))
            cost += model.deviance
        table = np.vstack(blocks)
        if not np.abs(table).max() < LARGEST_ENTRY:
            raise SolveFailed(Failure.NOT_FINITE)
        return Point(z, float(cost), np.asarray(np.linalg.qr(table, mode="r")))

    def contribution(
        self, jacobians: Mapping[str, Operator], transform: Transform, z: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The cost of the noise's priors, and the rows that the varying sds add to the fit of the others.

        `jacobians` holds the derivatives of the predictions by the values of those other unknowns.
        """
        assert self.best
        noise_blocks, other_blocks = [], []
        for name, trial in self.trials.items():
            by_unknown, by_mean, residuals = self._model(trial, self.values).scoring()
            mean_by_z = jacobians[name] @ np.diag(transform.derivatives(z))
            by_z = _columns(by_unknown, transform, z, len(residuals))
            by_z += by_mean[:, None] * trial.observed(mean_by_z)[trial.chosen]
            other_blocks.append(np.column_stack([by_z, residuals]))
            noise_blocks.append(_columns(by_unknown, self.transform, self.best.z, len(residuals)))
        noise_jacobian = np.vstack(noise_blocks)
        table = np.vstack(other_blocks)
        # A change that the noise parameters could mimic says nothing of the others, so it is projected out.
        gram = noise_jacobian.T @ noise_jacobian + np.eye(noise_jacobian.shape[1])
        table[:, :-1] -= noise_jacobian @ np.linalg.solve(gram, noise_jacobian.T @ table[:, :-1])
        prior_cost = float(np.sum(self.transform.priors(self.best.z)[:, -1] ** 2))
        return prior_cost, np.asarray(np.linalg.qr(table, mode="r"))

    def formula_sds(self, trial: Trial) -> np.ndarray:
        """The fitted formulas' values, which may be negative."""
        return NoiseFormulas(self._problem, self.values).expand(trial.rows, trial.signal).sd

    def check(self) -> None:
        """Refuse a fitted formula that is negative, or that is zero at a row which the fit misses."""
        for name, trial in self.trials.items():
            sds = self.formula_sds(trial)
            slack = 30 * trial.numerical_error
            largest_sd = np.nanmax(np.append(sds, 0))
            is_negative = ~(sds > -max(slack, 0.01 * largest_sd))  # or NaN
            # Where the signal is zero, its noise may be zero too. But then the fit must match the row.
            is_missed = trial.misfits > np.maximum(slack, 5 * np.abs(sds))
            is_wrong = is_negative | ((sds <= 0) & is_missed)
            if is_wrong.any():
                raise not_positive(self._problem, name, trial.rows, sds, is_wrong)

    def _model(self, trial: Trial, values: Mapping[str, float]) -> ObservationModel:
        return observation_model(
            self._problem,
            trial.rows,
            trial.errors,
            trial.mean,
            values=values,
            numerical_error=trial.numerical_error,
            leverage=self.leverage,
            signal=trial.signal,
        )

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
        formulas = NoiseFormulas(self._problem, {**self._other_values, **values})
        formula = formulas.expand(trial.rows.where(sample), trial.signal[sample])
        misfits = trial.misfits[sample] + trial.numerical_error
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


def _columns(
    by_unknown: Mapping[str, np.ndarray], transform: Transform, z: np.ndarray, rows: int
) -> np.ndarray:
    """The Jacobian by the transformed parameters, from derivatives by these and other unknowns."""
    derivatives = {name: column for name, column in by_unknown.items() if name in transform.names}
    return transform.columns(derivatives, z, rows)


def trials(
    problem: Problem,
    data: Measurements,
    means: Mapping[str, np.ndarray],
    numerical_errors: Mapping[str, float],
    signals: Mapping[str, np.ndarray] | None = None,
) -> dict[str, Trial]:
    """A trial for each quantity that has rows with a noise formula. `signals` defaults to `means`."""
    signals = signals or means
    by_quantity = {}
    for name, rows in data.quantities.items():
        chosen = rows.has_formula
        if chosen.any():
            prepared = row_errors(problem, rows, data.errors_of(name))
            observed = prepared.observed
            by_quantity[name] = Trial(
                observed,
                replace(prepared.errors, cumulative=False),
                chosen,
                prepared.observed_rows if chosen.all() else prepared.observed_rows.where(chosen),
                observed(means[name])[chosen],
                observed(signals[name])[chosen],
                numerical_errors[name],
            )
    return by_quantity


def filled(data: Measurements, noise: Noise) -> Measurements:
    """The data as if each row had stated the sd that its formula gives."""
    quantities = dict(data.quantities)
    for name, trial in noise.trials.items():
        sds = quantities[name].sd.copy()
        sds[trial.chosen] = np.abs(noise.formula_sds(trial))
        quantities[name] = replace(quantities[name], sd=sds)
    return replace(data, quantities=quantities)


def check_before(problem: Problem, data: Measurements) -> None:
    """Refuse a formula that no fit could make positive, judging it at the measured values."""
    starts = {name: unknown.start for name, unknown in (problem.unknowns | problem.noise_unknowns).items()}
    for name, rows in data.quantities.items():
        if not rows.has_formula.any():
            continue
        formula = NoiseFormulas(problem, starts).expand(rows, rows.values)
        is_wrong = rows.has_formula & ~(formula.sd > 0) & (rows.values != 0)
        # Fitting its unknowns may yet mend a formula that has some.
        allowed_share = 0.9 if formula.by_unknown else 0.5
        if is_wrong.sum() > allowed_share * rows.has_formula.sum():
            raise not_positive(problem, name, rows, formula.sd, is_wrong)
