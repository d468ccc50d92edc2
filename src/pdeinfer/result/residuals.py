"""The residuals of a fit, for the report's tables and figures."""

from dataclasses import dataclass

import numpy as np

from pdeinfer.diagnose.misfit import FALSE_ALARMS, structure
from pdeinfer.observe.likelihood import Z95
from pdeinfer.observe.noise import row_noise
from pdeinfer.outcomes.findings import rms
from pdeinfer.result.prediction import predictions
from pdeinfer.result.record import Record

MAX_ROWS = 3000
_MAX_STANDARDISED = 1e9  # keeps the squares finite where there is no noise


@dataclass(frozen=True)
class Residuals:
    """The residuals of one measured quantity, at a random sample of its rows if they are many."""

    name: str
    points: np.ndarray
    fitted: np.ndarray
    misfit: np.ndarray  # measured minus fitted
    noise: np.ndarray
    coverage: float  # the fraction of rows within the 95% band for a new measurement

    @classmethod
    def of(cls, record: Record, name: str) -> "Residuals":
        rows = record.data.quantities[name]
        sample = np.random.default_rng(0).permutation(len(rows.values))[:MAX_ROWS]
        rows = rows.where(np.sort(sample))
        table = predictions(record, rows.points, [name])
        fitted = table[name].to_numpy()
        fitted_sd = np.nan_to_num(table[f"{name}_sd"])
        misfit = rows.values - fitted

        stated_noise = row_noise(record.problem, rows, fitted, record.findings.estimates)
        estimated_noise = record.findings.noise.get(name, 0)
        noise = np.where(np.isnan(stated_noise), estimated_noise, stated_noise)
        # Without noise, what is left is the numerical error.
        noise = np.where(noise > 0, noise, np.maximum(fitted_sd, 1e-300))
        coverage = float(np.mean(np.abs(misfit) <= Z95 * np.hypot(noise, fitted_sd)))
        return cls(name, rows.points, fitted, misfit, noise, coverage)

    @property
    def standardised(self) -> np.ndarray:
        """The residuals over the standard deviation of the noise."""
        return np.nan_to_num(np.clip(self.misfit / self.noise, -_MAX_STANDARDISED, _MAX_STANDARDISED))

    @property
    def rms(self) -> float:
        return float(rms(self.misfit))

    @property
    def has_pattern(self) -> bool:
        """Whether the residuals are significantly smoother than independent noise would be."""
        residuals = self.standardised
        no_sensitivities = np.zeros_like(residuals)
        p_value = structure(self.points, np.column_stack([no_sensitivities, residuals]))[0]
        return p_value < FALSE_ALARMS
