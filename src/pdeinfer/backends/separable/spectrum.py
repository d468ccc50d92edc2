"""Matérn spectra over the products of outputs, as priors for the fields and for a model discrepancy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.optimize import minimize

from pdeinfer.backends.separable.sampling import along_all

# A smoother field would have next to no prior variance where the equations make fine scales.
_MAX_SMOOTHNESS = 3.5
_MIN_POWER = 1.0
_LOG_RATES = -8.0, 4.0
_MAX_CHANGES = math.log(30), 0.5, 1.0  # in one update, of the logarithms of the amplitude, power and rates
_BANDS_PER_OCTAVE = 2


@dataclass(frozen=True)
class Spectrum:
    """The variance a (1 + Σ rᵢ kᵢ² / p)⁻ᵖ of a weight whose outputs have the frequencies k."""

    logs: np.ndarray  # of the amplitude a, the power p and each rate r

    def variances(self, frequencies: Sequence[np.ndarray]) -> np.ndarray:
        _, power, *rates = np.exp(self.logs)
        terms = [rate * k**2 / power for rate, k in zip(rates, frequencies, strict=True)]
        return np.exp(self.logs[0] - power * np.log1p(reduce(np.add.outer, terms)))

    def updated(
        self,
        frequencies: Sequence[np.ndarray],
        fitted: np.ndarray,
        simulated: np.ndarray,
        inflation: float = 1.0,
        floor: float = 0.0,
    ) -> "Spectrum":
        """MacKay's update towards the largest marginal likelihood, within this family.

        The variances were `inflation` times these plus `floor`. `fitted` are the squares of the estimates
        over those variances, and `simulated` are the same for data that was drawn from the model. Each
        variance is multiplied by the ratio of the two, pooled over bands of frequencies.
        """
        bands = [_bands(k) for k in frequencies]
        centres = [
            np.sqrt(members @ k**2 / members.sum(axis=1))
            for members, k in zip(bands, frequencies, strict=True)
        ]
        freedoms = along_all(simulated, bands).ravel()
        if freedoms.sum() < 1:
            return self
        before = inflation * self.variances(centres).ravel() + floor
        squares = along_all(fitted, bands).ravel() * before
        squared_frequencies = np.reshape(np.meshgrid(*centres, indexing="ij"), (len(centres), -1)) ** 2

        def deviance(logs: np.ndarray) -> tuple[float, np.ndarray]:
            power = math.exp(logs[1])
            terms = np.exp(logs[2:, None]) * squared_frequencies / power
            base = 1 + terms.sum(axis=0)
            own = np.exp(logs[0] - power * np.log(base))
            variances = own + floor
            by_log_own = (freedoms - squares / variances) * own / variances
            by_rates = -power * terms / base @ by_log_own
            by_power = -power * np.log(base) @ by_log_own - by_rates.sum()
            value = freedoms @ np.log(variances) + np.sum(squares / variances)
            return value / freedoms.sum(), np.array([by_log_own.sum(), by_power, *by_rates]) / freedoms.sum()

        dimension = len(frequencies)
        powers = np.log([_MIN_POWER, _MAX_SMOOTHNESS + dimension / 2])
        limits = np.array([(-np.inf, np.inf), powers, *[_LOG_RATES] * dimension])
        changes = np.repeat(_MAX_CHANGES, [1, 1, dimension])
        bounds = np.clip([self.logs - changes, self.logs + changes], *limits.T).T
        return Spectrum(minimize(deviance, self.logs, jac=True, method="L-BFGS-B", bounds=bounds).x)


def _bands(frequencies: np.ndarray) -> np.ndarray:
    """The matrix that sums over each band, as [bands, frequencies]."""
    numbers = np.floor(_BANDS_PER_OCTAVE * np.log2(1 + frequencies))
    return (np.unique(numbers)[:, None] == numbers).astype(float)
