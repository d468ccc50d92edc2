"""The one place that builds observation models."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from pdeinfer.data.error_model import INDEPENDENT, ErrorModel
from pdeinfer.data.table import Measurements, Readings
from pdeinfer.model import Problem
from pdeinfer.observe.errors.censored import Censored
from pdeinfer.observe.errors.correlation import Correlation, Layout
from pdeinfer.observe.errors.counts import Counts
from pdeinfer.observe.errors.cumulative import Cumulative, durations, increments
from pdeinfer.observe.errors.gaussian import Gaussian
from pdeinfer.observe.errors.lognormal import SMALLEST, LogNormal, logarithm
from pdeinfer.observe.formulas import NoiseFormulas
from pdeinfer.observe.model import ObservationModel
from pdeinfer.outcomes.findings import rms

_MIN_SIZE = 1e-3  # of a stated sd beside the others, for the effect of an offset
_MAX_LOG_ERROR = 1e-3  # the numerical error of a logarithm


class RowErrors:
    """An error model on some rows, with all that does not depend on their prediction."""

    def __init__(self, layout: Layout, errors: ErrorModel) -> None:
        self.layout = layout
        self.errors = errors

    def about(
        self,
        mean: np.ndarray,
        values: Mapping[str, float] | None = None,
        sd: float = math.nan,
        numerical_error: float = 0.0,
        leverage: float = 0.0,
        signal: np.ndarray | None = None,
    ) -> ObservationModel:
        """See `observation_model`."""
        errors = self.errors
        rows = self.observed_rows
        centre = self.observed(mean)
        signal = centre if signal is None else self.observed(signal)
        formulas = None
        if values is not None and rows.has_formula.any():
            formulas = NoiseFormulas(self.layout.problem, values)

        model: ObservationModel
        if errors.kind == "lognormal":
            smallest = SMALLEST * rows.values.min()
            logs = replace(rows, values=np.log(rows.values))
            floors = np.minimum(numerical_error / rows.values, _MAX_LOG_ERROR)
            inner = Gaussian(
                logs,
                logarithm(centre, smallest),
                formulas,
                signal,
                sd / errors.rms_size,
                self.sizes,
                floors,
                leverage,
            )
            model = LogNormal(rows, centre, self._combined(inner), errors.rms_size, smallest)
        elif errors.kind == "counts" and not (errors.is_correlated or rows.is_censored.any()):
            model = Counts(rows, centre, errors, sd)
        else:
            # Other counts have Gaussian errors of their variance, as in generalised estimating equations.
            least_sd = errors.rms_size * math.sqrt(errors.dispersion) if errors.kind == "counts" else 0.0
            floors = np.broadcast_to(numerical_error, mean.shape)
            inner = Gaussian(rows, centre, formulas, signal, sd, self.sizes, floors, leverage, None, least_sd)
            model = self._combined(inner)
        return Cumulative(self.layout.rows, mean, model, self.layout.series) if errors.cumulative else model

    def observed(self, columns: np.ndarray) -> np.ndarray:
        """What has the errors: the rows themselves, or the increments of a running total."""
        return increments(self.layout.series, columns) if self.errors.cumulative else columns

    @cached_property
    def observed_rows(self) -> Readings:
        rows = self.layout.rows
        return replace(rows, values=self.observed(rows.values)) if self.errors.cumulative else rows

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each row's sd over the noise. They follow the rows' signal, and so stay fixed during a descent."""
        rows, errors = self.layout.rows, self.errors
        if errors.kind == "lognormal":
            sizes = np.ones(len(rows.values))
        elif errors.kind == "counts" or errors.power:
            signal = rows.values if rows.signal is None else rows.signal
            sizes = errors.size(self.observed(signal)) / errors.rms_size
        elif errors.cumulative:
            sizes = np.sqrt(durations(self.layout.series))
        else:
            sizes = np.ones(len(rows.values))
        is_stated = ~np.isnan(rows.sd)
        if is_stated.any():
            sizes[is_stated] = np.maximum(rows.sd[is_stated] / (rms(rows.sd[is_stated]) or 1), _MIN_SIZE)
        return sizes

    @cached_property
    def _correlation(self) -> Correlation | None:
        """Of the rows that are not censored."""
        is_measured = ~self.layout.rows.is_censored
        if not (self.errors.is_correlated and is_measured.any()):
            return None
        layout = self.layout if is_measured.all() else self.layout.where(is_measured)
        return Correlation(layout, self.errors, self.sizes[is_measured])

    def _combined(self, independent: Gaussian) -> ObservationModel:
        """Add the correlation and the limits of detection."""
        correlation = self._correlation
        is_censored = independent.rows.is_censored
        if not is_censored.any():
            return replace(independent, correlation=correlation)
        measured = replace(independent.where(~is_censored), correlation=correlation)
        weight = correlation.effective_share if correlation else 1.0
        return Censored(independent.rows, independent.mean, measured, independent.where(is_censored), weight)


# A descent asks for the same rows at every step. Sorting and factorising them once is enough.
_LATEST: WeakKeyDictionary[Readings, RowErrors] = WeakKeyDictionary()


def row_errors(problem: Problem, rows: Readings, errors: ErrorModel) -> RowErrors:
    latest = _LATEST.get(rows)
    if latest is None or latest.layout.problem.noises is not problem.noises:
        latest = RowErrors(Layout(problem, rows), errors)
    if latest.errors != errors:
        latest = RowErrors(latest.layout, errors)
    _LATEST[rows] = latest
    return latest


def as_stated(problem: Problem, data: Measurements) -> Measurements:
    """The data with the errors that a search assumes. Their correlation waits for a fit's residuals."""
    models = {}
    for name, rows in data.quantities.items():
        stated = problem.stated_errors(name)
        errors = ErrorModel(stated.kind or "gaussian", bool(stated.cumulative))
        if errors != INDEPENDENT:
            values = row_errors(problem, rows, errors).observed_rows.values
            models[name] = replace(errors, rms_size=float(rms(errors.size(values))))
    return replace(data, errors=models)


def observation_model(
    problem: Problem,
    rows: Readings,
    errors: ErrorModel = INDEPENDENT,
    mean: np.ndarray | None = None,
    *,
    values: Mapping[str, float] | None = None,
    sd: float = math.nan,
    numerical_error: float = 0.0,
    leverage: float = 0.0,
    signal: np.ndarray | None = None,
) -> ObservationModel:
    """The distribution of `rows` about their predicted `mean`, which defaults to the measured values.

    Formulas for the noise count only with `values` of the unknowns. They are evaluated at the `signal`, which
    defaults to the mean. Rows whose size is not stated have the noise `sd`, until the model is `fitted`.
    """
    mean = rows.values if mean is None else mean
    return row_errors(problem, rows, errors).about(mean, values, sd, numerical_error, leverage, signal)
