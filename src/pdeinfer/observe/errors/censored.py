"""Limits of detection, by the Tobit likelihood."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import erfcx, log_ndtr

from pdeinfer.data.table import ABOVE, BELOW, Readings
from pdeinfer.observe.errors.gaussian import Gaussian
from pdeinfer.observe.model import ObservationModel, Scoring

_FAR_TAIL = -1e3  # in sds. From here on, the curvature is that of a measured row.
_CLEARANCE = 2.0  # from a limit, in sds
_NEWTON_STEPS = 30
_TOLERANCE = 1e-8  # of a Newton step, relative to the precision
_TINY = 1e-150


def are_clear(model: ObservationModel) -> np.ndarray:
    """A mask of the rows whose residuals are plain draws of the errors. Near a limit, they are truncated."""
    rows = model.rows
    is_clear = ~rows.is_censored
    for side in (BELOW, ABOVE):
        limits = rows.values[rows.censoring == side] if rows.censoring is not None else ()
        if len(limits):
            is_clear &= side * (np.median(limits) - model.mean) > _CLEARANCE * model.sds
    return is_clear


def _derivatives(margins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slope of log Φ, which is the inverse Mills ratio, and minus its curvature."""
    slopes = math.sqrt(2 / math.pi) / erfcx(-margins / math.sqrt(2))
    return slopes, np.where(margins < _FAR_TAIL, 1, slopes * (slopes + margins)) + _TINY


@dataclass(frozen=True)
class Censored:
    """An `ObservationModel` in which a censored row has the likelihood Φ(m).

    The margin m is how far the prediction is past the row's limit, in sds. If the errors are correlated,
    a censored row counts for as little as a measured one does in an estimate of their level.
    """

    rows: Readings
    mean: np.ndarray
    measured: Gaussian  # of the rows that are not censored
    limits: Gaussian  # of the others, as if they were independent measurements at their limits
    weight: float  # of a censored row

    @property
    def is_estimated(self) -> np.ndarray:
        return self._merged(self.measured.is_estimated, np.zeros(len(self._sides), bool))

    @property
    def noise(self) -> float:
        return self.measured.noise if len(self.measured.mean) else self.limits.noise

    @property
    def sds(self) -> np.ndarray:
        return self._merged(self.measured.sds, self.limits.sds)

    @property
    def deviance(self) -> float:
        # Every deviance leaves out log 2π for each row.
        of_limits = -2 * self.weight * log_ndtr(self._margins) - math.log(2 * math.pi)
        return self.measured.deviance + float(of_limits.sum())

    @property
    def residuals(self) -> np.ndarray:
        slopes, curvatures = _derivatives(self._margins)
        of_limits = -self._sides * slopes * np.sqrt(self.weight / curvatures)
        return self._merged(self.measured.residuals, of_limits)

    @property
    def standardised(self) -> np.ndarray:
        """A censored row has its expected residual, given that it is past the limit."""
        slopes, _ = _derivatives(self._margins)
        return self._merged(self.measured.standardised, self.weight * self._sides * slopes)

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        is_censored = self.rows.is_censored
        _, curvatures = _derivatives(self._margins)
        of_limits = np.sqrt(self.weight * curvatures)[:, None] * self.limits.whiten(columns[is_censored])
        return self._merged(self.measured.whiten(columns[~is_censored]), of_limits)

    def whiten_transposed(self, columns: np.ndarray) -> np.ndarray:
        is_censored = self.rows.is_censored
        _, curvatures = _derivatives(self._margins)
        of_limits = self.limits.whiten(np.sqrt(self.weight * curvatures)[:, None] * columns[is_censored])
        return self._merged(self.measured.whiten_transposed(columns[~is_censored]), of_limits)

    def scoring(self) -> Scoring:
        measured, limits = self.measured.scoring(), self.limits.scoring()
        slopes, curvatures = _derivatives(self._margins)
        # A row that is surely past its limit says nothing of the sd.
        shares = np.sqrt(self.weight * np.minimum(curvatures * (1 + self._margins**2), 1))
        root_information = math.sqrt(2 * (1 - self.limits.leverage))
        residuals = self.weight * self._margins * slopes / (shares * root_information)
        by_unknown = {
            name: self._merged(measured.by_unknown.get(name, 0.0), shares * limits.by_unknown.get(name, 0.0))
            for name in measured.by_unknown | limits.by_unknown
        }
        by_mean = self._merged(measured.by_mean, shares * limits.by_mean)
        return Scoring(by_unknown, by_mean, self._merged(measured.residuals, residuals))

    def fitted(self, leverage: float = 0.0, min_sd: float = 0.0) -> Self:
        """Newton's method on 1 / sd, in which the log-likelihood is concave (Olsen 1978)."""
        limits = self.limits
        freedom = self.measured.is_estimated.sum() * (1 - leverage)
        squares = self.measured.unscaled_squares
        distances = (self._sides * (limits.mean - limits.rows.values) / limits.sizes)[limits.is_estimated]
        sd = 0.0
        if squares > 0:
            precision = math.sqrt(freedom / (squares + np.sum(np.minimum(distances, 0) ** 2)))
            for _ in range(_NEWTON_STEPS):
                slopes, curvatures = _derivatives(precision * distances)
                slope = freedom / precision - precision * squares + self.weight * distances @ slopes
                curvature = freedom / precision**2 + squares + self.weight * distances**2 @ curvatures
                step = max(slope / curvature, -precision / 2)
                precision += step
                if abs(step) < _TOLERANCE * precision:
                    break
            sd = 1 / precision
        return replace(
            self,
            measured=self.measured.with_sd(sd, leverage, min_sd),
            limits=limits.with_sd(sd, leverage, min_sd),
        )

    def blocks(self, size: int) -> Iterator[tuple[np.ndarray, ObservationModel]]:
        measured, censored = np.flatnonzero(~self.rows.is_censored), np.flatnonzero(self.rows.is_censored)
        if len(measured):
            yield from ((measured[block], model) for block, model in self.measured.blocks(size))
        nothing = self.limits.where(slice(0))
        for block, limits in self.limits.blocks(size):
            yield censored[block], Censored(limits.rows, limits.mean, nothing, limits, self.weight)

    @property
    def _sides(self) -> np.ndarray:
        assert self.limits.rows.censoring is not None
        return self.limits.rows.censoring

    @cached_property
    def _margins(self) -> np.ndarray:
        return self._sides * self.limits.residuals

    def _merged(self, of_measured: np.ndarray | float, of_limits: np.ndarray) -> np.ndarray:
        is_censored = self.rows.is_censored
        merged = np.empty((len(is_censored), *of_limits.shape[1:]), of_limits.dtype)
        merged[~is_censored] = of_measured
        merged[is_censored] = of_limits
        return merged
