"""Gaussian errors, independent or correlated."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pdeinfer.data.table import Readings
from pdeinfer.observe.errors.correlation import Correlation
from pdeinfer.observe.formulas import FormulaSds, NoiseFormulas
from pdeinfer.observe.model import Scoring, in_blocks


@dataclass(frozen=True)
class Gaussian:
    """An `ObservationModel` in which each row's sd is stated, follows a formula, or is `sd` times its size.

    The numerical error e adds to both the variance and the squared residual. So an independent row with the
    residual r has the variance v = sd² + e², and the deviance (r² + e²) / v + (1 - leverage) log(v). With a
    leverage, that approximates the restricted likelihood (Patterson and Thompson 1971).
    """

    rows: Readings
    mean: np.ndarray
    formulas: NoiseFormulas | None  # without them, the rows that have a formula take `sd`
    signal: np.ndarray  # the value of the quantity in those formulas
    sd: float
    sizes: np.ndarray  # of each row's sd, over `sd`
    numerical_error: np.ndarray  # of each row
    leverage: float
    correlation: Correlation | None = None
    least_sd: float = 0.0  # that an estimate may have

    @cached_property
    def is_estimated(self) -> np.ndarray:
        is_unstated = np.isnan(self.rows.sd)
        return is_unstated & ~self.rows.has_formula if self.formulas else is_unstated

    @property
    def noise(self) -> float:
        return self.sd if self.is_estimated.any() else float(np.sqrt(np.mean(self._noise_sds**2)))

    @cached_property
    def sds(self) -> np.ndarray:
        return np.hypot(self._noise_sds, self.numerical_error)

    @property
    def deviance(self) -> float:
        squares = self.residuals @ self.residuals + self._numerical_squares.sum()
        of_correlation = self.correlation.log_determinant if self.correlation else 0.0
        return float(squares + (1 - self.leverage) * 2 * np.log(self.sds).sum() + of_correlation)

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.whiten((self.mean - self.rows.values)[:, None])[:, 0]

    @property
    def standardised(self) -> np.ndarray:
        return -self.residuals

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        return self._decorrelated(columns / self.sds[:, None])

    def whiten_transposed(self, columns: np.ndarray) -> np.ndarray:
        return (self.correlation.transposed(columns) if self.correlation else columns) / self.sds[:, None]

    def scoring(self) -> Scoring:
        """Each row has the information 2 (1 - leverage) about the logarithm of its sd."""
        formula = self._formula
        root_information = math.sqrt(2 * (1 - self.leverage))
        weights = np.where(self.rows.has_formula, root_information * formula.sd / self.sds**2, 0)
        by_unknown = {name: weights * derivative for name, derivative in formula.by_unknown.items()}
        marginal = (self.mean - self.rows.values) / self.sds
        solved = self.correlation.transposed(self.residuals[:, None])[:, 0] if self.correlation else marginal
        residuals = (1 - self.leverage - marginal * solved - self._numerical_squares) / root_information
        return Scoring(by_unknown, weights * formula.by_value, residuals)

    def fitted(self, leverage: float = 0.0, min_sd: float = 0.0) -> Self:
        """The maximum has the closed form sd² = RSS / (n (1 - leverage))."""
        count = self.is_estimated.sum()
        if not count:
            return self
        return self.with_sd(math.sqrt(self.unscaled_squares / count / (1 - leverage)), leverage, min_sd)

    @property
    def unscaled_squares(self) -> float:
        """The sum of squares of the whitened residuals whose sd is estimated, if that sd were 1."""
        errors = np.where(self.is_estimated, self.mean - self.rows.values, 0) / self.sizes
        return float(np.sum(self._decorrelated(errors[:, None]) ** 2))

    def with_sd(self, sd: float, leverage: float, min_sd: float) -> Self:
        numerical_error = self.numerical_error
        if min_sd:
            numerical_error = np.hypot(numerical_error, min_sd * self.sizes * self.is_estimated)
        return replace(self, sd=max(sd, self.least_sd), numerical_error=numerical_error, leverage=leverage)

    def blocks(self, size: int) -> Iterator[tuple[np.ndarray, Self]]:
        order = self.correlation.layout.series.order if self.correlation else np.arange(len(self.mean))
        if len(order) <= size:
            yield np.arange(len(order)), self
            return
        for block in in_blocks(order, size):
            yield block, self.where(block)

    def where(self, chosen: np.ndarray | slice) -> Self:
        """The marginal distribution of some of the rows."""
        return replace(
            self,
            rows=self.rows.where(chosen),
            mean=self.mean[chosen],
            signal=self.signal[chosen],
            sizes=self.sizes[chosen],
            numerical_error=self.numerical_error[chosen],
            correlation=self.correlation and self.correlation.where(chosen),
        )

    def _decorrelated(self, columns: np.ndarray) -> np.ndarray:
        return self.correlation.whiten(columns) if self.correlation else columns

    @cached_property
    def _formula(self) -> FormulaSds:
        assert self.formulas
        return self.formulas.expand(self.rows, self.signal)

    @property
    def _noise_sds(self) -> np.ndarray:
        sds = np.where(self.is_estimated, self.sd * self.sizes, self.rows.sd)
        return np.where(self.rows.has_formula, np.abs(self._formula.sd), sds) if self.formulas else sds

    @property
    def _numerical_squares(self) -> np.ndarray:
        return (self.numerical_error / self.sds) ** 2
