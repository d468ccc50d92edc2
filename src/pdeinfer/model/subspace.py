"""The fine scales of an unknown function that the data informs, as further basis functions."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from pdeinfer.numerics.splines import SplineGrid


class Subspace:
    """Each function is a cubic spline over the ranges of the arguments, and a combination of many cosines.

    It has the prior of a single cosine with its typical `frequencies`. Its square times its weight is the
    share of the fine scales' prior variance that it stands for.
    """

    def __init__(self, splines: np.ndarray, frequencies: np.ndarray, weights: np.ndarray) -> None:
        if splines.shape[-1:] != weights.shape or frequencies.shape != (len(weights), splines.ndim - 1):
            raise ValueError("the arrays of a function's subspace do not fit together")
        self.splines = splines  # their coefficients, as [an axis for each argument, functions]
        self.frequencies = frequencies  # [functions, arguments]
        self.weights = weights

    @cached_property
    def columns(self) -> np.ndarray:
        """The coefficients as [products of B-splines, functions]."""
        return self.splines.reshape(-1, len(self.weights)).astype(float)

    def evaluate(
        self, ranges: np.ndarray, orders: Sequence[int], arguments: Sequence[np.ndarray], columns: np.ndarray
    ) -> np.ndarray:
        """A derivative of the splines with these coefficients, as [*the arguments' shape, any columns]."""
        values = SplineGrid(ranges, len(self.splines) - 3).basis(orders, arguments) @ columns
        return values.reshape((*np.broadcast(*arguments).shape, *columns.shape[1:]))


@lru_cache(4)
def combination(subspace: Subspace, coefficients: tuple[float, ...]) -> np.ndarray:
    """The spline of a sum of the functions. Formulas ask for the same one many times."""
    return subspace.columns @ coefficients
