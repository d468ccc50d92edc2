"""Errors that are simple once both the data and the prediction are transformed (Carroll and Ruppert 1984)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pdeinfer.data.table import Readings
from pdeinfer.observe.model import ObservationModel, Scoring


@dataclass(frozen=True)
class Transformed:
    """What such an `ObservationModel` takes over from the model of the transformed rows."""

    rows: Readings
    mean: np.ndarray
    inner: ObservationModel

    @property
    def is_estimated(self) -> np.ndarray:
        return self.inner.is_estimated

    @property
    def noise(self) -> float:
        return self.inner.noise

    @property
    def sds(self) -> np.ndarray:
        return self.inner.sds

    @property
    def deviance(self) -> float:
        return self.inner.deviance

    @property
    def residuals(self) -> np.ndarray:
        return self.inner.residuals

    @property
    def standardised(self) -> np.ndarray:
        return self.inner.standardised

    def scoring(self) -> Scoring:
        return self.inner.scoring()

    def fitted(self, leverage: float = 0.0, min_sd: float = 0.0) -> Self:
        return replace(self, inner=self.inner.fitted(leverage, min_sd))
