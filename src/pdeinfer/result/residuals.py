"""The measurements beside the fit."""

from dataclasses import dataclass

import numpy as np

from pdeinfer.diagnose.misfit import FALSE_ALARMS, structure
from pdeinfer.observe.likelihood import Z95
from pdeinfer.observe.noise import row_noise
from pdeinfer.outcomes.findings import rms
from pdeinfer.result.prediction import predictions
from pdeinfer.result.record import Record

MOST_ROWS = 3000


@dataclass(frozen=True)
class Residuals:
    """Of one quantity, at a random choice of its rows if they are many."""

    name: str
    points: np.ndarray
    fitted: np.ndarray
    misfit: np.ndarray  # measured minus fitted
    noise: np.ndarray
    inside: float  # the share within the 95% band for a new measurement

    @classmethod
    def of(cls, record: Record, name: str) -> "Residuals":
        rows = record.data.quantities[name]
        rows = rows.where(np.sort(np.random.default_rng(0).permutation(len(rows.values))[:MOST_ROWS]))
        table = predictions(record, rows.points, [name])
        fitted, sd = table[name].to_numpy(), np.nan_to_num(table[f"{name}_sd"])
        known = row_noise(record.problem, rows, fitted, record.findings.estimates)
        misfit, noise = (
            rows.values - fitted,
            np.where(np.isnan(known), record.findings.noise.get(name, 0), known),
        )
        # Without noise, what is left is the numerical error.
        noise = np.where(noise > 0, noise, np.maximum(sd, 1e-300))
        inside = float(np.mean(np.abs(misfit) <= Z95 * np.hypot(noise, sd)))
        return cls(name, rows.points, fitted, misfit, noise, inside)

    @property
    def scaled(self) -> np.ndarray:
        return np.nan_to_num(np.clip(self.misfit / self.noise, -1e9, 1e9))

    @property
    def size(self) -> float:
        return float(rms(self.misfit))

    @property
    def has_pattern(self) -> bool:
        return structure(self.points, np.column_stack([0 * self.scaled, self.scaled]))[0] < FALSE_ALARMS
