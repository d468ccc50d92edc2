"""The observation model: all that the statistics know of the measurements' errors."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol, Self

import numpy as np

from pdeinfer.data.table import Readings


class Scoring(NamedTuple):
    """What the spread of the errors adds to a Gauss-Newton problem, with an entry for each row.

    The Jacobian's product with the `residuals` is half the gradient of the deviance through that spread. Its
    product with itself is the Fisher information.
    """

    by_unknown: dict[str, np.ndarray]  # the Jacobian by the unknowns that the noise names
    by_mean: np.ndarray  # and by the row's predicted value, or its increment in a running total
    residuals: np.ndarray


class ObservationModel(Protocol):
    """The distribution of one quantity's `rows`, given their predicted values `mean`.

    W is a root of the Fisher information by the mean, WᵀW. With a Jacobian J of the mean, a Gauss-Newton step
    s minimises |W J s + residuals|².
    """

    @property
    def rows(self) -> Readings: ...

    @property
    def mean(self) -> np.ndarray: ...

    @property
    def is_estimated(self) -> np.ndarray:
        """A mask of the rows whose errors have a size that only the residuals can tell."""

    @property
    def noise(self) -> float:
        """The sd to report: the estimated one if there is one, and else the RMS of the rows' sds."""

    @property
    def sds(self) -> np.ndarray:
        """The sd of each row taken alone, with the numerical error."""

    @property
    def deviance(self) -> float:
        """Twice the negative log-likelihood, up to a constant."""

    @property
    def residuals(self) -> np.ndarray:
        """The whitened residuals r, for which Wᵀr is half the gradient of the deviance by the mean."""

    @property
    def standardised(self) -> np.ndarray:
        """Residuals that are independent and standard normal if the model holds, and rise with the data."""

    def whiten(self, columns: np.ndarray) -> np.ndarray:
        """The product W @ columns."""

    def whiten_transposed(self, columns: np.ndarray) -> np.ndarray:
        """The product Wᵀ @ columns."""

    def scoring(self) -> Scoring: ...

    def fitted(self, leverage: float = 0.0, min_sd: float = 0.0) -> Self:
        """The model with its estimated noise at the maximum of the restricted likelihood.

        `leverage` is the share of the rows' degrees of freedom that fitting the mean took up.
        """

    def blocks(self, size: int) -> Iterator[tuple[np.ndarray, "ObservationModel"]]:
        """Split the rows into blocks that are all but independent, of that size if their errors allow.

        Each block is the positions of its rows, and their distribution.
        """


def in_blocks(order: np.ndarray, size: int) -> list[np.ndarray]:
    return [order[start : start + size] for start in range(0, len(order), size)]
