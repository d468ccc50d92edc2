"""Log-normal errors: the prediction is the median, and the logarithms have Gaussian errors."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pdeinfer.observe.errors.transformed import Transformed

SMALLEST = 1e-3  # of a prediction that still has its own logarithm, as a share of the least measured value


def logarithm(values: np.ndarray, smallest: float) -> np.ndarray:
    """log(values), continued through zero. A solver's error may take a small prediction below it."""
    return np.arcsinh(values / smallest) + np.log(smallest / 2)


@dataclass(frozen=True)
class LogNormal(Transformed):
    """An `ObservationModel` whose noise is the sd of the logarithms, times the quantity's RMS."""

    rms: float
    smallest: float

    @property
    def noise(self) -> float:
        return self.inner.noise * self.rms

    @property
    def sds(self) -> np.ndarray:
        return self.inner.sds * np.hypot(self.mean, self.smallest)

    @property
    def deviance(self) -> float:
        return self.inner.deviance + 2 * float(np.log(self.rows.values[~self.rows.is_censored]).sum())

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        return self.inner.whiten(columns / np.hypot(self.mean, self.smallest)[:, None])

    def whiten_transposed(self, columns: np.ndarray) -> np.ndarray:
        return self.inner.whiten_transposed(columns) / np.hypot(self.mean, self.smallest)[:, None]

    def fitted(self, leverage: float = 0.0, min_sd: float = 0.0) -> Self:
        return super().fitted(leverage, min_sd / self.rms)

    def blocks(self, size: int) -> Iterator[tuple[np.ndarray, Self]]:
        for block, inner in self.inner.blocks(size):
            yield block, replace(self, rows=self.rows.where(block), mean=self.mean[block], inner=inner)
