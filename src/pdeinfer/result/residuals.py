"""The residuals of a fit, for the report's tables and figures."""

from dataclasses import dataclass, replace

import numpy as np

from pdeinfer.diagnose.misfit import structure
from pdeinfer.diagnose.options import MISFIT
from pdeinfer.observe.errors.build import observation_model
from pdeinfer.observe.likelihood import Z95
from pdeinfer.outcomes.findings import rms
from pdeinfer.result.prediction import predictions
from pdeinfer.result.record import Record

MAX_ROWS = 3000
_MAX_STANDARDISED = 1e9  # keeps the squares finite where there is no noise
_TINY = 1e-300  # keeps a divisor from being zero


@dataclass(frozen=True)
class Residuals:
    """The residuals of one measured quantity, at a random sample of its rows if they are many."""

    name: str
    points: np.ndarray
    fitted: np.ndarray
    misfit: np.ndarray  # measured minus fitted, or 0 where the fit is past a row's limit of detection
    sides: np.ndarray  # the censoring of each row
    standardised: np.ndarray  # standard normal, if the fit and its model of the errors hold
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
        misfit[rows.sides * misfit < 0] = 0

        findings = record.findings
        model = observation_model(
            record.problem,
            rows,
            record.data.errors_of(name),
            fitted,
            values=findings.estimates,
            sd=findings.noise.get(name, 0),
        )
        if not (model.sds > 0).all():
            # Without noise, what is left is the numerical error.
            sds = np.where(model.sds > 0, model.sds, np.maximum(fitted_sd, _TINY))
            model = observation_model(record.problem, replace(rows, sd=sds), mean=fitted)
        standardised = np.nan_to_num(np.clip(model.standardised, -_MAX_STANDARDISED, _MAX_STANDARDISED))
        is_covered = (table[f"{name}_obs_low"] <= rows.values) & (rows.values <= table[f"{name}_obs_high"])
        if not rows.is_estimated:
            # That band has the rows' typical sd, and each row has its own.
            offset = record.data.errors_of(name).offset * model.noise
            is_covered = np.abs(misfit) <= Z95 * np.sqrt(model.sds**2 + fitted_sd**2 + offset**2)
        coverage = float(np.mean(is_covered | rows.is_censored))
        return cls(name, rows.points, fitted, misfit, rows.sides, standardised, coverage)

    @property
    def rms(self) -> float:
        return float(rms(self.misfit))

    @property
    def has_pattern(self) -> bool:
        """Whether the residuals are significantly smoother than independent noise would be."""
        p_value, _ = structure(self.points, self.standardised[:, None])
        return p_value < MISFIT.significance
