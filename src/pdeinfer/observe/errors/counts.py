"""Independent counts: Poisson or negative binomial, with a dispersion factor (Wedderburn 1974)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import betainc, betaincc, betaln, ndtri, xlogy

from pdeinfer.data.error_model import ErrorModel
from pdeinfer.data.table import Readings
from pdeinfer.observe.model import Scoring, in_blocks

_MIN_EXPECTED = 1e-3  # keeps the likelihood finite where the prediction is zero, or just below
_TINY = 1e-300
_MIN_EXCESS = 1e-7  # of the variance over the mean, as a share of the mean. That is as good as Poisson's.


def are_counts(values: np.ndarray) -> bool:
    return bool(np.all((values >= 0) & (values == np.round(values))))


def log_probability(counts: np.ndarray, mean: np.ndarray, errors: ErrorModel) -> float:
    return float(_log_probabilities(counts, _expected(mean), errors).sum())


def _negative_binomial(expected: np.ndarray, errors: ErrorModel) -> tuple[np.ndarray, np.ndarray]:
    """The shape and the odds of the distribution that has this mean, and the model's variance."""
    odds = np.maximum(errors.dispersion * (1 + errors.variation**2 * expected) - 1, _MIN_EXCESS)
    return expected / odds + _TINY, odds


def _log_probabilities(counts: np.ndarray, expected: np.ndarray, errors: ErrorModel) -> np.ndarray:
    shape, odds = _negative_binomial(expected, errors)
    log_ways = -betaln(shape, counts + 1) - np.log(counts + shape)
    return log_ways + counts * np.log(odds) - (counts + shape) * np.log1p(odds)


def dispersion_of(counts: np.ndarray, mean: np.ndarray, errors: ErrorModel, leverage: float) -> float:
    """Pearson's estimate, and at least 1. Rows that expect less than a count have less weight."""
    expected = _expected(mean)
    variances = expected + (errors.variation * expected) ** 2
    weights = 1 / (variances + 1)
    return max(float(weights @ (counts - expected) ** 2 / (weights @ variances)) / (1 - leverage), 1.0)


def _expected(mean: np.ndarray) -> np.ndarray:
    """A smooth positive part, without the difference that would lose a negative mean's digits."""
    larger = (np.abs(mean) + np.hypot(mean, 2 * _MIN_EXPECTED)) / 2
    return np.where(mean > 0, larger, _MIN_EXPECTED**2 / larger)


@dataclass(frozen=True)
class Counts:
    """An `ObservationModel` whose deviance is the distribution's, divided by the dispersion."""

    rows: Readings
    mean: np.ndarray
    errors: ErrorModel
    noise: float

    @property
    def is_estimated(self) -> np.ndarray:
        return np.ones(len(self.mean), bool)

    @cached_property
    def sds(self) -> np.ndarray:
        expected = self._expected
        return np.sqrt(self._dispersion * (expected + (self.errors.variation * expected) ** 2))

    @property
    def deviance(self) -> float:
        counts = self.rows.values
        # Every deviance leaves out log 2π for each row.
        saturated = -2 * _log_probabilities(counts, counts, self.errors) - math.log(2 * math.pi)
        return float(self._deviances.sum() + saturated.sum())

    @property
    def residuals(self) -> np.ndarray:
        return (self._expected - self.rows.values) / self.sds

    @property
    def standardised(self) -> np.ndarray:
        """Randomised quantile residuals (Dunn and Smyth 1996), which are normal for small counts too."""
        counts = self.rows.values
        shape, odds = _negative_binomial(self._expected, self.errors)
        shares = np.random.default_rng(0).random(len(counts))
        of_count = np.exp(_log_probabilities(counts, self._expected, self.errors))
        # Each tail is summed by itself, so that a far one keeps its digits.
        below = np.where(counts > 0, betaincc(np.maximum(counts, 1), shape, odds / (1 + odds)), 0)
        above = betainc(counts + 1, shape, odds / (1 + odds))
        below += shares * of_count + _TINY
        above += (1 - shares) * of_count + _TINY
        return np.where(below < above, ndtri(below), -ndtri(above))

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        slopes = self._expected / np.hypot(self.mean, 2 * _MIN_EXPECTED)
        return columns * (slopes / self.sds)[:, None]

    whiten_transposed = whiten

    def scoring(self) -> Scoring:
        """The deviance's gradient is all in the residuals."""
        return Scoring({}, np.zeros(len(self.mean)), np.zeros(len(self.mean)))

    def fitted(self, leverage: float = 0.0, min_sd: float = 0.0) -> Self:
        """The dispersion was estimated with the error model."""
        return replace(self, noise=self.errors.rms_size * math.sqrt(self.errors.dispersion))

    def blocks(self, size: int) -> Iterator[tuple[np.ndarray, Self]]:
        for block in in_blocks(np.arange(len(self.mean)), size):
            yield block, replace(self, rows=self.rows.where(block), mean=self.mean[block])

    @cached_property
    def _expected(self) -> np.ndarray:
        return _expected(self.mean)

    @property
    def _dispersion(self) -> float:
        return (self.noise / self.errors.rms_size) ** 2

    @property
    def _deviances(self) -> np.ndarray:
        counts, expected = self.rows.values, self._expected
        halves = xlogy(counts, counts / expected)
        if self.errors.variation:
            shape = self.errors.variation**-2
            halves -= (counts + shape) * np.log((counts + shape) / (expected + shape))
        else:
            halves -= counts - expected
        return 2 * halves / self._dispersion
