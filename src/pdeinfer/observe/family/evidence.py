"""The restricted likelihood of many error models at once, about a linearised fit.

All that the rows say of the parameters is in the Gram matrix of their whitened table [Jacobian | residual].
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.observe.errors.build import RowErrors
from pdeinfer.observe.errors.correlation import Layout
from pdeinfer.observe.errors.counts import log_probability
from pdeinfer.observe.errors.offsets import Offsets
from pdeinfer.observe.errors.serial import SerialRoot
from pdeinfer.observe.family.options import FAMILY
from pdeinfer.observe.robust import trimmed_rms

_ENTRIES = 300_000  # that are whitened at once, so that they stay in the cache
_MIN_FREEDOM = 3  # residual degrees of freedom, from which the scale of the errors is told
_OUTLIER = 5.0  # in robust sds
_SCALE_ITERATIONS = 2
_ROUNDING = 1e-14  # of a Gram matrix's diagonal
_TINY = 1e-300


class Table(NamedTuple):
    """The rows under one marginal distribution, divided by their sds."""

    columns: np.ndarray  # [parameters and then the residual, rows]
    deviance: float  # the terms that no correlation changes
    sizes: np.ndarray
    noise: float  # in the units in which an offset is stated
    whiten: Callable[[np.ndarray], np.ndarray]  # takes [rows, columns] in units of the typical noise


class Grams(NamedTuple):
    """For each member, its Gram matrix and the terms of its deviance that no scale or parameter changes."""

    matrices: np.ndarray
    deviances: np.ndarray

    def without_leading(self, count: int) -> "Grams":
        """Integrate out the first columns, whose coefficients are standard normal, by a Schur complement."""
        if not count:
            return self
        size = self.matrices.shape[-1]
        diagonal = np.arange(size)
        padded = self.matrices.copy()
        padded[:, diagonal, diagonal] *= 1 + _ROUNDING * size
        padded[:, diagonal, diagonal] += 1
        factors = np.linalg.cholesky(padded)
        log_determinants = 2 * np.log(factors[:, diagonal[:count], diagonal[:count]]).sum(axis=1)
        rest = factors[:, count:, count:]
        matrices = rest @ rest.transpose(0, 2, 1) - np.eye(size - count)
        return Grams(matrices, self.deviances + log_determinants)


class Weighed(NamedTuple):
    """For each member: its log evidence, its Gram matrix at the scale of its errors, and that scale."""

    log_evidences: np.ndarray
    matrices: np.ndarray
    scales: np.ndarray


@dataclass(frozen=True)
class Linearised:
    """Some rows of one quantity, about a fit."""

    layout: Layout  # whose rows have the mean as their signal
    mean: np.ndarray
    jacobian: np.ndarray  # by parameters that are standard normal a priori
    values: Mapping[str, float] | None  # of the unknowns in formulas for the noise
    numerical_error: float
    leverage: float  # the share of the rows' degrees of freedom that the fit took up

    def where(self, chosen: np.ndarray) -> "Linearised":
        if len(chosen) == len(self.mean):
            return self
        return replace(
            self, layout=self.layout.where(chosen), mean=self.mean[chosen], jacobian=self.jacobian[chosen]
        )

    @cached_property
    def has_stated_scale(self) -> bool:
        rows = self.layout.rows
        is_learned = rows.has_formula & bool(self.layout.problem.noise_unknowns)
        return bool(np.all((~np.isnan(rows.sd) | rows.has_formula) & ~is_learned))

    @cached_property
    def _tables(self) -> dict[ErrorModel, Table]:
        return {}

    def table(self, marginal: ErrorModel) -> Table:
        if marginal not in self._tables:
            self._tables[marginal] = self._table(marginal)
        return self._tables[marginal]

    def _table(self, marginal: ErrorModel) -> Table:
        errors = RowErrors(self.layout, marginal)
        count = len(self.mean)
        if marginal.kind == "counts":
            noise = marginal.rms_size * math.sqrt(marginal.dispersion)
            counts, expected = errors.observed_rows.values, errors.observed(self.mean)
            typical, stretches = noise, np.ones(count)

            def whiten(columns: np.ndarray) -> np.ndarray:
                return errors.observed(columns) / (noise * errors.sizes[:, None])

            residuals = (expected - counts) / (noise * errors.sizes)
            # With this, independent counts have their exact probability at the best scale.
            at_best_scale = count * (1 + math.log(2 * math.pi * np.mean(residuals**2) + _TINY))
            deviance = -2 * log_probability(counts, expected, marginal) - at_best_scale
        else:
            model = errors.about(self.mean, self.values, numerical_error=self.numerical_error).fitted()
            residuals, whiten, typical = model.residuals, model.whiten, model.noise
            # An outlier must not pass for noise that grows with the signal, or it would never be found. So a
            # row that is far out gets a larger sd, at which it costs every member the same.
            limit = _OUTLIER * trimmed_rms(residuals, _OUTLIER) + _TINY
            stretches = np.maximum(np.abs(residuals) / limit, 1)
            deviance = model.deviance - residuals @ residuals + 2 * np.log(stretches).sum()
            noise = model.noise / (marginal.rms_size if marginal.kind == "lognormal" else 1)
        columns = np.vstack([whiten(self.jacobian).T, residuals]) / stretches
        return Table(columns, deviance, errors.sizes, noise, lambda more: typical * whiten(more))

    def grams(
        self,
        marginal: ErrorModel,
        window: np.ndarray,
        memories: np.ndarray,
        offsets: np.ndarray,
        leading: np.ndarray,
    ) -> Grams:
        """Those of each of `memories` with each of `offsets`, which vary fastest.

        `leading` holds more columns, as [columns, rows], in units of the typical noise.
        """
        table = self.table(marginal)
        columns = np.vstack([table.whiten(leading.T).T, table.columns])
        deviance = table.deviance
        if window[0]:
            root, log_determinant = self.layout.neighbourhoods.root(*window)
            columns = (root @ columns.T).T
            deviance += log_determinant
        if not (memories.any() or offsets.any()):
            count = len(memories) * len(offsets)
            return Grams(np.repeat((columns @ columns.T)[None], count, axis=0), np.full(count, deviance))

        series = self.layout.series
        columns = np.vstack([columns, 1 / table.sizes])[:, series.order]
        matrices, deviances = [], []
        step = max(_ENTRIES // columns.size, 1)
        changes_of_kernel = np.flatnonzero(np.diff(memories[:, 2])) + 1
        for batch in np.split(memories, np.union1d(np.arange(step, len(memories), step), changes_of_kernel)):
            serial = SerialRoot(series.gaps, batch[:, 0], batch[:, 1], bool(batch[0, 2]))
            whitened = serial.whiten(columns)
            by_member = whitened[:-1].transpose(1, 0, 2)
            biases = Offsets(series.sensors, whitened[-1])
            remaining = by_member @ by_member.transpose(0, 2, 1) - biases.explained(whitened[:-1], offsets)
            matrices.append(remaining.swapaxes(0, 1).reshape(-1, *remaining.shape[2:]))
            log_determinants = serial.log_determinants + biases.log_determinant(offsets[:, None, None])
            deviances.append(deviance + log_determinants.T.ravel())
        return Grams(np.concatenate(matrices), np.concatenate(deviances))

    def weighed(self, grams: Grams, others: np.ndarray) -> Weighed:
        """Integrate out the parameters and the scale. `others` is the Gram matrix of all else that is known.

        A stated scale may be off, lest that be taken for correlation. The intervals still take it as stated.
        """
        count = len(self.mean)
        matrices = grams.matrices
        freedom = count * (1 - self.leverage)
        variances = np.ones(len(matrices))
        if freedom < _MIN_FREEDOM:
            return Weighed(-(grams.deviances + _profiled(matrices + others)) / 2, matrices, variances)

        for _ in range(_SCALE_ITERATIONS):
            scaled = matrices / variances[:, None, None]
            means, covariances = posteriors(scaled + others)
            steps = np.column_stack([means, np.ones(len(means))])
            squares = np.einsum("ki,kij,kj->k", steps, matrices, steps)
            leverages = np.einsum("kij,kij->k", covariances, scaled[:, :-1, :-1])
            variances = (
                np.maximum(squares, _ROUNDING * matrices[:, -1, -1]) / np.maximum(count - leverages, 1)
                + _TINY
            )
        scaled = matrices / variances[:, None, None]
        log_evidences = -(grams.deviances + count * np.log(variances) + _profiled(scaled + others)) / 2
        if not self.has_stated_scale:
            return Weighed(log_evidences, scaled, np.sqrt(variances))
        as_stated = -(grams.deviances + _profiled(matrices + others)) / 2
        if_misstated = log_evidences + math.log(FAMILY.misstated * math.sqrt(math.pi / freedom))
        return Weighed(np.logaddexp(as_stated, if_misstated), matrices, np.ones(len(matrices)))


def posteriors(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means and the covariances of the parameters, from Gram matrices that include their prior."""
    information = matrices[:, :-1, :-1]
    covariances = np.linalg.inv(information * (1 + _ROUNDING * np.eye(information.shape[-1])))
    return -np.einsum("kij,kj->ki", covariances, matrices[:, :-1, -1]), covariances


def least_squares(matrices: np.ndarray) -> np.ndarray:
    """The least sum of squares over the parameters."""
    means, _ = posteriors(matrices)
    return matrices[:, -1, -1] + np.sum(means * matrices[:, :-1, -1], axis=1)


def _profiled(matrices: np.ndarray) -> np.ndarray:
    """The least sum of squares over the parameters, plus the log determinant of their information."""
    return least_squares(matrices) + np.linalg.slogdet(matrices[:, :-1, :-1]).logabsdet
