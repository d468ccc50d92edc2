"""Independent Gaussian errors."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pdeinfer.data.table import Readings
from pdeinfer.observe.formulas import FormulaSds, NoiseFormulas
from pdeinfer.observe.model import Scoring


@dataclass(frozen=True)
class IndependentGaussian:
    """An `ObservationModel` in which each row's sd is stated, follows a formula, or is the constant `sd`.

    The numerical error e adds to both the variance and the squared residual. So a row with the residual r
    has the variance v = sd² + e², and the deviance (r² + e²) / v + (1 - leverage) log(v). With a leverage,
    that approximates the restricted likelihood (Patterson and Thompson 1971).
    """

    rows: Readings
    mean: np.ndarray
    formulas: NoiseFormulas | None  # without them, the rows that have a formula take the constant sd
    signal: np.ndarray  # the value of the quantity in those formulas
    sd: float
    numerical_error: np.ndarray  # of each row
    leverage: float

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
        log_determinant = 2 * np.log(self.sds).sum()
        return float(self._squares.sum() + (1 - self.leverage) * log_determinant)

    @cached_property
    def residuals(self) -> np.ndarray:
        return (self.mean - self.rows.values) / self.sds

    @property
    def standardised(self) -> np.ndarray:
        return -self.residuals

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        return columns / self.sds[:, None]

    def scoring(self) -> Scoring:
        """Each row has the information 2 (1 - leverage) about the logarithm of its sd."""
        formula = self._formula
        root_information = math.sqrt(2 * (1 - self.leverage))
        weights = np.where(self.rows.has_formula, root_information * formula.sd / self.sds**2, 0)
        by_unknown = {name: weights * derivative for name, derivative in formula.by_unknown.items()}
        residuals = (1 - self.leverage - self._squares) / root_information
        return Scoring(by_unknown, weights * formula.by_value, residuals)

    def fitted(self, leverage: float = 0.0, min_sd: float = 0.0) -> Self:
        """For a constant, the maximum has the closed form sd² = RSS / (n (1 - leverage))."""
        errors = (self.mean - self.rows.values)[self.is_estimated]
        if not len(errors):
            return self
        sd = math.sqrt(errors @ errors / len(errors) / (1 - leverage))
        numerical_error = self.numerical_error
        if min_sd:
            numerical_error = np.hypot(numerical_error, min_sd * self.is_estimated)
        return replace(self, sd=sd, numerical_error=numerical_error, leverage=leverage)

    def new_sds(self, points: np.ndarray, means: np.ndarray, noise: np.ndarray | float) -> np.ndarray | float:
        """If the rows follow several formulas, this is the root mean square of them."""
        return self.formulas.typical_sds(self.rows, points, means) if self.formulas else noise

    def where(self, chosen: np.ndarray | slice) -> Self:
        return replace(
            self,
            rows=self.rows.where(chosen),
            mean=self.mean[chosen],
            signal=self.signal[chosen],
            numerical_error=self.numerical_error[chosen],
        )

    @cached_property
    def _formula(self) -> FormulaSds:
        assert self.formulas
        return self.formulas.expand(self.rows, self.signal)

    @property
    def _noise_sds(self) -> np.ndarray:
        sds = np.where(self.is_estimated, self.sd, self.rows.sd)
        return np.where(self.rows.has_formula, np.abs(self._formula.sd), sds) if self.formulas else sds

    @property
    def _squares(self) -> np.ndarray:
        return self.residuals**2 + (self.numerical_error / self.sds) ** 2
